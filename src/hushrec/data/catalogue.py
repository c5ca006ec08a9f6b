"""The one map between callers' ids and array positions, and what is public about items."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from functools import cached_property
from itertools import repeat
from numbers import Integral
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from hushrec.data.tags import Tags
from hushrec.data.traits import Traits, with_vectors
from hushrec.errors import FormatError, InputError
from hushrec.formats import Format

Id = str | int

LONGEST_ID = 4096  # room for any URL


class _Stored(msgspec.Struct, array_like=True):
    ids: tuple[str, ...]
    titles: list[str]  # by position, empty where an item has none
    withdrawn: list[str]
    tags: tuple[tuple[str, ...], np.ndarray, np.ndarray] | None = None  # names, counts, indices
    added: np.ndarray | None = None
    vectors: np.ndarray | None = None


def _from_version_1(old: tuple[tuple[str, ...], dict[str, str], list[str]]) -> _Stored:
    ids, titles, withdrawn = old
    return _Stored(ids, [titles.get(item, "") for item in ids], withdrawn)


_CATALOGUE = Format(
    "catalogue",
    _Stored,
    2,
    {1: (tuple[tuple[str, ...], dict[str, str], list[str]], _from_version_1)},
)


def as_id(value: Id) -> str:
    """Ids are text: the integer 7 means "7", and "007" is somebody else.

    An accent is the same however a keyboard composed it.
    """
    if isinstance(value, (str, Integral)):
        return unicodedata.normalize("NFC", str(value))
    if isinstance(value, float) and abs(value) < 2**53 and value % 1 == 0:
        return str(int(value))  # pandas makes a whole row float if one of its cells is
    raise InputError(f"an id is text or a whole number, not {value!r}")


def as_ids(values: Id | Iterable[Id]) -> list[str]:
    """Several ids, or a lone one."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [as_id(values)]
    listed: list[Any] = list(values)
    if set(map(type, listed)) == {str} and "".join(listed).isascii():
        return listed
    return [each if type(each) is str and each.isascii() else as_id(each) for each in listed]


def checked_ids(values: Iterable[Id], what: str = "item id") -> list[str]:
    """Ids that are about to be kept: none is blank, holds a NUL or is absurdly long."""
    ids = as_ids(values)
    if max(map(len, ids), default=0) > LONGEST_ID:
        raise InputError(
            f"the {what} that starts {max(ids, key=len)[:40]!r} is longer than "
            f"{LONGEST_ID:,} characters; shorten it"
        )
    if not all(map(str.strip, ids)) or "\0" in "".join(ids):
        faulty = next(each for each in ids if not each.strip() or "\0" in each)
        raise InputError(f"the {what} {faulty[:40]!r} is blank or holds a NUL character; mend it")
    return ids


def checked_id(value: Id, what: str = "item id") -> str:
    return checked_ids([value], what)[0]


class Ids:
    """Distinct ids in a fixed order."""

    def __init__(self, ids: Iterable[Id]) -> None:
        if isinstance(ids, Ids):
            self.ids: tuple[str, ...] = ids.ids
            return
        self.ids = tuple(as_ids(iter(ids)))
        if len(set(self.ids)) != len(self.ids):
            repeated = next(each for at, each in enumerate(self.ids) if self._position[each] != at)
            raise InputError(f"the id {repeated!r} is listed twice; list each once")

    @cached_property
    def _position(self) -> dict[str, int]:
        return dict(zip(self.ids, range(len(self.ids)), strict=True))

    def positions(self, ids: Iterable[Id]) -> NDArray[np.intp]:
        """The position of each id, or -1 for an unknown one. A lone id counts as a list of one."""
        if isinstance(ids, Ids) and ids.ids is self.ids:
            return np.arange(len(self))
        if not (wanted := ids.ids if isinstance(ids, Ids) else as_ids(ids)):
            return np.zeros(0, np.intp)
        return np.fromiter(map(self._position.get, wanted, repeat(-1)), np.intp, len(wanted))

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __getitem__(self, position: int) -> str:
        return self.ids[position]

    def __contains__(self, value: Id) -> bool:
        return as_id(value) in self._position

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self):,}>"


class Catalogue(Ids):
    """The public list of items, and what is known of them. Withdrawn items are never listed.

    `tags`, `added` (seconds since 1970 UTC) and `vectors` (the operator's own) are given by item
    id or by position, and held by position. Where an item has no date, `added` is NaN; where it
    has no vector, zeros. Either is None if no item has one.
    """

    def __init__(
        self,
        ids: Iterable[Id],
        titles: Mapping[str, str] | None = None,
        withdrawn: Iterable[Id] = (),
        *,
        tags: Mapping[Any, Iterable[str]] | Tags | None = None,
        added: Mapping[Any, float] | ArrayLike | None = None,
        vectors: Mapping[Any, ArrayLike] | ArrayLike | None = None,
    ) -> None:
        super().__init__(ids if isinstance(ids, Ids) else checked_ids(iter(ids)))
        named = zip(as_ids(titles or {}), (titles or {}).values(), strict=True)
        self.titles = {item: title for item, title in named if item in self._position}
        self.withdrawn = frozenset(item for item in as_ids(withdrawn) if item in self._position)
        self.tags = self._tags(tags)
        dates = self._by_position(added, "date", 1, np.float64(np.nan))
        self.added = None if dates is None or np.isnan(dates).all() else dates
        rows = self._by_position(vectors, "vector", 2, np.float32(0))
        self.vectors = rows if rows is not None and rows.any() else None

    def _tags(self, tags: Mapping[Any, Iterable[str]] | Tags | None) -> Tags:
        if tags is None:
            return Tags.from_entries([], [], (), len(self))
        if not isinstance(tags, Tags):
            tags = Tags.of(tags.values()).take(Ids(tags).positions(self))
        if len(tags) != len(self):
            raise InputError(f"there are tags for {len(tags):,} items, not for {len(self):,}")
        checked_ids(tags.names, "tag")
        return tags

    def _by_position(
        self, given: Any, what: str, dimensions: int, unknown: np.floating[Any]
    ) -> NDArray[np.floating[Any]] | None:
        by_id = isinstance(given, Mapping)
        if given is None or (by_id and not given):
            return None
        try:
            with np.errstate(over="ignore"):
                array = np.asarray(list(given.values()) if by_id else given, unknown.dtype)
        except (TypeError, ValueError):
            raise InputError(f"every item's {what} must be numbers, all of one shape") from None
        if by_id:
            array = _taken(array, Ids(given).positions(self), unknown)
        if array.ndim != dimensions or len(array) != len(self):
            raise InputError(f"give one {what} for each of the {len(self):,} items")
        if np.isinf(array).any() or (np.isnan(array).any() and not np.isnan(unknown)):
            raise InputError(f"an item's {what} is not finite; mend it")
        return array

    @property
    def tag_names(self) -> tuple[str, ...]:
        return self.tags.names

    @cached_property
    def all_tags(self) -> Tags:
        """The tags that models see: the given ones, and those that stand for the vectors."""
        return self.tags if self.vectors is None else with_vectors(self.tags, self.vectors)

    @cached_property
    def traits(self) -> Traits:
        return Traits.named(self.ids, self.all_tags)

    @property
    def tag_count(self) -> int:
        return len(self.all_tags.names)

    def title(self, item: Id) -> str:
        """The item's title, or its id if it has none."""
        return self.titles.get(as_id(item), as_id(item))

    def tags_of(self, item: Id) -> tuple[str, ...]:
        """The item's tags, sorted; an unknown item has none."""
        position = self._position.get(as_id(item))
        return () if position is None else self.tags[position]

    def to_bytes(self) -> bytes:
        titles = [self.titles.get(item, "") for item in self.ids] if self.titles else []
        own = self.tags
        tags = (own.names, _narrow(own.counts), _narrow(own.indices)) if own.names else None
        stored = _Stored(self.ids, titles, sorted(self.withdrawn), tags, self.added, self.vectors)
        return _CATALOGUE.encode(stored)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Catalogue":
        stored = _CATALOGUE.decode(data)
        titles = zip(stored.ids, stored.titles, strict=False)
        try:
            return cls(
                Ids(stored.ids),
                {item: title for item, title in titles if title},
                stored.withdrawn,
                tags=Tags.from_counts(*stored.tags) if stored.tags else None,
                added=stored.added,
                vectors=stored.vectors,
            )
        except InputError as error:
            raise FormatError(f"malformed catalogue: {error}") from None

    def withdrawing(self, items: Iterable[Id]) -> "Catalogue":
        """A copy in which these items are withdrawn too."""
        other = copy(self)
        other.withdrawn = self.withdrawn | {item for item in as_ids(items) if item in self}
        return other

    def subset(self, positions: ArrayLike) -> "Catalogue":
        """The items at these positions, in that order, with all that is known of them."""
        places = np.asarray(positions, np.intp)
        return self._over(Ids(self.ids[at] for at in places.tolist()), places)

    def extended(self, other: "Catalogue") -> "Catalogue":
        """This catalogue, followed by the items that only `other` has.

        Where both know an item's title, tags, date or vector, that of `other` holds.
        """
        ids = Ids([*self, *(item for item in other if item not in self._position)])
        old, new = (each._over(ids, each.positions(ids)) for each in (self, other))
        added = old.added if new.added is None else new.added
        if old.added is not None and new.added is not None:
            added = np.where(np.isnan(new.added), old.added, new.added)
        return Catalogue(
            ids,
            self.titles | other.titles,
            self.withdrawn | other.withdrawn,
            tags=old.tags.updated(new.tags),
            added=added,
            vectors=_updated_vectors(old.vectors, new.vectors),
        )

    def _over(self, ids: Ids, places: NDArray[np.intp]) -> "Catalogue":
        return Catalogue(
            ids,
            self.titles,
            self.withdrawn,
            tags=self.tags.take(places),
            added=None if self.added is None else _taken(self.added, places, np.nan),
            vectors=None if self.vectors is None else _taken(self.vectors, places, 0),
        )


def _taken(rows: NDArray[Any], places: NDArray[np.intp], unknown: Any) -> NDArray[Any]:
    taken = rows[places]
    taken[places < 0] = unknown
    return taken


def _updated_vectors(old: NDArray[Any] | None, new: NDArray[Any] | None) -> NDArray[Any] | None:
    if old is None or new is None:
        return old if new is None else new
    kept = old.any(axis=1) & ~new.any(axis=1)
    if not kept.any():
        return new
    if old.shape != new.shape:
        raise InputError(
            f"the new vectors have {new.shape[1]} values and the others {old.shape[1]}; "
            "give new vectors for all items at once"
        )
    return np.where(np.expand_dims(kept, 1), old, new)


def _narrow(numbers: NDArray[Any]) -> NDArray[Any]:
    """Counts or indices in the smallest signed type that holds them."""
    return numbers.astype(np.min_scalar_type(-int(numbers.max(initial=0)) - 1))
