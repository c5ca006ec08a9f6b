"""One-time masks: the AES-256-CTR key stream of a seed, read as little-endian words."""

import hmac
from functools import lru_cache
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

Words = NDArray[np.unsignedinteger[Any]]

SECRET_BYTES = 32

# A seed keys one stream only, so the counter can start at zero.
_COUNTER = modes.CTR(bytes(16))


def derive(secret: bytes, context: bytes) -> bytes:
    """A 256-bit value that is unrelated for each context: one block of HKDF-Expand-SHA256."""
    return hmac.digest(secret, context + b"\x01", "sha256")


def expand(seed: bytes, into: Words) -> Words:
    """Fill `into` with the seed's mask."""
    stream = Cipher(algorithms.AES256(seed), _COUNTER).encryptor()
    stream.update_into(_zeros(into.nbytes), into.data.cast("B"))
    return into


@lru_cache(maxsize=2)
def _zeros(size: int) -> bytes:
    return bytes(size)
