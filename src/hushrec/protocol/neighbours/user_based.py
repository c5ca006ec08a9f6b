"""The user-based protocol (van Duijnhoven 2003, chapter 4), each step named with its role.

No message's length depends on anyone's ratings, and every reply is re-randomised on export.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from scipy.sparse import coo_array

from hushrec.crypto.packing import OutOfRangeError
from hushrec.crypto.paillier.keys import EncryptedVector, PrivateKey, PublicKey
from hushrec.crypto.products import dot
from hushrec.crypto.totals import Total
from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.errors import InputError
from hushrec.models.neighbours.features import power_of_two
from hushrec.models.neighbours.public_part import PublicPart
from hushrec.models.user_knn import UserKNN
from hushrec.protocol.neighbours.queries import MAX_PEERS, MAX_QUERY_BYTES, Ballot
from hushrec.protocol.neighbours.query_terms import QueryTerms, read_packed

# A reply to the first step is a few values, so a fine grid costs little.
_FEATURE_BITS = 44
_VECTOR_HEADER_BYTES = 128


class UserBased(QueryTerms):
    def __init__(self, public_part: PublicPart, key_bits: int) -> None:
        super().__init__(public_part, key_bits)
        if not isinstance(public_part.learner, UserKNN):
            raise InputError(f"{public_part.learner.name} has no peers; train user-knn or jukebox")
        self._method = public_part.learner
        self._left = {feature: power_of_two(feature.bound) for feature in self.measure.left}
        self._sum_units = np.array([power_of_two(each.bound) for each in self.measure.sums])
        self._sum_capacity = 4 * self.items << 2 * _FEATURE_BITS
        self.query_bytes = self.checked_size(len(self._left) * self.items)
        self.vote_bytes = self.checked_size(self.tallies * self.items, self._capacity(MAX_PEERS))
        # All peers' weights travel in one message.
        each = self.checked_size(self.tallies) + _VECTOR_HEADER_BYTES
        self.most_peers = min(MAX_PEERS, MAX_QUERY_BYTES // each)

    def encrypt(self, key: PrivateKey, profile: Profiles) -> bytes:
        """Asker: each of the similarity's features, for every item."""
        inputs = self.learner.similarity_inputs(self.public_part.averages, profile)
        table = np.zeros((len(self._left), self.items))
        table[:, inputs.items] = [
            each.of(inputs.values) / unit for each, unit in self._left.items()
        ]
        return key.encrypt_each(_on_grid(table.ravel()), 1 << _FEATURE_BITS).to_bytes()

    def read_profile(self, encoded: bytes, key: PublicKey) -> EncryptedVector:
        return self.read_each(encoded, key, len(self._left) * self.items, _FEATURE_BITS)

    def compare(self, asker: EncryptedVector, profile: Profiles) -> bytes:
        """Peer: the similarity's sums."""
        inputs = self.learner.similarity_inputs(self.public_part.averages, profile)
        table = np.zeros((len(self._sum_units), len(self._left), len(inputs.items)))
        for row, inner, unit in zip(table, self.measure.sums, self._sum_units, strict=True):
            for left, right in inner.pairs:
                row[[*self._left].index(left)] += right.of(inputs.values) * self._left[left] / unit
        rated = (np.arange(len(self._left))[:, None] * self.items + inputs.items).ravel()
        weights = _on_grid(table.reshape(len(table), -1))
        return dot(weights, asker[rated], self._sum_capacity, checksum=False).to_bytes()

    def read_reply(self, encoded: bytes, key: PublicKey) -> EncryptedVector:
        return read_packed(encoded, key, len(self._sum_units), self._sum_capacity)

    def weights(self, key: PrivateKey, replies: Sequence[bytes]) -> Floats:
        """Asker: each peer's weight. A peer whose reply is garbage gets none."""
        steps = np.zeros((len(replies), len(self._sum_units)))
        for row, reply in zip(steps, replies, strict=True):
            with suppress(OutOfRangeError):
                row[:] = key.decrypt(self.read_reply(reply, key.public))
        sums = np.ldexp(steps * self._sum_units, -2 * _FEATURE_BITS)
        with np.errstate(all="ignore"):
            return self._method.peer_weights(self.scale, sums.T[:, :, None])[:, 0]

    def weigh(self, key: PrivateKey, weights: Floats) -> tuple[list[bytes], Positions]:
        """Asker: each peer's factors, and the exponents that it keeps to read the totals."""
        steps, exponents = self.normalised(np.stack(self.learner.factors(self.scale, weights)))
        return [
            key.encrypt_each(own, 1 << self.weight_bits).to_bytes() for own in steps.T
        ], exponents

    def read_weights(self, encoded: bytes, key: PublicKey) -> EncryptedVector:
        return self.read_each(encoded, key, self.tallies, self.weight_bits)

    def vote(self, key: PublicKey, ballot: Ballot, profile: Profiles) -> bytes:
        """Peer: its weights × its votes, for every item."""
        weights = self.read_weights(ballot.weights, key)
        votes = self.votes(profile)
        tally, entry = np.indices(votes.shape).reshape(2, -1)
        places = tally * self.items + profile.items[entry], tally
        matrix = coo_array((votes.ravel(), places), (self.tallies * self.items, self.tallies))
        return dot(matrix, weights, self._capacity(ballot.cohort)).to_bytes()

    def total(self, key: PublicKey, cohort: int) -> Total[EncryptedVector]:
        """Recommender: an empty total of votes."""
        return Total(key, self.tallies * self.items, self._capacity(cohort))

    def open(self, key: PrivateKey, total: bytes, cohort: int, exponents: Positions) -> Floats:
        """Asker: the totals × items."""
        vector = read_packed(total, key.public, self.tallies * self.items, self._capacity(cohort))
        return self.totals(key.decrypt(vector).reshape(self.tallies, -1), exponents[:, None])

    def _capacity(self, cohort: int) -> int:
        return cohort << self.weight_bits + self.vote_bits


def _on_grid(values: Floats) -> Floats:
    return np.rint(np.ldexp(values, _FEATURE_BITS))
