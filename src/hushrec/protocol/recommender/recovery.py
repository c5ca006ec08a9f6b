"""Getting a training going again after an upgrade, a restore from a backup or a wrong clock."""

import math
from contextlib import suppress
from typing import get_args

from hushrec.protocol.ledger import Budget, Moment
from hushrec.protocol.plan import Track
from hushrec.protocol.recommender.records import (
    PLANNED_CATALOGUE,
    SPENDING,
    STATE,
    TRAINING,
    locked_name,
    spending,
)
from hushrec.protocol.recommender.training import Training
from hushrec.protocol.recommender.trainings import OPENINGS, UNPURGED, Trainings
from hushrec.protocol.refusals import Cause, Refusal

_SHELVES_OF_PROTOCOL_1 = "totals", "tags", "openings"
_SKEW_SECONDS = 5
"""Several recommenders' clocks may differ by this much."""
_CHECK_SECONDS = 10


class Recovery:
    def __init__(self, trainings: Trainings, budget: Budget, now: float) -> None:
        self._trainings, self._budget = trainings, budget
        self._checked = -math.inf
        self._unused: dict[Track, bytes] = {}
        upgrade(trainings, now)

    def tick(self, now: float) -> None:
        follow_clock(self._trainings, self._budget, now)
        self._trainings.tidy()
        if abs(now - self._checked) < _CHECK_SECONDS:
            return
        self._checked, known = now, self._trainings.trainings()
        for track in get_args(Track):
            if track in known and known[track].running:
                catch_up(self._trainings, known[track], now)
            else:
                with suppress(Refusal):
                    self._erase_forgotten_key(track)

    def _erase_forgotten_key(self, track: Track) -> None:
        """At the second sight: at the first, another process may be beginning its training."""
        keys = self._trainings.keys
        if (newest := keys.newest_key(track)) and newest == self._unused.get(track):
            keys.erase_key(track, newest)
        self._unused[track] = newest


def upgrade(trainings: Trainings, now: float) -> None:
    """Put a training of protocol 1 on its track, end it, and purge the seals that it kept."""
    with trainings.store.transaction() as records:
        if not (old := TRAINING.get(records)):
            return
        receipts = (f"receipts-v1/{number}" for number in range(old.turn.number + 1))
        for name in (*_SHELVES_OF_PROTOCOL_1, *receipts):
            records.drop(name)
        for each in TRAINING, STATE, PLANNED_CATALOGUE:
            records.write(each.name, {"training": records.read(each.name, [""])[""]})
            records.drop(each.name, [""])
        if old.running:
            old.end(now, failure="the servers were upgraded; start it again")
            trainings.save_between_rounds(records, old, {})
        UNPURGED.put(records, True)
    trainings.tidy()


def follow_clock(trainings: Trainings, budget: Budget, now: float) -> None:
    """Times in the future were stamped by a wrong clock, and would hold everything up till then."""
    with trainings.store.snapshot() as records:
        times = [each.since for each in TRAINING.all(records).values()]
        times += [each.when.own for each in spending(records).debits]
    if max(times, default=now) > now + _SKEW_SECONDS:
        with trainings.store.transaction() as records:
            for track, training in TRAINING.all(records).items():
                training.since = min(training.since, now)
                TRAINING.put(records, training, track)
            (spent := spending(records)).observe(budget, Moment(now, now))
            SPENDING.put(records, spent)


def catch_up(trainings: Trainings, before: Training, now: float) -> None:
    """Skip the rounds that a restored store has forgotten, or give up a plan whose key is gone."""
    plan, has_key = before.plan, True
    finished = trainings.witnessed(plan)
    try:
        released = trainings.keys.show_key(plan.key).released
    except Refusal as refusal:
        released, has_key = [], refusal.cause is not Cause.NOT_FOUND
    if has_key and all(turn.number < before.turn.number for turn in finished + released):
        return
    with trainings.store.transaction() as records:
        training = TRAINING.need(records, plan.track)
        if not training.running or training.encoded_plan != plan.encoded:
            return
        lost = {t.number: t for t in released + finished if t.number >= training.turn.number}
        # With its stored question, the round gets the same answer again.
        asked = [training.turn.number] if records.read(locked_name(OPENINGS, plan.track)) else []
        if has_key and [*lost] in ([], asked):
            return
        if lost:
            training.skip([lost[number] for number in sorted(lost)], now)
        if not has_key:
            training.end(now, failure="its key is gone, as after a restore; start it again")
        trainings.save_between_rounds(records, training, STATE.need(records, plan.track))
    trainings.tidy()
