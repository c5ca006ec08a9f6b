"""The operator's commands: train, status, items, models, tokens and quotas."""

import math
import re
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Option

from hushrec.cli.options import (
    AsJson,
    Exact,
    ItemColumns,
    Joins,
    ModelName,
    Seed,
    Settings,
    command_group,
    grouped,
)
from hushrec.cli.output import note, print_json, print_table, say, size
from hushrec.errors import InputError

if TYPE_CHECKING:
    from hushrec.data.reading.options import CatalogueOptions
    from hushrec.protocol.ledger import Budget
    from hushrec.protocol.recommender.evidence import Figure
    from hushrec.protocol.recommender.quality import LiveStatus
    from hushrec.protocol.recommender.quoting import Quote
    from hushrec.protocol.recommender.versions import Version, Versions
    from hushrec.service.recommender.operator import Operator

app = command_group()
items = command_group("Add and withdraw items.")
models = command_group("List model versions, and choose which is served.")
tokens = command_group("Issue, list and revoke devices' tokens.")

Folder = Annotated[Path, Argument(help="The recommender's folder.")]
DeviceName = Annotated[str, Argument(metavar="DEVICE", help="Your own name for the device.")]

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3_600, "d": 86_400}


def _operator(folder: Path) -> "Operator":
    from hushrec.service.recommender.operator import Operator

    return Operator(folder)


@app.command()
@grouped
def train(
    folder: Folder,
    *,
    live: Annotated[
        bool, Option("--live", help="Keep learning: a pulse every day, and trainings as they pay.")
    ] = False,
    model: ModelName = None,
    warm: Annotated[bool, Option("--warm", help="Update the current model.")] = False,
    schedule: Annotated[
        int | None, Option(metavar="N", help="Train N times per budget period, from now on.")
    ] = None,
    epsilon: Annotated[
        float | None, Option(metavar="E", help="By default all that devices have left.")
    ] = None,
    exact: Exact = False,
    joins: Joins = None,
    report_kb: Annotated[
        int | None, Option(metavar="N", help="The largest report. By default the deployment's.")
    ] = None,
    devices: Annotated[int | None, Option(help="How many you now expect.")] = None,
    quorum: Annotated[int | None, Option(help="Reports at which a round closes.")] = None,
    deadline: Annotated[
        str, Option(metavar="TIME", help="After this (90s, 6h, 2d) the minimum cohort will do.")
    ] = "1d",
    seed: Seed = None,
    settings: Settings,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what it would cost.")] = False,
    close_round: Annotated[
        bool, Option("--close-round", help="Close the open round before its deadline.")
    ] = False,
    cancel: Annotated[bool, Option("--cancel", help="End all training.")] = False,
) -> None:
    """Start training: live, once, or on a schedule."""
    with _operator(folder) as operator:
        if cancel:
            operator.cancel()
            return say(
                "Cancelled. Devices keep the current model, and what they spent stays spent."
            )
        if close_round:
            operator.close_round()
            return say("The round is closed.")
        request = operator.request(
            model,
            settings.chosen(),
            epsilon=epsilon,
            exact=exact,
            warm=warm,
            per_period=schedule,
            live=live,
            joins=joins,
            devices=devices,
            quorum=quorum,
            deadline=seconds(deadline),
            seed=seed,
            report_kb=report_kb,
        )
        _show_quote(operator.quote(request), operator.deployment.policy.budget, live=live)
        if dry_run:
            return None
        quote = operator.train(request)
        if live:
            return say(
                f"Live. A pulse closes every {deadline} with {request.order.min_cohort:,} "
                "reports or more, and trainings share the budget with it. "
                "Follow it with `hushrec status`."
            )
        if quote.affordable_in and schedule:
            return say("Scheduled. Follow it with `hushrec status`.")
        return say(
            f"Started. A round closes at {request.order.pace.quorum:,} reports, or after "
            f"{deadline} with {request.order.min_cohort:,}. Follow it with `hushrec status`."
        )


def seconds(text: str) -> float:
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd]?)", text.strip().lower())):
        raise InputError(f"{text!r} is not a length of time; write it like 90s, 15m, 6h or 2d")
    return float(found[1]) * _SECONDS[found[2]]


def _show_quote(quote: "Quote", budget: "Budget", *, live: bool) -> None:
    from hushrec.protocol.device.attendance import LIVE_REPORTS
    from hushrec.protocol.durations import duration

    privacy = "no limit: the sums are exact, and each device's owner must consent"
    if quote.epsilon:
        privacy = f"ε = {quote.epsilon:.3g}, of {budget.epsilon:g} per {budget.days:g} days"
    rounds = f"{quote.joins} of {quote.rounds}{', and a small tally' * bool(quote.pulses)}"
    if live:
        say(f"In {budget.days:g} days, live {quote.model} costs a device that syncs daily at most:")
        rounds = f"{quote.pulses:,} pulses, and {quote.rounds} of a training"
        privacy += f"; in its whole life, {budget.lifetime_epsilon:g}"
    else:
        say(f"Training {quote.model} costs each device:")
    costs = {
        "rounds": rounds,
        "privacy": privacy,
        "upload": size(quote.upload_bytes),
        "download": f"about {size(quote.download_bytes)}, with the shelf and the model",
        "cryptography": f"about {duration(quote.device_seconds)} of this server's CPU",
    }
    print_table(costs.items(), text_columns=2)
    if quote.affordable_in:
        what = "can say little or nothing" if live else "cannot afford this one"
        note(
            f"Devices that joined the earlier trainings {what} for another "
            f"{duration(quote.affordable_in)}. "
            f"They have ε = {math.floor(100 * quote.affordable_epsilon) / 100:g} left (--epsilon)."
        )
    if quote.epsilon and quote.lifetime_epsilon < 0.99 * quote.epsilon:
        note(
            f"Devices that joined every training may have only ε = {quote.lifetime_epsilon:.3g} "
            f"left of their {budget.lifetime_epsilon:g} for life. They will say less or nothing, "
            "so the model will be weak unless many are newer."
        )
    if quote.pulses + quote.rounds > LIVE_REPORTS * max(budget.days / 30, 1) and live:
        note(
            f"A device joins only {LIVE_REPORTS} live rounds in 30 days. "
            "Except in a trial, keep --deadline at 4h or more."
        )


@app.command()
def status(folder: Folder, as_json: AsJson = False) -> None:
    """Show rounds, cohorts and why anything waits."""
    import msgspec

    with _operator(folder) as operator:
        now = operator.status()
    if as_json:
        return print_json(msgspec.to_builtins(now))
    refusals = ", ".join(f"{count} {cause}" for cause, count in sorted(now.refusals.items()))
    rejected = sum(each.rejected for each in (now.training, now.pulse) if each)
    facts = {
        "now": now.waiting,
        "model": _described(now.versions.served) or "none yet",
        "newest": _described(now.versions.all[-1])
        if now.versions.all and now.versions.all[-1] != now.versions.served
        else None,
        "live": now.live and _live_line(now.live),
        "pulse": now.live and now.pulse and f"{sum(now.pulse.cohorts):,} devices so far",
        "quality": now.live
        and now.live.days
        and _beside(now.live.days[-1].served, now.live.days[-1].popular),
        "catalogue": f"{now.catalogue.items:,} items, {now.catalogue.withdrawn:,} withdrawn",
        "helper": now.helper,
        "schedule": now.schedule and f"{now.schedule.per_period} trainings per budget period",
        "rejected": rejected
        and f"{rejected:,} reports failed their proof; see `hushrec tokens list`",
        "previous file": now.overlap
        and f"{now.overlap.devices:,} devices left; served until {_when(now.overlap.until)}",
        "refusals": refusals or None,
    }
    print_table([fact for fact in facts.items() if fact[1]], text_columns=2)
    if training := now.training:
        why = f" ({training.trouble})" if training.phase == "failed" else ""
        state = "running" if training.running else training.phase
        say(f"\nTraining {training.plan.model}, {len(training.plan.steps)} steps: {state}{why}")
        rounds = [
            (past.turn, past.cohort, f"discarded: {past.discarded}" if past.discarded else "summed")
            for past in training.history
        ] + [(training.turn, sum(training.cohorts), training.phase)] * training.running
        rows = [(turn.number + 1, turn.step + 1, cohort, what) for turn, cohort, what in rounds]
        print_table(rows, ("round", "step", "devices", "outcome"), text_columns=4)
    return None


@items.command("add")
@grouped
def add_items(
    folder: Folder,
    file: Annotated[Path, Argument(help="One id a line, or a table: id, title, tags, added.")],
    *,
    columns: ItemColumns,
) -> None:
    """Add, describe or restore items. Devices can list them from their next sync."""
    from hushrec.data.reading.catalogue import catalogue_and_notes

    catalogue, notes = catalogue_and_notes(file, cast("CatalogueOptions", asdict(columns)))
    for text in notes:
        note(text)
    with _operator(folder) as operator:
        counts = operator.add_items(catalogue)
    say(f"The catalogue has {counts.items:,} items, {counts.withdrawn:,} withdrawn.")


@items.command("withdraw")
def withdraw_items(folder: Folder, item: list[str]) -> None:
    """Stop recommending items, from each device's next sync."""
    with _operator(folder) as operator:
        counts = operator.withdraw_items(item)
    say(f"The catalogue has {counts.items:,} items, {counts.withdrawn:,} withdrawn.")


@models.command("list")
def list_models(folder: Folder) -> None:
    """List the model versions."""
    with _operator(folder) as operator:
        _show_versions(operator.status().versions, operator.deployment.policy.budget)


@models.command("rollback")
def roll_back(
    folder: Folder,
    version: Annotated[int | None, Argument(help="By default the one before the current.")] = None,
) -> None:
    """Serve another version, and pin it until `models release`."""
    with _operator(folder) as operator:
        say(f"Devices get version {operator.roll_back(version)} at their next sync. It is pinned.")


@models.command("promote")
def promote(
    folder: Folder,
    version: Annotated[int | None, Argument(help="By default the newest.")] = None,
) -> None:
    """Serve a version without waiting for evidence."""
    with _operator(folder) as operator:
        say(f"Devices get version {operator.promote(version)} at their next sync.")


@models.command("release")
def release(folder: Folder) -> None:
    """Let better versions replace a pinned one again."""
    with _operator(folder) as operator:
        operator.release()
    say("No version is pinned.")


def _described(version: "Version | None") -> str | None:
    if not version:
        return None
    figures = _beside(version.quality, version.popular) if version.quality else ""
    return "; ".join(filter(None, [f"version {version.number}", _fate(version), figures]))


def _fate(version: "Version") -> str:
    return "; ".join(filter(None, [version.verdict, version.weakness]))


def _beside(own: "Figure | None", popular: "Figure | None") -> str:
    return (
        f"nDCG@10 {own}, plain popularity {popular}" if own else "too few tallies for a figure yet"
    )


def _live_line(live: "LiveStatus") -> str:
    lists = f"lists follow {live.blend}"
    if not live.blend:
        why = "devices' fresh events are too few to show" if live.days else "no pulse has closed"
        lists = f"no trends yet, as {why}"
    return f"{lists}; {live.training_share:.0%} of the budget trains {live.model}"


def _when(time: float) -> str:
    return f"{datetime.fromtimestamp(time):%Y-%m-%d %H:%M}"


def _show_versions(versions: "Versions", budget: "Budget") -> None:
    rows = [
        (
            f"{each.number}{' (current)' * (each.number == versions.current)}",
            each.model,
            _when(each.time),
            each.items,
            f"{budget.epsilon_of(each.cost):.3g}" if each.cost else "exact",
            str(each.quality or ""),
            str(each.popular or ""),
            _fate(each),
        )
        for each in versions.all
    ]
    print_table(
        rows,
        ("version", "model", "trained", "items", "ε", "nDCG@10", "popularity", "status"),
        text_columns=8,
    )


@tokens.command("issue")
def issue_token(folder: Folder, device: DeviceName) -> None:
    """Print a new token for a device. It replaces any earlier one."""
    with _operator(folder) as operator:
        say(operator.issue_tokens([device])[device])


@tokens.command("list")
def list_tokens(folder: Folder, as_json: AsJson = False) -> None:
    """List the devices: when each was last seen, and how many of its proofs failed."""
    import msgspec

    with _operator(folder) as operator:
        listed = operator.list_tokens()
    if as_json:
        return print_json({"tokens": msgspec.to_builtins(listed)})
    rows = [(t.device, _when(t.last_seen) if t.last_seen else "never", t.rejected) for t in listed]
    return print_table(rows, ("device", "last seen", "rejected"), text_columns=2)


@tokens.command("revoke")
def revoke_token(folder: Folder, device: DeviceName) -> None:
    """Lock a device out."""
    with _operator(folder) as operator:
        if not operator.revoke_tokens([device]):
            raise InputError(f"{device!r} has no token; check the name")
    say(f"Revoked the token of {device}.")


@app.command()
def quota(
    folder: Folder,
    count: Annotated[
        str, Argument(metavar="N", help='Different items per period, or "unlimited".')
    ],
    days: Annotated[float, Option(help="The period.")] = 30,
    device: Annotated[str | None, Option(help="Only for this device.")] = None,
) -> None:
    """Limit the recommendations that devices show."""
    if not (count.isdecimal() or count == "unlimited"):
        raise InputError(f"a quota is a whole number or 'unlimited', not {count!r}")
    with _operator(folder) as operator:
        operator.set_quota(int(count) if count.isdecimal() else None, days, device)
    say("The quota holds from each device's next sync.")
