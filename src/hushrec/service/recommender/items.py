"""The operator's catalogue. A training freezes the items; withdrawals take effect at once."""

from hushrec.data.catalogue import Catalogue, as_id
from hushrec.errors import InputError
from hushrec.protocol.plan import MAX_ITEMS
from hushrec.protocol.store import Records, shelf
from hushrec.service.recommender.api import ItemChanges, ItemCounts

_CATALOGUE = shelf("catalogue", bytes)
_WITHDRAWN = shelf("withdrawn", list[str])
_COUNTS = shelf("item-counts", ItemCounts)


def catalogue(records: Records) -> Catalogue:
    """Withdrawn items stay in it, unmarked: their ratings still tell of people's tastes."""
    stored = _CATALOGUE.get(records)
    return Catalogue.from_bytes(stored) if stored else Catalogue([])


def withdrawn(records: Records) -> list[str]:
    return _WITHDRAWN.get(records) or []


def counts(records: Records) -> ItemCounts:
    return _COUNTS.get(records) or ItemCounts(0, 0)


def change(records: Records, changes: ItemChanges) -> ItemCounts:
    titles = {item: title for item, title in changes.add.items() if title}
    items = catalogue(records).extended(Catalogue(changes.add, titles))
    if len(items) > MAX_ITEMS:
        raise InputError(f"a catalogue holds at most {MAX_ITEMS:,} items; leave out the rarest")
    if unknown := [item for item in changes.withdraw if item not in items]:
        raise InputError(f"the catalogue has no item {unknown[0]!r}; nothing was changed")
    restored, newly = set(map(as_id, changes.add)), set(map(as_id, changes.withdraw))
    gone = sorted(set(withdrawn(records)) - restored | newly)
    _CATALOGUE.put(records, items.to_bytes())
    _WITHDRAWN.put(records, gone)
    _COUNTS.put(records, ItemCounts(len(items), len(gone)))
    return counts(records)
