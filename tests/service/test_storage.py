"""Every store keeps the same promises."""

import random
import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from roles import World

from hushrec.errors import FormatError, HushrecError, InputError
from hushrec.io.sqlite import FileStore
from hushrec.protocol.recommender import versions
from hushrec.protocol.store import MemoryStore
from hushrec.service import database
from hushrec.service.database import RECORDS, SqlStore


@pytest.fixture(params=["memory", "device", "sqlite", "postgres"])
def connect(request, tmp_path):
    """Opens the same store again, as another process would."""
    if request.param == "memory":
        shared = MemoryStore()
        return lambda: shared
    if request.param == "device":
        return lambda: FileStore(tmp_path / "store.db")
    where = (
        request.getfixturevalue("postgres") if request.param == "postgres" else tmp_path / "s.db"
    )
    return lambda: SqlStore(where)


def test_values_come_back_by_shelf_and_key(connect):
    odd = "Zoë'; DROP TABLE records; --"
    with connect().transaction() as records:
        records.write("a", {"1": b"old", "01": b"", odd: b"\0\xff"})
        records.write("a", {"1": b"new"})
        records.write("b", {str(n): b"x" for n in range(10_001)})
        records.write("c", {"1": b"gone"})
        records.drop("b", ["0", "absent"])
        records.drop("c")
    with connect().snapshot() as records:
        assert records.read("a") == {"1": b"new", "01": b"", odd: b"\0\xff"}
        assert len(records.read("b", [str(n) for n in range(10_002)])) == 10_000
        assert records.read("c") == records.read("a", []) == {}


def test_a_failed_transaction_changes_nothing(connect):
    store = connect()
    with store.transaction() as records:
        records.write("a", {"1": b"kept", "2": b"kept"})
    with pytest.raises(ZeroDivisionError), store.transaction() as records:
        records.write("a", {"1": b"lost", "3": b"lost"})
        records.drop("a")
        raise ZeroDivisionError
    with store.snapshot() as records:
        assert records.read("a") == {"1": b"kept", "2": b"kept"}


def test_transactions_of_several_connections_lose_no_update(connect):
    def append(_):
        store = connect()
        for _ in range(10):
            with store.transaction() as records:
                records.write("a", {"": records.read("a").get("", b"") + b"x"})

    connect()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(append, range(3)))
    with connect().snapshot() as records:
        assert records.read("a") == {"": b"x" * 30}


def test_a_training_runs_to_its_end(connect):
    world = World(store=connect())
    while world.training.running:
        world.fill()
        world.advance()
    with connect().snapshot() as records:
        assert len(versions.current_model(records).recommend({}, 3).items) == 3


def test_the_migrations_build_the_table_that_the_code_uses(postgres, tmp_path):
    for where in (postgres, tmp_path / "s.db"):
        with SqlStore(where)._engine.connect() as connection:
            assert compare_metadata(MigrationContext.configure(connection), RECORDS.metadata) == []


@pytest.mark.parametrize(
    ("kind", "upgrade"),
    [
        (SqlStore, "UPDATE alembic_version SET version_num = '99'"),
        (FileStore, "PRAGMA user_version = 99"),
    ],
)
def test_a_newer_or_damaged_file_is_refused(kind, upgrade, tmp_path):
    kind(tmp_path / "s.db").close()
    with sqlite3.connect(tmp_path / "s.db") as connection:
        connection.execute(upgrade)
    with pytest.raises(FormatError, match="newer hushrec"):
        kind(tmp_path / "s.db")
    (tmp_path / "bad.db").write_bytes(b"not a database" * 99)
    with pytest.raises(HushrecError):
        kind(tmp_path / "bad.db")


def test_other_databases_are_refused_without_showing_the_password():
    with pytest.raises(InputError) as refused:
        SqlStore("mysql://user:hunter2@127.0.0.1/name")
    assert "hunter2" not in str(refused.value)


def traces(folder):
    """The numbers of the marked records that can be read from the raw files."""
    raw = b"".join(file.read_bytes() for file in folder.iterdir())
    return {int(number) for number in re.findall(rb"<(\d{5})>", raw)}


@pytest.mark.parametrize("kind", [SqlStore, FileStore])
def test_a_purge_leaves_no_dropped_or_replaced_record_in_the_files(kind, tmp_path):
    store, draw, held = kind(tmp_path / "s.db"), random.Random(0), {}
    for batch in range(40):
        with store.transaction() as records:
            for number in range(batch * 100, batch * 100 + 100):
                key, repeats = str(draw.randrange(1000)), draw.choice([1, 5, 20, 60, 2000])
                records.write("a", {key: b"<%05d>" % number * repeats})
                held[key] = number
            dropped = draw.sample(sorted(held), len(held) // 4)
            records.drop("a", dropped)
        held = {key: number for key, number in held.items() if key not in dropped}
    store.purge()
    assert traces(tmp_path) == set(held.values())


def test_a_purge_waits_for_a_reader_and_lets_writers_pass(tmp_path, monkeypatch):
    store = SqlStore(tmp_path / "s.db")
    with store.transaction() as records:
        records.write("a", {"": b"<00001>"})
    with ThreadPoolExecutor() as pool:
        with store.snapshot() as old:
            old.read("a")
            with store.transaction() as records:
                records.drop("a")
            with monkeypatch.context() as patch, pytest.raises(HushrecError, match="reader"):
                patch.setattr(database, "_WAIT_SECONDS", 0.05)
                store.purge()
            purged = pool.submit(store.purge)
            with store.transaction() as records:
                records.write("a", {"": b"<00002>"})
            assert not purged.done()
        purged.result()
    assert traces(tmp_path) == {2}


def test_a_purge_vacuums_postgresql(postgres):
    store = SqlStore(postgres)
    with store.transaction() as records:
        records.write("a", {"": b"dropped"})
        records.drop("a")
    store.purge()
    with store._engine.connect() as connection:
        assert connection.exec_driver_sql("SELECT pg_relation_size('records')").scalar() == 0


def test_both_sqlite_stores_sync_fully_on_macos(tmp_path):
    assert FileStore(tmp_path / "d.db")._db.execute("PRAGMA fullfsync").fetchone() == (1,)
    with SqlStore(tmp_path / "s.db")._engine.connect() as connection:
        assert connection.exec_driver_sql("PRAGMA fullfsync").scalar() == 1
