"""Reading one person's own export, and finding its items in the catalogue."""

from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np
import polars as pl

from hushrec.data.catalogue import Catalogue, Id, as_id
from hushrec.data.reading import names
from hushrec.data.reading.columns import data_columns, ending_in, is_date, is_numeric, named
from hushrec.data.reading.ids import read_ids
from hushrec.data.reading.matching import detail_columns, matched_items
from hushrec.data.reading.merging import merged_rows
from hushrec.data.reading.options import RowOptions, Source, check_names
from hushrec.data.reading.roles import find_columns
from hushrec.data.reading.rows import read_rows, without_unrated
from hushrec.data.reading.sources import open_table
from hushrec.data.reading.table import Table, distinct, option, shown
from hushrec.data.reading.times import looks_like_time
from hushrec.data.scale import Kind, Scale, kind_of
from hushrec.errors import InputError


@dataclass(frozen=True)
class Export:
    """One person's values and their times, by item id.

    `notes` tell how they were read, and `matches` how many rows the catalogue has.
    """

    ratings: dict[str, float]
    times: dict[str, float]
    notes: tuple[str, ...]
    matches: str


def read_profile(
    path: Source, *, scale: Scale | None, user: Id | None = None, **options: Unpack[RowOptions]
) -> dict[str, float]:
    """Read one person's values, under the ids or titles that the file gives the items."""
    return read_export(path, None, scale=scale, user=user, **options).ratings


def read_export(
    path: Source,
    catalogue: Catalogue | None,
    *,
    scale: Scale | None,
    file_scale: Scale | None = None,
    user: Id | None = None,
    **options: Unpack[RowOptions],
) -> Export:
    """Read one person's ratings on `scale` or, without one, plays, by the catalogue's ids.

    The file is their own export, or a table of many people from which `user` picks them.
    Ratings on a different `file_scale` are converted.
    """
    check_names(options, RowOptions)
    if file_scale and not scale:
        raise InputError(f"plays have no scale; leave out {option('scale')}")
    kind, own_scale = kind_of(scale), file_scale or scale
    table = open_table(path, options, 1 if scale is None else 2).without_stored_zeros(own_scale)
    chosen = options.get("item_column") is not None
    users = not chosen and _starts_with_users(table, user, kind)
    columns = find_columns(table, options, kind, users=users)
    table = table.noting(table.describe(columns.roles() | detail_columns(table, columns)))
    if own_scale is not None:
        name = table.name(columns.value)
        spent = names.is_duration(name) or names.is_count_of_uses(name)
        if spent and columns.value is not None and options.get("value_column") is None:
            raise table.error(
                f"{table.label(columns.value)} holds plays, not ratings from {own_scale}; "
                f"use an export of ratings, or name their column with {option('value_column')}"
            )
        # An export also lists what is only planned or seen.
        table = without_unrated(table, columns.value, ["", 0] if own_scale.low > 0 else "")
    values = read_rows(table, columns, options, kind)
    if columns.user is not None:
        values = values.skip(_of_others(values.table, columns.user, user), "row of another user")
    values.check(own_scale)
    if scale and file_scale:
        shares = (values.numbers - file_scale.low) / file_scale.span
        values = replace(values, numbers=scale.clamp(scale.low + shares * scale.span))

    items, matches = matched_items(values.table, columns, catalogue, chosen)
    values = values.skip(items.is_null(), "row with no match")
    if not len(values.table):
        raise values.table.error(f"{matches} Check the file and {option('item_column')}")
    ids, positions = distinct(items.drop_nulls())
    shape, day_first = (1, len(ids)), options.get("day_first")
    own, notes = merged_rows(
        values, np.zeros_like(positions), positions, shape, not scale, day_first
    )
    keys = ids.gather(own.items).to_list()
    times = zip(keys, () if own.times is None else own.times.tolist(), strict=False)
    return Export(
        dict(zip(keys, own.values.tolist(), strict=True)),
        {item: time for item, time in times if not np.isnan(time)},
        tuple(notes),
        matches,
    )


def _starts_with_users(table: Table, user: Id | None, kind: Kind) -> bool:
    """Whether a table whose names do not tell starts with users, as a full one does, or items."""
    if named(table, names.USER) is not None:
        return True
    titled = ending_in(table, names.ITEM_ID + names.ITEM_TITLE, ())
    if named(table, [*names.ITEM_ID, *names.TITLE, "id"]) is not None or titled is not None:
        return False
    first, *others = data_columns(table) or [0]
    columns = [first] * (not is_date(table[first]))
    columns += [at for at in others if not looks_like_time(table[at])]
    if len(columns) != 2:
        return len(columns) > 2
    name = table.name(columns[1])
    if (
        kind == "ratings"
        or named(table, names.RATING) is not None
        or names.is_count(name)
        or names.is_duration(name)
    ):
        return False
    ids, _ = read_ids(table, columns[0], "user or item")
    if not is_numeric(table[columns[1]]) or (user is not None and as_id(user) in ids):
        return True
    if len(ids) < len(table):
        raise table.error(
            "the two columns may be user and item, or item and plays; "
            f"say which with {option('user_column')} or {option('item_column')}"
        )
    return False


def _of_others(table: Table, column: int, user: Id | None) -> pl.Series:
    ids, people = read_ids(table, column, "user")
    if user is None and len(ids) > 1:
        raise table.error(f"there are {len(ids):,} users; pick one with {option('user')}")
    if (own := 0 if user is None else ids.index_of(as_id(user))) is None:
        raise table.error(f"there is no user {shown(user)}; check {option('user')}")
    return pl.Series(people != own)
