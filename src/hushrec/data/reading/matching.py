"""Finding the rows of a person's export in a catalogue: by id, else by title and year."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from hushrec.data.catalogue import Catalogue
from hushrec.data.reading import names
from hushrec.data.reading.columns import all_named, data_columns, ending_in, sampled
from hushrec.data.reading.ids import read_ids
from hushrec.data.reading.roles import Columns
from hushrec.data.reading.table import Table, counted, option, shown

_YEAR = r"\s*[(\[]((?:18|19|20)\d\d)[)\]]\s*$"
_ASIDE = r"\s*\(([^()]*)\)\s*$"  # a second title, or the series of a book


class _Work(NamedTuple):
    """What an export says of one item."""

    id: str
    title: str | None
    year: str | None
    maker: str | None

    def described(self) -> str:
        name, detail = self.title or self.id, self.year or self.maker
        return f"{name} ({detail})" if detail else name


def matched_items(
    table: Table, columns: Columns, catalogue: Catalogue | None, chosen: bool
) -> tuple[pl.Series, str]:
    """Each row's item id, or null if it has no match, and a note.

    An id that the catalogue lacks is kept, as the item may yet be added. A title is kept in
    place of an id only where the catalogue's ids are titles, or there is no catalogue to ask.
    """
    if catalogue and not chosen:
        columns = replace(columns, item=_id_column(table, columns, catalogue))
    titled = not chosen and _holds_titles(table, columns.item)
    rows = _works(table, columns, titled)
    works = list(dict.fromkeys(rows))
    if not catalogue:
        if titled and catalogue is not None and any(work.year for work in works):
            raise table.error(
                "it names items by title and year, and there is no catalogue yet to find them "
                f"in; sync first, or if titles are the ids, say so with {option('item_column')}"
            )
        alone = _apart({work: work.id for work in works})
        items = [work.described() if titled and work not in alone else work.id for work in rows]
        advice = " If those are not the items' ids, sync and import again." * titled
        note = f"There is no catalogue yet, so items are kept as in {table.label(columns.item)}."
        return pl.Series(items), note + advice

    found, keeping = _found(works, catalogue, titled)
    kept = {work: work.id for work in works if keeping and work.id not in catalogue} | found
    matched = sum(work in found for work in rows)
    note = f"Matched {matched:,} of {counted(len(rows), 'row')} to the catalogue."
    if missing := [shown(work.described()) for work in works if work not in found]:
        fate = "kept in case they are added" if keeping else "left out"
        note += (
            f" No single match, so {fate}: {', '.join(missing[:5])}{', ...' * (len(missing) > 5)}."
        )
    return pl.Series([kept.get(work) for work in rows], dtype=pl.String), note


def _holds_titles(table: Table, column: int) -> bool:
    name = table.name(column)
    return any(each in names.TITLE for each in (names.plain(name), *names.endings(name)))


def _found(works: list[_Work], catalogue: Catalogue, titled: bool) -> tuple[dict[_Work, str], bool]:
    """The items of the works that have one, and whether the export has the catalogue's ids."""
    by_id = {work: work.id for work in works if work.id in catalogue}
    if not by_id and not any(work.title or work.id.isdecimal() for work in works):
        # Words in a column of any name may be titles.
        by_title = _by_title([work._replace(title=work.id) for work in works], catalogue)
        return {w._replace(title=None): item for w, item in by_title.items()}, not by_title
    by_title = _by_title([work for work in works if work.title], catalogue)
    if titled:
        found = _apart(by_id | by_title, catalogue)
        return found, any(found.get(work) == item for work, item in by_id.items())
    # Another service numbers its items too, and its numbers mean nothing here.
    numbered = [work for work in by_id if work.id.isdecimal() and work in by_title]
    agreeing = sum(by_title[work] == work.id for work in numbered)
    if 2 * agreeing < len(numbered) or (by_title and not by_id):
        return by_title, False
    return by_title | by_id, True


def _id_column(table: Table, columns: Columns, catalogue: Catalogue) -> int:
    """An export may have several ids, such as its own and an ISBN. One may be the catalogue's."""

    def hits(at: int) -> int:
        return int((catalogue.positions(sampled(table[at]).drop_nulls().to_list()) >= 0).sum())

    others = [
        at
        for at in data_columns(table, columns.roles())
        if not table[at].has_nulls()
        and (
            names.plain(table.name(at)) in names.ITEM_ID
            or names.has_word(table.name(at), ["uri", "url"])
        )
    ]
    return max([columns.item, *others], key=hits)


def detail_columns(table: Table, columns: Columns) -> dict[int, str]:
    """The columns that help to tell which item is meant."""
    taken = columns.roles()
    titles = [] if _holds_titles(table, columns.item) else names.TITLE
    details = {"title": titles, "year": names.YEAR, "maker": names.MAKER}
    places = {
        next(all_named(table, among, taken), ending_in(table, among, taken)): role
        for role, among in details.items()
    }
    return {at: role for at, role in places.items() if at is not None}


def _works(table: Table, columns: Columns, titled: bool) -> list[_Work]:
    details = {role: table.texts(at) for at, role in detail_columns(table, columns).items()}

    def texts(role: str) -> pl.Series:
        return details.get(role, pl.Series([None] * len(table), dtype=pl.String))

    listed, positions = read_ids(table, columns.item, "item")
    ids = listed.gather(positions)
    titles = ids if titled else texts("title")
    years = texts("year").str.extract(r"^(\d{4})")
    return list(map(_Work, ids, titles, years, texts("maker")))


def _apart(found: dict[_Work, str], catalogue: Catalogue | None = None) -> dict[_Work, str]:
    """Without the works that claim the same item, though their years or makers differ."""
    details = defaultdict(set)
    for work, item in found.items():
        details[item].add(work.year or (work.maker or "").casefold())

    def confirmed(work: _Work, item: str) -> bool:
        return catalogue is not None and _confirms(catalogue, item, work)

    return {w: item for w, item in found.items() if len(details[item]) == 1 or confirmed(w, item)}


def _confirms(catalogue: Catalogue, item: str, work: _Work) -> bool:
    """Whether the item's title or tags name the work's year, or else its maker."""
    detail = (work.year or work.maker or "\0").casefold()
    known = (catalogue.title(item), *catalogue.tags_of(item))
    return any(detail in text.casefold() for text in known)


def _by_title(works: list[_Work], catalogue: Catalogue) -> dict[_Work, str]:
    """The one item that has each work's title and, if both have one, about its year."""
    if not works:
        return {}
    made = [f"{work.maker} {work.title}" if work.maker else None for work in works]
    by = [f"{work.title} {work.maker}" if work.maker else None for work in works]
    spellings = ([work.title for work in works], made, by)
    asked = pl.concat(_keys(pl.Series(each, dtype=pl.String)) for each in spellings)
    listed = _keys(pl.Series([catalogue.titles.get(item, item) for item in catalogue]))
    pairs = asked.join(listed, "key", suffix="_listed")
    # "Alien (Director's Cut)" is "Alien", but two titles are not alike for their asides.
    pairs = pairs.filter((pl.col("part") < 2) | (pl.col("part_listed") == 0))

    candidates = defaultdict(list)
    for row in pairs.iter_rows(named=True):
        work, item = works[row["at"]], catalogue[row["at_listed"]]
        year = work.year or row["year"]
        apart = abs(int(year) - int(row["year_listed"])) if year and row["year_listed"] else 0.5
        if apart <= 1:  # a premiere and a release are often in different years
            doubt = (not _confirms(catalogue, item, work), apart, row["part"] + row["part_listed"])
            candidates[work].append((doubt, item))
    best = {
        work: {item for doubt, item in rivals if doubt == min(rivals)[0]}
        for work, rivals in candidates.items()
    }
    return _apart({work: min(items) for work, items in best.items() if len(items) == 1}, catalogue)


def _keys(titles: pl.Series) -> pl.DataFrame:
    """Each title's year and its plain spellings: whole (0), without an aside (1), the aside (2)."""
    title = pl.col("title")
    rows = titles.to_frame("title").with_row_index("at")
    rows = rows.with_columns(title.str.replace(_YEAR, ""), year=title.str.extract(_YEAR))
    asides = rows.filter(title.str.contains(_ASIDE))
    pieces = (title.str.replace(_ASIDE, ""), title.str.extract(_ASIDE))
    parts = [rows, *map(asides.with_columns, pieces)]
    key = (
        title.str.normalize("NFKD")
        .str.to_lowercase()
        .str.replace(r"^(.*), (the|an?|l[aes]s?|el|il|d(er|ie|as))$", "$2 $1")
        .str.replace(r"^(the|an?) ", "")
        .str.replace_all("&", "and")
        .str.replace_all(r"[\u0300-\u036f\W_]", "")
    )
    keys = pl.concat(part.select("at", "year", key=key, part=at) for at, part in enumerate(parts))
    return keys.filter(pl.col("key") != "")
