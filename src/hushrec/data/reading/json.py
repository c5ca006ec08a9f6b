"""JSON Lines, and arrays of JSON objects."""

import re

import msgspec
import polars as pl

from hushrec.data.reading.delimited import check_width
from hushrec.data.reading.names import KNOWN, plain
from hushrec.data.reading.table import Table
from hushrec.errors import InputError

MOST_NESTED = 900
LONGEST_RECORD = 16 << 20

_LESS = "export only the user, the item and the value"
_ARRAY = re.compile(rb"\s*\[\s*[{\[]")


def is_json(text: bytes) -> bool:
    head = text[:1000].replace(b"\t", b" ")
    return bool(_ARRAY.match(head) or re.search(rb'(?m)^ *\{\s*"[^"]+" *:', head))


def json_table(source: str, text: bytes) -> Table:
    unit, note = "line", "Read JSON Lines."
    if (records := _records(source, text)) is not None:
        text, unit, note = records, "record", "Read a JSON array."
    lines = pl.read_lines(text).with_row_index("number", 1)
    for number in lines.filter(pl.col("line").str.len_bytes() > LONGEST_RECORD)["number"]:
        raise InputError(f"{source}, {unit} {number}: over {LONGEST_RECORD >> 20} MiB; {_LESS}")
    rows = lines.filter(pl.col("line").str.contains(r"\S"))

    def keys(number: int, line: str) -> list[str]:
        if line.count("[") + line.count("{") > MOST_NESTED:
            raise InputError(
                f"{source}, {unit} {number}: more than {MOST_NESTED} nested lists and objects; "
                f"{_LESS}"
            )
        try:
            return list(msgspec.json.decode(line, type=dict[str, msgspec.Raw]))
        except (msgspec.DecodeError, RecursionError):
            raise InputError(
                f"{source}, {unit} {number}: not one whole JSON object; mend or remove the {unit}"
            ) from None

    names = dict.fromkeys(key for row in rows.head(1000).iter_rows() for key in keys(*row))
    if not names:
        raise InputError(f"{source}: there are no rows of data; check that it is the right one")
    check_width(source, text, len(names))
    # Polars parses by recursion, so a deeply nested line must not reach it.
    for row in rows.filter(pl.col("line").str.len_bytes() > 2000).iter_rows():
        keys(*row)
    try:
        cells = pl.read_ndjson(text, schema=dict.fromkeys(names, pl.String))
        cells = cells.select(pl.all().replace("", None)).with_columns(rows["number"].alias("\0"))
    except pl.exceptions.PolarsError:
        for row in rows.iter_rows():
            keys(*row)
        raise
    table = Table(source, cells.drop("\0"), tuple(names), rows["number"], (note,), len(lines), unit)
    return table.passing(len(lines) - len(rows), "blank line")


def _records(source: str, text: bytes) -> bytes | None:
    """One record a line from an array, or from the one array that an object wraps."""
    try:
        if not _ARRAY.match(text):
            if re.match(rb"\s*\{[^\n]*\}[ \t]*\n\s*\S|\s*[^{\s]", text):
                return None
            fields = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
            arrays = [field for field in fields.values() if _ARRAY.match(field)]
            if len(arrays) != 1 or sum(plain(name) in KNOWN for name in fields) > 2:
                return text.replace(b"\n", b" ")
            text = bytes(arrays[0])
        # No JSON string holds a raw line break.
        return b"\n".join(msgspec.json.decode(text.replace(b"\n", b" "), type=list[msgspec.Raw]))
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"{source} is not whole JSON ({str(error)[:100]}); export it again, "
            "as one array of objects or as JSON Lines"
        ) from None
