"""Gaussian noise from the operating system's randomness.

A sample is round(σ · Z) for a normal Z, found by inverting Z's distribution at a uniform number
of 255 bits. It differs from the ideal in two ways, which `docs/reference/privacy.md` adds up: it
is cut off at `LARGEST_SIGMAS`, and each boundary between two whole numbers moves by less than
2⁻²⁵⁰ in probability. Floating point adds nothing, since it settles only the clear cases.
"""

import math
import os

import numpy as np
from numpy.typing import NDArray

from hushrec.errors import InputError

LARGEST_SIGMAS = 15

_MAX_DEVIATION = 2**36
_FIRST_BITS = 63
_FURTHER_BITS = 192
# In deviations. SciPy's inverse is about a hundred times better than this, at worst.
_FLOAT_ERROR = 2.0**-40


def rounded_gaussian(deviation: float, count: int) -> NDArray[np.int64]:
    """Normal samples, rounded to whole numbers, of at most ⌈`LARGEST_SIGMAS` · deviation⌉.

    Adding them to whole numbers equals rounding the output of the Gaussian mechanism, so its
    guarantee holds. The sampler never sees those numbers, so its time cannot depend on them.
    """
    if not deviation:
        return np.zeros(count, np.int64)
    if deviation > _MAX_DEVIATION:
        raise InputError("the noise would exceed 2^36 grid steps; raise epsilon")
    from scipy.special import ndtri

    words = np.frombuffer(os.urandom(8 * count), np.int64)
    first = words & (2**_FIRST_BITS - 1)
    middle = first + 0.5
    size = -deviation * ndtri(middle / 2.0 ** (_FIRST_BITS + 1))
    rounded = np.rint(size)
    # The bits not yet drawn move Z by under 2 / first: Mills's ratio is at most 1.26.
    doubt = deviation * (_FLOAT_ERROR + 2 / middle)
    for place in np.flatnonzero((np.abs(size - rounded) + doubt >= 0.5) | (first == 0)):
        rounded[place] = _exact_size(deviation, int(first[place]))
    samples: NDArray[np.int64] = np.copysign(rounded, words).astype(np.int64)
    return samples


def _exact_size(deviation: float, first: int) -> int:
    """Draw the remaining bits, and compare with the nearest boundary in high precision."""
    import gmpy2
    from scipy.special import ndtri

    drawn = first << _FURTHER_BITS | int.from_bytes(os.urandom(_FURTHER_BITS // 8))
    with gmpy2.context(precision=320):
        tail = (gmpy2.mpfr(drawn) + 0.5) / 2 ** (_FIRST_BITS + _FURTHER_BITS)
        below = math.floor(-deviation * ndtri(float(tail) / 2))
        beyond = tail < gmpy2.erfc((below + 0.5) / (gmpy2.sqrt(2) * float(deviation)))
    return min(below + bool(beyond), math.ceil(LARGEST_SIGMAS * deviation))
