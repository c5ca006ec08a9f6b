"""Times in their many spellings. Each becomes seconds since 1970 UTC, or stays an ordinal."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
import polars as pl

from hushrec.data.events import Numbers
from hushrec.data.reading.names import has_word, plain
from hushrec.data.reading.table import Table, counted, option, shown

DATE_ORDER = "--day-first or --month-first (day_first=)"

_CLOCK = (
    r"t?(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d(?:\.\d+)?))?\s*(?<half>[ap]m)?"
    r"\s*(?:z|utc|gmt)?\s*(?:(?<sign>[+-])(?<hours>\d\d):?(?<minutes>\d\d)?)?"
)
# Polars is quickest with those of a fixed length, so they come first.
_ISO = [
    f"%Y-%m-%d{gap}%H:%M{seconds}{zone}"
    for zone in ("", "Z", " UTC", "+00:00", "%#z")
    for seconds in (":%S", "", ":%S.%3f", ":%S.%6f", ":%S%.f")
    for gap in "T "
] + ["%Y-%m-%d"]
_WEEKDAY = r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*"
# As epoch seconds this is 1979; as a play count it is out of anyone's reach.
_EARLIEST = 3e8
_SERIAL_1970 = 25569


@dataclass(frozen=True, eq=False)
class Timing:
    """A column's `readings` in seconds, NaN where a cell is empty or unreadable.

    There are two if no date shows whether the day comes first, and none without times.
    """

    cells: pl.Series
    readings: list[Numbers]

    @cached_property
    def is_unclear(self) -> bool:
        return len(self.readings) > 1 or any(np.isnan(times).any() for times in self.readings)

    @property
    def times(self) -> Numbers | None:
        if len(self.readings) != 1 or (self.is_unclear and np.isnan(self.readings[0]).all()):
            return None
        return self.readings[0]

    @property
    def notes(self) -> list[str]:
        if len(self.readings) > 1:
            twofold = self.cells.filter(np.abs(self.readings[0] - self.readings[1]) > 0)
            return [
                f"The times are not kept: {shown(twofold.first())} may start with the day or "
                f"the month. Say which with {DATE_ORDER}."
            ]
        if self.is_unclear and len(
            unread := self.cells.filter(np.isnan(self.readings[0])).drop_nulls()
        ):
            return [f"Could not read {counted(len(unread), 'time')}, such as {shown(unread[0])}."]
        return []


def read_times(table: Table, column: int | None, day_first: bool | None) -> Timing:
    if column is None or table[column].null_count() == len(table):
        return Timing(pl.Series(), [])
    if holds_serial_dates(table, column):
        days = table[column].cast(pl.Float64, strict=False).to_numpy()
        return Timing(table[column], [np.round((days - _SERIAL_1970) * 86400)])
    cells = _with_clock(table, column)
    return Timing(cells, [times.to_numpy() for times in _readings(cells, day_first)])


def required_times(table: Table, column: int | None, day_first: bool | None) -> Numbers:
    """Every row's time, or an error."""
    timing = read_times(table, column, day_first)
    if not timing.readings:
        raise table.error(f"events need times; name their column with {option('time_column')}")
    if len(timing.readings) > 1:
        raise table.error(
            f"the dates may start with the day or the month; say which with {DATE_ORDER}"
        )
    if timing.is_unclear:
        row = int(np.isnan(timing.readings[0]).argmax())
        raise table.error("the time is missing or unreadable; write it like 2024-03-25 14:30", row)
    return timing.readings[0]


def holds_serial_dates(table: Table, column: int) -> bool:
    """Whether a column of dates has a spreadsheet's numbers for them, such as 45376.6."""
    cells = table[column].head(1000).drop_nulls()
    if not has_word(table.name(column), ["date", "day", "added", "on", "at"]) or not (
        cells.dtype == pl.String or cells.dtype.is_numeric()
    ):
        return False
    days = cells.cast(pl.Float64, strict=False)
    return days.is_between(_SERIAL_1970, 3 * _SERIAL_1970).fill_null(False).mean() == 1


def _with_clock(table: Table, column: int) -> pl.Series:
    """The column of times, joined with the time of day if that has a column of its own."""
    names = [plain(name) in ("time", "timeofday") for name in table.header or ()]
    clock = next((at for at, named in enumerate(names) if named and at != column), column + 1)
    if clock < table.cells.width and (not names or names[clock]) and is_clock(table[clock]):
        return table.texts(column) + " " + table.texts(clock).fill_null("")
    return table[column]


def _readings(cells: pl.Series, day_first: bool | None) -> list[pl.Series]:
    """The times in seconds; two readings if no date shows whether the day comes first."""
    if (quick := _in_one_spelling(cells)) is not None:
        return [quick]
    if cells.dtype != pl.String:
        return [seconds(cells, True)]
    spellings = cells.unique().drop_nulls()
    orders = [day_first] if day_first is not None else [True, False]
    if not spellings.str.contains(r"(^|[^\d:./-])\d\d?[/ -]\d\d?[/ -]\d\d").any():
        orders = orders[:1]  # 1.2.2024 starts with the day wherever it is written so
    read = [seconds(spellings, order) for order in orders]
    fewest = min(times.null_count() for times in read)
    read = [times for times in read if times.null_count() == fewest]
    read = read[:1] if read[0].equals(read[-1]) else read
    return [
        cells.replace_strict(spellings, times, default=None, return_dtype=pl.Float64)
        for times in read
    ]


def _in_one_spelling(cells: pl.Series) -> pl.Series | None:
    """Programs write all times as numbers or all in ISO 8601, and those are quick to read."""
    column, head = pl.first(), cells.head(100)
    if cells.dtype.is_numeric():
        return _in_seconds(cells.cast(pl.Float64))
    if cells.dtype != pl.String:
        return None
    if head.str.contains(r"^\d{4}-").all():
        iso = (
            column.str.to_datetime(each, time_unit="us", strict=False, cache=False) for each in _ISO
        )
        ways = (times.dt.epoch("us") / 1e6 for times in iso)
    else:
        ways = (column.cast(kind, strict=False).cast(pl.Float64) for kind in (pl.Int64, pl.Float64))
    for way in ways:
        if head.to_frame().select(way).to_series().null_count() == head.null_count():
            read = cells.to_frame().lazy().select(way).collect(engine="streaming").to_series()
            if read.null_count() == cells.null_count():
                return _in_seconds(read)
    return None


def looks_like_time(cells: pl.Series) -> bool:
    sample = cells.head(200).drop_nulls()
    if sample.dtype in (pl.Date, pl.Datetime):
        return True
    if sample.is_empty() or not (sample.dtype == pl.String or sample.dtype.is_numeric()):
        return False
    numbers = sample.cast(pl.Float64, strict=False)
    if not numbers.has_nulls():
        return bool(numbers.is_between(_EARLIEST, 1e19).all())
    return any(
        not (times := seconds(sample, day_first)).has_nulls() and (times > _EARLIEST).all()
        for day_first in (True, False)
    )


def is_clock(cells: pl.Series) -> bool:
    """Whether a column holds times of day with no date."""
    if cells.dtype == pl.String:
        return cells.head(200).drop_nulls().str.contains(r"^\d\d?:\d\d").mean() == 1
    return cells.dtype == pl.Time


def seconds(cells: pl.Series, day_first: bool) -> pl.Series:
    """Each time as a number that rises with it, or null if it cannot be read."""
    if cells.dtype in (pl.Date, pl.Datetime):
        return cells.dt.epoch("us") / 1e6
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.repeat(None, len(cells), dtype=pl.Float64, eager=True)
    text = pl.col("text")
    number = text.str.replace(r"^(\d+),(\d+)$", "$1.$2").str.replace_all(r"[,'\s]", "")
    number = pl.when(~text.str.contains(r"^\d\d? \d\d? ")).then(number)
    number = number.cast(pl.Float64, strict=False).fill_nan(None)
    frame = pl.DataFrame({"text": cells.cast(pl.String).str.to_lowercase()})
    epochs = _in_seconds(frame.select(number).to_series())
    if not epochs.has_nulls():
        return epochs
    dates = frame.select(_day(text.str.replace(_CLOCK, " "), day_first) + _clock(text))
    return epochs.fill_null(dates.to_series())


def _in_seconds(numbers: pl.Series) -> pl.Series:
    """Epochs come in seconds, or in milli-, micro- or nanoseconds; days come as 20240325."""
    low, high = cast("tuple[float, float]", (numbers.min() or 0, numbers.max() or 0))
    if low > 19000100 and high < 21000000:
        days = (
            numbers.cast(pl.Int32, strict=False).cast(pl.String).str.to_date("%Y%m%d", strict=False)
        )
        if days.null_count() == numbers.null_count():
            return days.dt.epoch("s").cast(pl.Float64)
    if max(-low, high) < 1e11:
        return numbers
    finite = pl.when(pl.first().is_finite()).then(pl.first())
    unit = 1000 ** ((finite.abs().log10() - 8) // 3).clip(0, 3)
    return numbers.to_frame().select(finite / unit).to_series()


def _day(text: pl.Expr, day_first: bool) -> pl.Expr:
    words = (
        text.str.replace(_WEEKDAY, "")
        .str.replace(r"(\d)(st|nd|rd|th)\b", "$1")
        .str.replace(r"([a-z]{3})[a-z]+", "$1")
        .str.replace_all(r"[^a-z0-9]+", " ")
        .str.strip_chars()
    )
    day_and_month = "%d %m" if day_first else "%m %d"
    spellings = {r"^\d{4} \d": "%Y %m %d", r"^\d{4} [a-z]": "%Y %b %d"}
    for digits, year in ((4, "%Y"), (2, "%y")):
        spellings[rf"^\d\d? \d\d? \d{{{digits}}}$"] = f"{day_and_month} {year}"
        spellings[rf"^\d\d? [a-z]+ \d{{{digits}}}$"] = f"%d %b {year}"
        spellings[rf"^[a-z]+ \d\d? \d{{{digits}}}$"] = f"%b %d {year}"
    return pl.coalesce(
        pl.when(words.str.contains(shape)).then(words).str.to_date(spelling, strict=False)
        for shape, spelling in spellings.items()
    ).dt.epoch("s")


def _clock(text: pl.Expr) -> pl.Expr:
    parts = text.str.extract_groups(_CLOCK).struct

    def part(name: str) -> pl.Expr:
        return parts.field(name).cast(pl.Float64, strict=False).fill_null(0)

    half = parts.field("half")
    hour = pl.when(half.is_null()).then(part("hour")).otherwise(part("hour") % 12)
    hour += 12 * half.eq_missing("pm")
    ahead = pl.when(parts.field("sign") == "-").then(-1).otherwise(1)
    minutes = 60 * hour + part("minute") - ahead * (60 * part("hours") + part("minutes"))
    return 60 * minutes + part("second")
