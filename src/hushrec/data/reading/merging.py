"""From a table's rows to one value for each user and item."""

from dataclasses import replace

import numpy as np
import polars as pl

from hushrec.data.events import merged
from hushrec.data.profiles import Positions, Profiles
from hushrec.data.reading.table import counted, shown
from hushrec.data.reading.times import DATE_ORDER, Timing, read_times
from hushrec.data.reading.values import Values
from hushrec.errors import InputError


def merged_rows(
    values: Values,
    people: Positions,
    items: Positions,
    shape: tuple[int, int],
    plays: bool,
    day_first: bool | None,
) -> tuple[Profiles, list[str]]:
    """Plays of the same pair add up, and its latest rating wins. The notes account for all."""
    table, numbers = values.table, values.numbers
    timing, notes = read_times(table, values.columns.time, day_first), list(table.notes)
    times = timing.times
    if values.signed and (returns := numbers < 0).any():
        notes.append(f"Took {counted(int(returns.sum()), 'return')} off the same user and item.")
        times = None if times is None else np.where(returns, np.nan, times)
    profiles = merged(people, items, numbers, times, shape, plays=plays)

    if repeats := len(numbers) - len(profiles.values):
        if not plays and timing.is_unclear:
            profiles = replace(profiles, values=_undisputed(values, people, items, shape, timing))
        timed = "the latest by time wins" if timing.readings else "the last wins"
        rule = "their plays add up" if plays else timed
        notes.append(f"Merged {counted(repeats, 'row')} repeating a user and item: {rule}.")
    if plays and (zeros := int((profiles.values <= 0).sum())):
        profiles = profiles.keep(profiles.values > 0)
        notes.append(f"Left out {counted(zeros, 'pair')} with zero plays.")
        table = table.passing(zeros, "row with no plays in all")
    return profiles, [*notes, *timing.notes, table.account(len(profiles.values), repeats)]


def _undisputed(
    values: Values, people: Positions, items: Positions, shape: tuple[int, int], timing: Timing
) -> np.ndarray:
    """The winning ratings, where times are missing or unclear but never have to decide."""

    def refusal(rows: np.ndarray, problem: str) -> InputError:
        cell = timing.cells[row := int(rows.argmax())]
        time = "an empty time" if cell is None else f"the time {shown(cell)}"
        return values.table.error(
            f"{time} must decide between two ratings of one item, but {problem}; "
            "write times like 2024-03-25 14:30, or remove the older rating",
            row,
        )

    rows = pl.DataFrame({"user": people, "item": items, "value": values.numbers})
    disputed = rows.select(pl.col("value").n_unique().over("user", "item") > 1).to_series()
    if (unread := disputed.to_numpy() & np.isnan(timing.readings[0])).any():
        raise refusal(unread, "cannot be read")
    first, *others = (
        merged(people, items, values.numbers, times, shape, plays=False)
        for times in timing.readings
    )
    for at in np.flatnonzero(first.values != (others or [first])[0].values)[:1]:
        pair = (people == first.owners[at]) & (items == first.items[at])
        raise refusal(pair, f"may start with the day or the month, which {DATE_ORDER} tells")
    return first.values
