"""Exponential ElGamal on integer vectors."""

from hushrec.crypto.elgamal.keys import PrivateKey, PublicKey, Total

__all__ = ["PrivateKey", "PublicKey", "Total"]
