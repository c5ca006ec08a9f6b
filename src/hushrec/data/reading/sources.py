"""Opening a file, a frame or a sparse matrix as a table."""

import codecs
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np
import polars as pl

from hushrec.data.reading.delimited import check_width, delimited_table
from hushrec.data.reading.table import Table, counted, option
from hushrec.errors import InputError

# A path, a pandas or Polars frame, or a SciPy sparse matrix.
Source = Any

MOST_BYTES = 4 << 30
MOST_ROWS = 250_000_000
MOST_NESTED = 900
# Ratings shrink about 5 times under gzip. A small file may unpack to ALWAYS_UNPACKED anyway.
MOST_EXPANSION = 100
ALWAYS_UNPACKED = 32 << 20

_FOREIGN = {
    rb"PK\x03\x04": "a spreadsheet workbook or a zip archive; save the sheet as CSV, or unzip it",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|\x1f\x8b|(?s:.{257})ustar[\0 ]": "an archive; unpack it",
    rb"SQLite format 3|ARROW1|%PDF|\x93NUMPY|%%MatrixMarket": "of another format; export CSV",
    rb"(?i)\s*<(\?xml|!doctype|html|table)": "a web page or XML; export the table as CSV",
    rb'\s*(\[\s*[{\[]|\{\s*\n\s*")': "one JSON document; write one object a line (JSON Lines)",
}


def open_table(source: object, encoding: str, fewest: int, chosen: Iterable[object] = ()) -> Table:
    """The table in `source`, expected to have `fewest` columns or more, and those `chosen`."""
    names = [name for name in chosen if isinstance(name, str) and not name.isdecimal()]
    # Whoever holds a pandas frame or a SciPy matrix has imported its library already.
    pandas, sparse = sys.modules.get("pandas"), sys.modules.get("scipy.sparse")
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        table = (_folder_table if path.is_dir() else _file_table)(path, encoding, fewest, names)
    elif isinstance(source, pl.DataFrame | pl.LazyFrame):
        table = _frame_table("the frame", source.lazy().collect(), "a Polars frame")
    elif pandas and isinstance(source, pandas.DataFrame):
        table = _pandas_table(source)
    elif sparse and sparse.issparse(source):
        table = _matrix_table(source)
    else:
        raise InputError(
            f"cannot read a {type(source).__name__}; "
            "give a path, a pandas or Polars frame, or a SciPy sparse matrix"
        )
    if not len(table):
        raise table.error("there are no rows of data; check that it is the right one")
    return table


def _folder_table(folder: Path, encoding: str, fewest: int, names: Collection[str]) -> Table:
    """One table from its partitions, as Spark and Dask write them, read one at a time."""
    paths = sorted(
        (path for path in folder.iterdir() if not path.name.startswith(("_", "."))),
        key=lambda path: (len(path.name), path.name),
    )
    if len({path.suffix for path in paths}) != 1 or any(path.is_dir() for path in paths):
        raise InputError(
            f"{folder} is a folder, and not one of partitions, which are files of one kind; "
            "name a file in it"
        )
    parts: list[Table] = []
    partitions, before = [], 0
    for path in paths:
        part = _file_table(path, encoding, fewest, names) if path.stat().st_size else None
        if not part:
            continue
        if parts and (part.header, part.cells.schema) != (parts[0].header, parts[0].cells.schema):
            raise part.error(f"its columns differ from those of {parts[0].source}; move one away")
        parts.append(replace(part, lines=part.lines + before))
        partitions.append((path.name, before))
        before += part.lines[-1]
        _check_rows(str(folder), before)
    if not parts:
        raise InputError(f"{folder}: there are no rows of data; check that it is the right one")
    notes = dict.fromkeys(note for part in parts for note in part.notes)
    return replace(
        parts[0],
        source=str(folder),
        cells=pl.concat([part.cells for part in parts]),
        lines=pl.concat([part.lines for part in parts]),
        notes=(f"Read {counted(len(parts), 'partition')} as one table.", *notes),
        localised=any(part.localised for part in parts),
        partitions=tuple(partitions),
    )


def _file_table(path: Path, encoding: str, fewest: int, names: Collection[str]) -> Table:
    source, content = str(path), _content(path)
    for start, advice in _FOREIGN.items():
        if re.match(start, content[:1024].removeprefix(codecs.BOM_UTF8)):
            raise InputError(f"{source} is {advice}")
    try:
        if content.startswith(b"PAR1\x15") or content[:4] == content[-4:] == b"PAR1":
            _check_rows(source, pl.scan_parquet(content).select(pl.len()).collect().item())
            return _frame_table(source, pl.read_parquet(content), "Parquet")
        text = _as_utf8(source, content, encoding)
        del content
        if re.search(rb'(?m)^ *\{ *"[^"]+" *:', text[:1000].replace(b"\t", b" ")):
            return _json_table(source, text)
        return delimited_table(source, text, fewest, names)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"{source} is damaged ({cause}); export it again") from None


def _content(path: Path) -> bytes:
    too_large = f"{path} holds more than {MOST_BYTES >> 30} GiB; split it, or use Parquet"
    try:
        with path.open("rb") as file:
            content = _at_most(file, MOST_BYTES, too_large, os.fstat(file.fileno()).st_size)
        if not content.startswith(b"\x1f\x8b"):
            return content
        limit = max(ALWAYS_UNPACKED, MOST_EXPANSION * len(content))
        if limit < MOST_BYTES:
            too_large = f"{path} unpacks to over {MOST_EXPANSION} times its size; unpack it first"
        with gzip.open(io.BytesIO(content)) as unpacked:
            return _at_most(unpacked, min(limit, MOST_BYTES), too_large)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{path} is a damaged or cut-off gzip file; fetch it again") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None


def _at_most(file: IO[bytes] | gzip.GzipFile, limit: int, refusal: str, size: int = 0) -> bytes:
    parts: list[bytes] = []
    total = 0
    while max(size, total) <= limit:
        if not (part := file.read(max(size - total, 1 << 22))):
            return b"".join(parts)
        parts.append(part)
        total += len(part)
    raise InputError(refusal)


def _as_utf8(source: str, content: bytes, encoding: str) -> bytes:
    """UTF-8 with no byte-order marks and with lines that end in a line feed."""
    advice = f"name its encoding with {option('encoding')}, such as cp1252, latin-1 or utf-16"
    if encoding != "utf-8" or not content.isascii():  # ASCII is UTF-8 already
        try:
            content = content.decode(encoding).encode().replace(codecs.BOM_UTF8, b"")
        except LookupError:
            raise InputError(f"there is no encoding {encoding!r}; {advice}") from None
        except UnicodeError as error:
            line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise InputError(f"{source}, line {line}: not {encoding} text; {advice}") from None
    if b"\0" in content:
        raise InputError(f"{source} is not {encoding} text, as it holds zero bytes; {advice}")
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content.removesuffix(b"\x1a")


def _check_rows(source: str, rows: int) -> None:
    if rows > MOST_ROWS:
        raise InputError(f"{source} has more than {MOST_ROWS:,} rows; take a sample of the users")


def _json_table(source: str, text: bytes) -> Table:
    rows = pl.read_lines(text).with_row_index("number", 1)
    rows = rows.filter(pl.col("line").str.contains(r"\S"))

    def keys(number: int, line: str) -> list[str]:
        if line.count("[") + line.count("{") > MOST_NESTED:
            raise InputError(
                f"{source}, line {number}: more than {MOST_NESTED} nested lists and objects; "
                "export only the user, the item and the value"
            )
        try:
            return list(msgspec.json.decode(line, type=dict[str, msgspec.Raw]))
        except (msgspec.DecodeError, RecursionError):
            raise InputError(
                f"{source}, line {number}: not one whole JSON object; mend or remove the line"
            ) from None

    names = dict.fromkeys(key for row in rows.head(1000).iter_rows() for key in keys(*row))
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
    return Table(source, cells.drop("\0"), tuple(names), rows["number"], ("Read JSON Lines.",))


def _frame_table(
    source: str, cells: pl.DataFrame, what: str, header: tuple[str, ...] | None = None
) -> Table:
    rows = pl.int_range(1, len(cells) + 1, dtype=pl.UInt32, eager=True)
    header = header or tuple(cells.columns)
    numbered = all(re.fullmatch(r"(column_)?\d+", name) for name in header)
    return Table(source, cells, None if numbered else header, rows, (f"Read {what}.",), "row")


def _pandas_table(frame: Any) -> Table:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    cells = {str(at): _pandas_column(column) for at, (_, column) in enumerate(frame.items())}
    header = tuple(map(str, frame.columns))
    return _frame_table("the frame", pl.DataFrame(cells), "a pandas frame", header)


def _pandas_column(column: Any) -> pl.Series:
    """Through NumPy, because Polars' own conversion needs pyarrow."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy())
    if column.dtype.kind == "M":
        return pl.Series(column.to_numpy("datetime64[us]"))
    cells = column.astype(object).to_numpy(na_value=None).tolist()
    return pl.Series(
        [c if c is None or type(c) is str else _text(c) for c in cells], dtype=pl.String
    )


def _text(cell: object) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _matrix_table(matrix: Any) -> Table:
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InputError("a sparse matrix needs users as rows, items as columns and real numbers")
    _check_rows("the matrix", max(matrix.shape))
    entries = matrix.tocoo()
    cells = pl.DataFrame({"user": entries.row, "item": entries.col, "value": entries.data})
    note = "Read a sparse matrix: rows are users and columns are items, both numbered from 0."
    rows = cells["user"]
    return Table(
        "the matrix", cells, tuple(cells.columns), rows, (note,), "row", shape=matrix.shape
    )
