"""Signed fixed-point values, side by side in the slots of large integers."""

import hashlib
import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Any, Self

import gmpy2
import msgspec
import numpy as np
from gmpy2 import mpz
from numpy.typing import ArrayLike, NDArray

from hushrec.errors import HushrecError, InputError

MAX_FRACTION_BITS = 512


class OutOfRangeError(HushrecError):
    """A decrypted value is not within its declared bound."""

    def __init__(self) -> None:
        super().__init__(
            "a decrypted value is outside its declared bound, so the terms were too many, too "
            "large or damaged; discard this result, and raise the capacity if they were sound"
        )


def to_grid(values: ArrayLike, fraction_bits: int = 0) -> NDArray[Any]:
    """A vector of Python integers, which cannot wrap, in steps of 2^-fraction_bits."""
    # NumPy would round a list of large integers to floats.
    array = np.atleast_1d(values if isinstance(values, np.ndarray) else np.array(values, object))
    if array.ndim != 1:
        raise InputError(f"expected a vector, found {array.ndim} dimensions; flatten it")
    scale = _scale(fraction_bits)
    if array.dtype.kind in "biu":
        return np.asarray(array.astype(object) * scale)
    if array.dtype.kind == "f" and float(np.abs(array).max(initial=0)) * scale < 2**62:
        scaled = array.astype(float) * float(scale)
        if fraction_bits or (scaled == np.rint(scaled)).all():
            return np.array(np.rint(scaled).astype(np.int64), object)
    exact = [_exact(value) * scale for value in array.tolist()]
    if not fraction_bits and any(value.denominator != 1 for value in exact):
        raise InputError("values have fractions that would be lost; give fraction_bits")
    return np.array([round(value) for value in exact], object)


def grid_bound(bound: float, fraction_bits: int = 0) -> int:
    if (steps := math.ceil(_exact(bound) * _scale(fraction_bits))) < 0:
        raise InputError("a bound is negative; give the largest absolute value")
    return steps


def magnitude(steps: NDArray[Any]) -> int:
    return max(int(steps.max(initial=0)), -int(steps.min(initial=0)))


def within(values: ArrayLike, bound: int, fraction_bits: int = 0) -> NDArray[Any]:
    """`values` on the grid, if none is more than `bound` steps from zero."""
    steps = to_grid(values, fraction_bits)
    if magnitude(steps) > bound:
        raise InputError("a value is larger than the declared bound; clip it or raise the bound")
    return steps


def spread_over(steps: NDArray[Any], length: int) -> NDArray[Any]:
    """One step for each of `length` values, given that many or a single one."""
    if len(steps) not in (1, length):
        raise InputError(f"expected one value or {length}, found {len(steps)}")
    return steps.repeat(length) if len(steps) == 1 else steps


def _scale(fraction_bits: int) -> int:
    if not 0 <= fraction_bits <= MAX_FRACTION_BITS:
        raise InputError(f"fraction_bits must be between 0 and {MAX_FRACTION_BITS}")
    return 1 << int(fraction_bits)


def _exact(value: object) -> int | Fraction:
    if isinstance(value, int | np.integer | np.bool_ | mpz):
        return int(value)
    if isinstance(value, float | np.floating) and math.isfinite(value):
        return Fraction(float(value))
    raise InputError("values and bounds must be finite numbers")


class Layout(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True):
    """Where the values of a vector lie: a plaintext is Σ value_i · 2^(width·i), modulo n.

    A value that outgrows its slot carries into the next, and both then look like good values.
    The `checksum`, one more plaintext with a weighted sum of all values, gives that away.
    """

    length: int
    width: int
    slots: int
    fraction_bits: int
    checksum: bool = False

    @classmethod
    def plan(cls, key_bits: int, length: int, capacity: int | None, fraction_bits: int = 0) -> Self:
        """The densest layout whose slots hold ±capacity steps; for None, one value a plaintext."""
        room = key_bits - 1
        width = room if capacity is None else capacity.bit_length() + 1
        if width > room:
            raise InputError(
                f"values of {width} bits do not fit a key of {key_bits}; lower the bound"
            )
        slots = room // width
        return cls(int(length), width, slots, int(fraction_bits), min(int(length), slots) > 1)

    def without_checksum(self) -> Self:
        return msgspec.structs.replace(self, checksum=False)

    def finer(self, fraction_bits: int) -> Self:
        """The layout of a product with a factor that has so many fraction bits."""
        return msgspec.structs.replace(self, fraction_bits=self.fraction_bits + fraction_bits)

    def suits(self, key_bits: int) -> bool:
        return (
            self.length >= 0
            and 0 < self.width < key_bits
            and self.slots == (key_bits - 1) // self.width
            and 0 <= self.fraction_bits <= MAX_FRACTION_BITS
            and (self.slots > 1 or not self.checksum)
        )

    @property
    def capacity(self) -> int:
        return (1 << self.width - 1) - 1

    @property
    def count(self) -> int:
        """The number of plaintexts."""
        return -(-self.length // self.slots) + self.checksum

    def checksum_weights(self) -> NDArray[Any]:
        """Fixed, and random enough that carries cancel about once in 2^32 times."""
        stream = hashlib.shake_256(b"hushrec/checksum").digest(4 * self.length)
        return np.frombuffer(stream, ">u4").astype(object)

    def require_room(self, bound: int) -> None:
        if bound > self.capacity:
            raise InputError(
                f"the result could overflow its {self.width}-bit slots; encrypt with a larger "
                "capacity, or declare a smaller bound"
            )

    def pack(self, steps: NDArray[Any]) -> list[mpz]:
        """Signed plaintexts for the result of `to_grid`."""
        if len(steps) != self.length:
            raise InputError(f"expected {self.length} values, found {len(steps)}")
        self.require_room(magnitude(steps))
        half, offset = self.capacity + 1, self._offset()
        raised = (steps + half).tolist() + [half] * (-self.length % self.slots)
        plaintexts = [
            gmpy2.pack(raised[start : start + self.slots], self.width) - offset
            for start in range(0, self.length, self.slots)
        ]
        if self.checksum:
            plaintexts.append(mpz(self.checksum_weights() @ steps))
        return plaintexts

    def unpack(self, plaintexts: Iterable[mpz], n: mpz, bound: int) -> NDArray[Any]:
        """Floats if there are fraction bits; else int64, or Python integers past that range."""
        offset, end = self._offset(), mpz(1) << self.width * self.slots
        raised: list[mpz] = []
        plaintexts = list(plaintexts)
        checksum = plaintexts.pop() if self.checksum else None
        for plaintext in plaintexts:
            if (number := (plaintext + offset) % n) >= end:
                raise OutOfRangeError
            # The extra top bit keeps leading slots that are zero.
            raised += gmpy2.unpack(number + end, self.width)[:-1]
        kind = np.int64 if self.width < 64 else object
        steps: NDArray[Any] = np.fromiter(map(int, raised), kind, len(raised))
        steps -= self.capacity + 1
        if magnitude(steps) > bound or steps[self.length :].any():
            raise OutOfRangeError
        steps = steps[: self.length]
        if checksum is not None and (self.checksum_weights() @ steps - checksum) % n:
            raise OutOfRangeError
        if self.fraction_bits:
            if magnitude(steps).bit_length() > 1023:
                raise OutOfRangeError
            return np.asarray(steps.astype(float) * 2.0**-self.fraction_bits)
        return np.asarray(steps, np.int64 if bound < 2**63 else object)

    def _offset(self) -> mpz:
        return gmpy2.pack([self.capacity + 1] * self.slots, self.width)
