"""What the sums over public-key encryption share, whichever the cryptosystem."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

from hushrec.crypto.sharing import Combined
from hushrec.crypto.totals import Total
from hushrec.errors import WrongKeyError
from hushrec.models.method import State
from hushrec.protocol.clipping import Integers, Vector
from hushrec.protocol.messages import Release
from hushrec.protocol.plan import Round
from hushrec.protocol.sums.base import (
    Buffer,
    Closed,
    SecretSide,
    SecureSum,
    with_own_noise,
)

ENVELOPE_BYTES = 96
"""No ciphertext format adds more."""


class EncryptedSum(SecureSum):
    """Devices encrypt under their group's key, and the recommender multiplies the ciphertexts."""

    @abstractmethod
    def encrypt(self, round: Round, group: int, values: Integers) -> bytes: ...

    @abstractmethod
    def total(self, round: Round, group: int) -> Total[Any]:
        """An empty total, with room for `round.limit`."""

    def hide(
        self, round: Round, group: int, vector: Vector, secret: bytes, nonce: bytes
    ) -> memoryview:
        return memoryview(self.encrypt(round, group, with_own_noise(round, vector)))

    def add(self, round: Round, group: int, shares: Iterable[Buffer]) -> Buffer:
        total = self.total(round, group)
        for each in shares:
            total.add(bytes(each))
        stored: bytes = total.vector.to_bytes(rerandomise=False)
        return stored

    def read(self, round: Round, group: int, encoded: bytes) -> Any:
        """A total as it was sent: shares and replies fit only that one."""
        vector = self.total(round, group).check(encoded)
        vector.bound = round.limit
        return vector

    def outgoing(self, round: Round, group: int, total: bytes) -> Any:
        """A stored total, which is re-randomised when it is exported."""
        running = self.total(round, group)
        running.add(total)
        return running.vector


class ThresholdSum(EncryptedSum):
    """Any `needed` key holders open a total. They see it too, so devices add the noise."""

    shared = True
    key_type: ClassVar[Any]
    holder_type: ClassVar[Any]

    def __init__(self, public_keys: Sequence[bytes]) -> None:
        super().__init__(public_keys)
        self.committees = [self.key_type.from_bytes(key) for key in public_keys]
        self.keys: Sequence[Any] = [committee.public for committee in self.committees]
        self.holders = self.committees[0].holders
        self.colluders = self.committees[0].needed - 1

    def ask(self, round: Round, group: int, total: bytes, state: State) -> tuple[bytes, bytes]:
        question = self.outgoing(round, group, total).to_bytes()
        return question, question

    def verify(self, round: Round, release: Release, holder: int, answer: bytes) -> None:
        vector = self.read(round, release.group, release.question)
        self.committees[release.group].check_share(vector, holder, answer)

    def open(self, round: Round, closed: Closed, answers: Mapping[int, bytes]) -> Integers:
        vector = self.read(round, closed.group, closed.kept)
        combined: Combined = self.committees[closed.group].combine(vector, answers)
        return combined.values

    def secret_side(self, secret_key: bytes) -> SecretSide:
        holder = self.holder_type.from_secret_bytes(secret_key)
        if holder.key.to_bytes() not in self.public_keys:
            raise WrongKeyError("this share belongs to none of the deployment's keys")
        return _PartialDecryption(self, holder)


class _PartialDecryption(SecretSide):
    def __init__(self, secure_sum: ThresholdSum, holder: Any) -> None:
        self._sum, self._holder = secure_sum, holder
        self.group = secure_sum.public_keys.index(holder.key.to_bytes())

    def answer(self, round: Round, release: Release, noise: Integers) -> bytes:
        vector = self._sum.read(round, self.group, release.question)
        share: bytes = self._holder.share(vector, self.workers)
        return share
