"""What the two factor models share: lists by the chance of being tried and liked, and likeness."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hushrec.data.profiles import Floats, Profiles
from hushrec.errors import FormatError
from hushrec.models.catalogue.packing import dots
from hushrec.models.method import State

# People lean toward their past choices only in part, and a short profile says little about them.
_LEANING, _FEW_CHOICES = 0.6, 15
_RIDGE = 0.02  # of the mean variance: whitening must not blow up a direction that nobody uses
_TINY = 1e-12
# With this slope, a logistic curve is within 0.01 of the normal distribution function, and quicker.
_SLOPE = 0.85


def check_variances(arrays: State, *names: str) -> None:
    if arrays["error"] <= 0 or any((arrays[name] < 0).any() for name in names):
        raise FormatError("malformed model: it has an impossible variance; fetch it again")


def cosines(loadings: Floats, own: Floats) -> Floats:
    """NaN where either has no length."""
    products = np.linalg.norm(loadings, axis=1) * np.linalg.norm(own)
    return np.asarray(loadings @ own / np.where(products > 0, products, np.nan))


def liked(margins: Floats, error: Floats) -> Floats:
    """The chance of a rating above the person's mean, where it is expected `margins` above."""
    return np.asarray((1 + np.tanh(margins * (_SLOPE / np.sqrt(error)))) / 2)


@dataclass(frozen=True, eq=False)
class Exposure:
    """Which item a person tries next: popularity, tilted toward the looks of what they chose.

    An item's looks are its numbers, made uncorrelated over all ratings by `centre` and `whitener`.
    """

    centre: Floats
    whitener: Floats
    looks: Floats
    fame: Floats

    @classmethod
    def of(cls, numbers: Floats, popularity: Floats) -> Self:
        popularity = popularity.astype(float) + _TINY
        centre = np.average(numbers, axis=0, weights=popularity)
        centred = numbers - centre
        variances, axes = np.linalg.eigh((centred.T * popularity) @ centred / popularity.sum())
        whitener = axes / np.sqrt(variances + _RIDGE * variances.mean() + _TINY)
        return cls(centre, whitener, centred @ whitener, np.log(popularity))

    def over(self, numbers: Floats, popularity: Floats) -> Self:
        """The same view of other items."""
        looks = (numbers - self.centre) @ self.whitener
        return type(self)(self.centre, self.whitener, looks, np.log(popularity + _TINY))

    def tilts(self, profiles: Profiles) -> Floats:
        """People × looks, from profiles over these items."""
        chosen = profiles.matrix(np.ones(len(profiles.items))) @ self.looks
        return np.asarray(_LEANING * chosen / (profiles.counts[:, None] + _FEW_CHOICES))

    def odds(self, tilts: Floats) -> Floats:
        """People × items: the logarithm of each chance, plus a number for each person."""
        return np.asarray(dots(tilts, self.looks) + self.fame)

    def total(self, tilts: Floats) -> Floats:
        """People × 1: that number, if these are all the items."""
        odds = self.odds(tilts)
        most = odds.max(axis=1, keepdims=True)
        return np.asarray(most + np.log(np.exp(odds - most).sum(axis=1, keepdims=True)))
