"""The part of a neighbour model that a device holds when the rest stays with others."""

from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Floats, Profiles
from hushrec.models.method import Figures, Shapes, State
from hushrec.models.neighbours.averages import Averages
from hushrec.models.neighbours.neighbourhood import (
    Neighbourhood,
    NeighbourModel,
    read_averages,
    scale_of,
)


class PublicPart(NeighbourModel[Neighbourhood]):
    """A method's settings, and each item's count and mean.

    One person's totals come from a private query. Without them, every answer is a fallback.
    """

    def __init__(
        self, learner: Neighbourhood, figures: Figures, catalogue: Catalogue, parameters: State
    ) -> None:
        super().__init__(learner, figures, catalogue, parameters)
        self._averages = read_averages(figures, parameters)
        self._answer: Floats | None = None

    @classmethod
    def of(cls, model: NeighbourModel[Any]) -> Self:
        averages = {"counts": model.averages.counts, "means": model.averages.means}
        return cls(model.learner, model.figures, model.catalogue, averages)

    def answered(self, totals: Floats) -> Self:
        """A copy for the one person with these totals × items. NaN marks an unscored item."""
        personal = copy(self)
        personal._answer = totals
        return personal

    def shapes(self) -> Shapes:
        return dict.fromkeys(("counts", "means"), (len(self.catalogue),))

    @property
    def averages(self) -> Averages:
        return self._averages

    def totals(self, profiles: Profiles) -> Floats:
        return self._tallies(profiles)[: 1 + len(self.rule.features)]

    def is_personal(self, profiles: Profiles) -> NDArray[np.bool_]:
        return super().is_personal(profiles) & bool(self._given[0].any())

    def _block_scores(self, profiles: Profiles) -> Floats:
        scores = self.learner.scores(self.averages, profiles, self._tallies(profiles))
        return (
            scores if self._answer is None else np.where(np.isnan(self._answer[0]), -np.inf, scores)
        )

    def _tallies(self, profiles: Profiles) -> Floats:
        return self._given[:, None].repeat(len(profiles), axis=1)

    @property
    def _given(self) -> Floats:
        if self._answer is not None:
            return np.nan_to_num(self._answer)
        return np.zeros((len(self.learner.tallied(scale_of(self.figures))), len(self.catalogue)))
