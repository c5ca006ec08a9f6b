"""Reading many people's ratings or plays, merged or event by event."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np
import polars as pl

from hushrec.cores import spread
from hushrec.data.catalogue import Catalogue, Ids, as_id
from hushrec.data.events import Events
from hushrec.data.profiles import Positions
from hushrec.data.ratings import Ratings
from hushrec.data.reading.catalogue import catalogue_and_notes
from hushrec.data.reading.ids import read_ids, sorted_ids
from hushrec.data.reading.merging import merged_rows
from hushrec.data.reading.options import CatalogueOptions, RatingsOptions, Source, check_names
from hushrec.data.reading.roles import find_columns
from hushrec.data.reading.rows import read_rows
from hushrec.data.reading.scales import choose_scale, kind_and_bounds
from hushrec.data.reading.sources import open_table
from hushrec.data.reading.table import counted, option, shown
from hushrec.data.reading.times import required_times
from hushrec.data.reading.values import Values
from hushrec.data.scale import Scale
from hushrec.errors import InputError


def read_ratings(source: Source, **options: Unpack[RatingsOptions]) -> Ratings:
    """Read ratings or plays from a file, a pandas or Polars frame, or a sparse matrix.

    Columns go by name, or by number from 1. What no option says is worked out from the data,
    and the result's `notes` tell how.
    """
    return _read([source], options)[0].ratings(options)


def read_split(
    train: Source, test: Source, **options: Unpack[RatingsOptions]
) -> tuple[Ratings, Ratings]:
    """Like `read_ratings`, for two sources that share one catalogue, kind and scale."""
    first, second = (rows.ratings(options) for rows in _read([train, test], options))
    return replace(first, notes=(*first.notes, *_overlap(first, second))), second


def read_events(source: Source, **options: Unpack[RatingsOptions]) -> Events:
    """Like `read_ratings`, but each row stays an event of its own, and needs a time."""
    return _read([source], options)[0].events(options)


@dataclass(frozen=True, eq=False)
class _Rows:
    values: Values
    users: Ids
    people: Positions
    catalogue: Catalogue
    items: Positions
    scale: Scale | None
    last_notes: list[str]

    def ratings(self, options: RatingsOptions) -> Ratings:
        shape, plays = (len(self.users), len(self.catalogue)), self.scale is None
        profiles, notes = merged_rows(
            self.values, self.people, self.items, shape, plays, options.get("day_first")
        )
        if not len(profiles.values):
            raise self.values.table.error("every count is 0, so there is nothing to learn from")
        return Ratings(self.users, self.catalogue, profiles, self.scale, (*notes, *self.last_notes))

    def events(self, options: RatingsOptions) -> Events:
        table, numbers = self.values.table, self.values.numbers
        times = required_times(table, self.values.columns.time, options.get("day_first"))
        order = np.argsort(times, kind="stable")
        if self.scale is None:
            order = order[numbers[order] != 0]
            table = table.skip(pl.Series(numbers == 0), "row with zero plays")
        if not len(order):
            raise table.error("every count is 0, so there is nothing to learn from")
        rows = (self.people[order], self.items[order], numbers[order], times[order])
        notes = (*table.notes, table.account(), *self.last_notes)
        return Events(self.users, self.catalogue, *rows, self.scale, notes)


def _read(sources: list[Source], options: RatingsOptions) -> list[_Rows]:
    check_names(options, RatingsOptions)
    parts, scale = _values(sources, options)
    ids = [_ids(part) for part in parts]
    catalogue, notes = _catalogue(sorted_ids(pl.concat(own[1][0] for own in ids)), options)
    read = []
    for part, ((users, people), (rated, items)) in zip(parts, ids, strict=True):
        if len(rated) < len(catalogue):
            items = catalogue.positions(rated.to_list())[items]
        read.append(_Rows(part, Ids(users.to_list()), people, catalogue, items, scale, notes))
    return read


def _values(sources: list[Source], options: RatingsOptions) -> tuple[list[Values], Scale | None]:
    kind, bounds = kind_and_bounds(options)
    parts: list[Values] = []
    for source in sources:
        if parts and options.get("test_encoding"):
            options = {**options, "encoding": options["test_encoding"]}
        table = open_table(source, options, 2).without_stored_zeros(bounds)
        # A few test rows may not show what their columns are, as the training rows do.
        first = parts[0].table if parts else None
        if first and (first.header, first.cells.width) == (table.header, table.cells.width):
            columns = parts[0].columns
        else:
            columns = find_columns(table, options, kind, users=True)
        parts.append(
            read_rows(table.noting(table.describe(columns.roles())), columns, options, kind)
        )
    return choose_scale(parts, kind, options.get("scale"))


def _ids(values: Values) -> list[tuple[pl.Series, Positions]]:
    assert values.columns.user is not None
    roles = [(values.columns.user, "user"), (values.columns.item, "item")]
    return list(spread(lambda role: read_ids(values.table, *role), roles))


def _catalogue(rated: pl.Series, options: RatingsOptions) -> tuple[Catalogue, list[str]]:
    """The rated items and those of `items`, with what `items` and `titles` say of them."""
    catalogue = Catalogue(Ids(rated.to_list()))
    notes: list[str] = []
    if (source := options.get("items")) is not None:
        listed, notes = (source, []) if isinstance(source, Catalogue) else _listed(source, options)
        known = int((listed.positions(catalogue) >= 0).sum())
        if not known:
            raise InputError(
                f"the catalogue of {option('items')} has none of the rated items, such as "
                f"{shown(catalogue[0])}; check the file, or name its ids with {option('id_column')}"
            )
        notes.append(
            f"The catalogue lists {known:,} of the {counted(len(rated), 'rated item')} and "
            f"{len(listed) - known:,} more, with {counted(len(listed.tag_names), 'tag')}."
        )
        whole = listed.extended(catalogue)
        catalogue = whole.subset(whole.positions(sorted_ids(pl.Series(whole.ids)).to_list()))
    if (source := options.get("titles")) is not None:
        if isinstance(source, Mapping):
            titles = {as_id(item): str(title) for item, title in source.items()}
        elif not (titles := _listed(source, options)[0].titles):
            raise InputError(f"{source} holds no titles; {option('titles')} needs ids and titles")
        catalogue = catalogue.extended(Catalogue(catalogue, titles))
        notes.append(
            f"Found titles for {len(catalogue.titles):,} of {counted(len(catalogue), 'item')}."
        )
    return catalogue, notes


def _listed(source: Source, options: RatingsOptions) -> tuple[Catalogue, list[str]]:
    own: CatalogueOptions = {
        "encoding": options.get("items_encoding") or options.get("encoding"),
        "day_first": options.get("day_first"),
        "item_column": options.get("id_column"),
        "title_column": options.get("title_column"),
        "tags_column": options.get("tags_column"),
    }
    catalogue, notes = catalogue_and_notes(
        source, own, options.get("item_column"), "items_encoding"
    )
    return catalogue, [f"In the catalogue: {' '.join(notes)}"]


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
