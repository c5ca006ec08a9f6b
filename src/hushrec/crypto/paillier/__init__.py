"""Paillier's cryptosystem on packed vectors."""

from hushrec.crypto.paillier.keys import PrivateKey, PublicKey
from hushrec.crypto.paillier.vectors import EncryptedVector

__all__ = ["EncryptedVector", "PrivateKey", "PublicKey"]
