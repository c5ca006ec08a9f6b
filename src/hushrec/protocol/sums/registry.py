"""Secure sums by name. Each is imported on first use, so that a device starts quickly."""

from functools import lru_cache
from pkgutil import resolve_name

from hushrec.errors import InputError
from hushrec.protocol.sums.base import SecureSum

SUMS = {
    "proved": "hushrec.protocol.sums.proved:ProvedSum",
    "masks": "hushrec.protocol.sums.masks:MaskedSum",
    "paillier": "hushrec.protocol.sums.paillier:PaillierSum",
    "threshold-paillier": "hushrec.protocol.sums.paillier:ThresholdPaillierSum",
    "elgamal": "hushrec.protocol.sums.elgamal:ElGamalSum",
    "threshold-elgamal": "hushrec.protocol.sums.elgamal:ThresholdElGamalSum",
    "paillier-quotients": "hushrec.protocol.neighbours.quotients:QuotientSum",
    "plain": "hushrec.protocol.sums.plain:PlainSum",
}


def sum_named(name: str) -> type[SecureSum]:
    if name not in SUMS:
        raise InputError(f"there is no sum {name[:40]!r}; choose from {', '.join(SUMS)}")
    found: type[SecureSum] = resolve_name(SUMS[name])
    return found


@lru_cache(maxsize=8)
def sum_with_keys(name: str, public_keys: tuple[bytes, ...]) -> SecureSum:
    return sum_named(name)(public_keys)


def sum_for(pinned: SecureSum, model: str, *, exact: bool) -> SecureSum:
    """The sum on which a deployment that pins this one runs a training."""
    name = pinned.name_for(model, exact=exact)
    return pinned if name == pinned.name else sum_with_keys(name, pinned.public_keys)
