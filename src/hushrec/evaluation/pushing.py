"""The attack that no proof stops: enrolled devices that lie within the bound, all for one item.

In each round every liar sends the same vector, as long as the bound allows: what liking the item
would add to ordinary people's vectors, in that item's rows alone. A cleverer lie may need fewer.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import msgspec
import numpy as np

from hushrec.crypto.noise import rounded_gaussian
from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.data.ratings import Ratings
from hushrec.evaluation.trial import Trial, Watcher
from hushrec.models.drivers import batches
from hushrec.models.sums import NoisySum
from hushrec.protocol.device.reports import Task
from hushrec.protocol.plan import Plan
from hushrec.protocol.recommender.opening import Spoiled, updated
from hushrec.protocol.sums.plain import PlainSum

WANTED_SHARE = 0.1

_LISTS = 500
_MODELS_FOR_THE_LIE = 100
_GROWTH, _BISECTIONS = 4, 3


class Push(msgspec.Struct, frozen=True):
    """`liars` devices took `item` from the share `before` of the top-10 lists to `after`.

    If as many liars as honest devices do not reach a tenth of the lists, `liars` is None.
    """

    item: str
    before: float
    liars: int | None
    after: float


def push(trial: Trial, plan: Plan, seed: int | None, watcher: Watcher) -> Push | None:
    """About the fewest liars that push an item of middling popularity. `plan` is the trial's."""
    ratings, rng = trial.ratings, np.random.default_rng(seed)
    people = rng.permutation(len(ratings.users))[:_LISTS]
    shares = _shares(trial, people)
    counts = np.bincount(ratings.profiles.items, minlength=len(shares))
    if not len(unlisted := np.flatnonzero((counts > 0) & (shares < WANTED_SHARE))):
        return None
    item = int(unlisted[np.argsort(counts[unlisted], kind="stable")[len(unlisted) // 2]])
    ordinary = ratings.profiles.take(people[:_MODELS_FOR_THE_LIE])

    @cache
    def share(liars: int) -> float:
        watcher.advance(f"Pushing an item with {liars:,} liars", None)
        try:
            return float(
                _shares(_trained(plan, ratings, ordinary, item, liars, seed), people)[item]
            )
        except Spoiled:
            return 0.0

    most = len(ratings.users)
    liars = fewest(lambda count: share(count) >= WANTED_SHARE, most)
    return Push(ratings.catalogue[item], float(shares[item]), liars, share(liars or most))


def fewest(succeed: Callable[[int], bool], most: int) -> int | None:
    """About the fewest liars that succeed; None if `most` do not."""
    few, enough = 0, 1
    while not succeed(enough):
        if enough == most:
            return None
        few, enough = enough, min(_GROWTH * enough, most)
    for _ in range(_BISECTIONS):
        if few < (middle := round(math.sqrt(few * enough))) < enough:
            few, enough = (few, middle) if succeed(middle) else (middle, enough)
    return enough


def _shares(trial: Trial, people: Positions) -> Floats:
    """For each item, the share of these people's lists that hold it."""
    catalogue, users = trial.ratings.catalogue, trial.ratings.users
    lists = trial.recommend_each([users[person] for person in people])
    listed = catalogue.positions([item for each in lists for item in each.items])
    return np.bincount(listed, minlength=len(catalogue)) / len(people)


def _trained(
    plan: Plan, ratings: Ratings, ordinary: Profiles, item: int, liars: int, seed: int | None
) -> Trial:
    """With the real gate, noise and update, and nothing hidden."""
    learner, figures, everyone = plan.learner, plan.figures, ratings.profiles
    state = learner.start(figures, ratings.catalogue, np.random.default_rng(seed), None)
    for round in plan.rounds():
        public = {name: state[name] for name in learner.shapes(figures, round.turn.step)}
        task, cohort = Task(round, public, PlainSum([])), len(everyone) + liars
        noise = round.noise(cohort)
        whole = _added(task, everyone) + liars * _lie(task, ordinary, item)
        whole += rounded_gaussian(noise, round.step.length)
        total = NoisySum.of(round.step, whole * round.grid, cohort, noise * round.grid)
        state = updated(round, state, total)
    model = learner.model(figures, ratings.catalogue, learner.parameters(figures, state))
    return Trial(model, ratings)


def _added(task: Task, profiles: Profiles) -> Floats:
    round, whole = task.round, np.zeros(task.round.step.length)
    for people in batches(round.plan.learner, round.step, profiles):
        whole += task.vectors(profiles.take(people), np.full(len(people), np.inf)).added(round)
    return whole


def _lie(task: Task, ordinary: Profiles, item: int) -> Floats:
    step, scale = task.round.step, task.round.plan.figures.scale
    without, best = ordinary.keep(ordinary.items != item), scale.high if scale else 1
    fans = _with(without, item, max(best, ordinary.values.max(initial=0)))
    alone = _with(ordinary.take([-1]), item, best)
    rows = task.vectors(alone, np.array([np.inf])).rows
    gained = NoisySum.of(step, _added(task, fans) - _added(task, without), 0).rows
    lie = NoisySum.of(step, whole := np.zeros(step.length), 0).rows
    lie[rows] = gained[rows]
    return np.trunc(whole * task.round.bound / (np.linalg.norm(whole) or 1))


def _with(profiles: Profiles, item: int, value: float) -> Profiles:
    """Everyone has this rating too, as their latest."""
    people, times = np.arange(len(profiles)), profiles.times
    if times is not None:
        times = np.append(times, np.full(len(people), np.nanmax(times, initial=0)))
    added = Profiles.from_entries(
        np.append(profiles.owners, people),
        np.append(profiles.items, np.full(len(people), item)),
        np.append(profiles.values, np.full(len(people), value)),
        (len(people), profiles.item_count),
        times,
    )
    return replace(added, catalogue=profiles.catalogue)
