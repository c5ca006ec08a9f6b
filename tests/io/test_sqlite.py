"""A damaged store gives a clear error, or what was stored."""

import random
import sqlite3
from contextlib import closing

import pytest

from hushrec import Device
from hushrec.errors import FormatError, HushrecError
from hushrec.io.sqlite import FileStore

SHELVES = {
    "settings": {"": b"s" * 300},
    "ledger": {"": b"l" * 40},
    "model": {"": b"m" * 9_000},
    "reports": {f"round {number}": b"secret%d" % number * 9 for number in range(70)},
}


def damaged(sound, draw):
    data = bytearray(sound)
    if draw.random() < 0.1:
        return data[: draw.randrange(1, len(data))]
    used = [place for place in draw.sample(range(len(data)), 200) if data[place]]
    # Half of the damage goes to the heads and ends of pages, where the structure is.
    edges = [(page + draw.randrange(-300, 120)) % len(data) for page in range(0, len(data), 4096)]
    for place in draw.sample(draw.choice([used, edges]), draw.choice([1, 1, 4])):
        data[place] = draw.randrange(256)
    return data


def test_random_damage_is_never_another_error_or_another_value(tmp_path, trials=600):
    with closing(FileStore(file := tmp_path / "s.db")) as store, store.transaction() as records:
        for name, values in SHELVES.items():
            records.write(name, values)
    sound, draw, refused = file.read_bytes(), random.Random(0), 0
    for _ in range(trials):
        file.write_bytes(damaged(sound, draw))
        try:
            with closing(FileStore(file)) as store, store.snapshot() as records:
                for name, values in SHELVES.items():
                    assert records.read(name) == records.read(name, values) == values
        except HushrecError as error:
            assert "secret" not in str(error)
            refused += 1
    assert refused > trials / 2


def test_a_damaged_record_spares_the_others_and_can_be_replaced(tmp_path):
    store = FileStore(tmp_path / "s.db")
    with store.transaction() as records:
        records.write("a", {"1": b"one", "2": b"two"})
    with closing(sqlite3.connect(tmp_path / "s.db")) as raw, raw:
        raw.execute("UPDATE records SET value = 7 WHERE key = '1'")
    with store.transaction() as records:
        with pytest.raises(FormatError, match="damaged"):
            records.read("a", ["1"])
        records.write("a", {"1": b"again"})
        assert records.read("a") == {"1": b"again", "2": b"two"}


@pytest.mark.parametrize("name", ["absent.toml", ".", "file/below.toml"])
def test_an_unreadable_deployment_file_is_explained(tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(HushrecError, match="cannot read"):
        Device.open(tmp_path / "phone", tmp_path / name)
    assert not (tmp_path / "phone").exists()


def test_a_file_in_place_of_the_folder_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(HushrecError, match="cannot make"):
        FileStore(tmp_path / "file" / "s.db")
