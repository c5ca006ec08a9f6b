"""Which of a person's ratings puts an item on their list. It works for any model."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from hushrec.data.catalogue import Id
from hushrec.data.profiles import Positions, Profiles
from hushrec.models.model import Model

_CANDIDATES = 8
_NEAR = 0.8
"""An item is near another if it is more like it than this share of the catalogue is."""
# Some models score in single precision, where a smaller fall may be rounding.
_LEAST_FALL = 1e-5


def reasons(model: Model[Any], ratings: Mapping[Any, float], items: Iterable[Id]) -> dict[str, str]:
    """For each item, a liked item without whose rating the model would score it lower.

    Liked means rated above the middle of the scale, or played. A person believes only one that
    shares a tag with the item, or is near it. Eight are left out in turn, those with a shared tag
    first and then the nearest, and the first that lowers the score wins. There may be none.
    """
    profile, scale = Profiles.of_one(ratings, model.catalogue, model.scale), model.scale
    liked = profile.items[profile.values > (scale.middle if scale else 0)]
    if not len(liked):
        return {}
    scores, found = model.scores(profile)[0], {}
    for item in np.setdiff1d(model.catalogue.positions(items), [-1, *profile.items]).tolist():
        nearest = _believable(model, item, liked)[:_CANDIDATES]
        if not len(nearest):
            continue
        falls = scores[item] - model.scores(_without_each(profile, nearest))[:, item]
        if (lifting := falls > _LEAST_FALL * abs(scores[item])).any():
            found[model.catalogue[item]] = model.catalogue[nearest[lifting.argmax()]]
    return found


def _believable(model: Model[Any], item: int, liked: Positions) -> Positions:
    # A rating with no known tie to the item could only move it through the person's mean.
    alike, tags = np.nan_to_num(model.similarities(item), nan=-np.inf), model.catalogue.all_tags
    own = set(tags[item])
    shares = np.array([not own.isdisjoint(tags[each]) for each in liked.tolist()])
    near = alike[liked] >= np.quantile(alike, _NEAR, method="lower")
    order = np.lexsort((-alike[liked], ~shares))
    believed = np.isfinite(alike[liked]) & (shares | near)
    return np.asarray(liked[order[believed[order]]])


def _without_each(profile: Profiles, items: Positions) -> Profiles:
    copies = profile.take(np.zeros_like(items))
    return copies.keep(copies.items != items[copies.owners])
