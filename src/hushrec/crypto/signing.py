"""Ed25519 signatures, carried in front of what they sign."""

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from hushrec.errors import WrongKeyError

_SIGNATURE_BYTES = 64


class Signer:
    """Any 32 random bytes are a key."""

    def __init__(self, secret: bytes) -> None:
        self._key = Ed25519PrivateKey.from_private_bytes(secret)
        self.public = self._key.public_key().public_bytes_raw()

    def sign(self, content: bytes) -> bytes:
        return self._key.sign(content) + content


def verified(public: bytes, signed: bytes) -> bytes:
    """The content of `signed`, if the owner of `public` signed it."""
    signature, content = signed[:_SIGNATURE_BYTES], signed[_SIGNATURE_BYTES:]
    try:
        Ed25519PublicKey.from_public_bytes(public).verify(signature, content)
    except (InvalidSignature, ValueError):
        raise WrongKeyError("a signature does not match the pinned key") from None
    return content
