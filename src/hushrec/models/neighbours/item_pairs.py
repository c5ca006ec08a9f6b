"""The public list of item pairs that item-knn sums over."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hushrec.data.profiles import Floats, Positions, Profiles


def pair_count(items: int, hubs: int) -> int:
    return hubs * items - hubs * (hubs + 1) // 2


@dataclass(frozen=True, eq=False)
class ItemPairs:
    """Items ranked by `counts`, most rated first; the first `hubs` pair with all that follow.

    Pairs are numbered by their first rank, then their second. With all items but one as hubs,
    that is a whole triangle. Any counts give a valid list, so a device need not trust them.
    """

    counts: Floats
    hubs: int

    @cached_property
    def order(self) -> Positions:
        """The item of each rank."""
        return np.argsort(-self.counts.astype(np.float64), kind="stable")

    @cached_property
    def ranks(self) -> Positions:
        """The rank of each item."""
        return np.argsort(self.order)

    def hold(self, first: Positions, second: Positions) -> NDArray[np.bool_]:
        """Whether each pair of ranks, in either order, is on the list."""
        return np.asarray((first != second) & (np.minimum(first, second) < self.hubs))

    def ranked(self, profiles: Profiles) -> Profiles:
        """The profiles with ranks in place of items."""
        shape = len(profiles), len(self.counts)
        ranks = self.ranks[profiles.items]
        return Profiles.from_entries(profiles.owners, ranks, profiles.values, shape)

    def number(self, first: Positions, second: Positions) -> Positions:
        """The number of each pair of ranks, `first` < `second`."""
        first = first.astype(np.int64, copy=False)
        return first * (2 * len(self.counts) - first - 3) // 2 + second - 1

    def rated(self, ranked: Profiles) -> tuple[Positions, Positions, Positions]:
        """Each person's pairs in rising order: where they start, and both entries of each."""
        entries = np.arange(len(ranked.items))
        later = (ranked.starts[1:][ranked.owners] - entries - 1) * (ranked.items < self.hubs)
        ends = np.concatenate([[0], np.cumsum(later)])
        second = np.arange(ends[-1]) + np.repeat(entries + 1 - ends[:-1], later)
        return ends[ranked.starts], np.repeat(entries, later), second

    def panels(self, width: int) -> Iterator[Positions]:
        """The hubs' ranks, `width` at a time."""
        for first in range(0, self.hubs, width):
            yield np.arange(first, min(first + width, self.hubs))
