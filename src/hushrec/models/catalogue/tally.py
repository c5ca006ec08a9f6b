"""Choosing a blend: some devices hold out one event, and say which blends rank it well.

A blend is a weight for each component of the score. There are two: the first for histories with
no order, tried on any event, and the second for ordered ones, tried on the latest.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.data.traits import Traits
from hushrec.models.catalogue.recency import is_ordered
from hushrec.models.method import Figures, Shapes, State

_PRIME = 67_108_859  # its square is a whole number in JavaScript
_TESTERS = 6_000  # more would take events from the training, and choose no better
_FEWEST_EVENTS = 3
_RIVALS, _RIVAL_TAGS = 384, 16
_HALF_RANK = 10  # an event with this many items ahead of it gains half as much as the first
_SPREAD = 0.15  # gains that deviate this much between blends fill a tally
_TIE = 1e-4  # a rival that ties is ahead, however its score was rounded
_ENERGY = 0.3  # the squared length is sent times this; it tells the sampling error
_TRUST = 0.95  # the prior weight of the blend in use
_PEOPLE_PER_PASS = 16


def tester_share(figures: Figures) -> float:
    return min(_TESTERS * max(figures.noise, 1) / figures.devices, 1)


@dataclass(frozen=True, eq=False)
class Holdout:
    """Each of the `people` holds out one of the `entries`; `latest` if it was chosen as such."""

    people: Positions
    entries: Positions
    latest: NDArray[np.bool_]

    @classmethod
    def of(cls, profiles: Profiles, places: Floats, share: float) -> Self:
        """The items' keys stand in for chance, so a device holds out the same in every round."""
        keys, owners = profiles.traits.keys[profiles.items] % _PRIME, profiles.owners
        lots = 1 + profiles.totals(keys.astype(float)).astype(np.int64) % (_PRIME - 1)
        testing = (lots % 1000 < 1000 * share) & (profiles.counts >= _FEWEST_EVENTS)
        latest = is_ordered(profiles, places) & (lots % 3 > 0)
        order = 2 * places * latest[owners] + keys * lots[owners] % _PRIME / _PRIME
        least = np.full(len(profiles), np.inf)
        np.minimum.at(least, owners, order)
        entries = np.flatnonzero((order == least[owners]) & testing[owners])
        people, firsts = np.unique(owners[entries], return_index=True)
        return cls(people, entries[firsts], latest[people])

    def others(self, profiles: Profiles) -> NDArray[np.bool_]:
        """Which entries are not held out."""
        kept = np.ones(len(profiles.items), bool)
        kept[self.entries] = False
        return kept


def rival_shapes(figures: Figures) -> Shapes:
    count = min(figures.items, _RIVALS)
    width = min(figures.tags, _RIVAL_TAGS)
    return {"rivals": (count,), "rival_weights": (count,), "rival_tags": (count, width)}


def chosen_rivals(figures: Figures, traits: Traits, use: Floats) -> State:
    """Items drawn by their `use`, each with the number of items that it stands for.

    This is priority sampling (Duffield, Lund and Thorup, J. ACM 2007), with keys for chance.
    """
    count, width = rival_shapes(figures)["rival_tags"]
    priorities = use * _PRIME / (1 + traits.keys % _PRIME)
    order = np.argsort(-priorities)
    chosen, threshold = order[:count], priorities[order[count:][:1]].sum()
    rivals, tags = traits.take(chosen), np.full((count, width), -1)
    columns = np.arange(len(rivals.tags)) - rivals.starts[rivals.owners]
    fits = columns < width
    tags[rivals.owners[fits], columns[fits]] = rivals.tags[fits]
    weights = np.maximum(threshold / use[chosen], 1).astype(np.float32)
    return {"rivals": rivals.keys, "rival_weights": weights, "rival_tags": tags}


def rivals_of(state: State) -> Traits:
    tags = state["rival_tags"]
    return Traits(
        state["rivals"], np.append(0, np.cumsum((tags >= 0).sum(axis=1))), tags[tags >= 0]
    )


def tally_length(candidates: int) -> int:
    return 2 * (candidates + 2)


def tallies(state: State, leads: Floats, counted: Floats, latest: NDArray[np.bool_]) -> Floats:
    """On a device: how well its blend and each of the `candidates` ranks the held-out event.

    `leads` are people × components × rivals: each rival's value less the event's. `counted` are
    people × rivals: the rival's weight, or 0 for the person's own. No tally is longer than 1.
    """
    tried = np.stack([np.vstack([own, state["candidates"]]) for own in state["blends"]])
    kinds, ranks = latest.astype(int), np.empty((len(leads), tried.shape[1]), np.float32)
    for first in range(0, len(leads), _PEOPLE_PER_PASS):
        some = slice(first, first + _PEOPLE_PER_PASS)
        ahead = tried[kinds[some]] @ leads[some]
        np.greater(ahead, -_TIE, out=ahead)
        ranks[some] = (ahead @ counted[some, :, None])[..., 0]
    gains = 1 / (1 + ranks / _HALF_RANK)
    gains -= gains.mean(axis=1, keepdims=True)
    gains /= np.maximum(gains.std(axis=1, keepdims=True), _SPREAD) * gains.shape[1] ** 0.5
    said = np.zeros((len(leads), 2, gains.shape[1] + 1))
    said[np.arange(len(leads)), kinds] = np.column_stack([gains, _ENERGY * (gains**2).sum(axis=1)])
    return said.reshape(len(leads), 2 * said.shape[2]) / math.hypot(1, _ENERGY)


def chosen_blends(state: State, tally: Floats, noise: float) -> Floats:
    """The mean of the blends tried, by their evidence. With little, those in use stay."""
    blends, candidates = state["blends"].copy(), state["candidates"]
    untuned = (blends[0] == blends[1]).all()
    prior = np.append(_TRUST, np.full(len(candidates), (1 - _TRUST) / len(candidates)))
    for kind, (*gains, energy) in enumerate(tally.reshape(2, -1)):
        error = np.sqrt(2 * noise**2 + 2 * max(energy, 0) / _ENERGY / len(gains)) + 1e-9
        weights = prior * np.exp(2 * (np.array(gains) - max(gains)) / error)
        usual = blends[0 if untuned else kind]
        blends[kind] = weights @ np.vstack([usual, candidates]) / weights.sum()
    return blends
