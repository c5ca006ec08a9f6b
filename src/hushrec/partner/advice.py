"""Predictions and lists for B's customers, each marked with where it came from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from hushrec.data.profiles import Floats, Positions
from hushrec.models.lists import top
from hushrec.partner.company import Company
from hushrec.partner.schemes import Scheme
from hushrec.partner.similarity import formulas
from hushrec.partner.similarity.formulas import Distances

Sources = NDArray[np.int8]

Partner = Callable[[int, Positions, Distances, Positions], Floats]
"""A's Σ s·r and Σ s, given a place in the roster, the neighbours' places and distances at B,
and the items."""

SHORTLIST = 2
"""`joint` asks about this many items for each place in a list."""

# The chance of liking an item, for errors of about a quarter of the scale.
_STEEPNESS = 7


class Source(IntEnum):
    AVERAGE = 0
    """Nothing is known that makes it personal."""
    OWN = 1
    """B's data alone."""
    PARTNER = 2


class Listing(msgspec.Struct, frozen=True, array_like=True):
    """One customer's best items, by position in B's catalogue."""

    items: list[int]
    scores: list[float]
    source: Source


class Advisor(ABC):
    """People are rows of B's company, and -1 is a stranger. `shared` has the roster's rows."""

    def __init__(self, company: Company, shared: Positions) -> None:
        self.company, self.shared = company, shared
        self.places = np.full(len(company.customers) + 1, -1)
        self.places[shared] = np.arange(len(shared))
        self.places[-1] = -1

    @abstractmethod
    def predict(self, people: Positions, items: Positions) -> tuple[Floats, Sources]:
        """The rating of `items[n]` by `people[n]`. Item -1 is unknown."""

    @abstractmethod
    def recommend(self, people: Positions, n: int) -> Iterator[Listing]:
        """Each person's `n` best items among those that they have not rated."""

    def _listed(
        self, people: Positions, scores: Floats, sources: Sources, n: int
    ) -> Iterator[Listing]:
        rated = self.company.profiles.take(people)
        scores[rated.owners, rated.items] = -np.inf
        for items, values, source in zip(*top(scores, n), sources.tolist(), strict=True):
            listed = values > -np.inf
            yield Listing(items[listed].tolist(), values[listed].tolist(), Source(source))


@dataclass(frozen=True)
class NeighbourChoice:
    """How B asks under one of the slides' schemes."""

    scheme: Scheme
    partner: Partner
    items_at_a: int
    neighbours: int


class NeighbourAdvisor(Advisor):
    """The slides' predictor. Without `asking`, or for a customer not shared, it uses B alone."""

    def __init__(self, company: Company, shared: Positions, asking: NeighbourChoice | None) -> None:
        super().__init__(company, shared)
        self.asking = asking

    def predict(self, people: Positions, items: Positions) -> tuple[Floats, Sources]:
        values, sources = self._averages[items], np.zeros(len(people), np.int8)
        order = np.flatnonzero(items >= 0)
        order = order[np.argsort(people[order], kind="stable")]
        for rows in np.split(order, np.flatnonzero(np.diff(people[order])) + 1):
            if len(rows):
                wanted, which = np.unique(items[rows], return_inverse=True)
                own_values, own_sources = self._of_one(int(people[rows[0]]), wanted)
                values[rows], sources[rows] = own_values[which], own_sources[which]
        return values, sources

    def recommend(self, people: Positions, n: int) -> Iterator[Listing]:
        """An item with one generous rater is predicted well, so lists weigh popularity too."""
        company, everything = self.company, np.arange(len(self.company.catalogue))
        for person in people[:, None]:
            items = everything
            if self.asking and self.asking.scheme.joint and self.places[person[0]] >= 0:
                own = self._scores(person, items, self._of_one(int(person[0]), items, False)[0])
                (best,) = self._listed(person, own, np.zeros(1, np.int8), SHORTLIST * n)
                items = np.sort(np.array(best.items, np.intp))
            values, sources = self._of_one(int(person[0]), items, len(items) > 0)
            scores = np.full((1, len(company.catalogue)), -np.inf)
            scores[:, items] = self._scores(person, items, values)
            yield from self._listed(person, scores, sources.max(initial=0, keepdims=True), n)

    @staticmethod
    def items_in_list(company: Company, scheme: Scheme, n: int) -> int:
        """How many predictions one list takes from A, at most."""
        count = len(company.catalogue)
        return min(SHORTLIST * n, count) if scheme.joint else count

    def _scores(self, person: Positions, items: Positions, values: Floats) -> Floats:
        company, own = self.company, self.company.profiles.take(person).values
        margins = values - (own.mean() if len(own) else self._averages[-1])
        popularity = company.by_item.counts[items] / len(company.customers)
        return np.asarray(popularity * expit(margins * (_STEEPNESS / company.scale.span)))[None]

    def _of_one(self, person: int, items: Positions, ask: bool = True) -> tuple[Floats, Sources]:
        at_b = formulas.distances(self.company, person)
        place = int(self.places[person])
        if self.asking and ask and place >= 0 and len(self.shared) > 1:
            values, helped = self._together(self.asking, place, at_b, items)
        else:
            values, helped = self._local(at_b.similarities, items), np.zeros(len(items), bool)
        unknown = np.isnan(values)
        sources = np.where(helped, Source.PARTNER, ~unknown).astype(np.int8)
        return self.company.scale.clamp(np.where(unknown, self._averages[items], values)), sources

    def _together(
        self, asking: NeighbourChoice, place: int, at_b: Distances, items: Positions
    ) -> tuple[Floats, NDArray[np.bool_]]:
        """The predictions, and which of them A had a part in."""
        weights, shared = at_b.similarities, self.shared
        people = np.delete(np.arange(len(shared)), place)
        if asking.scheme.nearest:
            people = formulas.nearest(at_b.of(shared).similarities, asking.neighbours)
            if not len(people):
                return self._local(weights, items), np.zeros(len(items), bool)
            weights = weights * np.isin(np.arange(len(weights)), shared[people])
        from_a = asking.partner(place, people, at_b.of(shared[people]), items)
        if asking.scheme.joint:
            unshared = formulas.sums(self.company, weights * (self.places[:-1] < 0), items)
            return formulas.means(from_a + unshared), from_a[1] > 0
        share = asking.items_at_a / (asking.items_at_a + len(self.company.catalogue))
        at_a = formulas.means(from_a)
        return formulas.combined(at_a, self._local(weights, items), share), from_a[1] > 0

    def _local(self, weights: Floats, items: Positions) -> Floats:
        return formulas.means(formulas.sums(self.company, weights, items))

    @cached_property
    def _averages(self) -> Floats:
        """Each item's mean, and then the mean of all for the item -1."""
        by_item, mean = self.company.by_item, self.company.ratings.mean
        means = by_item.totals(by_item.values) / np.maximum(by_item.counts, 1)
        return np.append(np.where(by_item.counts > 0, means, mean), mean)
