"""Train again with another ε, fewer devices or fewer rounds, on the `plain` sum."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import msgspec
import numpy as np

from hushrec.data.catalogue import Ids
from hushrec.data.profiles import Positions
from hushrec.data.ratings import Ratings
from hushrec.errors import HushrecError
from hushrec.evaluation.baseline import baseline
from hushrec.evaluation.comparison import Stages
from hushrec.evaluation.metrics import Scored, scored
from hushrec.evaluation.reports.curves import (
    EPSILON_LABEL,
    EPSILONS,
    Curve,
    Measure,
    Point,
    measure_for,
)
from hushrec.evaluation.simulation.conditions import Conditions
from hushrec.evaluation.simulation.run import simulate
from hushrec.evaluation.trial import Trial, Watcher
from hushrec.models.learner import Learner

Varied = Literal["epsilon", "devices", "rounds"]

_REPEATS = 3
_MOST_RATINGS_TO_REPEAT = 300_000
_FEWEST_PEOPLE = 10
_LABELS: dict[Varied, str] = {
    "epsilon": EPSILON_LABEL,
    "devices": "Devices that take part",
    "rounds": "Rounds of training",
}


@dataclass(frozen=True)
class _Variant:
    varied: Varied
    x: float
    learner: Learner
    given: Conditions
    people: Positions | None = None


def sweep(
    learner: Learner,
    train: Ratings,
    test: Ratings,
    given: Conditions,
    references: Mapping[str, Scored],
    watcher: Watcher,
) -> dict[Varied, Curve]:
    """The curves that apply to this learner. Every point is scored on all of `test`."""
    run, simple = next(iter(references.values())), references["baseline"]
    measure, noiseless = measure_for(run.figures), references.get("no noise", run)
    variants = _variants(learner, len(train.users), run.figures.rounds or 1, given)
    stages = Stages(watcher, sum(_repeats(each, train) for each in variants), quiet=True)
    points: dict[Varied, list[Point]] = {varied: [] for varied in _LABELS}
    for each in variants:
        part = train if each.people is None else only(train, each.people)
        runs = []
        for _ in range(_repeats(each, train)):
            stages.begin(f"Report: varying {each.varied}")
            try:
                conditions = msgspec.structs.asdict(each.given)
                model = simulate(each.learner, part, watcher=stages, **conditions).model
            except HushrecError as error:
                watcher.note(f"A run with {each.varied} = {each.x:g} is left out: {error}.")
                continue
            runs.append(scored(Trial(model, train), test))
        if runs and len(part):
            rival = simple if part is train else scored(Trial(baseline(part).model, train), test)
            points[each.varied].append(_point(each.x, measure, runs, rival, noiseless))

    levels = {"epsilon": {"without noise": measure.of(noiseless.figures)}}
    return {
        varied: Curve(
            _LABELS[varied],
            measure,
            learner.name,
            "baseline",
            tuple(found),
            levels.get(varied, {}),
            log_x=varied != "rounds",
        )
        for varied, found in points.items()
        if len(found) > 1
    }


def _point(
    x: float, measure: Measure, runs: list[Scored], rival: Scored, noiseless: Scored
) -> Point:
    costs = sorted((run.gains_over(noiseless)[measure.key] for run in runs), key=lambda g: g.value)
    return Point(
        x,
        tuple(measure.of(run.figures) for run in runs),
        measure.of(rival.figures),
        tuple(run.gains_over(rival)[measure.key] for run in runs),
        costs[len(costs) // 2],
    )


def only(ratings: Ratings, people: Positions) -> Ratings:
    users = Ids(ratings.users[person] for person in people)
    return replace(ratings, users=users, profiles=ratings.profiles.take(people))


def nested_samples(everyone: int, seed: int | None) -> list[Positions]:
    """An eighth, a quarter, a half and all, each holding the one before; none that is tiny."""
    order = np.random.default_rng(seed).permutation(everyone)
    counts = (everyone // part for part in (8, 4, 2, 1))
    return [np.sort(order[:count]) for count in counts if count >= _FEWEST_PEOPLE]


def _variants(learner: Learner, devices: int, rounds: int, given: Conditions) -> list[_Variant]:
    change: Any = msgspec.structs.replace
    plain = change(given, sum="plain", http=False, groups=1, cheaters=0)
    variants = [
        _Variant("devices", len(people), learner, plain, people)
        for people in nested_samples(devices, given.seed)
    ]
    if learner.bears_noise:
        variants += [
            _Variant("epsilon", epsilon, learner, change(plain, epsilon=epsilon, exact=False))
            for epsilon in sorted({*EPSILONS, given.budget.epsilon})
        ]
    if "rounds" in learner.__struct_fields__:
        variants += [
            _Variant("rounds", count, change(learner, rounds=count), plain)
            for count in np.unique(np.linspace(1, rounds, 6).round().astype(int)).tolist()
        ]
    return variants


def _repeats(variant: _Variant, train: Ratings) -> int:
    noisy = variant.learner.bears_noise and not variant.given.exact
    return _REPEATS if noisy and len(train) <= _MOST_RATINGS_TO_REPEAT else 1
