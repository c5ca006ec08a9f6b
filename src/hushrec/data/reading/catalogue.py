"""Reading a catalogue: items with their titles, tags, dates and vectors."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hushrec.data.catalogue import LONGEST_ID, Catalogue, Ids
from hushrec.data.profiles import Positions
from hushrec.data.reading.columns import Column, data_columns, is_numeric, named, position
from hushrec.data.reading.entries import read_ids
from hushrec.data.reading.names import ADDED, ITEM_ID, LISTS, TAGS, TITLE, VECTOR, plain
from hushrec.data.reading.sources import Source, open_table
from hushrec.data.reading.table import Table, counted, distinct, shown
from hushrec.data.reading.times import looks_like_time, read_times
from hushrec.data.tags import Tags

_ID = [*(name for name in ITEM_ID if name.endswith("id")), "id", *ITEM_ID]
_NO_TAG = ["", "(no genres listed)", "\\N"]


def read_catalogue(
    path: Source,
    *,
    encoding: str = "utf-8",
    item_column: Column | None = None,
    title_column: Column | None = None,
    tags_column: Column | None = None,
    time_column: Column | None = None,
    day_first: bool | None = None,
) -> Catalogue:
    """Read items in the file's order: one id a line, or a table with an id in each row.

    The table may give each item a title, tags, the time when it was added and a vector.
    """
    chosen = {"item": item_column, "title": title_column, "tags": tags_column, "time": time_column}
    return catalogue_and_notes(path, encoding, chosen, day_first)[0]


def catalogue_and_notes(
    source: Source, encoding: str, chosen: dict[str, Column | None], day_first: bool | None
) -> tuple[Catalogue, list[str]]:
    table = open_table(source, encoding, 1, chosen.values())
    found, tagging = _columns(table, chosen)
    ids, positions = read_ids(table, found["item"], "item")
    # Number the items by their first rows.
    firsts = np.sort(np.unique(positions, return_index=True)[1])
    items = np.argsort(positions[firsts])[positions]
    listed = Ids(pl.Series(ids).gather(positions[firsts]).to_list())

    added, notes = read_times(table, found.get("time"), day_first)
    catalogue = Catalogue(
        listed,
        _titles(table, found["title"], listed, items) if "title" in found else None,
        tags=_tags(table, tagging, items, len(listed)) if tagging else None,
        added=None if added is None else added[firsts],
        vectors=_vectors(table, found["vector"])[firsts] if "vector" in found else None,
    )
    roles = {at: role for role, at in found.items()} | dict.fromkeys(tagging, "tag")
    if repeats := len(table) - len(listed):
        notes.append(f"Merged {counted(repeats, 'row')} repeating an item.")
    return catalogue, [*table.notes, table.describe(roles), *notes]


def _columns(table: Table, chosen: dict[str, Column | None]) -> tuple[dict[str, int], list[int]]:
    """The column of each role, and those that hold tags."""
    found = {role: position(table, role, at) for role, at in chosen.items() if at is not None}

    def spare() -> list[int]:
        return [at for at in data_columns(table) if at not in found.values()]

    def find(role: str, column: int | None) -> None:
        if column is not None:
            found.setdefault(role, column)

    find("item", named(table, _ID, {*found.values()}))
    find("item", next(iter(spare()), 0) if table.header else 0)
    find("time", named(table, ADDED, {*found.values()}))
    find("vector", named(table, VECTOR, {*found.values()}))
    find("vector", next((at for at in spare() if _holds_vectors(table[at])), None))
    find("tags", named(table, ["tags"], {*found.values()}))
    if "tags" in found:
        tagging = [found["tags"]]
    elif table.header:
        tagging = [at for at in spare() if plain(table.header[at]) in TAGS]
    else:
        tagging = [at for at in spare()[1:] if _holds_bars(table[at])]
    find("title", named(table, TITLE, {*found.values(), *tagging}))
    texts = (at for at in spare() if at not in tagging and _holds_words(table[at]))
    find("title", next(texts, None))
    found.pop("tags", None)
    return found, tagging


def _holds_vectors(cells: pl.Series) -> bool:
    return isinstance(cells.dtype, pl.List | pl.Array) and cells.dtype.inner.is_float()


def _holds_bars(cells: pl.Series) -> bool:
    return cells.dtype == pl.String and cells.head(1000).str.contains("|", literal=True).any()


def _holds_words(cells: pl.Series) -> bool:
    return cells.dtype == pl.String and not is_numeric(cells) and not looks_like_time(cells)


def _titles(table: Table, column: int, ids: Ids, items: Positions) -> dict[str, str]:
    """Each item's title. Items of one name are told apart by their years, if there are any."""
    title = pl.col("title")
    rows = pl.DataFrame({"item": items, "title": table.texts(column)}).with_row_index("row")
    rows = rows.drop_nulls().unique(["item", "title"], keep="first", maintain_order=True)
    for row, item, _ in rows.filter(~pl.col("item").is_first_distinct()).head(1).iter_rows():
        raise table.error(f"the item {shown(ids[item])} has a second title; list it once", row)
    for row in rows.filter(title.str.len_chars() > LONGEST_ID)["row"].head(1):
        raise table.error(f"the title has over {LONGEST_ID:,} characters; shorten it", row)
    if (year := named(table, ["year", "releaseyear", "startyear"], {column})) is not None:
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
    return Tags.from_entries(pairs["item"].to_numpy(), codes, names.str.normalize("NFC"), count)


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
