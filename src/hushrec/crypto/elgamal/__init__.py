"""Exponential ElGamal on integer vectors."""

from hushrec.crypto.elgamal.keys import PrivateKey, PublicKey
from hushrec.crypto.totals import Total

__all__ = ["PrivateKey", "PublicKey", "Total"]
