"""The exact sum with which every neighbour method begins: each item's count and mean."""

import math

import numpy as np

from hushrec.data.profiles import Floats, Profiles
from hushrec.data.scale import Scale
from hushrec.models.method import Figures, State
from hushrec.models.neighbours.averages import Averages
from hushrec.models.neighbours.features import power_of_two
from hushrec.models.sums import Step, Terms


def exact_step(figures: Figures, rows: int, width: int, grain: float = 0.0) -> Step:
    """A sum of values within ±1. No vector reaches the bound, and whole numbers stay whole.

    Multiples of `grain` are exact even after the protocol gives up three bits.
    """
    bound = power_of_two(math.sqrt(rows * width + 1))
    finest = min(48, 58 - figures.devices.bit_length())
    precision = round(math.log2(bound / grain)) + 3 if grain else finest
    least = None if grain else round(math.log2(bound)) + 16
    return Step(rows=rows, width=width, bound=bound, precision=precision, least_precision=least)


def means_step(figures: Figures) -> Step:
    return exact_step(figures, figures.items, 2)


def means_terms(scale: Scale, profiles: Profiles) -> Terms:
    offsets = (profiles.values - scale.middle) / power_of_two(scale.span)
    values = np.column_stack([np.ones_like(offsets), offsets])
    return Terms(profiles.starts, profiles.items, values, np.zeros((len(profiles), 0)))


def close_means(scale: Scale, totals: Floats, fewest: int) -> State:
    """Counts and means from the sum's rows, hiding the means of under `fewest` raters."""
    counts = np.maximum(np.rint(totals[:, 0]), 0)
    sums = totals[:, 1] * power_of_two(scale.span) + counts * scale.middle
    return {"counts": counts, "means": Averages.from_totals(scale, counts, sums, fewest).means}
