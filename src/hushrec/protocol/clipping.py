"""The one function on which privacy rests: whatever a learner returns leaves here bounded."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushrec.data.profiles import Positions
from hushrec.models.sums import Terms
from hushrec.protocol.plan import Round

Integers = NDArray[np.signedinteger[Any]]

# Far more than the rounding error of a norm, far less than a grid step.
_SAFELY_INSIDE = 1 - 1e-8


@dataclass(frozen=True, eq=False, slots=True)
class Vector:
    """One device's whole numbers: `values` in `rows`, then `tail`, and zero elsewhere."""

    rows: Positions
    values: Integers
    tail: Integers

    def add_to(self, dense: NDArray[Any]) -> NDArray[Any]:
        """Add in place; narrow words wrap around."""
        split = len(dense) - len(self.tail)
        if self.values.size:
            # Moving each row as one item is several times faster than indexing in two dimensions.
            rows = dense[:split].view(f"V{self.values.shape[1] * dense.itemsize}")
            chosen = rows.take(self.rows)
            cells = chosen.view(dense.dtype)
            cells += self.values.ravel().astype(dense.dtype)
            rows[self.rows] = chosen
        if len(self.tail):
            dense[split:] += self.tail.astype(dense.dtype)
        return dense


def clip(terms: Terms, round: Round) -> Iterator[Vector]:
    """Each device's vector in grid steps, cut toward zero, with norm at most `round.bound`.

    A vector that is not finite becomes zeros. Terms of the wrong shape raise ValueError.
    """
    owners = _owners(terms, round)
    with np.errstate(all="ignore"):
        squares = np.einsum("ij,ij->i", terms.values, terms.values, dtype=np.float64)
        tails = np.einsum("ij,ij->i", terms.tail, terms.tail, dtype=np.float64)
        norms = np.sqrt(np.bincount(owners, squares, len(terms)) + tails)
        factors = np.minimum(1, _SAFELY_INSIDE * round.step.bound / norms) / round.grid
        whole = np.dtype(f"i{round.word.itemsize}")
        values, tail = np.empty(terms.values.shape, whole), np.empty(terms.tail.shape, whole)
        # The cast to whole numbers cuts toward zero, which never lengthens a vector.
        np.multiply(terms.values, factors[owners, None], out=values, casting="unsafe")
        np.multiply(terms.tail, factors[:, None], out=tail, casting="unsafe")
    if (broken := ~np.isfinite(norms)).any():
        values[broken[owners]] = tail[broken] = 0
    rows, edges = terms.rows.astype(np.intp), terms.starts.tolist()
    return (
        Vector(rows[first:last], values[first:last], own_tail)
        for first, last, own_tail in zip(edges, edges[1:], tail, strict=False)
    )


def zero_vector(round: Round) -> Vector:
    step = round.step
    return Vector(
        np.zeros(0, np.intp), np.zeros((0, step.width), np.int64), np.zeros(step.tail, np.int64)
    )


def _owners(terms: Terms, round: Round) -> Positions:
    """The device of each row, after checking that the rows fit the step and none repeats."""
    step, rows = round.step, terms.rows
    owners = np.repeat(np.arange(len(terms)), np.diff(terms.starts))
    fits = (
        terms.starts[0] == 0
        and rows.shape == owners.shape
        and terms.values.shape == (len(rows), step.width)
        and terms.tail.shape == (len(terms), step.tail)
        and (not len(rows) or (rows.min() >= 0 and rows.max() < step.rows))
        and ((rows[1:] > rows[:-1]) | (owners[1:] != owners[:-1])).all()
    )
    if not fits:
        raise ValueError("a learner's terms do not fit its step")
    return owners
