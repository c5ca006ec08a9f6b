"""Always on: a pulse every day and a training every period, within one budget."""

import math
from contextlib import suppress
from functools import reduce

import msgspec
from msgspec.structs import replace

from hushrec.errors import InputError
from hushrec.models.pulse.forecast import Forecast
from hushrec.models.pulse.learner import Pulse
from hushrec.models.pulse.tally import Slot
from hushrec.models.pulse.trending import BLENDS
from hushrec.models.registry import learner_named
from hushrec.protocol.deployment import Policy
from hushrec.protocol.device.pacing import FIRST_PULSE_SHARE
from hushrec.protocol.ledger import DAY, Moment
from hushrec.protocol.plan import MAX_COHORT, Plan
from hushrec.protocol.recommender import items, promotion, starting, trends, versions
from hushrec.protocol.recommender.evidence import Evidence
from hushrec.protocol.recommender.planning import Order
from hushrec.protocol.recommender.records import STATE, TRAINING, spending
from hushrec.protocol.recommender.training import Pace, Training
from hushrec.protocol.recommender.trainings import TALLIED, Trainings, losing_races
from hushrec.protocol.recommender.versions import Version, Versions
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Records, shelf

_FIRST_PULSE = 0.1
"""Its share of the budget. Nothing is known yet, and a training may need the rest."""
_LEAST_SHARE, _MOST_SHARE = 0.25, 0.9
_CLARITY_FOR_HALF = 25
"""A training that stands this far out of its noise gets half of its largest share."""
_SHARE_TO_TRUST = 0.6
"""A first model that had this much leads the blend, until the tallies say otherwise."""
_DEVIATIONS = 2
_QUIET = 0.25
_USUAL_ROUND_DAYS = 4
_MOST_HEARD_ITEMS = 20_000
_MEMORY = 0.97
_DAYS_FOR_REACH = 7
_BLEND_NAMES = list(BLENDS)


class Live(msgspec.Struct, kw_only=True):
    """The deadline of `order` is the length of a day."""

    order: Order
    pulses: int = 0
    tallies: Evidence = Evidence()
    """The recent ones."""
    blend: int = _BLEND_NAMES.index("trends and tags")
    trained: bool = False
    """Whether the blend was chosen with a model at hand."""
    share: float = 0.0
    """The training's, in the period from `began`."""
    began: float | None = None


LIVE = shelf("live", Live)
_READ_PULSE = shelf("read-pulse", bytes)


def check(order: Order) -> None:
    learner = learner_named(order.model, order.settings)
    if order.mu is None or learner.needs_catalogue or isinstance(learner, Pulse):
        raise InputError("only factors and ranking can run live, and only with noise")
    if not order.pace.seconds > 0:
        raise InputError("a day of live training must have a length; raise the deadline")


def start(trainings: Trainings, policy: Policy, order: Order, now: float) -> None:
    check(order)
    starting.planned(trainings, policy, order)
    with trainings.store.transaction() as records:
        if LIVE.get(records) or ((last := TRAINING.get(records, "training")) and last.running):
            raise Refusal(Cause.CONFLICT, "a training is running; wait, or cancel it")
        LIVE.put(records, Live(order=replace(order, pacing="live", tallied=False)))
    tick(trainings, policy, now)


def stop(records: Records) -> bool:
    """Old trends would mislead, so they go too. Returns whether it was running."""
    running = LIVE.get(records) is not None
    records.drop(LIVE.name)
    trends.serve(records, None)
    return running


def tick(trainings: Trainings, policy: Policy, now: float) -> None:
    """Read the pulse that has ended, and open what is due. It can be repeated, also at once."""
    with trainings.store.snapshot() as records:
        live, unread = LIVE.get(records), _unread(records)
    if unread or (live and (live.began or 0) > now):
        with trainings.store.transaction() as records:
            _catch_up(records, now)
            live = LIVE.get(records)
    try:
        if live and live.pulses:
            with losing_races():
                _train_if_due(trainings, policy, live, now)
    finally:
        # A training that cannot start must not hold up the pulse.
        with losing_races():
            _open_pulse(trainings, policy, now)


def training_share(live: Live, days: list[trends.Day], item_count: int) -> tuple[float, int]:
    """The training's part of the budget, and the devices that a round of it would reach.

    It follows how many devices come, which is public, and the noisy length of their histories.
    """
    order, recent = live.order, days[-_DAYS_FOR_REACH:]
    cohorts = sum(day.cohort for day in recent)
    daily = min(cohorts / max(len(recent), 1) / order.devices, 1)
    reach = order.devices * (1 - (1 - daily) ** _USUAL_ROUND_DAYS)
    richness = _richness(reduce(Evidence.plus, (day.tally for day in recent), Evidence()), cohorts)
    noise = math.sqrt(2 * min(item_count, _MOST_HEARD_ITEMS)) / (order.mu or 1)
    clarity = reach * richness / noise
    share = _MOST_SHARE * clarity**2 / (clarity**2 + _CLARITY_FOR_HALF**2)
    return share * (share >= _LEAST_SHARE), max(round(reach), order.min_cohort)


def _richness(tally: Evidence, cohorts: int) -> float:
    """How long histories are at least, from 0 to 1. A training that began cannot be taken back."""
    weight, doubt = tally.sums[Slot.WEIGHT], _DEVIATIONS * math.sqrt(tally.variances[Slot.WEIGHT])
    if weight <= 2 * doubt:
        # If many came and said nothing, the pulse has no use for a budget.
        return float(3 * doubt < _QUIET * cohorts)
    surely = tally.sums[Slot.RICHNESS] - _DEVIATIONS * math.sqrt(tally.variances[Slot.RICHNESS])
    return min(max(surely / weight, 0), 1)


def pulse_order(live: Live, known: Versions, share: float, now: float) -> Order:
    """For the pulse that opens `now`, and has this `share` of the budget."""
    order, candidate = live.order, known.numbered(known.candidate)
    day = order.pace.seconds
    return replace(
        order,
        model=Pulse.name,
        settings={
            "models": known.served is not None,
            # A time in the future was stamped by a wrong clock.
            "since": min(candidate.time, now) if candidate else 0.0,
        },
        mu=(order.mu or 0) * math.sqrt(share * FIRST_PULSE_SHARE),
        # It ends with the day, however many have come: a device has one report in each pulse.
        pace=Pace(order.max_cohort + 1, day - now % day),
        track="pulse",
        warm=False,
        joins=None,
        seed=None if order.seed is None else order.seed + live.pulses,
    )


def _unread(records: Records) -> Training | None:
    pulse = TRAINING.get(records, "pulse")
    ended = pulse and not pulse.running and pulse.plan.digest != _READ_PULSE.get(records)
    return pulse if ended else None


def _catch_up(records: Records, now: float) -> None:
    if pulse := _unread(records):
        _READ_PULSE.put(records, pulse.plan.digest)
        _read(records, pulse)
    if (live := LIVE.get(records)) and (live.began or 0) > now:
        LIVE.put(records, replace(live, began=now))


def _read(records: Records, pulse: Training) -> None:
    plan, state, known = pulse.plan, STATE.need(records, "pulse"), versions.versions(records)
    learner, summed = plan.learner, "tally" in state
    assert isinstance(learner, Pulse)
    tally = Evidence.of(learner, state) if summed else Evidence()
    # If the versions changed in the meantime, devices tallied different ones.
    steady = pulse.judged == (known.current, known.candidate)
    if learner.counts and summed and steady:
        promotion.weigh(known, tally)
    elif not learner.counts and known.untallied and _is_about_newest(pulse, known):
        known.untallied = False
        promotion.decide(known, tally if steady else Evidence())
    versions.save(records, known)
    if learner.counts and summed and (live := LIVE.get(records)):
        cohort = pulse.history[-1].cohort
        trends.add_day(records, trends.Day(pulse.since, cohort, pulse.judged[0], tally))
        _follow(live, tally, trained=known.served is not None)
        LIVE.put(records, replace(live, order=_with_room(live.order, cohort)))
        earlier = trends.FORECAST.get(records) or Forecast.blank()
        forecast = learner.forecast(earlier, plan.figures, state, items.catalogue(records))
        if len(forecast.keys):
            trends.FORECAST.put(records, forecast)
            trends.serve(records, forecast.trends(live.blend))


def _is_about_newest(pulse: Training, known: Versions) -> bool:
    return known.all[-1].number in pulse.judged


def _with_room(order: Order, cohort: int) -> Order:
    """For an app that has outgrown the operator's estimate."""
    if cohort <= order.devices:
        return order
    pace = Pace(max(order.pace.quorum, cohort), order.pace.seconds)
    most = min(max(order.max_cohort, 2 * cohort), MAX_COHORT)
    return replace(order, devices=cohort, max_cohort=most, pace=pace)


def _follow(live: Live, tally: Evidence, *, trained: bool) -> None:
    live.pulses += 1
    live.tallies = live.tallies.plus(tally, _MEMORY)
    if trained and not live.trained:
        # The leads so far say nothing of the blends that have a model in them.
        own = len(Slot)
        sums = live.tallies.sums[:own] + (0.0,) * len(BLENDS)
        live.tallies = replace(
            live.tallies, sums=sums, variances=live.tallies.variances[:own] + sums[own:]
        )
        trusted = live.share > _SHARE_TO_TRUST or live.began is None
        first = "the model and trends" if trusted else "trends and tags"
        live.blend = _BLEND_NAMES.index(first if tally.figure(Slot.SERVED) else "the model")
        live.trained = True
    else:
        live.blend = trends.best_blend(live.tallies, live.blend, trained=trained)


def _train_if_due(trainings: Trainings, policy: Policy, live: Live, now: float) -> None:
    order, period = live.order, policy.budget.days * DAY
    if live.began is not None and now - live.began < period:
        return
    with trainings.store.snapshot() as records:
        if (last := TRAINING.get(records, "training")) and last.running:
            return
        share, reach = training_share(live, trends.days(records), items.counts(records).items)
        cost, served = share * (order.mu or 0) ** 2, versions.versions(records).served
        if live.began is None and spending(records).wait_for(cost, policy.budget, Moment(now, now)):
            return

    def divide(records: Records) -> None:
        if not (stored := LIVE.get(records)) or stored.began != live.began:
            raise Refusal(Cause.CONFLICT, "live training has ended, or this training has begun")
        LIVE.put(records, replace(stored, share=share, began=now if share else stored.began))

    if share:
        order = replace(order, mu=math.sqrt(cost), devices=reach)
        order, plan = _warm_if_possible(trainings, policy, order, served)
        days = max((period / order.pace.seconds - 2) // len(plan.steps), 1)
        pace = Pace(order.pace.quorum, days * order.pace.seconds)
        starting.start(trainings, policy, replace(order, pace=pace), now, divide)
    elif live.share:
        with trainings.store.transaction() as records:
            divide(records)


def _warm_if_possible(
    trainings: Trainings, policy: Policy, order: Order, served: Version | None
) -> tuple[Order, Plan]:
    """The served model may be of another kind or rank than the order asks for."""
    if served and served.learned:
        with suppress(InputError):
            warm = replace(order, warm=True)
            return warm, starting.planned(trainings, policy, warm)[0]
    return order, starting.planned(trainings, policy, order)[0]


def _open_pulse(trainings: Trainings, policy: Policy, now: float) -> None:
    """The tally of a one-off training that has just given a version; or else the day's pulse."""

    def basis(records: Records) -> tuple[Live | None, Versions, Training | None]:
        return LIVE.get(records), versions.versions(records), TRAINING.get(records, "pulse")

    def unless_changed(records: Records) -> None:
        if basis(records) != before or _unread(records):
            raise Refusal(Cause.CONFLICT, "another pulse has opened, or training was cancelled")

    with trainings.store.snapshot() as records:
        live, known, pulse = before = basis(records)
        last, tallied = TRAINING.get(records, "training"), TALLIED.get(records)
    if pulse and pulse.running:
        if known.untallied and not (pulse.plan.pacing or _is_about_newest(pulse, known)):
            trainings.cancel(now, "pulse")
    elif known.untallied and tallied:
        order = starting.tally_order(tallied.plan, tallied.pace)
        starting.start(trainings, policy, order, now, unless_changed)
    elif live:
        share = 1 - _used_share(live, last) if live.pulses else _FIRST_PULSE
        starting.start(trainings, policy, pulse_order(live, known, share, now), now, unless_changed)


def _used_share(live: Live, last: Training | None) -> float:
    """What a failed training has left unspent goes back to the pulse."""
    if last and last.phase == "failed":
        return min(last.cost / (live.order.mu or 1) ** 2, live.share)
    return live.share
