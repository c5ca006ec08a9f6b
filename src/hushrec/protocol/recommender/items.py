"""The operator's catalogue. Items keep their places in it, and withdrawn ones stay."""

import math
import os
from collections.abc import Iterable

import msgspec
import numpy as np

from hushrec.data.catalogue import Catalogue, Id, as_ids
from hushrec.data.tags import Tags
from hushrec.data.traits import ANCHORS, VECTOR_MARK, with_vectors
from hushrec.errors import InputError
from hushrec.protocol.plan import MAX_ITEMS
from hushrec.protocol.store import Records, shelf


class ItemCounts(msgspec.Struct, frozen=True):
    items: int
    withdrawn: int


_CATALOGUE = shelf("catalogue", bytes)
_ANCHORS = shelf("anchor-vectors", bytes)
_WITHDRAWN = shelf("withdrawn", list[str])
_COUNTS = shelf("item-counts", ItemCounts)
_REVISION = shelf("catalogue-revision", bytes)


def catalogue(records: Records) -> Catalogue:
    """Withdrawn items are in it, unmarked: their ratings still tell of people's tastes."""
    return _opened(_CATALOGUE.get(records))


def withdrawn(records: Records) -> list[str]:
    """The latest last."""
    return _WITHDRAWN.get(records) or []


def counts(records: Records) -> ItemCounts:
    return _COUNTS.get(records) or ItemCounts(0, 0)


def revision(records: Records) -> bytes:
    return _REVISION.get(records) or b""


def change(records: Records, add: Catalogue, withdraw: Iterable[Id], now: float) -> ItemCounts:
    """Add, describe anew or restore some items, then withdraw some. New ones date from `now`."""
    items, leaving = catalogue(records), as_ids(withdraw)
    if len(add):
        items = _extended(records, items, add, now)
        _CATALOGUE.put(records, items.to_bytes())
    if unknown := [item for item in leaving if item not in items]:
        raise InputError(f"the catalogue has no item {unknown[0]!r}; nothing was changed")
    gone = dict.fromkeys([item for item in withdrawn(records) if item not in add] + leaving)
    _WITHDRAWN.put(records, [*gone])
    _COUNTS.put(records, ItemCounts(len(items), len(gone)))
    _REVISION.put(records, os.urandom(16))
    return counts(records)


def _extended(records: Records, old: Catalogue, given: Catalogue, now: float) -> Catalogue:
    """Of a vector only its tags are kept, and of the first ones, which centre the rest, all."""
    is_new = old.positions(given) < 0
    if len(old) + is_new.sum() > MAX_ITEMS:
        raise InputError(f"a catalogue holds at most {MAX_ITEMS:,} items; leave out the rarest")
    added = np.full(len(given), np.nan) if given.added is None else given.added
    added = np.where(is_new & np.isnan(added), math.floor(now), added)
    whole = Catalogue(given, given.titles, tags=given.tags, added=added)
    whole = old.extended(whole) if len(old) else whole
    anchors = _opened(_ANCHORS.get(records))
    if given.vectors is None and not len(anchors):
        return whole
    coded = _only(old.tags, coded=True).take(old.positions(whole))
    if given.vectors is not None:
        placed = Catalogue(given, vectors=given.vectors)
        placed = anchors.extended(placed.subset(np.flatnonzero(given.vectors.any(axis=1))))
        assert placed.vectors is not None
        _ANCHORS.put(records, placed.subset(np.arange(min(len(placed), ANCHORS))).to_bytes())
        codes = with_vectors(placed.tags, placed.vectors)
        coded = coded.updated(codes.take(placed.positions(whole)))
    tags = _only(whole.tags, coded=False).joined(coded)
    return Catalogue(whole, whole.titles, tags=tags, added=whole.added)


def _only(tags: Tags, *, coded: bool) -> Tags:
    """The tags that stand for vectors, or the others."""
    wanted = np.array([name.startswith(VECTOR_MARK) == coded for name in tags.names], bool)
    kept = wanted[tags.indices]
    return Tags.from_entries(tags.owners[kept], tags.indices[kept], tags.names, len(tags))


def _opened(stored: bytes | None) -> Catalogue:
    return Catalogue.from_bytes(stored) if stored else Catalogue([])
