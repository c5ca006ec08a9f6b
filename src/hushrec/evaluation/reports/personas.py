"""Made-up people, so that a report can show lists and no real person's ratings."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hushrec.data.catalogue import Catalogue
from hushrec.data.ratings import Ratings
from hushrec.models.model import Model

FEWEST_RATERS = 5
LIST_LENGTH = 5

_PEOPLE, _LIKES, _DISLIKES, _WELL_KNOWN = 3, 4, 2, 100


@dataclass(frozen=True)
class SampleList:
    """Titles. A `fallback` is not personal."""

    likes: list[str]
    dislikes: list[str]
    offered: list[str]
    fallback: bool


@dataclass(frozen=True)
class Persona:
    """Item ids. With play counts, nothing is disliked."""

    likes: tuple[str, ...] = ()
    dislikes: tuple[str, ...] = ()

    def ratings(self, like: Ratings) -> dict[str, float]:
        """On the scale of `like`."""
        low, high = (like.scale.low, like.scale.high) if like.scale else (0, 1)
        return dict.fromkeys(self.likes, high) | dict.fromkeys(self.dislikes, low)

    def shown(self, catalogue: Catalogue, offered: list[str], fallback: bool) -> SampleList:
        likes, dislikes = ([*map(catalogue.title, ids)] for ids in (self.likes, self.dislikes))
        return SampleList(likes, dislikes, offered, fallback)


def rare_items(ratings: Ratings) -> list[str]:
    """Showing one of these could point at the few people who rated it."""
    raters = np.bincount(ratings.profiles.items, minlength=len(ratings.catalogue))
    return [ratings.catalogue[item] for item in np.flatnonzero(raters < FEWEST_RATERS).tolist()]


def personas(model: Model[Any], ratings: Ratings) -> list[Persona]:
    """Each likes a well-known item and those nearest to it, and is unlike the ones before."""
    known = model.recommend({}, _WELL_KNOWN, exclude=rare_items(ratings)).items
    positions = model.catalogue.positions(known)
    free, nearness = np.ones(len(known), bool), np.full(len(known), -np.inf)
    made: list[Persona] = []
    while len(made) < _PEOPLE and free.sum() > _LIKES + _DISLIKES:
        first = np.flatnonzero(free)[nearness[free].argmin()]
        alike = np.nan_to_num(model.similarities(int(positions[first]))[positions])
        free[first] = False
        rest = np.flatnonzero(free)[np.argsort(-alike[free], kind="stable")]
        likes, dislikes = (
            [first, *rest[: _LIKES - 1]],
            rest[-_DISLIKES:] if ratings.scale else rest[:0],
        )
        made.append(Persona(tuple(known[i] for i in likes), tuple(known[i] for i in dislikes)))
        free[likes] = False
        np.maximum(nearness, alike, out=nearness)
    return made
