"""The best that B does with its own data."""

from functools import cached_property
from typing import Any

from hushrec.data.ratings import Ratings
from hushrec.models.factors.learner import Factors
from hushrec.models.factors.model import FactorModel
from hushrec.models.model import Model
from hushrec.models.ranking.learner import Ranking

SCORES_PER_BLOCK = 2_000_000


class Alone:
    """Each model is fitted when it is first needed."""

    def __init__(self, ratings: Ratings, seed: int | None) -> None:
        self.ratings, self._seed = ratings, seed

    @cached_property
    def lister(self) -> Model[Any]:
        return Ranking().fit(self.ratings, seed=self._seed)

    @cached_property
    def predictor(self) -> FactorModel:
        model = Factors().fit(self.ratings, seed=self._seed)
        assert isinstance(model, FactorModel)
        return model
