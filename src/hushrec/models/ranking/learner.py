"""Ranking: a low-rank fit of who used what, learned by subspace iteration on sums.

The first sums count the items and choose the head. In each later one a device sends its weighted
history times its taste, which multiplies the public probe by the head's co-occurrence matrix.
The last also holds a tally, which chooses the blend.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from msgspec.structs import replace

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Profiles
from hushrec.limits import check_setting
from hushrec.models.catalogue.census import census_rows, census_shapes, is_hashed
from hushrec.models.catalogue.head import head_rows
from hushrec.models.catalogue.packing import packed_shapes, unpacked
from hushrec.models.catalogue.tags import table_shapes
from hushrec.models.catalogue.tally import chosen_blends, rival_shapes, tally_length, tester_share
from hushrec.models.learner import Learner
from hushrec.models.method import Figures, Shapes, State
from hushrec.models.model import Model
from hushrec.models.ranking import updates
from hushrec.models.ranking.blends import CANDIDATES
from hushrec.models.ranking.means import Mean
from hushrec.models.ranking.model import RankingModel
from hushrec.models.ranking.scoring import scoring_shapes
from hushrec.models.ranking.terms import count_terms, size_weight, tally_weight, taste_terms
from hushrec.models.ranking.upgrade import from_version_1
from hushrec.models.sums import NoisySum, Step, Terms

_LONGEST_TAIL = 1 + tally_length(len(CANDIDATES))
_FEWEST_ROWS = 7_000  # the default rank leaves room for this many, if there are as many items
# Beyond these sizes a catalogue does not move the rank: few items hold few tastes, and of very
# many, most are in no sum.
_HEARD = 3_500, 20_000


@dataclass(frozen=True)
class _Layout:
    """The head has `rows`. The first `counts` steps count, and step `tally`, if any, has one."""

    rows: int
    counts: int
    tally: int | None


class Ranking(Learner, frozen=True):
    """Ranks items by what people with like histories used, and by tags. It predicts no ratings.

    `rank` is the number of taste factors, and `rounds` the number of sums.
    """

    name: ClassVar[str] = "ranking"
    needs_ratings: ClassVar[bool] = False
    needs_catalogue: ClassVar[bool] = False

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
        """An open rank may grow past an earlier model's, and drops no factor that fits."""
        affordable = max(8, figures.cap // min(figures.items, _FEWEST_ROWS))
        clarity = _clarity(figures, int(np.clip(figures.items, *_HEARD)))
        learnable = min(1.4 * math.sqrt(clarity), 1.5 * math.sqrt(figures.devices), 96)
        rank = self.rank or min(max(earlier.width if earlier else 1, round(learnable)), affordable)
        rounds = self.rounds or (5 if figures.warm else 7)
        return replace(self, rank=min(rank, figures.items), rounds=rounds)

    def steps(self, figures: Figures) -> list[Step]:
        assert self.rounds, "the learner is not settled"
        layout = self._layout(figures)
        # Later sums use better probes, and get more. Under heavy noise only popularity can be had.
        later = range(1, 1 + self.rounds - layout.counts)
        counts = [min(0.04 + 1.5 / _clarity(figures, figures.items), 0.5) if later else 1.0]
        if layout.counts > 1:
            counts = [counts[0] + (0.06 if is_hashed(figures) else 0.02), 0.04 + counts[0] / 4]
        shares = counts + [(1 - sum(counts)) * part / sum(later) for part in later]
        # As fine a grid as leaves 32-bit words room for a few times the expected cohort.
        precision = min(max(32 - figures.devices.bit_length(), 14), 16 if figures.noise else 24)
        return [
            Step(
                rows=layout.rows if number else census_rows(figures),
                width=1 if number < layout.counts else self.width,
                tail=_LONGEST_TAIL if number == layout.tally else 1,
                share=share,
                precision=precision,
            )
            for number, share in enumerate(shares)
        ]

    def shapes(self, figures: Figures, step: int) -> Shapes:
        layout = self._layout(figures)
        shapes: Shapes = {"keys": (layout.rows,)}
        if step < layout.counts:
            return shapes if step else census_shapes(figures)
        shapes |= {"emphasis": (layout.rows,), "leave_out": (), "testers": ()}
        shapes |= packed_shapes("probe", layout.rows, self.width)
        if step == layout.tally:
            shapes |= scoring_shapes(layout.rows, table_shapes(figures)["tags"][0], self.width)
            shapes |= rival_shapes(figures) | {"candidates": CANDIDATES.shape}
        return shapes

    def start(
        self,
        figures: Figures,
        catalogue: Catalogue,
        rng: np.random.Generator,
        earlier: Model[Any] | None,
    ) -> State:
        return updates.first_state(figures, catalogue, rng, earlier)

    def terms(self, figures: Figures, step: int, state: State, profiles: Profiles) -> Terms:
        public = {name: state[name] for name in self.shapes(figures, step)}
        terms = count_terms if step < self._layout(figures).counts else taste_terms
        return terms(figures, public, profiles)

    def update(self, figures: Figures, step: int, state: State, total: NoisySum) -> State:
        layout, mean = self._layout(figures), Mean.of(figures, total)
        voices = total.voices(state, total.tail[0], size_weight(figures))
        if not step:
            shape = layout.rows, self.width
            state = updates.after_census(figures, state, mean, shape, layout.counts > 1)
            state["learned"] = np.array(total.shows(total.tail) or total.shows(total.rows))
        estimate, tastes = updates.estimate_of(state), step - layout.counts
        if step and (tastes < 0 or estimate.blind):
            estimate = estimate.with_support(mean)
        elif step:
            # An earlier model counts for half, as tastes drift. A first probe is poor.
            doubt = 2 if not tastes else 1 if figures.warm else 1 + 1 / tastes
            probe = unpacked(state, "probe").astype(np.float64)
            estimate = estimate.with_tastes(mean, figures.devices, probe, doubt)
        if tastes == -1:
            state, estimate = updates.ready_for_tastes(state, estimate)
        state = state | estimate.arrays() | voices
        if step == layout.tally and state["testers"]:
            weight = tally_weight(figures)
            state["blends"] = chosen_blends(state, total.tail[1:] / weight, total.noise / weight)
        if tastes >= -1 and step + 1 != self.rounds:
            testers = tester_share(figures) if layout.tally else 0
            state |= updates.probing(figures, state, estimate, testers)
        if step + 1 == layout.tally:
            state |= updates.tallying(figures, state, estimate)
        return state

    def learned(self, figures: Figures, state: State) -> bool:
        return bool(state.get("learned"))

    def parameters(self, figures: Figures, state: State) -> State:
        estimate = updates.estimate_of(state)
        served = updates.scoring(figures, state, estimate) | {"newest": state["newest"]}
        return served | updates.checkpoint(state, estimate)

    def model(self, figures: Figures, catalogue: Catalogue, parameters: State) -> RankingModel:
        return RankingModel(self, figures, catalogue, parameters)

    def upgraded(self, figures: Figures, catalogue: Catalogue, parameters: State) -> State:
        return from_version_1(catalogue, self.width, parameters)

    def _layout(self, figures: Figures) -> _Layout:
        assert self.rounds, "the learner is not settled"
        rows = head_rows(figures, self.width, _LONGEST_TAIL)
        counts = 2 if rows < figures.items and self.rounds > 3 else 1
        return _Layout(rows, counts, self.rounds - 1 if self.rounds - counts > 1 else None)


def _clarity(figures: Figures, items: int) -> float:
    """The longest sum that the devices could make, over the length of the noise on these items."""
    noise = figures.noise * math.sqrt(items)
    return figures.devices / noise if noise else math.inf
