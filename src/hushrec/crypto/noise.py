"""Gaussian noise from the operating system's randomness."""

import os

import numpy as np
from numpy.typing import NDArray


def rounded_gaussian(deviation: float, count: int) -> NDArray[np.int64]:
    """Normal samples, rounded to whole numbers.

    Adding them to whole numbers equals rounding the output of the Gaussian mechanism, so its
    guarantee holds, and no floating-point pattern shows. Each takes a sign bit and 63 bits for
    the inverse of the tail, which ends at 9.2 deviations.
    """
    if not deviation:
        return np.zeros(count, np.int64)
    from scipy.special import ndtri

    bits = np.frombuffer(os.urandom(8 * count), np.uint64)
    size = ndtri(((bits >> 1) + 0.5) / 2.0**64)
    samples: NDArray[np.int64] = np.rint(deviation * np.where(bits & 1, size, -size)).astype(
        np.int64
    )
    return samples
