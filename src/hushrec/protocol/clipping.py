"""The gate, on which privacy rests: whatever a learner returns leaves here bounded and priced."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushrec.crypto.masks import SECRET_BYTES, expand
from hushrec.data.profiles import Floats, Positions
from hushrec.models.sums import Terms
from hushrec.protocol.plan import Round

Integers = NDArray[np.signedinteger[Any]]

# Far more than the rounding error of a norm, far less than a grid step.
_SAFELY_INSIDE = 1 - 1e-8
_SAFELY_INSIDE_IN_SINGLE = 1 - 1e-6
_FRACTION_BITS = 8
_ROOM_IN_DEVIATIONS = 3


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


@dataclass(frozen=True, eq=False)
class Vectors:
    """Several devices' vectors, laid out as `Terms` are, and what each costs its device in μ²."""

    starts: Positions
    rows: Positions
    values: Integers
    tail: Integers
    costs: Floats

    def __len__(self) -> int:
        return len(self.costs)

    def __iter__(self) -> Iterator[Vector]:
        rows, edges = self.rows.astype(np.intp), self.starts.tolist()
        for first, last, tail in zip(edges, edges[1:], self.tail, strict=False):
            yield Vector(rows[first:last], self.values[first:last], tail)

    def added(self, round: Round) -> Integers:
        from scipy.sparse import csc_array

        entries, whole = len(self.rows), self.values.dtype
        placement = csc_array(
            (np.ones(entries, whole), self.rows, np.arange(entries + 1)), (round.step.rows, entries)
        )
        return np.concatenate([(placement @ self.values).ravel(), self.tail.sum(0, whole)])


def clip(terms: Terms, round: Round, events: Positions, allowances: Floats) -> Vectors:
    """Each device's vector in grid steps, no longer than the bound or than its allowance buys.

    A device with no `events`, or whose vector is not finite, gets zeros. Terms of the wrong shape
    raise ValueError.
    """
    owners = _owners(terms, round, len(events))
    shares = np.clip(allowances / round.cost, 0, 1) if round.cost else 1.0
    longest = np.where(events > 0, round.bound * np.sqrt(shares), 0)
    with np.errstate(all="ignore"):
        norms = np.sqrt(_squares(terms.values, terms.tail, owners)) / round.grid
        place = _rounded if round.cost else _cut
        values, tail = place(terms, owners, round, norms, longest)
    squares = _squares(values, tail, owners)
    # Under noise these squares are exact, so no floating-point error can let a vector through.
    spoiled = ~np.isfinite(norms) | ((squares > longest**2) & bool(round.cost))
    if spoiled.any():
        values[spoiled[owners]] = tail[spoiled] = squares[spoiled] = 0
    return Vectors(terms.starts, terms.rows, values, tail, squares * round.cost / round.bound**2)


def zero_vectors(round: Round) -> Vectors:
    """One device's zeros."""
    step, whole = round.step, f"i{round.word.itemsize}"
    values, tail = np.zeros((0, step.width), whole), np.zeros((1, step.tail), whole)
    return Vectors(np.zeros(2, np.intp), np.zeros(0, np.intp), values, tail, np.zeros(1))


def rounding_draws(count: int) -> NDArray[np.unsignedinteger[Any]]:
    return (
        expand(os.urandom(SECRET_BYTES), np.empty(count, np.uint8)) if count else np.zeros(0, "B")
    )


def _cut(
    terms: Terms, owners: Positions, round: Round, norms: Floats, longest: Floats
) -> tuple[Integers, Integers]:
    """Toward zero, which never lengthens a vector."""
    factors = np.fmin(1, _SAFELY_INSIDE * longest / norms) * (longest > 0) / round.grid
    return _scaled(terms, owners, factors, f"i{round.word.itemsize}")


def _rounded(
    terms: Terms, owners: Positions, round: Round, norms: Floats, longest: Floats
) -> tuple[Integers, Integers]:
    """At random, so that small values are not lost; toward zero where that comes out too long."""
    # Rounding adds at most 1/4 to each square on average, and its deviation is at most the norm.
    counts = np.diff(terms.starts) * round.step.width + round.step.tail
    room = np.minimum(counts / 4 + _ROOM_IN_DEVIATIONS * longest, longest**2 / 4)
    targets = _SAFELY_INSIDE_IN_SINGLE * np.sqrt(longest**2 - room)
    factors = np.fmin(1, targets / norms) * (longest > 0) * 2**_FRACTION_BITS / round.grid
    fine = _scaled(terms, owners, factors.astype(np.result_type(terms.values, "f4")), "i4")
    values, tail = (each + rounding_draws(each.size).reshape(each.shape) for each in fine)
    values >>= _FRACTION_BITS
    tail >>= _FRACTION_BITS
    if (long := _squares(values, tail, owners) > longest**2).any():
        for whole, own, chosen in zip((values, tail), fine, (long[owners], long), strict=True):
            whole[chosen] = own[chosen] / 2**_FRACTION_BITS
    return values, tail


def _scaled(
    terms: Terms, owners: Positions, factors: Floats, whole: str
) -> tuple[Integers, Integers]:
    values, tail = np.empty(terms.values.shape, whole), np.empty(terms.tail.shape, whole)
    np.multiply(terms.values, factors[owners, None], out=values, casting="unsafe")
    np.multiply(terms.tail, factors[:, None], out=tail, casting="unsafe")
    return values, tail


def _squares(values: NDArray[Any], tail: NDArray[Any], owners: Positions) -> Floats:
    rows, tails = (np.einsum("ij,ij->i", each, each, dtype=np.float64) for each in (values, tail))
    squares: Floats = np.bincount(owners, rows, len(tail)) + tails
    return squares


def _owners(terms: Terms, round: Round, devices: int) -> Positions:
    """The device of each row, after checking that the rows fit the step and none repeats."""
    step, rows = round.step, terms.rows
    owners = np.repeat(np.arange(len(terms)), np.diff(terms.starts))
    fits = (
        len(terms) == devices
        and terms.starts[0] == 0
        and rows.shape == owners.shape
        and terms.values.shape == (len(rows), step.width)
        and terms.tail.shape == (devices, step.tail)
        and (not len(rows) or (rows.min() >= 0 and rows.max() < step.rows))
        and ((rows[1:] > rows[:-1]) | (owners[1:] != owners[:-1])).all()
    )
    if not fits:
        raise ValueError("a learner's terms do not fit its step")
    return owners
