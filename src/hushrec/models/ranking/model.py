"""The trained ranking model."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.errors import FormatError, InputError
from hushrec.limits import check_setting
from hushrec.models.catalogue.keyed import KeyedModel
from hushrec.models.catalogue.recency import is_ordered, places
from hushrec.models.method import Shapes
from hushrec.models.ranking.scoring import COMPONENTS, Items, People, scoring_shapes

_TAGS_IN_SIMILARITY = 1 / 3


class RankingModel(KeyedModel[Any]):
    """A score is a blend of the `COMPONENTS`. The checkpoint is the recommender's estimate."""

    def shapes(self) -> Shapes:
        sizes = self.length("keys"), self.length("tags"), self.learner.width
        return super().shapes() | scoring_shapes(*sizes)

    def checkpoint(self) -> Shapes:
        rows = self.length("keys")
        return (
            super().checkpoint()
            | dict.fromkeys(["support", "support_variance", "loading_variance"], (rows,))
            | {"loadings": (rows, self.learner.width), "count_variance": (self.figures.items,)}
            | {"heard": (), "people": ()}
        )

    def blend(self, *, ordered: bool = True) -> dict[str, float]:
        """Each component's weight, for histories with an order or for those without."""
        return dict(zip(COMPONENTS, self.parameters["blends"][int(ordered)].tolist(), strict=True))

    def blended(self, weights: Mapping[str, float]) -> Self:
        """A copy in which these components have these weights, for every history."""
        blends = self.parameters["blends"].copy()
        for name, weight in weights.items():
            if name not in COMPONENTS:
                raise InputError(f"no component is called {name!r}; use {', '.join(COMPONENTS)}")
            check_setting(f"the weight of {name}", weight, -1e3, 1e3)
            blends[:, COMPONENTS.index(name)] = weight
        arrays = self.parameters | {"blends": blends}
        return type(self)(self.learner, self.figures, self.catalogue, arrays)

    def scores(self, profiles: Profiles) -> Floats:
        items, own, arrays = self._items, self.described(profiles), self.parameters
        people = People.of(arrays, self.figures, own, Items.of(arrays, own.traits))
        return people.blended(items, arrays["blends"][is_ordered(own, places(own)).astype(int)])

    def similarities(self, item: int) -> Floats:
        return self.alike(item, slice(None))

    def alike(self, item: int, among: Positions | slice) -> Floats:
        """The cosine between directions, nearer to 0 where little is known, and between tags."""
        directions = self._items.directions
        alike = directions[among] @ directions[item]
        if len(self._items.tags):
            alike += _TAGS_IN_SIMILARITY * (self.shared_tags(item, among) - alike)
        return np.where(alike, alike, np.nan)

    @cached_property
    def _items(self) -> Items:
        if self.parameters["floor"] < 0 or (self.parameters["rarities"] < 0).any():
            raise FormatError("the model's numbers are damaged; train or fetch it again")
        return Items.of(self.parameters, self.catalogue.traits)
