"""Changes to the catalogue as JSON, and a catalogue's way there and back."""

import math
from collections.abc import Iterator
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from hushrec.data.catalogue import Catalogue
from hushrec.data.dates import seconds_of
from hushrec.data.profiles import blocks
from hushrec.data.tags import Tags
from hushrec.errors import InputError
from hushrec.service.recommender.api import Request

Title = Annotated[str, msgspec.Meta(max_length=1_000)]

_CHARACTERS_PER_REQUEST = 80_000_000
"""Even at three bytes each, they fit one body."""


class Item(Request, frozen=True, omit_defaults=True, gc=False):
    """What is left out stays as it was. A new item without `added` dates from now.

    `added` is ISO 8601, or seconds since 1970. `vector` is numbers, or little-endian 32-bit floats
    in base64.
    """

    title: Title = ""
    tags: tuple[str, ...] = ()
    added: float | str | None = None
    vector: tuple[float, ...] | bytes = ()


class ItemChanges(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`add` maps ids to items, or to bare titles. Adding a withdrawn item restores it."""

    add: dict[str, Title | Item] = {}
    withdraw: list[str] = []

    def catalogue(self) -> Catalogue:
        """Of the items to add."""
        items = [Item(each) if isinstance(each, str) else each for each in self.add.values()]
        named = list(zip(self.add, items, strict=True))
        return Catalogue(
            self.add,
            {id: each.title for id, each in named if each.title},
            tags=Tags.of(each.tags for each in items),
            added=[math.nan if each.added is None else seconds_of(each.added) for each in items],
            vectors={id: _numbers(id, each.vector) for id, each in named if each.vector},
        )


def adding(items: Catalogue) -> Iterator[ItemChanges]:
    """At least one request, and each small enough."""
    tags, titles = items.tags, [items.titles.get(item, "") for item in items]
    lengths = np.array([len(name) + 3 for name in tags.names])[tags.indices]
    sizes = np.bincount(tags.owners, lengths, len(items)) + 60
    sizes += [len(item) + len(title) for item, title in zip(items, titles, strict=True)]
    sizes += 0 if items.vectors is None else 2 * items.vectors.shape[1]
    names, starts = np.array(tags.names, object)[tags.indices], tags.starts.tolist()
    dates = [math.nan] * len(items) if items.added is None else items.added.tolist()

    def described(at: int) -> Item:
        vector = () if items.vectors is None else items.vectors[at].astype("<f4").tobytes()
        added = None if math.isnan(dates[at]) else dates[at]
        return Item(titles[at], tuple(names[starts[at] : starts[at + 1]]), added, vector)

    for part in [*blocks(sizes, _CHARACTERS_PER_REQUEST)] or [np.arange(0)]:
        yield ItemChanges({items[at]: described(at) for at in part.tolist()})


def _numbers(item: str, vector: tuple[float, ...] | bytes) -> ArrayLike:
    if isinstance(vector, bytes) and len(vector) % 4:
        raise InputError(f"the vector of {item[:40]!r} is not whole 32-bit floats; mend it")
    return np.frombuffer(vector, "<f4") if isinstance(vector, bytes) else vector
