"""One company's ratings or plays, by the ids that it compares with its partner's."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from hashlib import sha256

import numpy as np

from hushrec.data.catalogue import Id, Ids, as_id
from hushrec.data.profiles import Positions, Profiles
from hushrec.data.ratings import Ratings
from hushrec.data.scale import Scale
from hushrec.errors import InputError
from hushrec.partner.messages import AgreedTerms


class Company:
    """`others` are customers who have rated nothing yet.

    `listed` has every id as the company writes it. Ids that fold alike are one customer in
    `ratings`, and an item that several of them rated gets their mean, or all their plays.
    """

    def __init__(
        self, ratings: Ratings, others: Iterable[Id] = (), *, fold_case: bool = False
    ) -> None:
        self.fold_case = fold_case
        self.listed = list(dict.fromkeys([*ratings.users, *map(as_id, others)]))
        customers = Ids(dict.fromkeys(map(self._folded, self.listed)))
        profiles = _merged(
            ratings, customers.positions(map(self._folded, ratings.users)), customers
        )
        self.ratings = replace(ratings, users=customers, profiles=profiles)
        self.customers, self.profiles, self.catalogue = customers, profiles, ratings.catalogue

    @property
    def scale(self) -> Scale:
        if self.ratings.scale is None:
            raise InputError(
                "the slides' schemes need ratings on a scale, and these are play counts; "
                "use the scheme tastes or, if they are ratings, give --scale LOW HIGH"
            )
        return self.ratings.scale

    def terms(self, *, with_scale: bool = False) -> AgreedTerms:
        """The scale may have been read from the values, so it is told only where it is needed."""
        scale = (float(self.scale.low), float(self.scale.high)) if with_scale else None
        return AgreedTerms(scale=scale, fold_case=self.fold_case)

    @cached_property
    def by_item(self) -> Profiles:
        return self.profiles.transposed()

    @cached_property
    def digest(self) -> bytes:
        """Changes whenever the data does. It is never sent."""
        own = self.profiles
        names = repr((self.customers.ids, self.catalogue.ids, self.ratings.scale)).encode()
        return digest_of(names, own.starts.tobytes(), own.items.tobytes(), own.values.tobytes())

    def positions(self, ids: Iterable[Id]) -> Positions:
        """The row of each customer, or -1."""
        return self.customers.positions(self._folded(as_id(each)) for each in ids)

    def _folded(self, name: str) -> str:
        return name.lower() if self.fold_case else name


def digest_of(*parts: bytes) -> bytes:
    return sha256(b"".join(sha256(part).digest() for part in parts)).digest()


def _merged(ratings: Ratings, rows: Positions, customers: Ids) -> Profiles:
    own = ratings.profiles
    if np.array_equal(rows, np.arange(len(rows))):
        return own.take(np.append(rows, np.full(len(customers) - len(rows), -1)))
    pairs, which = np.unique(rows[own.owners] * own.item_count + own.items, return_inverse=True)
    values = np.bincount(which, own.values) / (np.bincount(which) if ratings.scale else 1)
    times = None
    if own.times is not None:
        np.fmax.at(times := np.full(len(pairs), np.nan), which, own.times)
    shape = len(customers), own.item_count
    return Profiles.from_entries(*np.divmod(pairs, own.item_count), values, shape, times)
