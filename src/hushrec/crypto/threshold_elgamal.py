"""ElGamal whose key is shared among key holders, with a trusted dealer.

Holder u sends s_u·c₁ for each value, and one Chaum–Pedersen proof for a random sum of them all.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from hushrec.cores import THREADS, Workers
from hushrec.crypto.elgamal.groups import CURVE, Group, Point
from hushrec.crypto.elgamal.keys import EncryptedVector, PublicKey, random_scalar
from hushrec.crypto.sharing import (
    Combined,
    challenges,
    check_committee,
    lagrange,
    shamir_shares,
    sift,
)
from hushrec.errors import FormatError
from hushrec.formats import Format

_KEY = Format("threshold-elgamal-key", tuple[bytes, int, int, bytes])
_HOLDER = Format("threshold-elgamal-holder", tuple[bytes, int, bytes])
_SHARE = Format("threshold-elgamal-share", tuple[bytes, bytes, bytes, bytes])


@dataclass(frozen=True)
class ThresholdKey:
    """All that is public. Devices need only `public`; any `needed` holders decrypt."""

    public: PublicKey
    needed: int
    verifiers: tuple[Point, ...] = field(repr=False, compare=False)

    @property
    def holders(self) -> int:
        return len(self.verifiers)

    def to_bytes(self) -> bytes:
        verifiers = self.public.group.join(self.verifiers)
        return _KEY.encode((self.public.to_bytes(), self.holders, self.needed, verifiers))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        key, holders, needed, verifiers = _KEY.decode(data)
        check_committee(holders, needed)
        return cls(PublicKey.from_bytes(key), needed, tuple(CURVE.split(verifiers, holders)))

    def check_share(self, vector: EncryptedVector, holder: int, share: bytes) -> None:
        """Raise unless this one share is right, so that a combiner knows to ask another holder."""
        if self._verified(holder, vector.exported().firsts, share) is None:
            raise FormatError(f"the share of key holder {holder} fails its proof")

    def combine(self, vector: EncryptedVector, shares: Mapping[int, bytes]) -> Combined:
        """Decrypt from shares by holder number, leaving out and naming the wrong ones."""
        self.public.require_id(vector.key.id)
        group, sent = self.public.group, vector.exported()
        good, wrong = sift(
            shares,
            lambda holder, share: self._verified(holder, sent.firsts, share),
            self.holders,
            self.needed,
        )
        scale = -pow(math.factorial(self.holders), -1, group.order)
        weights = [scale * coefficient for coefficient in lagrange(good, self.holders)]
        columns = zip(*good.values(), strict=True)
        return Combined(sent.decode(group.weighted_sum(parts, weights) for parts in columns), wrong)

    def _verified(self, holder: int, firsts: Sequence[Point], share: bytes) -> list[Point] | None:
        key_id, body, challenge, response = _SHARE.decode(share)
        self.public.require_id(key_id)
        group = self.public.group
        parts = group.split(body, len(firsts))
        e, z = int.from_bytes(challenge, "big"), int.from_bytes(response, "big")
        claim, weights, batch = self._batch(holder, firsts, body)
        commitments = (
            group.weighted_sum((batch, group.weighted_sum(parts, weights)), (z, -e)),
            group.sum(group.base(z), group.times(self.verifiers[holder - 1], -e)),
        )
        return parts if challenges(1, *claim, group.join(commitments)) == [e] else None

    def _batch(
        self, holder: int, firsts: Sequence[Point], parts: bytes
    ) -> tuple[tuple[bytes, ...], list[int], Point]:
        """What the holder claims, a weight for each value, and Σ weight·c₁."""
        group = self.public.group
        claim = self.to_bytes(), holder.to_bytes(2, "big"), group.join(firsts), parts
        weights = challenges(len(firsts), *claim)
        return claim, weights, group.weighted_sum(firsts, weights)


@dataclass(frozen=True)
class Holder:
    """One share of a key. Holders are numbered from 1."""

    key: ThresholdKey
    number: int
    secret: int = field(repr=False)

    def share(self, vector: EncryptedVector, workers: Workers = THREADS) -> bytes:
        """This holder's part in decrypting the vector, with one proof for all of it."""
        public, group, firsts = self.key.public, self.key.public.group, vector.exported().firsts
        public.require_id(vector.key.id)
        parts = group.join(group.times_each(firsts, self.secret, workers))
        claim, _, batch = self.key._batch(self.number, firsts, parts)
        nonce = random_scalar(group)
        [e] = challenges(1, *claim, group.join((group.times(batch, nonce), group.base(nonce))))
        z = (nonce + e * self.secret) % group.order
        return _SHARE.encode((public.id, parts, e.to_bytes(16, "big"), z.to_bytes(32, "big")))

    def to_secret_bytes(self) -> bytes:
        """The share, unprotected, and the public key: store it where only its holder can read."""
        return _HOLDER.encode((self.key.to_bytes(), self.number, self.secret.to_bytes(32, "big")))

    @classmethod
    def from_secret_bytes(cls, data: bytes) -> Self:
        public, number, share = _HOLDER.decode(data)
        key, secret = ThresholdKey.from_bytes(public), int.from_bytes(share, "big")
        expected = CURVE.join(key.verifiers[number - 1 : number])
        if number < 1 or CURVE.encode(CURVE.base(secret)) != expected:
            raise FormatError("this share does not match its key; use an undamaged copy")
        return cls(key, number, secret)


def deal(holders: int, needed: int) -> tuple[ThresholdKey, list[Holder]]:
    """A new key that any `needed` (t+1) of the holders can use."""
    check_committee(holders, needed)
    return share_out(CURVE, [random_scalar(CURVE) for _ in range(needed)], holders)


def share_out(
    group: Group, polynomial: Sequence[int], holders: int
) -> tuple[ThresholdKey, list[Holder]]:
    """The dealer's last step, apart so that published vectors can supply its choices."""
    secrets = shamir_shares(polynomial, holders, group.order)
    public = PublicKey(group.base(polynomial[0]), group)
    key = ThresholdKey(public, len(polynomial), tuple(map(group.base, secrets)))
    return key, [Holder(key, number, secret) for number, secret in enumerate(secrets, 1)]
