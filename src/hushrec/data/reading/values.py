"""The value column: its numbers, whether they are ratings or plays, and their scale."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hushrec.data.reading.columns import Columns
from hushrec.data.reading.table import Table, distinct, option, shown
from hushrec.data.scale import Kind, Scale, allowed

Numbers = NDArray[np.float64]

HIGHEST_RATING = 100
MOST_PLAYS = 1e15
_ENOUGH_FOR_A_SCALE = 100  # so many ratings show about the whole of theirs
_STEPS = (1, 0.5, 0.25, 0.2, 0.1, 0.05, 0.01)


@dataclass(frozen=True, eq=False)
class Values:
    """A table with one number for each row."""

    table: Table
    columns: Columns
    numbers: Numbers
    day_first: bool | None = None

    def refuse(self, rows: NDArray[np.bool_], problem: str) -> None:
        """Name the first of these rows, if there is one."""
        if rows.any():
            row, count, column = int(rows.argmax()), int(rows.sum()), self.columns.value
            cell = 1 if column is None else self.table[column][row]
            others = f" ({count:,} rows have this fault)" if count > 1 else ""
            raise self.table.error(f"the value {shown(cell)} {problem}{others}", row)

    def check(self, scale: Scale | None) -> None:
        problem = (
            f"is not a play count of 0 or more; mend it, or choose ratings with {option('kind')}"
            if scale is None
            else f"is not on the scale {scale}; mend it, or change {option('scale')}"
        )
        self.refuse(~allowed(scale, self.numbers), problem)
        if scale is None:
            self.refuse(self.numbers > MOST_PLAYS, "is too large for a play count; mend it")


def read_values(table: Table, columns: Columns, kind: Kind | None) -> Values:
    """Each row's number: NaN for a cell that holds none, and 1 if there is no such column."""
    if columns.value is None:
        return Values(table, columns, np.ones(len(table)))
    cells = table.filled(columns.value, "value")
    if cells.dtype.is_integer() or cells.dtype in (pl.Float64, pl.Boolean):
        return Values(table, columns, cells.cast(pl.Float64).to_numpy())
    if cells.dtype.is_temporal():
        raise table.error(f"{table.label(columns.value)} holds times; see {option('value_column')}")
    if cells.dtype == pl.Float32:  # by way of text, a 32-bit 4.1 stays 4.1
        levels = cells.unique()
        exact = cells.replace_strict(levels, levels.cast(pl.String).cast(pl.Float64))
        return Values(table, columns, exact.to_numpy())
    texts, codes = distinct(table.texts(columns.value))
    numbers = texts.cast(pl.Float64, strict=False)
    if table.localised or numbers.has_nulls():
        kind = kind or ("plays" if columns.counts_by_name(table) else None)
        numbers, unclear = _spelled(texts, kind)
        if unclear.any():
            Values(table, columns, np.empty(0)).refuse(
                unclear.to_numpy()[codes],
                "may have a decimal mark or a thousands separator; "
                f"say ratings or plays with {option('kind')}, or save plain numbers",
            )
    return Values(table, columns, numbers.to_numpy()[codes])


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


def choose_scale(
    parts: list[Values], kind: Kind | None, given: Scale | tuple[float, float] | None
) -> tuple[Scale | None, str]:
    """The scale of all these values, or None if they are plays, and a note that says why."""
    if isinstance(given, Scale):
        return given, f"Read as ratings on the given scale, {_with_step(given)}."
    for part in parts if given is None else ():
        part.refuse(
            ~np.isfinite(part.numbers),
            f"is not a number; mend it, or name another column with {option('value_column')}",
        )
    levels = np.unique(np.concatenate([pl.Series(part.numbers).unique() for part in parts]))
    if given is not None:
        scale = _stepped(*given, levels)
        return scale, f"Read as ratings on the given scale, {_with_step(scale)}."
    if kind == "plays":
        return None, "Read as plays, as asked."
    if kind is None and (reason := _reason_for_plays(parts, levels)):
        return None, f"Read as plays, because {reason}; {option('kind')} overrides this."
    if len(levels) == 1:
        raise parts[0].table.error(
            f"every value is {levels[0]:g}, which shows no scale; give it with {option('scale')}"
        )
    _refuse_two_scales(parts)
    scale = _stepped(levels[0], levels[-1], levels)
    why = "as asked" if kind else "because the values do not look like counts"
    return scale, (
        f"Read as ratings, {why}. They run from {_with_step(scale)}; "
        f"{option('scale')} sets another scale."
    )


def _reason_for_plays(parts: list[Values], levels: Numbers) -> str | None:
    if all(part.columns.value is None for part in parts):
        return "there is no column of values, so each row is one play"
    if any(part.columns.counts_by_name(part.table) for part in parts):
        return "the column is named as a count"
    if len(levels) == 1 and levels[0] > 0:
        return f"every value is {levels[0]:g}, which tells only who had what"
    _refuse_strays(parts, levels)
    if levels[0] >= 0 and levels[-1] > HIGHEST_RATING and (levels % 1 == 0).all():
        return f"the values are whole numbers, some above {HIGHEST_RATING}"
    return None


def _refuse_strays(parts: list[Values], levels: Numbers) -> None:
    """A slip such as 55 among stars must not stretch the scale, or turn them all into plays."""
    usual = levels[np.abs(levels) <= 10]
    if len(usual) < 3 or len(usual) == len(levels):
        return
    strays = [np.abs(part.numbers) > 10 for part in parts]
    rare = 20 * sum(rows.sum() for rows in strays) <= sum(map(len, strays))
    if rare and np.abs(levels[np.abs(levels) > 10]).min() > 3 * np.abs(usual).max():
        for part, rows in zip(parts, strays, strict=True):
            part.refuse(
                rows,
                f"lies far outside the others, which run from {usual[0]:g} to {usual[-1]:g}; "
                f"mend it, or confirm it with {option('kind')} or {option('scale')}",
            )


def _refuse_two_scales(parts: list[Values]) -> None:
    """Test rows out of 100 must not stretch the scale of training rows in stars."""
    first, *others = parts
    if not others or len(first.numbers) < _ENOUGH_FOR_A_SCALE:
        return
    low, high = first.numbers.min(), first.numbers.max()
    for part in others:
        outside = (part.numbers < low) | (part.numbers > high)
        if outside.mean() > 0.25:
            part.refuse(
                outside,
                f"lies outside the training ratings, which run from {low:g} to {high:g}; "
                f"put both on one scale, or confirm it with {option('scale')}",
            )


def _stepped(low: float, high: float, levels: Numbers) -> Scale:
    scale = Scale(float(low), float(high))
    above = np.append(levels[scale.holds(levels)], scale.high) - scale.low
    for step in _STEPS:
        if step <= scale.span < 1e9 and np.abs(above / step - np.round(above / step)).max() < 1e-6:
            return Scale(scale.low, scale.high, float(step))
    return scale


def _with_step(scale: Scale) -> str:
    return f"{scale} in steps of {scale.step:g}" if scale.step else f"{scale} with no fixed step"
