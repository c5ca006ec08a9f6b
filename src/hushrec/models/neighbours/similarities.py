"""Similarities as data: features, a few inner products between them, and a closing formula.

Plain, online and encrypted code differ only in how they obtain the inner products. All measures
are symmetric and serve between users and between items. Sums run over the overlap J, and the
equation numbers are those of van Duijnhoven (2003).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hushrec.data.profiles import Floats
from hushrec.data.scale import Scale
from hushrec.models.neighbours.features import RATED, Feature, Levels, power, ratio

# Sizes below this, relative to 1, are rounding errors of a sum that is really 0.
_ROUNDING = 1e-9
# Majority weights grow exponentially; e^600 leaves a float room to add them up.
_LARGEST_EXPONENT = 600.0


class InnerProduct:
    """Σ over J, and over some pairs of features, of left(one's rating) × right(the other's)."""

    def __init__(self, *pairs: tuple[Feature, Feature]) -> None:
        self.pairs = pairs

    @property
    def bound(self) -> float:
        """The most that one member of J can add."""
        return sum(left.bound * right.bound for left, right in self.pairs)

    @property
    def grain(self) -> float | None:
        """A power of two that divides every term, if there is one."""
        return min((left.grain or 0) * (right.grain or 0) for left, right in self.pairs) or None


OVERLAP = InnerProduct((RATED, RATED))


@dataclass(frozen=True, eq=False)
class Similarity:
    """`close` turns the values of `sums`, stacked on axis 0, into similarities; NaN is none.

    The first sum is always |J|. No similarity is larger in size than `limit`. With `centring`,
    the features take ratings less a mean: the compared profile's `own`, or that of the `other`
    axis (the user's mean when items are compared). A neighbour 2^`octaves` times fainter than
    the strongest counts as none, so that all weights fit one fixed-point number.
    """

    sums: tuple[InnerProduct, ...]
    close: Callable[[Floats], Floats]
    limit: float = 1.0
    centring: Literal["own", "other"] | None = None
    octaves: int = 20

    @property
    def left(self) -> list[Feature]:
        """The distinct features of the first profile: what an asker has to encrypt."""
        return list(dict.fromkeys(left for each in self.sums for left, _ in each.pairs))

    @property
    def right(self) -> list[Feature]:
        return list(dict.fromkeys(right for each in self.sums for _, right in each.pairs))


def pearson(scale: Scale) -> Similarity:
    """Σ w_x w_y / √(Σ w_x² Σ w_y²), with w a rating less its profile's mean (2.1)."""
    return _correlation(scale.span, 0.0, "own")


def adjusted_cosine(scale: Scale) -> Similarity:
    """Pearson's formula, centred along the other axis (2.18)."""
    return _correlation(scale.span, 0.0, "other")


def constrained_pearson(scale: Scale, centre: float) -> Similarity:
    """Pearson's formula with w = v − centre (2.5). A centre of 0 gives the cosine."""
    return _correlation(max(scale.high - centre, centre - scale.low), centre, None)


def _correlation(
    reach: float, origin: float, centring: Literal["own", "other"] | None
) -> Similarity:
    value, square = power(1, reach, origin), power(2, reach, origin)

    def close(sums: Floats) -> Floats:
        _, product, first, second = sums
        varied = np.minimum(first, second) > _ROUNDING * reach**2
        return _snapped(product / np.sqrt(np.where(varied, first * second, np.nan)), 1.0)

    products = (value, value), (square, RATED), (RATED, square)
    return Similarity((OVERLAP, *map(InnerProduct, products)), close, centring=centring)


def manhattan(scale: Scale) -> Similarity:
    """Half the scale's span, less the mean of |v_x − v_y| (2.3)."""
    levels, half = Levels.near(scale), scale.span / 2
    steps = InnerProduct(*zip(levels.indicators(), levels.features(levels.apart), strict=True))

    def close(sums: Floats) -> Floats:
        return _snapped(half - levels.spacing * ratio(sums[1], sums[0]), half)

    return Similarity((OVERLAP, steps), close, half)


def mean_square_difference(scale: Scale) -> Similarity:
    """The square of half the scale's span, less the mean of (v_x − v_y)² (2.4)."""
    best = (scale.span / 2) ** 2

    def close(sums: Floats) -> Floats:
        return _snapped(best - ratio(sums[1], sums[0]), 3 * best)

    return Similarity((OVERLAP, _squared_distance(scale)), close, 3 * best)


def inverse_distance(scale: Scale) -> Similarity:
    """1 / (1 + Σ (v_x − v_y)²), from the slides of Kikuchi et al."""

    def close(sums: Floats) -> Floats:
        return np.where(sums[0] > 0, 1 / (1 + np.maximum(sums[1], 0)), np.nan)

    return Similarity((OVERLAP, _squared_distance(scale)), close, octaves=40)


def _squared_distance(scale: Scale) -> InnerProduct:
    reach, middle = scale.span / 2, scale.middle
    square = power(2, reach, middle)
    crossed = power(1, reach, middle), power(1, reach, middle, factor=-2)
    return InnerProduct((square, RATED), crossed, (RATED, square))


def majority(scale: Scale, gamma: float) -> Similarity:
    """(2 − γ)^c γ^(|J| − c), where c counts the votes that fall in the same class (2.6)."""
    levels = Levels.of(scale, "the majority similarity")
    agreed = InnerProduct(*((member, member) for member in levels.features(levels.classes)))

    def close(sums: Floats) -> Floats:
        overlap, same = sums
        exponent = same * math.log(2 - gamma) + (overlap - same) * math.log(gamma)
        weight = np.exp(np.clip(exponent, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))
        return np.where(overlap > 0, weight, np.nan)

    return Similarity((OVERLAP, agreed), close, 2 * math.exp(_LARGEST_EXPONENT), octaves=200)


def kappa(scale: Scale, weighted: bool) -> Similarity:
    """(O − H) / (1 − H): observed agreement O against chance agreement H (2.7).

    Weighted kappa counts votes one step apart as half an agreement.
    """
    levels = Levels.of(scale, "kappa")
    credit = (levels.apart == 0) + (levels.apart == 1) * (0.5 if weighted else 0.0)
    votes = levels.indicators()
    observed = InnerProduct(*zip(votes, levels.features(credit, grain=0.5), strict=True))
    # Each side's count of the last vote follows from the overlap.
    firsts = [InnerProduct((vote, RATED)) for vote in votes[:-1]]
    seconds = [InnerProduct((RATED, vote)) for vote in votes[:-1]]
    last = credit[-1, :-1] - credit[-1, -1]
    reduced = credit[:-1, :-1] - credit[-1, -1] - last - last[:, None]

    def close(sums: Floats) -> Floats:
        overlap, agreed = sums[:2]
        first, second = np.split(sums[2:], 2)
        # |J|² H, which is exact because it is made of halves.
        chance = np.einsum("v...,v...->...", first, np.tensordot(reduced, second, 1))
        chance += overlap * (overlap + np.tensordot(np.tile(last, 2), sums[2:], 1))
        return ratio(overlap * agreed - chance, overlap**2 - chance)

    return Similarity((OVERLAP, observed, *firsts, *seconds), close)


def _snapped(similarities: Floats, limit: float) -> Floats:
    """Without rounding errors around 0, where a lone neighbour would turn them into a verdict."""
    np.clip(similarities, -limit, limit, out=similarities)
    similarities *= np.abs(similarities) > 1e-6 * limit
    return similarities
