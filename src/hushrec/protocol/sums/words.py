"""Arithmetic on vectors of machine words, which wrap around."""

from collections.abc import Iterable, Mapping

import numpy as np

from hushrec.crypto.masks import Words
from hushrec.errors import FormatError
from hushrec.protocol.clipping import Integers
from hushrec.protocol.plan import Round
from hushrec.protocol.sums.base import Buffer, Closed, SecureSum, wrapped


class WordSum(SecureSum):
    """The recommender holds the sum plus a mask, and the helper gives the mask less its noise."""

    def vector_bytes(self, round: Round) -> int:
        return round.step.length * round.word.itemsize

    def add(self, round: Round, group: int, shares: Iterable[Buffer]) -> Buffer:
        total = np.zeros(round.step.length, round.word)
        for each in shares:
            total += self._words(round, each)
        return total.data.cast("B")

    def open(self, round: Round, closed: Closed, answers: Mapping[int, bytes]) -> Integers:
        words = self._words(round, closed.total) - self._words(round, answers[1])
        return wrapped(round, words.view(f"<i{round.word.itemsize}") + closed.noise)

    def _words(self, round: Round, encoded: Buffer) -> Words:
        if len(encoded) != (size := self.vector_bytes(round)):
            raise FormatError(f"a vector of this round has {size} bytes, not {len(encoded)}")
        return np.frombuffer(encoded, round.word)
