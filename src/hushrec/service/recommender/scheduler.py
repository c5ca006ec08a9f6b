"""The recommender's clock: it starts trainings, closes rounds and calls the helper."""

import logging
import math
import time
from collections.abc import Callable
from threading import Event
from typing import Any

from msgspec.structs import replace

from hushrec.data.catalogue import Catalogue
from hushrec.errors import FormatError, HushrecError, InputError
from hushrec.io.link import Link
from hushrec.models.method import settings_of
from hushrec.models.model import Model
from hushrec.models.registry import learner_named
from hushrec.protocol.device.reports import vet_plan
from hushrec.protocol.durations import device_seconds, duration
from hushrec.protocol.ledger import DAY
from hushrec.protocol.messages import RELEASE, SEAL_CHECK, SEAL_TAGS, Release, SealCheck
from hushrec.protocol.neighbours import relay
from hushrec.protocol.plan import ROUNDING, Plan
from hushrec.protocol.recommender import versions
from hushrec.protocol.recommender.planning import Order, draw_plan
from hushrec.protocol.recommender.rounds import TRAINING, Recommender, spending
from hushrec.protocol.recommender.training import Training
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Records, Store, shelf
from hushrec.service.folders import RecommenderFolder
from hushrec.service.recommender import items
from hushrec.service.recommender.api import Quote, Status, TrainingRequest

log = logging.getLogger("hushrec")

_SCHEDULE = shelf("schedule", TrainingRequest)
_REPORT_OVERHEAD = 250
_TICK_SECONDS = 1.0
_RELEASE_SECONDS = 3_600


class Scheduler:
    def __init__(
        self, folder: RecommenderFolder, store: Store, clock: Callable[[], float] = time.time
    ) -> None:
        self.store, self.clock = store, clock
        self.recommender = Recommender(store, folder.deployment.sum.secure_sum())
        self.wake = Event()
        self._policy = folder.deployment.policy
        self._stopping = False
        self._trouble = ""
        helper, token = folder.openers.helper, folder.secrets.helper_token
        self._quick = helper and Link(helper, token, attempts=1, timeout=10)
        self._patient = helper and Link(helper, token, attempts=1, timeout=_RELEASE_SECONDS)

    def run(self) -> None:
        while not self._stopping:
            try:
                self.tick()
                self._trouble = ""
            except HushrecError as error:
                if str(error) != self._trouble:
                    log.warning("waiting: %s", error)
                self._trouble = str(error)
            except Exception:
                log.exception("a step of the training failed")
                self._trouble = "a step of the training failed; see the log"
            self.wake.wait(_TICK_SECONDS)
            self.wake.clear()

    def stop(self) -> None:
        self._stopping = True
        self.wake.set()

    def tick(self) -> None:
        relay.expire(self.store, self.clock())
        with self.store.snapshot() as records:
            before, schedule = TRAINING.get(records), _SCHEDULE.get(records)
        if before and before.running:
            now = self.clock()
            if before.closing or not before.waiting(now) or before.exhausted(now):
                self.recommender.advance(self.clock, self._ask if self._patient else None)
                _log_progress(before, self.recommender.training())
        elif schedule and self._next_start(before, schedule) <= self.clock():
            with self.store.snapshot() as records:
                earlier = versions.current_model(records)
            warm = earlier is not None and earlier.learner.name == schedule.order.model
            self._begin(replace(schedule.order, warm=warm))

    def check_seals(self, check: SealCheck) -> list[bytes | None]:
        assert self._quick, "only a helper's sum has seals"
        try:
            return SEAL_TAGS.decode(self._quick.post("/v1/seals", SEAL_CHECK.encode(check)))
        except FormatError as error:
            raise Refusal(Cause.UNAVAILABLE, str(error)) from None

    def quote(self, request: TrainingRequest) -> Quote:
        plan = self._planned(request.order)[0]
        rounds, secure_sum, budget = plan.rounds(), self.recommender.sum, self._policy.budget
        cost = (plan.mu or 0) ** 2
        if cost * (request.per_period or 1) > budget.mu**2 * ROUNDING:
            raise Refusal(
                Cause.OVER_BUDGET,
                f"devices allow ε = {budget.epsilon:g} per {budget.days:g} days, and would refuse "
                "this; ask for less",
            )
        uploads = sorted(secure_sum.vector_bytes(each) + _REPORT_OVERHEAD for each in rounds)
        shapes = (plan.learner.shapes(plan.figures, each.number).values() for each in rounds)
        downloads = sorted(8 * sum(map(math.prod, each)) for each in shapes)
        joins = min(plan.joins or len(rounds), len(rounds))
        with self.store.snapshot() as records:
            spent = spending(records)
        return Quote(
            model=plan.model,
            rounds=len(rounds),
            joins=joins,
            epsilon=budget.epsilon_of(cost) if plan.mu else None,
            upload_bytes=sum(uploads[-joins:]),
            download_bytes=sum(downloads[-joins:]),
            device_seconds=device_seconds(plan, secure_sum) * joins / len(rounds),
            affordable_in=spent.wait_for(cost, budget, self.clock()),
            affordable_epsilon=budget.epsilon_of(
                max(budget.mu**2 - spent.recent(budget, self.clock()), 0)
            ),
        )

    def train(self, request: TrainingRequest) -> Quote:
        quote = self.quote(request)
        self._begin(request.order)
        if request.per_period:
            with self.store.transaction() as records:
                _SCHEDULE.put(records, request)
        return quote

    def cancel(self) -> None:
        """End the schedule and the running training."""
        with self.store.transaction() as records:
            scheduled, training = _SCHEDULE.get(records), TRAINING.get(records)
            records.drop(_SCHEDULE.name)
        if not scheduled or (training and training.running):
            self.recommender.cancel(self.clock())

    def status(self, refusals: dict[str, int]) -> Status:
        helper = self._helper_health()
        with self.store.snapshot() as records:
            training, schedule = TRAINING.get(records), _SCHEDULE.get(records)
            return Status(
                waiting=self._trouble or self._waiting(records, training, schedule),
                training=training,
                schedule=schedule,
                versions=versions.versions(records),
                catalogue=items.counts(records),
                helper=helper,
                refusals=refusals,
            )

    def _planned(self, order: Order) -> tuple[Plan, Catalogue, Model[Any] | None]:
        with self.store.snapshot() as records:
            catalogue = items.catalogue(records)
            earlier = versions.current_model(records) if order.warm else None
        if not len(catalogue):
            raise InputError("the catalogue is empty; fill it with `hushrec items add`")
        if order.warm and earlier is None:
            raise InputError("there is no model to update yet; train without --warm")
        learner = learner_named(order.model, order.settings).deployed()
        order = replace(order, settings=settings_of(learner))
        plan = draw_plan(order, catalogue, self._policy.scale, self.recommender.sum, earlier)
        vet_plan(plan, self._policy, self.recommender.sum, consent=True)
        return plan, catalogue, earlier

    def _begin(self, order: Order) -> None:
        plan, catalogue, earlier = self._planned(order)
        self.recommender.begin(
            plan, catalogue, order.pace, self.clock(), seed=order.seed, earlier=earlier
        )
        log.info("began training %s, in %d rounds", plan.model, len(plan.steps))

    def _next_start(self, last: Training | None, schedule: TrainingRequest) -> float:
        """Gaps run from the end of a training, so that no period holds one too many."""
        gap = self._policy.budget.days * DAY / (schedule.per_period or 1)
        return last.since + gap if last else 0

    def _waiting(
        self, records: Records, training: Training | None, schedule: TrainingRequest | None
    ) -> str:
        if training and training.closing:
            missing = training.trouble or "the answers are not all in"
            return f"the round has closed, and its sum is not open yet: {missing}"
        if training and training.running:
            why = training.waiting(self.clock()) or "the round is about to close"
            cost = (training.plan.mu or 0) ** 2
            if wait := spending(records).wait_for(cost, self._policy.budget, self.clock()):
                why += f". Devices of earlier trainings cannot afford it for {duration(wait)}"
            return why
        if schedule:
            left = max(0, self._next_start(training, schedule) - self.clock())
            return f"the next training starts in {duration(left)}"
        if not items.counts(records).items:
            return "the catalogue is empty; fill it with `hushrec items add`"
        return "no training is running; start one with `hushrec train`"

    def _ask(self, _: int, release: Release) -> bytes:
        assert self._patient
        return self._patient.post("/v1/releases", RELEASE.encode(release))

    def _helper_health(self) -> str | None:
        """An empty check proves the address, the certificate and the credential."""
        if not self._quick:
            return None
        try:
            self.check_seals(SealCheck(bytes(32), []))
        except Refusal as refusal:
            return str(refusal)
        return "ok"


def _log_progress(before: Training, after: Training | None) -> None:
    if not after or after.encoded_plan != before.encoded_plan:
        return
    for past in after.history[len(before.history) :]:
        outcome = f"discarded: {past.discarded}" if past.discarded else "summed"
        log.info("round %d, of %d reports, was %s", past.turn.number + 1, past.cohort, outcome)
    if not after.running:
        log.info("the training %s. %s", after.phase, after.trouble)
