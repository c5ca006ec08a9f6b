"""User-based neighbours (van Duijnhoven 2003, chapters 2.2 and 4).

An answer takes four steps: inner products with each peer, weights, totals over the peers, and
a prediction or list. The private protocol encrypts the first and the third.
"""

from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.data.ratings import Ratings
from hushrec.data.scale import Scale
from hushrec.models.drivers import exact_figures, prepare
from hushrec.models.method import Figures, Shapes, State
from hushrec.models.model import Model
from hushrec.models.neighbours.averages import Averages, Centre
from hushrec.models.neighbours.item_means import close_means, means_step, means_terms
from hushrec.models.neighbours.neighbourhood import (
    Neighbourhood,
    NeighbourModel,
    are_positions,
    require,
    scale_of,
)
from hushrec.models.neighbours.pairs import merit, pair_sums
from hushrec.models.neighbours.public_part import PublicPart
from hushrec.models.sums import NoisySum, Step, Terms


class UserKNN(Neighbourhood, frozen=True, kw_only=True):
    """p_ai = m_a + Σ s(a,y) (v_yi − m_y) / Σ |s(a,y)|, over the peers y who rated i (2.12)."""

    name: ClassVar[str] = "user-knn"
    between: ClassVar[Centre] = "person"

    def steps(self, figures: Figures) -> list[Step]:
        """Peers answer queries later. Training gives only the items' counts and means."""
        return [means_step(figures)]

    def terms(self, figures: Figures, step: int, state: State, profiles: Profiles) -> Terms:
        return means_terms(scale_of(figures), profiles)

    def update(self, figures: Figures, step: int, state: State, total: NoisySum) -> State:
        return close_means(scale_of(figures), total.rows, self.min_overlap or 1)

    def peer_weights(self, scale: Scale, sums: Floats) -> Floats:
        """Peers × askers, from sums × peers × askers.

        All who tie for the last of the `neighbours` places stay, so their order does not matter.
        """
        weights = self.weights(scale, sums)
        if self.neighbours and self.neighbours < len(weights):
            merits = merit(weights, sums[0])
            weights[merits < np.partition(merits, -self.neighbours, axis=0)[-self.neighbours]] = 0
        return self.without_faint(scale, weights, axis=0)

    def peer_totals(self, scale: Scale, inputs: Profiles, weights: Floats) -> Floats:
        """The predictor's totals × askers × items, from the peers' `predictor_inputs`."""
        return np.stack(
            [
                (inputs.matrix(feature.of(inputs.values)).T @ factor).T
                for factor, feature in self.rule(scale).factors(weights)
            ]
        )

    def fit(
        self, ratings: Ratings, *, seed: int | None = None, earlier: Model[Any] | None = None
    ) -> "UserKNNModel":
        """Keep everyone's profile as a peer, in an order that says nothing of their ids."""
        people, figures = ratings.profiles, exact_figures(ratings)
        peers = people.take(sorted(range(len(people)), key=_contents(people).__getitem__))
        parameters = {"starts": peers.starts, "items": peers.items, "values": peers.values}
        return prepare(self, figures, earlier).with_peers(figures, ratings.catalogue, parameters)

    def model(
        self, figures: Figures, catalogue: Catalogue, parameters: State
    ) -> "UserKNNModel | PublicPart":
        build = PublicPart if "counts" in parameters else type(self).with_peers
        return build(self, figures, catalogue, parameters)

    def with_peers(self, figures: Figures, catalogue: Catalogue, peers: State) -> "UserKNNModel":
        return UserKNNModel(self, figures, catalogue, peers)


class UserKNNModel(NeighbourModel[UserKNN]):
    """The peers' profiles without their ids. It is as sensitive as the ratings themselves."""

    def __init__(
        self, learner: UserKNN, figures: Figures, catalogue: Catalogue, parameters: State
    ) -> None:
        super().__init__(learner, figures, catalogue, parameters)
        starts, items, values = (parameters[name] for name in ("starts", "items", "values"))
        require(are_positions(items, len(catalogue)), "a peer's item is not in the catalogue")
        require(scale_of(figures).holds(values).all(), "a peer's rating is off the scale")
        require(
            are_positions(starts, len(items) + 1)
            and starts[:1].tolist() == [0]
            and starts[-1] == len(items)
            and (np.diff(starts) >= 0).all(),
            "the peers' profiles do not fit together",
        )
        self.peers = Profiles(starts, items, values.astype(np.float64, copy=False), len(catalogue))
        rising = (np.diff(items) > 0) | (np.diff(self.peers.owners) > 0)
        require(rising.all(), "a peer's items are out of order")

    def shapes(self) -> Shapes:
        entries = (np.size(self.parameters.get("items", ())),)
        return {"starts": (self.figures.devices + 1,), "items": entries, "values": entries}

    @cached_property
    def averages(self) -> Averages:
        return Averages.of(self.peers, scale_of(self.figures))

    def selves(self, profiles: Profiles) -> Positions:
        """For each profile, one peer with exactly the same ratings, or -1.

        That peer is taken to be the asker and is no neighbour. If it is in truth a twin, nothing
        is lost, because a twin has rated nothing that the asker has not.
        """
        return np.array([self._peer_with.get(each, -1) for each in _contents(profiles)], np.intp)

    def sums(self, profiles: Profiles) -> Floats:
        """The similarity's sums × peers × profiles; all 0 between someone and themselves."""
        inputs = self.learner.similarity_inputs(self.averages, profiles)
        sums = pair_sums(self.learner.measure(self.averages.scale), inputs, self._compared)
        selves = self.selves(profiles)
        sums[:, selves[selves >= 0], selves >= 0] = 0
        return sums

    def weights(self, profiles: Profiles) -> Floats:
        """Peers × profiles."""
        return self.learner.peer_weights(self.averages.scale, self.sums(profiles))

    def totals(self, profiles: Profiles) -> Floats:
        return self.learner.peer_totals(self.averages.scale, self._voting, self.weights(profiles))

    def similarities(self, item: int) -> Floats:
        raters, scale = self._compared.transposed(), self.averages.scale
        sums = pair_sums(self.learner.measure(scale), raters.take([item]), raters)
        weights = self.learner.weights(scale, sums)[:, 0]
        return np.where(weights == 0, np.nan, weights)

    def _footprint(self) -> int:
        sums = self.learner.measure(self.averages.scale).sums
        return max(super()._footprint(), len(self.peers) * len(sums) // 4)

    @cached_property
    def _compared(self) -> Profiles:
        return self.learner.similarity_inputs(self.averages, self.peers)

    @cached_property
    def _voting(self) -> Profiles:
        return self.learner.predictor_inputs(self.averages, self.peers)

    @cached_property
    def _peer_with(self) -> dict[bytes, int]:
        return {content: peer for peer, content in enumerate(_contents(self.peers))}


def _contents(profiles: Profiles) -> list[bytes]:
    """Each profile as bytes that are equal only for equal profiles."""
    entries = np.column_stack([profiles.items, profiles.values + 0.0])
    starts = profiles.starts.tolist()
    return [entries[first:last].tobytes() for first, last in pairwise(starts)]
