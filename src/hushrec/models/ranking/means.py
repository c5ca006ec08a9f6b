"""Running means of sums that different devices sent, each with a weight of its own."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from hushrec.data.profiles import Floats
from hushrec.models.method import Figures
from hushrec.models.ranking.terms import size_weight
from hushrec.models.sums import NoisySum

UNKNOWN = 1e12
"""The variance of a value that no sum has covered."""
TINY = 1e-30
ONE_PERSON = 0.1
"""About what one person adds to an item's sum."""

_ABSENCE = 0.03  # the rule that drops chance factors meets most sampling error, so little is left


@dataclass(frozen=True, eq=False)
class Mean:
    """A sum's rows and noise, divided by the sum of the devices' sizes, which is `heard`."""

    rows: Floats
    noise: float
    heard: float
    people: float
    absent: float

    @classmethod
    def of(cls, figures: Figures, total: NoisySum) -> Self:
        weight = size_weight(figures)
        heard = min(max(total.tail[0], total.noise, weight * ONE_PERSON) / weight, total.cohort)
        people = max(heard, 1) if figures.noise else total.cohort
        scale = heard * math.sqrt(1 - weight**2)
        absent = max(1 - people / figures.devices, 0)
        return cls(total.rows / scale, total.noise / scale, heard, people, absent)

    def absence(self, shares: Floats) -> Floats:
        """The variance that absent devices leave, split by `shares`."""
        return self.absent * drift(shares, self.heard)


def drift(shares: Floats, heard: float) -> Floats:
    """The variance between two such crowds, split by `shares`. Even an exact mean has it."""
    return np.asarray(_ABSENCE * shares / shares.sum() / heard)


def merged(old: tuple[Floats, Floats], new: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    """Two (means, variances), weighed by their precision. Of two exact means the new one wins."""
    gain = (old[1] + TINY) / (old[1] + TINY + new[1])
    return old[0] + (gain * (new[0] - old[0]).T).T, gain * new[1]
