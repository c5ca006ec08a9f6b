"""A device's commands."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hushrec.cli.options import AsJson, ColumnOptions, command_group, grouped
from hushrec.cli.output import note, print_json, print_table, say
from hushrec.errors import InputError

if TYPE_CHECKING:
    from hushrec.device.device import Device
    from hushrec.device.neighbours import Progress
    from hushrec.models.model import Recommendations

app = command_group("Act as one person's device.")

Folder = Annotated[Path, Argument(help="The device's folder.")]

Count = Annotated[int, Option("-n", help="How many items.")]
ItemTags = Annotated[list[str] | None, Option(help="A tag of the item, if the shelf may lack it.")]
When = Annotated[
    str | None, Option(metavar="TIME", help="As in 2027-01-31T18:00Z, or seconds. By default now.")
]


def _open(folder: Path, deployment: Path | None = None, token: str | None = None) -> "Device":
    from hushrec.device.device import Device

    return Device.open(folder, deployment, token=token)


@app.command()
def enrol(
    folder: Folder,
    deployment: Annotated[Path, Argument(help="The deployment file.")],
    token: Annotated[
        str | None, Option(envvar="HUSHREC_TOKEN", help="From the app's back end.")
    ] = None,
    share: Annotated[
        Path | None, Option(metavar="FILE", help="A dealer's key file: be a key holder too.")
    ] = None,
) -> None:
    """Make a device, or give one a new deployment file or token."""
    with _open(folder, deployment, token) as device:
        if share:
            device.hold_key(share)
    say(f"{folder} is a device of {device.deployment.recommender.url}.")


# Unknown options pass through, so that a rating can be negative.
@app.command(context_settings={"ignore_unknown_options": True})
def rate(
    folder: Folder,
    item: str,
    value: Annotated[
        float | None, Argument(help="The rating, or plays to add (default 1).")
    ] = None,
    time: When = None,
    tag: ItemTags = None,
) -> None:
    """Store a rating. Nothing is sent."""
    with _open(folder) as device:
        device.rate(item, value, time=_seconds(time), tags=tag or ())


@app.command()
def dismiss(folder: Folder, item: str, time: When = None) -> None:
    """Mark an item "not interested". Nothing is sent."""
    with _open(folder) as device:
        device.dismiss(item, time=_seconds(time))


def _seconds(time: str | None) -> float | None:
    from hushrec.data.dates import seconds_of

    return None if time is None else seconds_of(time)


@app.command("import")
@grouped
def import_ratings(
    folder: Folder,
    file: Annotated[Path, Argument(help="Your ratings, a table of many, or an export.")],
    *,
    user: Annotated[str | None, Option(help="Whose rows to take from a table of many.")] = None,
    scale: Annotated[
        tuple[float, float] | None,
        Option(metavar="LOW HIGH", help="The file's scale, if the app has another."),
    ] = None,
    columns: ColumnOptions,
) -> None:
    """Store the ratings in a file, matched by id or by title and year. Nothing is sent."""
    from hushrec.data.reading import read_export
    from hushrec.data.reading.table import counted
    from hushrec.data.scale import Scale

    with _open(folder) as device:
        if _is_export(file):
            taken = counted(device.import_export(file.read_bytes()), "event")
            return say(f"Stored {taken}, and what the old device had spent.")
        own, given = device.deployment.policy.scale, Scale(*scale) if scale else None
        export = read_export(
            file, device.catalogue, scale=own, file_scale=given, user=user, **columns.options()
        )
        device.import_ratings(export.ratings, export.times)
    for text in export.notes:
        note(text)
    say(export.matches)
    return say(f"Stored {counted(len(export.ratings), 'rating' if own else 'play count')}.")


def _is_export(file: Path) -> bool:
    from hushrec.protocol.device.moving import EXPORT_START

    if not file.is_file():
        return False
    with file.open("rb") as opened:
        return opened.read(len(EXPORT_START)) == EXPORT_START


@app.command()
def export(
    folder: Folder, file: Annotated[Path, Argument(help="A new file. It is not encrypted.")]
) -> None:
    """Write events and ledger for a new device. This one then reports no more."""
    from hushrec.data.files import check_writable, create_file

    check_writable(file)
    if file.exists():
        raise InputError(f"{file} exists already; choose another name")
    with _open(folder) as device:
        create_file(file, device.export())
    say(f"Wrote {file}. Give it to `hushrec device import` on the new device, and then delete it.")


@app.command()
def sync(
    folder: Folder,
    report: Annotated[bool, Option(" /--no-report", help="Only fetch.", show_default=False)] = True,
) -> None:
    """Fetch the shelf and the model, and report in the open round."""
    from hushrec.protocol.refusals import Cause

    with _open(folder) as device:
        synced = device.sync(report=report)
    model = (
        f"The model is version {synced.model_version}." if synced.model_version else "No model yet."
    )
    say(f"{'Reported in a round.' if synced.reported else 'Nothing was reported.'} {model}")
    if synced.answers:
        say(f"Answers given to peers' queries: {synced.answers}.")
    if synced.query:
        _show_query(synced.query)
    if synced.refusal and synced.refusal.cause is not Cause.ROUND_CLOSED:
        raise synced.refusal
    if synced.refusal:
        note(f"A report came late: {synced.refusal}.")


@app.command()
def ask(
    folder: Folder,
    peers: Annotated[
        int | None, Option(help="How many to ask. By default twice the minimum cohort.")
    ] = None,
    wait: Annotated[
        float, Option(metavar="SECONDS", help="After this, the minimum cohort will do.")
    ] = 21_600,
) -> None:
    """Send an encrypted query, for a neighbour model that the device does not hold."""
    with _open(folder) as device:
        _show_query(device.ask(peers=peers, wait=wait))


def _show_query(query: "Progress") -> None:
    if query.stage == "done":
        return say("The query is answered; `hushrec device recommend` now uses it.")
    return say(
        f"The query is {query.stage}: {query.answered} of {query.wanted} peers so far. "
        "Sync again later."
    )


@app.command()
def recommend(
    folder: Folder,
    n: Count = 10,
    exclude: Annotated[list[str] | None, Option(metavar="ITEM", help="Leave this out.")] = None,
    with_tag: Annotated[
        list[str] | None, Option(metavar="TAG", help="Only items that have this.")
    ] = None,
    without_tag: Annotated[
        list[str] | None, Option(metavar="TAG", help="No item that has this.")
    ] = None,
    repeats: Annotated[bool, Option("--repeats", help="List your own items too.")] = False,
    variety: Annotated[float, Option(help="From 0, the best, to 1, the most varied.")] = 0,
    as_json: AsJson = False,
) -> None:
    """List the best items for you. Works offline."""
    with _open(folder) as device:
        best = device.recommend(
            n,
            exclude=exclude or (),
            with_tags=with_tag or (),
            without_tags=without_tag or (),
            repeats=repeats,
            variety=variety,
        )
        _show_list(device, best, as_json)


@app.command()
def rank(
    folder: Folder,
    item: Annotated[list[str] | None, Argument(metavar="[ITEM]...")] = None,
    items: Annotated[
        Path | None, Option(metavar="FILE", help="Candidates with their tags, as in `items add`.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Put candidates in order, the best for you first. Works offline."""
    candidates: dict[str, tuple[str, ...]] = dict.fromkeys(item or (), ())
    if items:
        from hushrec.data.reading import read_catalogue

        listed = read_catalogue(items)
        candidates |= {each: listed.tags_of(each) for each in listed}
    if not candidates:
        raise InputError("name the candidates, or give --items")
    with _open(folder) as device:
        _show_list(device, device.rank(candidates), as_json)


@app.command()
def similar(
    folder: Folder, item: str, n: Count = 10, tag: ItemTags = None, as_json: AsJson = False
) -> None:
    """List the items most like one. Works offline."""
    with _open(folder) as device:
        _show_list(device, device.similar_items(item, n, tags=tag or ()), as_json)


def _show_list(device: "Device", best: "Recommendations", as_json: bool) -> None:
    if as_json:
        return print_json(asdict(best))
    if best.fallback:
        note(
            "The model knows none of your ratings, or needs `hushrec device ask` first, "
            "so this list is a fallback, not personal."
            if device.model_version
            else "There is no model yet, so this list is a fallback, from tags and your history."
        )
    title = device.catalogue.title
    rows = [(item, title(item), score) for item, score in zip(best.items, best.scores, strict=True)]
    return print_table(rows, ("item", "title", "score"), text_columns=2)


@app.command()
def budget(folder: Folder, as_json: AsJson = False) -> None:
    """Show the privacy spent, and the quota."""
    with _open(folder) as device:
        spent = device.budget()
    if as_json:
        return print_json(asdict(spent))
    period = f"ε = {spent.period_epsilon:.3g} of {spent.allowed_epsilon:g}"
    rows = {
        f"last {spent.period_days:g} days": period,
        "lifetime": f"ε = {spent.lifetime_epsilon:.3g} of {spent.allowed_lifetime_epsilon:g}",
        "at": f"δ = {spent.delta:g}",
        "rounds without noise": spent.exact_rounds,
        "quota left": "unlimited" if spent.quota_left is None else spent.quota_left,
    }
    return print_table(rows.items(), text_columns=2)


@app.command()
def forget(
    folder: Folder,
    items: Annotated[list[str] | None, Argument(metavar="[ITEM]...")] = None,
    everything: Annotated[bool, Option("--all", help="Erase every rating.")] = False,
) -> None:
    """Erase ratings. What was spent stays spent."""
    if bool(items) == everything:
        raise InputError("name the items to forget, or give --all")
    with _open(folder) as device:
        say(f"Erased {device.forget(items or None):,} of the ratings.")


@app.command()
def erase(folder: Folder) -> None:
    """Erase the whole device: ratings, token, model, reports and the record of what was spent."""
    from hushrec.device.folder import erase_device

    erase_device(folder)
    say(f"Erased the device in {folder}. Have its token revoked too.")


@app.command()
def consent(
    folder: Folder,
    withdraw: Annotated[bool, Option("--withdraw", help="Take the consent back.")] = False,
) -> None:
    """Allow answers without noise, which can reveal your ratings."""
    with _open(folder) as device:
        device.consent_to_exact(not withdraw)
        allowed = device.deployment.policy.allow_exact and not withdraw
    say(f"This device {'now gives' if allowed else 'gives no'} answers without noise.")
