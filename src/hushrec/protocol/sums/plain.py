"""The arithmetic of a secure sum, with nothing hidden: for simulation only."""

from collections.abc import Callable

import numpy as np

from hushrec.protocol.clipping import Integers, Vector
from hushrec.protocol.messages import Release
from hushrec.protocol.plan import Round
from hushrec.protocol.sums.base import DealtKey, SecretSide, Sharing
from hushrec.protocol.sums.words import WordSum


class PlainSum(WordSum):
    name = key_kind = "plain"
    hides = False

    @staticmethod
    def deal(sharing: Sharing, tick: Callable[[], None]) -> DealtKey:
        return DealtKey(b"", [b""])

    def hide(
        self, round: Round, group: int, vector: Vector, secret: bytes, nonce: bytes
    ) -> memoryview:
        return vector.add_to(np.zeros(round.step.length, round.word)).data.cast("B")

    def secret_side(self, secret_key: bytes) -> SecretSide:
        return _NoiseAlone()


class _NoiseAlone(SecretSide):
    def answer(self, round: Round, release: Release, noise: Integers) -> bytes:
        return (-noise).astype(round.word).tobytes()
