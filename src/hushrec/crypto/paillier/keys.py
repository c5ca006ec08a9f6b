"""Paillier's cryptosystem with g = n + 1: E(m) = (1 + m·n) · r^n mod n².

Under a key with a subgroup whose order is short and secret (Paillier's Scheme 3), fresh encryptions
take r from it, so short exponents decrypt them. Every other ciphertext decrypts the ordinary way.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

import gmpy2
from gmpy2 import mpz
from numpy.typing import ArrayLike, NDArray

from hushrec.cores import THREADS, Workers
from hushrec.crypto.packing import Layout, grid_bound, within
from hushrec.crypto.paillier.integers import as_bytes, random_unit, secret_powers
from hushrec.crypto.paillier.modulus import Modulus
from hushrec.crypto.paillier.primes import blum_primes, subgroup_prime
from hushrec.crypto.paillier.vectors import EncryptedVector
from hushrec.crypto.paillier.zeros import FixedBaseZeros
from hushrec.errors import InputError
from hushrec.formats import Format

__all__ = ["DEFAULT_BITS", "EncryptedVector", "PrivateKey", "PublicKey", "check_key_bits"]

DEFAULT_BITS = 3072
MIN_BITS = 2048
MAX_BITS = 8192

_PUBLIC = Format("paillier-public-key", tuple[bytes, bytes])
_PRIVATE = Format("paillier-private-key", tuple[bytes, bytes, bytes, bytes, bytes])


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


class PublicKey(Modulus, _Encryptor):
    """`toy` skips the checks of n and the generator, for test vectors."""

    def __init__(self, n: int | mpz, generator: int | mpz = 0, *, toy: bool = False) -> None:
        if not toy:
            _check_public(mpz(n), mpz(generator))
        super().__init__(mpz(n), mpz(generator))
        self.public = self
        self._fixed_base = FixedBaseZeros(self.n, [self.n], self.generator)

    def to_bytes(self) -> bytes:
        return _PUBLIC.encode((as_bytes(self.n), as_bytes(self.generator)))

    @staticmethod
    def from_bytes(data: bytes) -> "PublicKey":
        return _known_key(*(mpz.from_bytes(part, "big") for part in _PUBLIC.decode(data)))

    def empty_sum(self, length: int, capacity: int) -> EncryptedVector:
        layout = Layout.plan(self.bits, length, capacity)
        # No checksum sees a sum go round n, so leave room for more terms than can ever come.
        if layout.width > self.bits - 64:
            raise InputError("such a total could wrap around its key; lower the capacity")
        return EncryptedVector(self, layout, [mpz(1)] * layout.count, 0)

    def read_term(self, data: bytes, length: int, capacity: int) -> EncryptedVector:
        return EncryptedVector.from_bytes(
            data, self, 0, length=length, capacity=capacity, fraction_bits=0
        )

    def _from_residues(self, residues: list[mpz]) -> mpz:
        return residues[0]


class Subgroup(NamedTuple):
    """A generator modulo n, and its prime orders modulo p and modulo q."""

    generator: mpz
    p_order: mpz
    q_order: mpz


class _PrimeModulus:
    """Decryption modulo one prime p of n = p·q, where c^e = 1 + m·e·q·p modulo p²."""

    def __init__(self, p: mpz, q: mpz, order: mpz) -> None:
        self._p, self.square, self._order, self._rest = p, p * p, order, (p - 1) // order
        self._short_scale, self._full_scale = gmpy2.invert(order * q, p), gmpy2.invert(-q, p)

    def decrypt(self, ciphertexts: Sequence[mpz], workers: Workers) -> list[mpz]:
        p, powers = self._p, secret_powers(ciphertexts, self._order, self.square, workers)
        outside = [power for power in powers if power % p != 1]
        full = iter(secret_powers(outside, self._rest, self.square, workers))
        return [
            (
                power // p * self._short_scale
                if power % p == 1
                else next(full) // p * self._full_scale
            )
            % p
            for power in powers
        ]


class PrivateKey(_Encryptor):
    """The primes p and q. It encrypts too, faster than its public key."""

    def __init__(
        self, p: int | mpz, q: int | mpz, subgroup: Subgroup | None = None, *, toy: bool = False
    ) -> None:
        self.p, self.q = p, q = mpz(p), mpz(q)
        self._subgroup = generator, p_order, q_order = subgroup or Subgroup(mpz(0), p - 1, q - 1)
        self.public = PublicKey(p * q, generator, toy=toy)
        if gmpy2.gcd(p * q, (p - 1) * (q - 1)) > 1 or not all(
            gmpy2.is_prime(prime) and order > 0 and (prime - 1) % order == 0
            for prime, order in ((p, p_order), (q, q_order))
        ):
            raise InputError("these are not the primes of a Paillier key; generate a new one")
        self._moduli = _PrimeModulus(p, q, p_order), _PrimeModulus(q, p, q_order)
        self._q_inverse, self._square_inverse = gmpy2.invert(q, p), gmpy2.invert(q * q, p * p)
        self._fixed_base = FixedBaseZeros(p * q, [p, q], generator)

    @classmethod
    def generate(cls, bits: int = DEFAULT_BITS, *, subgroup: bool = False) -> Self:
        """With a subgroup, a key is faster, and rests on Scheme 3's stronger assumption."""
        check_key_bits(bits)
        if not subgroup:
            return cls(*blum_primes(bits))
        (p, p_order), (q, q_order) = subgroup_prime(bits), subgroup_prime(bits)
        cofactor = (p - 1) * (q - 1) // (p_order * q_order)
        generator = gmpy2.powmod_sec(random_unit(p * q), cofactor, p * q)
        return cls(p, q, Subgroup(generator, p_order, q_order))

    def to_secret_bytes(self) -> bytes:
        """The key, unprotected: store it where only its owner can read."""
        p, q, generator, p_order, q_order = map(as_bytes, (self.p, self.q, *self._subgroup))
        return _PRIVATE.encode((p, q, generator, p_order, q_order))

    @classmethod
    def from_secret_bytes(cls, data: bytes) -> Self:
        p, q, *subgroup = (mpz.from_bytes(part, "big") for part in _PRIVATE.decode(data))
        return cls(p, q, Subgroup(*subgroup))

    def decrypt(self, vector: EncryptedVector, workers: Workers = THREADS) -> NDArray[Any]:
        self.public.require_id(vector.key.id)
        return vector.unpack(self.decrypt_raw(vector.numbers, workers))

    def decrypt_raw(self, ciphertexts: Sequence[mpz], workers: Workers = THREADS) -> list[mpz]:
        """Residues modulo n, by the Chinese remainder theorem."""
        pairs = zip(*(each.decrypt(ciphertexts, workers) for each in self._moduli), strict=True)
        return [at_q + (at_p - at_q) * self._q_inverse % self.p * self.q for at_p, at_q in pairs]

    def _from_residues(self, residues: list[mpz]) -> mpz:
        (at_p, at_q), (p, q) = residues, self._moduli
        return at_q + (at_p - at_q) * self._square_inverse % p.square * q.square


@lru_cache(maxsize=8)
def _known_key(n: mpz, generator: mpz) -> PublicKey:
    """A key that arrives again keeps its table and its pool."""
    return PublicKey(n, generator)


def _check_public(n: mpz, generator: mpz) -> None:
    if not MIN_BITS <= n.bit_length() <= MAX_BITS:
        raise InputError(
            f"this Paillier key has {n.bit_length()} bits; use one of {MIN_BITS} to {MAX_BITS}"
        )
    if n < 0 or gmpy2.gcd(n, gmpy2.primorial(10_000)) != 1 or gmpy2.is_power(n) or n.is_prime():
        raise InputError("this Paillier modulus is easy to factor; generate a new key")
    if generator and not (0 < generator < n and gmpy2.gcd(generator**3 - generator, n) == 1):
        raise InputError("this Paillier key's generator would hide nothing; generate a new key")
