"""A's side of `tastes`: a few noisy numbers for each customer."""

import math
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from hushrec.crypto.noise import rounded_gaussian
from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Floats, Profiles, blocks
from hushrec.data.ratings import Ratings
from hushrec.data.scale import Scale
from hushrec.models.factors.learner import Factors
from hushrec.models.factors.model import FactorModel
from hushrec.models.factors.tastes import standard

RANK = 8
STEPS = 2**16
"""Grid steps in a vector of norm 1."""

# Most vectors end up clipped. They spend their norm on the opinion, and on which item it was.
_OPINION, _CHOICE = 1.3, 0.5
_RATINGS_PER_BLOCK = 200_000


class Basis(msgspec.Struct, frozen=True):
    """A's item model, which never leaves A. The last row stands for items that came later.

    Summaries can be compared only if they share a basis, so it is kept once one is released.
    """

    items: tuple[str, ...]
    scale: Scale
    means: np.ndarray
    directions: np.ndarray
    """Items × (1 + rank): a constant and the whitened loadings, about 1 long."""
    spread: float

    @classmethod
    def fit(cls, ratings: Ratings, seed: int | None = None) -> Self:
        rank = max(1, min(RANK, len(ratings.catalogue) // 2))
        model = Factors(rank=rank).fit(ratings, seed=seed)
        assert isinstance(model, FactorModel) and ratings.scale
        factors, profiles = model.factors, ratings.profiles
        weights = np.bincount(profiles.items, minlength=profiles.item_count) / len(ratings)
        centred = factors.loadings - weights @ factors.loadings
        strengths, axes = np.linalg.eigh(centred.T * weights @ centred)
        directions = np.zeros((len(centred) + 1, 1 + rank))
        directions[:, 0] = 1
        directions[:-1, 1:] = centred @ axes / np.sqrt(strengths + 0.01 * strengths.max() + 1e-12)
        return cls(
            ratings.catalogue.ids,
            ratings.scale,
            factors.mean + np.append(factors.biases, 0),
            directions / math.sqrt(1 + rank),
            max(float(np.sqrt(np.mean(factors.deviations(profiles, ratings.scale) ** 2))), 0.01),
        )

    def sums(self, profiles: Profiles, catalogue: Catalogue) -> NDArray[np.int64]:
        """People × 2(1 + rank), exact. One rating moves a row by at most `STEPS`."""
        rows = Catalogue(self.items).positions(catalogue)
        sums = np.zeros((len(profiles), 2 * self.directions.shape[1]), np.int64)
        for people in blocks(profiles.counts + 1, _RATINGS_PER_BLOCK):
            batch = profiles.take(people)
            items = rows[batch.items]
            residuals = (standard(self.scale, batch.values) - self.means[items]) / self.spread
            directions = self.directions[items]
            vectors = np.hstack([_OPINION * residuals[:, None] * directions, _CHOICE * directions])
            running = np.zeros((len(vectors) + 1, vectors.shape[1]), np.int64)
            np.cumsum(on_grid(vectors), axis=0, out=running[1:])
            sums[people] = np.diff(running[batch.starts], axis=0)
        return sums


def on_grid(vectors: Floats) -> NDArray[np.int64]:
    """Rows clipped to norm 1 and cut toward zero, in grid steps. Privacy rests on this."""
    finite = np.where(np.isfinite(vectors).all(axis=1, keepdims=True), vectors, 0)
    norms = np.linalg.norm(finite, axis=1, keepdims=True)
    steps: NDArray[np.int64] = (finite * ((STEPS - 1) / np.maximum(norms, 1))).astype(np.int64)
    return steps


def noisy(sums: NDArray[np.int64], mu: float) -> NDArray[np.int64]:
    """The sums with noise that makes the presence of one rating μ-GDP."""
    return sums + rounded_gaussian(STEPS / mu, sums.size).reshape(sums.shape)


def features_of(summaries: NDArray[np.int64]) -> Floats:
    """What B makes of summaries: damped means over the noisy count, and that count itself."""
    half = summaries.shape[1] // 2
    sums = summaries * (math.sqrt(half) / STEPS)
    opinions, choices = sums[:, :half] / _OPINION, sums[:, half:] / _CHOICE
    counts = np.maximum(choices[:, :1], 0)
    bias = opinions[:, :1] / (counts + 8)
    # A generous rater seems to like whatever kind of item they chose.
    likes = opinions[:, 1:] - bias * choices[:, 1:]
    return np.hstack(
        [bias, likes / (counts + 20), choices[:, 1:] / (counts + 15), np.log(counts + 5)]
    )
