"""The default sum. The recommender adds masked vectors and the helper adds the masks."""

import os
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from hushrec.crypto.masks import SECRET_BYTES, Words, add_masks, derive, expand
from hushrec.crypto.sealing import Sealer, Unsealer
from hushrec.errors import FormatError, WrongKeyError
from hushrec.formats import Format
from hushrec.protocol.clipping import Integers, Vector
from hushrec.protocol.messages import Release, SealCheck, Ticket
from hushrec.protocol.plan import MAX_COHORT, Plan, Round
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.sums.base import Buffer, DealtKey, Opener, SecureSum, Sharing

_SEAL_INFO = b"hushrec/1 secret"
_SEED_INFO = b"hushrec/1 seed"
_TAG_INFO = b"hushrec/1 tag"
_TURN = struct.Struct(">III")

_LONG_MASK_BYTES = 2**19  # Threads gain nothing on shorter masks.
_SEALS_PER_JOB = 256, 10_000
_MASK_BYTES_PER_JOB = 2**26, 2**34
_SEALS = Format("job-seals", tuple[bytes, bytes, list[bytes]])
_SECRETS = Format("job-secrets", list[bytes | None])
_SEEDS = Format("job-seeds", tuple[int, int, list[bytes]])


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
        if Unsealer(secret_key).public != self.public_keys[0]:
            raise WrongKeyError("the helper's key is not the one in the deployment file")
        return MaskOpener(secret_key)

    def _mask(self, round: Round, secret: bytes, ticket: Ticket) -> Words:
        seed = mask_seed(secret, round, ticket.nonce)
        return expand(seed, np.empty(round.step.length, round.word))


class MaskOpener(PlainOpener):
    def __init__(self, secret_key: bytes) -> None:
        self._secret_key = secret_key
        self._opened: tuple[bytes, dict[bytes, bytes | None]] = b"", {}

    def tags(self, check: SealCheck) -> list[bytes | None]:
        secrets = self._secrets(check.plan, check.seals)
        return [secret and derive(secret, _TAG_INFO)[:16] for secret in secrets]

    def _secrets(self, plan: bytes, seals: Sequence[bytes]) -> list[bytes | None]:
        """A device sends the same seal in every round, so those of the latest plan are kept."""
        latest, opened = self._opened
        if (seals and latest != plan) or len(opened) > MAX_COHORT:
            _, opened = self._opened = plan, {}
        new = [seal for seal in seals if seal not in opened]
        parts = self.workers.share(
            _unseal,
            new,
            lambda run: _SEALS.encode((self._secret_key, plan, list(run))),
            _SEALS_PER_JOB,
            locked=True,
        )
        secrets = [secret for part in parts for secret in _SECRETS.decode(part)]
        opened.update(zip(new, secrets, strict=True))
        return [opened[seal] for seal in seals]

    def _masks(self, round: Round, tickets: Sequence[Ticket]) -> Words:
        secrets = self._secrets(round.plan.digest, [ticket.seal for ticket in tickets])
        seeds: dict[bytes, bytes] = {}
        for ticket, secret in zip(tickets, secrets, strict=True):
            if secret is None:
                raise Refusal(Cause.BAD_SEAL, "a seal does not open under this plan")
            if secret in seeds:
                raise Refusal(Cause.REPEATED_REPORT, "two reports share one sealed secret")
            seeds[secret] = mask_seed(secret, round, ticket.nonce)
        total = np.zeros(round.step.length, round.word)
        fewest, most = (1 + size // total.nbytes for size in _MASK_BYTES_PER_JOB)
        for part in self.workers.share(
            _add_masks,
            list(seeds.values()),
            lambda run: _SEEDS.encode((round.step.length, round.word.itemsize, list(run))),
            (fewest, most),
            locked=total.nbytes < _LONG_MASK_BYTES,
        ):
            total += np.frombuffer(part, round.word)
        return total


def _unseal(job: bytes) -> bytes:
    secret_key, plan, seals = _SEALS.decode(job)
    key = Unsealer(secret_key)

    def secret_in(seal: bytes) -> bytes | None:
        try:
            secret = key.unseal(seal, _SEAL_INFO + plan)
        except WrongKeyError:
            return None
        return secret if len(secret) == SECRET_BYTES else None

    return _SECRETS.encode(list(map(secret_in, seals)))


def _add_masks(job: bytes) -> bytes:
    length, word_bytes, seeds = _SEEDS.decode(job)
    return add_masks(seeds, np.zeros(length, f"<u{word_bytes}")).tobytes()
