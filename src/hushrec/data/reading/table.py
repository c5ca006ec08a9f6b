"""Cells from any source, before anything is known of what they mean."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hushrec.data.events import gathered
from hushrec.data.scale import Scale
from hushrec.errors import InputError

Codes = NDArray[np.integer[Any]]


def option(name: str) -> str:
    """An option as both the command line and Python spell it."""
    return f"--{name.replace('_', '-')} ({name}=)"


def shown(cell: object) -> str:
    """A cell for a message: quoted, short and with no control characters."""
    text = str(cell)[:61]
    return repr(text if len(text) <= 60 else text[:57] + "...")


def counted(count: int, thing: str) -> str:
    """Such as "1 tag" or "2 rows with no item"."""
    plural = re.sub(r"\b(row|line)\b|$", r"\g<0>s", thing, count=1)
    return f"{count:,} {thing if count == 1 else plural}"


def coded(cells: pl.Series) -> tuple[pl.Series, Codes, Codes]:
    """A column's different texts, the code of each, and each cell's code. No cell may be empty."""
    # Small whole numbers are their own codes, which saves hashing every cell.
    if not cells.head(100).cast(pl.UInt32, strict=False).has_nulls():
        cell = pl.first()
        number = cell.cast(pl.UInt32, strict=False)
        if cells.dtype == pl.String:  # any other spelling of a number, such as 007, sorts before 1
            number = pl.when((cell >= "1") | (cell == "0")).then(number)
        numbers = cells.to_frame().select(number).to_series()
        if not numbers.has_nulls() and cast("int", numbers.max() or 0) < 4 * len(cells):
            used = _in_use(codes := numbers.to_numpy())
            return pl.Series(used).cast(pl.String), used, codes
    categories = pl.Categories.random()
    column = cells.cast(pl.String).cast(pl.Categorical(categories))
    used = _in_use(codes := column.to_physical().to_numpy())
    return categories.to_series().gather(used), used, codes


def _in_use(codes: Codes) -> Codes:
    present = np.zeros(int(codes.max(initial=0)) + 1, np.bool_)
    present[codes] = True
    return np.flatnonzero(present)


def decoded(meanings: NDArray[Any], used: Codes, codes: Codes) -> NDArray[Any]:
    """Each cell's meaning, given that of each code in use."""
    by_code = np.zeros(used.max(initial=0) + 1, meanings.dtype)
    by_code[used] = meanings
    return gathered(by_code, codes)


def distinct(cells: pl.Series) -> tuple[pl.Series, NDArray[np.int32]]:
    """A column's different texts, and each cell's position among them."""
    texts, used, codes = coded(cells)
    return texts, decoded(np.arange(len(texts), dtype=np.int32), used, codes)


@dataclass(frozen=True, eq=False)
class Table:
    """Rows of cells, and the line (or row) of the source on which each one starts.

    The source has `size` lines. Those that are no longer here were `passed` over, each for a
    reason. Text that is `localised` may spell numbers the way of any country. A sparse matrix has a
    `shape`, because its empty rows and columns are users and items too. A folder's
    `partitions` number their lines in one run: each has a name and the lines before it.
    """

    source: str
    cells: pl.DataFrame
    header: tuple[str, ...] | None
    lines: pl.Series
    notes: tuple[str, ...]
    size: int
    unit: str = "line"
    localised: bool = False
    shape: tuple[int, int] | None = None
    partitions: tuple[tuple[str, int], ...] = ()
    passed: tuple[tuple[str, int], ...] = ()

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, column: int) -> pl.Series:
        return self.cells.to_series(column)

    def name(self, column: int | None) -> str:
        return self.header[column] if self.header and column is not None else ""

    def label(self, column: int) -> str:
        name = self.name(column)
        return f"column {column + 1}" + (f" ({shown(name)})" if name else "")

    def describe(self, roles: Mapping[int, str]) -> str:
        """A note on which column is what."""
        note = ", ".join(f"the {role} is {self.label(at)}" for at, role in roles.items())
        unused = [at for at in range(self.cells.width) if at not in roles]
        return f"T{note[1:]}." + (f" Not used: {self.labels(unused)}." if unused else "")

    def labels(self, columns: Sequence[int] | None = None) -> str:
        """These columns, or all, for a message."""
        wanted = range(self.cells.width) if columns is None else columns
        return ", ".join(map(self.label, wanted[:12])) + (", ..." if len(wanted) > 12 else "")

    def check_size(self, size: int) -> None:
        """Refuse to fill out the cells to so many bytes, if that would dwarf them."""
        if size > 100 * self.cells.estimated_size() + (32 << 20):
            raise self.error("nearly all of its cells are empty; remove the columns not needed")

    def error(self, problem: str, row: int | None = None) -> InputError:
        place = "" if row is None else f", {self.unit} {self._line(self.lines[int(row)])}"
        return InputError(f"{self.source}{place}: {problem}")

    def filled(self, column: int, what: str, advice: str = "") -> pl.Series:
        """A column in which every row must have a cell."""
        cells = self[column]
        if cells.dtype.is_nested() or cells.dtype == pl.Object:
            raise self.error(f"{self.label(column)} must hold one plain {what} in each row")
        if cells.has_nulls():
            rows = cells.is_null().arg_true()
            others = f", as in {counted(len(rows) - 1, 'other row')}" if len(rows) > 1 else ""
            raise self.error(
                f"the {what} in {self.label(column)} is missing{others}; "
                f"fill it in or remove the row{advice}",
                rows[0],
            )
        return cells

    def texts(self, column: int) -> pl.Series:
        try:
            return self[column].cast(pl.String)
        except pl.exceptions.PolarsError:
            raise self.error(f"{self.label(column)} is unreadable; store it as text") from None

    def filling(self, column: int, value: int) -> Self:
        """The same table, with `value` in the empty cells of a column."""
        if not self[column].has_nulls():
            return self
        return replace(
            self, cells=self.cells.with_columns(self.texts(column).fill_null(str(value)))
        )

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    def passing(self, count: int, what: str) -> Self:
        """Account for lines that are no rows of this table."""
        return replace(self, passed=(*self.passed, (what, count))) if count else self

    def drop(self, rows: pl.Series, what: str) -> Self:
        """Leave out some rows that need no note of their own."""
        kept = ~rows.fill_null(False)
        if kept.all():
            return self
        table = replace(self, cells=self.cells.filter(kept), lines=self.lines.filter(kept))
        return table.passing(len(self) - len(table), what)

    def skip(self, rows: pl.Series, what: str) -> Self:
        """Leave out some rows, and note which."""
        if not rows.any():
            return self
        lines = self.lines.filter(rows)
        listed = ", ".join(map(self._line, lines[:5])) + (", ..." if len(lines) > 5 else "")
        note = f"Skipped {counted(len(lines), what)} ({self.unit} {listed})."
        return self.drop(rows, what).noting(note)

    def without_stored_zeros(self, scale: Scale | None) -> Self:
        """In a sparse matrix 0 means "not rated", unless the given scale has it."""
        if self.shape is None or (scale is not None and scale.holds(0)):
            return self
        return self.skip(self[2].cast(pl.Float64) == 0, "stored zero")

    def account(self, used: int | None = None, merged: int = 0) -> str:
        """A note on what became of every line."""
        reasons: Counter[str] = Counter()
        for what, count in self.passed:
            reasons[what] += count
        why = ", ".join(counted(count, what) for what, count in reasons.items())
        return (
            f"Of {counted(self.size, self.unit)}, {len(self) if used is None else used:,} used, "
            f"{merged:,} merged and {reasons.total():,} skipped" + (f": {why}." if why else ".")
        )

    def _line(self, line: int) -> str:
        within = [f"{line - before} of {name}" for name, before in self.partitions if before < line]
        return within[-1] if within else str(line)
