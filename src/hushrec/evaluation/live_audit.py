"""Two attacks on live training: the recommender's on one person, and liars' on a promotion.

The recommender here is luckier than a real one. For a whole year it knows every other device's
reports, its own noise, and what this device would say. It has only to tell whether the device
holds these events or none, and weighs each sum by the likelihood ratio, which nothing can beat.
"""

from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
from scipy.special import ndtr
from scipy.stats import mannwhitneyu
from threadpoolctl import threadpool_limits

from hushrec.data.catalogue import Ids
from hushrec.data.events import Events
from hushrec.data.profiles import Floats
from hushrec.data.ratings import Ratings
from hushrec.errors import InputError
from hushrec.evaluation.pushing import fewest
from hushrec.evaluation.replay.devices import Spoken, Visitors
from hushrec.evaluation.replay.run import deployed
from hushrec.evaluation.replay.stream import EventStream
from hushrec.evaluation.simulation.conditions import Conditions
from hushrec.evaluation.simulation.run import simulate
from hushrec.evaluation.tallying import PRESENCE, Contest, Run
from hushrec.evaluation.trial import Watcher
from hushrec.models.catalogue.keyed import KeyedModel
from hushrec.models.learner import Learner
from hushrec.models.sums import NoisySum
from hushrec.protocol.clipping import Integers, Vectors
from hushrec.protocol.device.reports import Task
from hushrec.protocol.ledger import DAY, Budget, Moment
from hushrec.protocol.messages import Release
from hushrec.protocol.plan import Track, read_plan
from hushrec.protocol.recommender.live import LIVE

YEAR = 365
POOR_EPSILON = 0.05

_MOST_DEVICES = 1_000
_YEARS, _RUNS = 40, 9


class Membership(msgspec.Struct, frozen=True):
    """An AUC is the chance that a device with its events looks likelier to have them than without.

    `auc` is measured on the year's own noise, over the quarter of the devices that said most.
    `best_auc` is what the vectors of the very most exposed allow, and `bound` what the limit does.
    """

    days: int
    devices: int
    pulses: int
    training_rounds: int
    auc: float
    best_auc: float
    bound: float
    lifetime_epsilon: float


class Flip(msgspec.Struct, frozen=True):
    """So many liars get a poor `candidate` served in most runs; None if as many as `honest` fail.

    The two figures are nDCG@10 on one event.
    """

    honest: int
    served: float
    candidate: float
    live_liars: int | None
    one_off_liars: int | None


class LiveAudit(msgspec.Struct, frozen=True):
    model: str
    epsilon: float
    membership: Membership
    flip: Flip


def audit_live(
    learner: Learner,
    ratings: Ratings,
    *,
    epsilon: float | None = None,
    days: int = YEAR,
    seed: int | None = None,
    watcher: Watcher | None = None,
) -> LiveAudit:
    if learner.needs_catalogue:
        raise InputError("only factors and ranking can run live; choose one of them")
    given, watcher = Conditions(sum="plain", epsilon=epsilon, seed=seed), watcher or Watcher()
    with threadpool_limits(1):
        found, share = _membership(learner, ratings, given, days, watcher)
        flip = _flip(learner, ratings, given, share, watcher)
    return LiveAudit(learner.name, given.budget.epsilon, found, flip)


class _Overheard(Visitors):
    """For each device, its vectors' squared length and their product with the noise, over σ².

    Noise is as likely as its opposite, so random signs for each round make many years of one.
    They also undo what the devices' products have in common, which would flatter the attack.
    """

    def __init__(self, stream: EventStream, budget: Budget) -> None:
        super().__init__(stream, budget)
        devices, self._rng = len(stream.events.users), np.random.default_rng()
        self.signal, self.noise = np.zeros(devices), np.zeros((devices, _YEARS))
        self.rounds = {"pulse": 0, "training": 0}
        self._open: dict[Track, list[Spoken]] = {"pulse": [], "training": []}

    def report(self, task: Task, now: Moment) -> Spoken:
        self._open[task.round.plan.track].append(spoken := super().report(task, now))
        return spoken

    def released(self, release: Release, answer: bytes) -> None:
        """Over the plain sum, the helper's answer is its noise, to be subtracted."""
        round = read_plan(release.plan).round(release.turn)
        track = round.plan.track
        drawn = -np.frombuffer(answer, f"<i{round.word.itemsize}").astype(float)
        noise = NoisySum.of(round.step, drawn, 0)
        for devices, vectors in (each for spoken in self._open[track] for each in spoken.blocks):
            signs = self._rng.choice([-1, 1], (len(devices), _YEARS))
            heard = _products(vectors, noise.rows[vectors.rows], noise.tail)
            self.noise[devices] += signs * heard[:, None] / round.sigma**2
            self.signal[devices] += (
                _products(vectors, vectors.values, vectors.tail) / round.sigma**2
            )
        self._open[track], self.rounds[track] = [], self.rounds[track] + 1


def _products(vectors: Vectors, rows: Floats | Integers, tail: Floats | Integers) -> Floats:
    """Of each vector with these values, which lie as its own do."""
    owners = np.repeat(np.arange(len(vectors)), np.diff(vectors.starts))
    own = np.bincount(owners, (vectors.values.astype(float) * rows).sum(1), len(vectors))
    return np.asarray(own + (vectors.tail.astype(float) * tail).sum(1))


def _membership(
    learner: Learner, ratings: Ratings, given: Conditions, days: int, watcher: Watcher
) -> tuple[Membership, float]:
    """And the pulse's share of the budget in the end."""
    rng = np.random.default_rng(given.seed)
    stream = EventStream(_spread(ratings, days, rng))
    deployment, _ = deployed(stream, learner, given, None, PRESENCE, watcher)
    budget, devices = deployment.servers.deployment.policy.budget, len(stream.events.users)
    deployment.visitors = heard = _Overheard(stream, budget)
    deployment.servers.overhear = heard.released
    for day in range(stream.days):
        passing = np.flatnonzero(rng.random(devices) < PRESENCE)
        deployment.morning(day, np.union1d(stream.events.people[stream.on(day)], passing))
        deployment.evening(day)
        watcher.advance("Attacking live rounds", (day + 1) / stream.days)
    exposed = np.argsort(-heard.signal)[: max(devices // 4, 1)]
    lengths = np.sqrt(heard.signal[exposed])[:, None]
    without = heard.noise[exposed] / np.where(lengths > 0, lengths, 1)
    wins = mannwhitneyu(without + lengths, without, axis=None).statistic
    with deployment.servers.store.snapshot() as records:
        share = 1 - LIVE.need(records).share
    found = Membership(
        days=stream.days,
        devices=len(exposed),
        pulses=heard.rounds["pulse"],
        training_rounds=heard.rounds["training"],
        auc=float(wins / without.size**2),
        best_auc=_auc_of(lengths.max()),
        bound=_auc_of(budget.lifetime_mu),
        lifetime_epsilon=budget.lifetime_epsilon,
    )
    return found, share


def _auc_of(mu: float) -> float:
    return float(ndtr(mu / 2**0.5))


def _spread(ratings: Ratings, days: int, rng: np.random.Generator) -> Events:
    """Some users' ratings: half on the first day, and the others on days drawn at random."""
    users = np.sort(rng.permutation(np.flatnonzero(ratings.profiles.counts))[:_MOST_DEVICES])
    own = ratings.profiles.take(users)
    times = (rng.random(len(own.items)) * 2 - 1).clip(0) * days * DAY
    times[[times.argmin(), times.argmax()]] = 0, (days - 0.5) * DAY
    order, names = np.argsort(times), Ids(ratings.users[n] for n in users)
    people, items, values = own.owners[order], own.items[order], own.values[order].astype(float)
    return Events(names, ratings.catalogue, people, items, values, times[order], ratings.scale)


def _flip(
    learner: Learner, ratings: Ratings, given: Conditions, share: float, watcher: Watcher
) -> Flip:
    train, test = ratings.split(random_state=given.seed)
    budget = given.budget

    def trained(epsilon: float) -> KeyedModel[Any]:
        model = simulate(learner, train, sum="plain", epsilon=epsilon, seed=given.seed).model
        assert isinstance(model, KeyedModel)
        return model

    watcher.advance("Training a good model and a poor one", None)
    contest = Contest.of(trained(budget.epsilon), trained(POOR_EPSILON), train, test)

    def liars_for(run: Callable[[int], Run]) -> int | None:
        def flips(liars: int) -> bool:
            watcher.advance(f"Flipping a promotion with {liars:,} liars", None)
            return sum(run(liars).promoted for _ in range(_RUNS)) > _RUNS / 2

        return 0 if flips(0) else fewest(flips, contest.devices)

    costs = budget.mu**2, budget.mu**2
    return Flip(
        honest=contest.devices,
        served=contest.figures[0],
        candidate=contest.figures[1],
        live_liars=liars_for(lambda liars: contest.live(budget, share, liars)),
        one_off_liars=liars_for(lambda liars: contest.once(budget, costs, liars)),
    )
