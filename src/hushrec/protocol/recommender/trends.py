"""What the recommender has learned from the pulses, and the trends that it serves."""

import hashlib
import math

import msgspec
import numpy as np

from hushrec.models.pulse.forecast import Forecast
from hushrec.models.pulse.tally import Slot
from hushrec.models.pulse.trending import UNTRAINED_BLENDS, Trends
from hushrec.protocol.recommender.evidence import Evidence
from hushrec.protocol.store import Records, shelf

FORECAST = shelf("forecast", Forecast)
_TRENDS = shelf("trends", Trends)
_TRENDS_ID = shelf("trends-id", bytes)

_KEPT_DAYS = 400
_DEVIATIONS_TO_SWITCH = 3.2
"""Six blends are tested every day, so less would be reached by chance."""


class Day(msgspec.Struct, frozen=True):
    """One pulse: when it ended, its reports, the version served, and its tally."""

    time: float
    cohort: int
    version: int | None
    tally: Evidence


_DAYS = shelf("pulse-days", list[Day])


def served(records: Records) -> Trends | None:
    return _TRENDS.get(records)


def served_id(records: Records) -> bytes:
    return _TRENDS_ID.get(records) or b""


def serve(records: Records, trends: Trends | None) -> None:
    records.drop(_TRENDS.name)
    records.drop(_TRENDS_ID.name)
    if trends:
        _TRENDS.put(records, trends)
        _TRENDS_ID.put(records, hashlib.sha256(_TRENDS.format.encode(trends)).digest()[:16])


def days(records: Records) -> list[Day]:
    return _DAYS.get(records) or []


def add_day(records: Records, day: Day) -> None:
    _DAYS.put(records, [*days(records), day][-_KEPT_DAYS:])


def best_blend(tallies: Evidence, current: int, *, trained: bool) -> int:
    """The blend in use stays until another is clearly ahead of it."""
    leads = np.array(tallies.sums[len(Slot) :][: None if trained else UNTRAINED_BLENDS])
    deviation = math.sqrt(2 * tallies.variances[-1])
    best = int(leads.argmax())
    return best if leads[best] - leads[current] > _DEVIATIONS_TO_SWITCH * deviation else current
