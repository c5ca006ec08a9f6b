"""Reading ratings, a catalogue, or one person's own export."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from hushrec.cores import spread
from hushrec.data.catalogue import Catalogue, Id, Ids, as_id
from hushrec.data.files import FilePath
from hushrec.data.ratings import Ratings
from hushrec.data.reading.catalogue import read_catalogue as read_catalogue
from hushrec.data.reading.columns import (
    Chosen,
    Column,
    data_columns,
    find_columns,
    is_numeric,
    named,
    without_totals,
)
from hushrec.data.reading.entries import merged, read_ids, sorted_ids
from hushrec.data.reading.names import NAMES
from hushrec.data.reading.sources import Source, open_table
from hushrec.data.reading.table import Table, counted, option, shown
from hushrec.data.reading.times import looks_like_time
from hushrec.data.reading.values import Values, choose_scale, read_values
from hushrec.data.scale import Kind, Scale, kind_of
from hushrec.errors import InputError

Titles = FilePath | Mapping[Any, str]


def read_ratings(
    source: Source,
    *,
    kind: Kind | None = None,
    scale: Scale | tuple[float, float] | None = None,
    user_column: Column | None = None,
    item_column: Column | None = None,
    value_column: Column | None = None,
    time_column: Column | None = None,
    encoding: str = "utf-8",
    titles: Titles | None = None,
    items: Source | Catalogue | None = None,
) -> Ratings:
    """Read ratings or plays from a file, a pandas or Polars frame, or a sparse matrix.

    Columns go by name, or by number from 1. What no option says is worked out from the data,
    and the result's `notes` tell how. `encoding` holds for the file of `titles` too.
    """
    chosen = _chosen(user_column, item_column, value_column, time_column)
    return _read([source], chosen, kind, scale, encoding, titles, items)[0]


def read_split(
    train: Source,
    test: Source,
    *,
    kind: Kind | None = None,
    scale: Scale | tuple[float, float] | None = None,
    user_column: Column | None = None,
    item_column: Column | None = None,
    value_column: Column | None = None,
    time_column: Column | None = None,
    encoding: str = "utf-8",
    titles: Titles | None = None,
    items: Source | Catalogue | None = None,
) -> tuple[Ratings, Ratings]:
    """Like `read_ratings`, for two sources that share one catalogue, kind and scale."""
    chosen = _chosen(user_column, item_column, value_column, time_column)
    first, second = _read([train, test], chosen, kind, scale, encoding, titles, items)
    return replace(first, notes=(*first.notes, *_overlap(first, second))), second


def read_profile(
    path: Source,
    *,
    scale: Scale | None,
    encoding: str = "utf-8",
    user: Id | None = None,
    user_column: Column | None = None,
    item_column: Column | None = None,
    value_column: Column | None = None,
    time_column: Column | None = None,
) -> dict[str, float]:
    """Read one person's values by item id: ratings on `scale` or, without one, plays.

    The file is their own export, or a table of many people from which `user` picks them.
    """
    chosen, kind = _chosen(user_column, item_column, value_column, time_column), kind_of(scale)
    table = open_table(path, encoding, 1 if scale is None else 2, chosen.values())
    users = item_column is None and _starts_with_users(table, user, kind)
    columns = find_columns(table, chosen, kind, users=users)
    table = without_totals(table, columns)
    if columns.user is not None:
        table = _rows_of(table, columns.user, user)
    values = read_values(_without_stored_zeros(table, scale), columns, kind)
    values.check(scale)
    ids, items = read_ids(values.table, columns.item, "item")
    own, _ = merged(values, np.zeros_like(items), items, (1, len(ids)), plays=scale is None)
    return dict(zip((ids[item] for item in own.items), own.values.tolist(), strict=True))


def _overlap(train: Ratings, test: Ratings) -> list[str]:
    """Measuring on training rows can be meant, as in the thesis, but must not go unnoticed."""
    known = train.profiles.take(train.users.positions(test.users))
    held, seen = (
        own.owners.astype(np.int64) * own.item_count + own.items for own in (test.profiles, known)
    )
    if not (shared := int(np.isin(held, seen, assume_unique=True).sum())):
        return []
    return [
        f"Warning: {shared:,} of the {len(test):,} test rows have a user and item that are also "
        "in the training rows. They are not held out: errors will look too small, and lists "
        "cannot find them."
    ]


def _chosen(*columns: Column | None) -> Chosen:
    return dict(zip(NAMES, columns, strict=True))


def _read(
    sources: list[Source],
    chosen: Chosen,
    kind: Kind | None,
    given: Scale | tuple[float, float] | None,
    encoding: str,
    titles: Titles | None,
    items: Source | Catalogue | None,
) -> list[Ratings]:
    kind, bounds = _checked_options(kind, given)
    parts = []
    for source in sources:
        table = _without_stored_zeros(open_table(source, encoding, 2, chosen.values()), bounds)
        columns = find_columns(table, chosen, kind, users=True)
        parts.append(read_values(without_totals(table, columns), columns, kind))
    scale, reason = choose_scale(parts, kind, given)
    for part in parts:
        if scale is not None and part.columns.value is None:
            raise part.table.error("there is no column of ratings, as the other source has")
        part.check(scale)

    read = [_ratings(part, scale, reason) for part in parts]
    ids = sorted_ids(pl.Series([item for ratings in read for item in ratings.catalogue]))
    catalogue = Catalogue(Ids(ids), _titles(titles, encoding))
    notes = []
    if titles is not None:
        notes = [f"Found titles for {len(catalogue.titles):,} of {counted(len(ids), 'item')}."]
    if items is not None:
        listed = items if isinstance(items, Catalogue) else read_catalogue(items, encoding=encoding)
        whole = listed.extended(catalogue)
        catalogue = whole.subset(whole.positions(sorted_ids(pl.Series(whole.ids))))
    return [replace(ratings.over(catalogue), notes=(*ratings.notes, *notes)) for ratings in read]


def _checked_options(
    kind: Kind | None, scale: Scale | tuple[float, float] | None
) -> tuple[Kind | None, Scale | None]:
    if kind not in (None, "ratings", "plays"):
        raise InputError(f"{option('kind')} is ratings or plays, not {kind!r}")
    if scale is None:
        return kind, None
    if kind == "plays":
        raise InputError(f"plays have no scale; leave out {option('scale')} or {option('kind')}")
    if isinstance(scale, Scale):
        return "ratings", scale
    try:
        low, high = map(float, scale)
    except (TypeError, ValueError):
        raise InputError(f"{option('scale')} is two numbers, low and high, not {scale!r}") from None
    return "ratings", Scale(low, high)


def _without_stored_zeros(table: Table, scale: Scale | None) -> Table:
    """In a sparse matrix 0 means "not rated", unless the given scale has it."""
    if table.shape is None or (scale is not None and scale.holds(0)):
        return table
    return table.skip(table[2].cast(pl.Float64) == 0, "stored zero")


def _ratings(values: Values, scale: Scale | None, reason: str) -> Ratings:
    table, columns = values.table, values.columns
    assert columns.user is not None
    (user_ids, people), (item_ids, items) = spread(
        lambda ids: read_ids(table, *ids), [(columns.user, "user"), (columns.item, "item")]
    )
    shape = (len(user_ids), len(item_ids))
    profiles, merges = merged(values, people, items, shape, plays=scale is None)
    if not len(profiles.values):
        raise table.error("every count is 0, so there is nothing to learn from")
    notes = (*table.notes, columns.describe(table), reason, *merges)
    return Ratings(Ids(user_ids), Catalogue(item_ids), profiles, scale, notes)


def _titles(titles: Titles | None, encoding: str) -> dict[str, str]:
    if titles is None:
        return {}
    if isinstance(titles, Mapping):
        return {as_id(item): str(title) for item, title in titles.items()}
    if found := read_catalogue(titles, encoding=encoding).titles:
        return found
    raise InputError(f"{titles} holds no titles; {option('titles')} needs ids and titles")


def _starts_with_users(table: Table, user: Id | None, kind: Kind) -> bool:
    """Whether a table whose names do not tell starts with users, as a full one does, or items."""
    if named(table, NAMES["user"]) is not None:
        return True
    if named(table, [*NAMES["item"], "id", "name"]) is not None:
        return False
    columns = [at for at in data_columns(table) if not looks_like_time(table[at]) or at == 0]
    if len(columns) != 2:
        return len(columns) > 2
    if kind == "ratings" or named(table, NAMES["value"]) is not None:
        return False
    first, _ = read_ids(table, columns[0], "user or item")
    if not is_numeric(table[columns[1]]) or (user is not None and as_id(user) in first):
        return True
    if len(first) < len(table):
        raise table.error(
            "the two columns may be user and item, or item and plays; "
            f"say which with {option('user_column')} or {option('item_column')}"
        )
    return False


def _rows_of(table: Table, column: int, user: Id | None) -> Table:
    ids, people = read_ids(table, column, "user")
    if user is None:
        if len(ids) > 1:
            raise table.error(f"there are {len(ids):,} users; pick one with {option('user')}")
        return table
    if as_id(user) not in ids:
        raise table.error(f"there is no user {shown(user)}; check {option('user')}")
    return table.keep(pl.Series(people == ids.index(as_id(user))))
