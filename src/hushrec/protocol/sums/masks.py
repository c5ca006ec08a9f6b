"""The default sum. The recommender adds masked vectors and the helper adds the masks."""

import os
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import pairwise

import numpy as np

from hushrec.cores import core_count, spread
from hushrec.crypto.masks import SECRET_BYTES, Words, derive, expand
from hushrec.crypto.sealing import Sealer, Unsealer
from hushrec.errors import FormatError, WrongKeyError
from hushrec.protocol.clipping import Integers, Vector
from hushrec.protocol.messages import Release, SealCheck, Ticket
from hushrec.protocol.plan import Plan, Round
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.sums.base import Buffer, DealtKey, Opener, SecureSum, Sharing

_SEAL_INFO = b"hushrec/1 secret"
_SEED_INFO = b"hushrec/1 seed"
_TAG_INFO = b"hushrec/1 tag"
_TURN = struct.Struct(">III")
_REMEMBERED_SEALS = 500_000


def mask_seed(secret: bytes, round: Round, nonce: bytes) -> bytes:
    """Bound to the turn, so the helper's noise is the one that the device paid for.

    The nonce keeps seeds apart even if a device is restored from a backup.
    """
    turn = round.turn
    return derive(secret, _SEED_INFO + _TURN.pack(turn.number, turn.step, turn.percent) + nonce)


class PlainSum(SecureSum):
    """The arithmetic of `masks` with every mask zero. It hides nothing: for simulation only."""

    name = "plain"
    hides = False

    @staticmethod
    def deal(sharing: Sharing, tick: Callable[[], None]) -> DealtKey:
        secret = os.urandom(SECRET_BYTES)
        return DealtKey(Unsealer(secret).public, [secret])

    def vector_bytes(self, round: Round) -> int:
        return round.step.length * round.word.itemsize

    def hide(
        self, round: Round, group: int, vector: Vector, secret: bytes, ticket: Ticket
    ) -> memoryview:
        return vector.add_to(self._mask(round, secret, ticket)).data.cast("B")

    def add(self, round: Round, group: int, hidden: Iterable[Buffer]) -> Buffer:
        total = np.zeros(round.step.length, round.word)
        for each in hidden:
            total += self._words(round, each)
        return total.data.cast("B")

    def open(
        self, round: Round, group: int, total: bytes, kept: bytes, answers: Mapping[int, bytes]
    ) -> Integers:
        words = self._words(round, total) - self._words(round, answers[1])
        return words.view(f"<i{round.word.itemsize}").astype(np.int64)

    def opener(self, secret_key: bytes) -> Opener:
        return PlainOpener()

    def _words(self, round: Round, encoded: Buffer) -> Words:
        if len(encoded) != (size := self.vector_bytes(round)):
            raise FormatError(f"a vector of this round has {size} bytes, not {len(encoded)}")
        return np.frombuffer(encoded, round.word)

    def _mask(self, round: Round, secret: bytes, ticket: Ticket) -> Words:
        return np.zeros(round.step.length, round.word)


class PlainOpener(Opener):
    def answer(self, round: Round, release: Release, noise: Integers) -> bytes:
        return (self._masks(round, release.tickets) - noise.astype(round.word)).tobytes()

    def _masks(self, round: Round, tickets: Sequence[Ticket]) -> Words:
        return np.zeros(round.step.length, round.word)


class MaskedSum(PlainSum):
    name = "masks"
    hides = True
    sealed = True

    def __init__(self, public_keys: Sequence[bytes]) -> None:
        super().__init__(public_keys)
        self._helper = Sealer(public_keys[0])

    def seal(self, plan: Plan, secret: bytes) -> bytes:
        return self._helper.seal(secret, _SEAL_INFO + plan.digest)

    def opener(self, secret_key: bytes) -> Opener:
        key = Unsealer(secret_key)
        if key.public != self.public_keys[0]:
            raise WrongKeyError("the helper's key is not the one in the deployment file")
        return MaskOpener(key)

    def _mask(self, round: Round, secret: bytes, ticket: Ticket) -> Words:
        seed = mask_seed(secret, round, ticket.nonce)
        return expand(seed, np.empty(round.step.length, round.word))


class MaskOpener(PlainOpener):
    def __init__(self, key: Unsealer) -> None:
        self._key = key
        # A device sends the same seal in every round of a training.
        self._secret = lru_cache(_REMEMBERED_SEALS)(self._unseal)

    def tags(self, check: SealCheck) -> list[bytes | None]:
        secrets = (self._secret(check.plan, seal) for seal in check.seals)
        return [secret and derive(secret, _TAG_INFO)[:16] for secret in secrets]

    def _unseal(self, plan: bytes, seal: bytes) -> bytes | None:
        try:
            secret = self._key.unseal(seal, _SEAL_INFO + plan)
        except WrongKeyError:
            return None
        return secret if len(secret) == SECRET_BYTES else None

    def _masks(self, round: Round, tickets: Sequence[Ticket]) -> Words:
        seeds: dict[bytes, bytes] = {}
        for ticket in tickets:
            secret = self._secret(round.plan.digest, ticket.seal)
            if secret is None:
                raise Refusal(Cause.BAD_SEAL, "a seal does not open under this plan")
            if secret in seeds:
                raise Refusal(Cause.REPEATED_REPORT, "two reports share one sealed secret")
            seeds[secret] = mask_seed(secret, round, ticket.nonce)
        listed = list(seeds.values())
        edges = np.linspace(0, len(listed), core_count() + 1, dtype=int)
        parts = [listed[first:last] for first, last in pairwise(edges)]
        total = np.zeros(round.step.length, round.word)
        for part in spread(partial(_added_masks, round.step.length, round.word.str), parts):
            total += part
        return total


def _added_masks(length: int, word: str, seeds: Sequence[bytes]) -> Words:
    total, mask = np.zeros(length, word), np.empty(length, word)
    for seed in seeds:
        total += expand(seed, mask)
    return total
