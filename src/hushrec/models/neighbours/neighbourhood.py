"""What the neighbour methods share: their settings, and the way from totals to answers."""

from abc import abstractmethod
from functools import cached_property
from typing import ClassVar, Self, TypeVar

import msgspec
import numpy as np

from hushrec.cores import spread
from hushrec.data.profiles import Floats, Positions, Profiles, blocks
from hushrec.data.scale import Scale
from hushrec.errors import FormatError, InputError
from hushrec.limits import check_setting
from hushrec.models.learner import Learner
from hushrec.models.method import Figures, State
from hushrec.models.model import Model, Predictions
from hushrec.models.neighbours import predictors, similarities
from hushrec.models.neighbours.averages import Averages, Centre
from hushrec.models.neighbours.features import RATED, Feature
from hushrec.models.neighbours.predictors import Predictor
from hushrec.models.neighbours.similarities import Similarity

SIMILARITIES = (
    "pearson",
    "constrained-pearson",
    "cosine",
    "manhattan",
    "msd",
    "majority",
    "kappa",
    "adjusted-cosine",
    "inverse-distance",
)
PREDICTORS = ("standard", "simple", "majority")

VALUES_PER_BLOCK = 1_000_000
# In a list, what an item that no neighbour supports gets, against 1 for the best supported.
_LEAST_SUPPORT = 0.05
# Every device receives the model, which must not show what one or two people rated.
_DEPLOYED_OVERLAP = 3


class Neighbourhood(Learner, frozen=True, kw_only=True):
    """The settings of a neighbour method; docs/research/neighbours.md explains each."""

    bears_noise: ClassVar[bool] = False
    between: ClassVar[Centre]
    """Whose profiles are compared: "person" or "item"."""

    similarity: str = "pearson"
    predictor: str = "standard"
    threshold: float | None = None
    min_overlap: int | None = None
    neighbours: int | None = None
    baselines: bool = False
    shrinkage: float | None = None
    damping: float | None = None
    centre: float | None = None
    gamma: float = 0.5
    weighted: bool = True

    def __post_init__(self) -> None:
        for name, known in ("similarity", SIMILARITIES), ("predictor", PREDICTORS):
            if (chosen := getattr(self, name)) not in known:
                raise InputError(
                    f"there is no {name} {str(chosen)[:40]!r}; choose from {', '.join(known)}"
                )
        for name in "baselines", "weighted":
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}")
        check_setting("threshold", self.threshold, -1e12, 1e12)
        check_setting("min_overlap", self.min_overlap, 1, 10**9)
        check_setting("neighbours", self.neighbours, 1, 10**9)
        check_setting("shrinkage", self.shrinkage, 0.0, 1e9)
        check_setting("damping", self.damping, 0.0, 1e9)
        check_setting("centre", self.centre, -1e12, 1e12)
        check_setting("gamma", self.gamma, 0.001, 0.999)

    def settle(self, figures: Figures, earlier: Self | None) -> Self:
        scale = scale_of(figures)
        # Building them refuses a scale that they cannot use.
        self.measure(scale)
        self.rule(scale)
        shrinkage, damping = (400.0, 0.1) if self.baselines else (0.0, 0.0)
        return msgspec.structs.replace(
            self,
            min_overlap=self.min_overlap or 1,
            shrinkage=shrinkage if self.shrinkage is None else self.shrinkage,
            damping=damping if self.damping is None else self.damping,
        )

    def deployed(self) -> Self:
        return msgspec.structs.replace(self, min_overlap=self.min_overlap or _DEPLOYED_OVERLAP)

    def learned(self, figures: Figures, state: State) -> bool:
        return bool(state["counts"].any())

    def measure(self, scale: Scale) -> Similarity:
        """The similarity that the settings name."""
        centre = scale.middle if self.centre is None else self.centre
        return {
            "pearson": lambda: similarities.pearson(scale),
            "constrained-pearson": lambda: similarities.constrained_pearson(scale, centre),
            "cosine": lambda: similarities.constrained_pearson(scale, 0.0),
            "manhattan": lambda: similarities.manhattan(scale),
            "msd": lambda: similarities.mean_square_difference(scale),
            "majority": lambda: similarities.majority(scale, self.gamma),
            "kappa": lambda: similarities.kappa(scale, self.weighted),
            "adjusted-cosine": lambda: similarities.adjusted_cosine(scale),
            "inverse-distance": lambda: similarities.inverse_distance(scale),
        }[self.similarity]()

    def rule(self, scale: Scale) -> Predictor:
        """The predictor that the settings name."""
        if self.predictor == "majority":
            return predictors.majority(scale)
        build = predictors.standard if self.predictor == "standard" else predictors.simple
        return build(scale, self.damping or 0.0)

    def similarity_inputs(self, averages: Averages, profiles: Profiles) -> Profiles:
        """People's ratings as the similarity's features take them."""
        centring = self.measure(averages.scale).centring
        other: Centre = "item" if self.between == "person" else "person"
        centre = self._or_baseline(self.between if centring == "own" else other)
        return averages.centred(centre if centring else None, profiles)

    def predictor_inputs(self, averages: Averages, profiles: Profiles) -> Profiles:
        """People's ratings as the predictor's features take them."""
        centred = self.rule(averages.scale).centred
        return averages.centred(self._or_baseline(self.between) if centred else None, profiles)

    def weights(self, scale: Scale, sums: Floats) -> Floats:
        """Similarities from stacked sums, shrunk; 0 for a pair that is no neighbour."""
        weights, overlaps = self.measure(scale).close(sums), sums[0]
        if self.shrinkage:
            weights *= overlaps / (overlaps + self.shrinkage)
        # NaN fails the comparison; a weight on the threshold passes despite rounding.
        least = -np.inf if self.threshold is None else self.threshold - 1e-7 * abs(self.threshold)
        return np.where((weights >= least) & (overlaps >= (self.min_overlap or 1)), weights, 0.0)

    def without_faint(self, scale: Scale, weights: Floats, axis: int) -> Floats:
        """The weights, less those too faint beside the strongest along `axis`."""
        sizes = np.abs(weights)
        strongest = sizes.max(axis, keepdims=True, initial=0)
        return np.where(sizes >= strongest * 2.0 ** -self.measure(scale).octaves, weights, 0.0)

    def tallied(self, scale: Scale) -> list[Feature]:
        """A private query returns one total for each of these: Σ factor × vote over neighbours."""
        return [RATED, *self.rule(scale).features]

    def factors(self, scale: Scale, weights: Floats) -> list[Floats]:
        """For each of `tallied`, what the neighbours' votes are multiplied by."""
        return [factor for factor, _ in self.rule(scale).factors(weights)]

    def votes(self, averages: Averages, profiles: Profiles) -> list[Floats]:
        """For each of `tallied`, its value for every rating."""
        inputs = self.predictor_inputs(averages, profiles).values
        return [feature.of(inputs) for _, feature in self.rule(averages.scale).factors(inputs[:0])]

    def predictions(
        self,
        averages: Averages,
        profiles: Profiles,
        people: Positions,
        items: Positions,
        totals: Floats,
    ) -> Predictions:
        """Close the predictor's totals for `items[n]` and `profiles[people[n]]`."""
        usual = averages.usual(self._or_baseline(self.between), profiles, people, items)
        values = self.rule(averages.scale).close(totals, usual)
        fallback = np.isnan(values) | (items < 0)
        average = averages.usual(self._or_baseline("person"), profiles, people, items)
        return Predictions(averages.scale.clamp(np.where(fallback, average, values)), fallback)

    def scores(self, averages: Averages, profiles: Profiles, totals: Floats) -> Floats:
        """Profiles × items: how likely the person is to meet an item, times to like it.

        A prediction alone would put an obscure item with one neighbour's top vote first.
        """
        people, items = np.arange(len(profiles))[:, None], np.arange(profiles.item_count)
        predicted = self.predictions(averages, profiles, people, items, totals)
        expected = np.where(predicted.fallback, averages.shrunk, predicted.values)
        liking = (expected - averages.scale.low) / averages.scale.span
        most = totals[0].max(axis=1, keepdims=True)
        support = totals[0] / np.where(most > 0, most, 1)
        popularity = (averages.counts + 1) / (averages.counts.max() + 1)
        scores: Floats = (support + _LEAST_SUPPORT) * popularity * liking
        return scores

    def _or_baseline(self, centre: Centre) -> Centre:
        return "baseline" if self.baselines else centre


Method = TypeVar("Method", bound=Neighbourhood)


class NeighbourModel(Model[Method]):
    """A model that answers from its predictor's totals."""

    @property
    @abstractmethod
    def averages(self) -> Averages: ...

    @abstractmethod
    def totals(self, profiles: Profiles) -> Floats:
        """The predictor's totals × profiles × items."""

    def totals_at(self, profiles: Profiles, people: Positions, items: Positions) -> Floats:
        """The predictor's totals × n, for `items[n]` and `profiles[people[n]]`."""
        return self.totals(profiles)[:, people, items]

    @cached_property
    def rule(self) -> Predictor:
        return self.learner.rule(scale_of(self.figures))

    def scores(self, profiles: Profiles) -> Floats:
        parts = spread(self._block_scores, map(profiles.take, self._blocks(len(profiles))))
        return np.concatenate([np.empty((0, len(self.catalogue))), *parts])

    def estimates(self, profiles: Profiles, people: Positions, items: Positions) -> Predictions:
        asking, person = np.unique(people, return_inverse=True)
        profiles, order = profiles.take(asking), np.argsort(person, kind="stable")
        starts = np.searchsorted(person[order], np.arange(len(asking) + 1))

        def answered(block: Positions) -> tuple[Positions, Floats]:
            asked = order[starts[block[0]] : starts[block[-1] + 1]]
            return asked, self.totals_at(
                profiles.take(block), person[asked] - block[0], items[asked]
            )

        totals = np.zeros((1 + len(self.rule.features), len(items)))
        for asked, found in spread(answered, self._blocks(len(asking))):
            totals[:, asked] = found
        return self.learner.predictions(self.averages, profiles, person, items, totals)

    def _block_scores(self, profiles: Profiles) -> Floats:
        return self.learner.scores(self.averages, profiles, self.totals(profiles))

    def _blocks(self, people: int) -> list[Positions]:
        return list(blocks(np.full(people, self._footprint()), VALUES_PER_BLOCK))

    def _footprint(self) -> int:
        """About how many numbers it takes to answer one person."""
        return len(self.catalogue) * (1 + len(self.rule.features))


def scale_of(figures: Figures) -> Scale:
    if figures.scale is None:
        raise InputError("neighbour methods need ratings on a scale; use the ranking model")
    return figures.scale


def require(condition: object, problem: str) -> None:
    """Refuse parameters that no training can have produced."""
    if not condition:
        raise FormatError(f"malformed model: {problem}; train or fetch it again")


def read_averages(figures: Figures, parameters: State) -> Averages:
    counts, means = (parameters[name].astype(np.float64) for name in ("counts", "means"))
    require(((counts >= 0) & (counts < 2**53)).all(), "a count is out of range")
    require(scale_of(figures).holds(means).all(), "a mean is off the scale")
    return Averages(scale_of(figures), counts, means)


def are_positions(array: np.ndarray, count: int) -> bool:
    return array.dtype.kind == "i" and bool(((array >= 0) & (array < count)).all())
