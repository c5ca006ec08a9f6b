"""Separated text as people and spreadsheets save it: the separator, the header and the clutter."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import polars as pl

from hushrec.data.reading.names import KNOWN, plain
from hushrec.data.reading.table import Table, counted
from hushrec.errors import InputError

MOST_COLUMNS = 1000

_SEPARATORS = {"::": "'::'", "\t": "tabs", ";": "semicolons", "|": "'|'", ",": "commas"}
_SPACE = " "
# Stands in for '::', since Polars splits on one byte, and separates nothing in a plain list.
_UNIT = "\x1f"
_SAMPLE_BYTES = 100_000
_SAMPLE_ROWS = 300
_NUMERIC = re.compile(r"[-+−]?[.,]?\d[\d.,:/ TZ+-]*")
_MISSING = frozenset(["na", "nan", "null", "none", "inf"])
_COMMENT = r"#(\s|#|$)|// |% |```"

Rows = list[list[str]]


def delimited_table(source: str, text: bytes, fewest: int, names: Collection[str]) -> Table:
    """The cells of UTF-8 text. `names` are what the caller said that some columns are called."""
    known = KNOWN | {plain(name) for name in names}
    if declared := re.match(rb'(?i)"?sep=([\t -~])"?[,;\t]*\n', text):
        separator, text = declared[1].decode(), text[declared.end() - 1 :]
    else:
        separator = _separator(text, fewest, known)
    spelling = {**_SEPARATORS, _SPACE: "spaces"}.get(separator, repr(separator))
    note = "Read a list." if separator == _UNIT else f"Read text separated by {spelling}."
    text, separator = _regular(text, separator)

    sample = _sample(text, separator)
    if not any(map(any, sample)):
        raise InputError(f"{source} is empty, or starts with no readable row; export it again")
    start, header = _header(sample, fewest, known)
    if header and separator != "," and _has_row_names(header, sample[start:]):
        header = ("", *header)
    width = len(header) if header else _usual([len(row) for row in sample[start:] if any(row)])
    check_width(source, text, width)

    cells, lines = _cells(text, separator, width + 1)
    above = sum(any(row) for row in sample[: start - bool(header)])
    note += f" The header is on line {lines[start - 1]}." if header else " There is no header."
    note += f" Skipped {counted(above, 'line')} above the table." if above else ""
    table = Table(source, cells[start:], header, lines[start:], (note,), localised=True)
    table = _without_clutter(table, fewest)
    if len(overflowing := table[width].is_not_null().arg_true()):
        raise table.error(
            f"this row has more than the {counted(width, 'column')} of the table; "
            f"put quotes around a cell that holds {spelling}",
            overflowing[0],
        )
    return replace(table, cells=table.cells[:, :width])


def check_width(source: str, text: bytes, width: int) -> None:
    """Refuse a table whose cells, the empty ones too, would dwarf its text in memory."""
    if width > MOST_COLUMNS:
        raise InputError(f"{source} has over {MOST_COLUMNS:,} columns; write one rating a row")
    if width > 8 and width * text.count(b"\n") > 2 * len(text) + 10_000_000:
        raise InputError(f"most rows of {source} lack its {width} columns; remove those not needed")


def _sample(text: bytes, separator: str) -> Rows:
    head = text[:_SAMPLE_BYTES]
    if len(text) > len(head):
        head = head.rpartition(b"\n")[0] or head
    lines = head.decode(errors="ignore").split("\n")[:_SAMPLE_ROWS]
    if separator == "::":
        lines, separator = [line.replace("::", _UNIT) for line in lines], _UNIT
    rows = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in rows]


def _usual(widths: list[int]) -> int:
    tally = Counter(widths)
    return max(tally, key=lambda width: (tally[width], width), default=1)


def _is_comment(row: list[str]) -> bool:
    return bool(row and re.match(_COMMENT, row[0]))


def _numbers(row: list[str]) -> int:
    return sum(bool(_NUMERIC.fullmatch(cell)) for cell in row)


def _known(row: list[str], known: Collection[str]) -> int:
    return 0 if _numbers(row) else len({name for name in map(plain, row) if name in known})


def _separator(text: bytes, fewest: int, known: Collection[str]) -> str:
    """The one that reveals a header or, failing that, splits most lines alike."""

    def merit(separator: str) -> tuple[bool, float, bool]:
        rows = [row for row in _sample(text, separator) if any(row) and not _is_comment(row)]
        widths = [len(row) for row in rows]
        width = _usual(widths)
        if width < 2:
            return False, 0, False
        headed = any(_known(row, known) > 1 for row in rows[:30])
        return headed, widths.count(width) / len(widths), width > 2

    merits = {separator: merit(separator) for separator in _SEPARATORS}
    best = max(merits, key=merits.__getitem__)
    headed, share, _ = merits[best]
    if headed or share > 0.5 or (share and fewest > 1 and merit(_SPACE)[1] <= share):
        return best
    # A header may be wider than most rows, and the ids of a plain list may hold spaces.
    for separator in _SEPARATORS:
        if any(_known(row, known) > 1 for row in _sample(text, separator)[:30]):
            return separator
    first = next((row for row in _sample(text, _UNIT) if any(row)), [])
    spaced = merit(_SPACE)
    return (
        _SPACE if (spaced[0] and not _known(first, known)) or (spaced[1] and fewest > 1) else _UNIT
    )


def _regular(text: bytes, separator: str) -> tuple[bytes, str]:
    """The same cells in strict CSV, with a separator of one byte."""
    if separator == "::":
        text, separator = text.replace(b"::", _UNIT.encode()), _UNIT
    gaps = (b"  ", b"\t", b"\n ", b" \n")
    if separator == _SPACE and (text.startswith(b" ") or any(gap in text for gap in gaps)):
        text = re.sub(rb'("[^"\n]*")|[ \t]+', lambda found: found[1] or b" ", text)
        text = text.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")
    if b'"' not in text:
        return text, separator
    mark = f"\\x{ord(separator):02x}"
    cell = rf'(?:"(?:[^"]|"")*"|[^"\n{mark}]*)'
    strict = pl.Series([text]).cast(pl.String).str.contains(rf"\A{cell}(?:[\n{mark}]{cell})*\z")
    if strict.item():
        return text, separator
    # A quote that does not enclose its cell is part of it, as in: 12" single.
    pad = "" if separator == _SPACE else " *+"
    enclosed = rf'{pad}("(?:[^"]++|"")*+"){pad}(?![^\n{mark}])'
    stray = rf'([^"\n{mark}]*+"[^\n{mark}]*+)'
    mended = re.sub(
        rf"(?<![^\n{mark}])(?:{enclosed}|{stray})".encode(),
        lambda found: found[1] or b'"%s"' % found[2].replace(b'"', b'""'),
        text,
    )
    return mended, separator


def _header(rows: Rows, fewest: int, known: Collection[str]) -> tuple[int, tuple[str, ...] | None]:
    """The row at which the data starts, and the names above it if there are any."""
    filled = [0 if _is_comment(row) else sum(map(bool, row)) for row in rows]
    usual = _usual([count for count in filled if count])
    for at, row in enumerate(rows[:30]):
        titled_list = usual == 1 and at > 1 and not any(rows[at - 1])
        if filled[at] and _known(row, known) > (0 if titled_list and at < 5 else 1):
            return at + 1, tuple(row)
        if filled[at] >= usual and _numbers(row) and (usual > 2 or _numbers(row[:1])):
            break
    first = next((at for at, count in enumerate(filled) if count >= min(usual, 2)), 0)
    below = [
        row for row, count in zip(rows[first + 1 :], filled[first + 1 :], strict=True) if count
    ]
    if _stands_out(rows[first], below, known):
        return first + 1, tuple(rows[first])
    for row in reversed(rows[:first]):
        names = [cell for cell in row if cell != "#"]
        if _known(names, known) > 1 and len(names) == len(rows[first]):
            return rows.index(row) + 1, tuple(names)
    return (first if fewest > 1 else 0), None


def _stands_out(row: list[str], below: Rows, known: Collection[str]) -> bool:
    """Whether a first row with unfamiliar names is a header all the same."""
    names = [cell for cell in row if cell]
    if names == [str(at) for at in range(len(names))] and len(names) > 1:
        # pandas numbers the columns that have no name.
        return not row[0] or all(not _numbers(other[:1]) for other in below)
    if not names or _numbers(row) or any(name.casefold() in _MISSING for name in names):
        return False
    columns = [[other[at] for other in below if other[at:] and other[at]] for at in range(len(row))]
    numeric = any(
        name and column and _numbers(column) > 0.9 * len(column)
        for name, column in zip(row, columns, strict=True)
    )
    recurs = any(name in column for name, column in zip(row, columns, strict=True))
    return plain(names[0]) in known or (numeric and len(names) > 1 and not recurs)


def _has_row_names(header: tuple[str, ...], below: Rows) -> bool:
    """R's write.table gives the column of row numbers no place in the header."""
    rows = [other for other in below[:-1] if any(other)]
    numbered = all(
        len(other) == len(header) + 1 and other[-1] and other[0] == str(number)
        for number, other in enumerate(rows, 1)
    )
    return numbered and len(rows) > 2


def _cells(text: bytes, separator: str, width: int) -> tuple[pl.DataFrame, pl.Series]:
    """Every row, blank ones too, and the line on which it starts."""
    cells = pl.read_csv(
        text,
        has_header=False,
        separator=separator,
        schema={str(at): pl.String for at in range(width)},
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
    )
    lines = pl.int_range(1, len(cells) + 1, dtype=pl.UInt32, eager=True)
    quoted = b'"' in text
    if quoted and text.count(b"\n", 0, -1) >= len(cells):
        breaks = cells.select(pl.all().str.count_matches("\n", literal=True)).sum_horizontal()
        lines += breaks.cum_sum() - breaks
    if quoted and b'="' in text:  # how an export keeps a spreadsheet from dropping zeros
        cells = cells.select(pl.all().str.replace(r'^="(.*)"$', "$1"))
    padding = {b" ", b"\t"} - {separator.encode()}
    if quoted or not text.isascii() or any(space in text for space in padding):
        trimmed = [pl.col(name).str.strip_chars() for name in cells.columns]
        cells = cells.select(pl.when(cell != "").then(cell) for cell in trimmed)
    return cells, lines


def _without_clutter(table: Table, fewest: int) -> Table:
    """Leave out blank rows, comments, rules, repeated headers and a footer."""
    first = pl.nth(0)
    blank = pl.all_horizontal(pl.all().is_null())
    alone = pl.all_horizontal(pl.all().exclude("0").is_null()) & (fewest > 1)
    names = [(at, name) for at, name in enumerate(table.header or ()) if name]
    repeated = [pl.nth(at) == name for at, name in names]
    kinds = {
        "comment": first.str.contains(f"^(?:{_COMMENT})") | (first.str.starts_with("#") & alone),
        "repeated header": pl.all_horizontal(repeated or [False]),
        "ruled line": pl.all_horizontal(pl.all().str.contains("^[-=+:]{3,}$").fill_null(True)),
    }
    # One cheap pass finds that most large files have none of this.
    suspect = first.is_null() | (first < "0") | first.str.starts_with("=")
    suspect |= first.str.starts_with("`")
    suspect |= kinds["repeated header"]
    if table.cells.select(suspect.any()).item():
        table = table.keep(table.cells.select(~blank).to_series())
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
