"""The role of the helper, and of each key holder: open each round's total once."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

import msgspec

from hushrec.cores import THREADS, Workers, WorkersError
from hushrec.crypto.noise import rounded_gaussian
from hushrec.protocol.messages import RELEASE, Release, SealCheck
from hushrec.protocol.plan import Round, read_plan
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Records, Store, shelf
from hushrec.protocol.sums.base import SecureSum


class _Released(msgspec.Struct):
    request: bytes
    answer: bytes


_RELEASED = shelf("releases", _Released)
_RECENT = shelf("recent-releases", list[str])
_KEPT_ANSWERS = 32
"""Older rounds stay marked as released, and no request matches them any more."""


class Helper:
    def __init__(
        self,
        store: Store,
        secure_sum: SecureSum,
        secret_key: bytes,
        min_cohort: int,
        workers: Workers = THREADS,
    ) -> None:
        self._store = store
        self._sum = secure_sum
        self._min_cohort = min_cohort
        self._releasing = Lock()
        self.opener = secure_sum.opener(secret_key)
        self.opener.workers = workers

    def check(self, check: SealCheck) -> list[bytes | None]:
        with _workers_may_fail():
            return self.opener.tags(check)

    def release(self, release: Release) -> bytes:
        """The answer for one set of reports. Fresh noise on a second answer would average out."""
        # A retry after a time-out waits for the first request's answer, and does not redo it.
        with self._releasing:
            return self._release(release)

    def _release(self, release: Release) -> bytes:
        round = read_plan(release.plan).round(release.turn)
        key = f"{round.plan.digest.hex()}/{round.number}"
        request = _digest(release)
        with self._store.snapshot() as records:
            if (answer := _earlier(records, key, request)) is not None:
                return answer
        self._vet(round, release)
        noise = rounded_gaussian(round.server_sigma, round.step.length)
        with _workers_may_fail():
            fresh = self.opener.answer(round, release, noise)
        with self._store.transaction() as records:
            # Another process may have won in the meantime.
            if (answer := _earlier(records, key, request)) is not None:
                return answer
            _RELEASED.put(records, _Released(request, fresh), key)
            recent = [*(_RECENT.get(records) or []), key]
            for old in recent[:-_KEPT_ANSWERS]:
                _RELEASED.put(records, _Released(b"", b""), old)
            _RECENT.put(records, recent[-_KEPT_ANSWERS:])
        return fresh

    def _vet(self, round: Round, release: Release) -> None:
        plan, cohort = round.plan, len(release.tickets)
        own = (self._sum.name, self._sum.key_digest, self._sum.colluders, self.opener.group)
        if (plan.sum, plan.keys, plan.colluders, release.group) != own:
            raise Refusal(Cause.KEY_CHANGED, "the plan is for another sum or key than this one")
        if len({ticket.nonce for ticket in release.tickets}) < cohort and not self._sum.sealed:
            raise Refusal(Cause.REPEATED_REPORT, "a report is listed twice")
        least = max(self._min_cohort, plan.min_cohort)
        if not least <= cohort <= plan.max_cohort:
            raise Refusal(
                Cause.COHORT_SIZE,
                f"round has {cohort} devices, needs {least} to {plan.max_cohort}",
            )


@contextmanager
def _workers_may_fail() -> Iterator[None]:
    """A passing refusal keeps the round, since the recommender asks again."""
    try:
        yield
    except WorkersError as error:
        raise Refusal(Cause.UNAVAILABLE, str(error)) from error


def _earlier(records: Records, key: str, request: bytes) -> bytes | None:
    released = _RELEASED.get(records, key)
    if released and released.request != request:
        raise Refusal(Cause.ALREADY_RELEASED, "this round was released for other reports")
    return released.answer if released else None


def _digest(release: Release) -> bytes:
    """The same for the same set of reports, in any order."""
    tickets = sorted(release.tickets, key=msgspec.structs.astuple)
    return hashlib.sha256(
        RELEASE.encode(msgspec.structs.replace(release, tickets=tickets))
    ).digest()
