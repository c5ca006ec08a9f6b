"""What the two factor models share: lists by the chance of being tried and liked, and likeness."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Floats, Profiles
from hushrec.errors import FormatError
from hushrec.models.method import Figures, Method, Shapes, State
from hushrec.models.model import Model

# People lean toward their past choices only in part, and a short profile says little about them.
_LEANING, _FEW_CHOICES = 0.6, 15
_VARIANCES = {"error", "variances", "noises"}


class LoadingsModel(Model[Any]):
    """A model with `loadings`, `popularity`, the variance `error`, and perhaps `biases`."""

    def __init__(
        self, learner: Method, figures: Figures, catalogue: Catalogue, parameters: State
    ) -> None:
        super().__init__(learner, figures, catalogue, parameters)
        unsigned = parameters.keys() & {*_VARIANCES, "popularity"}
        if not parameters["error"] or any((parameters[name] < 0).any() for name in unsigned):
            raise FormatError("malformed model: it has an impossible variance; fetch it again")

    @staticmethod
    @abstractmethod
    def layout(items: int, rank: int) -> Shapes: ...

    def shapes(self) -> Shapes:
        return self.layout(len(self.catalogue), self.learner.rank)

    def similarities(self, item: int) -> Floats:
        """The cosine between loadings."""
        loadings = self.parameters["loadings"]
        lengths = np.linalg.norm(loadings, axis=1)
        products = lengths * lengths[item]
        return np.asarray(loadings @ loadings[item] / np.where(products > 0, products, np.nan))

    def chances(self, profiles: Profiles, margins: Floats) -> Floats:
        """The chance that each item is a person's next, and that they rate it above their mean.

        `margins` are the predicted ratings less the person's mean. The chance of being next is
        the item's popularity, tilted toward the traits of the items that the person chose.
        """
        traits, fame = self._exposure
        chosen = np.column_stack([profiles.totals(trait[profiles.items]) for trait in traits])
        tried = (_LEANING * chosen / (profiles.counts[:, None] + _FEW_CHOICES)) @ traits + fame
        tried = np.exp(tried - tried.max(1, keepdims=True))
        # This logistic curve is within 0.01 of the normal distribution function, and quicker.
        liked = 1 + np.tanh(margins * (0.85 / np.sqrt(self.parameters["error"])))
        return np.asarray(tried * liked / (2 * tried.sum(1, keepdims=True)))

    @cached_property
    def _exposure(self) -> tuple[Floats, Floats]:
        """Traits × items, uncorrelated over all ratings, and the logarithm of popularity."""
        arrays = self.parameters
        popularity = arrays["popularity"] + 1e-12
        traits = np.column_stack([arrays["loadings"], arrays.get("biases", 0 * popularity)])
        traits -= np.average(traits, axis=0, weights=popularity)
        variances, axes = np.linalg.eigh((traits.T * popularity) @ traits / popularity.sum())
        whitened = axes / np.sqrt(variances + 0.02 * variances.mean() + 1e-12)
        return whitened.T @ traits.T, np.log(popularity)
