"""The pulse as a learner: each device adds its fresh events to buckets, and then its tally."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.data.traits import Keys
from hushrec.errors import InputError
from hushrec.models.catalogue.head import merged
from hushrec.models.learner import Learner
from hushrec.models.method import Figures, Shapes, State
from hushrec.models.model import Model
from hushrec.models.pulse.forecast import Forecast
from hushrec.models.pulse.tally import TALLY_LENGTH, Slot
from hushrec.models.pulse.trending import BLENDS
from hushrec.models.sums import NoisySum, Step, Terms

_FEWEST_BUCKETS, _MOST_BUCKETS, _BUCKETS_PER_ITEM = 1_024, 16_384, 8
_MODULI = 256
"""The buckets in use change daily, so that no two items share one for long."""
_LEADS_LENGTH = 0.15
_DEVIATIONS = 3
"""A day whose weight is lower, against its noise, says nothing."""

# What each value of a tally is multiplied by. The rest of the vector's length goes to the counts.
_SCALES = np.array([0.15, 0.07, 0.15, 0.12, 0, 0, 0, *[0.3] * len(BLENDS)])
_SCALES_WITH_MODELS = np.array([0.15, 0.07, 0.15, 0.12, 0.2, 0.8, 0.15, *[0.3] * len(BLENDS)])
_SCALES_ALONE = np.array([0.35, 0, 0, 0.35, 0.5, 0.6, 0.35, *[0] * len(BLENDS)])


class Pulse(Learner, frozen=True):
    """Without `counts` it is a tally alone. With `models`, that has room for their own gains."""

    name: ClassVar[str] = "pulse"
    needs_ratings: ClassVar[bool] = False
    needs_catalogue: ClassVar[bool] = False

    counts: bool = True
    models: bool = False
    since: float = 0.0
    """When the candidate's training ended."""

    @property
    def scales(self) -> Floats:
        return (_SCALES_WITH_MODELS if self.models else _SCALES) if self.counts else _SCALES_ALONE

    def steps(self, figures: Figures) -> list[Step]:
        most = min(_MOST_BUCKETS, figures.cap - TALLY_LENGTH)
        rows = min(max(_BUCKETS_PER_ITEM * figures.items, _FEWEST_BUCKETS), most) * self.counts
        return [Step(rows=rows, width=1, tail=TALLY_LENGTH, share=1.0)]

    def shapes(self, figures: Figures, step: int) -> Shapes:
        return {"unused": ()}

    def start(
        self,
        figures: Figures,
        catalogue: Catalogue,
        rng: np.random.Generator,
        earlier: Model[Any] | None,
    ) -> State:
        return {"unused": np.array(rng.integers(_MODULI))}

    def terms(self, figures: Figures, step: int, state: State, profiles: Profiles) -> Terms:
        """Of a tally, only the weight. `tallied` puts in the rest."""
        tail = np.outer(profiles.counts > 0, self.scales * (np.arange(TALLY_LENGTH) == Slot.WEIGHT))
        own = (profiles if self.counts else profiles.keep(profiles.items < 0)).compacted()
        buckets = self._buckets(figures, state, own.traits.keys)[own.items]
        own = merged(replace(own, values=np.ones(len(buckets))), buckets, _MOST_BUCKETS)
        values = self._room * own.values / np.sqrt(own.totals(own.values**2))[own.owners]
        return Terms(own.starts, own.items, values[:, None], tail)

    def tallied(self, terms: Terms, tallies: Floats) -> Terms:
        tail = tallies * self.scales
        leads = tail[:, len(Slot) :]
        leads /= np.maximum(np.linalg.norm(leads, axis=1, keepdims=True) / _LEADS_LENGTH, 1)
        # Most devices have no lead to tell, so only those that do make room for it.
        kept = np.sqrt(1 - (tail[:, Slot.LEAD] / self._room) ** 2)
        return replace(terms.weighed(kept), tail=tail)

    def update(self, figures: Figures, step: int, state: State, total: NoisySum) -> State:
        return state | {
            "counts": total.rows[:, 0],
            "tally": total.tail,
            "noise": np.array(total.noise),
        }

    def learned(self, figures: Figures, state: State) -> bool:
        return "tally" in state and state["tally"][Slot.WEIGHT] > _DEVIATIONS * state["noise"]

    def forecast(
        self, earlier: Forecast, figures: Figures, state: State, catalogue: Catalogue
    ) -> Forecast:
        """The `catalogue` may have grown since the plan was made."""
        if not (self.counts and self.learned(figures, state)):
            return earlier
        buckets = self._buckets(figures, state, catalogue.traits.keys)
        weight = float(state["tally"][Slot.WEIGHT] / self.scales[Slot.WEIGHT])
        return earlier.after(catalogue, buckets, state["counts"], float(state["noise"]), weight)

    def model(self, figures: Figures, catalogue: Catalogue, parameters: State) -> Model[Any]:
        raise InputError("the pulse gives trends, and no model; `hushrec train --live` runs it")

    @property
    def _room(self) -> float:
        """The length of the counts, where the candidate has no lead."""
        others = np.delete(self.scales[: len(Slot)], Slot.LEAD)
        return float(np.sqrt(1 - (others**2).sum() - _LEADS_LENGTH**2 * self.counts))

    def _buckets(self, figures: Figures, state: State, keys: Keys) -> Positions:
        unused = int(np.clip(state["unused"], 0, _MODULI))
        return keys % max(self.steps(figures)[0].rows - unused, 1)
