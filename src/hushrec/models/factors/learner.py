"""Factor analysis with biases, learned from short sums that bear noise."""

import math
from typing import Any, ClassVar, Self

import msgspec
import numpy as np

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Floats, Profiles
from hushrec.data.traits import Keys, Traits
from hushrec.errors import InputError
from hushrec.limits import check_setting
from hushrec.models.catalogue.census import census_counts, census_rows, census_shapes, census_state
from hushrec.models.catalogue.head import chosen_head, head_rows
from hushrec.models.catalogue.keyed import newest_of
from hushrec.models.factors.model import FactorModel
from hushrec.models.factors.orders import first_gains, orders, seeded
from hushrec.models.factors.rows import (
    first_state,
    from_version_1,
    model_arrays,
    public_rows,
    with_head,
)
from hushrec.models.factors.terms import census_terms, device_shapes, device_terms, tail_length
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
_CENSUS_SHARE = 0.15
_FEWEST_ROWS = 7_000  # the default rank leaves room for this many, if there are as many items
_MOST_HEARD = 20_000  # items beyond these are hardly in any sum, and do not thin it out
# A row of the state takes this many bytes beside its loadings. Under noise, all the states of a
# training together get this many bytes for each value of the cap.
_ROW_BYTES, _DOWNLOAD_BYTES = 18, 16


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
    needs_catalogue: ClassVar[bool] = False

    def settle(self, figures: Figures, earlier: Self | None) -> Self:
        rank = _MOST_RANK
        if figures.noise:
            signal = figures.devices / figures.noise / math.sqrt(min(figures.items, _MOST_HEARD))
            rank = min(max(_LEAST_RANK, int(_RANK_PER_SIGNAL * math.sqrt(signal))), rank)
        while rank > _LEAST_RANK and _rows(figures, rank) < min(figures.items, _FEWEST_ROWS):
            rank -= 1
        rank = self._rank_after(earlier) or max(1, min(rank, figures.items // 2))
        if 2 + rank + tail_length(rank) > figures.cap:
            raise InputError(f"rank {rank} does not fit in a report; lower it, or raise the cap")
        rounds = _usual_rounds(rank) if figures.noise else _MOST_ROUNDS
        census = _rows(figures, rank) < figures.items
        rounds = self.rounds or census + (rounds // 2 + 1 if figures.warm else rounds)
        return msgspec.structs.replace(self, rank=rank, rounds=max(rounds, 1 + census))

    def steps(self, figures: Figures) -> list[Step]:
        return [self._step(figures, number) for number in range(self.settled[1])]

    def shapes(self, figures: Figures, step: int) -> Shapes:
        if step < self._censuses(figures):
            return census_shapes(figures)
        return device_shapes(figures, _rows(figures, self.settled[0]), self.settled[0])

    def start(
        self,
        figures: Figures,
        catalogue: Catalogue,
        rng: np.random.Generator,
        earlier: Model[Any] | None,
    ) -> State:
        state, traits = first_state(figures, rng, earlier) | newest_of(catalogue), catalogue.traits
        if self._censuses(figures):
            return state | traits.arrays() | census_state(figures, traits)
        return self._begun(figures, state, traits, traits.keys, np.ones(len(traits)))

    def terms(self, figures: Figures, step: int, state: State, profiles: Profiles) -> Terms:
        if step < self._censuses(figures):
            return census_terms(figures, state, profiles)
        with_trial = self._has_trial(figures, step)
        return device_terms(
            figures, self._step(figures, step), state, profiles, with_trial=with_trial
        )

    def update(self, figures: Figures, step: int, state: State, total: NoisySum) -> State:
        if step < self._censuses(figures):
            traits, rows = Traits.of(state), _rows(figures, self.settled[0])
            counts = census_counts(figures, traits, total.rows[:, 0], total.noise)
            keys = chosen_head(traits, counts, rows, pooled=True)
            return self._begun(figures, state, traits, keys, counts)
        if not (total.noise or total.tail.any()):
            return state
        state = updated(figures, state, total, with_trial=self._has_trial(figures, step))
        state["heard"] = np.array(bool(state["heard"]) or total.shows(total.rows[:, 0]))
        return self._aimed(figures, step + 1, state, total.noise / float(state["devices"]))

    def learned(self, figures: Figures, state: State) -> bool:
        return bool(state["heard"])

    def parameters(self, figures: Figures, state: State) -> State:
        return model_arrays(state | {"loadings": state["loadings"] * _has_loadings(state)})

    def model(self, figures: Figures, catalogue: Catalogue, parameters: State) -> FactorModel:
        return FactorModel(self, figures, catalogue, parameters)

    def upgraded(self, figures: Figures, catalogue: Catalogue, parameters: State) -> State:
        return from_version_1(catalogue, self.settled[0], parameters)

    def _censuses(self, figures: Figures) -> int:
        """1 if the catalogue does not fit, so that a first sum must choose the head; else 0."""
        return int(_rows(figures, self.settled[0]) < figures.items)

    def _has_trial(self, figures: Figures, step: int) -> bool:
        return bool(figures.tags) and step == self.settled[1] - 1

    def _step(self, figures: Figures, number: int) -> Step:
        """After any census, the first steps of a fresh training leave the tastes out."""
        (rank, rounds), census = self.settled, self._censuses(figures)
        counting = min(_CENSUS_SHARE, 1 / rounds) * census if figures.noise else 0
        if number < census:
            return Step(rows=census_rows(figures), width=1, share=counting, precision=16)
        number, rounds, rows = number - census, rounds - census, _rows(figures, rank)
        short = 0 if figures.warm else 2 if figures.noise else 1
        rank = rank if number >= short else 0
        shape = {"rows": rows, "width": 2 + rank, "tail": tail_length(rank)}
        if not figures.noise:
            return exact_step(4 * math.sqrt(min(rows, 10_000)) + 32, 9, **shape)
        early = min(_EARLY_SHARE, 1 / rounds) if rounds > short else 1 / rounds
        share = early if number < short else (1 - short * early) / (rounds - short)
        return Step(**shape, share=share * (1 - counting))

    def _begun(
        self, figures: Figures, state: State, traits: Traits, keys: Keys, counts: Floats
    ) -> State:
        """The state with this head, ready for its first step."""
        (rank, rounds), first = self.settled, self._censuses(figures)
        state = with_head(figures, state, traits, keys, counts, rank)
        state["gains"] = first_gains(alone=rounds == first + 1) if figures.noise else np.ones(3)
        if figures.warm:
            return self._aimed(figures, first, state, figures.noise * rounds**0.5 / figures.devices)
        return state | public_rows(state)

    def _aimed(self, figures: Figures, step: int, state: State, noise: float) -> State:
        """The state, made ready for a step with about this much noise per device."""
        with_tastes = self._step(figures, min(step, self.settled[1] - 1)).width > 2
        if with_tastes and not _has_loadings(state):
            state = state | seeded(state)
        if figures.noise:
            state = state | orders(state, noise, self.settled[1], with_tastes)
        return state | public_rows(state)


def _usual_rounds(rank: int) -> int:
    """Under noise: about one for each factor, after the two without."""
    return min(max(_LEAST_ROUNDS, rank + 2), _MOST_ROUNDS)


def _rows(figures: Figures, rank: int) -> int:
    """The size of the head."""
    rows = head_rows(figures, 2 + rank, tail_length(rank))
    if not figures.noise:
        return rows
    return min(rows, _DOWNLOAD_BYTES * figures.cap // (_usual_rounds(rank) * (_ROW_BYTES + rank)))


def exact_step(norm: float, bits: int, rows: int, width: int, tail: int) -> Step:
    """A step for exact vectors no longer than `norm`, with `bits` binary places."""
    whole = math.ceil(math.log2(norm))
    return Step(rows=rows, width=width, tail=tail, bound=2.0**whole, precision=whole + bits + 3)


def _has_loadings(state: State) -> bool:
    """Whether any loadings have been measured."""
    return bool(state["measured"][:, LOADINGS].any())
