"""The one way in which A's values reach anything that `tastes` releases: as noisy sums."""

from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from hushrec.crypto.noise import rounded_gaussian
from hushrec.data.profiles import Floats

Steps = NDArray[np.int64]

STEPS = 2**20
"""Grid steps in a length of 1."""


class Reach(NamedTuple):
    """How far one value can move some sums, by being added or removed, and by being changed."""

    added: float
    changed: float


CHOICE = Reach(1, 0)
"""Of sums of one short vector for each value, which does not depend on the value's size."""
OPINION = Reach(1, 2)
"""Of sums of such vectors times opinions from -1 to 1."""


class PrivacyCost(msgspec.Struct, frozen=True, array_like=True):
    """μ² for each kind of neighbouring data. A pair of neighbours is only ever of one kind."""

    added: float = 0.0
    changed: float = 0.0

    def __add__(self, other: Self) -> Self:
        return type(self)(self.added + other.added, self.changed + other.changed)

    def __mul__(self, factor: float) -> Self:
        return type(self)(self.added * factor, self.changed * factor)

    @property
    def largest(self) -> float:
        return max(self.added, self.changed)


class Meter:
    """Adds noise, and adds up in `spent` the shares of μ² that it has used."""

    def __init__(self, mu: float) -> None:
        self.mu, self.spent = mu, PrivacyCost()

    def deviation(self, reach: Reach, share: float) -> float:
        return float(max(reach) / (self.mu * share**0.5))

    def noisy(self, sums: Steps, reach: Reach, share: float) -> Steps:
        self.spent += PrivacyCost(reach.added**2, reach.changed**2) * (share / max(reach) ** 2)
        noise = rounded_gaussian(STEPS * self.deviation(reach, share), sums.size)
        return sums + noise.reshape(sums.shape)


def clipped(vectors: Floats) -> Floats:
    """Rows cut back to a length of 1."""
    lengths = np.sqrt(np.einsum("nk,nk->n", vectors, vectors))
    return np.asarray(vectors / np.maximum(lengths, 1)[:, None])


def summed(vectors: Floats, rows: NDArray[np.signedinteger], count: int) -> Steps:
    """Each vector clipped, cut toward zero on the grid and added to its row, exactly.

    Privacy rests on this.
    """
    from scipy.sparse import csc_array

    finite = np.nan_to_num(vectors, nan=0, posinf=0, neginf=0)
    steps = (clipped(finite) * (STEPS - 1)).astype(np.int64)
    terms = np.ones(len(rows), np.int64), rows, np.arange(len(rows) + 1)
    return np.asarray(csc_array(terms, (count, len(rows))) @ steps)
