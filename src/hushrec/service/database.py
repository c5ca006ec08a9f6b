"""The servers' store, in SQLite or PostgreSQL."""

import logging
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy.dialects import postgresql, sqlite

from hushrec.data.files import ensure_file
from hushrec.errors import FormatError
from hushrec.io.sqlite import SAFE_SETTINGS
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Records
from hushrec.service.postgres import connection_settings

log = logging.getLogger("hushrec")

Row = tuple[str, str, bytes]
"""Shelf, key and value."""

RECORDS = sa.Table(
    "records",
    sa.MetaData(),
    sa.Column("shelf", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("value", sa.LargeBinary, nullable=False),
)

_ON_SHELF = RECORDS.c.shelf == sa.bindparam("name")
_AMONG_KEYS = RECORDS.c.key.in_(sa.bindparam("keys", expanding=True))
_READ_SHELF = sa.select(RECORDS.c.key, RECORDS.c.value).where(_ON_SHELF)
_READ_KEYS = _READ_SHELF.where(_AMONG_KEYS)
_DROP_SHELF = sa.delete(RECORDS).where(_ON_SHELF)
_DROP_KEYS = _DROP_SHELF.where(_AMONG_KEYS)
_KEYS_PER_QUERY = 10_000
_WAIT_SECONDS = 60
_CONNECT_SECONDS = 10
_PAUSE_SECONDS = 0.02

# How each database begins a transaction that excludes other writers, and a consistent read.
_BEGIN = {
    "sqlite": ("BEGIN IMMEDIATE", "BEGIN"),
    "postgresql": (
        "SELECT pg_advisory_xact_lock(hashtext('hushrec'))",
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY",
    ),
}


class SqlStore:
    """`database` is a PostgreSQL URL or the path of a SQLite file. Opening it migrates it."""

    def __init__(self, database: str | Path) -> None:
        self._engine = _engine(str(database))
        self._write, self._read = _BEGIN[self._engine.name]
        insert = (sqlite if self._engine.name == "sqlite" else postgresql).insert(RECORDS)
        self._upsert = insert.on_conflict_do_update(
            index_elements=["shelf", "key"], set_={"value": insert.excluded.value}
        )
        # SQLite makes waiting writers poll; a lock hands over at once.
        self._writer = Lock()
        self._migrate()

    @contextmanager
    def transaction(self) -> Iterator[Records]:
        with self._writer, self._begun(self._write) as connection:
            yield _SqlRecords(connection, self._upsert)

    @contextmanager
    def snapshot(self) -> Iterator[Records]:
        with self._begun(self._read) as connection:
            yield _SqlRecords(connection, self._upsert)

    def rows(self) -> Iterator[Row]:
        """Every record of one snapshot, a few in memory at a time."""
        with self._begun(self._read) as connection:
            found = connection.execute(sa.select(RECORDS).execution_options(yield_per=16))
            yield from ((shelf, key, value) for shelf, key, value in found)

    def is_empty(self) -> bool:
        with self._begun(self._read) as connection:
            return not connection.scalar(sa.select(sa.exists(RECORDS)))

    @contextmanager
    def emptied(self) -> Iterator[Records]:
        """A transaction that begins by dropping every record."""
        with self._writer, self._begun(self._write) as connection:
            connection.execute(sa.delete(RECORDS))
            yield _SqlRecords(connection, self._upsert)

    def purge(self) -> None:
        """SQLite's files keep no trace. PostgreSQL frees the space, but its log keeps copies."""
        with _explained(), self._engine.connect() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            if self._engine.name == "postgresql":
                connection.exec_driver_sql("VACUUM records")
                return
            # secure_delete misses the copies that a row leaves when it moves between pages.
            with self._writer:
                connection.exec_driver_sql("VACUUM")
            self._empty_log(connection)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _begun(self, begin: str) -> Iterator[sa.Connection]:
        with _explained(), self._engine.begin() as connection:
            connection.exec_driver_sql(begin)
            yield connection

    def _empty_log(self, connection: sa.Connection) -> None:
        """Wait for readers in short tries, since each try holds up the writers."""
        connection.detach()
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {_PAUSE_SECONDS * 1000:.0f}")
        deadline = time.monotonic() + _WAIT_SECONDS
        while time.monotonic() < deadline:
            with self._writer:
                busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            if not busy:
                return
            time.sleep(_PAUSE_SECONDS)
        raise Refusal(Cause.UNAVAILABLE, "a reader keeps the database from being purged; end it")

    def _migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", "hushrec.service:migrations")
        with self._begun(self._write) as connection:
            config.attributes["connection"] = connection
            try:
                command.upgrade(config, "head")
            except CommandError:
                raise FormatError(
                    "the database was written by a newer hushrec, or by another program; "
                    "upgrade hushrec, or give it a database of its own"
                ) from None


class _SqlRecords:
    def __init__(self, connection: sa.Connection, upsert: sa.Insert) -> None:
        self._connection = connection
        self._upsert = upsert

    def read(self, shelf: str, keys: Collection[str] | None = None) -> dict[str, bytes]:
        query = _READ_SHELF if keys is None else _READ_KEYS
        return {
            key: value
            for chosen in _selections(shelf, keys)
            for key, value in self._connection.execute(query, chosen)
        }

    def write(self, shelf: str, values: Mapping[str, bytes]) -> None:
        if values:
            rows = [{"shelf": shelf, "key": key, "value": value} for key, value in values.items()]
            self._connection.execute(self._upsert, rows)

    def drop(self, shelf: str, keys: Collection[str] | None = None) -> None:
        for chosen in _selections(shelf, keys):
            self._connection.execute(_DROP_SHELF if keys is None else _DROP_KEYS, chosen)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
        log.error("the database failed: %s", getattr(error, "orig", error))
        raise Refusal(
            Cause.UNAVAILABLE, "the server cannot use its database; try again later"
        ) from None


def _selections(shelf: str, keys: Collection[str] | None) -> list[dict[str, Any]]:
    if keys is None:
        return [{"name": shelf}]
    listed = list(keys)
    starts = range(0, len(listed), _KEYS_PER_QUERY)
    return [{"name": shelf, "keys": listed[first : first + _KEYS_PER_QUERY]} for first in starts]


def _engine(database: str) -> sa.Engine:
    if "://" not in database:
        return _sqlite(Path(database))
    return sa.create_engine(
        "postgresql+psycopg://",
        connect_args={"connect_timeout": _CONNECT_SECONDS} | connection_settings(database),
        hide_parameters=True,
        pool_pre_ping=True,
    )


def _sqlite(path: Path) -> sa.Engine:
    ensure_file(path)
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path)),
        hide_parameters=True,
        connect_args={"isolation_level": None, "timeout": _WAIT_SECONDS},
    )

    @sa.event.listens_for(engine, "connect")
    def durable(connection: Any, _: object) -> None:
        connection.executescript(f"PRAGMA journal_mode = WAL; {SAFE_SETTINGS}")

    return engine
