"""Reading a catalogue: items with their titles, tags, dates and vectors."""

from collections.abc import Iterable
from typing import Unpack

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hushrec.data.catalogue import LONGEST_ID, Catalogue, Ids
from hushrec.data.profiles import Positions
from hushrec.data.reading.columns import (
    all_named,
    chosen_columns,
    data_columns,
    ending_in,
    is_date,
    is_numeric,
    named,
    sampled,
)
from hushrec.data.reading.ids import read_ids
from hushrec.data.reading.names import (
    ADDED,
    ITEM_ID,
    LISTS,
    MAKER,
    TAGS,
    TITLE,
    VECTOR,
    YEAR,
    is_id_of_a_party,
    plain,
)
from hushrec.data.reading.options import CatalogueOptions, Column, Source, check_names
from hushrec.data.reading.sources import open_table
from hushrec.data.reading.table import Table, distinct, shown
from hushrec.data.reading.times import read_times
from hushrec.data.tags import Tags

_ID = [*(name for name in ITEM_ID if name.endswith("id")), "id"]
_NO_TAG = ["", "(no genres listed)", "\\N"]


def read_catalogue(path: Source, **options: Unpack[CatalogueOptions]) -> Catalogue:
    """Read items in the file's order: one id a line, or a table with an id in each row.

    The table may give each item a title, tags, the time when it was added and a vector.
    """
    check_names(options, CatalogueOptions)
    return catalogue_and_notes(path, options)[0]


def catalogue_and_notes(
    source: Source, options: CatalogueOptions, likely: Column = None, encoding: str = "encoding"
) -> tuple[Catalogue, list[str]]:
    """`likely` is what the ratings call their items, and `encoding` names the option for that."""
    table = open_table(source, {**options, "likely_column": likely}, 1, encoding)
    found, tagging = _columns(table, options, [plain(likely)] if isinstance(likely, str) else [])
    ids, positions = read_ids(table, found["item"], "item")
    # Number the items by their first rows.
    firsts = np.sort(np.unique(positions, return_index=True)[1])
    items = np.argsort(positions[firsts])[positions]
    listed = Ids(ids.gather(positions[firsts]).to_list())

    timing = read_times(table, found.get("time"), options.get("day_first"))
    catalogue = Catalogue(
        listed,
        _titles(table, found["title"], found.get("year"), listed, items)
        if "title" in found
        else None,
        tags=_tags(table, tagging, items, len(listed)) if tagging else None,
        added=None if timing.times is None else timing.times[firsts],
        vectors=_vectors(table, found["vector"])[firsts] if "vector" in found else None,
    )
    roles = {at: role for role, at in found.items()} | dict.fromkeys(tagging, "list of tags")
    account = table.account(len(listed), len(table) - len(listed))
    return catalogue, [*table.notes, table.describe(roles), *timing.notes, account]


def _columns(
    table: Table, options: CatalogueOptions, likely: list[str]
) -> tuple[dict[str, int], list[int]]:
    """The column of each role, and those that hold tags."""
    found = chosen_columns(table, options, ("item", "title", "tags", "time"))
    taken = found.values()

    def find(role: str, columns: Iterable[int | None]) -> None:
        if (
            role not in found
            and (at := next((at for at in columns if at is not None), None)) is not None
        ):
            found[role] = at

    first = [at for at in data_columns(table, taken)[:1] if is_id_of_a_party(table.name(at))]
    # In "id, artist_id, title" the column without repeats holds the items.
    ids = sorted(
        all_named(table, _ID, taken), key=lambda at: sampled(table[at]).is_duplicated().any()
    )
    find("item", [named(table, likely, taken), *ids, *first, named(table, ITEM_ID, taken)])
    find("item", [ending_in(table, ITEM_ID, taken)])
    find("item", (at for at in data_columns(table, taken) if is_id_of_a_party(table.name(at))))
    find(
        "item", (at for at in data_columns(table, taken) if table.header and not is_date(table[at]))
    )
    find("item", [0])
    find("time", [named(table, ADDED, taken)])
    find("vector", (at for at in data_columns(table, taken) if _holds_vectors(table, at)))
    find("tags", [named(table, ["tags"], taken)])
    if "tags" in found:
        tagging = [] if (at := found.pop("tags")) is None else [at]
    elif table.header:
        tagging = [at for at in data_columns(table, taken) if plain(table.name(at)) in TAGS]
    else:
        tagging = [at for at in data_columns(table, taken) if _holds_bars(table[at])]
    spare = [at for at in data_columns(table, taken) if at not in tagging]
    find(
        "title",
        [named(table, TITLE, [*taken, *tagging]), ending_in(table, TITLE, [*taken, *tagging])],
    )
    # In "id, artist" the artists are the items.
    lone = [
        at
        for at in tagging
        if plain(table.name(at)) in MAKER and sampled(table[at]).is_unique().all()
    ]
    texts = [*all_named(table, ITEM_ID, [*taken, *tagging]), *spare, *lone]
    find("title", (at for at in texts if _holds_words(table[at])))
    find("year", [named(table, YEAR, taken) if "title" in found else None])
    return {role: at for role, at in found.items() if at is not None}, tagging


def _holds_vectors(table: Table, column: int) -> bool:
    kind = table[column].dtype
    listed = isinstance(kind, pl.List | pl.Array) and kind.inner.is_float()
    return listed or plain(table.name(column)) in VECTOR


def _holds_bars(cells: pl.Series) -> bool:
    return cells.dtype == pl.String and cells.head(1000).str.contains(r"\S\|\S").any()


def _holds_words(cells: pl.Series) -> bool:
    return cells.dtype == pl.String and not is_numeric(cells) and not is_date(cells)


def _titles(
    table: Table, column: int, year: int | None, ids: Ids, items: Positions
) -> dict[str, str]:
    """Each item's title. Items of one name are told apart by their years, if there are any."""
    title = pl.col("title")
    rows = pl.DataFrame({"item": items, "title": table.texts(column)}).with_row_index("row")
    rows = rows.drop_nulls().unique(["item", "title"], keep="first", maintain_order=True)
    for row, item, _ in rows.filter(~pl.col("item").is_first_distinct()).head(1).iter_rows():
        raise table.error(f"the item {shown(ids[item])} has a second title; list it once", row)
    for row in rows.filter(title.str.len_chars() > LONGEST_ID)["row"].head(1):
        raise table.error(f"the title has over {LONGEST_ID:,} characters; shorten it", row)
    if year is not None:
        dated = title + " (" + pl.lit(table.texts(year).gather(rows["row"])) + ")"
        rows = rows.with_columns(pl.coalesce(pl.when(title.is_duplicated()).then(dated), title))
    return dict(zip(map(ids.ids.__getitem__, rows["item"]), rows["title"].to_list(), strict=True))


def _tags(table: Table, columns: list[int], items: Positions, count: int) -> Tags:
    parts = [pl.DataFrame({"item": items, "tag": _lists(table, at)}) for at in columns]
    pairs = pl.concat(parts).explode("tag").drop_nulls()
    pairs = pairs.with_columns(pl.col("tag").str.strip_chars()).filter(
        ~pl.col("tag").is_in(_NO_TAG)
    )
    names, codes = distinct(pairs["tag"])
    return Tags.from_entries(
        pairs["item"].to_numpy(),
        codes,
        names.str.normalize("NFC").str.replace_all("\xa0", " "),
        count,
    )


def _lists(table: Table, column: int) -> pl.Series:
    """The tags in each cell of a column."""
    cells = table[column]
    if isinstance(cells.dtype, pl.List | pl.Array) and not cells.dtype.inner.is_nested():
        return cells.cast(pl.List(pl.String))
    cells, name = table.texts(column), table.header[column] if table.header else "tags"
    if cells.str.contains(r"(?s)^\[.*\]$").all():  # as JSON and Python write lists
        quoted = cells.str.extract_all(r'"[^"]*"|\'[^\']*\'|\d+')
        return quoted.list.eval(pl.element().str.strip_chars("\"'"))
    # A comma separates "Dramas, Comedies", but not the brand "Smith, Jones & Co".
    marks = " " if name.endswith("_seq") else "|;," if plain(name) in LISTS else "|"
    used = (mark for mark in marks if cells.str.contains(mark, literal=True).any())
    return cells.str.split(next(used, "|"))


def _vectors(table: Table, column: int) -> NDArray[np.float32]:
    """One row of numbers for each row of the table; zeros where it has none."""
    cells = table[column]
    if cells.dtype == pl.String:
        numbers = pl.element().cast(pl.Float32, strict=False)
        cells = cells.str.extract_all(r"[^\s,;|\[\]]+").list.eval(numbers)
    if not isinstance(cells.dtype, pl.List | pl.Array) or not cells.dtype.inner.is_numeric():
        raise table.error(f"{table.label(column)} must hold lists of numbers; use Parquet")
    cells = cells.cast(pl.List(pl.Float32))
    lengths = cells.list.len().fill_null(0).to_numpy()
    width, given = int(lengths.max()), lengths > 0
    if (short := given & (lengths < width)).any():
        raise table.error(f"this vector lacks the {width} values of others", int(short.argmax()))
    table.check_size(4 * width * len(cells))
    vectors = np.zeros((len(cells), width), np.float32)
    if width:
        vectors[given] = cells.filter(given).list.to_array(width).to_numpy()
    if (faulty := ~np.isfinite(vectors).all(axis=1)).any():
        raise table.error("this vector is not all finite numbers; mend it", int(faulty.argmax()))
    return vectors
