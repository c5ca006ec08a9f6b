"""What `masks` and `proved` share: one secret for each device and plan, sealed to the helper.

The seal is nested. The pinned key keeps the recommender out, although the plan's key came through
it. The plan's key, once erased, keeps out whoever takes the pinned one later.
"""

import os
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress

from hushrec.crypto.masks import SECRET_BYTES, derive
from hushrec.crypto.sealing import Sealer, Unsealer
from hushrec.errors import WrongKeyError
from hushrec.formats import Format
from hushrec.protocol.messages import Ticket
from hushrec.protocol.plan import MAX_COHORT, Plan, Round
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.sums.base import DealtKey, SecretSide, SecureSum, Sharing

_INNER_INFO = b"hushrec/2 inner"
_OUTER_INFO = b"hushrec/2 outer"
_SEED_INFO = b"hushrec/2 seed"
_TAG_INFO = b"hushrec/2 tag"
_TURN = struct.Struct(">III")

_SEALS_PER_JOB = 256, 10_000
_SEALS = Format("job-seals", tuple[list[bytes], bytes, bytes, list[bytes]])
_SECRETS = Format("job-secrets", list[bytes | None])


def report_name(round: Round, nonce: bytes) -> bytes:
    turn = round.turn
    return _TURN.pack(turn.number, turn.step, turn.percent) + nonce


def report_seed(secret: bytes, round: Round, nonce: bytes) -> bytes:
    """Bound to the turn, so the helper's noise is the one that the device paid for.

    The nonce keeps seeds apart even if a device is restored from a backup.
    """
    return derive(secret, _SEED_INFO + report_name(round, nonce))


def tag_of(secret: bytes) -> bytes:
    return derive(secret, _TAG_INFO)[:16]


class SealedSum(SecureSum):
    key_kind = "seals"
    sealed = True

    def __init__(self, public_keys: Sequence[bytes]) -> None:
        super().__init__(public_keys)
        self._helper = Sealer(public_keys[0])

    @staticmethod
    def deal(sharing: Sharing, tick: Callable[[], None]) -> DealtKey:
        secret = os.urandom(SECRET_BYTES)
        return DealtKey(Unsealer(secret).public, [secret])

    def seal(self, plan: Plan, secret: bytes) -> bytes:
        inner = Sealer(plan.key).seal(secret, _INNER_INFO + plan.digest)
        return self._helper.seal(inner, _OUTER_INFO + plan.digest)


class Unsealing(SecretSide):
    """The helper, for one plan. A device sends the same seal in every round, so they are kept."""

    def __init__(self, secure_sum: SealedSum, secret_key: bytes) -> None:
        if Unsealer(secret_key).public != secure_sum.public_keys[0]:
            raise WrongKeyError("the helper's key is not the one in the deployment file")
        self._secret_key = secret_key
        self._opened: dict[bytes, bytes] = {}

    def secrets(self, plan: Plan, tickets: Sequence[Ticket]) -> list[bytes | None]:
        assert self.plan_secret, "a helper has one"
        if len(opened := self._opened) > MAX_COHORT:
            opened = self._opened = {}
        pinned = [*filter(None, (self._secret_key, self.previous_key))]
        keys = pinned, self.plan_secret.unsealing_key, plan.digest
        new = [ticket.seal for ticket in tickets if ticket.seal not in opened]
        parts = self.workers.share(
            _unseal, new, lambda run: _SEALS.encode((*keys, list(run))), _SEALS_PER_JOB, locked=True
        )
        secrets = [secret for part in parts for secret in _SECRETS.decode(part)]
        # A bad seal uses up no turn, so one device could send any number of them.
        opened.update((seal, secret) for seal, secret in zip(new, secrets, strict=True) if secret)
        return [opened.get(ticket.seal) for ticket in tickets]

    def seeds(self, round: Round, tickets: Sequence[Ticket]) -> list[bytes]:
        """One for each report of a release."""
        seeds: dict[bytes, bytes] = {}
        for ticket, secret in zip(tickets, self.secrets(round.plan, tickets), strict=True):
            if secret is None:
                raise Refusal(Cause.BAD_SEAL, "a seal does not open under this plan")
            if secret in seeds:
                raise Refusal(Cause.REPEATED_REPORT, "two reports share one sealed secret")
            seeds[secret] = report_seed(secret, round, ticket.nonce)
        return list(seeds.values())


def _unseal(job: bytes) -> bytes:
    pinned_keys, plan_key, plan, seals = _SEALS.decode(job)
    outers, inner = [*map(Unsealer, pinned_keys)], Unsealer(plan_key)

    def secret_in(seal: bytes) -> bytes | None:
        for outer in outers:
            with suppress(WrongKeyError):
                secret = inner.unseal(outer.unseal(seal, _OUTER_INFO + plan), _INNER_INFO + plan)
                return secret if len(secret) == SECRET_BYTES else None
        return None

    return _SECRETS.encode(list(map(secret_in, seals)))
