"""Matrices in 8 or 16 bits, with one scale for each row."""

import numpy as np

from hushrec.data.profiles import Floats, Positions
from hushrec.models.method import Shapes, State


def packed(name: str, matrix: Floats, bits: int = 8) -> State:
    largest = np.abs(matrix).max(axis=1, initial=0)
    scales = (largest / (2 ** (bits - 1) - 1)).astype(np.float32)
    scales[scales < 1e-30] = 0
    whole = np.rint(matrix / np.where(scales, scales, 1)[:, None]).astype(f"i{bits // 8}")
    return {name: whole, f"{name}_scales": scales}


def packed_shapes(name: str, rows: int, width: int) -> Shapes:
    return {name: (rows, width), f"{name}_scales": (rows,)}


def unpacked(arrays: State, name: str, rows: Positions | slice = slice(None)) -> Floats:
    matrix, scales = arrays[name][rows], arrays[f"{name}_scales"][rows]
    return np.asarray(np.multiply(matrix, scales[:, None], dtype=np.float32))


def dots(people: Floats, items: Floats) -> Floats:
    """People × items. For one person, waking the threads of BLAS costs more than they save."""
    return np.asarray(
        np.einsum("pk,ik->pi", people, items) if len(people) == 1 else people @ items.T
    )
