"""Sealing bytes to a public key: HPKE base mode with X25519, HKDF-SHA256 and AES-256-GCM."""

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from hushrec.errors import FormatError, WrongKeyError

_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)


class Sealer:
    """The public half."""

    def __init__(self, public: bytes) -> None:
        try:
            self._key = X25519PublicKey.from_public_bytes(public)
        except ValueError:
            raise FormatError("a sealing key has 32 bytes; copy the key again") from None

    def seal(self, content: bytes, info: bytes) -> bytes:
        return _SUITE.encrypt(content, self._key, info=info)


class Unsealer:
    """The secret half. Any 32 random bytes are a key."""

    def __init__(self, secret: bytes) -> None:
        try:
            self._key = X25519PrivateKey.from_private_bytes(secret)
        except ValueError:
            raise FormatError("a sealing key has 32 bytes; copy the key again") from None
        self.public = self._key.public_key().public_bytes_raw()

    def unseal(self, sealed: bytes, info: bytes) -> bytes:
        try:
            return _SUITE.decrypt(sealed, self._key, info=info)
        except (InvalidTag, ValueError):
            raise WrongKeyError("a seal is damaged, or is for another key or purpose") from None
