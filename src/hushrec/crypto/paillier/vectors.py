"""Vectors under a Paillier key, which add and scale like arrays and never overflow unnoticed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, final

import gmpy2
import numpy as np
from gmpy2 import mpz
from numpy.typing import ArrayLike, NDArray

from hushrec.crypto.common import Arithmetic
from hushrec.crypto.packing import Layout, grid_bound, magnitude, spread_over, to_grid
from hushrec.crypto.paillier.integers import join
from hushrec.crypto.paillier.modulus import Modulus
from hushrec.errors import FormatError, InputError
from hushrec.formats import Format

_VECTOR = Format("paillier-vector", tuple[bytes, Layout, bytes, bool])


@final
class EncryptedVector(Arithmetic):
    """Raw ciphertexts, their layout, and a bound in grid steps on the size of every value.

    The bound may depend on secret factors, so it is never exported: a reader declares its own.
    """

    def __init__(
        self,
        key: Modulus,
        layout: Layout,
        numbers: Sequence[mpz],
        bound: int,
        *,
        fresh: bool = False,
    ) -> None:
        layout.require_room(bound)
        self.key, self.layout, self.numbers, self.bound = key, layout, numbers, bound
        self._exported = [numbers] if fresh else []

    def __len__(self) -> int:
        return self.layout.length

    def __repr__(self) -> str:
        return f"<{len(self)} values in {len(self.numbers)} ciphertexts under {self.key.id.hex()}>"

    def __getitem__(self, index: int | slice | Sequence[int] | NDArray[Any]) -> EncryptedVector:
        """Some values of an unpacked vector."""
        self.require_unpacked()
        if isinstance(index, slice):
            numbers = self.numbers[index]
        elif np.asarray(index).dtype == bool:
            raise InputError("a mask cannot index ciphertexts; give positions (np.flatnonzero)")
        else:
            numbers = [self.numbers[position] for position in to_grid(index)]
        layout = Layout(len(numbers), self.layout.width, 1, self.layout.fraction_bits)
        return EncryptedVector(self.key, layout, numbers, self.bound)

    def __add__(self, other: EncryptedVector | ArrayLike) -> EncryptedVector:
        if isinstance(other, EncryptedVector):
            own, their = alike([self, other])
            return own._derive(own._times(their.numbers), self.bound + other.bound)
        steps = spread_over(to_grid(other, self.layout.fraction_bits), len(self))
        numbers = self.key.shift(self.numbers, self.layout.pack(steps))
        return self._derive(numbers, self.bound + magnitude(steps))

    def __mul__(self, factor: ArrayLike) -> EncryptedVector:
        return self.scaled(factor)

    def scaled(self, factor: ArrayLike, fraction_bits: int = 0) -> EncryptedVector:
        """Times one number or, if unpacked, one for each value. Fraction bits add up."""
        steps, old = to_grid(factor, fraction_bits), self.layout
        if len(steps) != 1:
            self.require_unpacked()
        powers, layout = spread_over(steps, old.count), old.finer(fraction_bits)
        layout.require_room(bound := self.bound * magnitude(steps))
        numbers = [
            gmpy2.powmod(number, power, self.key.square)
            for number, power in zip(self.numbers, powers, strict=True)
        ]
        return EncryptedVector(self.key, layout, numbers, bound)

    def exported(self) -> Sequence[mpz]:
        """The ciphertexts as others may see them: if derived, re-randomised, once."""
        if not self._exported:
            # Threads that race here all return the first entry.
            self._exported.append(self._times(self.key.zeros.take(len(self.numbers))))
        return self._exported[0]

    def to_bytes(self, *, rerandomise: bool = True) -> bytes:
        """Turn `rerandomise` off only for bytes that stay with this party; they remember it."""
        fresh = rerandomise or bool(self._exported)
        numbers = join(self.exported() if fresh else self.numbers, self.key.square)
        return _VECTOR.encode((self.key.id, self.layout, numbers, fresh))

    @classmethod
    def from_bytes(
        cls,
        data: bytes,
        key: Modulus,
        bound: float | None = None,
        *,
        length: int | None = None,
        capacity: float | None = None,
        fraction_bits: int | None = None,
    ) -> EncryptedVector:
        """Read untrusted bytes, refusing any length, capacity or grid other than those given.

        `bound` is the size of the values that the protocol promises; by default, a full slot.
        """
        key_id, layout, body, fresh = _VECTOR.decode(data)
        key.require_id(key_id)
        if not layout.suits(key.bits):
            raise FormatError("malformed paillier-vector (impossible packing); encrypt it again")
        grid = layout.fraction_bits
        limit = layout.capacity if bound is None else grid_bound(bound, grid)
        if length not in (None, layout.length):
            raise FormatError(f"expected {length} encrypted values, found {layout.length}")
        if (
            fraction_bits not in (None, grid)
            or limit > layout.capacity
            or (
                capacity is not None and grid_bound(capacity, grid).bit_length() != layout.width - 1
            )
        ):
            raise FormatError("this vector is packed for other bounds; use the agreed settings")
        return cls(key, layout, key.read_units(body, layout.count), limit, fresh=fresh)

    @classmethod
    def from_integers(cls, ciphertexts: Iterable[int], key: Modulus, bound: int) -> EncryptedVector:
        """Another library's ciphertexts, each of one signed integer."""
        numbers = [mpz(number) % key.square for number in ciphertexts]
        numbers = key.read_units(join(numbers, key.square), len(numbers))
        return cls(key, Layout.plan(key.bits, len(numbers), None), numbers, grid_bound(bound))

    def unpack(self, plaintexts: Iterable[mpz]) -> NDArray[Any]:
        return self.layout.unpack(plaintexts, self.key.n, self.bound)

    def without_checksum(self) -> EncryptedVector:
        layout = self.layout.without_checksum()
        return EncryptedVector(self.key, layout, self.numbers[: layout.count], self.bound)

    def require_unpacked(self) -> None:
        if self.layout.slots > 1:
            raise InputError("packed values cannot be treated one by one; use encrypt_each")

    def _times(self, numbers: Sequence[mpz]) -> list[mpz]:
        square = self.key.square
        return [a * b % square for a, b in zip(self.numbers, numbers, strict=True)]

    def _derive(self, numbers: list[mpz], bound: int) -> EncryptedVector:
        return EncryptedVector(self.key, self.layout, numbers, bound)


def alike(vectors: Sequence[EncryptedVector]) -> Sequence[EncryptedVector]:
    """The terms of a sum, in one layout. A sum has a checksum only if every term has."""
    if not all(vector.layout.checksum for vector in vectors):
        vectors = [vector.without_checksum() for vector in vectors]
    for vector in vectors:
        vectors[0].key.require_id(vector.key.id)
        if vector.layout != vectors[0].layout:
            raise InputError(
                "the vectors differ in length, capacity or fraction bits; encrypt them alike"
            )
    return vectors
