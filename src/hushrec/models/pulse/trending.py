"""A model's lists, blended with what the crowd is using now."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.data.traits import find
from hushrec.errors import FormatError
from hushrec.models.catalogue.keyed import KeyedModel
from hushrec.models.catalogue.recency import places
from hushrec.models.catalogue.tags import Leanings
from hushrec.models.catalogue.untrained import Untrained
from hushrec.models.method import Shapes, misfit
from hushrec.models.model import Predictions

BLENDS = {
    "trends": (1, 0, 0, 0),
    "trends and tags": (1, 1.5, 0, 0),
    "tags and trends": (1, 4, 0, 0),
    "trends and some taste": (1, 0.75, 0.5, 0),
    "trends and taste": (1, 0, 1, 0),
    "the model and trends": (0.5, 0, 1, 0.5),
    "the model": (0, 0, 1, 1),
}
"""The weights of: the trend, likeness in tags, the model's personal part, and the rest of it."""
UNTRAINED_BLENDS = 3
"""The first ones need no model."""
MOST_TRENDING = 1_000

_EVENTS_FOR_HALF_TRUST = 3


class Trends(msgspec.Struct, frozen=True):
    """The log of each item's `recent` and `lasting` use. The last entry is for all other items."""

    keys: np.ndarray
    recent: np.ndarray
    lasting: np.ndarray
    blend: Annotated[int, msgspec.Meta(ge=0, lt=len(BLENDS))]
    newest: float
    """No pulse has counted the items that were added later."""

    def __post_init__(self) -> None:
        count = min(self.keys.size, 2 * MOST_TRENDING)
        shapes: Shapes = {"keys": (count,), "recent": (count + 1,), "lasting": (count + 1,)}
        if problem := misfit({name: getattr(self, name) for name in shapes}, shapes):
            raise FormatError(f"malformed trends: {problem}")

    def of(self, catalogue: Catalogue) -> tuple[Floats, Floats]:
        rows = find(self.keys, catalogue.traits.keys)
        return self.recent.astype(np.float32)[rows], self.lasting.astype(np.float32)[rows]


@dataclass(frozen=True, eq=False)
class Parts:
    """What some people's scores are blended from. Each is computed when it is first needed."""

    model: "Trending"
    profiles: Profiles

    def blended(self, blend: int) -> Floats:
        """People × items, or one row for all."""
        trend, tags, personal, usual = [*BLENDS.values()][blend]
        scores = trend * self.model.recent[None]
        if tags:
            scores = scores + np.float32(tags) * self._likeness
        if personal:
            scores = scores + np.float32(usual - personal) * self.model.usual
            scores = scores + np.float32(personal) * self._scores
        return scores

    @cached_property
    def _likeness(self) -> Floats:
        return self.model.likeness(self.profiles)

    @cached_property
    def _scores(self) -> Floats:
        return self.model.base.scores(self.profiles).astype(np.float32, copy=False)


class Trending(KeyedModel[Any]):
    """It differs from `base` in its lists alone."""

    def __init__(self, base: KeyedModel[Any], trends: Trends) -> None:
        self.base, self.trends = base, trends
        self.is_trained = not isinstance(base, Untrained)
        self.blend = trends.blend if self.is_trained or trends.blend < UNTRAINED_BLENDS else 1
        self.recent, self.lasting = trends.of(base.catalogue)
        super().__init__(base.learner, base.figures, base.catalogue, base.parameters)

    def shapes(self) -> Shapes:
        return self.base.shapes()

    def checkpoint(self) -> Shapes:
        return self.base.checkpoint()

    def over(self, catalogue: Catalogue) -> Self:
        return type(self)(self.base.over(catalogue), self.trends)

    def scores(self, profiles: Profiles) -> Floats:
        scores = Parts(self, profiles).blended(self.blend)
        return scores if len(scores) == len(profiles) else scores.repeat(len(profiles), axis=0)

    def likeness(self, profiles: Profiles) -> Floats:
        """People × items, in tags. A short history says less."""
        own = self.described(profiles)
        leanings = Leanings.of(self.parameters, own, places(own) ** -0.5)
        trust = (own.counts / (own.counts + _EVENTS_FOR_HALF_TRUST)).astype(np.float32)
        tags = leanings.over(self.catalogue.traits.vocabulary[0]) * trust
        return np.ascontiguousarray((self._features @ tags).T)

    @cached_property
    def usual(self) -> Floats:
        """The model's scores for someone with no history."""
        nobody = Profiles.of_one({}, self.catalogue, self.scale)
        return self.base.scores(nobody).astype(np.float32)

    def is_personal(self, profiles: Profiles) -> NDArray[np.bool_]:
        return super().is_personal(profiles) & bool(self.blend)

    def similarities(self, item: int) -> Floats:
        return self.base.similarities(item)

    def alike(self, item: int, among: Positions) -> Floats:
        return self.base.alike(item, among)

    def estimates(self, profiles: Profiles, people: Positions, items: Positions) -> Predictions:
        return self.base.estimates(profiles, people, items)

    @cached_property
    def _new(self) -> Positions:
        """An item that a pulse has counted needs no place kept for it."""
        added = self.catalogue.added
        return np.flatnonzero([] if added is None else added > self.trends.newest)

    def _new_in(self, catalogue: Catalogue) -> NDArray[np.bool_]:
        return self.base._new_in(catalogue)

    def _merits(self, catalogue: Catalogue) -> Floats:
        merits = self.base._merits(catalogue)
        trending = self.trends.of(catalogue)[0] > self.trends.recent[-1]
        return np.where(trending, merits.max(initial=0) + 1, merits)
