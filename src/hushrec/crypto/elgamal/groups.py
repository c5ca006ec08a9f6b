"""Groups of prime order, written additively, and small discrete logarithms in them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property, reduce
from threading import Lock
from typing import Any

from nacl import bindings as sodium
from nacl.exceptions import CryptoError

from hushrec.cores import Workers
from hushrec.crypto.packing import OutOfRangeError
from hushrec.errors import FormatError
from hushrec.formats import Format

Point = Any

MAX_LOGARITHM = 1 << 36
_MAX_REACH = 1 << 17
_MULTIPLES = Format("job-multiples", tuple[bytes, int, bytes])
_MULTIPLES_PER_JOB = 256, 10_000


class Group(ABC):
    name: str
    order: int
    point_size: int

    @abstractmethod
    def base(self, scalar: int) -> Point:
        """scalar · G."""

    @abstractmethod
    def times(self, point: Point, scalar: int) -> Point: ...

    @abstractmethod
    def sum(self, *points: Point) -> Point: ...

    @abstractmethod
    def encode(self, point: Point) -> bytes: ...

    @abstractmethod
    def decode(self, data: bytes) -> Point:
        """Raises ValueError for bytes that are no element of the group."""

    def message(self, value: int) -> Point:
        """The point that stands for a value. The thesis allows it a generator of its own."""
        return self.base(value)

    def times_each(self, points: Sequence[Point], scalar: int, workers: Workers) -> list[Point]:
        """The workers may learn the scalar."""
        return [self.times(point, scalar) for point in points]

    def weighted_sum(self, points: Iterable[Point], weights: Iterable[int]) -> Point:
        return self.sum(*(self.times(*term) for term in zip(points, weights, strict=True)))

    def join(self, points: Iterable[Point]) -> bytes:
        return b"".join(map(self.encode, points))

    def split(self, data: bytes, count: int) -> list[Point]:
        size = self.point_size
        if len(data) != count * size:
            raise FormatError(f"malformed message: {len(data)} bytes for {count} points; resend it")
        try:
            return [self.decode(data[at : at + size]) for at in range(0, len(data), size)]
        except ValueError:
            raise FormatError("malformed message: a point is not in the group; resend it") from None

    @cached_property
    def logarithms(self) -> "Logarithms":
        return Logarithms(self)


class Logarithms:
    """Baby-step giant-step, outward from zero. The table is kept, and grows with use."""

    def __init__(self, group: Group) -> None:
        self._group, self._lock = group, Lock()
        self._table = {group.encode(group.message(0)): 0}
        self._reach = self._giant_steps = 0
        self._strides = group.message(-1), group.message(1)

    def find(self, points: Iterable[Point], bound: int) -> list[int]:
        """The value within ±bound that each point stands for. Stops at the first that has none."""
        values = []
        for point in points:
            with self._lock:
                wanted = min(max(math.isqrt(bound), self._giant_steps // 2), bound, _MAX_REACH)
                if wanted > self._reach:
                    self._grow(min(max(wanted, self._reach * 5 // 4), _MAX_REACH))
                values.append(self._search(point, bound))
        return values

    def _grow(self, reach: int) -> None:
        group = self._group
        for sign in (1, -1):
            point, step = group.message(sign * self._reach), group.message(sign)
            for size in range(self._reach + 1, reach + 1):
                point = group.sum(point, step)
                self._table.setdefault(group.encode(point), sign * size)
        self._reach = reach
        self._strides = group.message(-2 * reach - 1), group.message(2 * reach + 1)

    def _search(self, point: Point, bound: int) -> int:
        group, (down, up) = self._group, self._strides
        lowered = raised = point
        for offset in range(0, bound + self._reach + 1, 2 * self._reach + 1):
            for centre, moved in ((offset, lowered), (-offset, raised)):
                near = self._table.get(group.encode(moved))
                if near is not None and abs(centre + near) <= bound:
                    return centre + near
            lowered, raised = group.sum(lowered, down), group.sum(raised, up)
            self._giant_steps += 2
        raise OutOfRangeError


class _Edwards25519(Group):
    """The prime-order subgroup, with points held in their encoding.

    libsodium refuses to multiply a point from outside the subgroup, so none meets a secret.
    """

    name = "edwards25519"
    order = 2**252 + 27742317777372353535851937790883648493
    point_size = 32
    _identity = (1).to_bytes(32, "little")

    def base(self, scalar: int) -> Point:
        if not (scalar := scalar % self.order):
            return self._identity
        return sodium.crypto_scalarmult_ed25519_base_noclamp(scalar.to_bytes(32, "little"))

    def times(self, point: Point, scalar: int) -> Point:
        if not (scalar := scalar % self.order) or point == self._identity:
            return self._identity
        try:
            return sodium.crypto_scalarmult_ed25519_noclamp(scalar.to_bytes(32, "little"), point)
        except CryptoError:
            raise FormatError("malformed message: a point is not in the group; resend it") from None

    def times_each(self, points: Sequence[Point], scalar: int, workers: Workers) -> list[Point]:
        def job(run: Sequence[Point]) -> bytes:
            return _MULTIPLES.encode((self.join(run), len(run), (scalar % self.order).to_bytes(32)))

        multiples = b"".join(workers.share(_multiples, points, job, _MULTIPLES_PER_JOB))
        return self.split(multiples, len(points))

    def sum(self, *points: Point) -> Point:
        terms = [point for point in points if point != self._identity]
        return reduce(sodium.crypto_core_ed25519_add, terms) if terms else self._identity

    def encode(self, point: Point) -> bytes:
        return bytes(point)

    def decode(self, data: bytes) -> Point:
        """Adding nothing returns the same bytes only for a point's one true encoding."""
        with suppress(CryptoError):
            if sodium.crypto_core_ed25519_add(data, self._identity) == data:
                return data
        raise ValueError("not a point of the curve")


CURVE: Group = _Edwards25519()


def _multiples(job: bytes) -> bytes:
    points, count, scalar = _MULTIPLES.decode(job)
    group, times = CURVE, int.from_bytes(scalar)
    return group.join(group.times(point, times) for point in group.split(points, count))
