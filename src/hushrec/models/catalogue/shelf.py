"""The shelf: as much of a catalogue as a device can keep."""

import numpy as np
from numpy.typing import NDArray

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Floats, Positions

MOST_ITEMS = 50_000
_ENVELOPE, _DATE = 300, 8  # bytes


def shelved(catalogue: Catalogue, merits: Floats, new: NDArray[np.bool_], size: int) -> Positions:
    """What fits in `size` bytes: the newest of the `new`, in a quarter of it, then by merit."""
    plain = len(catalogue) <= MOST_ITEMS and catalogue.vectors is None
    undated = len(catalogue) if catalogue.added is None else 0
    if plain and len(catalogue.to_bytes()) + _DATE * undated + _ENVELOPE <= size:
        return np.arange(len(catalogue))
    listable = np.ones(len(catalogue), bool)
    listable[catalogue.positions(catalogue.withdrawn)] = False
    newest = np.flatnonzero(new & listable)[::-1]
    if catalogue.added is not None:
        newest = newest[np.argsort(-catalogue.added[newest], kind="stable")]
    newest = _fitting(catalogue, newest[: MOST_ITEMS // 4], size // 4)
    listable[newest] = False
    rest = np.flatnonzero(listable)[np.argsort(-merits[listable], kind="stable")]
    return np.sort(_fitting(catalogue, np.append(newest, rest)[:MOST_ITEMS], size))


def _fitting(catalogue: Catalogue, items: Positions, size: int) -> Positions:
    """The first of these items, none withdrawn, that `Catalogue.to_bytes` holds in `size` bytes."""
    ids, tags = list(map(catalogue.ids.__getitem__, items.tolist())), catalogue.all_tags.take(items)
    costs = _text_bytes(ids) + float(_DATE)
    if catalogue.titles:
        costs += _text_bytes([catalogue.titles.get(each, "") for each in ids])
    costs += 2 + tags.counts * (2 if len(tags.names) < 2**15 else 4)
    _, firsts = np.unique(tags.indices, return_index=True)
    costs += np.bincount(tags.owners[firsts], _text_bytes([*tags.names]), len(ids))
    return items[np.cumsum(costs) <= size - _ENVELOPE]


def _text_bytes(texts: list[str]) -> Positions:
    lengths = np.fromiter(map(len, map(str.encode, texts)), np.intp, len(texts))
    return lengths + np.where(lengths < 32, 1, 3)
