"""What noisy tallies show: a list's quality with its margin, and whether one list beats another."""

import math
from typing import Self

import msgspec
import numpy as np

from hushrec.models.method import State
from hushrec.models.pulse.learner import Pulse
from hushrec.models.pulse.tally import TALLY_LENGTH, Slot

_Z_95 = 1.96
_RISK = 0.01
"""That a candidate which is no better ever passes, however many days it is tested."""
_DAYS_TO_DECIDE = 5
"""The daily test is sharpest after about this many days."""
_LEAST_WEIGHT_TO_COMPARE = 20
"""A lead over fewer reports is too far from a normal variable."""


class Figure(msgspec.Struct, frozen=True):
    """An estimate, and the half-width of its 95% interval."""

    value: float
    margin: float

    @classmethod
    def of(cls, value: float, variance: float, weight: float) -> Self:
        """From a weighted sum."""
        return cls(value / weight, _Z_95 * math.sqrt(variance) / weight)

    @property
    def low(self) -> float:
        return self.value - self.margin

    @property
    def high(self) -> float:
        return self.value + self.margin

    def __str__(self) -> str:
        return f"{self.value:.3f} ± {self.margin:.3f}"


class Evidence(msgspec.Struct, frozen=True):
    """Tallies added up: the devices' weighted values, and the variance of each one's noise."""

    sums: tuple[float, ...] = (0.0,) * TALLY_LENGTH
    variances: tuple[float, ...] = (0.0,) * TALLY_LENGTH
    days: float = 0

    @classmethod
    def of(cls, pulse: Pulse, state: State) -> Self:
        """A value that the pulse has no room for is 0, and has no variance."""
        undo = np.divide(1, pulse.scales, out=np.zeros(TALLY_LENGTH), where=pulse.scales > 0)
        return cls(
            tuple((state["tally"] * undo).tolist()),
            tuple(((state["noise"] * undo) ** 2).tolist()),
            1,
        )

    def plus(self, other: "Evidence", memory: float = 1.0) -> "Evidence":
        sums = memory * np.array(self.sums) + other.sums
        variances = memory**2 * np.array(self.variances) + other.variances
        return Evidence(
            tuple(sums.tolist()), tuple(variances.tolist()), memory * self.days + other.days
        )

    def figure(self, *slots: Slot) -> Figure | None:
        """Of these values together; None while the weight itself may be noise.

        The margin is for noise and for chance.
        """
        weight, doubt = self.sums[Slot.WEIGHT], self.variances[Slot.WEIGHT]
        total, noise = (sum(each[slot] for slot in slots) for each in (self.sums, self.variances))
        if not self._is_heard or (doubt and not noise):
            return None
        value = min(max(total / weight, 0), 1)
        # Gains lie from 0 to 1. One more report is allowed for, since a few may all agree.
        chance = value * (1 - value) * weight + 1
        return Figure.of(value * weight, noise + value**2 * doubt + chance, weight)

    def lead(self) -> float:
        """The candidate's over the model, in deviations."""
        ahead, variance = self._lead()
        return ahead / math.sqrt(variance) if variance else 0

    def verdict(self) -> int:
        """1 if the candidate is better, -1 if it is worse, and else 0. It may be asked every day.

        The boundary is Robbins's normal mixture (Howard et al., Annals of Statistics 2021).
        """
        ahead, variance = self._lead()
        if not variance:
            return 0
        prior = _DAYS_TO_DECIDE * self.variances[Slot.LEAD] / self.days
        boundary = math.sqrt(
            (variance + prior) * math.log((variance + prior) / (prior * 4 * _RISK**2))
        )
        return (ahead > boundary) - (ahead < -boundary)

    @property
    def _is_heard(self) -> bool:
        return self.sums[Slot.WEIGHT] > 2 * _Z_95 * math.sqrt(self.variances[Slot.WEIGHT])

    def _lead(self) -> tuple[float, float]:
        """And its variance; zeros while there is too little weight."""
        if not self._is_heard or self.sums[Slot.WEIGHT] < _LEAST_WEIGHT_TO_COMPARE:
            return 0, 0
        chance = max(self.sums[Slot.SPREAD], 0) + math.sqrt(self.variances[Slot.SPREAD])
        return self.sums[Slot.LEAD], self.variances[Slot.LEAD] + chance
