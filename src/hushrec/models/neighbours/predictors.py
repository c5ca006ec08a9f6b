"""Predictors as data: weighted totals of features of the neighbours' ratings, and a formula.

Between users, the neighbours are the peers who rated the item. Between items, they are the
items that the person rated. Equation numbers are those of van Duijnhoven (2003).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from hushrec.data.profiles import Floats
from hushrec.data.scale import Scale
from hushrec.models.neighbours.features import RATED, Feature, Levels, power, ratio


@dataclass(frozen=True, eq=False)
class Predictor:
    """The totals are the support Σ |s|, then Σ s × feature for each of `features`.

    `close(totals, usual)` takes them stacked on axis 0, with the mean or baseline of each
    rating to predict. It gives NaN where there is no support, and does not clip. If `centred`,
    the features take ratings less their own mean or baseline.
    """

    features: tuple[Feature, ...]
    close: Callable[[Floats, Floats], Floats]
    centred: bool = False

    def factors(self, weights: Floats) -> Iterator[tuple[Floats, Feature]]:
        """For each total, the weights and the feature that they multiply."""
        yield np.abs(weights), RATED
        for feature in self.features:
            yield weights, feature


def standard(scale: Scale, damping: float) -> Predictor:
    """usual + Σ s w / (Σ |s| + damping) (2.12, 2.19)."""

    def close(totals: Floats, usual: Floats) -> Floats:
        return usual + _damped(totals[1], totals[0], damping)

    return Predictor((power(1, scale.span),), close, centred=True)


def simple(scale: Scale, damping: float) -> Predictor:
    """(Σ s v + damping × usual) / (Σ |s| + damping) (2.13)."""

    def close(totals: Floats, usual: Floats) -> Floats:
        return _damped(totals[1] + damping * usual, totals[0], damping)

    return Predictor((power(1, max(scale.high, -scale.low)),), close)


def _damped(total: Floats, support: Floats, damping: float) -> Floats:
    return ratio(total, support + damping * (support > 0))


def majority(scale: Scale) -> Predictor:
    """The vote whose class has the most weight (2.14).

    Ties go to the vote with most weight of its own, then to the one nearest the usual rating.
    """
    levels = Levels.of(scale, "the majority predictor")

    def close(totals: Floats, usual: Floats) -> Floats:
        shares = np.moveaxis(ratio(totals[1:], totals[0]), 0, -1)
        nearness = -np.abs(levels.votes - usual[..., None]) / scale.span
        leading = np.ones(shares.shape, np.bool_)
        for merit in shares @ (levels.classes.T @ levels.classes), shares, nearness:
            running = np.where(leading, merit, -np.inf)
            leading = running >= running.max(-1, keepdims=True) - 1e-6
        return np.where(totals[0] > 0, levels.votes[leading.argmax(-1)], np.nan)

    return Predictor(tuple(levels.indicators()), close)
