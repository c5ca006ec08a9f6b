"""Made-up listeners and music, for the demo and for benchmarks."""

# ruff: noqa: SIM905
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from hushrec.data.catalogue import Catalogue, Ids
from hushrec.data.profiles import Positions, Profiles, blocks
from hushrec.data.ratings import Ratings
from hushrec.data.scale import Scale
from hushrec.errors import InputError

GENRES = ("jazz", "folk", "techno", "metal", "classical", "reggae", "hip-hop", "ambient")

_STARS = Scale(1, 5, 1)
_NOTE = "Generated data: the listeners, the items and the values are all made up."
_BLOCK_ENTRIES = 250_000
# A listener's favourite genre and their second.
_TASTES = np.array(list(permutations(range(len(GENRES)), 2)))
_ADJECTIVES = (
    "Upholstered Laminated Pickled Overdue Portable Inflatable Knitted Lukewarm Alphabetical "
    "Waterproof Reheated Folding Punctual Spare Magnetic Hexagonal Unclaimed Damp Polite Wobbly"
).split()
_NOUNS = (
    "Teaspoons Escalators Turnips Doorbells Postcodes Radiators Walruses Staplers Gondolas "
    "Biscuits Lampposts Anchovies Trolleys Glaciers Mittens Timetables Barnacles Kettles "
    "Semicolons Deckchairs"
).split()


def music_ratings(users: int = 2000, items: int = 300, seed: int = 0) -> Ratings:
    """Stars from listeners who each favour two genres, for albums with invented titles."""
    rng = np.random.default_rng(seed)
    profiles = _sample(users, items, users * min(40, max(1, items // 3)), rng, plays=False)
    names = [f"{adjective} {noun}" for adjective in _ADJECTIVES for noun in _NOUNS]
    rng.shuffle(names)
    titles = {}
    for item in range(items):
        volume, name = divmod(item, len(names))
        suffix = f", Vol. {volume + 1}" if volume else ""
        titles[f"album-{item + 1}"] = f"{names[name]}{suffix} ({GENRES[item % len(GENRES)]})"
    listeners = Ids(f"listener-{user + 1}" for user in range(users))
    return Ratings(listeners, Catalogue(titles, titles), profiles, _STARS, (_NOTE,))


def long_tail_ratings(
    users: int, items: int, ratings: int, seed: int = 0, plays: bool = False
) -> Ratings:
    """Exactly `ratings` stars or play counts, at 8 bytes each; ids are numbers from 0."""
    profiles = _sample(users, items, ratings, np.random.default_rng(seed), plays)
    people, catalogue = Ids(map(str, range(users))), Catalogue(map(str, range(items)))
    return Ratings(people, catalogue, profiles, None if plays else _STARS, (_NOTE,))


def _sample(users: int, items: int, total: int, rng: np.random.Generator, plays: bool) -> Profiles:
    """Item i is of genre i mod 8. People meet more of their two genres, and like them more."""
    if min(users, items) < 1 or not users <= total <= users * items:
        raise InputError(
            f"{users:,} users and {items:,} items cannot have {total:,} ratings; "
            "ask for at least one a user and at most one a pair"
        )
    counts = _activity(users, items, total, rng)
    starts = np.concatenate([[0], np.cumsum(counts)])
    genres = np.arange(items) % len(GENRES)
    obscurity = rng.permutation(items) + 1 + items / 100
    quality = rng.normal(0, 0.3, items) - 0.1 * np.log(obscurity / np.median(obscurity))
    favour = np.zeros((len(_TASTES), len(GENRES)))
    np.put_along_axis(favour, _TASTES, [[1.0, 0.7]], axis=1)
    shelves = np.array([np.argsort(obscurity / 6 ** own[genres]) for own in favour], np.int32)
    tastes = rng.integers(len(_TASTES), size=users)
    moods = 2.1 * favour[tastes] + rng.normal(0, 0.35, (users, len(GENRES)))
    moods += rng.normal(2.4, 0.25, (users, 1))

    chosen, values = np.empty(total, np.int32), np.empty(total, np.float32)
    for people in blocks(counts, _BLOCK_ENTRIES):
        owners = np.repeat(people, counts[people])
        entries = slice(starts[people[0]], starts[people[-1] + 1])
        place = np.arange(entries.start, entries.stop) - starts[owners]
        ranks = _distinct_ranks(owners, place, counts[owners], items, rng)
        picked = np.sort(owners * items + shelves[tastes[owners], ranks]) - owners * items
        liking = moods[owners, genres[picked]] + quality[picked]
        liking += 0.5 * rng.standard_normal(len(picked))
        chosen[entries] = picked
        values[entries] = np.ceil(np.exp(liking - 1)) if plays else np.clip(liking.round(), 1, 5)
    return Profiles(starts, chosen, values, items)


def _activity(users: int, items: int, total: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """Log-normal counts from 1 to `items` that add up to `total`."""
    weights = 0.3 + rng.lognormal(0, 0.9, users)
    counts = np.ones(users, np.int64)
    while left := total - counts.sum():
        wanting = np.flatnonzero(counts < items)
        counts[wanting] += rng.multinomial(left, weights[wanting] / weights[wanting].sum())
        np.minimum(counts, items, out=counts)
    return counts


def _distinct_ranks(
    owners: Positions, place: Positions, counts: Positions, items: int, rng: np.random.Generator
) -> Positions:
    """Ranks drawn by Zipf's law. One that its owner drew already moves to the next free rank."""
    head = 5 + items / 200
    drawn = (head * np.expm1(rng.random(len(owners)) * np.log1p(items / head))).astype(np.int64)
    apart = owners * 2 * items  # keeps each owner's running maximum from reaching the next
    slack = np.maximum.accumulate(np.sort(apart + drawn) - place) - apart
    ranks: Positions = np.minimum(slack, items - counts) + place
    return ranks
