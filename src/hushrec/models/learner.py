"""The learner interface: a model is learned from a list of sums."""

from abc import abstractmethod
from typing import Any

import numpy as np

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Positions, Profiles
from hushrec.data.ratings import Ratings
from hushrec.limits import check_setting
from hushrec.models.drivers import check_training, exact_figures, prepare, sum_in_the_clear
from hushrec.models.method import Figures, Method, Shapes, State
from hushrec.models.model import Model
from hushrec.models.sums import NoisySum, Step, Terms


class Learner(Method, frozen=True, kw_only=True):
    """`terms` runs on devices, and the rest on the recommender. All but `fit` need it settled."""

    @abstractmethod
    def steps(self, figures: Figures) -> list[Step]:
        """The sums to take, in order. With noise, their shares add up to at most 1."""

    @abstractmethod
    def terms(self, figures: Figures, step: int, state: State, profiles: Profiles) -> Terms:
        """Each device's vector, from its own profile and the state alone; zeros if it is empty."""

    @abstractmethod
    def update(self, figures: Figures, step: int, state: State, total: NoisySum) -> State:
        """The next state. Which devices come, and how much each says, differs from step to step."""

    @abstractmethod
    def model(self, figures: Figures, catalogue: Catalogue, parameters: State) -> Model[Any]:
        """The model with these arrays, which are fresh from `parameters` or from a file."""

    def shapes(self, figures: Figures, step: int) -> Shapes:
        """The arrays of the state that devices need for a step. The rest stays on the server."""
        return {}

    def start(
        self,
        figures: Figures,
        catalogue: Catalogue,
        rng: np.random.Generator,
        earlier: Model[Any] | None,
    ) -> State:
        """The first state. An `earlier` model of this method may have another catalogue."""
        return {name: np.zeros(shape) for name, shape in self.shapes(figures, 0).items()}

    def converged(self, state: State) -> bool:
        """Whether the remaining steps can be skipped."""
        return False

    def learned(self, figures: Figures, state: State) -> bool:
        """Whether this training's sums held more than noise. If not, no model is served."""
        return any(array.any() for array in state.values())

    def parameters(self, figures: Figures, state: State) -> State:
        """The model's arrays. It must work once more than half of the steps are done."""
        return state

    def upgraded(self, figures: Figures, catalogue: Catalogue, parameters: State) -> State:
        """Today's arrays for those of a model file of version 1."""
        return parameters

    def work(self, step: Step, profiles: Profiles) -> Positions:
        """About how many numbers `terms` holds for each profile; it sizes the batches."""
        return profiles.counts * step.width + step.tail + 1

    def fit(
        self, ratings: Ratings, *, seed: int | None = None, earlier: Model[Any] | None = None
    ) -> Model[Any]:
        """Train in the clear, with no noise and no privacy: the twin of the private training."""
        check_training(self, ratings, earlier)
        check_setting("seed", seed, 0, 2**63 - 1)
        figures = exact_figures(ratings, warm=earlier is not None)
        learner = prepare(self, figures, earlier)
        state = learner.start(figures, ratings.catalogue, np.random.default_rng(seed), earlier)
        state = sum_in_the_clear(learner, figures, state, ratings.profiles)
        return learner.model(figures, ratings.catalogue, learner.parameters(figures, state))
