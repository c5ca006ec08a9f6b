"""A device's whole sync, as message in, message out: it yields requests and is sent the replies.

A simulation runs the same code for many devices at once, since they all download the same.
"""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from hushrec.protocol.device.downloads import Downloads, Fetch
from hushrec.protocol.device.reports import Task, vet_plan
from hushrec.protocol.ledger import Moment
from hushrec.protocol.plan import Round, read_plan
from hushrec.protocol.publishing import Notice, OpenRound
from hushrec.protocol.refusals import Cause, Refusal

Upload = TypeVar("Upload")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Send(Generic[Upload]):
    upload: Upload


class Reporter(Protocol[Upload]):
    """The side of a device that holds ratings, and lets out nothing but hidden vectors."""

    consents: bool
    """To sums without noise."""

    def observe(self, now: Moment) -> None:
        """Let expire what both clocks call expired."""

    def unsent(self, notice: Notice) -> Iterable[Upload]:
        """Earlier reports that the recommender may lack."""

    def admit(self, round: Round, now: Moment) -> None:
        """Refuse a round on public grounds alone."""

    def report(self, task: Task, now: Moment) -> Upload:
        """Read the ratings, make the report and pay for it."""

    def settle(self, upload: Upload, refusal: Refusal | None) -> None:
        """The recommender's last word on a report."""


@dataclass
class SyncOutcome:
    notice: Notice
    reported: bool = False
    declined: Refusal | None = None
    """Why a round was not joined, or a report did not count."""
    unwanted_model: Refusal | None = None


Exchange = Generator[Fetch | Send[Upload], bytes, Result]


def sync(
    downloads: Downloads,
    reporter: Reporter[Upload],
    clock: Callable[[], float],
    report: bool = True,
) -> Exchange[Upload, SyncOutcome]:
    """Raises a Refusal that may pass, or that is about the token. Nothing is lost then."""
    # A model that the device refuses must not keep it out of the training of a better one.
    notice, unwanted = yield from downloads.latest()
    outcome = SyncOutcome(notice, unwanted_model=unwanted)
    reporter.observe(Moment(clock(), notice.time))
    if not report:
        return outcome
    steps = [_send(reporter, upload) for upload in reporter.unsent(notice)]
    steps += [
        _join(downloads, reporter, notice, each, clock)
        for each in notice.rounds
        if not each.counted
    ]
    for step in steps:
        try:
            yield from step
            outcome.reported = True
        except Refusal as refusal:
            if not _is_final(refusal):
                raise
            if refusal.cause is not Cause.ALREADY_JOINED:
                outcome.declined = refusal
    return outcome


def run(exchange: Exchange[Any, Result], answer: Callable[[Any], bytes]) -> Result:
    """Carry an exchange out. `answer` gives each request's reply, or raises its Refusal."""
    try:
        request = next(exchange)
        while True:
            try:
                reply = answer(request)
            except Refusal as refusal:
                request = exchange.throw(refusal)
            else:
                request = exchange.send(reply)
    except StopIteration as end:
        result: Result = end.value
        return result


def _join(
    downloads: Downloads,
    reporter: Reporter[Upload],
    notice: Notice,
    offer: OpenRound,
    clock: Callable[[], float],
) -> Exchange[Upload, None]:
    deployment, plan = downloads.deployment, read_plan(offer.plan)
    secure_sum = vet_plan(
        plan,
        deployment.policy,
        downloads.pinned_sum,
        consent=reporter.consents,
        offered_key=notice.helper_key,
    )
    round = plan.round(offer.turn)
    reporter.admit(round, Moment(clock(), notice.time))
    downloads.cool()
    catalogue = yield from downloads.catalogue(plan)
    state = yield from downloads.state(round)
    lists = yield from downloads.lists(notice, plan)
    # A server can stall a download, and must not date the debit back by that.
    now = Moment(clock(), notice.time)
    # All input is valid by now, and only now is a rating read.
    yield from _send(
        reporter, reporter.report(Task(round, state, secure_sum, catalogue, lists), now)
    )


def _send(reporter: Reporter[Upload], upload: Upload) -> Exchange[Upload, None]:
    try:
        yield Send(upload)
    except Refusal as refusal:
        if _is_final(refusal):
            reporter.settle(upload, refusal)
        raise
    reporter.settle(upload, None)


def _is_final(refusal: Refusal) -> bool:
    return not refusal.passing and refusal.cause is not Cause.UNAUTHORISED
