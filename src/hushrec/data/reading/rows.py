"""Which rows of a table count, and for how much."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from hushrec.data.reading import names
from hushrec.data.reading.options import RowOptions
from hushrec.data.reading.roles import Columns
from hushrec.data.reading.table import Table, option
from hushrec.data.reading.times import is_clock
from hushrec.data.reading.values import Values, read_values
from hushrec.data.reading.weights import event_weights
from hushrec.data.scale import Kind

_TOTAL = r"(?i)^((grand |sub)?totals?|sum|summe|gesamt|totaal|average|mean)\b"
_NOBODY = "NA N/A NaN nan NULL null None \\N <NA> guest Guest GUEST anonymous Anonymous"


def read_rows(table: Table, columns: Columns, options: RowOptions, kind: Kind | None) -> Values:
    """Skip what is no rating or play, with a note, and give each other row its number."""
    name = table.name(columns.value)
    why_plays = None if kind == "ratings" else _why_plays(name, columns)
    table = _without_totals(table, columns)
    if (codes := options.get("unrated")) is not None:
        table = without_unrated(table, columns.value, codes)
    if why_plays or kind == "plays":
        table = _without_guests(table, columns)
    if not len(table):
        raise table.error(f"every row was skipped. {' '.join(table.notes[1:])}")

    if columns.value is not None and columns.event is not None:
        table = table.filling(columns.value, 1)  # a view has no quantity
    if why_plays and names.is_duration(name):
        values = _durations(table, columns)
    else:
        values = read_values(table, columns, "plays" if why_plays else kind)
    values = replace(values, why_plays=why_plays, signed=names.has_word(name, names.QUANTITY))
    if columns.event is None:
        return values
    weights, notes = event_weights(values.table, columns.event, options.get("events"))
    # A return may be marked twice, by its type and by a negative quantity.
    numbers = weights * np.where(weights < 0, np.abs(values.numbers), values.numbers)
    return replace(values, table=values.table.noting(*notes), numbers=numbers, signed=True)


def _why_plays(name: str, columns: Columns) -> str | None:
    if columns.event is not None:
        return "the rows are events"
    if columns.value is None:
        return "there is no column of values, so each row is one play"
    if names.is_duration(name):
        return "the column is named as a duration"
    return "the column is named as a count" if names.is_count(name) else None


def _durations(table: Table, columns: Columns) -> Values:
    """Hours and minutes say how much an item was used. Seconds time a single play."""
    assert columns.value is not None
    table = table.filling(columns.value, 0)
    if is_clock(table[columns.value]):
        lasting = table.texts(columns.value).str.contains("[1-9]").cast(pl.Float64)
        values, brief = Values(table, columns, lasting.to_numpy()), True
    else:
        values = read_values(table, columns, "plays")
        values.check(None)
        unit = names.is_brief(table.name(columns.value))
        brief = bool(np.median(values.numbers) > 1000) if unit is None else unit
    if not brief:
        return values
    note = f"Each row with a duration in {table.label(columns.value)} is one play."
    return replace(values, table=table.noting(note), numbers=np.sign(values.numbers))


def without_unrated(
    table: Table, column: int | None, codes: str | float | Iterable[str | float]
) -> Table:
    """Leave out the rows whose value is one of these codes. "" is the code of an empty cell."""
    if column is None:
        raise table.error(f"there is no column of values, which {option('unrated')} needs")
    listed = [codes] if isinstance(codes, str) or not isinstance(codes, Iterable) else codes
    spelled, cells = pl.Series(map(str, listed), dtype=pl.String), table.texts(column)

    def numbers(texts: pl.Series) -> pl.Series:
        plain = texts.str.replace(",", ".").str.replace("−", "-")
        return plain.cast(pl.Float64, strict=False)

    levels = cells.unique().drop_nulls()
    coded = levels.filter(numbers(levels).is_in(numbers(spelled).drop_nulls().to_list()))
    return table.skip(cells.fill_null("").is_in([*spelled, *coded]), "unrated row")


def _without_guests(table: Table, columns: Columns) -> Table:
    """A log has guests, and lines such as shipping that have no item. A lone cell is damage."""
    for role, column in (("user", columns.user), ("item", columns.item)):
        if column is None:
            continue
        cells = table[column]
        lacking = cells.is_nan().fill_null(True) if cells.dtype.is_float() else cells.is_null()
        if role == "user" and cells.dtype == pl.String:
            lacking |= cells.is_in(_NOBODY.split()).fill_null(False)
        if role == "item" and lacking.any():
            lacking &= table.cells.select(pl.all().is_not_null()).sum_horizontal() > 1
        table = table.skip(lacking, "row of a guest" if role == "user" else "row with no item")
    return table


def _without_totals(table: Table, columns: Columns) -> Table:
    """Leave out rows such as "Total,,19.5", and a last row whose user is "Total"."""
    # An item may well be called "Total", so a person's own export keeps such a row.
    texts = table.cells.select(pl.col(pl.String))
    if columns.user is None or not texts.width:
        return table
    users, items = table[columns.user], table[columns.item]
    if users.has_nulls() or items.has_nulls():
        lacking = users.is_null() | items.is_null()
        labelled = texts.filter(lacking).select(pl.any_horizontal(pl.all().str.contains(_TOTAL)))
        rows = lacking.arg_true().filter(labelled.to_series())
        return table.skip(table.lines.is_in(table.lines.gather(rows).implode()), "totals row")
    last = str(users[-1]) if len(table) > 1 else ""
    if re.fullmatch(_TOTAL + ":?", last) and (users == last).sum() == 1:
        return table.skip(table.lines == table.lines[-1], "totals row")
    return table
