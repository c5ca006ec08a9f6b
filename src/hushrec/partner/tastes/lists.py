"""Lists at B: how much more or less than others a customer with some summary chooses each item."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.cluster.vq import vq
from scipy.special import softmax

from hushrec.data.profiles import Floats, Profiles
from hushrec.partner.tastes.features import Features

_MOST_CUSTOMERS = 200_000
_MOST_GROUPS, _CUSTOMERS_PER_GROUP, _GROUPING_ROUNDS = 80, 20, 8
_GROUP_WEIGHT = 0.5
_RIDGE_PER_CUSTOMER, _RIDGE = 0.1, 50
# Scores are compared by their spread among this many of the best.
_BEST = 100


@dataclass(frozen=True, eq=False)
class Appeal:
    """A ridge regression of who chose what on the features, and on groups of like summaries.

    The groups catch what is not linear: most people with few values have none of most tastes.
    """

    centres: Floats
    width: float
    offsets: Floats
    scales: Floats
    slopes: Floats
    popularity: Floats

    @classmethod
    def fit(cls, profiles: Profiles, features: Features, rng: np.random.Generator) -> Self:
        """From the shared customers' values at B, of which there must be some."""
        people = rng.permutation(np.flatnonzero(profiles.counts))[:_MOST_CUSTOMERS]
        profiles, features = profiles.take(people), features.take(people)
        centres, width = _groups(features.sums)
        inputs = _inputs(features, centres, width)
        offsets, scales = inputs.mean(0), np.ones(inputs.shape[1])
        scales[-len(centres) :] = _GROUP_WEIGHT / (
            (inputs - offsets)[:, -len(centres) :].std() + 1e-9
        )
        inputs = (inputs - offsets) * scales
        chosen = profiles.matrix(profiles.counts[profiles.owners] ** -0.5)
        ridge = (_RIDGE_PER_CUSTOMER * len(people) + _RIDGE) * np.eye(len(scales))
        slopes = np.linalg.solve(inputs.T @ inputs + ridge, (chosen.T @ inputs).T)
        popularity = chosen.sum(0) / len(people)
        return cls(centres, width, offsets, scales, slopes.astype(np.float32), popularity)

    def lifts(self, own: Floats, profiles: Profiles, features: Features) -> Floats:
        """What to add to B's `own` scores of these people, on their scale. It is 0 on average."""
        inputs = (_inputs(features, self.centres, self.width) - self.offsets) * self.scales
        lifts, popularity = inputs.astype(np.float32) @ self.slopes, self.popularity[None]
        # Without values at B, a customer's own scores are the popularity that the lifts are for.
        known, spreads = profiles.counts > 0, np.repeat(_spread(popularity), len(own))
        spreads[known] = _spread(lifts[known] + popularity)
        return np.asarray(lifts * (_spread(own) / spreads).astype(np.float32)[:, None])


def _groups(sums: Floats) -> tuple[Floats, float]:
    """k-means, from the first rows: the centres, and the usual squared distance to the nearest."""
    centres = sums[: min(_MOST_GROUPS, 1 + len(sums) // _CUSTOMERS_PER_GROUP)]
    for _ in range(_GROUPING_ROUNDS):
        nearest, distances = vq(sums, centres)
        centres = np.array([sums[nearest == group].mean(0) for group in np.unique(nearest)])
    return centres, float(np.median(distances)) ** 2 + 1e-9


def _inputs(features: Features, centres: Floats, width: float) -> Floats:
    nearness = (2 * features.sums @ centres.T - (centres**2).sum(1)) / width
    return np.hstack([features.means, softmax(nearness, axis=1)])


def _spread(scores: Floats) -> Floats:
    rest = max(scores.shape[1] - _BEST, 0)
    return np.asarray(np.partition(scores, rest, axis=1)[:, rest:].std(1) + 1e-12)
