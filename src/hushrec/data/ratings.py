"""A table of ratings or play counts, held by position with the callers' ids beside it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hushrec.data.catalogue import Catalogue, Id, Ids
from hushrec.data.profiles import Profiles
from hushrec.data.scale import Kind, Scale, kind_of
from hushrec.errors import InputError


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

    def split(self, test_size: float = 0.2, random_state: int | None = None) -> tuple[Self, Self]:
        """Training and test rows, drawn at random. Both keep every user and item."""
        if not 0 < test_size < 1:
            raise InputError(f"test_size is a fraction between 0 and 1, not {test_size}")
        if len(self) < 2:
            raise InputError("one rating cannot be split into training and test rows; add more")
        held = min(max(1, round(test_size * len(self))), len(self) - 1)
        test = np.random.default_rng(random_state).permutation(len(self)) < held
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


def check_ratings(given: object) -> None:
    if not isinstance(given, Ratings):
        raise InputError(
            f"expected ratings, not a {type(given).__name__}; "
            "read a file or a frame with hushrec.read_ratings first"
        )
