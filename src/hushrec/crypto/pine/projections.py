"""The wraparound checks: a vector, or a share of it, times 100 random vectors of −1, 0 and 1.

This is most of the work of a proof. Two bits of the stream make a sign: their sum, less one. So
the values are multiplied by those sums, which stay packed for as long as they can.
A further row, in which every sum is 1, gives what is then taken off.
"""

import math
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hushrec.crypto.pine.field import MODULUS, WORD, Elements, Words, reduce
from hushrec.crypto.pine.instance import CHECKS
from hushrec.crypto.pine.xof import Stream, Usage, joint_seed

_Lanes = NDArray[np.uint16]

_ROWS = CHECKS + 1
_LOW_BITS = np.array(0x5555555555555555, np.uint64)
# The stream is read in 16-bit lanes, which have eight places for a sum.
_LANE, _PLACES = np.dtype("<u2"), 8
# The lanes of each row that are taken at once, so that the work stays in the processor's cache.
_VECTOR_BLOCK, _SHARE_BLOCK = 2048, 768
# This many products of a signed 16-bit half and a sum of two bits cannot pass 2^24.
_TILE = 256
# For a share each sum is masked where it stands, and its values are divided instead.
_MASKS = [np.array(3 * 4**place, _LANE) for place in range(_PLACES)]
_DIVISORS = 0.25 ** np.arange(_PLACES, dtype=np.float32)[:, None, None]


def project_vector(parts: bytes, vector: NDArray[np.int64]) -> NDArray[np.int64]:
    """The projections of a vector within the bound, by four products in each 64-bit one.

    A word holds four lanes of sums, and another their values in the opposite order. The top lane of
    the product is then their dot product. The lanes below are random projections too, of parts of
    the vector, so they are as small as the checks and only need rounding away.
    """
    blocks, step = _cut(-(-len(vector) // _PLACES), _VECTOR_BLOCK)
    padded, sums, spare, drawn = _allocate(
        (np.int64, (blocks * step * _PLACES,)),
        (_LANE, (1, _ROWS, step)),
        (_LANE, (1, _ROWS, step)),
        (_LANE, (CHECKS * blocks * step,)),
    )
    padded[: len(vector)], padded[len(vector) :] = vector, 0
    lanes = padded.reshape(-1, 4, _PLACES).transpose(1, 2, 0)
    packed = lanes[0].copy()
    for lane in lanes[1:]:
        packed <<= 16
        packed += lane
    # Shifting leaves the higher places in a lane. Each is taken off again with its own values.
    packed[1:] -= 4 * packed[:-1]

    totals = np.empty((blocks, _PLACES, _ROWS), np.uint64)  # they wrap, and the answer does not
    words, values = sums[0].view("<u8"), packed.view(np.uint64).reshape(_PLACES, blocks, -1)
    for block in _sums_of_bits(parts, len(vector), drawn, sums, spare):
        for place in range(_PLACES):
            np.einsum("ij,j", words, values[place, block], out=totals[block, place])
            sums >>= 2
    return (_less_ones(totals.sum((0, 1)).view(np.int64)) + 2**47) >> 48


def project_share(parts: bytes, share: Words) -> Elements:
    """The projections of a share modulo q, by BLAS, in tiles that float32 adds exactly."""
    blocks, step = _cut(-(-len(share) // _PLACES), _SHARE_BLOCK)
    tiles, tile = _cut(step, _TILE)
    shape, lanes = (tiles, _ROWS, tile), blocks * tiles * tile
    padded, values, floats, sums, masked, drawn = _allocate(
        (WORD, (lanes * _PLACES,)),
        (np.float32, (_PLACES, 2, lanes)),
        (np.float32, shape),
        (_LANE, shape),
        (_LANE, shape),
        (_LANE, (CHECKS * lanes,)),
    )
    # Centred, and with the carry of a negative low half, a word reads as two signed halves.
    np.subtract(share, (share > MODULUS // 2) * np.uint32(MODULUS), padded[: len(share)])
    padded[len(share) :] = 0
    padded += 2**15
    padded ^= 2**15
    values[...] = padded.view("<i2").reshape(lanes, _PLACES, 2).transpose(1, 2, 0)
    values *= _DIVISORS

    totals = np.zeros((blocks, _PLACES, tiles, 2, _ROWS, 1), np.float32)
    pieces = values.reshape(_PLACES, 2, blocks, tiles, tile, 1).transpose(2, 0, 3, 1, 4, 5)
    for block in _sums_of_bits(parts, len(share), drawn, sums, masked):
        for place, mask in enumerate(_MASKS):
            np.bitwise_and(sums, mask, masked)
            floats[...] = masked
            np.matmul(floats[:, None], pieces[block, place], totals[block, place])
    low, high = _less_ones(totals.reshape(-1, 2, _ROWS).sum(0, np.float64).astype(np.int64))
    return reduce(low + (high << 16))


def _sums_of_bits(
    parts: bytes, length: int, drawn: _Lanes, sums: _Lanes, spare: _Lanes
) -> Iterator[int]:
    """Draw all the signs. Put each block in `sums`, by tile and row, and yield its number."""
    width = -(-length // 4)
    stream = Stream(joint_seed(Usage.SIGN_SEED, parts), Usage.SIGNS)
    stream.fill(drawn.view(np.uint8)[: CHECKS * width])
    octets, pairs, high_bits = sums.view(np.uint8), sums.view(np.uint64), spare.view(np.uint64)
    tiles, _, tile = octets.shape
    for block, first in enumerate(range(0, width, tiles * tile)):
        # The last block runs on into the next row, where it meets values that are zero.
        window = np.ndarray((tiles, CHECKS, tile), np.uint8, drawn, first, (tile, width, 1))
        octets[:, :CHECKS] = window
        octets[:, CHECKS] = 0x55
        np.right_shift(pairs, 1, high_bits)
        high_bits &= _LOW_BITS
        pairs -= high_bits  # 2a + b becomes a + b
        yield block


def _less_ones(totals: NDArray[np.int64]) -> NDArray[np.int64]:
    return totals[..., :CHECKS] - totals[..., CHECKS:]


def _cut(lanes: int, most: int) -> tuple[int, int]:
    """The number and size of equal pieces that cover the lanes. BLAS likes multiples of eight."""
    pieces = -(-lanes // most)
    return pieces, -(-lanes // (8 * pieces)) * 8


def _allocate(*arrays: tuple[DTypeLike, tuple[int, ...]]) -> list[NDArray[Any]]:
    """Empty arrays in one block, each from the start of a cache line.

    The C library keeps one large block for the next report. Several smaller ones it hands back to
    the system, and getting their pages again costs as much as the arithmetic.
    """
    sizes = [-(-math.prod(shape) * np.dtype(kind).itemsize // 64) * 64 for kind, shape in arrays]
    block = np.empty(sum(sizes) + 64, np.uint8)
    starts = accumulate(sizes[:-1], initial=-block.ctypes.data % 64)
    return [
        np.ndarray(shape, kind, block, at) for (kind, shape), at in zip(arrays, starts, strict=True)
    ]
