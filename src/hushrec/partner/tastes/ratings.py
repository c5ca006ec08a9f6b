"""Ratings at B: its own factor model, informed by the features z of A's summaries.

taste ~ Normal(z · weights, spread)          fitted by EM
rating = mean + row[item] · [taste, 1, z]    refitted, under a prior that all items share
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.models.factors.model import FactorModel
from hushrec.models.factors.tastes import on_scale, scale_of, standard

_TASTE_ROUNDS, _ITEM_ROUNDS = 14, 14
_MOST_CUSTOMERS, _MOST_ITEMS = 20_000, 4_000
# As if so many more customers had the standard prior, and no link to their summaries.
_PRIOR_CUSTOMERS = 4
# The loadings were fitted to these same ratings, so tastes look more spread than they are.
_TEMPER = 0.95
# B's own rows were fitted to all its customers, and keep the rest of the weight.
_REFITTED = 0.7


@dataclass(frozen=True, eq=False)
class Informed:
    """`rows` ends in one for the item -1."""

    alone: FactorModel
    weights: Floats
    spread: Floats
    rows: Floats

    @classmethod
    def fit(cls, alone: FactorModel, profiles: Profiles, features: Floats) -> Self:
        """From the shared customers' ratings at B, and their features."""
        factors, raters = alone.factors, np.flatnonzero(profiles.counts)
        raters = raters[:: 1 + len(raters) // _MOST_CUSTOMERS]
        profiles, features = profiles.take(raters), features[raters]
        effects = np.zeros((len(factors.design), features.shape[1]))
        rows = np.column_stack([factors.design, np.append(factors.biases, 0), effects])
        rows[-1, 0] = factors.offset
        evidence = _taste_evidence(alone, rows, profiles, features)
        weights, spread, tastes, doubts = _prior(*evidence, features)
        counts = np.bincount(profiles.items, minlength=profiles.item_count)
        items = np.argsort(-counts, kind="stable")[: min(_MOST_ITEMS, np.count_nonzero(counts))]
        # The prior's covariance takes more items than a row has numbers.
        if len(items) > 2 * rows.shape[1]:
            sides = np.column_stack([tastes, np.ones(len(tastes)), features])
            evidence = _item_evidence(alone, profiles.transposed().take(items), sides, doubts)
            refitted = _refitted(rows[items], counts[items], *evidence)
            rows[items] += _REFITTED * (refitted - rows[items])
        return cls(alone, weights, spread, rows)

    def estimates(
        self, profiles: Profiles, features: Floats, people: Positions, items: Positions
    ) -> Floats:
        """The rating of `items[n]` by `profiles[people[n]]`."""
        evidence = _taste_evidence(self.alone, self.rows, profiles, features)
        tastes = _posterior(*evidence, features @ self.weights, self.spread)[0]
        sides = np.column_stack([tastes, np.ones(len(tastes)), features])
        expected = self.alone.factors.mean + np.einsum("nk,nk->n", sides[people], self.rows[items])
        return on_scale(scale_of(self.alone.figures), expected)


def _taste_evidence(
    alone: FactorModel, rows: Floats, profiles: Profiles, features: Floats
) -> tuple[Floats, Floats]:
    """What each person's ratings add to the precision of their taste, and to precision × mean."""
    factors, width = alone.factors, alone.factors.design.shape[1]
    grams, pulls = _sums(alone, profiles, rows[:-1], width)
    loadings = np.arange(1, width)
    grams[:, loadings, loadings] += (
        profiles.matrix(np.ones(len(profiles.items))) @ factors.variances
    )
    known = np.column_stack([np.ones(len(features)), features])
    pulls -= np.einsum("ntk,nk->nt", grams[:, :, width:], known)
    return grams[:, :, :width] / factors.error, pulls / factors.error


def _item_evidence(
    alone: FactorModel, by_item: Profiles, sides: Floats, doubts: Floats
) -> tuple[Floats, Floats]:
    """The same for each item's row. `doubts` are the covariances of the first of the `sides`."""
    (grams, pulls), width = _sums(alone, by_item, sides, sides.shape[1]), doubts.shape[1]
    added = by_item.matrix(np.ones(len(by_item.items))) @ doubts.reshape(-1, width**2)
    grams[:, :width, :width] += added.reshape(-1, width, width)
    return grams / alone.factors.error, pulls / alone.factors.error


def _sums(
    alone: FactorModel, profiles: Profiles, sides: Floats, width: int
) -> tuple[Floats, Floats]:
    """Σ side sideᵀ and Σ side × rating over each profile, in their first `width` rows."""
    rated = profiles.matrix(np.ones(len(profiles.items)))
    grams = np.stack([rated @ (sides * column[:, None]) for column in sides.T[:width]], axis=1)
    deviations = standard(scale_of(alone.figures), profiles.values) - alone.factors.mean
    return grams, profiles.matrix(deviations) @ sides[:, :width]


def _posterior(
    precisions: Floats, pulls: Floats, centres: Floats, spread: Floats
) -> tuple[Floats, Floats]:
    prior = np.linalg.inv(spread)
    covariances = np.linalg.inv(precisions + prior)
    return (covariances @ (pulls + centres @ prior)[..., None])[..., 0], covariances


def _prior(
    precisions: Floats, pulls: Floats, features: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """The weights, the spread, and the tastes with their covariances."""
    identity = np.eye(pulls.shape[1])
    weights: Floats = np.zeros((features.shape[1], len(identity)))
    spread: Floats = identity
    gram = features.T @ features + _PRIOR_CUSTOMERS * np.eye(features.shape[1])
    for _ in range(_TASTE_ROUNDS):
        tastes, covariances = _posterior(precisions, pulls, features @ weights, spread)
        weights = np.linalg.solve(gram, features.T @ tastes)
        rest = tastes - features @ weights
        scatter = _TEMPER * (rest.T @ rest + covariances.sum(0)) + _PRIOR_CUSTOMERS * identity
        spread = scatter / (len(rest) + _PRIOR_CUSTOMERS)
    return weights, spread, *_posterior(precisions, pulls, features @ weights, spread)


def _refitted(rows: Floats, counts: Positions, precisions: Floats, pulls: Floats) -> Floats:
    """EM for the items' rows and their prior, whose mean goes with popularity."""
    shares = counts / counts.sum()
    popularity = np.column_stack([np.ones(len(rows)), np.log(counts + 3)])
    projection = np.linalg.pinv(popularity.T * shares @ popularity) @ (popularity.T * shares)
    spread = np.cov(rows.T, aweights=shares) + 1e-3 * np.eye(rows.shape[1])
    for _ in range(_ITEM_ROUNDS):
        centres = popularity @ (projection @ rows)
        rows, covariances = _posterior(precisions, pulls, centres, spread)
        spread = (rows - centres).T * shares @ (rows - centres) + np.tensordot(
            shares, covariances, 1
        )
    return rows
