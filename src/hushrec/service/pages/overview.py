"""What the operator's page makes of a `Status`: whether it works, and whether the model is good."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from hushrec.margins import Gain
from hushrec.protocol.recommender.evidence import Figure
from hushrec.service.pages import Outcome
from hushrec.service.recommender.api import Status


class QualityReading(NamedTuple):
    """The quality of some lists, and of popularity's on the same events."""

    time: float
    version: int | None
    own: Figure
    popular: Figure

    @property
    def gain(self) -> Gain:
        """As if the two erred independently. They share their events, so this is cautious."""
        margin = math.hypot(self.own.margin, self.popular.margin)
        return Gain(self.own.value - self.popular.value, margin)


@dataclass(frozen=True)
class Overview:
    status: Status
    now: float

    @property
    def health(self) -> Outcome:
        status = self.status
        rounds = [each for each in (status.training, status.pulse) if each]
        running = [each for each in rounds if each.running]
        if status.helper not in (None, "ok"):
            return Outcome("No: the helper is failing", "bad")
        if status.stuck or any(each.trouble for each in running):
            return Outcome("No: it is stuck", "bad")
        if status.awaited:
            return Outcome("It waits for key holders", "wait")
        if any(self.now > r.since + r.pace.seconds and r.waiting(self.now) for r in running):
            return Outcome("It waits for devices", "wait")
        if running:
            return Outcome("Yes: it is learning", "good")
        if status.training and status.training.phase == "failed":
            return Outcome("The last training did not finish", "wait")
        if status.versions.served:
            return Outcome("Yes: a model is served", "good")
        return Outcome("Not yet: there is no model", "wait")

    @property
    def readings(self) -> list[QualityReading]:
        """Oldest first: of each pulse under live training, and else of each version."""
        if live := self.status.live:
            found = [(day.time, day.version, day.served, day.popular) for day in live.days]
        else:
            found = [(v.time, v.number, v.quality, v.popular) for v in self.status.versions.all]
        return [
            QualityReading(at, number, own, rival)
            for at, number, own, rival in found
            if own and rival
        ]

    @property
    def served(self) -> QualityReading | None:
        """Of the lists that devices show now."""
        current = self.status.versions.current
        own = [each for each in self.readings if self.status.live or each.version == current]
        return own[-1] if own else None

    @property
    def ceiling(self) -> float:
        """The top of the plot."""
        highest = max(max(each.own.high, each.popular.high) for each in self.readings)
        return min(math.ceil(highest * 50) / 50, 1)
