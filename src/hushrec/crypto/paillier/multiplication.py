"""Multiplying modulo n² by precomputed factors, at half the usual cost.

Every unit is low · (1 + carry·n) with low < n. The lows are half-length multipliers, and the
carries only add up, since (1 + a·n)(1 + b·n) = 1 + (a + b)·n.
"""

from collections.abc import Iterable
from typing import TypeAlias

import gmpy2
from gmpy2 import mpz

Halved: TypeAlias = tuple[mpz, mpz, mpz]  # low, carry, and low's inverse modulo n

ONE = mpz(1), mpz(0), mpz(1)


def halve(unit: mpz, n: mpz) -> Halved:
    high, low = divmod(unit, n)
    inverse = gmpy2.invert(low, n)
    return low, high * inverse % n, inverse


def invert(unit: Halved, n: mpz) -> Halved:
    low, carry, inverse = unit
    return inverse, -carry - low * inverse // n, low


def multiply(a: Halved, b: Halved, n: mpz) -> Halved:
    (a_low, a_carry, a_inverse), (b_low, b_carry, b_inverse) = a, b
    high, low = divmod(a_low * b_low, n)
    inverse = a_inverse * b_inverse % n
    return low, (a_carry + b_carry + high * inverse) % n, inverse


def horner(steps: Iterable[tuple[int, Iterable[Halved]]], n: mpz, square: mpz) -> mpz:
    """Starting from 1, at each step square so many times and then multiply by the factors."""
    result, carries = mpz(1), mpz(0)
    for squarings, factors in steps:
        if squarings > 8:
            result = gmpy2.powmod(result, 1 << squarings, square)
        else:
            for _ in range(squarings):
                result = result * result % square
        carries <<= squarings
        for low, carry, _ in factors:
            result = result * low % square
            carries += carry
    return (result + result * carries % n * n) % square
