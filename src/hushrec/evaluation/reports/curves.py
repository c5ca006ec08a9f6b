"""Accuracy against one thing that varies, and what can be read from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

from hushrec.evaluation.metrics import Evaluation
from hushrec.evaluation.reports.charts import Chart, Series
from hushrec.evaluation.reports.protection import Protection
from hushrec.margins import Gain, Verdict
from hushrec.protocol.accounting import best_guess_of_fact

EPSILONS = (0.5, 1, 2, 5, 10, 20, 50)
EPSILON_LABEL = "ε (smaller is more private)"


@dataclass(frozen=True)
class Measure:
    """`key` names a figure of an evaluation."""

    key: str
    label: str
    lower_is_better: bool

    def of(self, evaluation: object) -> float:
        return float(getattr(evaluation, self.key))


ERROR = Measure("rmse", "Rating error (RMSE), lower is better", lower_is_better=True)
LISTS = Measure("ndcg10", "List quality (nDCG@10), higher is better", lower_is_better=False)


def measure_for(run: Evaluation) -> Measure:
    """A model that only ranks has no rating error."""
    return LISTS if run.rmse is None else ERROR


@dataclass(frozen=True)
class Point:
    """The figure of each repeated run at `x`, and the figure to beat there.

    `gains` are each run's over that rival, and `cost` the middle one's over no noise.
    """

    x: float
    runs: tuple[float, ...]
    rival: float
    gains: tuple[Gain, ...]
    cost: Gain

    @property
    def gain(self) -> Gain:
        """The least clear run's, since one lucky draw of the noise is no win."""
        return min(self.gains, key=lambda each: (each.verdict != "no gain", abs(each.value)))

    @property
    def verdict(self) -> Verdict:
        """What every run shows."""
        first, *others = {each.verdict for each in self.gains}
        return "no gain" if others else first

    @property
    def mean(self) -> float:
        return fmean(self.runs)


@dataclass(frozen=True)
class Curve:
    """`points` rise in x. `levels` are other figures to show, by label."""

    x_label: str
    measure: Measure
    label: str
    rival: str
    points: tuple[Point, ...]
    levels: Mapping[str, float] = field(default_factory=dict)
    log_x: bool = True

    @property
    def chart(self) -> Chart:
        x, runs = [point.x for point in self.points], [point.runs for point in self.points]
        band = [*map(min, runs)], [*map(max, runs)]
        series = [
            Series(self.label, x, [point.mean for point in self.points], band=band),
            Series(self.rival, x, [point.rival for point in self.points], "reference"),
        ]
        ticks = x[:1] + [b for a, b in pairwise(x) if not self.log_x or b > 1.4 * a]
        return Chart(self.x_label, self.measure.label, series, self.levels, ticks, self.log_x)


@dataclass(frozen=True)
class Trade(Protection):
    """One ε, with what it protects and what it costs."""

    point: Point

    @property
    def fact_guess(self) -> float:
        return best_guess_of_fact(self.epsilon, self.delta)

    @property
    def helps(self) -> bool:
        return self.point.verdict == "gain"
