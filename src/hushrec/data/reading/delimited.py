"""Separated text as people and spreadsheets save it, with its clutter."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from hushrec.data.reading.layout import (
    COMMENT,
    SEPARATORS,
    SPACE,
    UNIT,
    find_header,
    find_separator,
    has_row_names,
    is_heading,
    row_pattern,
    sample_rows,
    usual_width,
)
from hushrec.data.reading.names import ITEM_ID, KNOWN, plain
from hushrec.data.reading.quotes import strictly_quoted
from hushrec.data.reading.table import Table, counted
from hushrec.errors import InputError

MOST_COLUMNS = 1000


def delimited_table(source: str, text: bytes, fewest: int, options: Mapping[str, Any]) -> Table:
    """The cells of UTF-8 text. A name that an option gives to a column marks the header."""
    chosen = (name for key, name in options.items() if key.endswith("_column"))
    known = KNOWN | {plain(n) for n in chosen if isinstance(n, str) and not n.isdecimal()} - {
        "none"
    }
    if declared := re.match(rb'(?i)"?sep=([\t -~])"?[,;\t]*\n', text):
        separator, text = declared[1].decode(), text[declared.end() - 1 :]
    else:
        separator = find_separator(text, fewest, known)
    spelling = {**SEPARATORS, SPACE: "spaces"}.get(separator, repr(separator))
    note = "Read a list." if separator == UNIT else f"Read text separated by {spelling}."
    text, separator = _regular(text, separator)
    pattern = partial(row_pattern, separator=separator)
    text, notes = strictly_quoted(source, text, separator, pattern, options.get("multiline"))

    sample = sample_rows(text, separator)
    if not any(map(any, sample)):
        raise InputError(f"{source} is empty, or starts with no readable row; export it again")
    start, header = find_header(sample, fewest, known, options.get("header"))
    if header and separator != "," and has_row_names(header, sample[start:]):
        header = ("", *header)
    body = [row for row in sample[start:] if any(row) and not is_heading(row)]
    width = len(header) if header else usual_width([len(row) for row in body])
    check_width(source, text, width)
    if not header and start and _starts_blocks(sample[start - 1], text):
        start -= 1

    cells, lines, size = _cells(text, separator, width + 1)
    above = sum(any(row) for row in sample[: start - bool(header)])
    note += f" The header is on line {lines[start - 1]}." if header else " There is no header."
    note += f" Skipped {counted(above, 'line')} above the table." if above else ""
    table = Table(
        source, cells[start:], header, lines[start:], (note, *notes), size, localised=True
    )
    table = table.passing(start - bool(header), "line above the table").passing(
        bool(header), "header"
    )
    table = table.passing(size - len(cells), "further line of a quoted cell")
    table = _without_clutter(table, fewest)
    if table.cells.width > width and len(overflowing := table[width].is_not_null().arg_true()):
        raise table.error(
            f"this row has more than the {counted(width, 'column')} of the table; "
            f"put quotes around a cell that holds {spelling}",
            overflowing[0],
        )
    table = replace(table, cells=table.cells[:, :width])
    blocks = (
        fewest > 1 and len(table) and is_heading([str(cell or "") for cell in table.cells.row(0)])
    )
    return _with_headings(table) if blocks else table


def _starts_blocks(row: list[str], text: bytes) -> bool:
    """Whether a line above the data is its first heading, and not a title such as "Ratings:"."""
    return is_heading(row) and (bool(re.fullmatch(r"\S*\d\S*", row[0])) or text.count(b":\n") > 1)


def _with_headings(table: Table) -> Table:
    """Rows in blocks, as in the Netflix Prize: each block's heading becomes a second column."""
    first = pl.nth(0)
    is_one = first.str.ends_with(":") & pl.all_horizontal(True, pl.all().exclude("0").is_null())
    headings = table.cells.select(
        pl.when(is_one).then(first.str.strip_suffix(":").alias("heading"))
    ).to_series()
    cells, header = table.cells.clone().insert_column(1, headings.forward_fill()), table.header
    if header:
        role = "user" if any(plain(name) in ITEM_ID for name in header) else "item"
        header = (header[0], role, *header[1:])
    table = replace(table, cells=cells, header=header).drop(headings.is_not_null(), "heading")
    return table.noting("The rows stand in blocks, whose headings count as column 2.")


def check_width(source: str, text: bytes, width: int) -> None:
    """Refuse a table whose cells, the empty ones too, would dwarf its text in memory."""
    if width > MOST_COLUMNS:
        raise InputError(f"{source} has over {MOST_COLUMNS:,} columns; write one rating a row")
    if width > 8 and width * text.count(b"\n") > 2 * len(text) + 10_000_000:
        raise InputError(f"most rows of {source} lack its {width} columns; remove those not needed")


def _regular(text: bytes, separator: str) -> tuple[bytes, str]:
    """The same cells, with a separator of one byte."""
    if separator == "::":
        text, separator = text.replace(b"::", UNIT.encode()), UNIT
    gaps = (b"  ", b"\t", b"\n ", b" \n")
    if separator == SPACE and (text.startswith(b" ") or any(gap in text for gap in gaps)):
        text = re.sub(rb'("[^"\n]*")|[ \t]+', lambda found: found[1] or b" ", text)
        text = text.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")
    return text, separator


def _cells(text: bytes, separator: str, width: int) -> tuple[pl.DataFrame, pl.Series, int]:
    """Every row, blank ones too, the line on which it starts, and the number of lines."""
    cells = pl.read_csv(
        text,
        has_header=False,
        separator=separator,
        # The last column only catches rows that are too long, and is smaller as categories.
        schema={str(at): pl.String for at in range(width - 1)} | {str(width - 1): pl.Categorical()},
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
    )
    if not (overflow := cells[:, -1]).count():
        cells = cells[:, :-1]
    else:
        cells = cells.with_columns(overflow.cast(pl.String))
    lines = pl.int_range(1, len(cells) + 1, dtype=pl.UInt32, eager=True)
    quoted = b'"' in text
    size = text.count(b"\n", 0, -1) + 1 if quoted else len(cells)
    if size > len(cells):
        breaks = cells.select(pl.all().str.count_matches("\n", literal=True)).sum_horizontal()
        lines += breaks.cum_sum() - breaks
    if quoted and b'="' in text:  # how an export keeps a spreadsheet from dropping zeros
        cells = cells.select(pl.all().str.replace(r'^="(.*)"$', "$1"))
    padding = {b" ", b"\t"} - {separator.encode()}
    if quoted or not text.isascii() or any(space in text for space in padding):
        trimmed = [pl.col(name).str.strip_chars() for name in cells.columns]
        cells = cells.select(pl.when(cell != "").then(cell) for cell in trimmed)
    return cells, lines, size


def _without_clutter(table: Table, fewest: int) -> Table:
    """Leave out blank rows, comments, rules, repeated headers and a footer."""
    first = pl.nth(0)
    blank = pl.all_horizontal(pl.all().is_null())
    alone = pl.all_horizontal(fewest > 1, pl.all().exclude("0").is_null())
    names = [(at, name) for at, name in enumerate(table.header or ()) if name]
    repeated = [pl.nth(at) == name for at, name in names]
    kinds = {
        "comment": first.str.contains(f"^(?:{COMMENT})") | (first.str.starts_with("#") & alone),
        "repeated header": pl.all_horizontal(repeated or [False]),
        "ruled line": pl.all_horizontal(pl.all().str.contains("^[-=+:]{3,}$").fill_null(True)),
    }
    # One cheap pass finds that most large files have none of this.
    suspect = first.is_null() | (first < "0") | first.str.starts_with("=")
    suspect |= first.str.starts_with("`")
    suspect |= kinds["repeated header"]
    if table.cells.select(suspect.any()).item():
        table = table.drop(table.cells.select(blank).to_series(), "blank line")
        for what, rows in kinds.items():
            table = table.skip(table.cells.with_columns(found=rows)["found"], what)

    # Lone cells at the end are a footer if a gap sets them apart or they count the rows.
    tail = table.cells.tail(10).with_columns(alone=alone)
    start = len(table) - int(tail["alone"].reverse().cum_min().sum())
    if 0 < start < len(table):
        gap = table.lines[start] - table.lines[start - 1] > 1
        if gap or re.match(r"\(?\d+ (rows?|records?)", table[0][start]):
            table = table.skip(table.lines >= table.lines[start], "footer line")
    return table
