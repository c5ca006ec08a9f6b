"""The key that is made for one plan and erased when it ends, and with it all that it hid.

Seals open only under it, and the recommender's totals are stored under it. It lies in a `Vault`,
so no database, log or backup ever holds it.
"""

import hashlib
import os
from threading import Lock
from typing import Protocol

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from msgspec.structs import replace

from hushrec.crypto.masks import SECRET_BYTES, derive
from hushrec.crypto.sealing import Unsealer
from hushrec.errors import FormatError
from hushrec.formats import Format
from hushrec.protocol.messages import PlanKey
from hushrec.protocol.plan import Plan, Track, Turn, read_plan
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Vault

_SECRET = Format("plan-secret", bytes)
_KEYS = Format("plan-keys", list[bytes])
_TURNS = Format("released-turns", list[Turn])
_NONCE_BYTES = 12
_KEYS_OF_A_TRACK = 8
"""One is in use. The others were made for trainings that lost a race to begin."""


class KeyMaker(Protocol):
    """The helper; or, with key holders, the recommender itself. Every call may be repeated."""

    def make_key(self, track: Track) -> PlanKey: ...

    def show_key(self, public: bytes) -> PlanKey:
        """Refuses with `not-found` once the key is erased."""

    def newest_key(self, track: Track) -> bytes:
        """Empty if all are erased."""

    def erase_key(self, track: Track, public: bytes) -> None:
        """Erase it, and all that were made before it on its track."""


class PlanSecret:
    def __init__(self, secret: bytes) -> None:
        self.unsealing_key = derive(secret, b"hushrec/2 seals")
        self.vouching_key = derive(secret, b"hushrec/2 vouchers")
        self.answers_key = derive(secret, b"hushrec/2 answers")
        self.shared = derive(secret, b"hushrec/2 shared")


def locked(key: bytes, value: bytes | memoryview) -> bytes:
    """For a database, whose log keeps what is dropped."""
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, value, None)


def unlocked(key: bytes, stored: bytes) -> bytes:
    try:
        return AESGCM(key).decrypt(stored[:_NONCE_BYTES], memoryview(stored)[_NONCE_BYTES:], None)
    except (InvalidTag, ValueError):
        raise FormatError("the round's stored sums are damaged; cancel the training") from None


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

    def newest_key(self, track: Track) -> bytes:
        return b"".join(self._keys(track)[-1:])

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
