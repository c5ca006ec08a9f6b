"""Factor analysis with biases, learned from short sums that bear noise."""

import math
from typing import Any, ClassVar, Self

import msgspec
import numpy as np

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Profiles
from hushrec.errors import InputError
from hushrec.limits import check_setting
from hushrec.models.factors.evidence import UNKNOWN
from hushrec.models.factors.model import FactorModel
from hushrec.models.factors.orders import orders, seeded
from hushrec.models.factors.support import popularities
from hushrec.models.factors.terms import device_shapes, device_terms, tail_length
from hushrec.models.factors.updates import LOADINGS, updated
from hushrec.models.learner import Learner
from hushrec.models.method import Figures, Shapes, State
from hushrec.models.model import Model
from hushrec.models.sums import NoisySum, Step, Terms

_MOST_RANK, _MOST_ROUNDS = 16, 14  # defaults; exact sums gain no more from more
_LEAST_RANK = 3  # two factors start from what is known, and one is free
_RANK_PER_SIGNAL = 0.5  # times the root of the signal: further factors would be lost in the noise
_LEAST_ROUNDS = 6
_EARLY_SHARE = 0.12  # of the budget, for each round without tastes
# Parts of the first vector's squared norm: for the weights, for them and the gradients, and the
# square of the tail's gain. Nothing is known of the supports yet, so they get the most.
_COUNTING, _ROWS, _TAIL = 0.6, 0.9, 0.007
_MOST_VALUES = 2_000_000  # the default rank keeps a report to about this many values


class FactorLearner(Learner, frozen=True, kw_only=True):
    """What the factor methods share: `rank` loadings for each item, learned in `rounds` sums."""

    rank: int | None = None
    rounds: int | None = None

    def __post_init__(self) -> None:
        check_setting("rank", self.rank, 1, 128)
        check_setting("rounds", self.rounds, 1, 1000)

    def _rank_after(self, earlier: Self | None) -> int | None:
        if earlier and self.rank not in (None, earlier.rank):
            raise InputError(
                f"the earlier model has rank {earlier.rank}, not {self.rank}; "
                "leave the rank open, or train without the earlier model"
            )
        return (earlier or self).rank

    @property
    def settled(self) -> tuple[int, int]:
        """The rank and the rounds."""
        assert self.rank is not None and self.rounds is not None, "call prepare first"
        return int(self.rank), int(self.rounds)


class Factors(FactorLearner, frozen=True, kw_only=True):
    """rating = mean + item's bias + person's bias + item's loadings · person's taste + error.

    For each rated item a device sends `rank` + 2 numbers. The priors are fitted to the sums.
    """

    name: ClassVar[str] = "factors"

    def settle(self, figures: Figures, earlier: Self | None) -> Self:
        rank, rounds = _MOST_RANK, _MOST_ROUNDS
        if figures.noise:
            signal = figures.devices / figures.noise / math.sqrt(figures.items)
            rank = min(max(_LEAST_RANK, int(_RANK_PER_SIGNAL * math.sqrt(signal))), rank)
            rounds = min(max(_LEAST_ROUNDS, rank + 2), rounds)
        rank = max(1, min(rank, figures.items // 2, _MOST_VALUES // figures.items))
        rounds = rounds // 2 + 1 if figures.warm else rounds
        rank = self._rank_after(earlier) or rank
        return msgspec.structs.replace(self, rank=rank, rounds=self.rounds or rounds)

    def steps(self, figures: Figures) -> list[Step]:
        return [self._step(figures, number) for number in range(self.settled[1])]

    def shapes(self, figures: Figures, step: int) -> Shapes:
        return device_shapes(figures, self.settled[0])

    def start(
        self,
        figures: Figures,
        catalogue: Catalogue,
        rng: np.random.Generator,
        earlier: Model[Any] | None,
    ) -> State:
        (rank, rounds), items = self.settled, figures.items
        counting = _COUNTING if rounds > 1 else _ROWS / 2
        state = {name: np.zeros(shape) for name, shape in FactorModel.layout(items, rank).items()}
        state |= {
            "offset": np.array(1.0),
            "error": np.array(0.8),
            "measured": np.zeros((items, 2 + rank)),
            "noises": np.full((items, 2 + rank), UNKNOWN),
            "doubts": np.ones(3),  # the variances of mean, offset and error
            "devices": np.array(float(figures.devices)),
            "support": np.full(items, 1 / items),
            "used": np.array(0.0),
            "age": np.array(0.0),
            "last_support": np.zeros(items),
            "last_round": np.zeros(2),
            "seeds": rng.normal(size=(items, rank)),
            "length": np.array(6.0 if figures.noise else 36.0),
            "gains": np.sqrt([counting, _ROWS - counting, _TAIL] if figures.noise else [1, 1, 1]),
            "emphasis": np.ones(items),
            "mix": np.ones(1 + rank),
        }
        if earlier is None:
            return state
        state = _resumed(figures, state, catalogue, earlier)
        return self._aimed(figures, 0, state, figures.noise * rounds**0.5 / max(figures.devices, 1))

    def terms(self, figures: Figures, step: int, state: State, profiles: Profiles) -> Terms:
        return device_terms(figures, self._step(figures, step), state, profiles)

    def update(self, figures: Figures, step: int, state: State, total: NoisySum) -> State:
        if not (total.noise or total.tail.any()):
            return state
        heard = np.array(bool(state.get("heard")) or total.shows(total.rows[:, 0]))
        state = updated(figures, state, total) | {"heard": heard}
        return self._aimed(figures, step + 1, state, total.noise / float(state["devices"]))

    def learned(self, figures: Figures, state: State) -> bool:
        return bool(state.get("heard"))

    def parameters(self, figures: Figures, state: State) -> State:
        layout = FactorModel.layout(figures.items, self.settled[0])
        arrays = {name: np.asarray(state[name]) for name in [*layout, "measured", "noises"]}
        arrays["loadings"] = arrays["loadings"] * _has_loadings(state)
        return arrays | {"popularity": np.minimum(arrays["popularity"], 1)}

    def model(self, figures: Figures, catalogue: Catalogue, parameters: State) -> FactorModel:
        return FactorModel(self, figures, catalogue, parameters)

    def _step(self, figures: Figures, number: int) -> Step:
        """The first steps of a fresh training leave the tastes out, and are short."""
        rank, rounds = self.settled
        short = 0 if figures.warm else 2 if figures.noise else 1
        rank = rank if number >= short else 0
        shape = {"rows": figures.items, "width": 2 + rank, "tail": tail_length(rank)}
        if not figures.noise:
            return exact_step(4 * math.sqrt(min(figures.items, 10_000)) + 32, 9, **shape)
        early = min(_EARLY_SHARE, 1 / rounds) if rounds > short else 1 / rounds
        share = early if number < short else (1 - short * early) / (rounds - short)
        return Step(**shape, share=share, precision=16)

    def _aimed(self, figures: Figures, step: int, state: State, noise: float) -> State:
        """The state, made ready for a step with about this much noise per device."""
        with_tastes = self._step(figures, min(step, self.settled[1] - 1)).width > 2
        if with_tastes and not _has_loadings(state):
            state = state | seeded(state)
        if figures.noise:
            state = state | orders(state, noise, self.settled[1], with_tastes)
        return state


def exact_step(norm: float, bits: int, rows: int, width: int, tail: int) -> Step:
    """A step for exact vectors no longer than `norm`, with `bits` binary places."""
    whole = math.ceil(math.log2(norm))
    return Step(rows=rows, width=width, tail=tail, bound=2.0**whole, precision=whole + bits + 3)


def _has_loadings(state: State) -> bool:
    """Whether any loadings have been measured."""
    return bool(state["measured"][:, LOADINGS].any())


def _resumed(figures: Figures, fresh: State, catalogue: Catalogue, earlier: Model[Any]) -> State:
    """The earlier model's evidence, by this catalogue. New items keep their `fresh` rows."""
    before = earlier.parameters
    measured, popularity = before["measured"].copy(), before["popularity"]
    # The ratings of people who have joined since are missing from the evidence.
    newcomers = max(1 - earlier.figures.devices / max(figures.devices, 1), 0)
    missing = newcomers * before["error"] / (popularity * earlier.figures.devices + 1e-3)
    noises = before["noises"] + missing[:, None] * np.r_[0, 1, [2] * (measured.shape[1] - 2)]
    if bool(figures.noise) != bool(earlier.figures.noise):  # the two weigh raters differently
        measured[:, 0] = popularity / (math.sqrt(max(popularity.sum(), 1)) if figures.noise else 1)
        noises[:, 0] = 0
    support = np.abs(measured[:, 0])
    noises[:, 0] += (0.2 * (support + np.median(support))) ** 2  # fashions change
    evidence = before | {"measured": measured, "noises": noises}
    state = fresh | earlier_rows(evidence, fresh, catalogue, earlier.catalogue)
    return (
        state | popularities(figures, state) | {"doubts": np.full(3, 0.003), "age": np.array(6.0)}
    )


def earlier_rows(arrays: State, fresh: State, catalogue: Catalogue, earlier: Catalogue) -> State:
    """Numbers and per-item `arrays` of an `earlier` catalogue, by this one; else as in `fresh`."""
    positions = earlier.positions(catalogue)
    known = positions >= 0
    moved = {name: (fresh[name] if array.ndim else array).copy() for name, array in arrays.items()}
    for name, array in arrays.items():
        if array.ndim:
            moved[name][known] = array[positions[known]]
    return moved
