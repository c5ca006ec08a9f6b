"""Values on any scale, play counts included, as opinions from -1 to 1."""

import numpy as np
from scipy.special import ndtri

from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.partner.tastes.meter import CHOICE, OPINION, STEPS, Meter, Reach, Steps, summed

# Fixed levels, 4% apart, for values of any size. A scale found in the data would be a leak.
_LEVELS_PER_NEPER, _FINEST, _TOP_LEVEL = 24, 1 / 64, 960
# A value counts at one level, and its customer once.
_LEVELS = Reach(2**0.5, 2**0.5)
_CLEAR_SIGMAS = 4
# Purchases are nearly all 1, and tell what was chosen but not what was liked.
_COMMONEST_SHARE = 0.85

# In deviations of all values. Most opinions end up at ±1, where noise hurts them least.
_FULL_OPINION = 0.65
# The variance of opinions between customers, and within one.
_BETWEEN, _WITHIN = 0.12, 0.45


def levels_of(values: Floats) -> Positions:
    levels = np.rint(_LEVELS_PER_NEPER * np.arcsinh(values / _FINEST))
    return np.asarray(np.clip(levels, -_TOP_LEVEL, _TOP_LEVEL) + _TOP_LEVEL, np.intp)


def survey(profiles: Profiles, meter: Meter, share: float) -> tuple[Floats, float]:
    """Each level's normal score, all zero if values hardly differ; and how many have any."""
    counts = np.bincount(levels_of(profiles.values), minlength=2 * _TOP_LEVEL + 1)
    exact = np.append(counts, np.count_nonzero(profiles.counts)).astype(np.int64)
    *found, customers = meter.noisy(exact * STEPS, _LEVELS, share) / STEPS
    clear = np.where(np.greater(found, _CLEAR_SIGMAS * meter.deviation(_LEVELS, share)), found, 0)
    if clear.max() >= _COMMONEST_SHARE * clear.sum():
        return np.zeros(len(clear)), max(customers, 1)
    ranks = (np.cumsum(clear) - clear / 2) / clear.sum()
    return ndtri(np.clip(ranks, 0.01, 0.99)), max(customers, 1)


def opinions_of(surprises: Floats) -> Floats:
    """From how far each score lies above what was expected."""
    return np.asarray(np.clip(surprises / _FULL_OPINION, -1, 1))


def counted(rows: Positions, count: int, meter: Meter, share: float) -> Steps:
    """How many values each row has."""
    return meter.noisy(summed(np.ones((len(rows), 1)), rows, count), CHOICE, share)


def centred(
    profiles: Profiles, surprises: Floats, counts: Floats, meter: Meter, share: float
) -> tuple[Steps, Floats]:
    """Each customer's noisy sum of opinions, and the opinions without the leaning that it shows.

    Otherwise a generous customer would seem to like whatever kind of item they chose.
    """
    exact = summed(opinions_of(surprises)[:, None], profiles.owners, len(profiles))
    sums, counts = meter.noisy(exact, OPINION, share), np.maximum(counts, 1)
    doubt = (_WITHIN + meter.deviation(OPINION, share) ** 2 / counts) / _BETWEEN
    leanings = sums[:, 0] / STEPS / (counts + doubt)
    return sums, opinions_of(surprises - 1.15 * leanings[profiles.owners])
