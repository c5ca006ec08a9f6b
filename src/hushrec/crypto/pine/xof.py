"""All that is derived from seeds: HMAC-SHA256 makes a key and a counter for AES-128-CTR."""

import hmac
from enum import IntEnum

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes
from numpy.typing import NDArray

from hushrec.crypto.pine.field import MODULUS, WORD, Words

SEED_BYTES = 32

# The tag's length, the draft's version and the variant's number. The usage ends the tag.
_TAG = bytes([7, 1]) + (0xFFFF1005).to_bytes(4)
_ZEROS = memoryview(bytes(2**16))


class Server(IntEnum):
    """The leader gets the long share, and the helper gets seeds."""

    LEADER = 0
    HELPER = 1


class Usage(IntEnum):
    """What a stream is for. No two usages share one."""

    ENCODING_SHARE = 1
    PROOF_SHARE = 2
    JOINT_RANDOMNESS = 3
    WIRE_SEEDS = 4
    QUERY_POINTS = 5
    JOINT_SEED = 6
    JOINT_PART = 7
    SIGNS = 8
    SIGN_SEED = 9
    SIGN_PART = 10


class Stream:
    """The endless bytes of a seed, a usage and whatever else they are bound to."""

    def __init__(self, seed: bytes, usage: Usage, *binder: bytes | memoryview) -> None:
        digest = hmac.digest(seed, b"".join([_TAG, usage.to_bytes(2), *binder]), "sha256")
        cipher = Cipher(algorithms.AES128(digest[:16]), modes.CTR(digest[16:]))
        self._cipher: CipherContext = cipher.encryptor()

    def seed(self) -> bytes:
        return self._cipher.update(_ZEROS[:SEED_BYTES])

    def fill(self, array: NDArray[np.uint8 | np.uint32]) -> None:
        raw = array.data.cast("B")
        for first in range(0, len(raw), len(_ZEROS)):
            self._cipher.update_into(_ZEROS[: len(raw) - first], raw[first:])

    def words(self, count: int) -> Words:
        """The first `count` words that are below q. The stream is of no use afterwards."""
        # One word in 4,096 is skipped, so the spare ones nearly always suffice.
        drawn = np.empty(count + count // 2048 + 8, WORD)
        self.fill(drawn)
        kept = drawn[drawn < MODULUS]
        if len(kept) < count:
            return np.concatenate([kept, self.words(count - len(kept))])
        return kept[:count]


def part(usage: Usage, blind: bytes, server: Server, nonce: bytes, share: Words) -> bytes:
    """A server's part of a joint seed, which commits the device to that server's share."""
    return Stream(blind, usage, bytes([server]), nonce, share.data).seed()


def joint_seed(usage: Usage, parts: bytes) -> bytes:
    """The seed that the leader's part and the helper's, in that order, fix together."""
    return Stream(bytes(SEED_BYTES), usage, parts).seed()
