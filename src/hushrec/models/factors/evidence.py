"""Estimates from noisy, repeated measurements: what the server of `factors` is built from."""

import numpy as np

from hushrec.data.profiles import Floats

UNKNOWN = 1e6
"""The variance of a number that has not been measured."""

_TINY = 1e-12
_GRID = np.geomspace(0.01, 12, 28)  # the sizes that a faint count may have, in noise deviations
_GUESS_WEIGHT = 20  # as many well-measured items as the guessed prior variance counts for
_LEAST_OF_GUESS = 0.15  # a factor whose prior variance reached zero could never grow again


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


def shrunk(
    values: Floats, variances: Floats, features: Floats, guess: float
) -> tuple[Floats, Floats, Floats]:
    """Empirical Bayes for each column of items × columns `values`, measured with `variances`.

    A column's prior is normal around a linear function of `features`. The function's
    coefficients are fitted, and so is the variance, starting from `guess`. Returns the posterior
    means, the weight that each kept of its measurement, and the coefficients.
    """
    width = features.shape[1]
    products = (features[:, :, None] * features[:, None]).reshape(len(features), -1)
    spread = np.full(values.shape[1], guess)
    for _ in range(4):
        weights = 1 / (spread + variances)
        normal = (weights.T @ products).reshape(-1, width, width) + np.eye(width) * (4 / guess)
        coefficients = np.linalg.solve(normal, ((weights * values).T @ features)[..., None])[..., 0]
        misses = values - features @ coefficients.T
        trust = (spread * weights) ** 2
        excess = (trust * (misses**2 - variances)).sum(0) + _GUESS_WEIGHT * guess
        spread = np.maximum(excess / (trust.sum(0) + _GUESS_WEIGHT), _LEAST_OF_GUESS * guess)
    kept = spread / (spread + variances)
    return values - (1 - kept) * misses, kept, coefficients
