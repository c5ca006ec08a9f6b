"""Timed events, one by one, and merging them into one value for each user and item."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushrec.data.catalogue import Catalogue, Ids
from hushrec.data.profiles import Positions, Profiles
from hushrec.data.ratings import Ratings
from hushrec.data.scale import Scale

Numbers = NDArray[np.float64]

_BLOCK = 1 << 16


@dataclass(frozen=True, eq=False, repr=False)
class Events:
    """Event e: user `people[e]` gave item `items[e]` the rating or weight `values[e]`.

    They are in the order of their `times`, and in the source's order where those are equal.
    Plays have no `scale`, and a negative one takes back earlier ones, as a return does.
    """

    users: Ids
    catalogue: Catalogue
    people: Positions
    items: Positions
    values: Numbers
    times: Numbers
    scale: Scale | None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.values)

    def ratings(self) -> Ratings:
        """Plays of the same user and item add up, and the latest rating wins."""
        shape, plays = (len(self.users), len(self.catalogue)), self.scale is None
        profiles = merged(self.people, self.items, self.values, self.times, shape, plays=plays)
        if plays:
            profiles = profiles.keep(profiles.values > 0)
        return Ratings(self.users, self.catalogue, profiles, self.scale, self.notes)


def merged(
    people: Positions,
    items: Positions,
    values: Numbers,
    times: Numbers | None,
    shape: tuple[int, int],
    *,
    plays: bool,
) -> Profiles:
    """The sum of each pair's plays, or its latest rating: by time, and then by place."""
    pairs, rows = _sorted_pairs(people, items, shape)
    first = np.concatenate([[True], pairs[1:] != pairs[:-1]])
    values, times = gathered(values, rows), None if times is None else gathered(times, rows)
    if not first.all():
        # Most pairs occur once, so only the others are worked on.
        shared = np.flatnonzero(~(first & np.append(first[1:], True)))
        runs = np.flatnonzero(first[shared])
        winners = shared
        if times is not None:
            latest = np.fmax.reduceat(times[shared], runs)
            rivals = np.repeat(latest, np.diff(runs, append=len(shared)))
            winners = np.where((times[shared] == rivals) | np.isnan(rivals), shared, 0)
            times[shared[runs]] = latest
            times = times[first]
        values[shared[runs]] = (
            np.add.reduceat(values[shared], runs)
            if plays
            else values[np.maximum.reduceat(winners, runs)]
        )
        pairs, values = pairs[first], values[first]
    bits = shape[1].bit_length()
    starts = np.searchsorted(pairs, np.arange(shape[0] + 1) << bits)
    return Profiles(starts, _low_bits(pairs, bits), values, shape[1], times)


def gathered(values: NDArray[Any], places: NDArray[np.integer[Any]]) -> NDArray[Any]:
    """`values[places]`, about twice as fast for millions of narrow places."""
    found = np.empty(len(places), values.dtype)
    for start in range(0, len(places), _BLOCK):
        block = slice(start, start + _BLOCK)
        values.take(places[block], out=found[block], mode="clip")
    return found


def _sorted_pairs(
    people: Positions, items: Positions, shape: tuple[int, int]
) -> tuple[Positions, Positions]:
    """Each row's user and item as one number, in rising order, and the row that it came from."""
    pairs = np.left_shift(people, shape[1].bit_length(), dtype=np.int64)
    pairs |= items
    bits = len(pairs).bit_length()
    if shape[0].bit_length() + shape[1].bit_length() + bits > 63:
        order = np.argsort(pairs, kind="stable")
        return pairs[order], order
    # With the row in the low bits a plain sort will do, and that is far faster than an argsort.
    pairs <<= bits
    pairs |= np.arange(len(pairs), dtype=np.int32)
    pairs.sort()
    rows = _low_bits(pairs, bits)
    pairs >>= bits
    return pairs, rows


def _low_bits(numbers: Positions, bits: int) -> Positions:
    low = numbers.astype(np.int32)
    low &= (1 << bits) - 1
    return low
