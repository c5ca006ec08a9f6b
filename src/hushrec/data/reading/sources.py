"""Opening a file, a frame or a sparse matrix as a table."""

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from hushrec.data.reading.contents import as_utf8, read_content
from hushrec.data.reading.delimited import delimited_table
from hushrec.data.reading.frames import check_rows, frame_table, matrix_table, pandas_table
from hushrec.data.reading.json import is_json, json_table
from hushrec.data.reading.parquet import is_parquet, parquet_cells
from hushrec.data.reading.table import Table, counted
from hushrec.errors import InputError


def open_table(
    source: object, options: Mapping[str, Any], fewest: int, encoding_option: str = "encoding"
) -> Table:
    """The table in `source`, which is expected to have `fewest` columns or more."""
    # Whoever holds a pandas frame or a SciPy matrix has imported its library already.
    pandas, sparse = sys.modules.get("pandas"), sys.modules.get("scipy.sparse")
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        read = partial(_file_table, options=options, fewest=fewest, encoding_option=encoding_option)
        table = _folder_table(path, read) if path.is_dir() else read(path)
    elif isinstance(source, pl.DataFrame | pl.LazyFrame):
        table = frame_table("the frame", source.lazy().collect(), "a Polars frame")
    elif pandas and isinstance(source, pandas.DataFrame):
        table = pandas_table(source)
    elif sparse and sparse.issparse(source):
        table = matrix_table(source)
    else:
        raise InputError(
            f"cannot read a {type(source).__name__}; "
            "give a path, a pandas or Polars frame, or a SciPy sparse matrix"
        )
    if not len(table):
        raise table.error("there are no rows of data; check that it is the right one")
    return table


def _folder_table(folder: Path, read: Callable[[Path], Table]) -> Table:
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
        part = read(path) if path.stat().st_size else None
        if not part:
            continue
        if parts and (part.header, part.cells.schema) != (parts[0].header, parts[0].cells.schema):
            raise part.error(f"its columns differ from those of {parts[0].source}; move one away")
        parts.append(replace(part, lines=part.lines + before))
        partitions.append((path.name, before))
        before += part.size
        check_rows(str(folder), before)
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
        size=before,
        partitions=tuple(partitions),
        passed=tuple(each for part in parts for each in part.passed),
    )


def _file_table(path: Path, options: Mapping[str, Any], fewest: int, encoding_option: str) -> Table:
    source, (content, packed) = str(path), read_content(path)
    try:
        if is_parquet(content):
            return frame_table(source, parquet_cells(source, content, packed), "Parquet")
        text = as_utf8(source, content, options.get("encoding") or "utf-8", encoding_option)
        del content
        if is_json(text):
            return json_table(source, text)
        return delimited_table(source, text, fewest, options)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"{source} is damaged ({cause}); export it again") from None
