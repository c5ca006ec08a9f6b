"""The key that is made for one plan and erased when it ends, and with it all that it hid.

Seals open only under it, and the recommender's totals are stored under it. It lies in a `Vault`,
so no database, log or backup ever holds it.
"""

import hashlib
import os
from threading import Lock
from typing import Protocol

from msgspec.structs import replace

from hushrec.crypto.masks import SECRET_BYTES, derive
from hushrec.crypto.sealing import Unsealer
from hushrec.formats import Format
from hushrec.protocol.messages import PlanKey
from hushrec.protocol.plan import Plan, Track, Turn, read_plan
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Vault

_SECRET = Format("plan-secret", bytes)
_KEYS = Format("plan-keys", list[bytes])
_TURNS = Format("released-turns", list[Turn])
_KEYS_OF_A_TRACK = 8
"""One is in use. The others were made for trainings that lost a race to begin."""


class KeyMaker(Protocol):
    """The helper; or, with key holders, the recommender itself. Every call may be repeated."""

    def make_key(self, track: Track) -> PlanKey: ...

    def show_key(self, public: bytes) -> PlanKey:
        """Refuses with `not-found` once the key is erased."""

    def erase_key(self, track: Track, public: bytes) -> None:
        """Erase it, and all that were made before it on its track."""


class PlanSecret:
    def __init__(self, secret: bytes) -> None:
        self.unsealing_key = derive(secret, b"hushrec/2 seals")
        self.vouching_key = derive(secret, b"hushrec/2 vouchers")
        self.shared = derive(secret, b"hushrec/2 shared")


def verification_key(shared: bytes) -> bytes:
    return derive(shared, b"hushrec/2 verification")


def storage_key(shared: bytes) -> bytes:
    return derive(shared, b"hushrec/2 storage")


def keyed(draft: Plan, key: PlanKey) -> Plan:
    return read_plan(replace(draft, key=key.public, verification=commitment(key.shared)).encoded)


def commitment(shared: bytes) -> bytes:
    """What a plan says of its verification key, before any report is made."""
    return hashlib.sha256(verification_key(shared)).digest()


class PlanKeys:
    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._lock = Lock()

    def make_key(self, track: Track) -> PlanKey:
        secret = os.urandom(SECRET_BYTES)
        public = Unsealer(PlanSecret(secret).unsealing_key).public
        with self._lock:
            keys = [*self._keys(track), public]
            self._keep(track, keys, max(len(keys) - _KEYS_OF_A_TRACK, 0))
            self._vault.put(f"secret-{public.hex()}", _SECRET.encode(secret))
        return self.show_key(public)

    def show_key(self, public: bytes) -> PlanKey:
        return PlanKey(public, self.secret(public).shared, self.released(public))

    def erase_key(self, track: Track, public: bytes) -> None:
        with self._lock:
            if public in (keys := self._keys(track)):
                self._keep(track, keys, keys.index(public) + 1)

    def has(self, public: bytes) -> bool:
        # A crash in the middle of erasing leaves zeros.
        return any(self._vault.get(f"secret-{public.hex()}") or b"")

    def secret(self, public: bytes) -> PlanSecret:
        if not self.has(public):
            raise Refusal(Cause.NOT_FOUND, "the key of this plan is erased, or on another machine")
        return PlanSecret(_SECRET.decode(self._vault.get(f"secret-{public.hex()}") or b""))

    def released(self, public: bytes) -> list[Turn]:
        stored = self._vault.get(f"released-{public.hex()}")
        return _TURNS.decode(stored) if stored else []

    def mark_released(self, public: bytes, turn: Turn) -> None:
        """Kept with the key, so that no copy of a database can make it release a round again."""
        with self._lock:
            if turn not in (turns := self.released(public)):
                self._vault.put(f"released-{public.hex()}", _TURNS.encode([*turns, turn]))

    def _keys(self, track: Track) -> list[bytes]:
        stored = self._vault.get(f"keys-{track}")
        return _KEYS.decode(stored) if stored else []

    def _keep(self, track: Track, keys: list[bytes], first: int) -> None:
        for public in keys[:first]:
            self._vault.erase(f"secret-{public.hex()}")
            self._vault.erase(f"released-{public.hex()}")
        self._vault.put(f"keys-{track}", _KEYS.encode(keys[first:]))
