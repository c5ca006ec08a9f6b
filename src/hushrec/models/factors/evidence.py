"""Estimates from noisy, repeated measurements: what the server of `factors` is built from."""

from typing import NamedTuple

import numpy as np

from hushrec.data.profiles import Floats
from hushrec.models.catalogue.tags import Sparse, explained

UNKNOWN = 1e6
"""The variance of a number that has not been measured."""

_TINY = 1e-12
_GRID = np.geomspace(0.01, 12, 28)  # the sizes that a faint count may have, in noise deviations
_GUESS_WEIGHT = 20  # as many well-measured items as the guessed prior variance counts for
_LEAST_OF_GUESS = 0.15  # a factor whose prior variance reached zero could never grow again
_PASSES = 4
_RIDGE = 4  # a feature's coefficient is expected to have the guessed variance over this
_TAG_RIDGE, _GUESSED_TAGS = 8.0, 2  # likewise a tag's effect: a guess that counts for so many tags
_MOST_MEMBERS = 10  # items that share a tag are alike in more than tags, so their mean stays unsure


def blend(
    values: Floats, variances: Floats, stale: Floats | float, fresh: Floats, noise: Floats | float
) -> tuple[Floats, Floats]:
    """Average `fresh` measurements of variance `noise` into `values`; also the new variances.

    The old values weigh as if their variances were greater by `stale`.
    """
    old = variances + stale + _TINY
    gain = old / (old + noise)
    return values + gain * (fresh - values), (1 - gain) ** 2 * variances + gain**2 * noise


def ratio(top: Floats | float, bottom: float, noise: float, guess: Floats | float) -> Floats:
    """top / bottom, giving way to `guess` where `bottom` is lost in its noise."""
    doubt = (4 * noise) ** 2 + _TINY
    return np.asarray((top * bottom + guess * doubt) / (bottom**2 + doubt))


def denoised(counts: Floats, variances: Floats) -> Floats:
    """The posterior means of noisy counts, under the prior that makes them most likely.

    Cutting at zero instead would credit every unrated item of a long tail with some raters.
    """
    deviations = np.sqrt(variances) + _TINY
    grid = _GRID * deviations.min()
    faint = counts < 0.75 * grid[-1]
    means = counts.copy()
    if faint.any():
        distances = ((counts[faint, None] - grid) / deviations[faint, None]) ** 2
        likelihoods = np.exp(-np.minimum(distances, 200) / 2)
        sample = likelihoods[:: 1 + len(likelihoods) // 20_000]
        prior = _GRID**-0.5
        for _ in range(30):
            prior *= (1 / (sample @ prior)) @ sample / len(sample)
        means[faint] = likelihoods @ (prior * grid) / (likelihoods @ prior)
    return means


class Shrunk(NamedTuple):
    means: Floats
    kept: Floats
    """The weight that each mean kept of its measurement."""
    coefficients: Floats
    tag_effects: Floats


def shrunk(
    values: Floats, variances: Floats, features: Floats, guess: float, tags: Sparse, members: Floats
) -> Shrunk:
    """Empirical Bayes for each column of rows × columns `values`, measured with `variances`.

    A column's prior is normal around a linear function of `features` and of `tags`. Its
    coefficients are fitted, and so are the variances: of the tags' effects, and of one item,
    starting from `guess`. A row is the mean of `members` items.
    """
    width, count = features.shape[1], values.shape[1]
    products = (features[:, :, None] * features[:, None]).reshape(len(features), -1)
    spread, ridge = np.full(count, guess), _TAG_RIDGE
    effects: Floats = np.zeros((tags.shape[1], count))
    by_tags = np.zeros_like(values)
    part = 1 / np.minimum(members, _MOST_MEMBERS)[:, None]
    for _ in range(_PASSES):
        weights = 1 / (part * spread + variances)
        normal = (weights.T @ products).reshape(-1, width, width) + np.eye(width) * (_RIDGE / guess)
        pulls = (weights * (values - by_tags)).T @ features
        coefficients = np.linalg.solve(normal, pulls[..., None])[..., 0]
        misses = values - features @ coefficients.T
        if tags.nnz:
            effects, ridge = _tag_effects(
                tags, (weights * spread).mean(axis=1), misses, spread, ridge
            )
            by_tags = np.asarray(tags @ effects)
            misses -= by_tags
        trust = (spread * weights) ** 2 * (part == 1)
        excess = (trust * (misses**2 - variances)).sum(0) + _GUESS_WEIGHT * guess
        spread = np.maximum(excess / (trust.sum(0) + _GUESS_WEIGHT), _LEAST_OF_GUESS * guess)
    kept = part * spread / (part * spread + variances)
    return Shrunk(values - (1 - kept) * misses, kept, coefficients, effects)


def _tag_effects(
    tags: Sparse, weights: Floats, misses: Floats, spread: Floats, ridge: float
) -> tuple[Floats, float]:
    """A ridge regression, and a better ridge: an item's variance over a tag's (MacKay, 1992)."""
    effects = explained(tags, weights, misses, ridge)
    information = (tags * tags).T @ weights
    determined = (information / (information + ridge)).sum()
    size = (effects**2 / spread).sum(0).mean()
    return effects, float((determined + _GUESSED_TAGS) / (size + _GUESSED_TAGS / _TAG_RIDGE))
