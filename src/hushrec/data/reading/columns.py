"""Looking at one column at a time: its name, and what its cells hold."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

import polars as pl

from hushrec.data.reading.names import INDEX, endings, plain
from hushrec.data.reading.table import Table, option, shown
from hushrec.data.reading.times import looks_like_time

Found = dict[str, int | None]
"""The column of each role that is settled; None where there is known to be none."""


def chosen_columns(table: Table, options: Mapping[str, object], roles: Sequence[str]) -> Found:
    """The columns that options such as `user_column` name."""
    given = {role: options.get(f"{role}_column") for role in roles}
    found = {role: _position(table, role, at) for role, at in given.items() if at is not None}
    places = [at for at in found.values() if at is not None]
    if len(set(places)) < len(places):
        raise table.error("two options name the same column; give each its own")
    return found


def _position(table: Table, role: str, column: object) -> int | None:
    header, name = table.header or (), str(column)
    if isinstance(column, str):
        if header.count(name) == 1:
            return header.index(name)
        if plain(name) and (at := named(table, [plain(name)])) is not None:
            return at
    if name.isdecimal() and 1 <= int(name) <= table.cells.width:
        return int(name) - 1
    if name.casefold() == "none" and role not in ("user", "item"):
        return None
    raise table.error(
        f"there is no column {shown(column)} for {option(f'{role}_column')}; "
        f"give the name or number of one of: {table.labels()}"
    )


def all_named(
    table: Table, names: Sequence[str], taken: Collection[int | None] = ()
) -> Iterator[int]:
    """The columns that have one of `names`, in the order of those."""
    header: dict[str, list[int]] = {}
    for at, name in enumerate(table.header or ()):
        if at not in taken:
            header.setdefault(plain(name), []).append(at)
    for places in (header[name] for name in names if name in header):
        if any(not table[at].equals(table[places[0]]) for at in places[1:]):
            raise table.error(f"{table.labels(places)} share a name; rename one")
        yield places[0]


def named(table: Table, names: Sequence[str], taken: Collection[int | None] = ()) -> int | None:
    """The column with the earliest of `names`."""
    return next(all_named(table, names, taken), None)


def ending_in(table: Table, names: Sequence[str], taken: Collection[int | None]) -> int | None:
    """Like `named`, for longer names such as "Lineitem sku"."""
    header = [() if at in taken else endings(name) for at, name in enumerate(table.header or ())]
    for name in filter(re.compile(r"(id|name|title|sku|isbn|asin|mail)$").search, names):
        if places := [at for at, own in enumerate(header) if name in own]:
            return places[0] if len(places) == 1 else None
    return None


def data_columns(table: Table, taken: Collection[int | None] = ()) -> list[int]:
    """The columns that are neither empty nor the row numbers that pandas and R write."""
    used = [at for at in range(table.cells.width) if table[at].null_count() < len(table)]
    if table.header:
        used = [at for at in used if not INDEX.fullmatch(plain(table.header[at]))]
    elif used:
        # Without names, a gap must not shift the later columns into other roles.
        used = list(range(used[0], used[-1] + 1))
        if len(used) > 3 and len(table) > 2:
            numbers = sampled(table[used[0]]).cast(pl.Int64, strict=False)
            counting = numbers[0] in (0, 1) and numbers.diff()[1:].eq_missing(1).all()
            if counting and not any(looks_like_time(table[used[at]]) for at in (1, 3)):
                used = used[1:]
    return [at for at in used if at not in taken]


def sampled(cells: pl.Series) -> pl.Series:
    """The first cells, as text."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.Series([""])
    return cells.head(1000).cast(pl.String)


def is_numeric(cells: pl.Series) -> bool:
    """Whether most cells are numbers; a few bad ones are then reported by line."""
    numbers = sampled(cells).drop_nulls().str.contains(r"^[-+−]?[\d.,][\d.,'’\s]*([eE][-+]?\d+)?$")
    return 2 * numbers.sum() >= len(numbers) > 0


def is_constant(cells: pl.Series) -> bool:
    return len(cells) > 1 and sampled(cells).n_unique() == 1 and cells.n_unique() == 1


def is_date(cells: pl.Series) -> bool:
    """Times that cannot be mistaken for numbers."""
    texts = sampled(cells).head(20)
    spelled = texts.str.contains(r"\d[^\d]+\d+[^\d]+\d|[A-Za-z]{3}.* \d").any()
    return (
        spelled and not texts.str.contains(r"^\d+([ ,.']\d{3})+$").any() and looks_like_time(cells)
    )


def lies_within(cells: pl.Series, low: float, high: float) -> bool:
    numbers = sampled(cells).drop_nulls().cast(pl.Float64, strict=False)
    return len(numbers) > 0 and numbers.is_between(low, high).fill_null(False).all()
