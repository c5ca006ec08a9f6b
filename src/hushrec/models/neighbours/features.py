"""Features: the numbers that one rating puts into an inner product.

An item that is not rated has the value 0 for every feature.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from hushrec.data.profiles import Floats, Positions
from hushrec.data.scale import Scale
from hushrec.errors import InputError

MOST_LEVELS = 101


@dataclass(frozen=True, eq=False)
class Feature:
    """A function of each rating, or centred rating, whose size never exceeds `bound`.

    `grain` is a power of two that divides all of its values, if there is one.
    """

    of: Callable[[Floats], Floats]
    bound: float
    grain: float | None = None


RATED = Feature(np.ones_like, 1.0, 1.0)


def power(exponent: int, reach: float, origin: float = 0.0, factor: float = 1.0) -> Feature:
    """factor × (v − origin)^exponent, for v within `reach` of `origin`."""
    return Feature(lambda v: factor * (v - origin) ** exponent, abs(factor) * reach**exponent)


@dataclass(frozen=True)
class Levels:
    """`count` evenly spaced votes across a scale. A rating counts as the nearest vote."""

    scale: Scale
    count: int

    @classmethod
    def of(cls, scale: Scale, method: str) -> Self:
        """The steps of a scale, for a method that cannot do without them."""
        if (count := cls._steps(scale)) > MOST_LEVELS:
            raise InputError(
                f"{method} counts equal votes, so it needs a scale of at most {MOST_LEVELS} "
                f"steps; round the ratings on the scale {scale}, or choose another method"
            )
        return cls(scale, int(count))

    @classmethod
    def near(cls, scale: Scale) -> Self:
        """The steps of a scale or, if it has none or too many, the finest grid allowed."""
        return cls(scale, int(min(cls._steps(scale), MOST_LEVELS)))

    @staticmethod
    def _steps(scale: Scale) -> float:
        return math.inf if scale.step is None else float(np.rint(scale.span / scale.step)) + 1

    @property
    def spacing(self) -> float:
        return self.scale.span / (self.count - 1)

    @property
    def votes(self) -> Floats:
        return np.linspace(self.scale.low, self.scale.high, self.count)

    @property
    def apart(self) -> Floats:
        """Votes × votes: how many steps lie between them."""
        steps = np.arange(self.count, dtype=np.float64)
        return np.abs(steps[:, None] - steps)

    @property
    def classes(self) -> Floats:
        """Classes × votes, 1 for a member: below the middle, on it (if any vote is), above it."""
        side = np.sign(2 * np.arange(self.count) - (self.count - 1))
        members: Floats = (np.unique(side)[:, None] == side).astype(np.float64)
        return members

    def nearest(self, ratings: Floats) -> Positions:
        return np.rint((ratings - self.scale.low) / self.spacing).astype(np.intp)

    def features(self, tables: Floats, grain: float = 1.0) -> list[Feature]:
        """One feature for each row of `tables`, which lists its value for every vote."""
        return [self._feature(table, grain) for table in tables]

    def indicators(self) -> list[Feature]:
        """For each vote, whether a rating is that vote."""
        return self.features(np.eye(self.count))

    def _feature(self, table: Floats, grain: float) -> Feature:
        return Feature(lambda v: table[self.nearest(v)], float(table.max()), grain)


def power_of_two(at_least: float) -> float:
    return 2.0 ** math.ceil(math.log2(at_least))


def ratio(top: Floats, bottom: Floats, least: float = 0.0) -> Floats:
    """top ÷ bottom; NaN unless `bottom` exceeds `least`."""
    return top / np.where(bottom > least, bottom, np.nan)
