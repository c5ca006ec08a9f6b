"""The simple answer that any model must beat: averages for ratings, popularity for lists."""

from typing import Any

import numpy as np

from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.data.ratings import Ratings
from hushrec.evaluation.trial import Trial
from hushrec.models.method import Figures, Method, Shapes
from hushrec.models.model import Model, Predictions

# As if each item and each user had this many more ratings, all average.
_ITEM_DAMPING = 10
_USER_DAMPING = 5


class _Baseline(Method, frozen=True):
    name = "baseline"


class _Averages(Model[_Baseline]):
    """rating = mean + item bias + user bias"""

    def shapes(self) -> Shapes:
        return {"mean": (), "bias": (self.figures.items,), "count": (self.figures.items,)}

    @property
    def predicts_ratings(self) -> bool:
        return self.scale is not None

    def scores(self, profiles: Profiles) -> Floats:
        return np.tile(self.parameters["count"], (len(profiles), 1))

    def estimates(self, profiles: Profiles, people: Positions, items: Positions) -> Predictions:
        assert self.scale
        expected = self.parameters["mean"] + np.append(self.parameters["bias"], 0)
        own = _user_biases(profiles, expected)
        fallback = (items < 0) | (profiles.counts[people] == 0)
        return Predictions(self.scale.clamp(expected[items] + own[people]), fallback)


def _user_biases(profiles: Profiles, expected: Floats) -> Floats:
    residuals = profiles.values - expected[profiles.items]
    return profiles.totals(residuals) / (profiles.counts + _USER_DAMPING)


def baseline(ratings: Ratings) -> Trial:
    """Fitted in the clear, with no privacy."""
    profiles, items, mean = ratings.profiles, len(ratings.catalogue), ratings.mean
    count, bias = np.bincount(profiles.items, minlength=items).astype(float), np.zeros(items)
    own: Any = np.zeros(len(profiles))
    for _ in range(3):
        residuals = profiles.values - mean - own[profiles.owners]
        bias = np.bincount(profiles.items, residuals, items) / (count + _ITEM_DAMPING)
        own = _user_biases(profiles, mean + bias)
    figures = Figures(devices=len(profiles), items=items, scale=ratings.scale)
    parameters = {"mean": np.array(mean), "bias": bias, "count": count}
    return Trial(_Averages(_Baseline(), figures, ratings.catalogue, parameters), ratings)
