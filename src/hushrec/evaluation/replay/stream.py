"""A file's events by day, and what each device knows at any of them."""

import numpy as np
from numpy.typing import NDArray

from hushrec.data.catalogue import Catalogue
from hushrec.data.events import Events, merged
from hushrec.data.profiles import Positions, Profiles
from hushrec.errors import InputError
from hushrec.protocol.ledger import DAY

MAX_DAYS = 3_660


class EventStream:
    """Days are UTC, and the first is day 0. A device numbers its events from 1."""

    def __init__(self, events: Events) -> None:
        self.events, self.start = events, float(events.times[0] // DAY * DAY)
        day_of_event = self.day_of(events.times)
        self.days = int(day_of_event[-1]) + 1
        if self.days > MAX_DAYS:
            raise InputError(
                f"the events span {self.days:,} days, and a replay takes {MAX_DAYS:,} at most; "
                "check the time column, or cut the file"
            )
        self._day_starts = np.searchsorted(day_of_event, np.arange(self.days + 1))
        self._by_device = np.argsort(events.people, kind="stable")
        self._starts = np.searchsorted(
            events.people[self._by_device], np.arange(len(events.users) + 1)
        )
        self.numbers = np.empty(len(events), np.int64)
        self.numbers[self._by_device] = (
            np.arange(1, len(events) + 1) - self._starts[events.people[self._by_device]]
        )
        first = np.full(len(events.catalogue), self.days)
        np.minimum.at(first, events.items, day_of_event)
        dates = (
            np.full(len(first), np.nan)
            if events.catalogue.added is None
            else events.catalogue.added
        )
        dated = np.isfinite(dates)
        given = np.where(
            dated, self.day_of(np.nan_to_num(dates)), np.where(first < self.days, self.days, 0)
        )
        self._in_time = given <= first
        self._added = np.minimum(given, first).clip(0)
        self.listed_from = self._added + ~self._in_time
        """An item that is known from its first event would show, on that day, that it has one."""

    def day_of(self, times: NDArray[np.float64]) -> Positions:
        return ((times - self.start) // DAY).astype(np.int64)

    def on(self, day: int) -> Positions:
        return np.arange(self._day_starts[day], self._day_starts[day + 1])

    def added(self, day: int, *, morning: bool) -> Catalogue:
        chosen = (self._added == day) & (self._in_time == morning)
        return self.events.catalogue.subset(np.flatnonzero(chosen))

    def before(self, events: Positions) -> Profiles:
        """For each event, its device's history just before it."""
        return self.histories(self.events.people[events], 0, self.numbers[events] - 1)

    def histories(self, devices: Positions, after: Positions | int, until: Positions) -> Profiles:
        """Each device's events with numbers above `after`, and at most `until`."""
        counts, events = until - after, self.events
        owners = np.repeat(np.arange(len(devices)), counts)
        firsts = self._starts[devices] + after - (np.cumsum(counts) - counts)
        own = self._by_device[firsts[owners] + np.arange(len(owners))]
        shape, plays = (len(devices), len(events.catalogue)), events.scale is None
        if not len(own):
            return Profiles.from_entries([], [], [], shape).of(events.catalogue.traits)
        profiles = merged(
            owners, events.items[own], events.values[own], events.times[own], shape, plays=plays
        )
        return (profiles.keep(profiles.values > 0) if plays else profiles).of(
            events.catalogue.traits
        )

    def count_until(self, time: float) -> Positions:
        """How many events each device has had by then."""
        passed = np.searchsorted(self.events.times, time, side="right")
        return np.bincount(self.events.people[:passed], minlength=len(self.events.users))
