"""Secure sums by name. Each is imported on first use, so that a device starts quickly."""

from pkgutil import resolve_name

from hushrec.errors import InputError
from hushrec.protocol.sums.base import SecureSum

SUMS = {
    "masks": "hushrec.protocol.sums.masks:MaskedSum",
    "paillier": "hushrec.protocol.sums.paillier:PaillierSum",
    "threshold-paillier": "hushrec.protocol.sums.paillier:ThresholdPaillierSum",
    "elgamal": "hushrec.protocol.sums.elgamal:ElGamalSum",
    "threshold-elgamal": "hushrec.protocol.sums.elgamal:ThresholdElGamalSum",
    "plain": "hushrec.protocol.sums.masks:PlainSum",
}


def sum_named(name: str) -> type[SecureSum]:
    if name not in SUMS:
        raise InputError(f"there is no sum {name[:40]!r}; choose from {', '.join(SUMS)}")
    found: type[SecureSum] = resolve_name(SUMS[name])
    return found
