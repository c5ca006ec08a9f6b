"""Lists before any training, from tags and a person's own history alone."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Floats, Profiles
from hushrec.data.scale import Scale
from hushrec.models.catalogue.keyed import KeyedModel, newest_of
from hushrec.models.catalogue.recency import places
from hushrec.models.catalogue.tags import Leanings, rarities_of
from hushrec.models.method import Figures, Method, Shapes


class _NoMethod(Method, frozen=True):
    name = "untrained"
    needs_ratings = False
    needs_catalogue = False


class Untrained(KeyedModel[Method]):
    """Scores items by the tags that they share with what the person liked, most of all of late.

    Among equals the newer item wins, or else the earlier in the catalogue. Every list is marked
    as a fallback.
    """

    def __init__(self, catalogue: Catalogue, scale: Scale | None = None) -> None:
        tags, rarities = rarities_of(catalogue.traits, np.ones(len(catalogue)))
        arrays = {"keys": tags[:0], "tags": tags, "rarities": rarities} | newest_of(catalogue)
        figures = Figures(devices=1, items=max(len(catalogue), 1), scale=scale)
        super().__init__(_NoMethod(), figures, catalogue, arrays)
        self._precedence = _precedence(catalogue)

    def checkpoint(self) -> Shapes:
        return {}

    def over(self, catalogue: Catalogue) -> Self:
        return self if catalogue is self.catalogue else type(self)(catalogue, self.scale)

    def is_personal(self, profiles: Profiles) -> NDArray[np.bool_]:
        return np.zeros(len(profiles), bool)

    def scores(self, profiles: Profiles) -> Floats:
        own = self.described(profiles)
        liked = own.keep(own.values >= self.scale.middle) if self.scale else own
        leanings = Leanings.of(self.parameters, liked, places(liked) ** -0.5)
        likeness = self._features @ leanings.over(self.catalogue.traits.vocabulary[0])
        return np.asarray(likeness.T + 1e-6 * self._precedence)

    def similarities(self, item: int) -> Floats:
        shared = self.shared_tags(item, slice(None))
        return np.where(shared > 0, shared, np.nan)

    def _merits(self, catalogue: Catalogue) -> Floats:
        return _precedence(catalogue)


def _precedence(catalogue: Catalogue) -> Floats:
    """From 0 for the first item to -1 for the last."""
    order = np.arange(len(catalogue))
    if catalogue.added is not None:
        order[np.argsort(-catalogue.added, kind="stable")] = order.copy()
    return -order / max(len(catalogue), 1)
