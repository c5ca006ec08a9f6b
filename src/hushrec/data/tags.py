"""Which tags (genre, brand, author) each item has, as a sparse table."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hushrec.errors import InputError


@dataclass(frozen=True, eq=False)
class Tags:
    """Compressed rows: item i has the tags `indices[starts[i]:starts[i + 1]]`, in rising order.

    The indices point into `names`, which are sorted and all in use. So the same tags on the
    same items always give the same arrays.
    """

    names: tuple[str, ...]
    starts: NDArray[np.int64]
    indices: NDArray[np.int32]

    @classmethod
    def of(cls, rows: Iterable[Iterable[str]]) -> Self:
        """From each item's tags. A lone text is one tag."""
        listed = [(row,) if isinstance(row, str) else tuple(row) for row in rows]
        codes: dict[str, int] = {}
        indices = [codes.setdefault(tag, len(codes)) for tag in chain.from_iterable(listed)]
        owners = np.repeat(np.arange(len(listed)), np.fromiter(map(len, listed), np.intp))
        return cls.from_entries(owners, indices, codes, len(listed))

    @classmethod
    def from_entries(
        cls, items: ArrayLike, indices: ArrayLike, names: Iterable[str], item_count: int
    ) -> Self:
        """From pairs of an item's position and an index into `names`, in any order."""
        given, listed = np.asarray(indices, np.intp), list(names)
        used = np.bincount(given, minlength=len(listed)) > 0
        kept = tuple(sorted(set(compress(listed, used))))
        place = {name: at for at, name in enumerate(kept)}
        renumbered = np.array([place.get(name, 0) for name in listed], np.int64)
        pairs = np.sort(np.asarray(items, np.int64) << 32 | renumbered[given])
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        counts = np.bincount(pairs >> 32, minlength=item_count)
        return cls(kept, np.concatenate([[0], np.cumsum(counts)]), pairs.astype(np.int32))

    @classmethod
    def from_counts(cls, names: tuple[str, ...], counts: ArrayLike, indices: ArrayLike) -> Self:
        """From stored arrays, which may be damaged."""
        each, flat = np.asarray(counts), np.asarray(indices)
        if not (
            each.ndim == flat.ndim == 1
            and each.dtype.kind == flat.dtype.kind == "i"
            and ((each >= 0) & (each <= len(names))).all()
            and each.sum() == len(flat)
            and ((flat >= 0) & (flat < len(names))).all()
        ):
            raise InputError("the items' tags do not fit the list of tags")
        return cls.from_entries(np.repeat(np.arange(len(each)), each), flat, names, len(each))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, item: int) -> tuple[str, ...]:
        own = self.indices[self.starts[item] : self.starts[item + 1]]
        return tuple(self.names[at] for at in own)

    @property
    def counts(self) -> NDArray[np.int64]:
        """How many tags each item has."""
        return np.diff(self.starts)

    @cached_property
    def owners(self) -> NDArray[np.int32]:
        """The item of each entry."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.counts)

    def take(self, items: ArrayLike) -> Self:
        """The tags of the items at these positions; -1 gives none."""
        starts, entries = taken_rows(self.starts, items)
        owners = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        return self.from_entries(owners, self.indices[entries], self.names, len(starts) - 1)

    def updated(self, other: "Tags") -> Self:
        """Each item's tags in `other`, or its own where it has none there."""
        return self._with(other.counts[self.owners] == 0, other)

    def joined(self, other: "Tags") -> Self:
        """Each item's tags in either."""
        return self._with(slice(None), other)

    def _with(self, kept: NDArray[np.bool_] | slice, other: "Tags") -> Self:
        return self.from_entries(
            np.concatenate([self.owners[kept], other.owners]),
            np.concatenate([self.indices[kept], other.indices + len(self.names)]),
            self.names + other.names,
            len(self),
        )


def taken_rows(starts: ArrayLike, rows: ArrayLike) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The starts of some compressed rows, and where their entries are. Row -1 is empty."""
    bounds, wanted = np.asarray(starts), np.asarray(rows, np.intp)
    first = bounds[wanted]
    counts = np.where(wanted < 0, 0, bounds[wanted + 1] - first)
    taken = np.concatenate([[0], np.cumsum(counts)])
    return taken, np.arange(taken[-1]) + np.repeat(first - taken[:-1], counts)
