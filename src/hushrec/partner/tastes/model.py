"""B's side of `tastes`: its own factor model, informed by the features z of A's summaries.

taste ~ Normal(z · weights, spread)          fitted by EM
rating = the factor model + z · effects[item]
chance of trying an item = the factor model's × (1 + z · appeal[item])
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.data.scale import Scale
from hushrec.models.factors.model import FactorModel
from hushrec.models.factors.tastes import ItemFactors, on_scale, scale_of, standard

_ROUNDS = 20
_MOST_FITTED = 30_000
# As if so many more customers had the standard prior, and no link to their summaries.
_PRIOR_CUSTOMERS = 20
# The loadings were fitted to these same ratings, so tastes look more spread than they are.
_TEMPER = 0.95
_EFFECT_RIDGE = 550
_APPEAL_RIDGE = 100
# The appeal of an item with few raters is mostly chance.
_FEW_RATERS = 20
# With this many ratings, a customer's own choices say as much as the summary does.
_FEW_RATINGS = 20


def standardised(features: Floats) -> Floats:
    return np.asarray((features - features.mean(0)) / (features.std(0) + 1e-9))


@dataclass(frozen=True, eq=False)
class Informed:
    """`effects` and `appeal` are items × features; `effects` ends in zeros for the item -1."""

    alone: FactorModel
    weights: Floats
    spread: Floats
    effects: Floats
    appeal: Floats

    @classmethod
    def fit(cls, alone: FactorModel, profiles: Profiles, features: Floats) -> Self:
        """From the shared customers' ratings at B, and their standardised features."""
        factors, scale = alone.factors, scale_of(alone.figures)
        raters = np.flatnonzero(profiles.counts)
        raters = raters[:: 1 + len(raters) // _MOST_FITTED]
        profiles, features = profiles.take(raters), features[raters]
        weights, spread, tastes = _prior(*_evidence(factors, profiles, scale), features)
        fitted = factors.expected(tastes[profiles.owners], profiles.items)
        misses = standard(scale, profiles.values) - fitted
        effects = _effects(profiles, misses, features)
        return cls(alone, weights, spread, effects, _appeal(profiles, features))

    @property
    def scale(self) -> Scale:
        return scale_of(self.alone.figures)

    def tastes(self, profiles: Profiles, features: Floats) -> Floats:
        explained = _paired(self.effects[profiles.items], features[profiles.owners])
        rest = replace(profiles, values=profiles.values - explained * (self.scale.span / 4))
        evidence = _evidence(self.alone.factors, rest, self.scale)
        return _posterior(*evidence, features @ self.weights, self.spread)[0]

    def estimates(
        self, profiles: Profiles, features: Floats, people: Positions, items: Positions
    ) -> Floats:
        """The rating of `items[n]` by `profiles[people[n]]`."""
        expected = self.alone.factors.expected(self.tastes(profiles, features)[people], items)
        return on_scale(self.scale, expected + _paired(self.effects[items], features[people]))

    def scores(self, profiles: Profiles, features: Floats) -> Floats:
        """People × items: the chance that the item is tried and liked."""
        factors = self.alone.factors
        margins = self.tastes(profiles, features)[:, 1:] @ factors.loadings.T + factors.biases
        margins += features @ self.effects[:-1].T
        lifts = np.maximum(1 + features @ self.appeal.T, 0.2)
        trust = _FEW_RATINGS / (_FEW_RATINGS + profiles.counts[:, None])
        return np.asarray(self.alone.chances(profiles, margins) * lifts**trust)


def _paired(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("nk,nk->n", left, right))


def _evidence(factors: ItemFactors, profiles: Profiles, scale: Scale) -> tuple[Floats, Floats]:
    """What each person's ratings add to the precision of their taste, and to precision × mean."""
    means, covariances = factors.tastes(profiles, scale)
    precisions = np.linalg.inv(covariances)
    return precisions - np.eye(means.shape[1]), (precisions @ means[..., None])[..., 0]


def _posterior(
    precisions: Floats, pulls: Floats, centres: Floats, spread: Floats
) -> tuple[Floats, Floats]:
    prior = np.linalg.inv(spread)
    covariances = np.linalg.inv(precisions + prior)
    return (covariances @ (pulls + centres @ prior)[..., None])[..., 0], covariances


def _prior(precisions: Floats, pulls: Floats, features: Floats) -> tuple[Floats, Floats, Floats]:
    """The weights, the spread and the tastes."""
    identity = np.eye(pulls.shape[1])
    weights: Floats = np.zeros((features.shape[1], len(identity)))
    spread: Floats = identity
    gram = features.T @ features + _PRIOR_CUSTOMERS * np.eye(features.shape[1])
    for _ in range(_ROUNDS):
        tastes, covariances = _posterior(precisions, pulls, features @ weights, spread)
        weights = np.linalg.solve(gram, features.T @ tastes)
        rest = tastes - features @ weights
        scatter = _TEMPER * (rest.T @ rest + covariances.sum(0)) + _PRIOR_CUSTOMERS * identity
        spread = scatter / (len(rest) + _PRIOR_CUSTOMERS)
    return weights, spread, tastes


def _effects(profiles: Profiles, misses: Floats, features: Floats) -> Floats:
    """Each item's ridge regression of the misses on the features."""
    width = features.shape[1]
    squares = (features[:, :, None] * features[:, None]).reshape(len(features), width**2)
    grams = (profiles.matrix(np.ones(len(misses))).T @ squares).reshape(-1, width, width)
    pulls = profiles.matrix(misses).T @ features
    effects = np.linalg.solve(grams + _EFFECT_RIDGE * np.eye(width), pulls[..., None])[..., 0]
    return np.vstack([effects, np.zeros(width)])


def _appeal(profiles: Profiles, features: Floats) -> Floats:
    """A ridge regression of who rated what, with everybody scaled to the mean count."""
    people = max(len(profiles), 1)
    shares = profiles.matrix(len(profiles.values) / people / profiles.counts[profiles.owners])
    centred = features - features.sum(0) / people
    gram = centred.T @ centred + _APPEAL_RIDGE * np.eye(features.shape[1])
    slopes = np.linalg.solve(gram, (shares.T @ centred).T)
    return np.asarray(slopes * people / (shares.sum(0) + _FEW_RATERS)).T
