"""A made-up shop: many tagged items, and customers who each buy a few."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from hushrec.data.catalogue import Catalogue, Ids
from hushrec.data.events import Events, Numbers
from hushrec.data.ratings import Ratings
from hushrec.data.tags import Tags
from hushrec.errors import InputError

Labels = NDArray[np.int64]

OPENING = 1_577_836_800  # 1 January 2020
_DAY, _YEAR = 86_400, 365
_NOTE = "Generated data: the customers, the items and the events are all made up."
# What a customer looks for: a niche, which no tag names, its category, a brand, or anything.
_MOTIVES = (0.3, 0.35, 0.15, 0.2)
_TREND_DAYS, _TRENDS_A_DAY = 4, 3


def shop_ratings(users: int = 20_000, items: int = 10_000, seed: int = 0) -> Ratings:
    """A year of `shop_events`, added up for each customer and item."""
    return shop_events(users, items, seed).ratings()


def shop_events(
    users: int = 20_000,
    items: int = 10_000,
    seed: int = 0,
    *,
    events: float = 9,
    years: float = 1,
    new_items: float = 0,
    trends: float = 0,
    turnover: float = 0,
) -> Events:
    """Purchases by `users` customers at a time, who make `events` a year on average.

    The share `new_items` of the items is added day by day, and demand for an item fades with
    its age. The share `trends` of the events goes to items that are in fashion for a few days.
    The share `turnover` of the customers is replaced each year.
    """
    shares = (new_items, trends, turnover)
    if min(users, items, events * years) < 1 or not 0 < years <= 20 or min(shares) < 0:
        raise InputError("a shop needs users, items, an event for each user, and at most 20 years")
    if max(shares) > 1:
        raise InputError("new_items, trends and turnover are shares, from 0 to 1")
    rng = np.random.default_rng(seed)
    products = _Products(items, int(new_items * (items - 1)), years * _YEAR, rng)

    activity = rng.lognormal(0, 0.8, users)
    counts = 1 + rng.poisson((events * years - 1) * activity / activity.mean())
    seats = np.repeat(np.arange(users), counts)
    days = rng.uniform(0, years * _YEAR, len(seats))
    generation = (rng.random(users)[seats] + days / _YEAR * turnover).astype(np.int64)
    people = np.unique(generation * users + seats, return_inverse=True)[1]

    # Each customer has two lasting interests, and one that changes with the season.
    seasons = (rng.random(users)[seats] + days / 120).astype(np.int64)
    interest = rng.choice(3, len(days), p=(0.4, 0.2, 0.4))
    interest = np.where(interest < 2, interest, 2 + seasons)
    keys = people * (interest.max() + 1) + interest
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    liked = products.draw(products.groups[-1], np.zeros_like(first), days[first], rng)[which]

    bought = liked.copy()
    motives = rng.choice(len(_MOTIVES), len(days), p=_MOTIVES)
    for motive, groups in enumerate(products.groups):
        own = motives == motive
        bought[own] = products.draw(groups, groups[liked[own]], days[own], rng)
    following = rng.random(len(days)) < trends
    bought[following] = products.in_fashion(days[following], rng)

    order = np.argsort(days)
    return Events(
        Ids(f"customer-{at + 1}" for at in range(people.max() + 1)),
        products.catalogue(),
        people[order].astype(np.int32),
        bought[order].astype(np.int32),
        np.ones(len(days)),
        OPENING + np.floor(days[order] * _DAY),
        None,
        (_NOTE,),
    )


class _Products:
    """Items in the order of the day they were added. The first ones are there from day 0."""

    def __init__(self, items: int, new: int, days: float, rng: Generator) -> None:
        self.days = int(np.ceil(days))
        self.added = np.concatenate(
            [np.zeros(items - new), np.sort(rng.integers(self.days, size=new))]
        )
        niche_count, category_count = 1 + items // 40, 1 + int(items**0.5 / 2)
        niches = rng.integers(niche_count, size=items)
        categories = _skewed(category_count, niche_count, rng)[niches]
        brands = categories * 12 + _skewed(12, items, rng)
        self.groups = (niches, categories, brands, np.zeros(items, np.int64))
        self.tagged = {"department": categories % 12, "category": categories, "brand": brands}
        # Demand that fades exponentially with age keeps its proportions from day to day.
        self.demand = np.exp(self.added / _YEAR) / (rng.permutation(items) + 5 + items / 1000)

    def draw(self, groups: Labels, wanted: Labels, days: Numbers, rng: Generator) -> Labels:
        """For each day, an item of the wanted group that has been added by then, by demand."""
        order = np.argsort(groups, kind="stable")
        keys = groups[order] * (self.days + 2) + self.added[order]
        low = np.searchsorted(keys, wanted * (self.days + 2))
        high = np.searchsorted(keys, wanted * (self.days + 2) + days, side="right")
        below = np.concatenate([[0], np.cumsum(self.demand[order])])
        drawn = np.searchsorted(below, rng.uniform(below[low], below[high]), side="right") - 1
        # A group that has no item yet gives way to one of the oldest.
        oldest = rng.integers(np.count_nonzero(self.added == 0), size=len(days))
        return np.where(high > low, order[np.clip(drawn, low, high - 1)], oldest)

    def in_fashion(self, days: Numbers, rng: Generator) -> Labels:
        """Each day a few items, most of them recent, start a trend that fades within days."""
        on_sale = np.searchsorted(self.added, np.arange(self.days), side="right")[:, None]
        hits = (on_sale * (1 - rng.uniform(0.1, 1, (self.days, _TRENDS_A_DAY)) ** 4)).astype(int)
        began = np.maximum(days - rng.exponential(_TREND_DAYS, len(days)), 0).astype(np.int64)
        chosen: Labels = hits[began, _skewed(_TRENDS_A_DAY, len(days), rng)]
        return chosen

    def catalogue(self) -> Catalogue:
        names: list[str] = []
        indices = []
        for kind, labels in self.tagged.items():
            indices.append(labels + len(names))
            names += [f"{kind}-{at + 1}" for at in range(labels.max() + 1)]
        count = len(self.added)
        owners = np.tile(np.arange(count), len(indices))
        return Catalogue(
            Ids(f"item-{at + 1}" for at in range(count)),
            tags=Tags.from_entries(owners, np.concatenate(indices), names, count),
            added=OPENING + self.added * _DAY,
        )


def _skewed(labels: int, count: int, rng: Generator) -> Labels:
    weights = 1 / (np.arange(labels) + 1 + labels / 20)
    return rng.choice(labels, count, p=weights / weights.sum())
