"""Item-based neighbours, learned from two sums (van Duijnhoven 2003, chapters 2.3 and 5)."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import Any, ClassVar

import numpy as np

from hushrec.cores import spread
from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Floats, Positions, Profiles, blocks
from hushrec.data.ratings import Ratings
from hushrec.errors import InputError
from hushrec.limits import check_setting
from hushrec.models.drivers import exact_figures, prepare
from hushrec.models.method import Figures, Shapes, State
from hushrec.models.model import Model
from hushrec.models.neighbours.averages import Averages, Centre
from hushrec.models.neighbours.features import power_of_two
from hushrec.models.neighbours.item_means import close_means, exact_step, means_step, means_terms
from hushrec.models.neighbours.item_pairs import ItemPairs, pair_count
from hushrec.models.neighbours.neighbourhood import (
    VALUES_PER_BLOCK,
    Neighbourhood,
    NeighbourModel,
    are_positions,
    read_averages,
    require,
    scale_of,
)
from hushrec.models.neighbours.pairs import Shortlist, merit, pair_sums, rows_from
from hushrec.models.neighbours.public_part import PublicPart
from hushrec.models.sums import NoisySum, Step, Terms

MEANS, PAIRS = range(2)

_LONGEST_REPORT = 2**24 - 1
_USUAL_CANDIDATES = 256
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
        return [means_step(figures), exact_step(figures, pairs, len(sums), grains.min())]

    def shapes(self, figures: Figures, step: int) -> Shapes:
        return {} if step == MEANS else dict.fromkeys(("counts", "means"), (figures.items,))

    def work(self, step: Step, profiles: Profiles) -> Positions:
        # An item has at most about 2 × rows ÷ items hubs to pair with, and none in the first sum.
        counts = profiles.counts.astype(np.int64)
        partners = np.minimum(counts // 2, 2 * step.rows // profiles.item_count - 2)
        return counts * np.maximum(partners, 1) * (step.width + 3) + 1

    def terms(self, figures: Figures, step: int, state: State, profiles: Profiles) -> Terms:
        scale, no_tail = scale_of(figures), np.zeros((len(profiles), 0))
        if step == MEANS:
            return means_terms(scale, profiles)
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

    def update(self, figures: Figures, step: int, state: State, total: NoisySum) -> State:
        if step == MEANS:
            return close_means(scale_of(figures), total.rows, self.min_overlap or 1)
        return state | self.close_pairs(figures, state["counts"], total.rows)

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

    def model(
        self, figures: Figures, catalogue: Catalogue, parameters: State
    ) -> "ItemKNNModel | PublicPart":
        kind = ItemKNNModel if "weights" in parameters else PublicPart
        return kind(self, figures, catalogue, parameters)

    def fit(
        self, ratings: Ratings, *, seed: int | None = None, earlier: Model[Any] | None = None
    ) -> "ItemKNNModel":
        """Train in the clear, on all pairs unless `candidates` is set, whatever their number."""
        people, figures = ratings.profiles, exact_figures(ratings)
        learner, scale = prepare(self, figures, earlier), scale_of(figures)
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
        return ItemKNNModel(learner, figures, ratings.catalogue, state)

    def pairs_in_the_clear(self, averages: Averages) -> ItemPairs:
        """The pairs to use where no report limits their number."""
        items = len(averages.counts)
        return ItemPairs(averages.counts, min(self.candidates or items, items - 1))

    def _units(self, figures: Figures) -> Floats:
        """What each inner product's terms are divided by, to keep them within ±1."""
        sums = self.measure(scale_of(figures)).sums
        return np.array([power_of_two(each.bound) for each in sums])


class ItemKNNModel(NeighbourModel[ItemKNN]):
    """Item j's neighbours are `neighbours[j]`, with `weights[j]`; weight 0 is an empty place."""

    def __init__(
        self, learner: ItemKNN, figures: Figures, catalogue: Catalogue, parameters: State
    ) -> None:
        super().__init__(learner, figures, catalogue, parameters)
        scale, weights = scale_of(figures), parameters["weights"].astype(np.float64, copy=False)
        self.neighbours: Positions = parameters["neighbours"]
        self.weights = learner.without_faint(scale, weights, axis=1)
        self._averages = read_averages(figures, parameters)
        limit = learner.measure(scale).limit * (1 + 1e-9)
        require(are_positions(self.neighbours, len(catalogue)), "a neighbour is not an item")
        require((np.abs(weights) <= limit).all(), "a weight is too large")

    def shapes(self) -> Shapes:
        items = len(self.catalogue)
        places = items, self.learner.kept(items)
        return {"counts": (items,), "means": (items,), "neighbours": places, "weights": places}

    def served(self, *, private_scores: bool = False) -> bytes:
        return PublicPart.of(self).served() if private_scores else super().served()

    @property
    def averages(self) -> Averages:
        return self._averages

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
