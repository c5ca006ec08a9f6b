"""A table of ratings or play counts, held by position with the callers' ids beside it."""

from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray

from hushrec.data.catalogue import Catalogue, Id, Ids
from hushrec.data.profiles import Positions, Profiles
from hushrec.data.scale import Kind, Scale, kind_of
from hushrec.errors import InputError

SplitBy = Literal["random", "time", "last"]


@dataclass(frozen=True, eq=False, repr=False)
class Ratings:
    """At most one value for each user and item. `hushrec.read_ratings` makes one.

    Play counts have no `scale`. `notes` tell how the source was read.
    """

    users: Ids
    catalogue: Catalogue
    profiles: Profiles
    scale: Scale | None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "profiles", self.profiles.of(self.catalogue))

    def __len__(self) -> int:
        return len(self.profiles.values)

    def __repr__(self) -> str:
        return (
            f"<{len(self):,} {self.kind} by {len(self.users):,} users "
            f"of {len(self.catalogue):,} items>"
        )

    @property
    def kind(self) -> Kind:
        return kind_of(self.scale)

    @property
    def mean(self) -> float:
        return float(self.profiles.values.mean())

    def of(self, user: Id) -> dict[str, float]:
        """One user's values by item id; empty for an unknown user."""
        own = self.profiles.take(self.users.positions([user]))
        pairs = zip(own.items.tolist(), own.values.tolist(), strict=True)
        return {self.catalogue[item]: value for item, value in pairs}

    def split(
        self, test_size: float = 0.2, random_state: int | None = None, by: SplitBy = "random"
    ) -> tuple[Self, Self]:
        """Training and test rows. Both keep every user and item.

        The test rows are drawn at "random", or are each user's latest by "time", or only each
        user's "last" one. `random_state` then orders equal times.
        """
        if not 0 < test_size < 1:
            raise InputError(f"test_size is a fraction between 0 and 1, not {test_size}")
        if by not in get_args(SplitBy):
            raise InputError(f"a split is by random, time or last, not {by!r}")
        if len(self) < 2:
            raise InputError("one rating cannot be split into training and test rows; add more")
        lots = np.random.default_rng(random_state).permutation(len(self))
        if by == "random":
            test = lots < min(max(1, round(test_size * len(self))), len(self) - 1)
        else:
            test = _latest(self.profiles, test_size if by == "time" else 0, lots)
        return (
            replace(self, profiles=self.profiles.keep(~test)),
            replace(self, profiles=self.profiles.keep(test)),
        )

    def over(self, catalogue: Catalogue) -> Self:
        """The same ratings, numbered by another catalogue. Items that it lacks are left out."""
        if catalogue.ids == self.catalogue.ids:
            return replace(self, catalogue=catalogue)
        places = catalogue.positions(self.catalogue)
        own = self.profiles.keep(places[self.profiles.items] >= 0)
        shape = (len(own), len(catalogue))
        profiles = Profiles.from_entries(
            own.owners, places[own.items], own.values, shape, own.times
        )
        return replace(self, catalogue=catalogue, profiles=profiles)


def _latest(own: Profiles, share: float, lots: Positions) -> NDArray[np.bool_]:
    """Each person's latest entries: at least one, but never their only one, nor an undated one."""
    if own.times is None:
        raise InputError(
            "a split by time needs times; name their column with --time-column (time_column=)"
        )
    undated = np.isnan(own.times)
    order = np.lexsort((lots, np.where(undated, -np.inf, own.times), own.owners))
    held = np.minimum(np.maximum(np.round(share * own.counts), 1), own.counts - 1)
    latest = np.empty(len(order), np.bool_)
    latest[order] = np.arange(len(order)) >= (own.starts[1:] - held)[own.owners]
    if not (latest := latest & ~undated).any():
        raise InputError("no user has a dated row to hold out and another to learn from; add more")
    return latest


def check_ratings(given: object) -> None:
    if not isinstance(given, Ratings):
        raise InputError(
            f"expected ratings, not a {type(given).__name__}; "
            "read a file or a frame with hushrec.read_ratings first"
        )
