"""The Jukebox top-N, which van Duijnhoven (2003, chapter 1) sets as the quality to match."""

from typing import ClassVar

import numpy as np

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Floats, Profiles
from hushrec.data.scale import Scale
from hushrec.models.features import Feature
from hushrec.models.learner import Figures, State
from hushrec.models.user_knn import UserKNN, UserKNNModel


class Jukebox(UserKNN, frozen=True, kw_only=True):
    """Each like-minded peer gives one point to every item that they liked.

    Ratings are predicted as by user-knn with the same settings.
    """

    name: ClassVar[str] = "jukebox"

    similarity: str = "kappa"
    threshold: float | None = 0.3
    min_overlap: int | None = 5

    def model(self, figures: Figures, catalogue: Catalogue, parameters: State) -> "JukeboxModel":
        return JukeboxModel(self, figures, catalogue, parameters)


def liked(scale: Scale) -> Feature:
    """Whether a rating lies in the top quarter of the scale: 4 or 5 out of 1 to 5."""
    least = scale.high - scale.span * (0.25 + 1e-9)
    return Feature(lambda v: (v >= least).astype(np.float64), 1.0, 1.0)


class JukeboxModel(UserKNNModel):
    def points(self, weights: Floats) -> Floats:
        """Askers × items, from the weights of peers × askers."""
        likes = self.peers.matrix(liked(self.averages.scale).of(self.peers.values))
        points: Floats = (likes.T @ (weights > 0).astype(np.float64)).T
        return points

    def _block_scores(self, profiles: Profiles) -> Floats:
        """Points, plus less than half a point for being widely liked, which settles ties."""
        likes = self.points(np.ones((len(self.peers), 1)))
        return self.points(self.weights(profiles)) + likes / (2 * len(self.peers) + 1)
