"""Which column is what: by option, then by name, then by place."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from hushrec.data.reading.names import COUNT, INDEX, NAMES, NOT_A_VALUE, RATING, TITLE, plain
from hushrec.data.reading.table import Table, option, shown
from hushrec.data.reading.times import looks_like_time
from hushrec.data.scale import Kind
from hushrec.errors import InputError

Column = str | int
Chosen = Mapping[str, Column | None]

_TOTAL = r"(?i)^((grand |sub)?totals?|sum|summe|gesamt|totaal|average|mean)\b"


@dataclass(frozen=True)
class Columns:
    """Positions in a table. Only a person's own export has no `user`."""

    item: int
    user: int | None = None
    value: int | None = None
    time: int | None = None

    def describe(self, table: Table) -> str:
        roles = {at: role for role in NAMES if (at := getattr(self, role)) is not None}
        return table.describe(roles)

    def counts_by_name(self, table: Table) -> bool:
        return bool(
            table.header and self.value is not None and plain(table.header[self.value]) in COUNT
        )


def find_columns(table: Table, chosen: Chosen, kind: Kind | None, *, users: bool) -> Columns:
    """Give each role its column. Without `users`, only an option or a name makes a user column."""
    found = {role: position(table, role, at) for role, at in chosen.items() if at is not None}
    if len(set(found.values())) < len(found):
        raise table.error("two options name the same column; give each its own")
    for role, names in {
        **NAMES,
        "value": COUNT + RATING if kind == "plays" else NAMES["value"],
    }.items():
        if role not in found and (at := named(table, names, set(found.values()))) is not None:
            found[role] = at
    if not users and "item" not in found and (at := named(table, ["id", "name"])) is not None:
        found["item"] = at

    spare = [at for at in data_columns(table) if at not in found.values()]
    wanted = [role for role in ("user", "item")[not users :] if role not in found]
    if wanted:
        _check_order_is_usual(table, wanted, spare, found)
        found |= zip(wanted, spare, strict=False)
        spare = spare[len(wanted) :]
    if "value" not in found:
        found |= _value_and_time(table, spare, kind) | found
    elif "time" not in found and not table.header and spare and looks_like_time(table[spare[0]]):
        found["time"] = spare[0]
    return Columns(**found)


def named(table: Table, names: list[str], taken: set[int] | None = None) -> int | None:
    """The column with the earliest of `names`."""
    header = [plain(name) for name in table.header or ()]
    for name in names:
        places = [at for at, own in enumerate(header) if own == name and at not in (taken or ())]
        if any(not table[at].equals(table[places[0]]) for at in places[1:]):
            raise table.error(f"{table.labels(places)} share a name; rename one")
        if places:
            return places[0]
    return None


def data_columns(table: Table) -> list[int]:
    """The columns that are neither empty nor the row numbers that pandas and R write."""
    used = [at for at in range(table.cells.width) if table[at].null_count() < len(table)]
    if table.header:
        return [at for at in used if not INDEX.fullmatch(plain(table.header[at]))]
    # Without names, a gap must not shift the later columns into other roles.
    used = list(range(used[0], used[-1] + 1)) if used else []
    if len(used) > 3 and len(table) > 2 and not looks_like_time(table[used[3]]):
        numbers = _texts(table[used[0]]).cast(pl.Int64, strict=False)
        if numbers[0] in (0, 1) and numbers.diff()[1:].eq_missing(1).all():
            return used[1:]
    return used


def is_numeric(cells: pl.Series) -> bool:
    """Whether most cells are numbers; a few bad ones are then reported by line."""
    numbers = _texts(cells).drop_nulls().str.contains(r"^[-+−]?[\d.,][\d.,'’\s]*([eE][-+]?\d+)?$")
    return 2 * numbers.sum() >= len(numbers) > 0


def without_totals(table: Table, columns: Columns) -> Table:
    """Leave out rows such as "Total,,19.5", and a last row whose user is "Total"."""
    ids = [table[at] for at in (columns.user, columns.item) if at is not None]
    texts = table.cells.select(pl.col(pl.String))
    if not texts.width:
        return table
    labelled = pl.any_horizontal(pl.all().str.contains(_TOTAL))
    if len(ids) > 1 and (ids[0].has_nulls() or ids[1].has_nulls()):
        lacking = ids[0].is_null() | ids[1].is_null()
        return table.skip(lacking & texts.select(labelled).to_series(), "totals row")
    # An item may well be called "Total", so a person's own export keeps such a row.
    last = str(ids[0][-1]) if len(ids) > 1 and len(table) > 1 else ""
    if re.fullmatch(_TOTAL + ":?", last) and (ids[0] == last).sum() == 1:
        return table.skip(table.lines == table.lines[-1], "totals row")
    return table


def _texts(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.Series([""])
    return cells.head(1000).cast(pl.String)


def position(table: Table, role: str, column: Column) -> int:
    header, name = table.header or (), str(column)
    if isinstance(column, str):
        if header.count(name) == 1:
            return header.index(name)
        if plain(name) and (at := named(table, [plain(name)])) is not None:
            return at
    if name.isdecimal() and 1 <= int(name) <= table.cells.width:
        return int(name) - 1
    raise table.error(
        f"there is no column {shown(column)} for {option(f'{role}_column')}; "
        f"give the name or number of one of: {table.labels()}"
    )


def _unclear(table: Table, role: str, otherwise: str = "") -> InputError:
    return table.error(
        f"cannot tell which column holds the {role}, among: {table.labels()}; "
        f"name the column with {option(f'{role}_column')}{otherwise}"
    )


def _check_order_is_usual(
    table: Table, wanted: list[str], spare: list[int], found: dict[str, int]
) -> None:
    """Places are trusted only in a table shaped like: user, item, value, time."""
    rest = spare[len(wanted) + ("value" not in found) :]
    timed = bool(rest) and looks_like_time(table[rest[0]])
    usual = not rest or timed or (not table.header and len(rest) == 1)
    if len(spare) < len(wanted):
        raise _unclear(table, wanted[len(spare)], ". Each row needs a cell for it")
    first = table[spare[0]]
    if not timed and looks_like_time(first) and (rest or not is_numeric(first)):
        raise _unclear(table, wanted[0])
    if not table.header and rest and _texts(table[rest[0]]).is_in(["0", "5"]).all():
        raise _unclear(table, wanted[0], ". If 4,5 is one number, it needs quotes or a point")
    if not usual:
        raise _unclear(
            table, wanted[0], ". A grid of users by items needs one rating a row instead"
        )


def _value_and_time(table: Table, spare: list[int], kind: Kind | None) -> dict[str, int]:
    """The roles of the columns after the ids, when no name tells which holds the value."""
    times = [at for at in spare if looks_like_time(table[at])]
    others = [at for at in spare if at not in times]
    found = {"time": times[0]} if times else {}
    if table.header:
        others = [at for at in others if plain(table.header[at]) not in TITLE]
    elif others and is_numeric(table[others[0]]):
        # Without a header, numbers after the value are its time, however small.
        later = {"time": others[1]} if others[1:] and is_numeric(table[others[1]]) else {}
        return later | found | {"value": others[0]}
    misleading = table.header and others and NOT_A_VALUE.fullmatch(plain(table.header[others[0]]))
    if len(others) == 1 and is_numeric(table[others[0]]) and not misleading:
        return found | {"value": others[0]}
    if kind == "ratings":
        raise _unclear(table, "value", ". Ratings need one")
    if others and kind is None:
        raise _unclear(
            table, "value", f", or count each row as one play with {option('kind')} plays"
        )
    return found
