"""The part of a Paillier public key that ciphertexts compute with."""

from collections.abc import Sequence

import gmpy2
from gmpy2 import mpz

from hushrec.crypto.common import NamedKey
from hushrec.crypto.paillier.integers import join, product, split
from hushrec.crypto.paillier.zeros import UniformZeros
from hushrec.errors import FormatError


class Modulus(NamedKey):
    """A modulus n, and perhaps a subgroup's generator."""

    def __init__(self, n: mpz, generator: mpz) -> None:
        super().__init__("paillier", join((n, generator), n))
        self.n, self.generator, self.square, self.bits = n, generator, n**2, n.bit_length()
        self.zeros = UniformZeros(n)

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
