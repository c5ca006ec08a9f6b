"""A column of ids: each once, in a fixed order, and each row's position among them."""

import numpy as np
import polars as pl

from hushrec.data.catalogue import LONGEST_ID
from hushrec.data.profiles import Positions
from hushrec.data.reading.table import Table, coded, decoded, option, shown

# Cells that other software has already ruined, and what to do about each.
_RUINED = {
    r"^\d([.,]\d+)?E\+\d\d$": "was rounded by a spreadsheet; export the column as text",
    r"^#(N/A|NAME\?|(REF|VALUE|NUM|NULL|DIV/0)!)$": "is an error cell; mend or remove the row",
    r"\n.*[,;|\t\x1f].*[,;|\t\x1f]": "runs over several rows; close its quotation mark",
    r"^\s*$": "is empty; fill it in or remove the row",
    r"\x00": "holds a NUL character; mend or remove the row",
}
_MISSING = r"(?i)^(n/?a|nan|null|none|<na>|\\N)$"


def _id_cells(table: Table, column: int, role: str) -> pl.Series:
    """A column of ids, as text or as integers."""
    cells = table.filled(column, role)
    if cells.dtype.is_float():
        exact = 2.0 ** (24 if cells.dtype == pl.Float32 else 53)
        if len(rows := ((cells % 1 != 0) | (cells.abs() > exact)).arg_true()):
            raise table.error(
                f"the {role} {cells[rows[0]]} is missing or not an exact whole number; "
                f"store ids as text, or name another column with {option(f'{role}_column')}",
                rows[0],
            )
        return cells.cast(pl.Int64)
    return cells if cells.dtype.is_integer() else table.texts(column)


def read_ids(table: Table, column: int, role: str) -> tuple[pl.Series, Positions]:
    """The different ids in their fixed order, and each row's position among them."""
    if table.shape:
        return pl.int_range(table.shape[column], eager=True).cast(pl.String).rename("id"), table[
            column
        ].to_numpy()
    spellings, used, codes = coded(_id_cells(table, column, role))

    def refuse(faulty: pl.Series, problem: str) -> None:
        if faulty.any():
            row = int(decoded(faulty.to_numpy(), used, codes).argmax())
            raise table.error(f"the {role} {shown(table[column][row])} {problem}", row)

    refuse(
        spellings.str.len_chars() > LONGEST_ID, f"has over {LONGEST_ID:,} characters; shorten it"
    )
    ids = _tidy(spellings, table)
    for pattern, problem in _RUINED.items():
        refuse(ids.str.contains(pattern), problem)
    # "NA" may be a band, but not among ids that are numbers otherwise.
    marked = ids.str.contains(_MISSING)
    if (marked | ids.str.contains(r"^[0-9.]+$")).all() and len(ids) > 3:
        refuse(marked, "marks a missing id; fill it in or remove the row")
    ordered = sorted_ids(ids)
    positions = ids.replace_strict(ordered, np.arange(len(ordered), dtype=np.int32))
    return ordered, decoded(positions.to_numpy(), used, codes)


def _tidy(ids: pl.Series, table: Table) -> pl.Series:
    """Undo what saving did to ids: split accents, no-break spaces, and 7 written as 7.0."""
    ids = ids.str.normalize("NFC")
    if table.unit != "row":
        ids = ids.str.replace_all("\xa0", " ").str.strip_chars()
    if table.localised and ids.str.contains(r"^[0-9]+\.0$").all():
        return ids.str.strip_suffix(".0")
    return ids


def sorted_ids(ids: pl.Series) -> pl.Series:
    """Each id once: numbers by size, then text by code point. The order of rows plays no part."""
    text = pl.col("id")
    digits = pl.when(text.str.contains("^[0-9]+$")).then(text.str.len_bytes())
    return ids.unique().to_frame("id").sort(digits, text, nulls_last=True).to_series()
