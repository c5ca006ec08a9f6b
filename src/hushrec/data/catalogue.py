"""The one map between callers' ids and array positions."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from hushrec.errors import FormatError, InputError
from hushrec.formats import Format

Id = str | int

_CATALOGUE = Format("catalogue", tuple[tuple[str, ...], dict[str, str], list[str]])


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
    return [as_id(each) for each in values]


class Ids:
    """Distinct ids in a fixed order."""

    def __init__(self, ids: Iterable[Id]) -> None:
        self.ids = tuple(map(as_id, ids))
        if len(set(self.ids)) != len(self.ids):
            repeated = next(each for at, each in enumerate(self.ids) if self._position[each] != at)
            raise InputError(f"the id {repeated!r} is listed twice; list each once")

    @cached_property
    def _position(self) -> dict[str, int]:
        return {each: at for at, each in enumerate(self.ids)}

    def positions(self, ids: Iterable[Id]) -> NDArray[np.intp]:
        """The position of each id, or -1 for an unknown one. A lone id counts as a list of one."""
        return np.array([self._position.get(each, -1) for each in as_ids(ids)], np.intp)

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
    """The public list of items, with their titles. Withdrawn items are never recommended."""

    def __init__(
        self,
        ids: Iterable[Id],
        titles: Mapping[str, str] | None = None,
        withdrawn: Iterable[Id] = (),
    ) -> None:
        super().__init__(ids)
        named = zip(map(as_id, titles or {}), (titles or {}).values(), strict=True)
        self.titles = {item: title for item, title in named if item in self._position}
        self.withdrawn = frozenset(item for item in as_ids(withdrawn) if item in self._position)

    def title(self, item: Id) -> str:
        """The item's title, or its id if it has none."""
        return self.titles.get(as_id(item), as_id(item))

    def to_bytes(self) -> bytes:
        return _CATALOGUE.encode((self.ids, self.titles, sorted(self.withdrawn)))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Catalogue":
        try:
            return cls(*_CATALOGUE.decode(data))
        except InputError as error:
            raise FormatError(f"malformed catalogue: {error}") from None

    def extended(self, other: "Catalogue") -> "Catalogue":
        """This catalogue, followed by the items that only `other` has."""
        added = [item for item in other if item not in self]
        return Catalogue(
            [*self, *added], self.titles | other.titles, self.withdrawn | other.withdrawn
        )
