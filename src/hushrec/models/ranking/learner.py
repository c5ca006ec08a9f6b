"""Ranking: a low-rank fit of who used what, learned by subspace iteration on sums.

The first sum gives each item's support. In each later one a device sends its weighted profile
times its taste, which multiplies the public probe by the items' co-occurrence matrix.
"""

import math
from typing import Any, ClassVar, Self

import numpy as np
from msgspec.structs import replace

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Floats, Profiles
from hushrec.limits import check_setting
from hushrec.models.learner import Learner
from hushrec.models.method import Figures, Shapes, State
from hushrec.models.model import Model
from hushrec.models.ranking.estimate import SIZE_WEIGHT, Estimate
from hushrec.models.ranking.model import RankingModel, interest
from hushrec.models.sums import NoisySum, Step, Terms

_DEFAULT_VALUES = 2_000_000  # the default rank keeps a report under this, if it can


class Ranking(Learner, frozen=True):
    """Ranks items by what people with like profiles used. It predicts no ratings.

    `rank` is the number of taste factors, and `rounds` the number of sums.
    """

    name: ClassVar[str] = "ranking"
    needs_ratings: ClassVar[bool] = False

    rank: int | None = None
    rounds: int | None = None

    def __post_init__(self) -> None:
        check_setting("rank", self.rank, 1, 512)
        check_setting("rounds", self.rounds, 1, 200)

    @property
    def width(self) -> int:
        assert self.rank, "the learner is not settled"
        return self.rank

    def settle(self, figures: Figures, earlier: Self | None) -> Self:
        """An open rank may grow past an earlier model's, but never drops its factors."""
        affordable = min(96, max(8, _DEFAULT_VALUES // figures.items))
        learnable = min(1.4 * math.sqrt(_clarity(figures)), 1.5 * math.sqrt(figures.devices))
        rank = self.rank or max(earlier.width if earlier else 1, round(min(learnable, affordable)))
        rounds = self.rounds or (5 if figures.warm else 7)
        return replace(self, rank=min(rank, figures.items), rounds=rounds)

    def steps(self, figures: Figures) -> list[Step]:
        assert self.rounds, "the learner is not settled"
        # Later sums use better probes, and get more. Under heavy noise only popularity can be had.
        later = [math.sqrt(step) for step in range(1, self.rounds)]
        first = min(0.1 + 1.5 / _clarity(figures), 0.5) if later else 1.0
        # As fine a grid as leaves 32-bit words room for a few times the expected cohort.
        precision = min(max(32 - figures.devices.bit_length(), 14), 16 if figures.noise else 24)
        base = Step(rows=figures.items, width=1, precision=precision)
        return [replace(base, tail=1, share=first)] + [
            replace(base, width=self.width, share=(1 - first) * part / sum(later)) for part in later
        ]

    def shapes(self, figures: Figures, step: int) -> Shapes:
        return {"weights": (figures.items,), "probe": (figures.items, self.width)} if step else {}

    def start(
        self,
        figures: Figures,
        catalogue: Catalogue,
        rng: np.random.Generator,
        earlier: Model[Any] | None,
    ) -> State:
        if earlier is None:
            estimate = Estimate.blank(figures.items, self.width)
        else:
            positions = earlier.catalogue.positions(catalogue)
            estimate = Estimate.of(earlier.parameters).carried(positions, self.width)
        jitter = rng.standard_normal((figures.items, self.width), np.float32)
        return estimate.arrays() | {"jitter": jitter}

    def terms(self, figures: Figures, step: int, state: State, profiles: Profiles) -> Terms:
        # A short profile says less and must not stand out. Against noise, most go at full length.
        sizes = np.sqrt(np.minimum(profiles.counts / (20 if figures.noise else 100), 1))
        entries = interest(figures, profiles)
        if step:
            entries *= state["weights"][profiles.items]
        entries *= _ratio(sizes, np.sqrt(profiles.totals(entries**2)))[profiles.owners]
        if not step:
            values = math.sqrt(1 - SIZE_WEIGHT**2) * entries[:, None]
            return Terms(profiles.starts, profiles.items, values, SIZE_WEIGHT * sizes[:, None])
        entries = entries.astype(np.float32)
        tastes = profiles.matrix(entries) @ state["probe"]
        tastes = _ratio(tastes, np.linalg.norm(tastes, axis=1, keepdims=True))
        values = np.repeat(tastes, profiles.counts, axis=0)
        values *= entries[:, None]
        return Terms(profiles.starts, profiles.items, values, np.zeros((len(profiles), 0)))

    def update(self, figures: Figures, step: int, state: State, total: NoisySum) -> State:
        estimate = Estimate.of(state)
        # An earlier model counts for half, as tastes drift. A cold start's first probes are poor.
        doubt = 2 if step <= 1 else 1 if figures.warm else step / (step - 1)
        if not step:
            estimate = estimate.with_support(total, figures.devices, doubt)
            state = state | {"heard": np.array(total.shows(total.tail) or total.shows(total.rows))}
        elif estimate.blind:
            estimate = estimate.with_more_support(total)
        else:
            probe = state["probe"].astype(np.float64)
            estimate = estimate.with_tastes(total, figures.devices, probe, doubt)
        shared: State
        if estimate.blind:
            # Everyone gets the same taste, so the next sum is the support once more.
            weights = np.ones(figures.items)
            shared = {"weights": weights, "probe": np.outer(weights, np.eye(1, self.width))}
        else:
            shared = {"weights": estimate.weights, "probe": estimate.probe(state["jitter"])}
        return state | estimate.arrays() | _single(shared)

    def learned(self, figures: Figures, state: State) -> bool:
        return bool(state.get("heard"))

    def parameters(self, figures: Figures, state: State) -> State:
        estimate = Estimate.of(state)
        return _single(estimate.arrays() | estimate.scoring())

    def model(self, figures: Figures, catalogue: Catalogue, parameters: State) -> RankingModel:
        return RankingModel(self, figures, catalogue, parameters)


def _clarity(figures: Figures) -> float:
    """The longest sum that the devices could make, over the length of the noise in it."""
    noise = figures.noise * math.sqrt(figures.items)
    return figures.devices / noise if noise else math.inf


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)


def _single(arrays: State) -> State:
    """Single precision halves what devices download."""
    return {name: array.astype(np.float32) for name, array in arrays.items()}
