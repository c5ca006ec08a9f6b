"""Which of a person's ratings puts an item on their list. It works for any model."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from hushrec.data.catalogue import Id
from hushrec.data.profiles import Positions, Profiles
from hushrec.models.model import Model

_CANDIDATES = 8
# Some models score in single precision, where a smaller fall may be rounding.
_LEAST_FALL = 1e-5


def reasons(model: Model[Any], ratings: Mapping[Any, float], items: Iterable[Id]) -> dict[str, str]:
    """For each item, a liked item without whose rating the model would score it lower.

    Liked means rated above the middle of the scale, or played. The eight most like the item are
    left out in turn, and the largest fall wins. An item that none of them lifts has no entry.
    """
    profile, scale = Profiles.of_one(ratings, model.catalogue, model.scale), model.scale
    liked = profile.items[profile.values > (scale.middle if scale else 0)]
    if not len(liked):
        return {}
    scores, found = model.scores(profile)[0], {}
    for item in np.setdiff1d(model.catalogue.positions(items), [-1, *profile.items]).tolist():
        alike = model.similarities(item)[liked]
        # A rating with no known tie to the item could only move it through the person's mean.
        nearest = liked[np.argsort(-alike, kind="stable")[: np.isfinite(alike).sum()]][:_CANDIDATES]
        if not len(nearest):
            continue
        falls = scores[item] - model.scores(_without_each(profile, nearest))[:, item]
        if falls.max() > _LEAST_FALL * abs(scores[item]):
            found[model.catalogue[item]] = model.catalogue[nearest[falls.argmax()]]
    return found


def _without_each(profile: Profiles, items: Positions) -> Profiles:
    copies = profile.take(np.zeros_like(items))
    return copies.keep(copies.items != items[copies.owners])
