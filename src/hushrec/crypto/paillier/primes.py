"""Random primes for Paillier moduli."""

import secrets
from collections.abc import Callable
from functools import cache
from itertools import repeat

import gmpy2
import numpy as np
from gmpy2 import mpz
from numpy.typing import NDArray

from hushrec.cores import spread

Progress = Callable[[int, int], None]
"""Called with the number of primes found, of two, and the number of candidates tested."""

_SIEVE_LIMIT = 1 << 22
_WINDOW = 1 << 18
_BATCH = 32


def blum_primes(key_bits: int) -> tuple[mpz, mpz]:
    """p ≡ q ≡ 3 mod 4 with gcd(p−1, q−1) = 2, as fixed-base encryption assumes."""
    p = _blum_prime(key_bits // 2)
    while gmpy2.gcd(p - 1, (q := _blum_prime(key_bits // 2)) - 1) != 2:
        pass
    return p, q


def order_bits(key_bits: int) -> int:
    """The length of each prime in a subgroup's order: twice the key's security level."""
    return 224 if key_bits <= 2048 else 256 if key_bits <= 3072 else 384


def subgroup_prime(key_bits: int) -> tuple[mpz, mpz]:
    """A prime p = 2·a·b + 1 for one half of a key, and a: a short prime, where b is a long one."""
    bits = key_bits // 2
    step = 2 * _blum_prime(bits - order_bits(key_bits) - 2)
    while True:
        order = _candidate(bits) // step
        if gmpy2.is_prime(order) and gmpy2.is_prime(prime := order * step + 1):
            return prime, order


def safe_primes(key_bits: int, progress: Progress | None = None) -> tuple[mpz, mpz]:
    """Two primes 2p′+1 with p′ prime, whose product has `key_bits` bits."""
    found: list[mpz] = []
    tested = 0
    while len(found) < 2:
        candidates = _sieve(_candidate(key_bits // 2))
        batches = (candidates[at : at + _BATCH] for at in range(0, len(candidates), _BATCH))
        for prime in spread(_first_safe, batches):
            tested += _BATCH
            found += [prime] if prime else []
            if progress:
                progress(len(found), tested)
            if prime:
                break  # Two primes from one window would be close enough to factor their product.
    return found[0], found[1]


def is_safe(prime: mpz) -> bool:
    return bool(gmpy2.is_prime(prime) and gmpy2.is_prime(prime // 2))


def _candidate(bits: int) -> mpz:
    # With both top bits set, a product of two has its full length.
    return mpz(secrets.randbits(bits) | 3 << bits - 2 | 3)


def _blum_prime(bits: int) -> mpz:
    return next(filter(gmpy2.is_prime, map(_candidate, repeat(bits))))


def _first_safe(candidates: list[mpz]) -> mpz | None:
    with gmpy2.context(allow_release_gil=True):
        return next((p for p in candidates if gmpy2.powmod(2, p - 1, p) == 1 and is_safe(p)), None)


def _sieve(start: mpz) -> list[mpz]:
    """The numbers p = start + 4k in a window for which neither p nor (p−1)/2 has a small factor."""
    primes = _odd_primes()
    residues = np.array([int(start % prime) for prime in primes.tolist()])
    quarter = ((primes + 1) // 2) ** 2 % primes
    alive = np.ones(_WINDOW, bool)
    small = int(np.searchsorted(primes, _WINDOW))
    for unwanted in (0, 1):
        first = (unwanted - residues) * quarter % primes
        alive[first[first < _WINDOW]] = False
        for at, prime in zip(first[:small].tolist(), primes[:small].tolist(), strict=True):
            alive[at::prime] = False
    return [start + 4 * k for k in np.flatnonzero(alive).tolist()]


@cache
def _odd_primes() -> NDArray[np.intp]:
    prime = np.ones(_SIEVE_LIMIT, bool)
    for factor in range(2, int(_SIEVE_LIMIT**0.5) + 1):
        if prime[factor]:
            prime[factor * factor :: factor] = False
    return np.flatnonzero(prime[3:]) + 3
