"""Sums under exponential ElGamal, one value to a ciphertext: for short vectors."""

from collections.abc import Callable, Mapping, Sequence

from hushrec.crypto import threshold_elgamal
from hushrec.crypto.elgamal.keys import EncryptedVector, PrivateKey, PublicKey
from hushrec.crypto.totals import Total
from hushrec.models.method import State
from hushrec.protocol.clipping import Integers
from hushrec.protocol.messages import Release
from hushrec.protocol.plan import Round
from hushrec.protocol.sums.base import Closed, DealtKey, SecretSide, Sharing, wrapped
from hushrec.protocol.sums.encrypted import ENVELOPE_BYTES, EncryptedSum, ThresholdSum


class _UnderElGamal(EncryptedSum):
    keys: Sequence[PublicKey]
    # Decryption searches for each value, at a cost that grows with its size.
    widest_sum = 2**32

    def vector_bytes(self, round: Round) -> int:
        return 2 * self.keys[0].group.point_size * round.step.length + ENVELOPE_BYTES

    def encrypt(self, round: Round, group: int, values: Integers) -> bytes:
        return self.keys[group].encrypt(values, round.limit).to_bytes()

    def total(self, round: Round, group: int) -> Total[EncryptedVector]:
        return Total(self.keys[group], round.step.length, round.limit)


class ElGamalSum(_UnderElGamal):
    """The helper gets only the random halves of the ciphertexts, which say nothing of the sum."""

    name = key_kind = "elgamal"
    opening_work = 4

    def __init__(self, public_keys: Sequence[bytes]) -> None:
        super().__init__(public_keys)
        self.keys = [PublicKey.from_bytes(key) for key in public_keys]

    @staticmethod
    def deal(sharing: Sharing, tick: Callable[[], None]) -> DealtKey:
        key = PrivateKey.generate()
        return DealtKey(key.public.to_bytes(), [key.to_secret_bytes()])

    def ask(self, round: Round, group: int, total: bytes, state: State) -> tuple[bytes, bytes]:
        vector: EncryptedVector = self.outgoing(round, group, total)
        return vector.request(), vector.to_bytes()

    def open(self, round: Round, closed: Closed, answers: Mapping[int, bytes]) -> Integers:
        vector: EncryptedVector = self.read(round, closed.group, closed.kept)
        return wrapped(round, vector.finish(answers[1]) + closed.noise)

    def secret_side(self, secret_key: bytes) -> SecretSide:
        key = PrivateKey.from_secret_bytes(secret_key)
        self.keys[0].require_id(key.public.id)
        return _Unmasker(key)


class _Unmasker(SecretSide):
    def __init__(self, key: PrivateKey) -> None:
        self._key = key

    def answer(self, round: Round, release: Release, noise: Integers) -> bytes:
        return self._key.open(release.question, noise, self.workers)


class ThresholdElGamalSum(_UnderElGamal, ThresholdSum):
    name = key_kind = "threshold-elgamal"
    opening_work = 6
    key_type = threshold_elgamal.ThresholdKey
    holder_type = threshold_elgamal.Holder

    @staticmethod
    def deal(sharing: Sharing, tick: Callable[[], None]) -> DealtKey:
        key, holders = threshold_elgamal.deal(sharing.holders, sharing.needed)
        return DealtKey(key.to_bytes(), [holder.to_secret_bytes() for holder in holders])
