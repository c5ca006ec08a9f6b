"""The fastest secure sum. The recommender adds masked vectors and the helper adds the masks."""

import numpy as np

from hushrec.crypto.masks import add_masks, expand
from hushrec.formats import Format
from hushrec.protocol.clipping import Integers, Vector
from hushrec.protocol.messages import Check, Release, Verdict
from hushrec.protocol.plan import Round
from hushrec.protocol.sums.base import SecretSide
from hushrec.protocol.sums.seals import SealedSum, Unsealing, report_seed, tag_of
from hushrec.protocol.sums.words import WordSum

_LONG_MASK_BYTES = 2**19  # Threads gain nothing on shorter masks.
_MASK_BYTES_PER_JOB = 2**26, 2**34
_SEEDS = Format("job-seeds", tuple[int, int, list[bytes]])


class MaskedSum(SealedSum, WordSum):
    name = "masks"

    def hide(
        self, round: Round, group: int, vector: Vector, secret: bytes, nonce: bytes
    ) -> memoryview:
        mask = expand(report_seed(secret, round, nonce), np.empty(round.step.length, round.word))
        return vector.add_to(mask).data.cast("B")

    def secret_side(self, secret_key: bytes) -> SecretSide:
        return Unmasking(self, secret_key)


class Unmasking(Unsealing):
    def check(self, round: Round, check: Check) -> list[Verdict | None]:
        secrets = self.secrets(round.plan, check.tickets)
        return [Verdict(tag_of(secret)) if secret else None for secret in secrets]

    def answer(self, round: Round, release: Release, noise: Integers) -> bytes:
        total = (-noise).astype(round.word)
        fewest, most = (1 + size // total.nbytes for size in _MASK_BYTES_PER_JOB)
        for part in self.workers.share(
            _add_masks,
            self.seeds(round, release.tickets),
            lambda run: _SEEDS.encode((round.step.length, round.word.itemsize, list(run))),
            (fewest, most),
            locked=total.nbytes < _LONG_MASK_BYTES,
        ):
            total += np.frombuffer(part, round.word)
        return total.tobytes()


def _add_masks(job: bytes) -> bytes:
    length, word_bytes, seeds = _SEEDS.decode(job)
    return add_masks(seeds, np.zeros(length, f"<u{word_bytes}")).tobytes()
