"""What both kinds of query derive from public figures alone: keys, sizes and fixed point."""

import math

import numpy as np

from hushrec.crypto.packing import Layout
from hushrec.crypto.paillier.keys import EncryptedVector, PublicKey
from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.errors import FormatError, InputError
from hushrec.models.neighbours.features import power_of_two
from hushrec.models.neighbours.neighbourhood import scale_of
from hushrec.models.neighbours.public_part import PublicPart
from hushrec.protocol.neighbours.queries import MAX_QUERY_BYTES

# The majority predictor calls shares within 1e-6 a tie, and rounding must not break one.
_MAJORITY_PRECISION = 28


class QueryTooLargeError(InputError):
    """The catalogue is too large for a query that covers all of it."""


class QueryTerms:
    """Weights are whole numbers up to 2^`weight_bits`, and votes up to 2^`vote_bits`."""

    def __init__(self, public_part: PublicPart, key_bits: int) -> None:
        self.public_part, self.key_bits = public_part, key_bits
        self.learner, self.scale = public_part.learner, scale_of(public_part.figures)
        self.measure, self.items = self.learner.measure(self.scale), len(public_part.catalogue)
        tallied = self.learner.tallied(self.scale)
        self.tallies = len(tallied)
        self._units = np.array([power_of_two(feature.bound) for feature in tallied])[:, None]
        # Enough significant bits to keep a prediction within 2^-15 of the exact one.
        self.precision = 16 + math.ceil(math.log2(max(self._units.max(), 4)))
        if self.learner.predictor == "majority":
            self.precision = _MAJORITY_PRECISION
        self.weight_bits = self.measure.octaves + self.precision
        self.vote_bits = 0 if all(feature.grain == 1 for feature in tallied) else self.precision

    def votes(self, profile: Profiles) -> Floats:
        """Tallies × rated items."""
        votes = np.stack(self.learner.votes(self.public_part.averages, profile))
        return np.asarray(np.rint(np.ldexp(votes / self._units, self.vote_bits)))

    def normalised(self, weights: Floats) -> tuple[Floats, Positions]:
        """Each row as whole numbers, and the exponent of its unit. Majority weights span e^±600."""
        exponents = np.frexp(np.abs(weights).max(1))[1] - self.weight_bits
        return np.rint(np.ldexp(weights, -exponents[:, None])), exponents

    def totals(self, steps: np.ndarray, exponents: Positions) -> Floats:
        """Tallies × items, from sums of normalised weights × votes."""
        scaled = steps.astype(np.float64) * self._units
        return np.asarray(np.ldexp(scaled, exponents - self.vote_bits))

    def checked_size(self, values: int, capacity: int | None = None) -> int:
        """The bytes of so many encrypted values, if a message may hold them."""
        size = Layout.plan(self.key_bits, values, capacity).count * self.key_bits // 4
        if size > MAX_QUERY_BYTES:
            raise QueryTooLargeError(
                f"a query of {self.items:,} items needs a message of {size:,} bytes, and the limit "
                f"is {MAX_QUERY_BYTES:,}; use fewer items, or the factors model"
            )
        return size

    def read_key(self, encoded: bytes) -> PublicKey:
        """The size is pinned, so that an asker cannot choose how much work others do."""
        key = PublicKey.from_bytes(encoded)
        if key.bits != self.key_bits:
            raise FormatError(
                f"the query's key has {key.bits} bits, not the deployment's {self.key_bits}"
            )
        return key

    def read_each(self, encoded: bytes, key: PublicKey, length: int, bits: int) -> EncryptedVector:
        """One ciphertext for each value, which is said to be at most 2^bits in size."""
        vector = EncryptedVector.from_bytes(encoded, key, 1 << bits, length=length, fraction_bits=0)
        vector.require_unpacked()
        return vector


def read_packed(encoded: bytes, key: PublicKey, length: int, capacity: int) -> EncryptedVector:
    return EncryptedVector.from_bytes(
        encoded, key, capacity, length=length, capacity=capacity, fraction_bits=0
    )
