"""The mathematics of the slides (Kikuchi et al.), in the clear.

    prediction = Σ s_v r_v / Σ s_v,   s_v = 1 / (1 + d_v)

The sums run over the item's raters v, and d_v is the squared distance to v on the items that
both rated. Someone with no such item has no weight.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushrec.data.profiles import Floats, Positions
from hushrec.partner.company import Company

_STEP = 0.8  # of the trapezoid rule in ln t, for a relative error under 1e-4
_LARGEST_NODE = 14.0
_SMALLEST_NODE = 0.01  # over the largest 1 + d


class Distances(NamedTuple):
    """From one customer to others. `overlap` marks those with an item in common."""

    squares: Floats
    overlap: NDArray[np.bool_]

    @property
    def similarities(self) -> Floats:
        return self.overlap / (1 + self.squares)

    def of(self, people: Positions) -> "Distances":
        """Person -1 is a stranger."""
        known = people >= 0
        return Distances(self.squares[people] * known, self.overlap[people] & known)

    def joined(self, other: "Distances") -> "Distances":
        return Distances(self.squares + other.squares, self.overlap | other.overlap)


def distances(company: Company, person: int) -> Distances:
    own, count = company.profiles.take([person]), len(company.profiles)
    raters = company.by_item.take(own.items)
    gaps = raters.values - own.values[raters.owners]
    overlap = np.bincount(raters.items, minlength=count) > 0
    overlap[person] = False
    return Distances(np.bincount(raters.items, gaps**2, count).astype(np.float64), overlap)


def normalised(similarities: Floats) -> Floats:
    return similarities / (similarities.sum() or 1)


def nearest(similarities: Floats, count: int) -> Positions:
    """The `count` most similar, in rising position, so that the order does not rank them."""
    best = np.argsort(-similarities, kind="stable")[:count]
    return np.sort(best[similarities[best] > 0])


def sums(company: Company, weights: Floats, items: Positions) -> Floats:
    """Σ s·r and Σ s for each item, given a weight s for each of the company's customers."""
    raters = company.by_item.take(items)
    each = weights[raters.items]
    return np.array([raters.totals(each * raters.values), raters.totals(each)])


def means(totals: Floats) -> Floats:
    """The predictions that `sums` stand for; NaN where no rater has weight."""
    ratios: Floats = totals[0] / np.where(totals[1] > 0, totals[1], np.nan)
    return ratios


def combined(at_a: Floats, at_b: Floats, share_of_a: float) -> Floats:
    """w_A·p_A + w_B·p_B, or whichever of the two exists."""
    both = share_of_a * at_a + (1 - share_of_a) * at_b
    return np.where(np.isnan(at_a), at_b, np.where(np.isnan(at_b), at_a, both))


class Quadrature:
    """The joined similarity as an inner product of A's `left` and B's `right`.

    1/(a + b) = ∫ e^(−ta) e^(−tb) dt, by the trapezoid rule in ln t. One node stands for all the
    smaller ones. A last term serves people with no overlap at B, whose similarity is A's alone.
    """

    def __init__(self, largest: float) -> None:
        count = math.ceil(math.log(_LARGEST_NODE * largest / _SMALLEST_NODE) / _STEP)
        nodes = _LARGEST_NODE * np.exp(-_STEP * np.arange(count + 1))
        self._nodes = np.append(nodes[:-1], nodes[-1] / (1 + math.exp(-_STEP)))
        self._weights = _STEP * np.append(nodes[:-1], nodes[-1] / (1 - math.exp(-_STEP)))
        self.terms = len(nodes) + 1
        self.fraction_bits = max(32, int(largest).bit_length() + 17)

    def left(self, at_a: Distances) -> Floats:
        terms = self._weights * np.exp(-np.outer(1 + at_a.squares, self._nodes))
        return np.column_stack([terms, at_a.similarities])

    def right(self, at_b: Distances) -> Floats:
        terms = np.exp(-np.outer(at_b.squares, self._nodes)) * at_b.overlap[:, None]
        return np.column_stack([terms, ~at_b.overlap])


@lru_cache(maxsize=4)
def quadrature(span: float, items: int) -> Quadrature:
    """The rule for a scale and the size of the two catalogues together."""
    return Quadrature(1 + span**2 * items)
