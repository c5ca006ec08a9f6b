"""What the threshold schemes have in common: Shamir shares, batched proofs and wrong shares."""

import hashlib
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from numpy.typing import NDArray

from hushrec.errors import FormatError, HushrecError, InputError, WrongKeyError

Share = TypeVar("Share")

MAX_HOLDERS = 256
CHALLENGE_BITS = 128


@dataclass(frozen=True)
class Combined:
    """Decrypted values, and the key holders whose shares were wrong and left out."""

    values: NDArray[Any]
    wrong: tuple[int, ...]


class TooFewSharesError(HushrecError):
    """Fewer than t+1 key holders sent a right share. `wrong` names those who sent another."""

    def __init__(self, good: int, needed: int, wrong: tuple[int, ...]) -> None:
        senders = ", ".join(map(str, wrong))
        blame = f" (wrong shares came from key holders {senders})" if wrong else ""
        super().__init__(
            f"decryption needs {needed} good shares, has {good}{blame}; ask more key holders"
        )
        self.wrong = wrong


def check_committee(holders: int, needed: int) -> None:
    if not 1 <= needed <= holders <= MAX_HOLDERS:
        raise InputError(
            f"a key cannot need {needed} of {holders} key holders; "
            f"choose 1 ≤ needed ≤ holders ≤ {MAX_HOLDERS}"
        )


def shamir_shares(polynomial: Sequence[int], holders: int, modulus: int) -> list[int]:
    """f(1), …, f(holders), for coefficients that start with the secret."""
    return [
        sum(coefficient * holder**power for power, coefficient in enumerate(polynomial)) % modulus
        for holder in range(1, holders + 1)
    ]


def lagrange(present: Collection[int], holders: int) -> list[int]:
    """μ_u = holders! · Π y/(y−u): integers with Σ μ_u f(u) = holders! · f(0)."""
    return [
        math.factorial(holders)
        * math.prod(y for y in present if y != u)
        // math.prod(y - u for y in present if y != u)
        for u in present
    ]


def challenges(count: int, *transcript: bytes) -> list[int]:
    """Numbers that a prover cannot choose (Fiat–Shamir)."""
    state, size = hashlib.shake_256(), CHALLENGE_BITS // 8
    for part in transcript:
        state.update(len(part).to_bytes(8, "big") + part)
    stream = state.digest(count * size)
    return [int.from_bytes(stream[at : at + size], "big") for at in range(0, len(stream), size)]


def sift(
    shares: Mapping[int, bytes],
    verified: Callable[[int, bytes], Share | None],
    holders: int,
    needed: int,
) -> tuple[dict[int, Share], tuple[int, ...]]:
    """Check every holder's share. Return `needed` good ones, and who sent a wrong one."""
    good: dict[int, Share] = {}
    for holder in map(int, sorted(shares)):
        if not 1 <= holder <= holders:
            raise InputError(f"there is no key holder {holder}; they are numbered 1 to {holders}")
        try:
            share = verified(holder, shares[holder])
        except (FormatError, WrongKeyError):
            continue
        if share is not None:
            good[holder] = share
    wrong = tuple(sorted(shares.keys() - good.keys()))
    if len(good) < needed:
        raise TooFewSharesError(len(good), needed, wrong)
    return dict(list(good.items())[:needed]), wrong
