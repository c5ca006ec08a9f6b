"""Small files that stand for huge ones."""

import gzip

import polars as pl
import pytest

from hushrec.data.reading import parquet, read_catalogue, read_ratings
from hushrec.errors import InputError

ROWS = 20_000


def repeated(value, dtype=None):
    return pl.repeat(value, ROWS, dtype=dtype, eager=True)


@pytest.mark.parametrize(
    "columns",
    [
        {"item": repeated("x" * 1000)},
        {"item": repeated("x" * 1000, pl.Categorical)},
        {"item": repeated(b"x" * 1000)},
        {"item": repeated(["x" * 1000])},
        {"item": ["x" * 20_000_000]},
        {"item": [pl.zeros(5_000_000, eager=True)]},
        {str(at): repeated(0, pl.Int64) for at in range(30)},
    ],
    ids=["text", "categories", "bytes", "list", "page", "long list", "runs"],
)
def test_parquet_that_unpacks_too_far_is_refused(columns, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "ALWAYS_UNPACKED", 1 << 20)
    pl.DataFrame(columns).write_parquet(tmp_path / "bomb")
    with pytest.raises(InputError, match="200 times its size"):
        read_catalogue(tmp_path / "bomb")


def test_a_damaged_parquet_footer_is_named(tmp_path, saved):
    pl.DataFrame({"user": [1], "item": [2]}).write_parquet(tmp_path / "whole")
    whole = (tmp_path / "whole").read_bytes()
    with pytest.raises(InputError, match="damaged"):
        read_ratings(saved(whole[:-8] + b"\x09\0\0\0PAR1"))


def test_padding_buys_a_gzip_bomb_no_room(saved):
    padding = gzip.compress(b"1,a,4\n" * 100_000, compresslevel=0)
    with pytest.raises(InputError, match="100 times its size"):
        read_ratings(saved(padding + gzip.compress(b"1,a,4\n" * (1 << 20)) * 5))
    assert read_ratings(saved(padding * 2 + bytes(9)), kind="plays").of(1) == {"a": 800_000}


@pytest.mark.parametrize(
    ("item", "problem"), [("x" * 5000, "over 4,096"), (" ", "is empty"), ("a\0", "NUL")], ids=len
)
def test_huge_blank_and_nul_ids_are_refused_by_row(item, problem):
    with pytest.raises(InputError, match=f"row 2: the item .*{problem}"):
        read_ratings(pl.DataFrame({"user": "u", "item": ["a", item]}))
