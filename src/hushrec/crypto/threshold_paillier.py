"""Paillier whose key is shared among key holders (Fouque–Poupard–Stern), with a trusted dealer.

With Δ = holders!, holder u raises ciphertexts to 2Δs_u and proves, for a random product of them
all, that it used the exponent behind its verification key v^(Δs_u).
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import gmpy2
from gmpy2 import mpz

from hushrec.cores import THREADS, Workers
from hushrec.crypto.paillier.integers import (
    as_bytes,
    join,
    on_all_cores,
    product_of_powers,
    random_below,
    random_unit,
    secret_powers,
)
from hushrec.crypto.paillier.keys import DEFAULT_BITS, PrivateKey, PublicKey, check_key_bits
from hushrec.crypto.paillier.primes import Progress, is_safe, safe_primes
from hushrec.crypto.paillier.vectors import EncryptedVector
from hushrec.crypto.sharing import (
    CHALLENGE_BITS,
    Combined,
    challenges,
    check_committee,
    lagrange,
    shamir_shares,
    sift,
)
from hushrec.errors import FormatError, InputError
from hushrec.formats import Format

_KEY = Format("threshold-paillier-key", tuple[bytes, int, int, bytes])
_HOLDER = Format("threshold-paillier-holder", tuple[bytes, int, bytes])
_SHARE = Format("threshold-paillier-share", tuple[bytes, bytes, bytes, bytes])


@dataclass(frozen=True, repr=False)
class ThresholdKey:
    """All that is public. Devices need only `public`; any `needed` holders decrypt."""

    public: PublicKey
    needed: int
    theta: mpz
    base: mpz
    verifiers: tuple[mpz, ...]

    @property
    def holders(self) -> int:
        return len(self.verifiers)

    def to_bytes(self) -> bytes:
        numbers = join((self.theta, self.base, *self.verifiers), self.public.square)
        return _KEY.encode((self.public.to_bytes(), self.holders, self.needed, numbers))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        key, holders, needed, numbers = _KEY.decode(data)
        check_committee(holders, needed)
        public = PublicKey.from_bytes(key)
        theta, base, *verifiers = public.read_units(numbers, holders + 2)
        return cls(public, needed, theta, base, tuple(verifiers))

    def check_share(self, vector: EncryptedVector, holder: int, share: bytes) -> None:
        """Raise unless this one share is right, so that a combiner knows to ask another holder."""
        if self._verified(holder, vector.exported(), share) is None:
            raise FormatError(f"the share of key holder {holder} fails its proof")

    def combine(self, vector: EncryptedVector, shares: Mapping[int, bytes]) -> Combined:
        """Decrypt from shares by holder number, leaving out and naming the wrong ones."""
        self.public.require_id(vector.key.id)
        n, square, ciphertexts = self.public.n, self.public.square, vector.exported()
        good, wrong = sift(
            shares,
            lambda holder, share: self._verified(holder, ciphertexts, share),
            self.holders,
            self.needed,
        )
        # The coefficients' common factor is most of their length, and is cheaper to divide out.
        coefficients = lagrange(good, self.holders)
        common = math.gcd(*coefficients)
        powers = [2 * coefficient // common for coefficient in coefficients]
        scale = gmpy2.invert(4 * math.factorial(self.holders) ** 2 // common * self.theta, n)
        columns = zip(*good.values(), strict=True)
        plaintexts = (
            product_of_powers(parts, powers, square) // n * scale % n for parts in columns
        )
        return Combined(vector.unpack(plaintexts), wrong)

    def _verified(self, holder: int, ciphertexts: Sequence[mpz], share: bytes) -> list[mpz] | None:
        key_id, body, challenge, response = _SHARE.decode(share)
        self.public.require_id(key_id)
        if len(challenge) > CHALLENGE_BITS // 8 or len(response) > self._nonce_bits // 8 + 2:
            return None
        square, parts = self.public.square, self.public.read_units(body, len(ciphertexts))
        e, z = mpz.from_bytes(challenge, "big"), mpz.from_bytes(response, "big")
        claim, weights, batch = self._batch(holder, ciphertexts, body)
        claimed = product_of_powers(parts, weights, square) ** 2
        commitments = on_all_cores(
            lambda pair: product_of_powers(pair, (z, -e), square),
            [(batch, claimed), (self.base, self.verifiers[holder - 1])],
        )
        return parts if challenges(1, *claim, join(commitments, square)) == [e] else None

    def _batch(
        self, holder: int, ciphertexts: Sequence[mpz], parts: bytes
    ) -> tuple[tuple[bytes, ...], list[int], mpz]:
        """What the holder claims, a weight for each ciphertext, and (Π c^weight)⁴."""
        square = self.public.square
        claim = self.to_bytes(), holder.to_bytes(2, "big"), join(ciphertexts, square), parts
        weights = challenges(len(ciphertexts), *claim)
        return claim, weights, product_of_powers(ciphertexts, weights, square) ** 4 % square

    @cached_property
    def _nonce_bits(self) -> int:
        """Enough to hide challenge × Δs_u, with 128 bits to spare."""
        largest = self.public.square * math.factorial(self.holders)
        return int(largest.bit_length()) + CHALLENGE_BITS + 128


@dataclass(frozen=True)
class Holder:
    """One share of a key. Holders are numbered from 1."""

    key: ThresholdKey
    number: int
    secret: mpz = field(repr=False)

    def share(self, vector: EncryptedVector, workers: Workers = THREADS) -> bytes:
        """This holder's part in decrypting the vector, with one proof for all of it."""
        key, square, ciphertexts = self.key, self.key.public.square, vector.exported()
        key.public.require_id(vector.key.id)
        exponent = math.factorial(key.holders) * self.secret
        parts = join(secret_powers(ciphertexts, 2 * exponent, square, workers), square)
        claim, _, batch = key._batch(self.number, ciphertexts, parts)
        nonce = random_below(1 << key._nonce_bits) + 1
        commitments = secret_powers([batch, key.base], nonce, square)
        [e] = challenges(1, *claim, join(commitments, square))
        return _SHARE.encode(
            (key.public.id, parts, as_bytes(mpz(e)), as_bytes(nonce + e * exponent))
        )

    def to_secret_bytes(self) -> bytes:
        """The share, unprotected, and the public key: store it where only its holder can read."""
        return _HOLDER.encode((self.key.to_bytes(), self.number, as_bytes(self.secret)))

    @classmethod
    def from_secret_bytes(cls, data: bytes) -> Self:
        public, number, share = _HOLDER.decode(data)
        key, secret = ThresholdKey.from_bytes(public), mpz.from_bytes(share, "big")
        square, exponent = key.public.square, math.factorial(key.holders) * secret
        if not (
            1 <= number <= key.holders
            and 0 < secret < square
            and gmpy2.powmod_sec(key.base, exponent, square) == key.verifiers[number - 1]
        ):
            raise FormatError("this share does not match its key; use an undamaged copy")
        return cls(key, number, secret)


def deal(
    holders: int,
    needed: int,
    bits: int = DEFAULT_BITS,
    *,
    progress: Progress | None = None,
    primes: tuple[int, int] | None = None,
) -> tuple[ThresholdKey, list[Holder]]:
    """A new key for any `needed` (t+1) of the holders. Ready safe `primes` override `bits`."""
    check_committee(holders, needed)
    check_key_bits(bits)
    p, q = map(mpz, primes or safe_primes(bits, progress))
    if not (is_safe(p) and is_safe(q)) or p.bit_length() != q.bit_length():
        raise InputError("threshold keys need two safe primes of one length; omit `primes`")
    public = PrivateKey(p, q).public
    squares = (p // 2) * (q // 2)
    order = public.n * squares
    polynomial = [
        random_unit(public.n) * squares,
        *(random_below(order) for _ in range(needed - 1)),
    ]
    return share_out(public, order, polynomial, holders, polynomial[0] % public.n)


def share_out(
    public: PublicKey, order: int, polynomial: Sequence[int], holders: int, theta: int
) -> tuple[ThresholdKey, list[Holder]]:
    """The dealer's last step, apart so that published vectors can supply its choices."""
    secrets = [mpz(share) for share in shamir_shares(polynomial, holders, order)]
    base, delta = random_unit(public.square) ** 2 % public.square, math.factorial(holders)
    verifiers = on_all_cores(
        lambda secret: gmpy2.powmod_sec(base, delta * secret, public.square), secrets
    )
    key = ThresholdKey(public, len(polynomial), mpz(theta), base, tuple(verifiers))
    return key, [Holder(key, number, secret) for number, secret in enumerate(secrets, 1)]
