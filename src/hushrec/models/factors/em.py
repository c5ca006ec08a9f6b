"""Factor analysis by EM, as van Duijnhoven (2003) gives it in sections 2.4 and 6."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import msgspec
import numpy as np

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.data.scale import Scale
from hushrec.limits import check_setting
from hushrec.models.factors.learner import FactorLearner, exact_step
from hushrec.models.factors.lists import Exposure, check_variances, cosines, liked
from hushrec.models.factors.tastes import ItemFactors, on_scale, scale_of, standard
from hushrec.models.method import Figures, Shapes, State
from hushrec.models.model import Model, Predictions
from hushrec.models.sums import NoisySum, Step, Terms

_LEAST_ERROR = 1e-6  # ψ reaches 0 on data that the loadings can reproduce
_TAIL_UNIT = 16  # C and T are sent in this unit, so that they need no more room than A


class FactorsEM(FactorLearner, frozen=True, kw_only=True):
    """votes − the person's mean = Λx + noise of variance ψ, for a standard normal x.

    A device with centred votes w sends A = xxᵀ + ψM and B = wᵢx for each item i that it rated,
    then C = w·w and its number of votes T. The server sets Λᵢ = Aᵢ⁻¹Bᵢ and ψ = (C − Σ Λᵢ·Bᵢ) / T,
    and stops once a round changes the explained part, Σ Λᵢ·Bᵢ / T, by less than `tolerance` of it.
    """

    name: ClassVar[str] = "factors-em"
    bears_noise: ClassVar[bool] = False

    tolerance: float = 0.002

    def __post_init__(self) -> None:
        super().__post_init__()
        check_setting("tolerance", self.tolerance, 0.0, 1.0)

    def settle(self, figures: Figures, earlier: Self | None) -> Self:
        rank, rounds = self._rank_after(earlier) or 2, 5 if figures.warm else 30
        return msgspec.structs.replace(self, rank=rank, rounds=self.rounds or rounds)

    def steps(self, figures: Figures) -> list[Step]:
        rank, rounds = self.settled
        # Room for a profile of the whole catalogue, with a taste several deviations out.
        norm = 16 * rank * math.sqrt(figures.items) + 5 * figures.items / _TAIL_UNIT
        return [exact_step(norm, 12, figures.items, rank * (rank + 3) // 2, 4)] * rounds

    def shapes(self, figures: Figures, step: int) -> Shapes:
        return {"loadings": (figures.items, self.settled[0]), "error": ()}

    def start(
        self,
        figures: Figures,
        catalogue: Catalogue,
        rng: np.random.Generator,
        earlier: Model[Any] | None,
    ) -> State:
        layout = FactorsEMModel.layout(figures.items, self.settled[0])
        state = {name: np.zeros(shape) for name, shape in layout.items()}
        if earlier is None:
            state |= {"loadings": rng.normal(0, 0.1, layout["loadings"]), "error": np.array(1.0)}
        else:
            state = _resumed(state, earlier.parameters, earlier.catalogue.positions(catalogue))
        return state | {"explained": np.zeros(2), "voters": np.zeros(())}

    def terms(self, figures: Figures, step: int, state: State, profiles: Profiles) -> Terms:
        means, votes, tastes, covariances = _solved(state, profiles, scale_of(figures))
        left, right = np.triu_indices(tastes.shape[1])
        squares = tastes[:, left] * tastes[:, right] + covariances[:, left, right]
        values = np.repeat(np.hstack([squares, tastes]), profiles.counts, axis=0)
        values[:, len(left) :] *= votes[:, None]
        sums = np.column_stack([profiles.totals(votes**2), profiles.counts]) / _TAIL_UNIT
        tail = np.column_stack([sums, means, profiles.counts > 0])
        return Terms(profiles.starts, profiles.items, values, tail)

    def update(self, figures: Figures, step: int, state: State, total: NoisySum) -> State:
        squares, votes, means, voters = total.tail * [_TAIL_UNIT, _TAIL_UNIT, 1, 1]
        if min(votes, voters) <= 0:
            return state
        rank = self.settled[0]
        left, right = np.triu_indices(rank)
        a, b = np.empty((figures.items, rank, rank)), total.rows[:, -rank:]
        a[:, left, right] = a[:, right, left] = total.rows[:, :-rank]
        loadings = (np.linalg.pinv(a, hermitian=True) @ b[..., None])[..., 0]
        explained = np.vdot(loadings, b) / votes
        # Tastes have variance 1, so the trace of A is about the rank times the number of voters.
        popularity = np.clip(np.einsum("ikk->i", a) / (rank * voters), 0, 1)
        # An item whose voters all missed this round keeps what earlier rounds learned.
        missed = (popularity == 0) & (state["popularity"] > 0)
        return {
            "loadings": np.where(missed[:, None], state["loadings"], loadings),
            "popularity": np.where(missed, state["popularity"], popularity),
            "error": np.array(max(squares / votes - explained, _LEAST_ERROR)),
            "mean": np.array(means / voters),
            "explained": np.array([state["explained"][1], explained]),
            "voters": np.array(voters),
        }

    def converged(self, state: State) -> bool:
        # ψ would not do: it hardly moves in the first rounds, while small loadings are growing.
        before, now = state["explained"]
        return bool(abs(now - before) < self.tolerance * now)

    def learned(self, figures: Figures, state: State) -> bool:
        return bool(state["voters"])

    def parameters(self, figures: Figures, state: State) -> State:
        return {name: state[name] for name in FactorsEMModel.layout(0, 0)}

    def model(self, figures: Figures, catalogue: Catalogue, parameters: State) -> "FactorsEMModel":
        return FactorsEMModel(self, figures, catalogue, parameters)


def _resumed(fresh: State, earlier: State, places: Positions) -> State:
    """The `earlier` numbers, and the rows at these `places`; for -1, the `fresh` row."""
    for name in "loadings", "popularity":
        fresh[name][places >= 0] = earlier[name][places[places >= 0]]
    return fresh | {name: earlier[name] for name in ("error", "mean")}


def _solved(
    arrays: State, profiles: Profiles, scale: Scale
) -> tuple[Floats, Floats, Floats, Floats]:
    """In standard units: each person's mean, the centred votes w, each x and each ψM."""
    loadings, zero = arrays["loadings"], np.zeros(())
    means = profiles.totals(standard(scale, profiles.values)) / np.maximum(profiles.counts, 1)
    centred = replace(profiles, values=profiles.values - means[profiles.owners] * (scale.span / 4))
    # This is the model of `factors` with no biases and with loadings taken as certain.
    bare = ItemFactors(zero, zero, arrays["error"], 0 * loadings[:, 0], loadings, 0 * loadings)
    tastes, covariances = bare.tastes(centred, scale)
    return means, standard(scale, centred.values), tastes[:, 1:], covariances[:, 1:, 1:]


class FactorsEMModel(Model[FactorsEM]):
    """Predicts the person's mean + Λx."""

    def __init__(
        self, learner: FactorsEM, figures: Figures, catalogue: Catalogue, parameters: State
    ) -> None:
        super().__init__(learner, figures, catalogue, parameters)
        check_variances(parameters, "popularity")

    @staticmethod
    def layout(items: int, rank: int) -> Shapes:
        return {"loadings": (items, rank), "error": (), "mean": (), "popularity": (items,)}

    def shapes(self) -> Shapes:
        return self.layout(len(self.catalogue), self.learner.settled[0])

    def estimates(self, profiles: Profiles, people: Positions, items: Positions) -> Predictions:
        scale, empty = scale_of(self.figures), profiles.counts[people] == 0
        means, _, tastes, _ = _solved(self.parameters, profiles, scale)
        loadings = self.parameters["loadings"][items] * (items >= 0)[:, None]
        expected = means[people] + np.einsum("nk,nk->n", loadings, tastes[people])
        expected[empty] = self.parameters["mean"]
        return Predictions(on_scale(scale, expected), empty | ~loadings.any(axis=1))

    def scores(self, profiles: Profiles) -> Floats:
        _, _, tastes, _ = _solved(self.parameters, profiles, scale_of(self.figures))
        margins, tilts = tastes @ self.parameters["loadings"].T, self._exposure.tilts(profiles)
        tried = np.exp(self._exposure.odds(tilts) - self._exposure.total(tilts))
        return np.asarray(tried * liked(margins, self.parameters["error"]))

    def similarities(self, item: int) -> Floats:
        return cosines(self.parameters["loadings"], self.parameters["loadings"][item])

    @cached_property
    def _exposure(self) -> Exposure:
        """As for `factors`, with biases of zero."""
        numbers = np.pad(self.parameters["loadings"], ((0, 0), (0, 1)))
        return Exposure.of(numbers, self.parameters["popularity"])
