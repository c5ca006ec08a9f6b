"""The Jukebox top-N, which van Duijnhoven (2003, chapter 1) sets as the quality to match."""

from typing import ClassVar

import numpy as np

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Floats, Profiles
from hushrec.data.scale import Scale
from hushrec.models.method import Figures, State
from hushrec.models.neighbours.averages import Averages
from hushrec.models.neighbours.features import Feature
from hushrec.models.user_knn import UserKNN, UserKNNModel


class Jukebox(UserKNN, frozen=True, kw_only=True):
    """Each like-minded peer gives one point to every item that they liked.

    Ratings are predicted as by user-knn with the same settings.
    """

    name: ClassVar[str] = "jukebox"

    similarity: str = "kappa"
    threshold: float | None = 0.3
    min_overlap: int | None = 5

    def with_peers(self, figures: Figures, catalogue: Catalogue, peers: State) -> "JukeboxModel":
        return JukeboxModel(self, figures, catalogue, peers)

    def tallied(self, scale: Scale) -> list[Feature]:
        return [*super().tallied(scale), liked(scale)]

    def factors(self, scale: Scale, weights: Floats) -> list[Floats]:
        return [*super().factors(scale, weights), (weights > 0).astype(np.float64)]

    def votes(self, averages: Averages, profiles: Profiles) -> list[Floats]:
        return [*super().votes(averages, profiles), liked(averages.scale).of(profiles.values)]

    def scores(self, averages: Averages, profiles: Profiles, totals: Floats) -> Floats:
        """Points (the last total), plus under half a point for being widely liked."""
        liking = averages.counts * (averages.means - averages.scale.low) / averages.scale.span
        scores: Floats = totals[-1] + liking / (2 * averages.counts.max() + 1)
        return scores


def liked(scale: Scale) -> Feature:
    """Whether a rating lies in the top quarter of the scale: 4 or 5 out of 1 to 5."""
    least = scale.high - scale.span * (0.25 + 1e-9)
    return Feature(lambda v: (v >= least).astype(np.float64), 1.0, 1.0)


class JukeboxModel(UserKNNModel):
    def _block_scores(self, profiles: Profiles) -> Floats:
        scale = self.averages.scale
        likes = self.peers.matrix(liked(scale).of(self.peers.values))
        points = (likes.T @ self.learner.factors(scale, self.weights(profiles))[-1]).T
        return self.learner.scores(self.averages, profiles, points[None])
