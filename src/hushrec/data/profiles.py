"""A batch of people's ratings by position: what a learner's device step sees."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hushrec.data.catalogue import Catalogue, Id, as_id
from hushrec.data.scale import Scale, checked_value

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Floats = NDArray[np.floating[Any]]
Positions = NDArray[np.signedinteger[Any]]


@dataclass(frozen=True, eq=False)
class Profiles:
    """Compressed rows: person p rated `items[starts[p]:starts[p + 1]]`, in rising order.

    It is not a SciPy matrix because 0 can be a rating, and SciPy drops zeros at will.
    """

    starts: Positions
    items: Positions
    values: Floats
    item_count: int

    @classmethod
    def from_entries(
        cls, people: ArrayLike, items: ArrayLike, values: ArrayLike, shape: tuple[int, int]
    ) -> Self:
        """From entries in any order, no pair twice."""
        rows, columns = np.asarray(people, np.int64), np.asarray(items, np.int32)
        order = np.argsort(rows * shape[1] + columns)
        starts = np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=shape[0]))])
        return cls(starts, columns[order], np.asarray(values, np.float64)[order], shape[1])

    @classmethod
    def of_one(
        cls, ratings: Mapping[Any, float], catalogue: Catalogue, scale: Scale | None
    ) -> Self:
        """One person's ratings by item id. Items outside the catalogue are left out."""
        by_id: dict[Id, float] = {
            as_id(item): checked_value(scale, item, value) for item, value in ratings.items()
        }
        items, values = catalogue.positions(by_id), np.array(list(by_id.values()))
        known = (items >= 0) & ((values > 0) | (scale is not None))
        return cls.from_entries(
            np.zeros(known.sum()), items[known], values[known], (1, len(catalogue))
        )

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
        rows = np.asarray(people, np.intp)
        first = self.starts[rows]
        counts = np.where(rows < 0, 0, self.starts[rows + 1] - first)
        starts = np.concatenate([[0], np.cumsum(counts)])
        entries = np.arange(starts[-1]) + np.repeat(first - starts[:-1], counts)
        return replace(self, starts=starts, items=self.items[entries], values=self.values[entries])

    def keep(self, entries: NDArray[np.bool_]) -> Self:
        """The same people with only these entries."""
        starts = np.concatenate([[0], np.cumsum(entries)])[self.starts]
        return replace(self, starts=starts, items=self.items[entries], values=self.values[entries])

    def transposed(self) -> Self:
        """Items as the rows, people as the columns."""
        return self.from_entries(self.items, self.owners, self.values, (self.item_count, len(self)))


def blocks(costs: ArrayLike, limit: float) -> Iterator[Positions]:
    """Consecutive runs of positions whose costs add up to about `limit`; at least one in each."""
    ends = np.cumsum(costs)
    first = 0
    while first < len(ends):
        spent = ends[first - 1] if first else 0
        last = max(first + 1, int(np.searchsorted(ends, spent + limit, side="right")))
        yield np.arange(first, last)
        first = last
