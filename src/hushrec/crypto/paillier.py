"""Paillier's cryptosystem with g = n + 1: E(m) = (1 + m·n) · r^n mod n²."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Self

import gmpy2
from gmpy2 import mpz
from numpy.typing import ArrayLike, NDArray

from hushrec.crypto.common import NamedKey
from hushrec.crypto.encrypted import EncryptedVector
from hushrec.crypto.integers import as_bytes, on_all_cores, product, split
from hushrec.crypto.packing import Layout, grid_bound, within
from hushrec.crypto.primes import blum_primes
from hushrec.crypto.zeros import FixedBaseZeros, UniformZeros
from hushrec.errors import FormatError, InputError
from hushrec.formats import Format

__all__ = ["DEFAULT_BITS", "EncryptedVector", "PrivateKey", "PublicKey", "check_key_bits"]

DEFAULT_BITS = 3072
MIN_BITS = 2048
MAX_BITS = 8192

_PUBLIC = Format("paillier-public-key", bytes)
_PRIVATE = Format("paillier-private-key", tuple[bytes, bytes])


def check_key_bits(bits: int) -> None:
    if not MIN_BITS <= bits <= MAX_BITS or bits % 2:
        raise InputError(
            f"a Paillier key has an even number of bits from {MIN_BITS} to {MAX_BITS}, "
            f"not {bits}; use {DEFAULT_BITS}"
        )


class _Encryptor(ABC):
    public: "PublicKey"
    _fixed_base: FixedBaseZeros

    def encrypt(
        self,
        values: ArrayLike,
        bound: float,
        capacity: float | None = None,
        *,
        fraction_bits: int = 0,
    ) -> EncryptedVector:
        """Pack and encrypt values within ±bound, leaving room for results up to ±capacity.

        The capacity, by default the bound, shows in the ciphertext: never derive it from secrets.
        """
        room = grid_bound(bound if capacity is None else capacity, fraction_bits)
        return self._encrypt(values, bound, room, fraction_bits)

    def encrypt_each(
        self, values: ArrayLike, bound: float, *, fraction_bits: int = 0
    ) -> EncryptedVector:
        """One ciphertext for each value, as indexing and inner products need."""
        return self._encrypt(values, bound, None, fraction_bits)

    def prepare_encryption(self, ciphertexts: int) -> None:
        """Build now the table that so many encryptions would build as they go."""
        self._fixed_base.prepare(ciphertexts)

    def _encrypt(
        self, values: ArrayLike, bound: float, capacity: int | None, fraction_bits: int
    ) -> EncryptedVector:
        key, limit = self.public, grid_bound(bound, fraction_bits)
        steps = within(values, limit, fraction_bits)
        layout = Layout.plan(key.bits, len(steps), capacity, fraction_bits)
        layout.require_room(limit)
        zeros = [self._from_residues(zero) for zero in self._fixed_base.take(layout.count)]
        return EncryptedVector(key, layout, key.shift(zeros, layout.pack(steps)), limit, fresh=True)

    @abstractmethod
    def _from_residues(self, residues: list[mpz]) -> mpz: ...


class PublicKey(NamedKey, _Encryptor):
    """A modulus n. `toy` skips every check, for published test vectors."""

    def __init__(self, n: int | mpz, *, toy: bool = False) -> None:
        self.n = mpz(n)
        self.bits = self.n.bit_length()
        if not toy:
            _check_modulus(self.n)
        self.square = self.n**2
        super().__init__("paillier", as_bytes(self.n))
        self.public = self
        self.zeros = UniformZeros(self.n)
        self._fixed_base = FixedBaseZeros(self.n, [self.n])

    def to_bytes(self) -> bytes:
        return _PUBLIC.encode(as_bytes(self.n))

    @staticmethod
    def from_bytes(data: bytes) -> "PublicKey":
        return _known_key(mpz.from_bytes(_PUBLIC.decode(data), "big"))

    def shift(self, ciphertexts: Sequence[mpz], plaintexts: Sequence[mpz]) -> list[mpz]:
        """Add a plaintext to each raw ciphertext."""
        n = self.n
        return [
            (c + c % n * m % n * n) % self.square
            for c, m in zip(ciphertexts, plaintexts, strict=True)
        ]

    def read_units(self, data: bytes, count: int) -> list[mpz]:
        """Raw ciphertexts from untrusted bytes. One non-unit would wreck any sum that it joined."""
        numbers = split(data, self.square, count)
        if gmpy2.gcd(product((number % self.n for number in numbers), self.n), self.n) != 1:
            raise FormatError("malformed message: a number is no ciphertext; encrypt it again")
        return numbers

    def _from_residues(self, residues: list[mpz]) -> mpz:
        return residues[0]


class PrivateKey(_Encryptor):
    """The primes p and q. It encrypts too, faster than its public key."""

    def __init__(self, p: int | mpz, q: int | mpz, *, toy: bool = False) -> None:
        self.p, self.q = p, q = mpz(p), mpz(q)
        self.public = PublicKey(p * q, toy=toy)
        if not (gmpy2.is_prime(p) and gmpy2.is_prime(q)) or gmpy2.gcd(p * q, (p - 1) * (q - 1)) > 1:
            raise InputError("these are not the primes of a Paillier key; generate a new one")
        self._squares = p * p, q * q
        self._p_inverse, self._q_inverse = gmpy2.invert(p, q), gmpy2.invert(q, p)
        self._square_inverse = gmpy2.invert(q * q, p * p)
        self._fixed_base = FixedBaseZeros(p * q, [p, q])

    @classmethod
    def generate(cls, bits: int = DEFAULT_BITS) -> Self:
        check_key_bits(bits)
        return cls(*blum_primes(bits))

    def to_secret_bytes(self) -> bytes:
        """The key, unprotected: store it where only its owner can read."""
        return _PRIVATE.encode((as_bytes(self.p), as_bytes(self.q)))

    @classmethod
    def from_secret_bytes(cls, data: bytes) -> Self:
        return cls(*(mpz.from_bytes(prime, "big") for prime in _PRIVATE.decode(data)))

    def decrypt(self, vector: EncryptedVector) -> NDArray[Any]:
        self.public.require_id(vector.key.id)
        return vector.unpack(self.decrypt_raw(vector.numbers))

    def decrypt_raw(self, ciphertexts: Sequence[mpz]) -> list[mpz]:
        """Residues modulo n, by the Chinese remainder theorem."""
        p, q, (p_square, q_square) = self.p, self.q, self._squares

        def decrypt(c: mpz) -> mpz:
            # c^(p−1) = 1 − m·q·p modulo p², and likewise for q.
            at_p = -(gmpy2.powmod_sec(c % p_square, p - 1, p_square) // p) * self._q_inverse
            at_q = -(gmpy2.powmod_sec(c % q_square, q - 1, q_square) // q) * self._p_inverse % q
            return at_q + (at_p - at_q) * self._q_inverse % p * q

        return on_all_cores(decrypt, ciphertexts)

    def _from_residues(self, residues: list[mpz]) -> mpz:
        (at_p, at_q), (p_square, q_square) = residues, self._squares
        return at_q + (at_p - at_q) * self._square_inverse % p_square * q_square


@lru_cache(maxsize=8)
def _known_key(n: mpz) -> PublicKey:
    """A key that arrives again keeps its table and its pool."""
    return PublicKey(n)


def _check_modulus(n: mpz) -> None:
    if not MIN_BITS <= n.bit_length() <= MAX_BITS:
        raise InputError(
            f"this Paillier key has {n.bit_length()} bits; use one of {MIN_BITS} to {MAX_BITS}"
        )
    if n < 0 or gmpy2.gcd(n, gmpy2.primorial(10_000)) != 1 or gmpy2.is_power(n) or n.is_prime():
        raise InputError("this Paillier modulus is easy to factor; generate a new key")
