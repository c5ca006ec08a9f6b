"""The wraparound checks: a vector, or a share of it, times 100 random vectors of −1, 0 and 1.

This is most of the work of a proof. Two bits of the stream make a sign: their sum, less one. So
the sums are masked out of whole bytes and BLAS multiplies them as float32. That is exact while no
sum passes 2^24, whatever the order of adding.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushrec.crypto.pine.field import Elements, Words, reduce
from hushrec.crypto.pine.instance import CHECKS
from hushrec.crypto.pine.xof import Stream, Usage, joint_seed

_SIGNS_PER_BYTE = 4
# The bytes of each check that are taken at once. As floats they stay in the processor's cache.
_BLOCK = 1280
# A limb times a sum of two bits, _BLOCK times, stays below 2^24.
_LIMB_BITS = 11
_LIMB_SHIFTS = np.arange(0, 32, _LIMB_BITS, dtype=np.uint32)[:, None]
_LOW_BITS = 0x5555555555555555
# A pair of bits is masked where it stands, so the values are divided by its place instead.
_PLACES = 4.0 ** np.arange(_SIGNS_PER_BYTE)[:, None]


def project_vector(parts: bytes, vector: NDArray[np.int64]) -> NDArray[np.int64]:
    """The projections of a vector. They are exact for any norm up to 2^17."""
    return _project(parts, vector[None])[0]  # type: ignore[no-any-return]


def project_share(parts: bytes, share: Words) -> Elements:
    """The projections of a share, modulo q."""
    limbs = share >> _LIMB_SHIFTS
    limbs &= (1 << _LIMB_BITS) - 1
    return reduce((_project(parts, limbs.view(np.int32)) << _LIMB_SHIFTS).sum(0))


def _project(parts: bytes, rows: NDArray[np.signedinteger[Any]]) -> NDArray[np.int64]:
    count, length = rows.shape
    width = -(-length // _SIGNS_PER_BYTE)
    stream = Stream(joint_seed(Usage.SIGN_SEED, parts), Usage.SIGNS)
    octets = stream.octets(CHECKS * width).reshape(CHECKS, width)

    blocks = -(-width // _BLOCK)
    step = -(-width // (2 * blocks)) * 2  # even, so that a block is a whole number of 64-bit words
    values = np.zeros((_SIGNS_PER_BYTE, count, blocks * step), np.float32)
    for place in range(_SIGNS_PER_BYTE):
        taken = rows[:, place::_SIGNS_PER_BYTE]
        values[place, :, : taken.shape[1]] = taken
    values *= (1 / _PLACES[..., None]).astype(np.float32)

    pairs, masked = np.zeros((2, CHECKS, step), np.uint8)
    wide, spare = pairs.reshape(-1).view(np.uint64), masked.reshape(-1).view(np.uint64)
    floats = np.empty((CHECKS, step), np.float32)
    sums = np.empty((blocks, _SIGNS_PER_BYTE, count, CHECKS, 1), np.float32)
    for block in range(blocks):
        columns = slice(block * step, (block + 1) * step)
        drawn = octets[:, columns]
        pairs[:, : drawn.shape[1]] = drawn  # what lies beyond meets values that are zero
        np.right_shift(wide, 1, out=spare)
        spare &= _LOW_BITS
        wide -= spare  # a pair 2a + b becomes a + b
        for place in range(_SIGNS_PER_BYTE):
            np.bitwise_and(pairs, 3 << 2 * place, out=masked)
            np.copyto(floats, masked)
            np.matmul(floats, values[place, :, columns, None], out=sums[block, place])
    totals = sums.astype(np.int64).sum((0, 1))[..., 0]
    return totals - rows.sum(1, np.int64, keepdims=True)  # type: ignore[no-any-return]
