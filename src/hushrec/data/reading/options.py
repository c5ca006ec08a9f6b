"""What a caller may say about a source. Whatever is left out is worked out from the data."""

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from hushrec.data.scale import Kind, Scale

# A path, a pandas or Polars frame, or a SciPy sparse matrix.
Source = Any
# A name, a number from 1, or "none".
Column = str | int | None


class TableOptions(TypedDict, total=False):
    encoding: str | None
    header: bool | None
    multiline: bool | None
    day_first: bool | None
    item_column: Column
    time_column: Column


class CatalogueOptions(TableOptions, total=False):
    title_column: Column
    tags_column: Column


class RowOptions(TableOptions, total=False):
    user_column: Column
    value_column: Column
    event_column: Column
    events: Mapping[str, float] | None
    unrated: str | float | Iterable[str | float] | None


class RatingsOptions(RowOptions, total=False):
    kind: Kind | None
    scale: Scale | tuple[float, float] | None
    test_encoding: str | None
    titles: Source | Mapping[Any, str]
    items: Source  # or a Catalogue
    items_encoding: str | None
    id_column: Column
    title_column: Column
    tags_column: Column


def check_names(options: Mapping[str, object], allowed: type) -> None:
    for name in options.keys() - allowed.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {name!r}")
