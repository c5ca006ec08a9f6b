"""Parquet, weighed before it is unpacked: a few bytes can stand for a billion cells.

Polars does not tell a file's sizes, so they are read here from its footer and page headers, as
parquet.thrift in the format's specification numbers them.
"""

import io
from typing import Any

import polars as pl

from hushrec.errors import InputError

MOST_EXPANSION = 200
ALWAYS_UNPACKED = 128 << 20

_FIRST_ROWS = 16
_PREFIXED = 7  # the encoding DELTA_BYTE_ARRAY
_BYTE_ARRAY, _FIXED_LENGTH = 6, 7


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
        footer = _struct(io.BytesIO(content[start:]))
        if _unpacked_size(content, footer) > room:
            raise refusal
        prefixed = any(_PREFIXED in column[3][2] for group in footer[4] for column in group[1])
    except (LookupError, TypeError, AttributeError, EOFError, RecursionError, OverflowError):
        raise InputError(f"{source} is damaged (in its Parquet headers); export it again") from None
    # Under Arrow's types, Polars would hash each repeat of a dictionary's text.
    untyped = content[start:].replace(b"ARROW:schema", b"ARROW:ignore")
    content = b"".join([memoryview(content)[:start], untyped])
    rows = pl.scan_parquet(content)
    # Text that is stored as what it shares with the row above is copied out for each row. No
    # header tells its size, so a few rows go ahead.
    if (
        prefixed
        and sum(map(_text_size, rows.head(_FIRST_ROWS).collect())) * footer[3] > _FIRST_ROWS * room
    ):
        raise refusal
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


def _unpacked_size(content: bytes, footer: dict[int, Any]) -> int:
    """The bytes of all pages and of their values, with text counted by its pointers."""
    file = io.BytesIO(content)
    leaves = [element for element in footer[2][1:] if not element.get(5)]
    widths = [
        {_BYTE_ARRAY: 16, _FIXED_LENGTH: max(16, leaf.get(2, 0))}.get(leaf.get(1), 8)
        for leaf in leaves
    ]
    size = pages = 0
    for group in footer[4]:
        for chunk, width in zip((column[3] for column in group[1]), widths, strict=False):
            start = min(chunk.get(11) or chunk[9], chunk[9] or chunk.get(11, 0))
            values = 0
            file.seek(max(0, start))
            while file.tell() < start + chunk[7]:
                page = _struct(file)
                size += abs(page[2])
                values += abs((page.get(5) or page.get(8) or page.get(7) or {}).get(1, 0))
                file.seek(abs(page[3]), io.SEEK_CUR)
                if (pages := pages + 1) > len(content) // 8:
                    raise LookupError("chunks share their pages")
            size += width * max(values, chunk[5], group[3])
    return max(size, 8 * int(footer[3]))


def _struct(file: io.BytesIO) -> dict[int, Any]:
    """A structure in Thrift's compact protocol, by the numbers of its fields."""
    fields, number = {}, 0
    while head := _byte(file):
        number = number + (head >> 4) if head >> 4 else _value(file, 4)
        fields[number] = head & 15 == 1 if head & 15 < 3 else _value(file, head & 15)
    return fields


def _value(file: io.BytesIO, kind: int) -> Any:
    match kind:
        case 1 | 2 | 3:
            return _byte(file)
        case 4 | 5 | 6:
            zigzag = _varint(file)
            return zigzag >> 1 ^ -(zigzag & 1)
        case 7 | 8:
            return file.seek(8 if kind == 7 else _varint(file), io.SEEK_CUR) and None
        case 9 | 10:
            head = _byte(file)
            count = _varint(file) if head >> 4 == 15 else head >> 4
            if count > len(file.getvalue()):
                raise EOFError
            return [_value(file, head & 15) for _ in range(count)]
        case 12:
            return _struct(file)
    raise LookupError(kind)


def _varint(file: io.BytesIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        number |= ((byte := _byte(file)) & 127) << shift
        if byte < 128:
            return number
    raise OverflowError


def _byte(file: io.BytesIO) -> int:
    return file.read(1)[0]
