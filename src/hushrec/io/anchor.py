"""Ties a key to its records. With lost or older records, it would answer a second time.

The records count their transactions. A file beside the key and one in the machine's vault
witness that count, so the records can be neither deleted nor put back to an earlier day.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from hushrec.data.files import replace_file
from hushrec.formats import Format
from hushrec.io.machine import MachineVault
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Records, Store, shelf

_COUNT = shelf("anchor", int)
_WITNESS = Format("anchor", int)
_IN_VAULT = "anchor"


class LostRecordsError(Refusal):
    """A key's records are missing, or older than the last that it used."""


class AnchoredStore:
    """`store`, for as long as it is the newest copy of the records of `key`.

    `key_file` is where the key lies, unless it lies in the store. `remedy` ends a refusal.
    `anew` declares these records the newest, once the caller has made that harmless.
    """

    def __init__(
        self, store: Store, key: bytes, key_file: Path | None, *, remedy: str, anew: bool = False
    ) -> None:
        self._store, self._vault = store, MachineVault(key)
        self._name = hashlib.sha256(key).hexdigest()[:16]
        self._marker = key_file and key_file.with_name(f"{key_file.name}.anchor")
        self._what, self._remedy = key_file or "this key", remedy
        with store.transaction() as records:
            counts = [_COUNT.get(records, self._name), *self._witnessed()]
            if anew or counts == [None] * 3:
                _COUNT.put(records, max(each or 0 for each in counts) + 1, self._name)
            count = self._checked(records)
        self._witness(count)

    @contextmanager
    def transaction(self) -> Iterator[Records]:
        with self._store.transaction() as records:
            count = self._checked(records) + 1
            yield records
            _COUNT.put(records, count, self._name)
        self._witness(count)

    def snapshot(self) -> AbstractContextManager[Records]:
        return self._store.snapshot()

    def purge(self) -> None:
        self._store.purge()

    def _checked(self, records: Records) -> int:
        count = _COUNT.get(records, self._name)
        if count is None or any(count < (seen or 0) for seen in self._witnessed()):
            fault = "missing" if count is None else "an older copy"
            raise LostRecordsError(
                Cause.UNAVAILABLE,
                f"the records that belong to {self._what} are {fault}, and without them it could "
                f"give away twice what it may give once; put the newest back, or {self._remedy}",
            )
        return count

    def _witnessed(self) -> list[int | None]:
        beside = self._marker.read_bytes() if self._marker and self._marker.exists() else None
        return [_WITNESS.decode(e) if e else None for e in (beside, self._vault.get(_IN_VAULT))]

    def _witness(self, count: int) -> None:
        self._vault.put(_IN_VAULT, _WITNESS.encode(count))
        # A key may be mounted read-only.
        if self._marker and os.access(self._marker.parent, os.W_OK):
            replace_file(self._marker, _WITNESS.encode(count))
