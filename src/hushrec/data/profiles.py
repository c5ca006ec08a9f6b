"""A batch of people's ratings by position: what a learner's device step sees."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hushrec.data.catalogue import Catalogue, as_id
from hushrec.data.scale import Scale, checked_value
from hushrec.data.tags import taken_rows
from hushrec.data.traits import Traits

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Floats = NDArray[np.floating[Any]]
Positions = NDArray[np.signedinteger[Any]]


@dataclass(frozen=True, eq=False)
class Profiles:
    """Compressed rows: person p rated `items[starts[p]:starts[p + 1]]`, in rising order.

    It is not a SciPy matrix because 0 can be a rating, and SciPy drops zeros at will.
    `times`, if any are known, has one for each entry: seconds since 1970 UTC, or ordinals if
    the source has only those, and NaN where unknown. Plays that were added up have the latest.
    `catalogue`, where it is known, says which items the positions stand for.
    """

    starts: Positions
    items: Positions
    values: Floats
    item_count: int
    times: NDArray[np.float64] | None = None
    catalogue: Catalogue | Traits | None = None

    @classmethod
    def from_entries(
        cls,
        people: ArrayLike,
        items: ArrayLike,
        values: ArrayLike,
        shape: tuple[int, int],
        times: ArrayLike | None = None,
    ) -> Self:
        """From entries in any order, no pair twice."""
        rows, columns = np.asarray(people, np.int64), np.asarray(items, np.int32)
        order = np.argsort(rows * shape[1] + columns)
        starts = np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=shape[0]))])
        when = None if times is None else np.asarray(times, np.float64)[order]
        return cls(starts, columns[order], np.asarray(values, np.float64)[order], shape[1], when)

    @classmethod
    def of_one(
        cls,
        ratings: Mapping[Any, float],
        catalogue: Catalogue,
        scale: Scale | None,
        times: Mapping[Any, float] | None = None,
    ) -> Self:
        """One person's ratings and times by item id. Items outside the catalogue are left out."""
        by_id: dict[str, float] = {
            as_id(item): checked_value(scale, item, value) for item, value in ratings.items()
        }
        items, values = catalogue.positions(by_id), np.array(list(by_id.values()))
        known = (items >= 0) & ((values > 0) | (scale is not None))
        dated = {as_id(item): time for item, time in (times or {}).items()}
        when = np.array([dated.get(item) for item in by_id], np.float64)[known] if dated else None
        own = cls.from_entries(
            np.zeros(known.sum()), items[known], values[known], (1, len(catalogue)), when
        )
        return own.of(catalogue)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def counts(self) -> Positions:
        """How many items each person rated."""
        return np.diff(self.starts)

    @cached_property
    def owners(self) -> Positions:
        """The person of each entry."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.counts)

    @property
    def traits(self) -> Traits:
        """The key and the tags of the item at each position."""
        assert self.catalogue is not None, "these profiles have no catalogue"
        return self.catalogue if isinstance(self.catalogue, Traits) else self.catalogue.traits

    def of(self, catalogue: Catalogue | Traits) -> Self:
        """The same profiles, whose positions stand for these items."""
        return self if catalogue is self.catalogue else replace(self, catalogue=catalogue)

    def compacted(self) -> Self:
        """The same profiles, numbered by only the items that they hold."""
        used = np.zeros(self.item_count, bool)
        used[self.items] = True
        kept, places = np.flatnonzero(used), np.empty(self.item_count, np.int32)
        places[kept] = np.arange(len(kept))
        traits = self.traits.take(kept)
        return replace(self, items=places[self.items], item_count=len(kept), catalogue=traits)

    def totals(self, entries: Floats) -> Floats:
        """Each person's sum of one number per entry."""
        return np.bincount(self.owners, entries, len(self)).astype(np.float64, copy=False)

    def matrix(self, entries: Floats | None = None) -> "csr_array[Any, tuple[int, int]]":
        """People × items, holding one number per entry; by default the ratings."""
        from scipy.sparse import csr_array  # slow to import, and a device may never need it

        data = self.values if entries is None else entries
        starts = self.starts.astype(self.items.dtype, copy=False)
        return csr_array((data, self.items, starts), shape=(len(self), self.item_count))

    def take(self, people: ArrayLike) -> Self:
        """The profiles at these positions; -1 gives an empty one."""
        return self._with(*taken_rows(self.starts, people))

    def between(self, first: int, last: int) -> Self:
        """The profiles from `first` up to `last`, without copying their entries."""
        starts = self.starts[first : last + 1]
        return self._with(starts - starts[0], slice(starts[0], starts[-1]))

    def keep(self, entries: NDArray[np.bool_]) -> Self:
        """The same people with only these entries."""
        return self._with(np.concatenate([[0], np.cumsum(entries)])[self.starts], entries)

    def transposed(self) -> Self:
        """Items as the rows, people as the columns."""
        shape = (self.item_count, len(self))
        return self.from_entries(self.items, self.owners, self.values, shape, self.times)

    def _with(self, starts: Positions, entries: NDArray[Any] | slice) -> Self:
        times = None if self.times is None else self.times[entries]
        items, values = self.items[entries], self.values[entries]
        return replace(self, starts=starts, items=items, values=values, times=times)


def blocks(costs: ArrayLike, limit: float) -> Iterator[Positions]:
    """Consecutive runs of positions whose costs add up to about `limit`; at least one in each."""
    ends = np.cumsum(costs)
    first = 0
    while first < len(ends):
        spent = ends[first - 1] if first else 0
        last = max(first + 1, int(np.searchsorted(ends, spent + limit, side="right")))
        yield np.arange(first, last)
        first = last
