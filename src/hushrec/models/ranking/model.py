"""The trained ranking model, and how it reads a profile."""

from functools import cached_property
from typing import Any

import numpy as np

from hushrec.data.profiles import Floats, Profiles
from hushrec.models.method import Figures, Shapes
from hushrec.models.model import Model


def interest(figures: Figures, profiles: Profiles) -> Floats:
    """One number per entry: 1 for a rating of any value, and √log₂(1 + n) for n plays."""
    if figures.scale is not None:
        return np.ones(len(profiles.items))
    strengths: Floats = np.sqrt(np.log2(1 + profiles.values))
    return strengths


class RankingModel(Model[Any]):
    """score(i) = popularity[i] + lifts[i] · factors[i] · Σ_j interest_j · weights[j] · factors[j]

    The checkpoint is the recommender's estimate.
    """

    def shapes(self) -> Shapes:
        items, rank = self.figures.items, self.learner.width
        return dict.fromkeys(["weights", "lifts", "popularity"], (items,)) | {
            "factors": (items, rank)
        }

    def checkpoint(self) -> Shapes:
        items, rank = self.figures.items, self.learner.width
        return (
            dict.fromkeys(["support", "support_variance", "loading_variance"], (items,))
            | {"loadings": (items, rank)}
            | dict.fromkeys(["size", "people"], (1,))
        )

    def scores(self, profiles: Profiles) -> Floats:
        entries = interest(self.figures, profiles) * self.parameters["weights"][profiles.items]
        tastes = profiles.matrix(entries.astype(np.float32)) @ self.parameters["factors"]
        scores: Floats = tastes @ self._lifted
        scores += self.parameters["popularity"]
        return scores

    def similarities(self, item: int) -> Floats:
        """The cosine between items' factors, nearer to 0 where little is known of either."""
        alike: Floats = self._directions @ self._directions[item]
        return alike

    @cached_property
    def _lifted(self) -> Floats:
        return np.ascontiguousarray(self.parameters["factors"].T * self.parameters["lifts"])

    @cached_property
    def _directions(self) -> Floats:
        factors = self.parameters["factors"].astype(np.float64)
        squares = (factors**2).sum(1, keepdims=True)
        return factors / np.where(squares > 0, np.sqrt(squares + squares.mean() / 4), np.nan)
