"""The polynomials of a fully linear proof (Boneh, Boyle, Corrigan-Gibbs, Gilboa and Ishai, 2019).

A circuit calls one gadget, a sum of products, many times. Each input of the gadget is a wire: the
polynomial that is a random seed at ω^0, the input of call k at ω^k, and zero at the other powers
of ω. The proof holds the seeds and the gadget polynomial, which is the gadget applied to the wires.
"""

from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from hushrec.crypto.pine.field import HALF, MODULUS, Elements, dot, powers, product, reduce

_GENERATOR, _ORDER = 3925978153, 2**20


class Domain:
    """The roots of unity for a gadget that is called `calls` times."""

    def __init__(self, calls: int) -> None:
        self.calls = calls
        self.size = 1 << calls.bit_length()
        self.coefficients = 2 * self.size - 1

    def gadget_polynomials(self, grams: NDArray[np.int64]) -> Elements:
        """The coefficients of Σ left·right, for each matrix of Σ left(ω^i)·right(ω^j) within ±2^62.

        Such a Gram matrix gives the polynomial's value and slope at each root, and those fix it.
        """
        doubled = reduce(grams + grams.swapaxes(1, 2))
        values, slopes = doubled.diagonal(0, 1, 2), dot(doubled, self._slopes)
        return product(np.concatenate([values, slopes], 1), self._hermite)

    def weights(self, point_powers: Elements) -> Elements:
        """What the seed and each call's input are multiplied by to give a wire at each point."""
        return product(point_powers[..., : self.size], self._interpolation.T)

    def outputs(self, polynomials: Elements, first: int, count: int) -> Elements:
        """The sum of what `count` calls return, from call `first` on; the first of all is 0."""
        sums = self._power_sums
        return dot(polynomials, reduce(sums[first + count] + MODULUS - sums[first]))

    @cached_property
    def _roots(self) -> Elements:
        root = pow(_GENERATOR, _ORDER // self.size, MODULUS)
        return powers(np.array([root], np.uint64), self.size).ravel()

    @cached_property
    def _interpolation(self) -> Elements:
        """Takes the values at the roots in use to coefficients."""
        exponents = -np.outer(np.arange(self.calls + 1), np.arange(self.size)) % self.size
        return reduce(self._roots * pow(self.size, -1, MODULUS)).take(exponents)

    @cached_property
    def _hermite(self) -> NDArray[np.float64]:
        """Takes twice the values of p at the roots, then those of x·p′, to p's coefficients.

        With p = low + x^size·high, the first interpolate to 2·(low + high), and the others to
        k·(low + high) + size·high in coefficient k.
        """
        halved = reduce(self._interpolation * HALF)
        folded = np.vstack([halved, np.zeros_like(halved)])
        weighted = reduce(halved.view(np.int64) * -np.arange(self.size))
        high = reduce(np.vstack([weighted, self._interpolation]) * pow(self.size, -1, MODULUS))
        return np.hstack([reduce(folded + MODULUS - high), high[:, :-1]]).astype(np.float64)

    @cached_property
    def _slopes(self) -> Elements:
        """At [i, j], x·L′(x) at x = ω^i, for the L that is 1 at ω^j and 0 at the other roots."""
        by_distance = [(self.size - 1) * HALF % MODULUS]
        by_distance += [pow(root - 1, -1, MODULUS) for root in self._roots[1:].tolist()]
        used = np.arange(self.calls + 1)
        return np.array(by_distance, np.uint64).take(used[:, None] - used)

    @cached_property
    def _power_sums(self) -> Elements:
        """At [k, e], the sum of x^e over the roots of the first k calls."""
        table = powers(self._roots[: self.calls + 1], self.coefficients)
        table[0] = 0
        return reduce(table.cumsum(0))


domain = cache(Domain)
