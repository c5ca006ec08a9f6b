"""Encrypted vectors times plaintext weights, by multi-exponentiation."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import gmpy2
import numpy as np
from gmpy2 import mpz
from numpy.typing import ArrayLike
from scipy import sparse

from hushrec.crypto.packing import Layout, grid_bound, to_grid
from hushrec.crypto.paillier.integers import product_of_powers
from hushrec.crypto.paillier.multiplication import Halved, halve, horner, invert, multiply
from hushrec.crypto.paillier.vectors import EncryptedVector, alike
from hushrec.errors import InputError

_Row = list[tuple[int, int]]  # (column, weight), for the weights other than zero


def weighted_sum(
    vectors: Sequence[EncryptedVector], weights: ArrayLike, *, fraction_bits: int = 0
) -> EncryptedVector:
    """Σ weight · vector, over vectors of one layout, packed or not."""
    steps = to_grid(weights, fraction_bits).tolist()
    if not vectors or len(steps) != len(vectors):
        raise InputError(f"{len(vectors)} vectors have {len(steps)} weights; give one for each")
    vectors = alike(vectors)
    key, layout = vectors[0].key, vectors[0].layout.finer(fraction_bits)
    bound = sum(abs(step) * vector.bound for step, vector in zip(steps, vectors, strict=True))
    layout.require_room(bound)
    columns = zip(*(vector.numbers for vector in vectors), strict=True)
    numbers = [product_of_powers(column, steps, key.square) for column in columns]
    return EncryptedVector(key, layout, numbers, bound)


def dot(
    matrix: Any,
    vector: EncryptedVector,
    capacity: float | None,
    *,
    fraction_bits: int = 0,
    checksum: bool = True,
) -> EncryptedVector:
    """matrix @ vector, for a dense or sparse matrix and an unpacked vector.

    The results are packed in slots that hold ±capacity, or left unpacked for None. The capacity
    shows in the reply, so derive it from public limits; weights that could exceed it are refused.
    A result that will join no sum can save the ciphertext of its `checksum`.
    """
    vector.require_unpacked()
    key, rows = vector.key, _rows(matrix, len(vector), fraction_bits)
    grid = vector.layout.fraction_bits + fraction_bits
    room = None if capacity is None else grid_bound(capacity, grid)
    layout = Layout.plan(key.bits, len(rows), room, grid)
    layout = layout if checksum else layout.without_checksum()
    bound = vector.bound * max((sum(abs(weight) for _, weight in row) for row in rows), default=0)
    layout.require_room(bound)
    groups = [rows[start : start + layout.slots] for start in range(0, len(rows), layout.slots)]
    # Moving a value to its slot takes squarings: spend them on whichever side has fewer numbers.
    shifted = _shift_inputs if len(vector) < len(groups) else _shift_outputs
    numbers = list(shifted(groups, vector.numbers, layout, key.n, key.square))
    if layout.checksum:
        numbers.append(_checksum(rows, vector, layout))
    return EncryptedVector(key, layout, numbers, bound)


def _checksum(rows: list[_Row], vector: EncryptedVector, layout: Layout) -> mpz:
    powers = [0] * len(vector)
    for row, factor in zip(rows, layout.checksum_weights(), strict=True):
        for column, weight in row:
            powers[column] += factor * weight
    return product_of_powers(vector.numbers, powers, vector.key.square)


def _rows(matrix: Any, columns: int, fraction_bits: int) -> list[_Row]:
    is_sparse = bool(sparse.issparse(matrix))
    if not is_sparse:
        matrix = np.atleast_2d(np.asarray(matrix, getattr(matrix, "dtype", object)))
    if matrix.ndim != 2 or matrix.shape[1] != columns:
        raise InputError(f"the matrix has shape {matrix.shape}; give it {columns} columns")
    if is_sparse:
        matrix = matrix.tocsr()
        starts, places, values = matrix.indptr, matrix.indices, matrix.data
    else:
        owners, places = np.nonzero(matrix != 0)
        starts, values = np.searchsorted(owners, range(len(matrix) + 1)), matrix[owners, places]
    terms = list(zip(places.tolist(), to_grid(values, fraction_bits).tolist(), strict=True))
    return [[term for term in terms[a:b] if term[1]] for a, b in pairwise(starts.tolist())]


def _shift_inputs(
    groups: list[list[_Row]], bases: Sequence[mpz], layout: Layout, n: mpz, square: mpz
) -> Iterator[mpz]:
    in_slot = [bases]
    for _ in range(layout.slots - 1):
        in_slot.append(gmpy2.powmod_base_list(in_slot[-1], 1 << layout.width, square))
    for group in groups:
        factors = [in_slot[slot][column] for slot, row in enumerate(group) for column, _ in row]
        yield product_of_powers(factors, [weight for row in group for _, weight in row], square)


def _shift_outputs(
    groups: list[list[_Row]], bases: Sequence[mpz], layout: Layout, n: mpz, square: mpz
) -> Iterator[mpz]:
    """Straus's method on signed windows. One chain of squarings serves weights and slots alike."""
    sizes = [weight.bit_length() for group in groups for row in group for _, weight in row]
    used = {column for group in groups for row in group for column, _ in row}
    bits = sum(sizes)
    window = min(range(2, 9), key=lambda size: (len(used) << size - 1) + bits / (size + 1))
    powers = {column: _odd_powers(bases[column], window, n) for column in used}
    full, half = 1 << window, 1 << window - 1
    for group in groups:
        factors: defaultdict[int, list[Halved]] = defaultdict(list, {0: []})
        for slot, row in enumerate(group):
            for column, rest in row:
                place, table = slot * layout.width, powers[column]
                while rest:
                    skip = (rest & -rest).bit_length() - 1
                    rest, place = rest >> skip, place + skip
                    digit = (rest + half) % full - half
                    factors[place].append(table[digit >> 1])
                    rest -= digit
        places = sorted(factors, reverse=True)
        steps = ((above - place, factors[place]) for above, place in pairwise(places[:1] + places))
        yield horner(steps, n, square)


def _odd_powers(base: mpz, window: int, n: mpz) -> list[Halved]:
    """base^digit at index digit // 2, for odd digits of either sign below 2^(window−1)."""
    powers = [halve(base, n)]
    if window > 2:
        step = multiply(powers[0], powers[0], n)
        while len(powers) < 1 << window - 2:
            powers.append(multiply(powers[-1], step, n))
    return powers + [invert(power, n) for power in reversed(powers)]
