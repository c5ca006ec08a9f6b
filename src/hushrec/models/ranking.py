"""Ranking: a low-rank fit of who used what, learned by subspace iteration on sums."""

from typing import Any, ClassVar, Self

import numpy as np
from msgspec.structs import replace

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Floats, Profiles
from hushrec.models.learner import Figures, Learner, Shapes, State, check_setting
from hushrec.models.model import Model
from hushrec.models.sums import Step, Terms, Total


class Ranking(Learner, frozen=True):
    """Finds the directions in which people's choices differ most."""

    name: ClassVar[str] = "ranking"
    needs_ratings: ClassVar[bool] = False

    rank: int | None = None
    rounds: int | None = None

    def __post_init__(self) -> None:
        check_setting("rank", self.rank, 1, 512)
        check_setting("rounds", self.rounds, 1, 200)

    def settle(self, figures: Figures) -> Self:
        rank = self.rank or (10 if figures.noise else 32)
        return replace(self, rank=min(rank, figures.items), rounds=self.rounds or 6)

    def steps(self, figures: Figures) -> list[Step]:
        assert self.rank and self.rounds
        share = 1 / self.rounds
        widths = [1] + [self.rank] * (self.rounds - 1)
        return [Step(rows=figures.items, width=w, share=share, precision=18) for w in widths]

    def shapes(self, figures: Figures, step: int) -> Shapes:
        assert self.rank
        return {"weights": (figures.items,), "probe": (figures.items, self.rank)} if step else {}

    def start(
        self,
        figures: Figures,
        catalogue: Catalogue,
        rng: np.random.Generator,
        earlier: Model[Any] | None,
    ) -> State:
        assert self.rank
        probe = rng.normal(size=(figures.items, self.rank))
        return {"probe": probe, "factors": np.zeros_like(probe)}

    def terms(self, figures: Figures, step: int, state: State, profiles: Profiles) -> Terms:
        entries = state["weights"][profiles.items] if step else np.ones(len(profiles.items))
        entries = entries / np.sqrt(np.maximum(profiles.totals(entries**2), 1e-12))[profiles.owners]
        values = entries[:, None]
        if step:
            tastes = profiles.matrix(entries) @ state["probe"]
            tastes /= np.maximum(np.linalg.norm(tastes, axis=1, keepdims=True), 1e-12)
            values = values * tastes[profiles.owners]
        return Terms(profiles.starts, profiles.items, values, np.zeros((len(profiles), 0)))

    def update(self, figures: Figures, step: int, state: State, total: Total) -> State:
        rows, noise = total.rows / total.cohort, total.noise / total.cohort
        if not step:
            popularity = np.maximum(rows[:, 0], 0)
            weights = (popularity + 2 * noise + 0.1 / total.cohort) ** -0.1
            return state | {"popularity": popularity, "weights": weights}
        trust = state["popularity"] / (state["popularity"] + 4 * noise + 1e-12)
        left, strength, _ = np.linalg.svd(rows * trust[:, None], full_matrices=False)
        return state | {"probe": left, "factors": left * np.sqrt(strength)}

    def parameters(self, figures: Figures, state: State) -> State:
        return {name: state[name] for name in ("factors", "weights", "popularity")}

    def model(self, figures: Figures, catalogue: Catalogue, parameters: State) -> "RankingModel":
        return RankingModel(self, figures, catalogue, parameters)


class RankingModel(Model[Ranking]):
    def shapes(self) -> Shapes:
        items, rank = self.figures.items, self.learner.rank or 0
        return {"factors": (items, rank), "weights": (items,), "popularity": (items,)}

    def scores(self, profiles: Profiles) -> Floats:
        factors, weights = self.parameters["factors"], self.parameters["weights"]
        tastes = profiles.matrix(weights[profiles.items]) @ factors
        scores: Floats = tastes @ factors.T / weights + 1e-6 * self.parameters["popularity"]
        return scores

    def similarities(self, item: int) -> Floats:
        factors = self.parameters["factors"]
        lengths = np.linalg.norm(factors, axis=1)
        with np.errstate(invalid="ignore"):
            alike: Floats = factors @ factors[item] / (lengths * lengths[item])
        return alike
