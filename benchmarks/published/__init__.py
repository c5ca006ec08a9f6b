"""The published experiments. Each takes a `Setup` and yields named charts.

Series labelled "thesis" hold the figures that van Duijnhoven (2003) reports for his own data.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from hushrec import Ratings
from hushrec.evaluation.reports.charts import Chart

KEY_BITS = 2048

Charts = Iterator[tuple[str, Chart]]


@dataclass(frozen=True)
class Setup:
    ratings: Ratings
    repeats: int
    seed: int

    def splits(self, ratings: Ratings | None = None) -> list[tuple[Ratings, Ratings]]:
        """A random 20% held out, once for each repeat."""
        whole = self.ratings if ratings is None else ratings
        return [whole.split(random_state=self.seed + n) for n in range(self.repeats)]


def timed(work: Callable, *arguments, **keywords) -> tuple:
    """The result, and the CPU time."""
    started = time.process_time()
    return work(*arguments, **keywords), time.process_time() - started
