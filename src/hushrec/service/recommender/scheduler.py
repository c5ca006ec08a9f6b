"""The recommender's clock: it starts trainings, closes rounds and calls the helper."""

import logging
import math
import time
from collections.abc import Callable
from threading import Event
from typing import Any

import msgspec
from msgspec.structs import replace

from hushrec.errors import HushrecError
from hushrec.io.machine import MachineVault
from hushrec.protocol.durations import duration
from hushrec.protocol.ledger import DAY, Moment
from hushrec.protocol.plan import ROUNDING, Track
from hushrec.protocol.recommender import items, live, promotion, starting, versions
from hushrec.protocol.recommender.planning import Order
from hushrec.protocol.recommender.quality import live_status
from hushrec.protocol.recommender.quoting import LEAST_SHARE_WORTH_TRAINING, Quote, allowance, quote
from hushrec.protocol.recommender.records import TRAINING, spending
from hushrec.protocol.recommender.recovery import Recovery
from hushrec.protocol.recommender.rounds import Recommender
from hushrec.protocol.recommender.training import Training
from hushrec.protocol.recommender.trainings import losing_races
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Records, Store, shelf
from hushrec.service.folders import RecommenderFolder
from hushrec.service.recommender import enrolment
from hushrec.service.recommender.api import Status, TrainingRequest
from hushrec.service.recommender.helper_link import RemoteHelper

log = logging.getLogger("hushrec")


def _schedule_from_v1(fields: dict[str, Any]) -> TrainingRequest:
    order = {name: v for name, v in fields["order"].items() if name in Order.__struct_fields__}
    return msgspec.convert(fields | {"order": order}, TrainingRequest)


_SCHEDULE = shelf("schedule", TrainingRequest, {1: (dict[str, Any], _schedule_from_v1)})
_TICK_SECONDS = 1.0


class Scheduler:
    """`chores` are done at every tick too."""

    def __init__(
        self, folder: RecommenderFolder, store: Store, clock: Callable[[], float] = time.time
    ) -> None:
        self.folder, self.store, self.clock = folder, store, clock
        address, secrets = folder.helper.helper, folder.secrets
        self._helper = RemoteHelper(address, secrets.helper_token) if address else None
        pinned, vault = folder.deployment.sum.secure_sum(), MachineVault(folder.identity)
        self.recommender = Recommender(store, pinned, self._helper, vault)
        self.wake = Event()
        self.chores: list[Callable[[], object]] = []
        self._policy = folder.deployment.policy
        self._stopping = False
        self._trouble = ""
        self._recovery = Recovery(self.recommender, self._policy.budget, clock())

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
        for chore in self.chores:
            chore()
        recommender = self.recommender
        self._recovery.tick(self.clock())
        for before in recommender.trainings().values():
            now, track = self.clock(), before.plan.track
            if before.closing or (
                before.running and (not before.waiting(now) or before.exhausted(now))
            ):
                recommender.advance(self.clock, track)
                _log_progress(before, recommender.training(track))
        live.tick(recommender, self._policy, self.clock())
        with self.store.snapshot() as records:
            last, schedule = TRAINING.get(records, "training"), _SCHEDULE.get(records)
            if not schedule or (last and last.running):
                return
            # The last one's tally decides which model the next one builds on.
            known = versions.versions(records)
            if known.untallied or self._next_start(records, last, schedule) > self.clock():
                return
        warm = known.served is not None and known.served.model == schedule.order.model
        with losing_races():
            self._begin(replace(schedule.order, warm=warm))

    def quote(self, request: TrainingRequest) -> Quote:
        if request.live:
            live.check(request.order)
        quoted = quote(
            self.recommender, self._policy, request.order, self.clock(), live=request.live
        )
        budget = self._policy.budget
        if quoted.cost * (request.per_period or 1) > budget.mu**2 * ROUNDING:
            raise Refusal(
                Cause.OVER_BUDGET,
                f"devices allow ε = {budget.epsilon:g} per {budget.days:g} days, and would refuse "
                "this; ask for less",
            )
        return quoted

    def train(self, request: TrainingRequest) -> Quote:
        """A schedule that devices cannot afford yet starts when they can."""
        quoted = self.quote(request)
        with self.store.snapshot() as records:
            if live.LIVE.get(records) or (request.live and _SCHEDULE.get(records)):
                raise Refusal(Cause.CONFLICT, "it trains by itself already; end that with --cancel")
        if request.live:
            live.start(self.recommender, self._policy, request.order, self.clock())
        elif not quoted.affordable_in or self._has_newcomers(request.order):
            self._begin(request.order)
        elif not request.per_period:
            raise Refusal(
                Cause.OVER_BUDGET,
                "devices that joined the earlier trainings cannot afford this one for another "
                f"{duration(quoted.affordable_in)}, and have ε = "
                f"{math.floor(100 * quoted.affordable_epsilon) / 100:g} left; "
                "wait, or use --schedule",
            )
        if request.per_period:
            with self.store.transaction() as records:
                _SCHEDULE.put(records, request)
        return quoted

    def cancel(self) -> None:
        """End the schedule, or live training, and all that is running."""
        with self.store.transaction() as records:
            standing = live.stop(records) | bool(_SCHEDULE.get(records))
            records.drop(_SCHEDULE.name)
            known = versions.versions(records)
            standing |= known.untallied
            promotion.abandon(known)
            versions.save(records, known)
            running = [each.plan.track for each in TRAINING.all(records).values() if each.running]
        if not (standing or running):
            raise Refusal(Cause.CONFLICT, "no training is running")
        for track in running:
            with losing_races():
                self.recommender.cancel(self.clock(), track)

    def close_round(self) -> None:
        """The training's; or, between trainings, the pulse's."""
        training = self.recommender.training()
        track: Track = "training" if training and training.running else "pulse"
        self.recommender.close(self.clock(), track, early=True)
        self.wake.set()

    def status(self, refusals: dict[str, int]) -> Status:
        pinned = [each.helper_key for each in self.folder.app_keys if self.clock() < each.until]
        helper = self._helper.health(pinned) if self._helper else None
        awaited, missing = self._awaited()
        blocked = ""
        if helper not in (None, "ok"):
            blocked = f"no round can finish until the helper works: {helper}"
        elif awaited:
            blocked = f"a closed round waits for {missing} more of: {', '.join(awaited)}"
            troubles = (
                each.trouble for each in self.recommender.trainings().values() if each.closing
            )
            blocked = ". ".join([blocked, *filter(None, troubles)])
        with self.store.snapshot() as records:
            training, schedule = TRAINING.get(records, "training"), _SCHEDULE.get(records)
            return Status(
                waiting=self._trouble or blocked or self._waiting(records, training, schedule),
                stuck=bool(self._trouble),
                awaited=awaited,
                devices=enrolment.count(records),
                allowance=allowance(spending(records), self._policy.budget, self._now()),
                training=training,
                pulse=TRAINING.get(records, "pulse"),
                live=live_status(records),
                schedule=schedule,
                versions=versions.versions(records),
                catalogue=items.counts(records),
                helper=helper,
                refusals=refusals,
                overlap=enrolment.overlap(records, self.folder.previous),
            )

    def _awaited(self) -> tuple[list[str], int]:
        """The key holders that may yet answer, and how many must."""
        if self._helper:
            return [], 0
        recommender = self.recommender
        asked = recommender.questions() + recommender.questions("pulse")
        names = (recommender.sum.holder_name(r.group, n) for r, left, _ in asked for n in left)
        return [*dict.fromkeys(names)], sum(missing for *_, missing in asked)

    def _begin(self, order: Order) -> None:
        plan = starting.start(self.recommender, self._policy, order, self.clock())
        log.info("began training %s, in %d rounds", plan.model, len(plan.steps))

    def _has_newcomers(self, order: Order) -> bool:
        """Whether the devices that the last training did not see could fill a round."""
        last = self.recommender.training()
        seen = max((past.cohort for past in last.history), default=0) if last else 0
        with self.store.snapshot() as records:
            return enrolment.count(records) - seen >= order.pace.quorum

    def _now(self) -> Moment:
        return Moment(now := self.clock(), now)

    def _next_start(
        self, records: Records, last: Training | None, schedule: TrainingRequest
    ) -> float:
        """Gaps run from the end of a training, so that no period holds one too many."""
        budget, now = self._policy.budget, self._now()
        gap = budget.days * DAY / (schedule.per_period or 1)
        wait = spending(records).wait_for((schedule.order.mu or 0) ** 2, budget, now)
        return max(last.since + gap if last else 0, now.own + wait)

    def _waiting(
        self, records: Records, training: Training | None, schedule: TrainingRequest | None
    ) -> str:
        if training and training.closing:
            return _unopened("round", training)
        if training and training.running:
            why = training.waiting(self.clock()) or "the round is about to close"
            cost = (training.plan.mu or 0) ** 2
            if training.plan.pacing == "live":
                return why
            if wait := spending(records).wait_for(cost, self._policy.budget, self._now()):
                why += f". Devices of earlier trainings cannot afford it for {duration(wait)}"
            return why
        if (pulse := TRAINING.get(records, "pulse")) and pulse.running:
            return self._waiting_for_pulse(records, pulse)
        if live.LIVE.get(records) or versions.versions(records).untallied:
            return "the next round is about to open"
        if schedule:
            left = max(0, self._next_start(records, training, schedule) - self.clock())
            return f"the next training starts in {duration(left)}"
        if not items.counts(records).items:
            return "the catalogue is empty; fill it with `hushrec items add`"
        return f"no training is running; {self._invitation(records)}"

    def _invitation(self, records: Records) -> str:
        budget, spent, now = self._policy.budget, spending(records), self._now()
        left = allowance(spent, budget, now)
        least = LEAST_SHARE_WORTH_TRAINING * budget.epsilon
        if left.life < least:
            return (
                f"devices of the earlier trainings have ε = {left.life:.2g} left for life, "
                "so another would learn mostly from newcomers"
            )
        if left.period < least:
            wait = duration(spent.wait_for(budget.mu**2, budget, now))
            return (
                f"devices of the earlier trainings have ε = {left.period:.2g} left, "
                f"and can afford a full one in {wait}"
            )
        return "start one with `hushrec train`"

    def _waiting_for_pulse(self, records: Records, pulse: Training) -> str:
        plan, now = pulse.plan, self._now()
        name = "pulse" if plan.pacing else "tally of the last training"
        if pulse.closing:
            return _unopened(name, pulse)
        why = pulse.waiting(now.own) or "it is about to close"
        if not plan.pacing:
            return f"the {name} is open: {why}"
        if min(pulse.cohorts) >= plan.min_cohort:
            left = max(pulse.since + pulse.pace.seconds - now.own, 0)
            why = f"it has {sum(pulse.cohorts)} devices, and closes in {duration(left)}"
        if wait := spending(records).wait_for(pulse.round.cost, self._policy.budget, now):
            why += f". Devices of earlier trainings have little budget for {duration(wait)}"
        return f"the {name} is open: {why}"


def _unopened(name: str, closed: Training) -> str:
    missing = closed.trouble or "the answers are not all in"
    return f"the {name} has closed, and its sum is not open yet: {missing}"


def _log_progress(before: Training, after: Training | None) -> None:
    if not after or after.encoded_plan != before.encoded_plan:
        return
    for past in after.history[len(before.history) :]:
        outcome = f"discarded: {past.discarded}" if past.discarded else "summed"
        name = "the pulse" if after.plan.track == "pulse" else f"round {past.turn.number + 1}"
        log.info("%s, of %d reports, was %s", name, past.cohort, outcome)
    if not after.running and after.plan.track == "training":
        log.info("the training %s. %s", after.phase, after.trouble)
