"""A training's life at the recommender: its key, its beginning and its end."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from hushrec.data.catalogue import Catalogue
from hushrec.formats import Format
from hushrec.models.method import State, as_arrays
from hushrec.models.model import Model
from hushrec.models.sums import VOICES
from hushrec.protocol.helper import HelperCalls
from hushrec.protocol.ledger import Moment
from hushrec.protocol.plan import DEFAULT_MIN_COHORT, Plan, Round, Track, Turn
from hushrec.protocol.plan_keys import KeyMaker, PlanKeys, commitment, keyed, verification_key
from hushrec.protocol.recommender import intake, promotion, versions
from hushrec.protocol.recommender.evidence import Figure
from hushrec.protocol.recommender.records import (
    PLANNED_CATALOGUE,
    SPENDING,
    STATE,
    TRAINING,
    Locked,
    locked_name,
    spending,
)
from hushrec.protocol.recommender.training import Pace, Training, tally_cost
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import MemoryVault, Records, Store, Vault, shelf
from hushrec.protocol.sums.base import SecureSum
from hushrec.protocol.sums.registry import sum_with_keys

TOTALS, OPENINGS = "totals", "openings"
NOTHING_LEARNED = (
    "its sums held no more than noise, so the model before it stays; "
    "the devices are too few, have no events, or have used up their budget"
)

_ENDED = shelf("ended-plans", tuple[Track, bytes])
"""Plans whose keys are not yet known to be erased."""
UNPURGED = shelf("unpurged", bool)
TALLIED = shelf("tallied-training", Training)
"""The last that a tally was to follow. The next training may begin before that opens."""
_WITNESS = Format("finished-turns", dict[bytes, list[Turn]])
_WITNESSED_PLANS = 400
"""Of a track: over a year of pulses."""


class Trainings:
    """`sum` is the one that the deployment pins. Without a `helper`, it has key holders.

    The `vault` outlives a restore of the store, and so can tell that there was one.
    """

    def __init__(
        self,
        store: Store,
        secure_sum: SecureSum,
        helper: HelperCalls | None = None,
        vault: Vault | None = None,
    ) -> None:
        self.store, self.sum, self.helper = store, secure_sum, helper
        self.vault = vault or MemoryVault()
        self.keys: KeyMaker = helper or PlanKeys(self.vault)
        self._shared: dict[Track, tuple[bytes, bytes]] = {}

    def training(self, track: Track = "training") -> Training | None:
        """The running training, or else the last one."""
        with self.store.snapshot() as records:
            return TRAINING.get(records, track)

    def trainings(self) -> dict[str, Training]:
        with self.store.snapshot() as records:
            return TRAINING.all(records)

    def begin(
        self,
        draft: Plan,
        catalogue: Catalogue,
        pace: Pace,
        now: float,
        *,
        seed: int | None = None,
        earlier: Model[Any] | None = None,
        first: Callable[[Records], None] | None = None,
    ) -> Plan:
        """Give the plan its key, and open the first round. `seed` fixes the initial factors.

        `first` runs in the same transaction, and may refuse.
        """
        track = draft.track
        _refuse_if_running(self.training(track))
        state = draft.learner.start(draft.figures, catalogue, np.random.default_rng(seed), earlier)
        key = self.keys.make_key(track)
        plan = keyed(draft, key)
        with self.store.transaction() as records:
            if first:
                first(records)
            if last := TRAINING.get(records, track):
                _refuse_if_running(last)
                intake.clear_receipts(records, last)
            cohorts = [0] * plan.groups
            training = Training(encoded_plan=plan.encoded, pace=pace, since=now, cohorts=cohorts)
            known = versions.versions(records)
            training.judged = known.current, known.candidate
            TRAINING.put(records, training, track)
            STATE.put(records, as_arrays(state), track)
            if track == "training":
                PLANNED_CATALOGUE.put(records, catalogue.to_bytes(), track)
        self._shared[track] = plan.key, key.shared
        return plan

    def cancel(self, now: float, track: Track = "training") -> None:
        with self.store.transaction() as records:
            training = TRAINING.get(records, track)
            if not (training and training.running):
                raise Refusal(Cause.CONFLICT, "no training is running")
            training.end(now, failure="it was cancelled")
            self.save_between_rounds(records, training, {})
        self.tidy()

    def open_round(self, track: Track = "training") -> tuple[Round, State] | None:
        """The open round, with the part of the state that devices need."""
        with self.store.snapshot() as records:
            training = TRAINING.get(records, track)
            if not training or training.phase != "open":
                return None
            plan, state = training.plan, STATE.need(records, track)
        shared = plan.learner.shapes(plan.figures, training.turn.step)
        return training.round, {name: state[name] for name in shared}

    def sum_of(self, plan: Plan) -> SecureSum:
        pinned = self.sum
        return pinned if plan.sum == pinned.name else sum_with_keys(plan.sum, pinned.public_keys)

    def verification_key(self, plan: Plan) -> bytes:
        return verification_key(self._shared_secret(plan))

    def locked(self, name: str, plan: Plan) -> Locked:
        return Locked(name, plan.track, self._shared_secret(plan))

    def save_between_rounds(self, records: Records, training: Training, state: State) -> None:
        """Drop all that the round left. If the training is over, publish what it learned."""
        plan, track = training.plan, training.plan.track
        intake.clear_tickets(records, track)
        for name in TOTALS, OPENINGS:
            records.drop(locked_name(name, track))
        UNPURGED.put(records, True)
        STATE.put(records, as_arrays(state), track)
        gives_model = training.phase == "finished" and track == "training"
        learned = gives_model and plan.learner.learned(plan.figures, state)
        if gives_model and not (learned or _is_trial(training, versions.versions(records))):
            training.phase, training.trouble = "failed", NOTHING_LEARNED
        TRAINING.put(records, training, track)
        if training.running:
            return
        if plan.key:
            _ENDED.put(records, (track, plan.key), plan.key.hex())
        if track == "training":
            self._conclude(records, training, state, learned=learned)

    def _conclude(
        self, records: Records, training: Training, state: State, *, learned: bool
    ) -> None:
        """The tally that will follow is counted now, so that no other training is promised it."""
        plan, spent, now = training.plan, spending(records), training.since
        finished = training.phase == "finished"
        cost = training.cost + tally_cost(plan) * finished
        spent.charge(np.zeros(1, int), np.array([cost]), Moment(now, now))
        SPENDING.put(records, spent)
        if finished:
            if tallied := plan.held_out and learned:
                TALLIED.put(records, training)
            promotion.publish(
                records,
                self.vault,
                learned_model(records, plan),
                cost if plan.mu else None,
                now,
                learned=learned,
                weight=Figure.of(*state[VOICES].tolist()) if plan.mu and VOICES in state else None,
                judge="pulses" if plan.pacing == "live" else "tally" if tallied else None,
            )

    def tidy(self) -> None:
        """Purge what rounds have left, and have ended plans' keys erased. Failures are retried."""
        with self.store.snapshot() as records:
            ended, unpurged = _ENDED.all(records), UNPURGED.get(records)
        with suppress(Refusal):
            if unpurged:
                self.store.purge()
                with self.store.transaction() as records:
                    records.drop(UNPURGED.name)
        for name, (track, public) in ended.items():
            if self._shared.get(track, (b"",))[0] == public:
                del self._shared[track]
            with suppress(Refusal):
                self.keys.erase_key(track, public)
                with self.store.transaction() as records:
                    records.drop(_ENDED.name, [name])

    def witness(self, training: Training) -> None:
        plan, turns = training.plan, [past.turn for past in training.history]
        finished = [*(self._finished(plan.track) | {plan.digest: turns}).items()]
        self.vault.put(f"rounds-{plan.track}", _WITNESS.encode(dict(finished[-_WITNESSED_PLANS:])))

    def witnessed(self, plan: Plan) -> list[Turn]:
        """The rounds of this plan that were finished on this machine."""
        return self._finished(plan.track).get(plan.digest, [])

    def _finished(self, track: Track) -> dict[bytes, list[Turn]]:
        stored = self.vault.get(f"rounds-{track}")
        return _WITNESS.decode(stored) if stored else {}

    def _shared_secret(self, plan: Plan) -> bytes:
        """It stays in memory alone, and is fetched again after a restart."""
        public, shared = self._shared.get(plan.track, (b"", b""))
        if public != plan.key:
            try:
                shared = self.keys.show_key(plan.key).shared
            except Refusal as refusal:
                raise Refusal(Cause.UNAVAILABLE, f"the plan's key is away: {refusal}") from None
            if commitment(shared) != plan.verification:
                raise Refusal(Cause.UNAVAILABLE, "the helper gave another key than the plan's")
            self._shared[plan.track] = plan.key, shared
        return shared


def learned_model(records: Records, plan: Plan) -> Model[Any]:
    catalogue = Catalogue.from_bytes(PLANNED_CATALOGUE.need(records, plan.track))
    parameters = plan.learner.parameters(plan.figures, STATE.need(records, plan.track))
    return plan.learner.model(plan.figures, catalogue, parameters)


def _is_trial(training: Training, known: versions.Versions) -> bool:
    """A handful of devices learn nothing through noise. Their model displaces no real one."""
    plan, cohort = training.plan, max(past.cohort for past in training.history)
    in_earnest = plan.pacing == "live" or (plan.held_out and cohort >= DEFAULT_MIN_COHORT)
    return bool(plan.mu) and not in_earnest and not (known.served and known.served.learned)


@contextmanager
def losing_races() -> Iterator[None]:
    """Another process or thread may do the same at once, and one of them is enough."""
    try:
        yield
    except Refusal as refusal:
        if refusal.cause is not Cause.CONFLICT:
            raise


def _refuse_if_running(training: Training | None) -> None:
    if training and training.running:
        raise Refusal(Cause.CONFLICT, "a training is running; wait, or cancel it")
