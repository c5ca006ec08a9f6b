"""The value column: its numbers, however they are spelled."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hushrec.data.events import Numbers
from hushrec.data.reading.roles import Columns
from hushrec.data.reading.table import Table, coded, decoded, option, shown
from hushrec.data.scale import Kind, Scale, allowed

HIGHEST_RATING = 100
MOST_PLAYS = 1e15


@dataclass(frozen=True, eq=False)
class Values:
    """A table with one number for each row.

    `why_plays` is set where the columns show that these are plays. They are `signed` if a
    negative one is a return.
    """

    table: Table
    columns: Columns
    numbers: Numbers
    why_plays: str | None = None
    signed: bool = False

    def skip(self, rows: pl.Series, what: str) -> Self:
        numbers = self.numbers[~rows.to_numpy()]
        return replace(self, table=self.table.skip(rows, what), numbers=numbers)

    def refuse(self, rows: NDArray[np.bool_], problem: str) -> None:
        """Name the first of these rows, if there is one."""
        if rows.any():
            row, count, column = int(rows.argmax()), int(rows.sum()), self.columns.value
            cell = 1 if column is None else self.table[column][row]
            others = f" ({count:,} rows have this fault)" if count > 1 else ""
            raise self.table.error(f"the value {shown(cell)} {problem}{others}", row)

    def check(self, scale: Scale | None) -> None:
        ends = [self.numbers.min(), self.numbers.max()]
        if allowed(scale, ends).all() and ends[1] <= MOST_PLAYS:
            return
        problem = (
            f"is not a play count of 0 or more; mend it, or choose ratings with {option('kind')}"
            if scale is None
            else f"is not on the scale {scale}; mend it, change {option('scale')}, "
            f"or skip such rows with {option('unrated')}"
        )
        sizes = np.abs(self.numbers) if self.signed and scale is None else self.numbers
        self.refuse(~allowed(scale, sizes), problem)
        if scale is None:
            self.refuse(sizes > MOST_PLAYS, "is too large for a play count; mend it")


def read_values(table: Table, columns: Columns, kind: Kind | None) -> Values:
    """Each row's number: NaN for a cell that holds none, and 1 if there is no such column."""
    if columns.value is None:
        return Values(table, columns, np.ones(len(table)))
    cells = table.filled(columns.value, "value", f", or skip such rows with {option('unrated')} ''")
    if cells.dtype.is_integer() or cells.dtype in (pl.Float64, pl.Boolean):
        return Values(table, columns, cells.cast(pl.Float64).to_numpy())
    if cells.dtype.is_temporal():
        raise table.error(f"{table.label(columns.value)} holds times; see {option('value_column')}")
    if cells.dtype == pl.Float32:  # by way of text, a 32-bit 4.1 stays 4.1
        levels = cells.unique()
        if not (meant := levels.cast(pl.String).cast(pl.Float64)).equals(levels.cast(pl.Float64)):
            cells = cells.replace_strict(levels, meant)
        return Values(table, columns, cells.cast(pl.Float64).to_numpy())
    texts, used, codes = coded(table.texts(columns.value))
    numbers = texts.cast(pl.Float64, strict=False)
    if table.localised or numbers.has_nulls():
        numbers, unclear = _spelled(texts, kind)
        if unclear.any():
            Values(table, columns, np.empty(0)).refuse(
                decoded(unclear.to_numpy(), used, codes),
                "may have a decimal mark or a thousands separator; "
                f"say ratings or plays with {option('kind')}, or save plain numbers",
            )
    return Values(table, columns, decoded(numbers.to_numpy(), used, codes))


def _spelled(texts: pl.Series, kind: Kind | None) -> tuple[pl.Series, pl.Series]:
    """Numbers with a decimal point or comma, and which of them stay unclear, as 1,234 may."""
    texts = texts.str.to_lowercase().replace({"true": "1", "false": "0"}).str.replace("−", "-")
    texts = texts.str.strip_chars().str.replace_all(r"[\s'’](\d{3})\b", "$1")

    def read(decimal: str, thousands: str) -> pl.Series:
        grouped = (
            rf"^[-+]?[1-9]\d{{0,2}}([{thousands}]\d{{2,3}})*[{thousands}]\d{{3}}([{decimal}]\d*)?$"
        )
        bare = texts.str.replace_all(thousands, "", literal=True)
        bare = bare.zip_with(texts.str.contains(grouped), texts.str.replace(f"[{thousands}]", "?"))
        return bare.str.replace(decimal, ".", literal=True).cast(pl.Float64, strict=False)

    point, comma = read(".", ","), read(",", ".")
    twofold = (point != comma).fill_null(False) & point.is_not_nan().fill_null(False)
    only_point = (point.is_not_null() & comma.is_null()).any()
    only_comma = (comma.is_not_null() & point.is_null()).any()
    numbers = comma.fill_null(point) if only_comma else point.fill_null(comma)
    if only_point and only_comma:
        return numbers, twofold
    none = twofold & False
    if only_point or only_comma or not twofold.any():
        return numbers, none

    # Every mark is followed by three digits, so only the other numbers can tell what it is.
    whole = numbers.filter(~twofold).drop_nulls().to_numpy()
    commas = texts.filter(twofold).str.contains(",").any()
    both = pl.DataFrame({"point": point, "comma": comma})
    if kind == "ratings" or (kind is None and not commas and (whole <= 10).all()):
        return both.min_horizontal(), none
    if (whole > HIGHEST_RATING).any() or (kind == "plays" and (commas or len(whole))):
        return both.max_horizontal(), none
    return numbers, twofold
