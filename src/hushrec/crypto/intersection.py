"""The arithmetic of Diffie–Hellman set intersection, on libsodium's X25519.

Each party multiplies the points of its own ids by a secret, and then the other's points too.
Multiplications commute, so equal ids end in equal tags, and nothing else can be compared.
"""

import os
from collections.abc import Iterable
from hashlib import sha256

import numpy as np
from gmpy2 import jacobi, mpz
from nacl.bindings import crypto_scalarmult
from nacl.exceptions import CryptoError
from numpy.typing import NDArray

from hushrec.errors import FormatError

POINT_BYTES = 32
TAG_BYTES = 16

_PRIME = mpz(2**255 - 19)
_LOW_BITS = mpz(2**255 - 1)
_CURVE_A = 486662


def new_secret() -> bytes:
    return os.urandom(32)


def shuffled(count: int) -> NDArray[np.intp]:
    """A secret permutation."""
    return np.argsort(np.frombuffer(os.urandom(TAG_BYTES * count), f"S{TAG_BYTES}"))


def point_of(name: str) -> bytes:
    """Hash until the result lies on the curve.

    X25519 would take a point of the twist too, but it would stay on the twist, which anyone can
    see: one bit of the id's hash.
    """
    point = b"hushrec/intersection/1/" + name.encode()
    while True:
        point = sha256(point).digest()
        u = mpz.from_bytes(point, "little") & _LOW_BITS
        if jacobi(((u + _CURVE_A) * u + 1) * u, _PRIME) == 1:
            return point


def blinded(secret: bytes, names: Iterable[str]) -> bytes:
    """The points of a party's own ids, times its secret."""
    points = [point_of(name) for name in names]
    return b"".join([crypto_scalarmult(secret, point) for point in points])


def tagged(secret: bytes, points: bytes) -> bytes:
    """The other party's points times this secret, cut to tags."""
    if len(points) % POINT_BYTES:
        raise FormatError("malformed message: a point is cut short; resend it")
    try:
        return b"".join(
            [
                crypto_scalarmult(secret, points[at : at + POINT_BYTES])[:TAG_BYTES]
                for at in range(0, len(points), POINT_BYTES)
            ]
        )
    except CryptoError:
        raise FormatError("malformed message: a point has small order; resend it") from None


def sorted_tags(tags: bytes) -> bytes:
    """Tags look random, so sorting them is a shuffle."""
    return np.sort(_rows(tags)).tobytes()


def tags_at(tags: bytes, positions: NDArray[np.intp]) -> bytes:
    return _rows(tags)[positions].tobytes()


def among(tags: bytes, others: bytes) -> NDArray[np.intp]:
    """The positions of those `tags` that `others` has too."""
    own, known = _rows(tags), np.sort(_rows(others))
    if not len(known):
        return np.zeros(0, np.intp)
    return np.flatnonzero(known.take(np.searchsorted(known, own), mode="clip") == own)


def _rows(tags: bytes) -> NDArray[np.bytes_]:
    if len(tags) % TAG_BYTES:
        raise FormatError("malformed message: a tag is cut short; resend it")
    return np.frombuffer(tags, f"S{TAG_BYTES}")
