"""Quotation marks: which of them enclose a cell, and which are part of its text."""

import re
from collections.abc import Callable

import polars as pl

from hushrec.errors import InputError

MULTILINE = "--multiline or --no-multiline (multiline=)"


def strictly_quoted(
    source: str,
    text: bytes,
    separator: str,
    row_pattern: Callable[[bytes], str],
    multiline: bool | None,
) -> tuple[bytes, list[str]]:
    """The same cells in strict CSV, and notes. `row_pattern` tells what a text's rows are like."""
    if b'"' not in text or _is_strict(text, separator, breaks=False):
        return text, []
    if multiline is False:
        return _mended(text, separator, breaks=False), []
    if not _is_strict(text, separator, breaks=True):
        text = _mended(text, separator, breaks=True)
    if multiline:
        return text, []

    # Two stray marks enclose all between them. Then each line of that "cell" is a whole row.
    line, fits = pl.col("line"), pl.col("fits")
    opens = line.str.count_matches('"', literal=True).cum_sum() % 2 == 1
    lines = pl.read_lines(text).with_row_index("number", 1)
    lines = lines.with_columns(
        row=pl.when(~opens.shift(fill_value=False)).then("number").forward_fill(), open=opens
    )
    long = lines.filter(pl.col("open") | (pl.col("row") != pl.col("number")), line != "")
    if long.is_empty():
        return text, []
    long = long.with_columns(fits=line.str.contains(row_pattern(text)))
    rows = long.group_by("row").agg(stray=fits.all(), whole=fits.slice(1).sum(), size=pl.len())
    doubtful = rows.filter(
        ~pl.col("stray"), pl.col("whole") > 1, 2 * pl.col("whole") >= pl.col("size")
    )
    if len(doubtful):
        raise InputError(
            f"{source}, line {doubtful['row'].min()!s}: a quotation mark opens a cell of several "
            f"lines, most of which look like rows; say if cells can be so long with {MULTILINE}"
        )
    strays = rows.filter("stray")["row"]
    if strays.is_empty():
        return text, []
    swallowed = pl.col("row").is_in(strays.implode())
    mended = _mended("\n".join(lines.filter(swallowed)["line"]).encode(), separator, breaks=False)
    texts = lines["line"].scatter(
        lines.filter(swallowed)["number"] - 1, mended.decode().split("\n")
    )
    note = (
        f"Took the quotation mark on line {strays.min()!s} for text, as whole rows follow it; "
        f"{MULTILINE} overrides this."
    )
    return (texts.str.join("\n").item() + "\n").encode(), [note]


def _is_strict(text: bytes, separator: str, *, breaks: bool) -> bool:
    mark, inside = f"\\x{ord(separator):02x}", '[^"]' if breaks else '[^"\\n]'
    cell = rf'(?:"(?:{inside}|"")*"|[^"\n{mark}]*)'
    whole = pl.Series([text]).cast(pl.String).str.contains(rf"\A{cell}(?:[\n{mark}]{cell})*\z")
    return bool(whole.item())


def _mended(text: bytes, separator: str, *, breaks: bool) -> bytes:
    r"""A quote that does not enclose its cell is part of it, as in 12" single or "a \"b\""."""
    mark, stop = f"\\x{ord(separator):02x}", "" if breaks else r"\n"
    pad = "" if separator == " " else " *+"
    end = rf"{pad}(?![^\n{mark}])"
    escaped = rf'{pad}"((?:[^"\\{stop}]++|\\[^"{stop}])*+\\"(?:[^"\\{stop}]++|\\.|"")*+)"{end}'
    enclosed = rf'{pad}("(?:[^"{stop}]++|"")*+"){end}'
    stray = rf'([^"\n{mark}]*+"[^\n{mark}]*+)'

    def quoted(found: re.Match[bytes]) -> bytes:
        if found[1] is not None:
            return b'"%s"' % re.sub(rb'\\(\\)|\\"', lambda each: each[1] or b'""', found[1])
        return found[2] or b'"%s"' % found[3].replace(b'\\"', b'"').replace(b'"', b'""')

    return re.sub(rf"(?<![^\n{mark}])(?:{escaped}|{enclosed}|{stray})".encode(), quoted, text)
