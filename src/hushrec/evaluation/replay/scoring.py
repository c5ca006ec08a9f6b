"""Scoring each event against the list that its device showed, and against two clear baselines."""

from typing import Any

import numpy as np

from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.models.model import Model
from hushrec.models.pulse.tally import LIST_LENGTH, gain_of

HALF_LIFE_DAYS = 2


def listed_gains(model: Model[Any], histories: Profiles, keys: Positions) -> Floats:
    """For each history, the gain of the item with this key."""
    if not len(model.catalogue):
        return np.zeros(len(keys))
    listed = [
        np.where(s > -np.inf, model.catalogue.traits.keys[i], -1)
        for _, i, s in model.best(histories, LIST_LENGTH)
    ]
    hits = np.concatenate(listed) == keys[:, None]
    return gain_of(np.where(hits.any(axis=1), hits.argmax(axis=1), LIST_LENGTH))


class Counts:
    """The most used items, known in the clear. Each day an event counts `fading` times as much."""

    def __init__(self, items: int, fading: float) -> None:
        self._counts, self._fading = np.zeros(items), fading

    def add(self, items: Positions) -> None:
        self._counts = self._fading * self._counts + np.bincount(items, minlength=len(self._counts))

    def gains(self, histories: Profiles, items: Positions, listable: np.ndarray) -> Floats:
        places = np.empty(len(self._counts), np.intp)
        places[np.argsort(np.where(listable, -self._counts, np.inf), kind="stable")] = np.arange(
            len(places)
        )
        own, wanted = places[histories.items], places[items][histories.owners]
        ahead = places[items] - histories.totals((own < wanted).astype(float)).astype(np.intp)
        unseen = histories.totals((own == wanted).astype(float)) == 0
        return np.where(listable[items] & unseen, gain_of(ahead), 0)
