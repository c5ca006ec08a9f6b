"""What the roles send each other in a neighbour query, and the limits on it."""

import hashlib
from typing import Annotated, Literal, Protocol

import msgspec
import numpy as np

from hushrec.errors import HushrecError
from hushrec.formats import Format
from hushrec.models.neighbours.public_part import PublicPart
from hushrec.protocol.ledger import DAY, Moment
from hushrec.protocol.plan import Count
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Records, Store, expendable, shelf

MAX_QUERY_BYTES = 2**26
MAX_PEERS = 10_000
DEFAULT_WAIT = DAY / 4
LONGEST_WAIT = DAY / 2
LIFETIME = 2 * DAY

QueryId = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{32}(?!\n)$")]
Stage = Literal["comparing", "weighing", "voting", "done"]


class Query(msgspec.Struct, frozen=True):
    """The asker's whole profile, under a key that serves this query alone."""

    model: Count
    key: bytes
    profile: bytes


class QueryOpening(msgspec.Struct, frozen=True):
    """Asker to recommender. A stage closes at `peers`, or after `wait` with the minimum cohort."""

    query: Query
    peers: Annotated[int, msgspec.Meta(ge=1, le=MAX_PEERS)]
    wait: Annotated[float, msgspec.Meta(ge=0, le=LONGEST_WAIT)]


class Ballot(msgspec.Struct, frozen=True):
    """Recommender to peer: its own encrypted weights, and how many peers got some."""

    cohort: Annotated[int, msgspec.Meta(ge=1, le=MAX_PEERS)]
    weights: bytes


class PeerOffer(msgspec.Struct, frozen=True, array_like=True):
    """Recommender to peer: a query to be compared with or, given a ballot, to vote in."""

    id: QueryId
    ballot: Ballot | None


class Progress(msgspec.Struct, frozen=True):
    """Recommender to asker. `replies` come when weighing, in a random order; `total` when done."""

    stage: Stage
    answered: Count
    wanted: Count
    replies: list[bytes] = []
    total: bytes = b""


class Scores(msgspec.Struct, frozen=True):
    """Recommender to asker: the encrypted totals of `items`, each in units of 2^exponent."""

    items: np.ndarray
    exponents: np.ndarray
    totals: bytes


class Result(msgspec.Struct, frozen=True):
    """What the asker keeps: totals × items, for one version of the model."""

    model: int
    totals: np.ndarray
    digest: bytes = b""
    """Of that model, since a recommender restored elsewhere may use its number again."""


QUERY = Format("query", Query)
OPENING = Format("query-opening", QueryOpening)
OFFERS = Format("query-offers", list[PeerOffer])
PROGRESS = Format("query-progress", Progress)
WEIGHTS = Format("query-weights", list[bytes])
SCORES = Format("query-scores", Scores)

RESULT = expendable("query-result", Result)
UNSENT = shelf("query-unsent", bytes)
ASKING = "query-asking"
_TIMES = shelf(
    "query-times", list[Moment], {1: (list[float], lambda old: [Moment(t, t) for t in old])}
)


class Desk(Protocol):
    """The recommender as one device meets it. Every call is safe to repeat."""

    def open(self, id: str, opening: bytes) -> None:
        """Asker: start a query, in place of any earlier one."""

    def offers(self) -> bytes:
        """Peer: the queries that wait for it."""

    def query(self, id: str) -> bytes:
        """Peer: an offered query."""

    def reply(self, id: str, sums: bytes) -> None:
        """Peer: the similarity's sums."""

    def progress(self, id: str) -> bytes:
        """Asker: close the stage if it is due, and say how the query stands."""

    def weigh(self, id: str, weights: bytes) -> None:
        """Asker: the weights for each reply, in order."""

    def vote(self, id: str, votes: bytes) -> None:
        """Peer: its terms of the totals."""

    def close(self, id: str) -> None:
        """Asker: the query is no longer needed."""

    def scores(self, query: bytes) -> bytes:
        """Asker: item-knn's totals."""


def recent_queries(store: Store, whose: str, now: Moment) -> int:
    """The queries of the last 24 hours, by both clocks. Call it before `count_query`."""
    with store.transaction() as records:
        times = [each.at_most(now) for each in _TIMES.get(records, whose) or []]
        _TIMES.put(records, recent := [each for each in times if now.since(each) < DAY], whose)
    return len(recent)


def count_query(records: Records, whose: str, limit: int, now: Moment) -> None:
    if len(recent := _TIMES.get(records, whose) or []) >= limit:
        raise Refusal(
            Cause.OVER_QUOTA, f"a device's {limit} queries a day are used up; try again tomorrow"
        )
    _TIMES.put(records, [*recent, now], whose)


def forget_queries(records: Records) -> None:
    """Erase a device's own query, its result, and the answers that it has yet to send."""
    for name in ASKING, RESULT.name, UNSENT.name:
        records.drop(name)


def digest_of(model: PublicPart) -> bytes:
    arrays = model.parameters
    return hashlib.sha256(arrays["counts"].tobytes() + arrays["means"].tobytes()).digest()


def stale_model() -> Refusal:
    return Refusal(Cause.CONFLICT, "the model has changed since the query was made; ask again")


def is_passing(error: HushrecError) -> bool:
    """Whether the failure is the connection's, and not the query's."""
    return isinstance(error, Refusal) and (error.passing or error.cause is Cause.UNAUTHORISED)
