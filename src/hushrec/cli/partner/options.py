"""Options that the partner commands share, and what they open."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from hushrec.cli.options import Column, OtherEncoding, Reading
from hushrec.cli.output import note
from hushrec.partner.schemes import SchemeName

if TYPE_CHECKING:
    from hushrec.partner.company import Company
    from hushrec.partner.guest import Guest
    from hushrec.protocol.store import Store
    from hushrec.service.partner.folder import PartnerFolder

HOME = Path("partnership")

Folder = Annotated[Path, Option(metavar="DIR", help="This partnership's keys and records.")]
Export = Annotated[Path, Argument(metavar="FILE", help="Your own ratings, plays or purchases.")]
Yes = Annotated[bool, Option("--yes", help="Agree to what is shown, without being asked.")]
FoldCase = Annotated[
    bool, Option("--fold-case", help="Ignore case in ids, as in e-mail addresses.")
]
TheScheme = Annotated[SchemeName, Option(help="How the partner's knowledge is used.")]
Neighbours = Annotated[int, Option(metavar="K", help="For the schemes with nearest.")]


@dataclass
class Matching:
    """Limits that are left out stay as they were."""

    max_runs: Annotated[int | None, Option(help="Of matching, in all.  [default: 10]")] = None
    min_shared: Annotated[
        int | None, Option(help="Fewer shared customers are not named.  [default: 10]")
    ] = None
    max_customers: Annotated[
        int | None, Option(help="In the partner's list.  [default: 2000000]")
    ] = None
    names: Annotated[
        bool | None, Option(help="Go on from how many are shared to who.  [default: names]")
    ] = None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}


@dataclass
class Allowing(Matching):
    tastes: Annotated[bool | None, Option(help="Release summaries.  [default: tastes]")] = None
    epsilon: Annotated[float | None, Option(help="Of one summary.  [default: 10]")] = None
    lifetime_epsilon: Annotated[
        float | None, Option(help="Of all a customer's summaries.  [default: 10]")
    ] = None
    edition: Annotated[
        int | None, Option(min=0, help="Raise it for fresh summaries, where budget is left.")
    ] = None


@dataclass
class Asking(Reading):
    customers: Annotated[
        Path | None, Option(metavar="FILE", help="Ids of customers without ratings, one a line.")
    ] = None
    customers_column: Column = None
    customers_encoding: OtherEncoding = None
    url: Annotated[str | None, Option(help="By default the one in the partner's public part.")] = (
        None
    )
    folder: Folder = HOME
    yes: Yes = False

    @contextmanager
    def guest(self, file: Path, matching: Matching | None = None) -> "Iterator[Guest]":
        import msgspec

        from hushrec.partner.guest import Guest, Owner
        from hushrec.partner.messages import Limits
        from hushrec.partner.records import LIMITS, log
        from hushrec.protocol.refusals import Refusal
        from hushrec.service.partner.client import connected
        from hushrec.service.partner.folder import PartnerFolder

        home = PartnerFolder(self.folder)
        with connected(home, self.url) as send, closing(home.open_store()) as store:
            with store.transaction() as records:
                earlier = msgspec.structs.asdict(LIMITS.get(records) or Limits())
                LIMITS.put(records, limits := Limits(**earlier | (matching or Matching()).given()))
            reading = Reading(**{name: getattr(self, name) for name in asdict(Reading())})
            others = self._others(store)
            company = read_company(home, reading, file, others)
            owner = Owner(
                lambda text: agrees(text, self.yes),
                note,
                progress_lines(),
                home.own.name,
                home.partner.name,
            )
            try:
                yield Guest(company, store, send, owner, key=home.paillier_key(), limits=limits)
            except Refusal as refusal:
                with store.transaction() as records:
                    log(records, "B", "refused", str(refusal))
                raise

    def _others(self, store: "Store") -> list[str]:
        """The list of --customers is kept until the next one is given."""
        from hushrec.data.reading.customers import read_customers
        from hushrec.partner.records import OTHER_CUSTOMERS

        with store.transaction() as records:
            if self.customers:
                ids = read_customers(
                    self.customers,
                    encoding=self.customers_encoding or self.encoding,
                    column=self.customers_column,
                    user_column=self.user_column,
                )
                OTHER_CUSTOMERS.put(records, ids)
            ids = OTHER_CUSTOMERS.get(records) or []
        if ids:
            origin = self.customers or "the last --customers list"
            note(f"Including {len(ids):,} ids from {origin}, such as {ids[0]!r}.")
        return ids


def read_company(
    home: "PartnerFolder", reading: Reading, file: Path, others: Iterable[str] = ()
) -> "Company":
    from hushrec.partner.company import Company

    company = Company(reading.read(file), others, fold_case=home.settings.fold_case)
    for text in company.ratings.notes:
        note(text)
    if merged := len(company.listed) - len(company.customers):
        note(f"{merged:,} ids differ from another only in case, and are merged with it.")
    return company


def agrees(text: str, yes: bool) -> bool:
    """Without a terminal, only --yes agrees."""
    note(f"\n{text}")
    if yes or not sys.stdin.isatty():
        return yes
    print("Agree? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def progress_lines() -> Callable[[str, float], None]:
    """A line every few seconds. A live bar would paint over the questions."""
    last = time.monotonic()

    def advance(work: str, fraction: float) -> None:
        nonlocal last
        if time.monotonic() > last + 5:
            last = time.monotonic()
            note(f"{work}: {fraction:.0%}")

    return advance
