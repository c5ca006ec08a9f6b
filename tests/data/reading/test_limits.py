"""Small files that stand for huge ones."""

import gzip
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from hushrec.data.reading import parquet, read_catalogue, read_ratings
from hushrec.data.reading.thrift import varint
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


def deltas(numbers):
    """DELTA_BINARY_PACKED, in blocks of 128 differences of 32 bits."""
    steps = np.diff(numbers)
    blocks = np.append(steps, np.zeros(-len(steps) % 128, int)).reshape(-1, 128)
    least = int(min(blocks.min(), -1))
    packed = (
        varint(-2 * least - 1) + b"\x20" + (b - least).astype("<u4").tobytes() for b in blocks
    )
    return b"".join([*map(varint, [128, 1, len(numbers), 2 * numbers[0]]), *packed])


def prefixed(texts):
    """A gzipped file in the encoding DELTA_BYTE_ARRAY, which Polars does not write."""
    shared = [len(above) * text.startswith(above) for above, text in pairwise([b"", *texts])]
    ends = [text[start:] for start, text in zip(shared, texts, strict=True)]
    page = deltas(shared) + deltas([len(end) for end in ends]) + b"".join(ends)
    return parquet.one_page_file({1: 6}, 7, len(texts), gzip.compress(page), 2, len(page))


def test_prefixed_text_is_weighed_before_it_is_copied_wherever_it_starts(monkeypatch):
    monkeypatch.setattr(parquet, "ALWAYS_UNPACKED", 1 << 20)
    ids = [b"item-%d" % (number // 3) for number in range(2000)]
    assert parquet.parquet_cells("ids", prefixed(ids), 0).to_series().to_list() == ids
    monkeypatch.setattr(parquet, "_text_size", lambda cells: pytest.fail("it was unpacked"))
    with pytest.raises(InputError, match="200 times its size"):
        parquet.parquet_cells("bomb", prefixed(ids + [b"x" * 5000] * 2000), 0)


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
