"""Arrays of integers modulo q = 2^32 − 2^20 + 1. No branch or index depends on a value."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

MODULUS = 4293918721
HALF = (MODULUS + 1) // 2

Words = NDArray[np.uint32]
"""Field elements as they are sent and stored."""
Elements = NDArray[np.uint64]
"""Field elements with room for a product of two, plus a third."""

WORD = np.dtype("<u4")

# NumPy converts a Python integer anew in each call, which costs more than a short array's work.
_MODULI = {np.dtype(kind): np.array(MODULUS, kind) for kind in (np.int64, np.uint64)}


def reduce(values: NDArray[np.int64 | np.uint64]) -> Elements:
    """The values modulo q. NumPy divides by a constant by multiplying; `%` would really divide."""
    modulus = _MODULI[values.dtype]
    multiples = values // modulus
    multiples *= modulus
    remainders: Elements = np.subtract(values, multiples, multiples).view(np.uint64)
    return remainders


def residues(integers: NDArray[np.integer[Any]]) -> Words:
    """Signed integers as words."""
    return reduce(integers.astype(np.int64, copy=False)).astype(WORD)


def lift(words: Words) -> NDArray[np.int64]:
    """Words as the signed integers nearest to zero."""
    return words.astype(np.int64) - (words > MODULUS // 2) * np.int64(MODULUS)


def subtract(left: Words, right: Words) -> Words:
    """The difference modulo q."""
    difference: Words = left - right
    difference += (left < right) * np.uint32(MODULUS)
    return difference


def add(left: Words, right: Words) -> Words:
    """The sum modulo q."""
    return subtract(left, np.uint32(MODULUS) - right)


def powers(bases: Elements, count: int) -> Elements:
    """The first `count` powers of each base, from the zeroth, along a new last axis.

    No base is a user's secret, so this may divide, which takes fewer calls.
    """
    table = np.empty((count + 1, bases.size), np.uint64)
    table[0], table[1] = 1, bases.ravel()
    highest, modulus = 1, _MODULI[table.dtype]
    while highest < count - 1:
        following = table[highest + 1 : 2 * highest + 1]
        np.remainder(table[1 : 1 + len(following)] * table[highest], modulus, following)
        highest *= 2
    return table[:count].T.reshape(*bases.shape, count)


def dot(left: Elements, right: Elements) -> Elements:
    """The sums of products along the last of several axes."""
    return reduce(np.add.reduce(reduce(left * right), -1))


def product(left: Elements, right: NDArray[Any]) -> Elements:
    """The matrix product modulo q, by BLAS. `right` holds integers within ±2^32, in any type.

    `left` is cut into limbs so short that every sum stays below 2^53, where floats are exact.
    """
    *stack, rows, inner = left.shape
    width = 21 - (inner - 1).bit_length()
    shifts = np.arange(0, 32, width, dtype=np.uint64)[:, None, None]
    limbs = left[..., None, :, :] >> shifts
    limbs &= (1 << width) - 1
    floats = limbs.view(np.int64).astype(np.float64).reshape(*stack, -1, inner)
    sums = reduce((floats @ right.astype(np.float64, copy=False)).astype(np.int64))
    sums = sums.reshape(*sums.shape[:-2], len(shifts), rows, -1)
    sums <<= shifts
    return reduce(sums.sum(-3))
