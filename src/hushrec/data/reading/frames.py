"""Frames and sparse matrices as tables."""

import re
from typing import Any

import numpy as np
import polars as pl

from hushrec.data.reading.table import Table
from hushrec.errors import InputError

MOST_ROWS = 250_000_000


def check_rows(source: str, rows: int) -> None:
    if rows > MOST_ROWS:
        raise InputError(f"{source} has more than {MOST_ROWS:,} rows; take a sample of the users")


def frame_table(
    source: str, cells: pl.DataFrame, what: str, header: tuple[str, ...] | None = None
) -> Table:
    rows = pl.int_range(1, len(cells) + 1, dtype=pl.UInt32, eager=True)
    header = header or tuple(cells.columns)
    numbered = all(re.fullmatch(r"(column_)?\d+", name) for name in header)
    return Table(
        source, cells, None if numbered else header, rows, (f"Read {what}.",), len(rows), "row"
    )


def pandas_table(frame: Any) -> Table:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    cells = {str(at): _pandas_column(column) for at, (_, column) in enumerate(frame.items())}
    header = tuple(map(str, frame.columns))
    return frame_table("the frame", pl.DataFrame(cells), "a pandas frame", header)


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


def matrix_table(matrix: Any) -> Table:
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InputError("a sparse matrix needs users as rows, items as columns and real numbers")
    check_rows("the matrix", max(matrix.shape))
    entries = matrix.tocoo()
    cells = pl.DataFrame({"user": entries.row, "item": entries.col, "value": entries.data})
    note = "Read a sparse matrix: rows are users and columns are items, both numbered from 0."
    rows = cells["user"]
    return Table(
        "the matrix",
        cells,
        tuple(cells.columns),
        rows,
        (note,),
        len(rows),
        "row",
        shape=matrix.shape,
    )
