"""From a table's rows to one value for each user and item."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hushrec.data.profiles import Positions, Profiles
from hushrec.data.reading.table import Table, counted, distinct, option, shown
from hushrec.data.reading.times import read_times, readings, with_clock
from hushrec.data.reading.values import Values

# Cells that other software has already ruined, and what to do about each.
_RUINED = {
    r"^\d([.,]\d+)?E\+\d\d$": "was rounded by a spreadsheet; export the column as text",
    r"^#(N/A|NAME\?|(REF|VALUE|NUM|NULL|DIV/0)!)$": "is an error cell; mend or remove the row",
    r"\n.*[,;|\t\x1f].*[,;|\t\x1f]": "runs over several rows; close its quotation mark",
    r"^$": "is empty; fill it in or remove the row",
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


def read_ids(table: Table, column: int, role: str) -> tuple[list[str], Positions]:
    """The different ids in their fixed order, and each row's position among them."""
    if table.shape:
        return [str(at) for at in range(table.shape[column])], table[column].to_numpy()
    spellings, codes = distinct(_id_cells(table, column, role))
    ids = _tidy(spellings, table)
    faults = {problem: ids.str.contains(pattern) for pattern, problem in _RUINED.items()}
    # "NA" may be a band, but not among ids that are numbers otherwise.
    marked = ids.str.contains(_MISSING)
    if (marked | ids.str.contains(r"^[0-9.]+$")).all() and len(ids) > 3:
        faults["marks a missing id; fill it in or remove the row"] = marked
    for problem, faulty in faults.items():
        if faulty.any():
            row = int(faulty.to_numpy()[codes].argmax())
            raise table.error(f"the {role} {shown(ids[int(codes[row])])} {problem}", row)
    ordered = sorted_ids(ids)
    positions = ids.replace_strict(ordered, np.arange(len(ordered), dtype=np.int32))
    return ordered.to_list(), positions.to_numpy()[codes]


def _tidy(ids: pl.Series, table: Table) -> pl.Series:
    """Undo what saving did to ids: split accents, no-break spaces, and 7 written as 7.0."""
    ids = ids.str.normalize("NFC")
    if table.unit == "line":
        ids = ids.str.replace_all("\xa0", " ").str.strip_chars()
    if table.localised and ids.str.contains(r"^[0-9]+\.0$").all():
        return ids.str.strip_suffix(".0")
    return ids


def sorted_ids(ids: pl.Series) -> pl.Series:
    """Each id once: numbers by size, then text by code point. The order of rows plays no part."""
    text = pl.col("id")
    digits = pl.when(text.str.contains("^[0-9]+$")).then(text.str.len_bytes())
    return ids.unique().to_frame("id").sort(digits, text, nulls_last=True).to_series()


def merged(
    values: Values, people: Positions, items: Positions, shape: tuple[int, int], *, plays: bool
) -> tuple[Profiles, list[str]]:
    """Plays of the same pair add up, and its latest rating wins. Notes say what was merged."""
    pairs, rows = _sorted_pairs(people, items, shape)
    first = np.concatenate([[True], pairs[1:] != pairs[:-1]])
    times, notes = read_times(values.table, values.columns.time, values.day_first)
    numbers, times = values.numbers[rows], None if times is None else times[rows]
    if repeats := len(first) - int(first.sum()):
        if plays:
            numbers, rule = np.add.reduceat(numbers, np.flatnonzero(first)), "their plays add up"
        else:
            shared = ~(first & np.append(first[1:], True))
            numbers[first & shared] = _latest(values, pairs[shared], rows[shared])
            timed = values.columns.time is not None
            numbers, rule = numbers[first], f"the {'latest by time' if timed else 'last'} wins"
        pairs = pairs[first]
        times = None if times is None else np.fmax.reduceat(times, np.flatnonzero(first))
        notes.append(f"Merged {counted(repeats, 'row')} repeating a user and item: {rule}.")
    starts = np.searchsorted(pairs, np.arange(shape[0] + 1) * shape[1])
    pairs %= shape[1]
    profiles = Profiles(starts, pairs.astype(np.int32), numbers, shape[1], times)
    if plays and (zeros := int((numbers == 0).sum())):
        profiles = profiles.keep(numbers > 0)
        notes.append(f"Left out {counted(zeros, 'pair')} with zero plays.")
    return profiles, notes


def _sorted_pairs(
    people: Positions, items: Positions, shape: tuple[int, int]
) -> tuple[Positions, Positions]:
    """Each row's user and item as one number, in rising order, and the row that it came from."""
    pairs = np.multiply(people, shape[1], dtype=np.int64)
    pairs += items
    bits = len(pairs).bit_length()
    if (shape[0] * shape[1]).bit_length() + bits > 63:
        order = np.argsort(pairs)
        return pairs[order], order
    # With the row in the low bits a plain sort will do, and that is far faster than an argsort.
    rows = np.arange(len(pairs), dtype=np.int32)
    pairs <<= bits
    pairs |= rows
    pairs.sort()
    np.bitwise_and(pairs, (1 << bits) - 1, out=rows, casting="unsafe")
    pairs >>= bits
    return pairs, rows


def _latest(values: Values, pairs: Positions, rows: Positions) -> NDArray[np.float64]:
    """The winning rating of each repeated pair, in the order of the pairs."""
    table, column = values.table, values.columns.time
    rivals = pl.DataFrame({"pair": pairs, "row": rows, "value": values.numbers[rows]})

    def winners(times: pl.Series | None) -> pl.DataFrame:
        ordered = rivals.with_columns(time=times).sort("pair", "time", "row")
        return ordered.filter(pl.col("pair").is_last_distinct())

    disputed = rivals.select(pl.col("value").n_unique().over("pair") > 1).to_series()
    if column is None or not disputed.any() or table[column].is_null().all():
        return winners(None)["value"].to_numpy()

    cells = with_clock(table, column)
    times = [each.gather(rows) for each in readings(cells, values.day_first)]

    def refuse(suspects: pl.Series, problem: str) -> None:
        if len(suspects):
            row = int(suspects.sort()[0])
            time = "an empty time" if cells[row] is None else f"the time {shown(cells[row])}"
            raise table.error(
                f"{time} must decide between two ratings of one item, but {problem}; "
                "write times like 2024-03-25 14:30, or remove the older rating",
                row,
            )

    refuse(rivals["row"].filter(disputed & times[0].is_null()), "cannot be read")
    outcomes = [winners(each) for each in times]
    differing = outcomes[0]["value"] != outcomes[-1]["value"]
    refuse(outcomes[0]["row"].filter(differing), "may start with the day or the month")
    return outcomes[0]["value"].to_numpy()
