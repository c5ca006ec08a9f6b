"""A person's move to a new device: events and ledger travel together, and the old one retires."""

import os
from collections import Counter
from typing import Annotated

import msgspec
import numpy as np
from msgspec.structs import astuple, replace

from hushrec.data.scale import Scale
from hushrec.errors import InputError
from hushrec.formats import Format
from hushrec.protocol.device.attendance import Account, Attendance
from hushrec.protocol.device.events import Entry, EventLog, checked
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


class _Export(msgspec.Struct, frozen=True):
    scale: tuple[float, float] | None
    events: list[Entry]
    spent: dict[str, _Spent]
    """By device, so that none counts twice when a person moves back, or imports again."""
    debits: list[tuple[Time, Time, Cost]]
    plans: list[tuple[bytes, Time, Time, Cost, list[Count]]]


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
        (digest, each.when.own, each.when.signed, each.costs[0], [*each.rounds])
        for digest, each in own.attendance.accounts.items()
    ]
    spent = _by_device(own, lineage)
    return _EXPORT.encode(_Export(_ends(scale), log.entries(records), spent, _debits(own), plans))


def move_in(records: Records, log: EventLog, scale: Scale | None, exported: bytes) -> int:
    """Add what the export has and this device lacks. Returns how many events that is."""
    if len(exported) > _MOST_BYTES or not exported.startswith(EXPORT_START):
        raise InputError("this is not a device's export; use the bytes that export gave")
    export, own, lineage = _EXPORT.decode(exported), books(records), _lineage(records)
    if export.scale != _ends(scale):
        raise InputError("the export is from an app with another rating scale; nothing was changed")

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
    own.ledger.debits = [Debit(Moment(*when), np.array([cost], float)) for *when, cost in debits]
    own.ledger.revision += 1
    for digest, by_own, by_signed, cost, rounds in export.plans:
        _attend(own.attendance, digest, Moment(by_own, by_signed), cost, rounds)
    BOOKS.put(records, own)
    _LINEAGE.put(records, lineage)
    records.drop(RETIRED.name)

    held, new = Counter(replace(each, number=0) for each in log.entries(records)), []
    for entry in (checked(each.event, scale) for each in export.events):
        held[entry] -= 1
        if held[entry] < 0:
            new.append(entry)
    log.extend(records, new)
    return len(new)


def _lineage(records: Records) -> _Lineage:
    if not (lineage := _LINEAGE.get(records)):
        _LINEAGE.put(records, lineage := _Lineage(os.urandom(16).hex()))
    return lineage


def _by_device(own: Books, lineage: _Lineage) -> dict[str, _Spent]:
    totals = float(own.ledger.lifetime[0]), own.ledger.unlimited, own.attendance.exact_rounds
    columns = zip(totals, *map(astuple, lineage.others.values()), strict=True)
    mine = _Spent(*(max(total - sum(others), 0) for total, *others in columns))
    return lineage.others | {lineage.name: mine}


def _debits(own: Books) -> list[tuple[float, float, float]]:
    return [(each.when.own, each.when.signed, float(each.costs[0])) for each in own.ledger.debits]


def _attend(
    attendance: Attendance, plan: bytes, when: Moment, cost: float, rounds: list[int]
) -> None:
    known = attendance.accounts.get(plan) or Account(when, np.zeros(1))
    latest = Moment(max(known.when.own, when.own), max(known.when.signed, when.signed))
    joined = known.rounds | {number: np.ones(1, bool) for number in rounds}
    attendance.accounts[plan] = Account(latest, np.maximum(known.costs, cost), joined)


def _ends(scale: Scale | None) -> tuple[float, float] | None:
    return (scale.low, scale.high) if scale else None
