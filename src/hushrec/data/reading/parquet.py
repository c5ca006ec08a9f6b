"""Parquet, weighed before it is unpacked: a few bytes can stand for a billion cells.

Polars does not tell a file's sizes, so they are read here from its footer and page headers, as
parquet.thrift in the format's specification numbers them.
"""

import io
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import polars as pl

from hushrec.data.reading.thrift import Long, read_struct, read_varint, written
from hushrec.errors import InputError

MOST_EXPANSION = 200
ALWAYS_UNPACKED = 128 << 20

_PLAIN, _RUNS, _DELTAS, _PREFIXED = 0, 3, 5, 7  # encodings; the last is DELTA_BYTE_ARRAY
_INT32, _BYTE_ARRAY, _FIXED_LENGTH = 1, 6, 7


class _PrefixedPage(NamedTuple):
    """Text stored as what it shares with the value above, which is copied out for each value."""

    header: dict[int, Any]
    body: memoryview
    codec: int
    levels: int
    values: int

    def most_copied(self) -> int:
        return self.values * int(abs(self.header[2]))

    def copied(self) -> int:
        """No header tells this, but the values begin with the length of each shared part."""
        body, size, codec, levels = self.body, abs(self.header[2]), self.codec, self.levels
        if second := self.header.get(8):  # version 2 has its levels ahead of what is compressed
            ahead = abs(second[5] + second[6])
            body, size, codec, levels = body[ahead:], size - ahead, codec * second.get(7, True), 0
        leaf = {1: _FIXED_LENGTH, 2: size}
        file = io.BytesIO(_decoded(leaf, _PLAIN, 1, body, codec, size).item() if codec else body)
        for _ in range(levels):
            file.seek(int.from_bytes(file.read(4), "little"), io.SEEK_CUR)
        file = io.BytesIO(encoded := file.read())
        if not (encoded and (count := [read_varint(file) for _ in range(3)][2])):
            return 0
        lengths = _decoded({1: _INT32}, _DELTAS, min(count, self.values), encoded, 0, len(encoded))
        return int(lengths.cast(pl.Int64).abs().sum())


def is_parquet(content: bytes) -> bool:
    return content.startswith(b"PAR1\x15") or content[:4] == content[-4:] == b"PAR1"


def parquet_cells(source: str, content: bytes, packed: int) -> pl.DataFrame:
    """The cells of a file that took `packed` bytes on disk."""
    room = ALWAYS_UNPACKED + MOST_EXPANSION * packed
    refusal = InputError(
        f"{source} unpacks to over {MOST_EXPANSION} times its size; "
        "leave out long or constant columns, or save it as CSV"
    )
    try:
        start = max(0, len(content) - 8 - int.from_bytes(content[-8:-4], "little"))
        footer = read_struct(io.BytesIO(content[start:]))
        size, prefixed = _unpacked_size(content, footer)
        if size > room or _copies_over(prefixed, room - size):
            raise refusal
    except (LookupError, TypeError, AttributeError, EOFError, RecursionError, OverflowError):
        raise InputError(f"{source} is damaged (in its Parquet headers); export it again") from None
    # Under Arrow's types, Polars would hash each repeat of a dictionary's text.
    untyped = content[start:].replace(b"ARROW:schema", b"ARROW:ignore")
    content = b"".join([memoryview(content)[:start], untyped])
    # Repeats of a dictionary's text share its bytes, until something works on them.
    cells = pl.read_parquet(content)
    if sum(map(_text_size, cells)) > room:
        raise refusal
    return cells


def _text_size(cells: pl.Series) -> int:
    if isinstance(cells.dtype, pl.List | pl.Array):
        return _text_size(cells.explode())
    if cells.dtype == pl.Struct:
        return sum(map(_text_size, cells.struct.unnest()))
    if cells.dtype in (pl.String, pl.Binary):
        return int(cells.cast(pl.Binary).bin.size().cast(pl.Int64).sum())
    return 0


def _unpacked_size(content: bytes, footer: dict[int, Any]) -> tuple[int, list[_PrefixedPage]]:
    """The bytes of all pages and of their values, with text counted by its pointers."""
    file, leaves = io.BytesIO(content), list(_leaves(iter(footer[2][1:]), footer[2][0].get(5, 0)))
    size, pages, prefixed = 0, 0, []
    for group in footer[4]:
        for chunk, (leaf, levels) in zip((column[3] for column in group[1]), leaves, strict=False):
            start = min(chunk.get(11) or chunk[9], chunk[9] or chunk.get(11, 0))
            values = 0
            file.seek(max(0, start))
            while file.tell() < start + chunk[7]:
                page = read_struct(file)
                details = page.get(5) or page.get(8) or page.get(7) or {}
                size += abs(page[2])
                values += (count := abs(details.get(1, 0)))
                body = memoryview(content)[file.tell() : file.seek(abs(page[3]), io.SEEK_CUR)]
                if details.get(2 if 5 in page else 4) == _PREFIXED:
                    prefixed.append(_PrefixedPage(page, body, abs(chunk[4]), levels, count))
                if (pages := pages + 1) > len(content) // 8:
                    raise LookupError("chunks share their pages")
            width = {_BYTE_ARRAY: 16, _FIXED_LENGTH: max(16, leaf.get(2, 0))}.get(leaf.get(1, 0), 8)
            size += width * max(values, chunk[5], group[3])
    return max(size, 8 * int(footer[3])), prefixed


def _leaves(
    schema: Iterator[dict[int, Any]], children: int, above: int = 0
) -> Iterator[tuple[dict[int, Any], int]]:
    """Each column, and its kinds of level: 0 if it is required, 1 if optional, 2 if repeated."""
    for element in islice(schema, max(children, 0)):
        levels = max(above, min(element.get(3, 0), 2))
        yield from _leaves(schema, element[5], levels) if element.get(5) else [(element, levels)]


def _copies_over(pages: list[_PrefixedPage], room: int) -> bool:
    """Opens only as many pages as it takes to tell."""
    unsure = sum(page.most_copied() for page in pages)
    for page in sorted(pages, key=_PrefixedPage.most_copied, reverse=True):
        if not 0 <= room < unsure:
            break
        room, unsure = room - page.copied(), unsure - page.most_copied()
    return room < 0


def _decoded(
    leaf: dict[int, int], encoding: int, count: int, body: bytes | memoryview, codec: int, size: int
) -> pl.Series:
    return pl.read_parquet(one_page_file(leaf, encoding, count, body, codec, size)).to_series()


def one_page_file(
    leaf: dict[int, int], encoding: int, count: int, body: bytes | memoryview, codec: int, size: int
) -> bytes:
    """A file with a single page of `count` values, which unpacks to `size` bytes."""
    if size < 0:
        raise LookupError("the levels are longer than their page")
    page = written({1: 0, 2: size, 3: len(body), 5: {1: count, 2: encoding, 3: _RUNS, 4: _RUNS}})
    rows, length, start = Long(count), Long(len(page) + len(body)), Long(4)
    chunk = {1: leaf[1], 2: [encoding], 3: [b"id"], 4: codec, 5: rows, 6: length, 7: length}
    group = {1: [{2: start, 3: chunk | {9: start}}], 2: length, 3: rows}
    footer = written({1: 1, 2: [{4: b"", 5: 1}, leaf | {3: 0, 4: b"id"}], 3: rows, 4: [group]})
    return b"".join([b"PAR1", page, body, footer, len(footer).to_bytes(4, "little"), b"PAR1"])
