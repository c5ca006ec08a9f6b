"""How a live deployment is doing, for its operator. All of it comes from noisy tallies."""

from functools import reduce

import msgspec

from hushrec.models.pulse.tally import Slot
from hushrec.models.pulse.trending import BLENDS
from hushrec.protocol.recommender import trends
from hushrec.protocol.recommender.evidence import Evidence, Figure
from hushrec.protocol.recommender.live import LIVE
from hushrec.protocol.store import Records

POOLED_PULSES = 14
"""One day's figure is mostly noise, so each takes in this many."""


class Quality(msgspec.Struct, frozen=True):
    """At the end of a pulse: the lists that devices showed, and plain popularity's."""

    time: float
    cohort: int
    version: int | None
    served: Figure | None
    popular: Figure | None


class LiveStatus(msgspec.Struct, frozen=True):
    model: str
    blend: str | None
    """What the lists follow; None until a pulse has held more than noise."""
    training_share: float
    """Of the budget. The pulse has the rest."""
    days: list[Quality]


def live_status(records: Records) -> LiveStatus | None:
    if not (live := LIVE.get(records)):
        return None
    days = [day for day in trends.days(records) if day.tally.variances[Slot.SERVED]]

    def quality(at: int) -> Quality:
        recent = (day.tally for day in days[max(at + 1 - POOLED_PULSES, 0) : at + 1])
        pooled, day = reduce(Evidence.plus, recent), days[at]
        figures = pooled.figure(Slot.SERVED), pooled.figure(Slot.POPULAR)
        return Quality(day.time, day.cohort, day.version, *figures)

    blend = [*BLENDS][live.blend] if trends.served_id(records) else None
    return LiveStatus(live.order.model, blend, live.share, list(map(quality, range(len(days)))))
