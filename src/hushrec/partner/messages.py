"""What B asks and A answers. Every request is safe to repeat."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Generic, Literal, TypeVar

import msgspec
import numpy as np

from hushrec.crypto.packing import Layout
from hushrec.data.profiles import Positions
from hushrec.formats import Format
from hushrec.limits import check_setting
from hushrec.protocol.refusals import Cause, Refusal

Request = TypeVar("Request")
Reply = TypeVar("Reply")

Side = Literal["A", "B"]

Send = Callable[[str, bytes], bytes]
"""Carries a step's request to A, and returns A's reply."""

VERSION = 2
MAX_CUSTOMERS = 5_000_000
IDS_PER_MESSAGE = 4096
SUMMARIES_PER_MESSAGE = 20_000
CIPHERTEXTS_PER_MESSAGE = 4096
MAX_SHEET_BYTES = 2**30
_WIDEST_SUMMARY = 66

Name = Annotated[bytes, msgspec.Meta(min_length=16, max_length=32)]
Positive = Annotated[float, msgspec.Meta(ge=1e-12, le=1e12)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**31)]


class AgreedTerms(msgspec.Struct, frozen=True, kw_only=True):
    """What both sides must have alike. Only the slides' schemes need a `scale`."""

    version: int = VERSION
    scale: tuple[float, float] | None
    fold_case: bool

    def require_same(self, at_b: "AgreedTerms") -> None:
        """Called on A's terms. Both sides see the message."""
        if self.version != at_b.version:
            problem = f"protocol version: {self.version} at A, {at_b.version} at B; upgrade hushrec"
        elif self.scale and at_b.scale and self.scale != at_b.scale:
            problem = "scale: {:g} to {:g} at A, {:g} to {:g} at B; give both the same --scale"
            problem = problem.format(*self.scale, *at_b.scale)
        elif self.fold_case != at_b.fold_case:
            folds, keeps = "AB" if self.fold_case else "BA"
            problem = (
                f"fold_case: {folds} folds the case of ids and {keeps} does not; "
                "set it alike in both config.toml files"
            )
        else:
            return
        raise Refusal(Cause.CONFLICT, f"the partners differ in {problem}")


class Limits(msgspec.Struct, frozen=True, kw_only=True):
    """Either side's limits on matching. `max_runs` counts over the whole partnership.

    Without `names`, a run waits at the count until both sides allow the rest.
    """

    max_runs: int = 10
    min_shared: int = 10
    max_customers: int = 2_000_000
    names: bool = True

    def __post_init__(self) -> None:
        check_setting("max_runs", self.max_runs, 0, 10**6)
        check_setting("min_shared", self.min_shared, 1, MAX_CUSTOMERS)
        check_setting("max_customers", self.max_customers, 1, MAX_CUSTOMERS)

    def admit(self, side: Side, runs: int, their_customers: int) -> None:
        """Refuse one more run, if it would pass a limit."""
        if runs >= self.max_runs:
            raise Refusal(
                Cause.OVER_QUOTA,
                f"{side} allows {self.max_runs} runs of matching, and they are used up; "
                f"{side} can raise --max-runs",
            )
        if not self.min_shared <= their_customers <= self.max_customers:
            raise Refusal(
                Cause.NOT_ALLOWED,
                f"{side} matches lists of {self.min_shared:,} to {self.max_customers:,} customers, "
                f"not {their_customers:,}; {side} can change --min-shared or --max-customers",
            )


class Hello(msgspec.Struct, frozen=True):
    terms: AgreedTerms
    scheme: str | None


class Offer(msgspec.Struct, frozen=True, kw_only=True):
    """What A has and allows. `runs` were used, and each scheme has `predictions` left.

    `customers` is told only for matching, and is else 0: one value can make a customer.
    """

    customers: Annotated[int, msgspec.Meta(ge=0, le=MAX_CUSTOMERS)]
    items: Annotated[int, msgspec.Meta(ge=1, le=2**31)]
    limits: Limits
    runs: int
    predictions: dict[str, int]


class Begin(msgspec.Struct, frozen=True):
    run: Name
    terms: AgreedTerms
    customers: Count


class Part(msgspec.Struct, frozen=True):
    """A numbered piece of a run's points or of a sheet's ciphertexts."""

    of: Name
    number: Count
    data: bytes


class Size(msgspec.Struct, frozen=True):
    run: Name
    shared: Count


class Matches(msgspec.Struct, frozen=True):
    """Where the shared customers lie among A's points, and their tags."""

    run: Name
    positions: np.ndarray
    tags: bytes


class Confirm(msgspec.Struct, frozen=True):
    """`roster` is a hash of the shared ids. It shows that B knows them, and names them later."""

    run: Name
    roster: Name


class Wanted(msgspec.Struct, frozen=True):
    roster: Name
    start: Count


class Summaries(msgspec.Struct, frozen=True):
    """Summaries on one basis, for these `places` among those wanted.

    `steps` × `units` are noisy sums: `opinions` columns of opinions, a count, and then choices.
    A sum's noise is its column's `deviations` over its customer's `mus`.
    """

    places: np.ndarray
    steps: np.ndarray
    mus: np.ndarray
    opinions: Count
    units: list[Positive]
    deviations: list[Positive]

    def require_sound(self, customers: int) -> None:
        count, width = len(checked_positions(self.places, customers)), len(self.units)
        if not (
            (self.steps.shape, self.steps.dtype.name) == ((count, width), "int64")
            and (self.mus.shape, self.mus.dtype.name) == ((count,), "float64")
            and ((self.mus > 1e-6) & (self.mus < 1e6)).all()
            and self.opinions + 2 <= width == len(self.deviations) <= _WIDEST_SUMMARY
            and count
        ):
            raise malformed("the summaries have the wrong shape")


class Sheet(msgspec.Struct, frozen=True, kw_only=True):
    """Announces B's encrypted ratings of some items, one row of `layout` for each of `people`.

    A row has a rating and a 1 for each rated item, and two zeros for each other. `joint` has
    several rows for each person. A `kept` sheet serves many questions.
    """

    name: Name
    roster: Name
    scheme: str
    key: bytes
    layout: Layout
    people: np.ndarray
    items_at_b: Count
    kept: bool


class Question(msgspec.Struct, frozen=True):
    sheet: Name
    customer: Count


@dataclass(frozen=True)
class PartnerCall(Generic[Request, Reply]):
    name: str
    request: Format[Request]
    reply: Format[Reply]

    def __call__(self, send: Send, request: Request) -> Reply:
        return self.reply.decode(send(self.name, self.request.encode(request)))


def _step(name: str, request: type[Request], reply: type[Reply]) -> PartnerCall[Request, Reply]:
    return PartnerCall(
        name, Format(f"partner-{name}", request), Format(f"partner-{name}-reply", reply)
    )


HELLO = _step("hello", Hello, Offer)
BEGIN = _step("begin", Begin, int)
SWAP = _step("swap", Part, bytes)
TAGS = _step("tags", bytes, bytes)
SIZE = _step("size", Size, bool)
MATCHES = _step("matches", Matches, np.ndarray)
CONFIRM = _step("confirm", Confirm, bool)
SUMMARIES = _step("summaries", Wanted, list[Summaries])
SHEET = _step("sheet", Sheet, list[int])
ROWS = _step("rows", Part, bool)
QUESTION = _step("question", Question, bytes)


def malformed(what: str) -> Refusal:
    return Refusal(
        Cause.MALFORMED, f"malformed message: {what}; use the same hushrec on both sides"
    )


def checked_positions(positions: np.ndarray, count: int) -> Positions:
    """The other side's list of distinct positions below `count`."""
    if not (
        positions.ndim == 1
        and positions.dtype.kind == "i"
        and ((positions >= 0) & (positions < count)).all()
        and len(np.unique(positions)) == len(positions)
    ):
        raise malformed("positions repeat or are out of range")
    return positions
