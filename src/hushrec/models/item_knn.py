"""Item-based neighbours, learned from two sums (van Duijnhoven 2003, chapters 2.3 and 5)."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar, Self

import msgspec
import numpy as np

from hushrec.cores import spread
from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Floats, Positions, Profiles, blocks
from hushrec.data.ratings import Ratings
from hushrec.errors import InputError
from hushrec.models.averages import Averages, Centre
from hushrec.models.item_pairs import ItemPairs, pair_count
from hushrec.models.learner import Figures, Shapes, State, check_setting
from hushrec.models.model import Model
from hushrec.models.neighbourhood import (
    VALUES_PER_BLOCK,
    Neighbourhood,
    NeighbourModel,
    are_positions,
    require,
    scale_of,
)
from hushrec.models.pairs import Shortlist, merit, pair_sums, rows_from
from hushrec.models.sums import Step, Terms, Total

MEANS, PAIRS = range(2)

_LONGEST_REPORT = 2**24 - 1
_USUAL_CANDIDATES = 256
_SMALLEST_DEPLOYMENT = 100
_PANEL = 128
# Each holds a copy of the ratings' features, so memory must not follow the number of cores.
_PANELS_AT_ONCE = 6


class ItemKNN(Neighbourhood, frozen=True, kw_only=True):
    """p_aj = m_j + Σ s(j,i) (v_ai − m_i) / Σ |s(j,i)|, over j's neighbours that a rated (2.19).

    The first sum gives the item means, the second the similarity's inner products for each
    pair. `candidates` pairs each item with only that many of the most rated items.
    """

    name: ClassVar[str] = "item-knn"
    between: ClassVar[Centre] = "item"

    similarity: str = "adjusted-cosine"
    neighbours: int | None = 100
    candidates: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_setting("candidates", self.candidates, 1, 10**9)

    def settle(self, figures: Figures) -> Self:
        # Every device receives the model, which must not show what one or two people rated.
        fewest = self.min_overlap or (3 if figures.devices >= _SMALLEST_DEPLOYMENT else 1)
        return msgspec.structs.replace(super().settle(figures), min_overlap=fewest)

    def kept(self, items: int) -> int:
        """How many neighbours each item has room for."""
        return max(1, min(self.neighbours or items, items - 1))

    def hubs(self, figures: Figures) -> int:
        """How many of the most rated items the second sum pairs with every other item."""
        items, width = figures.items, len(self.measure(scale_of(figures)).sums)
        if self.candidates:
            return min(self.candidates, items - 1)
        if pair_count(items, items - 1) * width <= _LONGEST_REPORT:
            return items - 1
        return max(1, min(_USUAL_CANDIDATES, _LONGEST_REPORT // (items * width)))

    def steps(self, figures: Figures) -> list[Step]:
        sums = self.measure(scale_of(figures)).sums
        grains = [each.grain or 0.0 for each in sums] / self._units(figures)
        pairs = max(1, pair_count(figures.items, self.hubs(figures)))
        if pairs * len(sums) > _LONGEST_REPORT:
            raise InputError(
                f"{pairs:,} item pairs need a report of {pairs * len(sums):,} values, and the "
                f"limit is {_LONGEST_REPORT:,}; lower candidates, or use the factors model"
            )
        return [
            _exact_step(figures, figures.items, 2),
            _exact_step(figures, pairs, len(sums), grains.min()),
        ]

    def shapes(self, figures: Figures, step: int) -> Shapes:
        return {} if step == MEANS else dict.fromkeys(("counts", "means"), (figures.items,))

    def start(
        self,
        figures: Figures,
        catalogue: Catalogue,
        rng: np.random.Generator,
        earlier: Model[Any] | None,
    ) -> State:
        return {}

    def work(self, step: Step, profiles: Profiles) -> Positions:
        # An item has at most about 2 × rows ÷ items hubs to pair with, and none in the first sum.
        counts = profiles.counts.astype(np.int64)
        partners = np.minimum(counts // 2, 2 * step.rows // profiles.item_count - 2)
        return counts * np.maximum(partners, 1) * (step.width + 3) + 1

    def terms(self, figures: Figures, step: int, state: State, profiles: Profiles) -> Terms:
        scale, no_tail = scale_of(figures), np.zeros((len(profiles), 0))
        if step == MEANS:
            offsets = (profiles.values - scale.middle) / _power_of_two(scale.span)
            values = np.column_stack([np.ones_like(offsets), offsets])
            return Terms(profiles.starts, profiles.items, values, no_tail)
        pairs, measure = ItemPairs(state["counts"], self.hubs(figures)), self.measure(scale)
        averages = Averages(scale, state["counts"], state["means"])
        ranked = pairs.ranked(self.similarity_inputs(averages, profiles))
        starts, first, second = pairs.rated(ranked)
        values = np.empty((len(first), len(measure.sums)))
        for column, inner, unit in zip(values.T, measure.sums, self._units(figures), strict=True):
            column[:] = sum(
                (left.of(ranked.values) / unit)[first] * right.of(ranked.values)[second]
                for left, right in inner.pairs
            )
        rows = pairs.number(ranked.items[first], ranked.items[second])
        return Terms(starts, rows, values, no_tail)

    def update(self, figures: Figures, step: int, state: State, total: Total) -> State:
        if step == MEANS:
            return self.close_means(figures, total.rows)
        return state | self.close_pairs(figures, state["counts"], total.rows)

    def close_means(self, figures: Figures, totals: Floats) -> State:
        """Counts and means from the rows of the first sum. Whoever decrypts it can run this."""
        scale, counts = scale_of(figures), np.maximum(np.rint(totals[:, 0]), 0)
        sums = totals[:, 1] * _power_of_two(scale.span) + counts * scale.middle
        averages = Averages.from_totals(scale, counts, sums, self.min_overlap or 1)
        return {"counts": counts, "means": averages.means}

    def close_pairs(self, figures: Figures, counts: Floats, totals: Floats) -> State:
        """Neighbours and weights from the rows of the second sum, and the public counts."""
        pairs, units = ItemPairs(counts, self.hubs(figures)), self._units(figures)

        def sums(panel: Positions) -> Floats:
            partners = np.arange(panel[0], figures.items)[:, None]
            found = totals[pairs.number(panel, np.maximum(partners, panel + 1))] * units
            return np.ascontiguousarray(np.moveaxis(found, -1, 0))

        return self._shortlisted(figures, pairs, sums)

    def _shortlisted(
        self, figures: Figures, pairs: ItemPairs, sums: Callable[[Positions], Floats]
    ) -> State:
        """Each item's best neighbours, a panel of hubs at a time.

        `sums(panel)` is sums × ranks from the panel's first on × panel. Only pairs whose hub
        has the lower rank are read.
        """

        def weighed(panel: Positions) -> tuple[Positions, Floats, Floats]:
            found = sums(panel)
            weights = self.weights(scale_of(figures), found)
            weights[np.triu_indices(len(panel))] = 0
            return panel, weights, merit(weights, found[0])

        shortlist = Shortlist(figures.items, self.kept(figures.items))
        each = figures.items * len(self.measure(scale_of(figures)).sums)
        panels = list(pairs.panels(min(_PANEL, max(1, 8 * VALUES_PER_BLOCK // each))))
        groups = (
            panels[at : at + _PANELS_AT_ONCE] for at in range(0, len(panels), _PANELS_AT_ONCE)
        )
        for panel, weights, merits in chain.from_iterable(spread(weighed, g) for g in groups):
            later = np.arange(panel[0], figures.items)
            shortlist.offer(slice(panel[0], None), panel, weights, merits)
            shortlist.offer(slice(panel[0], panel[-1] + 1), later, weights.T, merits.T)
        partners, weights = shortlist.chosen()
        return {
            "neighbours": pairs.order[partners[pairs.ranks]].astype(np.int32),
            "weights": weights[pairs.ranks],
        }

    def parameters(self, figures: Figures, state: State) -> State:
        return state

    def model(self, figures: Figures, catalogue: Catalogue, parameters: State) -> "ItemKNNModel":
        return ItemKNNModel(self, figures, catalogue, parameters)

    def fit(
        self, ratings: Ratings, *, seed: int | None = None, earlier: Model[Any] | None = None
    ) -> "ItemKNNModel":
        """Train in the clear, on all pairs unless `candidates` is set, whatever their number."""
        people, items = ratings.profiles, len(ratings.catalogue)
        figures = Figures(devices=len(people), items=items, scale=ratings.scale)
        learner, scale = self.prepare(figures, earlier), scale_of(figures)
        averages = Averages.of(people, scale, learner.min_overlap or 1)
        pairs = learner.pairs_in_the_clear(averages)
        inputs = learner.similarity_inputs(averages, people)
        columns = inputs.matrix().tocsc()
        raters = replace(
            inputs,
            starts=columns.indptr,
            items=columns.indices,
            values=columns.data,
            item_count=len(people),
        ).take(pairs.order)

        def sums(panel: Positions) -> Floats:
            later = rows_from(raters, panel[0])
            return pair_sums(learner.measure(scale), raters.take(panel), later)

        state = {"counts": averages.counts, "means": averages.means}
        state |= learner._shortlisted(figures, pairs, sums)
        return learner.model(figures, ratings.catalogue, state)

    def pairs_in_the_clear(self, averages: Averages) -> ItemPairs:
        """The pairs to use where no report limits their number."""
        items = len(averages.counts)
        return ItemPairs(averages.counts, min(self.candidates or items, items - 1))

    def _units(self, figures: Figures) -> Floats:
        """What each inner product's terms are divided by, to keep them within ±1."""
        sums = self.measure(scale_of(figures)).sums
        return np.array([_power_of_two(each.bound) for each in sums])


def _power_of_two(at_least: float) -> float:
    return 2.0 ** math.ceil(math.log2(at_least))


def _exact_step(figures: Figures, rows: int, width: int, grain: float = 0.0) -> Step:
    """A sum of values within ±1. No vector reaches the bound, and whole numbers stay whole.

    Multiples of `grain` are exact even after the protocol gives up three bits.
    """
    bound = _power_of_two(math.sqrt(rows * width + 1))
    finest = min(48, 58 - figures.devices.bit_length())
    precision = round(math.log2(bound / grain)) + 3 if grain else finest
    least = None if grain else round(math.log2(bound)) + 16
    return Step(rows=rows, width=width, bound=bound, precision=precision, least_precision=least)


class ItemKNNModel(NeighbourModel[ItemKNN]):
    """Item j's neighbours are `neighbours[j]`, with `weights[j]`; weight 0 is an empty place."""

    def __init__(
        self, learner: ItemKNN, figures: Figures, catalogue: Catalogue, parameters: State
    ) -> None:
        super().__init__(learner, figures, catalogue, parameters)
        scale, counts = scale_of(figures), parameters["counts"]
        self.neighbours: Positions = parameters["neighbours"]
        self.weights: Floats = parameters["weights"].astype(np.float64, copy=False)
        limit = learner.measure(scale).limit * (1 + 1e-9)
        require(are_positions(self.neighbours, len(catalogue)), "a neighbour is not an item")
        require((np.abs(self.weights) <= limit).all(), "a weight is too large")
        require(((counts >= 0) & (counts < 2**53)).all(), "a count is out of range")
        require(scale.holds(parameters["means"]).all(), "a mean is off the scale")

    def shapes(self) -> Shapes:
        items = len(self.catalogue)
        places = items, self.learner.kept(items)
        return {"counts": (items,), "means": (items,), "neighbours": places, "weights": places}

    @cached_property
    def averages(self) -> Averages:
        counts, means = (self.parameters[name].astype(np.float64) for name in ("counts", "means"))
        return Averages(scale_of(self.figures), counts, means)

    def similarities(self, item: int) -> Floats:
        alike, filled = np.full(len(self.catalogue), np.nan), self.weights[item] != 0
        alike[self.neighbours[item, filled]] = self.weights[item, filled]
        return alike

    def totals(self, profiles: Profiles) -> Floats:
        from scipy.sparse import csr_array

        inputs = self.learner.predictor_inputs(self.averages, profiles)
        items, kept = self.weights.shape
        layout = self.neighbours.ravel(), np.arange(items + 1) * kept
        totals = [
            csr_array((weights.ravel(), *layout), shape=(items, items))
            @ inputs.matrix(feature.of(inputs.values)).T.toarray(order="C")
            for weights, feature in self.rule.factors(self.weights)
        ]
        return np.stack([total.T for total in totals])

    def totals_at(self, profiles: Profiles, people: Positions, items: Positions) -> Floats:
        inputs = self.learner.predictor_inputs(self.averages, profiles)
        tables = [
            inputs.matrix(feature.of(inputs.values)).toarray()
            for _, feature in self.rule.factors(self.weights[:0])
        ]
        totals = np.empty((len(tables), len(items)))
        for asked in blocks(np.full(len(items), self.weights.shape[1]), VALUES_PER_BLOCK // 16):
            cells = self.neighbours[items[asked]] + people[asked, None] * len(self.catalogue)
            factors = self.rule.factors(self.weights[items[asked]])
            for total, table, (weights, _) in zip(totals, tables, factors, strict=True):
                total[asked] = np.einsum("nk,nk->n", weights, table.take(cells))
        return totals
