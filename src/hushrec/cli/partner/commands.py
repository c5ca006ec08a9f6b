"""Commands for two companies. A serves, and B asks."""

from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from hushrec.cli.deploying import start_serving
from hushrec.cli.options import AsJson, KeyBits, Reading, command_group, grouped
from hushrec.cli.output import note, print_json, print_table, say
from hushrec.cli.partner import evaluating
from hushrec.cli.partner.options import (
    HOME,
    Allowing,
    Asking,
    Export,
    FoldCase,
    Folder,
    Matching,
    Neighbours,
    TheScheme,
    Yes,
    agrees,
    progress_lines,
    read_company,
)
from hushrec.errors import InputError
from hushrec.partner.schemes import DEFAULT_NEIGHBOURS, TASTES

if TYPE_CHECKING:
    from hushrec.partner.guest import Guest

app = command_group("Two companies: joint recommendations without showing ratings.")
app.add_typer(evaluating.app)


@app.command()
def init(
    name: Annotated[str, Argument(help="Your company's name, as your partner will see it.")],
    url: Annotated[str | None, Option(help="Where you will serve: https://host:port.")] = None,
    fold_case: FoldCase = False,
    key_bits: KeyBits = 3072,
    folder: Folder = HOME,
) -> None:
    """Make your keys, and the public part for your partner."""
    from hushrec.service.folders import PUBLIC
    from hushrec.service.partner.folder import PartnerFolder

    home = PartnerFolder.create(folder, name, url, fold_case=fold_case, key_bits=key_bits)
    say(f"Send {folder / PUBLIC} to your partner. Your fingerprint is {home.own.fingerprint}.")
    say("With theirs, run `hushrec partner trust FILE`.")


@app.command()
def trust(
    public: Annotated[Path, Argument(metavar="FILE", help="Your partner's public.toml.")],
    folder: Folder = HOME,
) -> None:
    """Pin your partner's certificate."""
    from hushrec.service.partner.folder import PartnerFolder

    home = PartnerFolder(folder)
    card = home.trust(public)
    say(f"You trust {card.name}, with the fingerprint {card.fingerprint}.")
    say(f"Yours is {home.own.fingerprint}. Check both with them, by phone or in person.")


@app.command()
@grouped
def serve(
    file: Export,
    *,
    allow: Annotated[
        list[str] | None,
        Option(metavar="SCHEME=LIMIT", help="So many predictions in all; 0 withdraws the scheme."),
    ] = None,
    allowing: Allowing,
    host: Annotated[str, Option(help="The interface; 0.0.0.0 for all.")] = "127.0.0.1",
    port: Annotated[
        int | None, Option(min=1, max=65535, help="By default your URL's, or else 8470.")
    ] = None,
    folder: Folder = HOME,
    yes: Yes = False,
    reading: Reading,
) -> None:
    """At A: answer your partner. What you allow is kept for the next start."""
    from hushrec.service.local import require_server_extra

    require_server_extra()
    from hushrec.partner import consent
    from hushrec.partner.guest import not_agreed
    from hushrec.partner.host import Host, mostly_gone
    from hushrec.partner.records import POLICY, HostPolicy
    from hushrec.service.partner.folder import PartnerFolder
    from hushrec.service.partner.server import serve_partner

    home, limits = PartnerFolder(folder), dict(map(_limit, allow or ()))
    partner = home.partner
    with closing(home.open_store()) as store:
        with store.snapshot() as records:
            agreed = POLICY.get(records)
        policy = (agreed or HostPolicy()).changed(allowing.given(), limits)
        company = read_company(home, reading, file)
        terms = consent.to_serve(policy, home.own.name, partner.name, len(company.customers))
        if gone := policy.tastes and mostly_gone(company, store):
            terms += (
                f"\n{file} lacks most of the matched customers. Summaries made from it are kept."
            )
        if not agrees(terms, yes or (policy == agreed and not gone)):
            raise not_agreed()
        start_serving()
        serve_partner(home, Host(company, store, policy), store, host, port)


def _limit(text: str) -> tuple[str, int]:
    name, _, limit = text.partition("=")
    if not limit.isdecimal() or len(limit) > 15:
        raise InputError(f"--allow takes SCHEME=LIMIT, such as basic=1000, not {text!r}")
    return name, int(limit)


@app.command()
@grouped
def match(
    file: Export,
    *,
    again: Annotated[bool, Option("--again", help="Start afresh, whatever ran before.")] = False,
    matching: Matching,
    as_json: AsJson = False,
    asking: Asking,
) -> None:
    """At B: find how many customers are shared and, if you go on, who."""
    with asking.guest(file, matching) as guest:
        shared, roster = guest.match(again=again)
    if as_json:
        customers = len(guest.company.customers)
        print_json(
            {"customers": customers, "shared_users": shared, "named": bool(roster.customers)}
        )
    elif roster.customers:
        say(f"Matched {shared:,} customers. Next: `hushrec partner gain FILE`.")
    else:
        say(f"Shared customers: {shared:,}. Nobody was named.")


@app.command()
@grouped
def gain(file: Export, *, as_json: AsJson = False, asking: Asking) -> None:
    """At B: measure on your own held-out rows whether the partner's summaries help."""
    from hushrec.partner.consent import worth_lines

    with asking.guest(file) as guest:
        guest.advisor(TASTES, DEFAULT_NEIGHBOURS, 0)
    assert guest.worth
    if as_json:
        print_json(_worth(guest))
    else:
        say("\n".join(worth_lines(guest.worth, guest.partner)))


def _worth(guest: "Guest") -> dict[str, Any]:
    """The JSON keys for what B measured; none under the slides' schemes."""
    from msgspec import to_builtins

    return {"verdict": guest.worth.verdict, **to_builtins(guest.worth)} if guest.worth else {}


def _note_worth(guest: "Guest") -> None:
    from hushrec.partner.consent import worth_lines

    if guest.worth:
        note("\n".join(worth_lines(guest.worth, guest.partner)))


@app.command()
@grouped
def predict(
    file: Export,
    customer: Annotated[str, Argument(help="One of your customers.")],
    asked: Annotated[list[str], Argument(metavar="ITEMS...", help="Some of your items.")],
    *,
    scheme: TheScheme = "tastes",
    neighbours: Neighbours = DEFAULT_NEIGHBOURS,
    as_json: AsJson = False,
    asking: Asking,
) -> None:
    """At B: the ratings that a customer would give."""
    from hushrec.service.partner.client import source_name

    with asking.guest(file) as guest:
        people = guest.company.positions([customer]).repeat(len(asked))
        wanted = guest.company.catalogue.positions(asked)
        if people[0] < 0:
            note(f"You have no customer {customer!r}, so these are averages.")
        for unknown in (item for item, at in zip(asked, wanted, strict=True) if at < 0):
            note(f"You have no item {unknown!r}, so it is taken for an average one.")
        values, sources = guest.predict(people, wanted, scheme, neighbours)
    _note_worth(guest)
    header = ("item", "source", "prediction")
    rows = list(zip(asked, map(source_name, sources), values.tolist(), strict=True))
    if as_json:
        predictions = [dict(zip(header, row, strict=True)) for row in rows]
        print_json({"customer": customer, "predictions": predictions, **_worth(guest)})
    else:
        print_table(rows, header, text_columns=2)


@app.command()
@grouped
def recommend(
    file: Export,
    customer: Annotated[str | None, Argument(help="By default all, which needs --out.")] = None,
    *,
    out: Annotated[Path | None, Option(metavar="FILE", help="A .csv or .parquet file.")] = None,
    n: Annotated[int, Option("--top", "-n", min=1, help="Items in each list.")] = 10,
    scheme: TheScheme = "tastes",
    neighbours: Neighbours = DEFAULT_NEIGHBOURS,
    as_json: AsJson = False,
    asking: Asking,
) -> None:
    """At B: one customer's list, or a file of everybody's."""
    from hushrec.data.writing import check_table_path, write_table
    from hushrec.service.partner.client import lists_table

    if out:
        check_table_path(out, file, asking.customers, asking.titles, asking.items)
    elif customer is None:
        raise InputError("name a customer, or give --out lists.csv for everybody's lists")
    with asking.guest(file) as guest:
        company = guest.company
        names = company.listed if customer is None else [customer]
        people = company.positions(names)
        if people[0] < 0:
            note(f"You have no customer {customer!r}, so this list is not personal.")
        table = lists_table(
            names, guest.recommend(people, n, scheme, neighbours), company.catalogue
        )
        if out:
            write_table(out, table)
        guest.forget_lists(people)
    _note_worth(guest)
    if out:
        sources = Counter(table.filter(rank=1)["source"])
        counted = ", ".join(f"{count:,} {source}" for source, count in sources.most_common())
        note(f"Wrote {sources.total():,} lists to {out}. By source: {counted or 'none'}.")
        if as_json:
            print_json({"lists": sources.total(), "sources": sources, **_worth(guest)})
    elif as_json:
        items = table.drop("customer").to_dicts()
        print_json({"customer": customer, "items": items, **_worth(guest)})
    else:
        shown = table.select(
            "rank", "title" if company.catalogue.titles else "item", "source", "score"
        )
        print_table(shown.rows(), shown.columns, text_columns=3)


@app.command()
def prepare(
    zeros: Annotated[int, Argument(min=0, max=10**7, help="How many the pool should hold.")],
    folder: Folder = HOME,
) -> None:
    """At B: encrypt zeros ahead, for the precomputed schemes."""
    from hushrec.partner.similarity.asking import Zeros
    from hushrec.service.partner.folder import PartnerFolder

    home = PartnerFolder(folder)
    with closing(home.open_store()) as store:
        pool = Zeros(home.paillier_key(), store)
        pool.prepare(zeros, progress_lines())
        say(f"The pool holds {len(pool):,} zeros. A prediction uses one for each neighbour.")


@app.command()
def log(folder: Folder = HOME, as_json: AsJson = False) -> None:
    """Show what was agreed, asked, released and refused."""
    from datetime import UTC, datetime

    from hushrec.partner.records import entries
    from hushrec.service.partner.folder import PartnerFolder

    with closing(PartnerFolder(folder).open_store()) as store, store.snapshot() as records:
        rows = [
            (f"{datetime.fromtimestamp(e.time, UTC):%Y-%m-%dT%H:%M:%SZ}", e.side, e.event, e.detail)
            for e in entries(records)
        ]
    header = ("time", "side", "event", "detail")
    if as_json:
        print_json({"entries": [dict(zip(header, row, strict=True)) for row in rows]})
    else:
        print_table(rows, header, text_columns=4)
