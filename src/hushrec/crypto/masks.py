"""One-time masks: the AES-256-CTR key stream of a seed, read as little-endian words."""

import hmac
from collections.abc import Sequence
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes
from numpy.typing import NDArray

Words = NDArray[np.unsignedinteger[Any]]

SECRET_BYTES = 32

# A seed keys one stream only, so the counter can start at zero.
_FROM_BLOCK_0 = modes.CTR(bytes(16))
# GCM encrypts with the same stream from its third block on, and OpenSSL runs it on wider
# instructions than CTR. It is never finalised, so no tag exists.
_FROM_BLOCK_2 = modes.GCM(bytes(12))
_HEAD = 32

# Small enough for the processor's cache, and long enough for threads not to queue for the lock.
_PIECE = 2**21
_ZEROS = memoryview(bytes(_PIECE))
_STREAMS_AT_ONCE = 32


def derive(secret: bytes, context: bytes) -> bytes:
    """A 256-bit value that is unrelated for each context: one block of HKDF-Expand-SHA256."""
    return hmac.digest(secret, context + b"\x01", "sha256")


def expand(seed: bytes, into: Words) -> Words:
    """Fill `into` with the seed's mask."""
    head, rest = _stream(seed)
    mask = into.data.cast("B")
    mask[:_HEAD] = head[: len(mask)]
    for first in range(_HEAD, len(mask), _PIECE):
        rest.update_into(_ZEROS[: len(mask) - first], mask[first:])
    return into


def add_masks(seeds: Sequence[bytes], total: Words) -> Words:
    """Add the seeds' masks to `total`. Each piece of it takes many masks while it is in cache."""
    start, size = _HEAD // total.itemsize, _PIECE // total.itemsize
    for at in range(0, len(seeds), _STREAMS_AT_ONCE):
        heads, rests = zip(*map(_stream, seeds[at : at + _STREAMS_AT_ONCE]), strict=True)
        words = np.frombuffer(b"".join(heads), total.dtype).reshape(-1, start)
        total[:start] += words.sum(0, total.dtype)[: len(total)]
        for first in range(start, len(total), size):
            piece = total[first : first + size]
            mask = np.empty_like(piece)
            zeros, raw = _ZEROS[: mask.nbytes], mask.data.cast("B")
            for rest in rests:
                rest.update_into(zeros, raw)
                piece += mask
    return total


def _stream(seed: bytes) -> tuple[bytes, CipherContext]:
    """The first two blocks, and what turns zeros into the rest."""
    key = algorithms.AES256(seed)
    head = Cipher(key, _FROM_BLOCK_0).encryptor().update(_ZEROS[:_HEAD])
    return head, Cipher(key, _FROM_BLOCK_2).encryptor()
