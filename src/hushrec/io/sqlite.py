"""A store in one SQLite file that only its owner can read. Several processes may share it.

Devices' storage is not to be relied on, so each record has a checksum: damage is an error, and
never another value or a missing one.
"""

import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from itertools import chain
from pathlib import Path
from threading import Lock

import xxhash

from hushrec.data.files import ensure_file, ensure_folder
from hushrec.errors import FormatError, HushrecError
from hushrec.protocol.store import Records

# What is dropped is overwritten, and a commit survives a power cut, on macOS too.
SAFE_SETTINGS = "PRAGMA secure_delete = ON; PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON;"

_MIGRATIONS = (
    [
        """CREATE TABLE records (
            shelf TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL, PRIMARY KEY (shelf, key)
        )"""
    ],
    [
        "ALTER TABLE records ADD COLUMN checksum BLOB",
        "UPDATE records SET checksum = checksum_of(shelf, key, value)",
    ],
)
_INDEX_FINDS_EVERY_ROW = """
    SELECT (SELECT count(key) FROM records INDEXED BY sqlite_autoindex_records_1) = count(*)
        AND count(*) = total(rowid IS (
            SELECT rowid FROM records WHERE shelf = scanned.shelf AND key = scanned.key
        ))
    FROM records AS scanned NOT INDEXED
"""
_WAIT_SECONDS = 120


class FileStore:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = Lock()
        try:
            ensure_folder(path.parent)
            ensure_file(path)
        except OSError as error:
            raise HushrecError(
                f"cannot make {path} ({error.strerror}); choose a folder that you can write to"
            ) from None
        with self._explained():
            self._db = sqlite3.connect(
                path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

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
        query = "SELECT key, value, checksum FROM records WHERE shelf = ?"
        if keys is None:
            rows = self._db.execute(query, [shelf]).fetchall()
        else:
            query += " AND key = ?"
            rows = [row for key in keys for row in self._db.execute(query, [shelf, key])]
        for key, value, checksum in rows:
            if not isinstance(value, bytes) or checksum != _checksum(shelf, key, value):
                raise self._damaged(f"its record of {shelf}")
        return {key: value for key, value, _ in rows}

    def write(self, shelf: str, values: Mapping[str, bytes]) -> None:
        rows = ((shelf, key, value, _checksum(shelf, key, value)) for key, value in values.items())
        self._db.executemany("INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?)", rows)

    def drop(self, shelf: str, keys: Collection[str] | None = None) -> None:
        query = "DELETE FROM records WHERE shelf = ?"
        if keys is None:
            self._db.execute(query, [shelf])
        else:
            self._db.executemany(f"{query} AND key = ?", ((shelf, key) for key in keys))

    def _prepare(self) -> None:
        with self._explained():
            self._db.executescript(SAFE_SETTINGS)
            self._db.create_function("checksum_of", 3, _checksum)
            outdated = self._version() < len(_MIGRATIONS)
        with self.transaction() if outdated else self.snapshot():
            if outdated:
                for statement in chain(*_MIGRATIONS[self._version() :]):
                    self._db.execute(statement)
                self._db.execute(f"PRAGMA user_version = {len(_MIGRATIONS)}")
            if not self._db.execute(_INDEX_FINDS_EVERY_ROW).fetchone()[0]:
                raise self._damaged("its index")

    def _version(self) -> int:
        version = int(self._db.execute("PRAGMA user_version").fetchone()[0])
        if not 0 <= version <= len(_MIGRATIONS):
            raise FormatError(f"{self.path} was written by a newer hushrec; upgrade this one")
        return version

    def _damaged(self, part: str) -> FormatError:
        return FormatError(f"{self.path} is damaged in {part}; restore it from a backup")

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
            # Python's own messages quote the bytes that it could not decode.
            cause = error if hasattr(error, "sqlite_errorcode") else "closed, or damaged"
            raise HushrecError(
                f"cannot use {self.path} ({cause}); nothing was changed. "
                "Check the file, its permissions and the free space"
            ) from None
        except UnicodeDecodeError:
            raise self._damaged("its schema") from None


def _checksum(shelf: object, key: object, value: bytes) -> bytes:
    return xxhash.xxh3_64_digest(value, seed=xxhash.xxh3_64_intdigest(f"{shelf}/{key}".encode()))
