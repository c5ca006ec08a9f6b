"""What a person did, as their device keeps it: single events, numbered in the order of recording.

They lie in small pages, so that one more event rewrites one page.
"""

import math
import os
from collections.abc import Iterable, Sequence
from typing import Annotated

import msgspec
from msgspec.structs import replace

from hushrec.data.catalogue import Catalogue, checked_id, checked_ids
from hushrec.data.dates import seconds_of
from hushrec.data.profiles import Profiles
from hushrec.data.scale import Scale, checked_value
from hushrec.errors import InputError
from hushrec.models.history import Event, Person
from hushrec.protocol.store import Records, shelf

SINGLE_EVENTS = 5_000
"""At least this many of the latest stay single. Older ones are merged, item by item."""
MOST_TAGS = 1_000

Number = Annotated[int, msgspec.Meta(ge=0, le=2**52)]

_PAGE = 64


class LogEntry(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """An `Event` in the log. Its `number` is never used again, even once it is forgotten."""

    number: Number
    item: str
    value: float
    time: float | None = None
    tags: tuple[str, ...] = ()
    dismissed: bool = False

    @property
    def event(self) -> Event:
        return Event(self.item, self.value, self.time, self.tags, self.dismissed)


class _Head(msgspec.Struct, frozen=True):
    last: int = 0
    merge_at: int = 2 * SINGLE_EVENTS
    stamp: bytes = b""
    """Changes with every write."""


_HEAD = shelf("event-log", _Head)
_PAGES = shelf("events", list[LogEntry])
_RATINGS_OF_0_1 = shelf("ratings", dict[str, float])


def checked(event: Event, scale: Scale | None) -> LogEntry:
    """It gets its number when it is logged."""
    item, tags = checked_id(event.item), tuple(dict.fromkeys(checked_ids(event.tags, "tag")))
    if len(tags) > MOST_TAGS:
        raise InputError(f"an item has at most {MOST_TAGS:,} tags; leave out the rarest")
    value = 0.0 if event.dismissed else checked_value(scale, item, event.value)
    time = None if event.time is None else float(event.time)
    return LogEntry(0, item, value, time, tags, event.dismissed)


def logged(records: Records) -> list[LogEntry]:
    return entries_in(pages_of(records))


def pages_of(records: Records) -> dict[str, bytes]:
    return records.read(_PAGES.name)


def entries_in(pages: dict[str, bytes]) -> list[LogEntry]:
    return [entry for page in sorted(pages, key=int) for entry in _PAGES.format.decode(pages[page])]


def merged(entries: Iterable[LogEntry], scale: Scale | None) -> list[LogEntry]:
    """The same history in fewest entries: each item's value, and its dismissal if that holds."""
    values: dict[str, LogEntry] = {}
    dismissals: dict[str, LogEntry] = {}
    for entry in sorted(entries, key=lambda each: -math.inf if each.time is None else each.time):
        if entry.dismissed:
            dismissals[entry.item] = entry
            continue
        dismissals.pop(entry.item, None)
        if earlier := values.get(entry.item):
            value = entry.value if scale else entry.value + earlier.value
            entry = replace(entry, value=value, tags=entry.tags or earlier.tags)
        values[entry.item] = entry
    return sorted([*values.values(), *dismissals.values()], key=lambda each: each.number)


def ratings_of(entries: Iterable[LogEntry], scale: Scale | None) -> dict[str, float]:
    return {each.item: each.value for each in merged(entries, scale) if not each.dismissed}


def profile_of(
    entries: Iterable[LogEntry], catalogue: Catalogue, scale: Scale | None, keyed: bool
) -> Profiles:
    history = [each.event for each in merged(entries, scale)]
    return Person.of(history, catalogue, scale, keyed).profile


class EventLog:
    """Changes the log, and reads it again only after somebody else has."""

    def __init__(self, scale: Scale | None) -> None:
        self._scale = scale
        self._head, self._entries = _Head(), list[LogEntry]()

    def entries(self, records: Records) -> list[LogEntry]:
        """The same list for as long as nothing changes."""
        if (head := _HEAD.get(records) or _Head()) != self._head:
            self._head, self._entries = head, logged(records)
        return self._entries

    def last(self, records: Records) -> int:
        """The highest number that has been given."""
        self.entries(records)
        return self._head.last

    def add(self, records: Records, entry: LogEntry, now: float) -> None:
        """Without a time it happens `now`, and after the item's other events on any clock."""
        own = [each for each in self.entries(records) if each.item == entry.item]
        if not self._scale:
            checked_value(None, entry.item, entry.value + sum(each.value for each in own))
        latest = max([now, *(each.time for each in own if each.time is not None)])
        time = latest if entry.time is None else seconds_of(entry.time)
        self._append(records, self._entries, [replace(entry, time=time)])

    def extend(self, records: Records, entries: Sequence[LogEntry]) -> None:
        self._append(records, self.entries(records), entries)

    def set_values(self, records: Records, given: Iterable[LogEntry]) -> None:
        """Each takes the place of its item's ratings or plays, unless it says nothing new."""
        entries, new = self.entries(records), {each.item: each for each in given}
        for old in merged(entries, self._scale):
            if not old.dismissed and (entry := new.get(old.item)):
                new[old.item] = replace(entry, tags=entry.tags or old.tags)
                if entry.value == old.value and entry.time in (None, old.time):
                    del new[old.item]
        if new:
            kept = [each for each in entries if each.dismissed or each.item not in new]
            self._append(records, kept, [*new.values()])

    def rewrite(self, records: Records, entries: list[LogEntry]) -> None:
        """Keep these alone, with the numbers that they have."""
        self.entries(records)
        self._write(records, entries, 0)

    def upgrade(self, records: Records) -> None:
        """The ratings of 0.1 become events without times."""
        ratings = _RATINGS_OF_0_1.get(records) or {}
        self.set_values(records, (LogEntry(0, item, value) for item, value in ratings.items()))
        records.drop(_RATINGS_OF_0_1.name)

    @staticmethod
    def is_outdated(records: Records) -> bool:
        return bool(records.read(_RATINGS_OF_0_1.name))

    def _append(self, records: Records, kept: list[LogEntry], new: Sequence[LogEntry]) -> None:
        numbered = enumerate(new, self._head.last + 1)
        entries = kept + [replace(each, number=number) for number, each in numbered]
        unchanged = len(kept) if len(kept) == len(self._entries) else 0
        if len(entries) > self._head.merge_at:
            entries[:-SINGLE_EVENTS] = merged(entries[:-SINGLE_EVENTS], self._scale)
            unchanged = 0
        self._write(records, entries, unchanged)

    def _write(self, records: Records, entries: list[LogEntry], unchanged: int) -> None:
        """The first `unchanged` entries are stored already."""
        head = self._head
        if not unchanged:
            records.drop(_PAGES.name)
            head = replace(head, merge_at=2 * max(len(entries), SINGLE_EVENTS))
        for page in range(unchanged // _PAGE, -(-len(entries) // _PAGE)):
            _PAGES.put(records, entries[page * _PAGE : (page + 1) * _PAGE], str(page))
        last = max(head.last, entries[-1].number if entries else 0)
        _HEAD.put(records, head := replace(head, last=last, stamp=os.urandom(8)))
        self._head, self._entries = head, entries
