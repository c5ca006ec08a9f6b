"""What runs a learner: its checks, its batches, and its sums in the clear."""

from functools import partial
from typing import Any, Protocol

import msgspec
import numpy as np

from hushrec.cores import spread
from hushrec.data.profiles import Floats, Positions, Profiles, blocks
from hushrec.data.ratings import Ratings, check_ratings
from hushrec.errors import InputError
from hushrec.models.method import Figures, Method, State
from hushrec.models.model import AnyMethod, Model
from hushrec.models.sums import NoisySum, Step, Terms

_VALUES_PER_BATCH = 500_000


class Sums(Protocol):
    """The part of a `Learner` that goes through the rounds."""

    def steps(self, figures: Figures) -> list[Step]: ...
    def work(self, step: Step, profiles: Profiles) -> Positions: ...
    def terms(self, figures: Figures, step: int, state: State, profiles: Profiles) -> Terms: ...
    def update(self, figures: Figures, step: int, state: State, total: NoisySum) -> State: ...
    def converged(self, state: State) -> bool: ...


def check_training(learner: object, ratings: object, earlier: object) -> None:
    """Name what a caller has passed in the wrong place."""
    if not isinstance(learner, Method):
        raise InputError(f"expected a learner, such as hushrec.Factors(), not {learner!r:.60}")
    check_ratings(ratings)
    if earlier is not None and not isinstance(earlier, Model):
        raise InputError(
            f"earlier is a model, not a {type(earlier).__name__}; "
            "pass trial.model or hushrec.load(path)"
        )


def exact_figures(ratings: Ratings, *, warm: bool = False) -> Figures:
    devices, items = len(ratings.profiles), len(ratings.catalogue)
    tags = ratings.catalogue.tag_count
    return Figures(devices=devices, items=items, scale=ratings.scale, warm=warm, tags=tags)


def prepare(learner: AnyMethod, figures: Figures, earlier: Model[Any] | None = None) -> AnyMethod:
    """The learner, settled. Refuses data, or an earlier model, that it cannot use."""
    if learner.needs_ratings and figures.scale is None:
        raise InputError(
            f"{learner.name} needs ratings on a scale, and these are play counts; "
            "use the ranking model, or read them with kind 'ratings'"
        )
    if earlier is not None:
        _check_resuming(learner, figures, earlier)
    # Sizes worked out from a narrow NumPy integer would overflow.
    settings = msgspec.structs.asdict(learner).items()
    plain = {name: value.item() for name, value in settings if isinstance(value, np.generic)}
    return msgspec.structs.replace(learner, **plain).settle(
        figures, earlier.learner if earlier else None
    )


def _check_resuming(learner: Method, figures: Figures, earlier: Model[Any]) -> None:
    if earlier.learner.name != learner.name:
        raise InputError(f"{learner.name} cannot resume from a {earlier.learner.name} model")
    if not earlier.parameters.keys() >= earlier.checkpoint().keys():
        raise InputError("the earlier model is a device's copy; use the one that training saved")
    if learner.needs_ratings and str(earlier.scale) != str(figures.scale):
        raise InputError(
            f"the earlier model has the scale {earlier.scale}, not {figures.scale}; "
            "train without it"
        )


def batches(learner: Sums, step: Step, profiles: Profiles) -> list[Positions]:
    """Runs of devices, each enough for one call of `terms`."""
    return list(blocks(learner.work(step, profiles), max(_VALUES_PER_BATCH, step.length)))


def sum_in_the_clear(learner: Sums, figures: Figures, state: State, profiles: Profiles) -> State:
    """The state after every step, with no clipping and no noise."""

    def added(number: int, step: Step, state: State, people: Positions) -> Floats:
        return learner.terms(figures, number, state, profiles.take(people)).added(step)

    for number, step in enumerate(learner.steps(figures)):
        parts = spread(partial(added, number, step, state), batches(learner, step, profiles))
        total = NoisySum.of(step, sum(parts, np.zeros(step.length)), len(profiles))
        state = learner.update(figures, number, state, total)
        if learner.converged(state):
            break
    return state
