"""Times in their many spellings. They serve only to order two ratings of the same item."""

import polars as pl

_CLOCK = (
    r"t?(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d(?:\.\d+)?))?\s*(?<half>[ap]m)?"
    r"\s*(?:z|utc|gmt)?\s*(?:(?<sign>[+-])(?<hours>\d\d):?(?<minutes>\d\d)?)?"
)
_WEEKDAY = r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*"
# As epoch seconds this is 1979; as a play count it is out of anyone's reach.
_EARLIEST = 3e8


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
        return bool(cells.head(200).str.contains(r"^\d\d?:\d\d").all())
    return cells.dtype == pl.Time


def seconds(cells: pl.Series, day_first: bool) -> pl.Series:
    """Each time as a number that rises with it, or null if it cannot be read."""
    if cells.dtype in (pl.Date, pl.Datetime):
        return cells.dt.epoch("us")
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.repeat(None, len(cells), dtype=pl.Float64, eager=True)
    text = pl.col("text")
    number = text.str.replace(r"^(\d+),(\d+)$", "$1.$2").str.replace_all(r"[,'\s]", "")
    number = pl.when(~text.str.contains(r"^\d\d? \d\d? ")).then(number)
    number = number.cast(pl.Float64, strict=False).fill_nan(None)
    # Epochs come in seconds, or in milli-, micro- or nanoseconds.
    epoch = number / 1000 ** ((number.abs().log10() - 8) // 3).clip(0, 3)
    frame = pl.DataFrame({"text": cells.cast(pl.String).str.to_lowercase()})
    epochs = frame.select(epoch).to_series()
    if not epochs.has_nulls():
        return epochs
    dates = frame.select(_day(text.str.replace(_CLOCK, " "), day_first) + _clock(text))
    return epochs.fill_null(dates.to_series())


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
