"""One person's side of a sync: their report is made on time, paid for and kept until it counts."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import filterfalse
from typing import Protocol, TypeVar

import msgspec
import numpy as np

from hushrec.data.profiles import Profiles
from hushrec.errors import HushrecError
from hushrec.protocol.clipping import Vectors, zero_vectors
from hushrec.protocol.deployment import Policy
from hushrec.protocol.device.attendance import Attendance
from hushrec.protocol.device.events import LogEntry, entries_in, pages_of, profile_of
from hushrec.protocol.device.pacing import FRESH_SECONDS, Histories, Marks, said, wants_fresh
from hushrec.protocol.device.reports import Credential, Task, new_credential
from hushrec.protocol.ledger import Ledger, Moment
from hushrec.protocol.messages import REPORT
from hushrec.protocol.plan import Round, Track, read_plan
from hushrec.protocol.publishing import Notice
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Records, Store, expendable, shelf
from hushrec.protocol.upgrades import (
    DEVICE_SHELVES_V1,
    LedgerV1,
    attendance_from_v1,
    ledger_from_v1,
)

Result = TypeVar("Result")

# The time allowed for a report: many times what a profile of the whole catalogue takes.
_SLOT_SECONDS = 0.2
_SLOT_SECONDS_PER_VALUE = 2e-6
_SLOT_REHEARSALS = 3
_STOPPING_SECONDS, _STORING_SECONDS = 0.02, 0.03
_REHEARSED_ITEMS = 20
_KEPT_IN_LOG = 200
_ONLY = np.zeros(1, np.intp)


class Timer(Protocol):
    def seconds(self) -> float:
        """A clock that never jumps."""

    def wait_until(self, moment: float) -> None: ...

    def by(self, moment: float, work: Callable[[], Result]) -> Result | None:
        """Return at `moment` and no sooner: with the result, or None if it is late or failed.

        Late work is stopped wherever it is, so it must hold no lock.
        """


class Sent(msgspec.Struct, frozen=True):
    """A report that this device made: all of it but the rest of the hidden vector."""

    time: float
    model: str
    round: int
    size: int
    cost: float | None
    """The most that it can have cost, in μ²; None for an exact round."""
    nonce: bytes
    """Tells reports apart, where `beginning` cannot: encrypted vectors all begin alike."""
    beginning: bytes


class Kept(msgspec.Struct, frozen=True):
    """A track's latest report. It stays once `counted`, for a recommender that forgets it."""

    track: Track
    report: bytes
    counted: bool = False


class _Made(msgspec.Struct, frozen=True):
    """A report and its cost, from the events up to `latest` and this `revision` of the ledger."""

    report: bytes
    cost: float = 0.0
    latest: int | None = None
    revision: int | None = None


class Books(msgspec.Struct):
    attendance: Attendance
    ledger: Ledger
    marks: Marks = msgspec.field(default_factory=Marks.of)


def _books_from_v1(old: LedgerV1) -> Books:
    return Books(attendance_from_v1(old), ledger_from_v1(old))


BOOKS = shelf("ledger", Books, {1: (LedgerV1, _books_from_v1)})
RETIRED = shelf("retired", bool)
KEPT = expendable("kept-reports", Kept)
SENT = expendable("sent", list[Sent])
_CREDENTIALS = expendable("credentials", tuple[bytes, Credential])


def books(records: Records) -> Books:
    return BOOKS.get(records) or Books(Attendance(), Ledger.of())


def _refuse_if_retired(records: Records) -> None:
    if RETIRED.get(records):
        raise Refusal(
            Cause.NOT_ALLOWED,
            "this device was exported, and reports no more; import an export to use it again",
        )


class DeviceReporter:
    """The `Reporter` of a real device."""

    def __init__(self, store: Store, policy: Policy, timer: Timer, *, consents: bool) -> None:
        self._store, self._policy, self._timer = store, policy, timer
        self.consents = consents

    def observe(self, now: Moment) -> None:
        with self._store.transaction() as records:
            own = books(records)
            own.attendance.observe(self._policy.budget, now)
            own.ledger.observe(self._policy.budget, now)
            BOOKS.put(records, own)
            for name in DEVICE_SHELVES_V1:
                records.drop(name)

    def unsent(self, notice: Notice) -> list[Kept]:
        lacking = {(read_plan(r.plan).digest, r.turn) for r in notice.rounds if not r.counted}
        with self._store.snapshot() as records:
            kept = KEPT.all(records).values()
        return [
            each
            for each in kept
            if not each.counted
            or ((report := REPORT.decode(each.report)).plan, report.turn) in lacking
        ]

    def admit(self, round: Round, now: Moment) -> None:
        with self._store.snapshot() as records:
            _refuse_if_retired(records)
            books(records).attendance.willing(round, self._policy.budget, _ONLY)

    def report(self, task: Task, now: Moment) -> Kept:
        """It returns at a moment that is fixed before a rating is read."""
        # Loaded for everyone, since the work might otherwise load it for some ratings alone.
        import scipy.sparse  # noqa: F401
        from threadpoolctl import threadpool_limits

        # On a busy device BLAS threads wait for each other, and make a proof several times slower.
        with threadpool_limits(1):
            return self._report(task, now)

    def _report(self, task: Task, now: Moment) -> Kept:
        credential = self._credential(task)
        if not task.round.plan.mu:
            return self._keep(task, now, self._work(task, credential, now)())
        started = self._timer.seconds()
        self._rehearse(task, now)
        zeros = _hidden(task, zero_vectors(task.round), credential)
        rehearsed = self._timer.seconds()
        slot = _SLOT_SECONDS + _SLOT_SECONDS_PER_VALUE * task.round.step.length
        due = rehearsed + slot + _SLOT_REHEARSALS * (rehearsed - started)
        made = None
        with suppress(HushrecError):
            made = self._timer.by(due, self._work(task, credential, now))
        self._timer.wait_until(due + _STOPPING_SECONDS)
        kept = self._keep(task, now, made or _Made(zeros), zeros)
        self._timer.wait_until(due + _STOPPING_SECONDS + _STORING_SECONDS)
        return kept

    def settle(self, upload: Kept, refusal: Refusal | None) -> None:
        with self._store.transaction() as records:
            if (kept := KEPT.get(records, upload.track)) and kept.report == upload.report:
                records.drop(KEPT.name, [upload.track])
                if not refusal:
                    KEPT.put(records, Kept(upload.track, upload.report, True), upload.track)

    def _credential(self, task: Task) -> Credential:
        plan = task.round.plan
        # A new deployment file can pin another key in the middle of a plan.
        purpose = plan.digest + task.secure_sum.key_digest
        with self._store.transaction() as records:
            made_for, credential = _CREDENTIALS.get(records, plan.track) or (b"", None)
            if made_for != purpose or not credential:
                credential = new_credential(plan, task.secure_sum)
                _CREDENTIALS.put(records, (purpose, credential), plan.track)
        return credential

    def _rehearse(self, task: Task, now: Moment) -> None:
        """On made-up ratings. It loads what the real work needs, and shows this device's speed."""
        scale, known = self._policy.scale, task.catalogue.ids if task.catalogue else ()
        items = enumerate([*known[:_REHEARSED_ITEMS], "made up"], 1)
        made_up = [
            LogEntry(n, item, scale.high if scale else 1, now.own * (n % 2)) for n, item in items
        ]
        own = Books(Attendance(), Ledger.of())
        own.marks.salt[:] = 1
        self._vectors(task, made_up, own, now)

    def _work(self, task: Task, credential: Credential, now: Moment) -> Callable[[], _Made]:
        """All that it needs of the store is copied now."""
        with self._store.snapshot() as records:
            return partial(self._made, task, credential, now, pages_of(records), books(records))

    def _made(
        self, task: Task, credential: Credential, now: Moment, pages: dict[str, bytes], own: Books
    ) -> _Made:
        entries = entries_in(pages)
        vectors = self._vectors(task, entries, own, now)
        report = _hidden(task, vectors, credential)
        return _Made(report, float(vectors.costs[0]), _latest(entries), own.ledger.revision)

    def _vectors(self, task: Task, entries: list[LogEntry], own: Books, now: Moment) -> Vectors:
        def is_fresh(entry: LogEntry) -> bool:
            recent = entry.time is not None and entry.time > now.own - FRESH_SECONDS
            return recent and entry.number > own.marks.pulse[0] and not entry.dismissed

        def profile(some: Iterable[LogEntry]) -> Profiles:
            assert task.catalogue is not None
            keyed = not task.round.plan.learner.needs_catalogue
            return profile_of(some, task.catalogue, self._policy.scale, keyed)

        try:
            if wants_fresh(task.round):
                rest, fresh = (
                    profile(filterfalse(is_fresh, entries)),
                    profile(filter(is_fresh, entries)),
                )
            else:
                rest, fresh = profile(entries), None
            histories = Histories(_ONLY, np.array([_latest(entries)]), rest, fresh)
            return said(task, histories, own.ledger, own.marks, self._policy.budget, now)
        except Exception:
            return zero_vectors(task.round)

    def _keep(self, task: Task, now: Moment, made: _Made, zeros: bytes | None = None) -> Kept:
        """Store the report with its debit, in one transaction."""
        round, plan = task.round, task.round.plan
        with self._store.transaction() as records:
            _refuse_if_retired(records)
            own = books(records)
            own.attendance.willing(round, self._policy.budget, _ONLY)
            if zeros and made.revision != own.ledger.revision:
                # Another process has spent, or the person has asked to forget, in the meantime.
                made = _Made(zeros)
            report, cost = made.report, np.array([made.cost])
            own.attendance.enter(round, _ONLY, now)
            own.ledger.charge(_ONLY, cost, now, wants_fresh(round))
            if made.latest is not None:
                own.marks.advance(round, _ONLY, np.array([made.latest]), cost)
            read, most = REPORT.decode(report), round.cost if plan.mu else None
            nonce, beginning = read.ticket.nonce, bytes(read.vector[:32])
            sent = Sent(now.own, plan.model, round.number, len(report), most, nonce, beginning)
            BOOKS.put(records, own)
            KEPT.put(records, kept := Kept(plan.track, report), plan.track)
            SENT.put(records, [*(SENT.get(records) or []), sent][-_KEPT_IN_LOG:])
        return kept


def _latest(entries: list[LogEntry]) -> int:
    return entries[-1].number if entries else 0


def _hidden(task: Task, vectors: Vectors, credential: Credential) -> bytes:
    return REPORT.encode(next(task.reports(vectors, [credential])))
