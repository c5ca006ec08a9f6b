"""Factor analysis with biases, learned from short sums that bear noise."""

from typing import Any, ClassVar, Self

import msgspec
import numpy as np

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Profiles
from hushrec.models.factors_model import FactorModel, ItemFactors, scale_of
from hushrec.models.learner import Figures, Learner, Shapes, State, check_setting
from hushrec.models.model import Model
from hushrec.models.sums import Step, Terms, Total


class Factors(Learner, frozen=True, kw_only=True):
    """rating = mean + item's bias + person's bias + loadings · taste."""

    name: ClassVar[str] = "factors"

    rank: int | None = None
    rounds: int | None = None

    def __post_init__(self) -> None:
        check_setting("rank", self.rank, 1, 128)
        check_setting("rounds", self.rounds, 1, 1000)

    def resuming(self, earlier: Model[Any]) -> Self:
        return msgspec.structs.replace(self, rank=self.rank or earlier.learner.rank)

    def settle(self, figures: Figures) -> Self:
        return msgspec.structs.replace(self, rank=self.rank or 4, rounds=self.rounds or 7)

    def steps(self, figures: Figures) -> list[Step]:
        rounds, width = self.rounds or 1, (self.rank or 0) + 2
        return [Step(rows=figures.items, width=width, tail=2, share=1 / rounds)] * rounds

    def shapes(self, figures: Figures, step: int) -> Shapes:
        return ItemFactors.shapes(figures.items, self.rank or 0)

    def start(
        self,
        figures: Figures,
        catalogue: Catalogue,
        rng: np.random.Generator,
        earlier: Model[Any] | None,
    ) -> State:
        state = {name: np.zeros(shape) for name, shape in self.shapes(figures, 0).items()}
        state |= {"offset": np.array(0.5), "error": np.array(0.8)}
        state["loadings"] = rng.normal(0, 0.1, state["loadings"].shape)
        state["popularity"] = np.zeros(figures.items)
        state["targets"] = np.zeros((figures.items, (self.rank or 0) + 1))
        return state

    def terms(self, figures: Figures, step: int, state: State, profiles: Profiles) -> Terms:
        factors, scale, owners = ItemFactors.of(state), scale_of(figures), profiles.owners
        tastes = factors.tastes(profiles, scale)[0]
        fitted = np.einsum("nk,nk->n", factors.design[profiles.items], tastes[owners])
        residuals = factors.deviations(profiles, scale) - fitted
        directions = tastes[:, 1:] / (np.linalg.norm(tastes[:, 1:], axis=1, keepdims=True) + 1e-9)
        values = np.c_[np.ones(len(owners)), residuals, residuals[:, None] * directions[owners]]
        values *= 0.5 / np.sqrt(profiles.counts[owners, None])
        tail = 0.2 * np.c_[profiles.counts > 0, tastes[:, 0]]
        return Terms(profiles.starts, profiles.items, values, tail)

    def update(self, figures: Figures, step: int, state: State, total: Total) -> State:
        new = 2 / (step + 2)
        popularity = (1 - new) * state["popularity"] + new * total.rows[:, 0]
        support = np.maximum(popularity, 0)[:, None] + total.noise / 2 + 0.05
        targets = np.c_[state["biases"], state["loadings"]] + total.rows[:, 1:] / support
        targets = (1 - new) * state["targets"] + new * targets
        kept = targets * 0.1 / (0.1 + 0.05 / support + new * (total.noise / support) ** 2)
        shift = total.tail[1] / max(total.tail[0], 0.2 + 10 * total.noise)
        return state | {
            "mean": np.array(state["mean"] + state["offset"] * shift),
            "popularity": popularity,
            "targets": targets,
            "biases": kept[:, 0],
            "loadings": kept[:, 1:],
        }

    def parameters(self, figures: Figures, state: State) -> State:
        support = np.maximum(state["popularity"], 0.01)
        arrays = {name: state[name] for name in self.shapes(figures, 0)}
        return arrays | {"popularity": support / support.sum()}

    def model(self, figures: Figures, catalogue: Catalogue, parameters: State) -> FactorModel:
        return FactorModel(self, figures, catalogue, parameters)
