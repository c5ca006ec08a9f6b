"""The means and baselines that neighbour methods measure ratings against."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.data.scale import Scale

Centre = Literal["person", "item", "baseline"]

# A baseline leans to the average as if it had this many more ratings.
_ITEM_PRIOR = 2.0
_PERSON_PRIOR = 5.0


@dataclass(frozen=True, eq=False)
class Averages:
    """Each item's count of ratings and its mean. A person's mean comes from their profile."""

    scale: Scale
    counts: Floats
    means: Floats

    @classmethod
    def from_totals(cls, scale: Scale, counts: Floats, sums: Floats, fewest: int = 1) -> Self:
        """Items with under `fewest` raters get the mean rating of the other items.

        Any mean that took in their own ratings could be solved for them, given the counts.
        """
        rare = counts < fewest
        shared = scale.middle if rare.all() else sums[~rare].sum() / counts[~rare].sum()
        means = np.where(rare, shared, sums / np.maximum(counts, 1))
        return cls(scale, counts, scale.clamp(means))

    @classmethod
    def of(cls, profiles: Profiles, scale: Scale, fewest: int = 1) -> Self:
        counts = np.bincount(profiles.items, minlength=profiles.item_count).astype(np.float64)
        sums = np.bincount(profiles.items, profiles.values, profiles.item_count)
        return cls.from_totals(scale, counts, sums.astype(np.float64), fewest)

    @cached_property
    def overall(self) -> float:
        ratings = self.counts.sum()
        return float(self.counts @ self.means / ratings) if ratings > 0 else self.scale.middle

    @cached_property
    def shrunk(self) -> Floats:
        """The item means, drawn towards the overall mean where they rest on few ratings."""
        trust = self.counts / (self.counts + _ITEM_PRIOR)
        return np.asarray(self.overall + trust * (self.means - self.overall))

    def usual(
        self, centre: Centre, profiles: Profiles, people: Positions, items: Positions
    ) -> Floats:
        """The mean or baseline of `items[n]` for `profiles[people[n]]`. Item -1 is unknown.

        Someone with no ratings has no mean, and gets the item's.
        """
        by_item = np.append(self.means if centre == "item" else self.shrunk, self.overall)
        if centre == "item":
            return np.broadcast_to(by_item[items], np.broadcast(people, items).shape)
        if centre == "baseline":
            surplus = profiles.totals(profiles.values - by_item[profiles.items])
            return np.asarray(
                by_item[items] + (surplus / (profiles.counts + _PERSON_PRIOR))[people]
            )
        own = profiles.totals(profiles.values) / np.maximum(profiles.counts, 1)
        if profiles.counts.all():
            return np.broadcast_to(own[people], np.broadcast(people, items).shape)
        return np.where(profiles.counts[people] > 0, own[people], by_item[items])

    def centred(self, centre: Centre | None, profiles: Profiles) -> Profiles:
        """The profiles with each rating less its mean or baseline; at most the span in size."""
        if centre is None:
            return profiles
        values = profiles.values - self.usual(centre, profiles, profiles.owners, profiles.items)
        return replace(profiles, values=np.clip(values, -self.scale.span, self.scale.span))
