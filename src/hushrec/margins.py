"""Is one method better than another on the same people, or could chance explain the difference?"""

import math
from typing import Literal, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

Verdict = Literal["gain", "no gain", "loss"]

FEWEST_PEOPLE = 20
"""With fewer people who tell two methods apart, an estimated margin cannot be trusted."""

_DOUBT = 0.05


class Gain(msgspec.Struct, frozen=True):
    """By how much a method is better than its rival, give or take `margin` at 95% confidence.

    People are the independent units. `margin` is None if too few of them tell the two apart.
    Where several `comparisons` are read together, the confidence covers them all.
    """

    value: float
    margin: float | None

    @classmethod
    def in_mean(
        cls,
        ours: ArrayLike,
        theirs: ArrayLike,
        comparisons: int = 1,
        *,
        people: ArrayLike | None = None,
    ) -> Self:
        """From figures of which more is better: one for each person, or each with its person."""
        gains = np.subtract(ours, theirs, dtype=np.float64)
        if people is None:
            return cls._of(gains, np.ones(len(gains)), comparisons)
        which = np.unique(people, return_inverse=True)[1]
        return cls._of(np.bincount(which, gains), np.bincount(which), comparisons)

    @classmethod
    def in_rmse(
        cls, ours: ArrayLike, theirs: ArrayLike, people: ArrayLike, comparisons: int = 1
    ) -> Self:
        """The fall in RMSE, from each test row's two misses and its person."""
        own, rival = np.square(ours, dtype=np.float64), np.square(theirs, dtype=np.float64)
        if not (own.any() or rival.any()):
            return cls(0.0, None)
        which = np.unique(people, return_inverse=True)[1]
        # a − b = (a² − b²) / (a + b), and a difference of squares adds up over people.
        gains = np.bincount(which, rival - own) / (math.sqrt(own.mean()) + math.sqrt(rival.mean()))
        return cls._of(gains, np.bincount(which), comparisons)

    @classmethod
    def _of(cls, gains: ArrayLike, weights: ArrayLike, comparisons: int) -> Self:
        from scipy.special import stdtrit

        totals, sizes = np.asarray(gains), np.asarray(weights)
        value = float(totals.sum() / max(sizes.sum(), 1))
        if (telling := int(np.count_nonzero(totals))) < FEWEST_PEOPLE:
            return cls(value, None)
        error = math.sqrt(len(totals)) * (totals - value * sizes).std(ddof=1) / sizes.sum()
        return cls(value, float(error * stdtrit(telling - 1, 1 - _DOUBT / 2 / comparisons)))

    @property
    def verdict(self) -> Verdict:
        if self.margin is None or abs(self.value) <= self.margin:
            return "no gain"
        return "gain" if self.value > 0 else "loss"

    def __str__(self) -> str:
        margin = "(too few for a margin)" if self.margin is None else f"± {self.margin:.4f}"
        return f"{self.value:+.4f} {margin}"
