"""What a new device will fetch for a training.

Only a state shows how wide its numbers are, and only a model how large it is. So the learner is
run on made-up sums.
"""

import math
import zlib
from contextlib import suppress
from typing import Any

import numpy as np

from hushrec.data.catalogue import Catalogue
from hushrec.errors import HushrecError
from hushrec.models.model import Model
from hushrec.models.pulse.trending import MOST_TRENDING
from hushrec.models.sums import NoisySum
from hushrec.protocol.plan import Plan
from hushrec.protocol.recommender.opening import Spoiled, updated
from hushrec.protocol.recommender.shelf_editions import shelf_of, without_shelf

_NOTICE_BYTES = 250
"""Without its plan."""
_ENVELOPE_BYTES = 200
_ARRAY_BYTES = 25
_TREND_BYTES = 12


def download_bytes(plan: Plan, catalogue: Catalogue, earlier: Model[Any] | None, joins: int) -> int:
    """A notice and a state for each round that it joins, the shelf, and in the end the model."""
    learner, figures = plan.learner, plan.figures
    widths, model = _rehearsed(plan, catalogue, earlier)
    states = sorted(
        sum(widths.get(name, 8) * math.prod(shape) + _ARRAY_BYTES for name, shape in each.items())
        for each in (learner.shapes(figures, step) for step in range(len(plan.steps)))
    )
    rounds = sum(states[-joins:]) + joins * (_NOTICE_BYTES + len(plan.encoded) + _ENVELOPE_BYTES)
    before, after = (shelf_of(each, catalogue, []) for each in (earlier, model))
    fresh = after.subset(np.flatnonzero(before.positions(after) < 0))
    shelves = sum(len(zlib.compress(each.to_bytes())) + _ENVELOPE_BYTES for each in (before, fresh))
    planned = len(catalogue.to_bytes()) if learner.needs_catalogue else 0
    served = len(without_shelf(model).served()) if model else planned
    return rounds + shelves + planned + served + _NOTICE_BYTES


def pulse_download_bytes(pulse: Plan, *, live: bool) -> int:
    """A notice and a state; and if `live`, the day's trends."""
    size = _NOTICE_BYTES + len(pulse.encoded) + _ENVELOPE_BYTES
    trending = min(pulse.figures.items, MOST_TRENDING + MOST_TRENDING // 4)
    return size + (trending * _TREND_BYTES + _ENVELOPE_BYTES if live else 0)


def _rehearsed(
    plan: Plan, catalogue: Catalogue, earlier: Model[Any] | None
) -> tuple[dict[str, int], Model[Any] | None]:
    """The bytes in a number of each of the state's arrays, and a model if one comes of it."""
    learner, figures, rng = plan.learner, plan.figures, np.random.default_rng(0)
    state, widths = learner.start(figures, catalogue, rng, earlier), dict[str, int]()
    wanted = {name for step in range(len(plan.steps)) for name in learner.shapes(figures, step)}
    with suppress(Spoiled, HushrecError):
        # The sums of the methods without a noisy form are too long to make up.
        for round in plan.rounds() if learner.bears_noise else ():
            widths |= {name: np.asarray(array).itemsize for name, array in state.items()}
            if round.number > len(plan.steps) // 2 and wanted <= widths.keys():
                break
            made_up = rng.random(round.step.length) * figures.devices
            state = updated(round, state, NoisySum.of(round.step, made_up, figures.devices, 1))
        return widths, learner.model(figures, catalogue, learner.parameters(figures, state))
    return widths, None
