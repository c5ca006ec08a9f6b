"""A store in one SQLite file that only its owner can read. Several processes may share it."""

import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from threading import Lock

from hushrec.data.files import ensure_file, ensure_folder
from hushrec.errors import FormatError, HushrecError
from hushrec.protocol.store import Records

# What is dropped is overwritten, and a commit survives a power cut, on macOS too.
SAFE_SETTINGS = "PRAGMA secure_delete = ON; PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON;"

_VERSION = 1
_SCHEMA = """CREATE TABLE records (
    shelf TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL, PRIMARY KEY (shelf, key)
)"""
_WAIT_SECONDS = 120


class FileStore:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = Lock()
        with self._explained():
            ensure_folder(path.parent)
            ensure_file(path)
            self._db = sqlite3.connect(
                path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._db.executescript(SAFE_SETTINGS)
            version = self._version()
        if version > _VERSION:
            raise FormatError(f"{path} was written by a newer hushrec; upgrade this one")
        if not version:
            with self.transaction():
                if not self._version():
                    self._db.execute(_SCHEMA)
                    self._db.execute(f"PRAGMA user_version = {_VERSION}")

    def transaction(self) -> AbstractContextManager[Records]:
        return self._begun("BEGIN IMMEDIATE")

    def snapshot(self) -> AbstractContextManager[Records]:
        return self._begun("BEGIN")

    def purge(self) -> None:
        with self._lock, self._explained():
            self._db.execute("VACUUM")

    def close(self) -> None:
        self._db.close()

    def read(self, shelf: str, keys: Collection[str] | None = None) -> dict[str, bytes]:
        query = "SELECT key, value FROM records WHERE shelf = ?"
        if keys is None:
            return dict(self._db.execute(query, [shelf]))
        query += " AND key = ?"
        return dict(row for key in keys for row in self._db.execute(query, [shelf, key]))

    def write(self, shelf: str, values: Mapping[str, bytes]) -> None:
        rows = ((shelf, key, value) for key, value in values.items())
        self._db.executemany("INSERT OR REPLACE INTO records VALUES (?, ?, ?)", rows)

    def drop(self, shelf: str, keys: Collection[str] | None = None) -> None:
        query = "DELETE FROM records WHERE shelf = ?"
        if keys is None:
            self._db.execute(query, [shelf])
        else:
            self._db.executemany(f"{query} AND key = ?", ((shelf, key) for key in keys))

    def _version(self) -> int:
        return int(self._db.execute("PRAGMA user_version").fetchone()[0])

    @contextmanager
    def _begun(self, begin: str) -> Iterator[Records]:
        with self._lock, self._explained(), self._db:
            self._db.execute(begin)
            yield self

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise HushrecError(
                f"cannot use {self._path} ({error}); nothing was changed. "
                "Check the file, its permissions and the free space"
            ) from None
