"""The first sum, which counts every item in a report of bounded size.

A small catalogue is listed by key. In a large one each item falls into three buckets, and the
recommender works out which items fill them.
"""

import math
from dataclasses import replace

import numpy as np

from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.data.traits import Keys, Traits, find
from hushrec.models.catalogue.head import merged
from hushrec.models.method import Figures, Shapes, State

_MOST_LISTED = 50_000  # their keys are 400 kB
_TAIL = 16  # room for a learner's own totals
_HASHES = 3
_PASSES = 20


def is_hashed(figures: Figures) -> bool:
    return figures.items > min(_MOST_LISTED, figures.cap - _TAIL)


def census_rows(figures: Figures) -> int:
    return _HASHES * _modulus(figures) if is_hashed(figures) else figures.items


def census_shapes(figures: Figures) -> Shapes:
    return {} if is_hashed(figures) else {"listed": (figures.items,)}


def census_state(figures: Figures, traits: Traits) -> State:
    return {} if is_hashed(figures) else {"listed": traits.keys}


def census_entries(figures: Figures, state: State, profiles: Profiles) -> Profiles:
    """On a device: its values, moved to the census's rows. Their length is left to the caller."""
    own = profiles.compacted()
    if not is_hashed(figures):
        rows = find(state["listed"], own.traits.keys)[own.items]
        return merged(own, rows, figures.items)
    rows = _buckets(figures, own.traits.keys).T[own.items].ravel()
    thrice = replace(own, starts=own.starts * _HASHES, values=own.values.repeat(_HASHES))
    return merged(thrice, rows, census_rows(figures))


def census_counts(figures: Figures, traits: Traits, sums: Floats, noise: float) -> Floats:
    """Each item's part of the `sums`, as if it had a row of its own.

    Buckets are shared out by Richardson and Lucy's iteration, so that an item which is large in
    all three of its buckets explains them, and its rare neighbours get little.
    """
    if not is_hashed(figures):
        return sums
    buckets, offset = _buckets(figures, traits.keys), 2 * noise + 1e-9 * abs(sums).max() + 1e-30
    seen = np.maximum(sums + offset, 0)
    counts = np.maximum(sums[buckets].min(axis=0), offset / 20)
    for _ in range(_PASSES):
        expected = sum(np.bincount(each, counts, len(sums)) for each in buckets)
        counts *= (seen / (expected + offset))[buckets].mean(axis=0)
    return np.asarray(counts * math.sqrt(_HASHES))


def _modulus(figures: Figures) -> int:
    """It is odd, so it shares no factor with the two numbers below it."""
    return (min(figures.cap - _TAIL, 4 * figures.items) // _HASHES - 1) | 1


def _buckets(figures: Figures, keys: Keys) -> Positions:
    size, hashes = _modulus(figures), np.arange(_HASHES)[:, None]
    return hashes * size + keys % (size - hashes)
