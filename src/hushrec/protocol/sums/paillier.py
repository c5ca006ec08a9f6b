"""Sums under Paillier, many values to a ciphertext: with two servers, or with key holders."""

from collections.abc import Callable, Mapping, Sequence

from hushrec.crypto import threshold_paillier
from hushrec.crypto.packing import Layout
from hushrec.crypto.paillier.keys import EncryptedVector, PrivateKey, PublicKey
from hushrec.crypto.totals import Blinding, Total, blind, open_blinded
from hushrec.models.method import State
from hushrec.protocol.clipping import Integers
from hushrec.protocol.messages import Release
from hushrec.protocol.plan import Round
from hushrec.protocol.sums.base import Closed, DealtKey, SecretSide, Sharing, wrapped
from hushrec.protocol.sums.encrypted import ENVELOPE_BYTES, EncryptedSum, ThresholdSum


class _UnderPaillier(EncryptedSum):
    keys: Sequence[PublicKey]

    def vector_bytes(self, round: Round) -> int:
        bits: int = self.keys[0].bits
        return (
            Layout.plan(bits, round.step.length, round.limit).count * -(-bits // 4) + ENVELOPE_BYTES
        )

    def encrypt(self, round: Round, group: int, values: Integers) -> bytes:
        return self.keys[group].encrypt(values, round.limit).to_bytes()

    def total(self, round: Round, group: int) -> Total[EncryptedVector]:
        return Total(self.keys[group], round.step.length, round.limit)


class PaillierSum(_UnderPaillier):
    """The helper decrypts a blinded total, so it learns nothing of the sum."""

    name = key_kind = "paillier"
    opening_work = 30

    def __init__(self, public_keys: Sequence[bytes]) -> None:
        super().__init__(public_keys)
        self.keys = [PublicKey.from_bytes(key) for key in public_keys]

    @staticmethod
    def deal(sharing: Sharing, tick: Callable[[], None]) -> DealtKey:
        key = PrivateKey.generate(sharing.key_bits)
        return DealtKey(key.public.to_bytes(), [key.to_secret_bytes()])

    def ask(self, round: Round, group: int, total: bytes, state: State) -> tuple[bytes, bytes]:
        question, blinding = blind(self.outgoing(round, group, total))
        return question, blinding.to_secret_bytes()

    def open(self, round: Round, closed: Closed, answers: Mapping[int, bytes]) -> Integers:
        blinding = Blinding.from_secret_bytes(closed.kept, self.keys[closed.group])
        return wrapped(round, blinding.unblind(answers[1]) + closed.noise)

    def secret_side(self, secret_key: bytes) -> SecretSide:
        return Decrypting(self, secret_key)


class Decrypting(SecretSide):
    def __init__(self, secure_sum: PaillierSum, secret_key: bytes) -> None:
        self.key = PrivateKey.from_secret_bytes(secret_key)
        secure_sum.keys[0].require_id(self.key.public.id)

    def answer(self, round: Round, release: Release, noise: Integers) -> bytes:
        return open_blinded(self.key, release.question, noise, round.limit, self.workers)


class ThresholdPaillierSum(_UnderPaillier, ThresholdSum):
    name = key_kind = "threshold-paillier"
    opening_work = 80
    key_type = threshold_paillier.ThresholdKey
    holder_type = threshold_paillier.Holder

    @staticmethod
    def deal(sharing: Sharing, tick: Callable[[], None]) -> DealtKey:
        key, holders = threshold_paillier.deal(
            sharing.holders, sharing.needed, sharing.key_bits, progress=lambda *_: tick()
        )
        return DealtKey(key.to_bytes(), [holder.to_secret_bytes() for holder in holders])
