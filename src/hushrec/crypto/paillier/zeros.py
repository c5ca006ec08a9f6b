"""Paillier encryptions of zero, which are what makes a ciphertext random."""

import os
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from operator import getitem
from typing import Any
from weakref import WeakSet

import gmpy2
import numpy as np
from gmpy2 import mpz

from hushrec.crypto.paillier.integers import on_all_cores, random_unit
from hushrec.crypto.paillier.multiplication import ONE, Halved, halve, horner, multiply
from hushrec.crypto.paillier.primes import order_bits

_BLOCKS = 8
_MAX_TEETH = 10  # Larger tables lose to cache misses what they save in multiplications.


class UniformZeros:
    """r^n for uniform r: these hide a ciphertext's history even from the key's owner."""

    def __init__(self, n: mpz) -> None:
        self._n = n
        self._pool: deque[mpz] = deque()
        _POOLS.add(self)

    def __len__(self) -> int:
        return len(self._pool)

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy must not hand out the same zeros.
        return UniformZeros, (self._n,)

    def prepare(self, count: int) -> None:
        """Fill the pool up to `count`."""
        self._pool.extend(self._compute(count - len(self)))

    def take(self, count: int) -> list[mpz]:
        taken: list[mpz] = []
        with suppress(IndexError):
            while len(taken) < count:
                taken.append(self._pool.popleft())
        return taken + self._compute(count - len(taken))

    def _compute(self, count: int) -> list[mpz]:
        n, square = self._n, self._n**2
        return on_all_cores(lambda _: gmpy2.powmod(random_unit(n), n, square), range(count))


class FixedBaseZeros:
    """Zeros h^(n·r), for a fixed h and a fresh short r, by a Lim–Lee comb that grows with use.

    If h generates a key's small subgroup, r is long enough to be uniform in it. Without one,
    h = −x² and r is half as long as n (Damgård–Jurik–Nielsen). The moduli are n, or p and q.
    """

    def __init__(self, n: mpz, moduli: Sequence[mpz], generator: mpz | None) -> None:
        self._n, self._moduli = n, moduli
        self._root = generator or -(random_unit(n) ** 2) % n
        bits = int(n.bit_length())
        self._bits = 2 * order_bits(bits) + 128 if generator else (bits + 1) // 2
        self._served = 0
        self._combs: list[_Comb] = []

    def prepare(self, count: int) -> list["_Comb"]:
        """Build the tables that suit `count` encryptions, unless those at hand are near enough."""

        def cost(teeth: int) -> float:
            return (2 * _BLOCKS << teeth) + count * self._bits / teeth

        teeth, combs = min(range(2, _MAX_TEETH + 1), key=cost), self._combs
        if not combs or combs[0].teeth < teeth - (teeth < _MAX_TEETH):
            self._combs = combs = [
                _Comb(self._root, self._n, modulus, self._bits, teeth) for modulus in self._moduli
            ]
        return combs

    def take(self, count: int) -> list[list[mpz]]:
        """Each zero as its residues modulo their squares."""
        self._served += count
        combs = self.prepare(self._served)
        return [
            [comb.power(digits) for comb in combs] for digits in map(_digits, [combs[0]] * count)
        ]


class _Comb:
    def __init__(self, root: mpz, n: mpz, modulus: mpz, bits: int, teeth: int) -> None:
        self.teeth, self._modulus, self._square = teeth, modulus, modulus**2
        self.steps = -(-bits // (teeth * _BLOCKS))
        self._tables: list[list[Halved]] = []
        base = gmpy2.powmod(root, n, self._square)
        for _ in range(_BLOCKS):
            table = [ONE]
            for _ in range(teeth):
                tooth = halve(base, modulus)
                table += [multiply(entry, tooth, modulus) for entry in table]
                base = gmpy2.powmod(base, 1 << self.steps, self._square)
            self._tables.append(table)

    def power(self, digits: list[list[int]]) -> mpz:
        """Bit t of digits[-1 - s][b] is bit (b·teeth + t)·steps + s of the exponent."""
        steps = ((1, map(getitem, self._tables, row)) for row in digits)
        return horner(steps, self._modulus, self._square)


def _digits(comb: _Comb) -> list[list[int]]:
    """A uniform exponent, in the order in which the comb reads it."""
    words = np.frombuffer(os.urandom(2 * comb.steps * _BLOCKS), np.uint16)
    digits: list[list[int]] = (words % (1 << comb.teeth)).reshape(-1, _BLOCKS).tolist()
    return digits


def _empty_pools() -> None:
    for zeros in _POOLS:
        zeros._pool.clear()


_POOLS: WeakSet[UniformZeros] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_empty_pools)
