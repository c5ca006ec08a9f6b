"""Exponential ElGamal on integer vectors: E(m) = (r·G, m·G + r·H), for the public key H = s·G."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Sequence
from typing import Self, final

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hushrec.cores import THREADS, Workers
from hushrec.crypto.common import Arithmetic, NamedKey
from hushrec.crypto.elgamal.groups import CURVE, MAX_LOGARITHM, Group, Point
from hushrec.crypto.packing import grid_bound, magnitude, spread_over, to_grid, within
from hushrec.errors import FormatError, InputError
from hushrec.formats import Format

_PUBLIC = Format("elgamal-public-key", tuple[str, bytes])
_PRIVATE = Format("elgamal-private-key", tuple[bytes, bytes])
_VECTOR = Format("elgamal-vector", tuple[bytes, bytes, bytes])
_REQUEST = Format("elgamal-request", tuple[bytes, bytes])
_OPENED = Format("elgamal-opened", tuple[bytes, bytes])

# Added to each value and taken off again, so that a zero takes no shortcut that a clock could see.
_DETOUR = 2 * MAX_LOGARITHM


def random_scalar(group: Group) -> int:
    return 1 + secrets.randbelow(group.order - 1)


class PublicKey(NamedKey):
    def __init__(self, point: Point, group: Group = CURVE) -> None:
        if group.encode(point) == group.encode(group.sum()):
            raise InputError("this ElGamal key would hide nothing; generate a new one")
        self.point, self.group = point, group
        super().__init__("elgamal", group.encode(point))

    def encrypt(self, values: ArrayLike, bound: int) -> EncryptedVector:
        """Encrypt integers within ±bound."""
        limit = _searchable(grid_bound(bound))
        steps = within(values, limit).tolist()
        return self.encrypt_with(steps, limit, [random_scalar(self.group) for _ in steps])

    def encrypt_with(self, steps: list[int], bound: int, nonces: list[int]) -> EncryptedVector:
        """`encrypt` with given randomness, for published vectors. A reused nonce leaks values."""
        group, back = self.group, self.group.message(-_DETOUR)
        seconds = [
            group.sum(group.times(self.point, nonce), group.message(step + _DETOUR), back)
            for step, nonce in zip(steps, nonces, strict=True)
        ]
        return EncryptedVector(self, list(map(group.base, nonces)), seconds, bound, fresh=True)

    def empty_sum(self, length: int, capacity: int) -> EncryptedVector:
        _searchable(capacity)
        nothing = [self.group.sum()] * length
        return EncryptedVector(self, nothing, nothing, 0)

    def read_term(self, data: bytes, length: int, capacity: int) -> EncryptedVector:
        return EncryptedVector.from_bytes(data, self, 0, length=length)

    def to_bytes(self) -> bytes:
        return _PUBLIC.encode((self.group.name, self.group.encode(self.point)))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        name, point = _PUBLIC.decode(data)
        if name != CURVE.name:
            raise FormatError(f"this key is in the unknown group {name[:40]!r}; upgrade hushrec")
        # Multiplying refuses a point from outside the subgroup.
        return cls(CURVE.times(CURVE.split(point, 1)[0], 1))


class PrivateKey:
    def __init__(self, secret: int, group: Group = CURVE) -> None:
        self._secret, self.public = secret, PublicKey(group.base(secret), group)

    @classmethod
    def generate(cls) -> Self:
        return cls(random_scalar(CURVE))

    def decrypt(self, vector: EncryptedVector) -> NDArray[np.int64]:
        self.public.require_id(vector.key.id)
        return vector.decode(self._unmaskers(vector.firsts, THREADS))

    def open(self, request: bytes, noise: ArrayLike, workers: Workers = THREADS) -> bytes:
        """Answer `EncryptedVector.request`, adding integer noise; for no noise, give zeros.

        The reply is noise·G − s·c₁, which the asker adds to c₂.
        """
        group, steps = self.public.group, to_grid(noise).tolist()
        key_id, firsts = _REQUEST.decode(request)
        self.public.require_id(key_id)
        unmaskers = self._unmaskers(group.split(firsts, len(steps)), workers)
        return _OPENED.encode(
            (key_id, group.join(map(group.sum, unmaskers, map(group.message, steps))))
        )

    def to_secret_bytes(self) -> bytes:
        """The key, unprotected: store it where only its owner can read."""
        return _PRIVATE.encode((self.public.id, self._secret.to_bytes(32, "big")))

    @classmethod
    def from_secret_bytes(cls, data: bytes) -> Self:
        key_id, secret = _PRIVATE.decode(data)
        key = cls(int.from_bytes(secret, "big") % CURVE.order)
        if key.public.id != key_id:
            raise FormatError("this ElGamal key is damaged; use an undamaged copy")
        return key

    def _unmaskers(self, firsts: Sequence[Point], workers: Workers) -> list[Point]:
        return self.public.group.times_each(firsts, -self._secret, workers)


@final
class EncryptedVector(Arithmetic):
    """The points c₁ and c₂ of each value, and a bound on the values, which is never exported."""

    def __init__(
        self,
        key: PublicKey,
        firsts: Sequence[Point],
        seconds: Sequence[Point],
        bound: int,
        *,
        fresh: bool = False,
    ) -> None:
        self.key, self.firsts, self.seconds, self.bound = key, firsts, seconds, _searchable(bound)
        self._fresh = fresh
        self._exported: list[EncryptedVector] = []

    def __len__(self) -> int:
        return len(self.firsts)

    def __add__(self, other: EncryptedVector | ArrayLike) -> EncryptedVector:
        group = self.key.group
        if not isinstance(other, EncryptedVector):
            steps = spread_over(to_grid(other), len(self))
            points = [group.message(step) for step in steps]
            other = EncryptedVector(self.key, [group.sum()] * len(self), points, magnitude(steps))
        self.key.require_id(other.key.id)
        if len(other) != len(self):
            raise InputError(f"cannot add {len(other)} values to {len(self)}; give equal lengths")
        firsts = list(map(group.sum, self.firsts, other.firsts))
        seconds = list(map(group.sum, self.seconds, other.seconds))
        return EncryptedVector(self.key, firsts, seconds, self.bound + other.bound)

    def __mul__(self, factor: ArrayLike) -> EncryptedVector:
        times, steps = self.key.group.times, spread_over(to_grid(factor), len(self))
        firsts, seconds = (list(map(times, part, steps)) for part in (self.firsts, self.seconds))
        return EncryptedVector(self.key, firsts, seconds, self.bound * magnitude(steps))

    def dot(self, weights: ArrayLike) -> EncryptedVector:
        """The inner product with plain integers, as a vector of one value."""
        group, steps = self.key.group, spread_over(to_grid(weights), len(self))
        first, second = (group.weighted_sum(part, steps) for part in (self.firsts, self.seconds))
        return EncryptedVector(self.key, [first], [second], self.bound * sum(map(abs, steps)))

    def exported(self) -> EncryptedVector:
        """The vector as others may see it: if derived, re-randomised, once."""
        if self._fresh:
            return self
        if not self._exported:
            self._exported.append(self + self.key.encrypt(np.zeros(len(self), int), 0))
        return self._exported[0]

    def request(self) -> bytes:
        """The c₁ parts alone, which say nothing of the values, for `PrivateKey.open`."""
        return _REQUEST.encode((self.key.id, self.key.group.join(self.exported().firsts)))

    def finish(self, opened: bytes) -> NDArray[np.int64]:
        """The values plus the helper's noise, which together must lie within the bound."""
        key_id, points = _OPENED.decode(opened)
        self.key.require_id(key_id)
        return self.exported().decode(self.key.group.split(points, len(self)))

    def decode(self, unmaskers: Iterable[Point]) -> NDArray[np.int64]:
        """The values, given −s·c₁ for each."""
        group = self.key.group
        points = map(group.sum, self.seconds, unmaskers)
        return np.array(group.logarithms.find(points, self.bound), np.int64)

    def to_bytes(self, *, rerandomise: bool = True) -> bytes:
        """Turn `rerandomise` off only for bytes that stay with this party."""
        join, vector = self.key.group.join, self.exported() if rerandomise else self
        return _VECTOR.encode((self.key.id, join(vector.firsts), join(vector.seconds)))

    @classmethod
    def from_bytes(
        cls, data: bytes, key: PublicKey, bound: int, *, length: int | None = None
    ) -> Self:
        """Read untrusted bytes. `bound` is the size of the values that the protocol promises."""
        key_id, firsts, seconds = _VECTOR.decode(data)
        key.require_id(key_id)
        count = len(firsts) // key.group.point_size if length is None else length
        split = key.group.split
        return cls(key, split(firsts, count), split(seconds, count), grid_bound(bound), fresh=True)


def _searchable(bound: int) -> int:
    if bound > MAX_LOGARITHM:
        raise InputError(
            f"ElGamal decrypts by search, up to ±{MAX_LOGARITHM:,}; lower the bound or use Paillier"
        )
    return bound
