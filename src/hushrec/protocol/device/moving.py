"""A person's move to a new device: events and ledger travel together, and the old one retires."""

import os
from collections import Counter
from collections.abc import Iterable
from typing import Annotated

import msgspec
import numpy as np
from msgspec.structs import astuple, replace

from hushrec.data.scale import Scale
from hushrec.errors import InputError
from hushrec.formats import Format
from hushrec.protocol.device.attendance import Account
from hushrec.protocol.device.events import EventLog, LogEntry, Number, checked
from hushrec.protocol.device.pacing import Marks
from hushrec.protocol.device.person import BOOKS, RETIRED, Books, books
from hushrec.protocol.ledger import Debit, Moment
from hushrec.protocol.plan import Count
from hushrec.protocol.store import Records, shelf

Cost = Annotated[float, msgspec.Meta(ge=0, le=1e15)]
Time = Annotated[float, msgspec.Meta(ge=-1e15, le=1e15)]

_MOST_BYTES = 2**28


class _Spent(msgspec.Struct, frozen=True, array_like=True):
    """What one device has added to the totals that never expire."""

    lifetime: Cost = 0
    unlimited: Cost = 0
    exact_rounds: Count = 0


class _Marks(msgspec.Struct, frozen=True, array_like=True):
    pulse: Number
    training: Number
    earlier_training: Number
    pulses: Count
    salt: Annotated[int, msgspec.Meta(ge=1, lt=2**26)]
    plan: bytes


class _Export(msgspec.Struct, frozen=True):
    scale: tuple[float, float] | None
    events: list[LogEntry]
    marks: _Marks
    spent: dict[str, _Spent]
    """By device, so that none counts twice when a person moves back, or imports again."""
    debits: list[tuple[Time, Time, Cost, bool]]
    plans: list[tuple[bytes, Time, Time, Cost, list[Count], bool, Count]]


class _Lineage(msgspec.Struct):
    name: str
    others: dict[str, _Spent] = {}
    """The part of this device's totals that came from others."""


_EXPORT = Format("export", _Export)
_LINEAGE = shelf("lineage", _Lineage)

EXPORT_START = b"\x93" + msgspec.msgpack.encode(f"hushrec/{_EXPORT.kind}")


def move_out(records: Records, log: EventLog, scale: Scale | None) -> bytes:
    own, lineage = books(records), _lineage(records)
    RETIRED.put(records, True)
    plans = [
        (
            digest,
            each.when.own,
            each.when.signed,
            each.costs[0],
            [*each.rounds],
            each.live,
            each.values,
        )
        for digest, each in own.attendance.accounts.items()
    ]
    numbers = (each[0] for each in astuple(own.marks)[:-1])
    marks = msgspec.convert([*map(int, numbers), own.marks.plan], _Marks)
    spent = _by_device(own, lineage)
    return _EXPORT.encode(
        _Export(_ends(scale), log.entries(records), marks, spent, _debits(own), plans)
    )


def move_in(records: Records, log: EventLog, scale: Scale | None, exported: bytes) -> int:
    """Add what the export has and this device lacks. Returns how many events that is."""
    if len(exported) > _MOST_BYTES or not exported.startswith(EXPORT_START):
        raise InputError("this is not a device's export; use the bytes that export gave")
    export, own, lineage = _EXPORT.decode(exported), books(records), _lineage(records)
    if export.scale != _ends(scale):
        raise InputError("the export is from an app with another rating scale; nothing was changed")
    events = [replace(checked(each.event, scale), number=each.number) for each in export.events]
    before = len(log.entries(records))
    _take_events(records, log, sorted(events, key=lambda each: each.number), export.marks, own)
    _take_spending(export, own, lineage)
    BOOKS.put(records, own)
    _LINEAGE.put(records, lineage)
    records.drop(RETIRED.name)
    return max(len(log.entries(records)) - before, 0)


def _take_events(
    records: Records, log: EventLog, events: list[LogEntry], marks: _Marks, own: Books
) -> None:
    """So that no pulse says one again. A device that has numbered none goes on as the old did."""
    pulses = np.maximum(own.marks.pulses, marks.pulses)
    if events and not log.last(records):
        log.rewrite(records, events)
        pulse, training, earlier = np.minimum(astuple(marks)[:3], events[-1].number)[:, None]
        own.marks = Marks(pulse, training, earlier, pulses, np.array([marks.salt]), marks.plan)
        return
    said = [replace(each, number=0) for each in events if each.number <= marks.pulse]
    kept = _without(log.entries(records), said)
    log.rewrite(records, said + kept)
    log.extend(records, _without(events[len(said) :], kept))
    own.marks.pulses = pulses


def _without(entries: Iterable[LogEntry], others: Iterable[LogEntry]) -> list[LogEntry]:
    """Those that do not pair off with an equal one, whatever its number."""
    spare, left = Counter(replace(each, number=0) for each in others), []
    for entry in entries:
        spare[same := replace(entry, number=0)] -= 1
        if spare[same] < 0:
            left.append(entry)
    return left


def _take_spending(export: _Export, own: Books, lineage: _Lineage) -> None:
    known = _by_device(own, lineage)
    for name, told in export.spent.items():
        before = known.get(name, _Spent())
        after = _Spent(*map(max, astuple(before), astuple(told)))
        own.ledger.lifetime = own.ledger.lifetime + (after.lifetime - before.lifetime)
        own.ledger.unlimited += after.unlimited - before.unlimited
        own.attendance.exact_rounds += after.exact_rounds - before.exact_rounds
        if name != lineage.name:
            lineage.others[name] = after
    debits = sorted((Counter(_debits(own)) | Counter(export.debits)).elements())
    own.ledger.debits = [
        Debit(Moment(*when), np.array([cost], float), pulse) for *when, cost, pulse in debits
    ]
    own.ledger.revision += 1
    accounts = own.attendance.accounts
    for plan, by_own, by_signed, cost, rounds, live, values in export.plans:
        held = accounts.get(plan) or Account(Moment(by_own, by_signed), np.zeros(1))
        accounts[plan] = Account(
            Moment(max(held.when.own, by_own), max(held.when.signed, by_signed)),
            np.maximum(held.costs, cost),
            held.rounds | {number: np.ones(1, bool) for number in rounds},
            live,
            max(held.values, values),
        )


def _lineage(records: Records) -> _Lineage:
    if not (lineage := _LINEAGE.get(records)):
        _LINEAGE.put(records, lineage := _Lineage(os.urandom(16).hex()))
    return lineage


def _by_device(own: Books, lineage: _Lineage) -> dict[str, _Spent]:
    totals = float(own.ledger.lifetime[0]), own.ledger.unlimited, own.attendance.exact_rounds
    columns = zip(totals, *map(astuple, lineage.others.values()), strict=True)
    mine = _Spent(*(max(total - sum(others), 0) for total, *others in columns))
    return lineage.others | {lineage.name: mine}


def _debits(own: Books) -> list[tuple[float, float, float, bool]]:
    return [
        (each.when.own, each.when.signed, float(each.costs[0]), each.pulse)
        for each in own.ledger.debits
    ]


def _ends(scale: Scale | None) -> tuple[float, float] | None:
    return (scale.low, scale.high) if scale else None
