"""What would live training have done for this app?"""

import time
from functools import partial

import numpy as np
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from hushrec.cores import THREADS
from hushrec.data.events import Events
from hushrec.data.profiles import blocks
from hushrec.errors import InputError
from hushrec.evaluation.replay.deployment import LiveDeployment
from hushrec.evaluation.replay.result import Replay, ReplayedDay
from hushrec.evaluation.replay.scoring import HALF_LIFE_DAYS, Counts, listed_gains
from hushrec.evaluation.replay.stream import EventStream
from hushrec.evaluation.simulation.conditions import Conditions
from hushrec.evaluation.simulation.servers import LocalServers
from hushrec.evaluation.trial import Watcher
from hushrec.limits import check_setting
from hushrec.margins import Gain
from hushrec.models.learner import Learner
from hushrec.models.pulse.tally import Slot
from hushrec.models.registry import default_model, learner_named, register
from hushrec.protocol.ledger import DAY, Budget, Moment, default_lifetime_epsilon
from hushrec.protocol.plan import DEFAULT_MIN_COHORT
from hushrec.protocol.recommender import trends, versions
from hushrec.protocol.recommender.evidence import Evidence
from hushrec.protocol.recommender.training import Pace
from hushrec.protocol.report_size import DEFAULT_REPORT_KB
from hushrec.protocol.sums.registry import sum_named

FIRST_SCORED_DAY = 30

_HISTORY_PER_BLOCK = 1_000_000


def replay(
    events: Events,
    learner: Learner | None = None,
    *,
    from_day: int = FIRST_SCORED_DAY,
    visits: float = 0.0,
    epsilon: float | None = None,
    lifetime_epsilon: float | None = None,
    sum: str = "masks",
    seed: int | None = None,
    watcher: Watcher | None = None,
) -> Replay:
    """Play `events` through a live deployment, scoring each from `from_day` on.

    A device syncs on the days of its events, and on any other with the chance `visits`.
    """
    started, watcher = time.perf_counter(), watcher or Watcher()
    if not isinstance(events, Events):
        raise InputError("a replay takes timed events; read them with hushrec.read_events")
    check_setting("visits", visits, 0.0, 1.0)
    check_setting("the first scored day", from_day, 0, 2**31)
    stream, learner = EventStream(events), learner or learner_named(default_model(events.scale), {})
    if from_day >= stream.days:
        raise InputError(
            f"the events span only {stream.days} days, and scoring begins on day {from_day}; "
            "choose an earlier one with --from-day"
        )
    given = Conditions(sum=sum, epsilon=epsilon, seed=seed)
    deployment, notes = deployed(stream, learner, given, lifetime_epsilon, visits, watcher)
    with threadpool_limits(1):
        days, tallies, gains = _lived(stream, deployment, from_day, visits, seed, watcher)
    count = np.sum([day.events for day in days])
    means = np.sum([(d.gain, d.popular_gain, d.trending_gain) for d in days], axis=0) / count
    with deployment.servers.store.snapshot() as records:
        known = versions.versions(records)
    estimate = tallies.figure(Slot.SERVED)
    return Replay(
        model=learner.name,
        events=int(count),
        ndcg10=float(means[0]),
        ndcg10_popular=float(means[1]),
        ndcg10_trending=float(means[2]),
        ndcg10_estimate=estimate.value if estimate else None,
        ndcg10_margin=estimate.margin if estimate else None,
        epsilon=max(day.epsilon for day in days),
        lifetime_epsilon=days[-1].lifetime_epsilon,
        monthly_bytes=max(day.monthly_bytes for day in days),
        seconds=time.perf_counter() - started,
        gains=gains,
        days=days,
        versions=known.all,
        notes=notes,
    )


def deployed(
    stream: EventStream,
    learner: Learner,
    given: Conditions,
    lifetime_epsilon: float | None,
    visits: float,
    watcher: Watcher,
) -> tuple[LiveDeployment, tuple[str, ...]]:
    events, notes = stream.events, list[str]()
    register(learner)
    devices = len(events.users)
    daily = np.median([len(np.unique(events.people[stream.on(day)])) for day in range(stream.days)])
    least = int(min(DEFAULT_MIN_COHORT, max((daily + visits * (devices - daily)) // 2, 1)))
    if sum_named(given.sum_name).shared:
        least = max(least, given.needed)
    if least < DEFAULT_MIN_COHORT:
        notes.append(
            f"So few come each day that the minimum cohort is lowered "
            f"from {DEFAULT_MIN_COHORT} to {least}."
        )
        watcher.note(notes[-1])
    order = replace(
        given.order(learner, devices, warm=False), min_cohort=least, pace=Pace(devices, DAY)
    )
    life = default_lifetime_epsilon(devices) if lifetime_epsilon is None else lifetime_epsilon
    budget = Budget(given.budget.epsilon, lifetime_epsilon=life)
    policy = replace(given.policy(order, events.scale), budget=budget, report_kb=DEFAULT_REPORT_KB)
    kind = sum_named(given.sum_name)
    key = kind.deal(given.sharing, partial(watcher.advance, "Making keys", None))
    servers = LocalServers(events, policy, kind([key.public]), [key], THREADS)
    return LiveDeployment(stream, servers, order), tuple(notes)


def _lived(
    stream: EventStream,
    deployment: LiveDeployment,
    from_day: int,
    visits: float,
    seed: int | None,
    watcher: Watcher,
) -> tuple[list[ReplayedDay], Evidence, tuple[Gain, ...]]:
    events, rng = stream.events, np.random.default_rng(seed)
    budget, ledger = deployment.servers.deployment.policy.budget, deployment.visitors.ledger
    baselines = [Counts(len(events.catalogue), each) for each in (1, 0.5 ** (1 / HALF_LIFE_DAYS))]
    days, tallies = list[ReplayedDay](), Evidence()
    people, answers = [np.zeros(0, int)], [np.zeros((3, 0))]
    for day in range(stream.days):
        today, passing = stream.on(day), rng.random(len(events.users)) < visits
        present = np.union1d(events.people[today], np.flatnonzero(passing))
        model, gains = deployment.morning(day, present), np.zeros(3)
        scored = today[events.values[today] > 0] if events.scale is None else today
        scored = scored[: len(scored) * (day >= from_day)]
        for some in blocks(stream.numbers[scored], _HISTORY_PER_BLOCK):
            histories, used = stream.before(scored[some]), events.items[scored[some]]
            own = listed_gains(model, histories, events.catalogue.traits.keys[used])
            clear = (each.gains(histories, used, stream.listed_from <= day) for each in baselines)
            people.append(events.people[scored[some]])
            answers.append(np.array([own, *clear]))
            gains += answers[-1].sum(axis=1)
        for each in baselines:
            each.add(events.items[today])
        deployment.evening(day)
        now = deployment.servers.now
        with deployment.servers.store.snapshot() as records:
            version, pulse = versions.versions(records).current, trends.days(records)[-1:]
        if day >= from_day and pulse and pulse[0].time == now:
            tallies = tallies.plus(pulse[0].tally)
        days.append(
            ReplayedDay(
                day=day,
                devices=len(present),
                events=len(scored),
                gain=float(gains[0]),
                popular_gain=float(gains[1]),
                trending_gain=float(gains[2]),
                epsilon=budget.epsilon_of(ledger.recent(budget, Moment(now, now)).max()),
                lifetime_epsilon=budget.epsilon_of(ledger.lifetime.max()),
                monthly_bytes=deployment.traffic.most_in_a_month(),
                version=version,
            )
        )
        watcher.advance("Replaying", (day + 1) / stream.days)
    (private, *rivals), whose = np.hstack(answers), np.concatenate(people)
    return days, tallies, tuple(Gain.in_mean(private, each, people=whose) for each in rivals)
