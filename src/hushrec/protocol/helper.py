"""The role of the helper, and of each key holder: open each round's total once."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Lock
from typing import Protocol

import msgspec

from hushrec.cores import THREADS, Workers, WorkersError
from hushrec.crypto.noise import rounded_gaussian
from hushrec.protocol.messages import RELEASE, Check, PlanKey, Release, Verdict
from hushrec.protocol.plan import Plan, Round, Track, read_plan
from hushrec.protocol.plan_keys import KeyMaker, PlanKeys, PlanSecret, commitment, locked, unlocked
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import MemoryVault, Records, Store, Vault, shelf
from hushrec.protocol.sums.base import SecretSide, SecureSum
from hushrec.protocol.sums.registry import sum_named, sum_with_keys


class HelperCalls(KeyMaker, Protocol):
    """The helper as the recommender meets it. Every call may be repeated."""

    def check(self, check: Check) -> list[Verdict | None]:
        """For each report a verdict, or None if its seal does not open."""

    def release(self, release: Release) -> bytes: ...


class _Released(msgspec.Struct):
    request: bytes
    answer: bytes


RELEASED = shelf("releases", _Released)
_RECENT = shelf("recent-releases", list[str])
_KEPT_ANSWERS = 32
"""Older rounds stay marked as released, and no request matches them any more."""


@dataclass(frozen=True, repr=False)
class PreviousKey:
    digest: bytes
    secret: bytes | None


class Helper:
    """After a rotation it takes plans for its previous key, and seals too while it has that."""

    def __init__(
        self,
        store: Store,
        secure_sum: SecureSum,
        secret_key: bytes,
        min_cohort: int,
        workers: Workers = THREADS,
        vault: Vault | None = None,
        previous: PreviousKey | None = None,
    ) -> None:
        self._store, self._keys = store, PlanKeys(vault or MemoryVault())
        self._sum, self._secret_key = secure_sum, secret_key
        self._min_cohort, self._workers = min_cohort, workers
        self._previous = previous or PreviousKey(secure_sum.key_digest, None)
        self._releasing = Lock()
        self._sides: dict[Track, tuple[bytes, SecretSide]] = {}
        self.group = secure_sum.secret_side(secret_key).group

    def make_key(self, track: Track) -> PlanKey:
        return self._keys.make_key(track)

    def show_key(self, public: bytes) -> PlanKey:
        return self._keys.show_key(public)

    def newest_key(self, track: Track) -> bytes:
        return self._keys.newest_key(track)

    def erase_key(self, track: Track, public: bytes) -> None:
        self._keys.erase_key(track, public)
        self._sides.pop(track, None)
        self.forget_old_answers()

    def forget_old_answers(self) -> None:
        """Those of plans that have no key any more, such as all of protocol 1."""
        with self._store.transaction() as records:
            stale = [k for k in _recent(records) if not self._keys.has(bytes.fromhex(k[:64]))]
            _forget_answers(records, stale)
        self._store.purge()

    def check(self, check: Check) -> list[Verdict | None]:
        round = read_plan(check.plan).round(check.turn)
        if len(check.findings) != len(check.tickets):
            raise Refusal(Cause.MALFORMED, "a check needs one finding for each ticket")
        with _workers_may_fail():
            return self._side(round.plan).check(round, check)

    def release(self, release: Release) -> bytes:
        """The answer for one set of reports. Fresh noise on a second answer would average out."""
        round = read_plan(release.plan).round(release.turn)
        # A retry after a time-out waits for the first request's answer, and does not redo it.
        with self._releasing:
            answer = self._release(round, release)
            if not self._sum.shared:
                self._keys.mark_released(round.plan.key, round.turn)
        return answer

    def _release(self, round: Round, release: Release) -> bytes:
        side, request = self._side(round.plan), _digest(release)
        key = f"{round.plan.key.hex()}/{round.number}"
        lock = side.plan_secret.answers_key if side.plan_secret else None
        with self._store.snapshot() as records:
            if (answer := _earlier(records, key, request, lock)) is not None:
                return answer
        self._vet(round, release)
        noise = rounded_gaussian(round.server_sigma, round.step.length)
        with _workers_may_fail():
            fresh = side.answer(round, release, noise)
        with self._store.transaction() as records:
            # Another process may have won in the meantime.
            if (answer := _earlier(records, key, request, lock)) is not None:
                return answer
            RELEASED.put(records, _Released(request, locked(lock, fresh) if lock else fresh), key)
            _RECENT.put(records, recent := [*_recent(records), key])
            _forget_answers(records, recent[:-_KEPT_ANSWERS])
        return fresh

    def _side(self, plan: Plan) -> SecretSide:
        """The secret side for this plan, which may name any sum that takes this helper's key."""
        if (
            (sum_named(plan.sum).key_kind, plan.colluders)
            != (self._sum.key_kind, self._sum.colluders)
            or plan.keys not in (self._sum.key_digest, self._previous.digest)
            or not plan.key
        ):
            raise Refusal(Cause.KEY_CHANGED, "the plan is for another sum or key than this one")
        secret = None if self._sum.shared else self._secret(plan)
        digest, side = self._sides.get(plan.track, (b"", None))
        if digest != plan.digest or side is None:
            side = sum_with_keys(plan.sum, self._sum.public_keys).secret_side(self._secret_key)
            side.workers, side.plan_secret = self._workers, secret
            side.previous_key = self._previous.secret
            self._sides[plan.track] = plan.digest, side
        return side

    def _secret(self, plan: Plan) -> PlanSecret:
        secret = self._keys.secret(plan.key)
        if commitment(secret.shared) != plan.verification:
            raise Refusal(Cause.KEY_CHANGED, "the plan names another verification key")
        return secret

    def _vet(self, round: Round, release: Release) -> None:
        plan = round.plan
        if release.group != self.group:
            raise Refusal(Cause.KEY_CHANGED, "the release is for another group's key")
        if any(turn.number == round.number for turn in self._keys.released(plan.key)):
            raise _released_before()
        # Sealed reports are told apart by their secrets, so a copied nonce spoils nothing.
        listed = release.tickets if self._sum.sealed else {each.nonce for each in release.tickets}
        if self._sum.hides and len(listed) != release.cohort:
            raise Refusal(Cause.REPEATED_REPORT, "a report is listed twice, or not at all")
        least = max(self._min_cohort, plan.min_cohort)
        if not least <= release.cohort <= plan.max_cohort:
            raise Refusal(
                Cause.COHORT_SIZE,
                f"round has {release.cohort} devices, needs {least} to {plan.max_cohort}",
            )


@contextmanager
def _workers_may_fail() -> Iterator[None]:
    """A passing refusal keeps the round, since the recommender asks again."""
    try:
        yield
    except WorkersError as error:
        raise Refusal(Cause.UNAVAILABLE, str(error)) from error


def _recent(records: Records) -> list[str]:
    return _RECENT.get(records) or []


def _forget_answers(records: Records, keys: list[str]) -> None:
    for key in keys:
        RELEASED.put(records, _Released(b"", b""), key)
    _RECENT.put(records, [key for key in _recent(records) if key not in keys])


def _earlier(records: Records, key: str, request: bytes, lock: bytes | None) -> bytes | None:
    released = RELEASED.get(records, key)
    if not released:
        return None
    if released.request != request:
        raise _released_before()
    return unlocked(lock, released.answer) if lock else released.answer


def _released_before() -> Refusal:
    return Refusal(Cause.ALREADY_RELEASED, "this round was released for other reports")


def _digest(release: Release) -> bytes:
    """The same for the same set of reports, in any order."""
    tickets = sorted(release.tickets, key=msgspec.structs.astuple)
    return hashlib.sha256(
        RELEASE.encode(msgspec.structs.replace(release, tickets=tickets))
    ).digest()
