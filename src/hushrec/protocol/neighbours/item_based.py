"""Private item-based prediction (van Duijnhoven 2003, chapter 5), each step named with its role.

An item's votes lie side by side in one plaintext, once as a positive weight multiplies them and
once as a negative one does. So one power for each neighbour serves all of the totals.
"""

import numpy as np
from scipy.sparse import coo_array

from hushrec.crypto.packing import Layout, to_grid
from hushrec.crypto.paillier.keys import EncryptedVector, PrivateKey, PublicKey
from hushrec.crypto.products import dot
from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.errors import FormatError, InputError
from hushrec.models.item_knn import ItemKNN, ItemKNNModel
from hushrec.models.neighbours.neighbourhood import are_positions
from hushrec.models.neighbours.public_part import PublicPart
from hushrec.protocol.neighbours.queries import Scores
from hushrec.protocol.neighbours.query_terms import QueryTerms, read_packed

_SIGNS = np.array([1.0, -1.0])


class ItemBased(QueryTerms):
    def __init__(self, public_part: PublicPart, key_bits: int) -> None:
        super().__init__(public_part, key_bits)
        if not isinstance(public_part.learner, ItemKNN):
            raise InputError(f"{public_part.learner.name} has no item scores; train item-knn")
        terms = public_part.learner.kept(self.items).bit_length()
        self._width = self.weight_bits + self.vote_bits + terms + 2
        # Votes too many for one plaintext go in several parts.
        self._slots = min(self.tallies, (key_bits - 1) // self._width)
        self._parts = -(-self.tallies // self._slots)
        self._input_bits = self._width * (self._slots - 1) + self.vote_bits + 1
        self._capacity = (1 << self._width * self._slots - 1) - 1
        self._inputs = len(_SIGNS) * self.items * self._parts
        self.checked_size(self._inputs)

    def encrypt(self, key: PrivateKey, profile: Profiles) -> bytes:
        """Asker: the votes of every item, for either sign."""
        factors = np.stack(self.learner.factors(self.scale, _SIGNS), axis=1)
        table = np.zeros((len(_SIGNS), self.items, self._parts * self._slots))
        table[:, profile.items, : self.tallies] = factors[:, None] * self.votes(profile).T
        packed = self._layout(self._inputs).pack(to_grid(table.ravel()))
        return key.encrypt_each(np.array(packed, object), 1 << self._input_bits).to_bytes()

    def read_profile(self, encoded: bytes, key: PublicKey) -> EncryptedVector:
        return self.read_each(encoded, key, self._inputs, self._input_bits)

    def score(self, model: ItemKNNModel, asker: EncryptedVector, items: Positions) -> Scores:
        """Recommender: the totals of `items`."""
        steps, exponents = self.normalised(model.weights[items])
        # Each significant bit costs multiplications, and those past the precision add nothing.
        mantissas, places = np.frexp(np.abs(steps))
        sizes = np.ldexp(np.rint(np.ldexp(mantissas, self.precision)), places - self.precision)
        inputs = (steps < 0) * self.items + model.neighbours[items]
        rows, columns, values = np.broadcast_arrays(
            np.arange(len(items) * self._parts).reshape(-1, 1, self._parts),
            inputs[:, :, None] * self._parts + np.arange(self._parts),
            sizes[:, :, None],
        )
        shape = len(items) * self._parts, self._inputs
        matrix = coo_array((values.ravel(), (rows.ravel(), columns.ravel())), shape)
        totals = dot(matrix, asker, self._capacity, checksum=False)
        return Scores(items, exponents, totals.to_bytes())

    def open(self, key: PrivateKey, scores: Scores) -> Floats:
        """Asker: the totals × items; NaN for an item that was not scored."""
        items, exponents = scores.items, scores.exponents
        if not (
            items.ndim == 1
            and are_positions(items, self.items)
            and (exponents.shape, exponents.dtype.kind) == (items.shape, "i")
        ):
            raise FormatError("malformed query-scores (impossible items); ask again")
        count = len(items) * self._parts
        packed = key.decrypt(read_packed(scores.totals, key.public, count, self._capacity))
        layout = self._layout(count)
        steps = layout.unpack(packed.tolist(), key.public.n, layout.capacity)
        totals = np.full((self.tallies, self.items), np.nan)
        by_tally = steps.reshape(-1, self._parts * self._slots).T[: self.tallies]
        totals[:, items] = self.totals(by_tally, exponents)
        return totals

    def _layout(self, plaintexts: int) -> Layout:
        return Layout(plaintexts * self._slots, self._width, self._slots, 0)
