"""The recommender's shelf: it follows the catalogue and the served model, and knows its past."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from threading import Lock
from typing import Any, Self

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Positions
from hushrec.errors import HushrecError
from hushrec.models.catalogue.keyed import KeyedModel
from hushrec.models.catalogue.untrained import Untrained
from hushrec.models.model import Model
from hushrec.models.pulse.trending import Trending, Trends
from hushrec.protocol.recommender import items, trends, versions
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.shelves import ShelfChange, change_name
from hushrec.protocol.store import Records, Store, shelf

_NOTED_WITHDRAWALS = 5_000
"""Of items that are not on the shelf anyway, so that `rank` leaves them out too."""
_KEPT_EDITIONS = 10_000
_KEPT_PAST_ROWS = 200_000
_STILL_THERE = 2**31 - 1

_Basis = tuple[bytes, bytes]


class _Past(msgspec.Struct):
    """Each row of a recent shelf: its fingerprint, its place, and the editions that held it.

    One table so gives the difference from any of them, however often the shelf changes.
    """

    editions: dict[bytes, int]
    rows: np.ndarray
    """The columns are fingerprint, place, first edition, and first edition without it."""

    @classmethod
    def empty(cls) -> Self:
        return cls({}, np.zeros((0, 4), np.int64))

    def marks(self, digest: bytes) -> Positions:
        """The fingerprints of a shelf, in its order; none if it is unknown."""
        edition = self.editions.get(digest, 0)
        own = self.rows[(self.rows[:, 2] <= edition) & (edition < self.rows[:, 3])]
        return np.asarray(own[np.argsort(own[:, 1]), 0])

    def followed_by(self, digest: bytes, marks: Positions, places: Positions) -> Self:
        edition, rows = max(self.editions.values(), default=0) + 1, self.rows.copy()
        there = rows[:, 3] == _STILL_THERE
        fresh = ~np.isin(marks, rows[there, 0])
        rows[there & ~np.isin(rows[:, 0], marks), 3] = edition
        ends = np.sort(rows[rows[:, 3] <= edition, 3])[:-_KEPT_PAST_ROWS]
        oldest = max(ends.max(initial=0), edition - _KEPT_EDITIONS)
        new = np.stack(np.broadcast_arrays(marks, places, edition, _STILL_THERE), axis=1)[fresh]
        editions = {name: number for name, number in self.editions.items() if number >= oldest}
        return type(self)(editions | {digest: edition}, np.vstack([rows[rows[:, 3] > oldest], new]))


_LATEST = shelf("latest-shelf", tuple[_Basis, bytes])
_SHELF = shelf("shelf", bytes)
_PAST = shelf("past-shelves", _Past)


def shelf_of(
    model: Model[Any] | None, whole: Catalogue, withdrawn: list[str], trending: Trends | None = None
) -> Catalogue:
    """A model that knows items by position brings its own, and needs only the withdrawals."""
    listable, noted = whole.withdrawing(withdrawn), withdrawn[-_NOTED_WITHDRAWALS:]
    if model and model.learner.needs_catalogue:
        model, noted = None, withdrawn
    model = model or Untrained(Catalogue([]))
    if trending and isinstance(model, KeyedModel):
        model = Trending(model, trending)
    chosen = model.shelf(listable)
    if others := [item for item in noted if item not in chosen]:
        chosen = chosen.extended(Catalogue(others, withdrawn=others))
        return chosen.subset(np.argsort(whole.positions(chosen)))
    return chosen


class ShelfEditions:
    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, Lock()
        self._model: tuple[bytes, Model[Any] | None] = b"", None

    def digest(self) -> bytes:
        """Of the current shelf, which is made first if need be. Empty while there are no items."""
        with self._store.snapshot() as records:
            digest = _current(records)
        if digest is None:
            with self._lock:
                return self._remade()
        return digest

    def change(self, name: str) -> ShelfChange:
        """From a shelf that is too old, or unknown, it is the whole."""
        with self._store.snapshot() as records:
            result = (_LATEST.get(records) or (None, b""))[1]
            if not result or name.partition("-")[0] != result.hex():
                raise Refusal(Cause.NOT_FOUND, "the shelf has changed meanwhile; sync again")
            past, encoded = _PAST.need(records), _SHELF.need(records)
        base = next((each for each in past.editions if change_name(each, result) == name), b"")
        old, new = past.marks(base), past.marks(result)
        fresh = ~np.isin(new, old)
        if not fresh.all():
            encoded = Catalogue.from_bytes(encoded).subset(np.flatnonzero(fresh)).to_bytes()
        return ShelfChange.of(base, result, np.isin(old, new), fresh, encoded)

    def _remade(self) -> bytes:
        """The slow part is outside any transaction, so that reports go on arriving."""
        with self._store.snapshot() as records:
            if (digest := _current(records)) is not None:
                return digest
            basis, whole, gone = _basis(records), items.catalogue(records), items.withdrawn(records)
            model, trending = self._served(records, basis[1]), trends.served(records)
            basis_if_whole = _basis(records, whole=True)
        chosen = shelf_of(model, whole, gone, trending)
        basis = basis_if_whole if len(chosen) == len(whole) else basis
        encoded, places = chosen.to_bytes(), whole.positions(chosen)
        digest, marks = hashlib.sha256(encoded).digest(), _fingerprints(chosen, places)
        with self._store.transaction() as records:
            if (other := _current(records)) is not None:
                return other
            if digest != (_LATEST.get(records) or (None, b""))[1]:
                past = _PAST.get(records) or _Past.empty()
                _PAST.put(records, past.followed_by(digest, marks, places))
                _SHELF.put(records, encoded)
            _LATEST.put(records, (basis, digest))
        return digest

    def _served(self, records: Records, id: bytes) -> Model[Any] | None:
        if id != self._model[0]:
            model = None
            # A model that does not open must not keep devices from the training of another.
            with suppress(HushrecError):
                model = versions.current_model(records)
            self._model = id, model and without_shelf(model)
        return self._model[1]


def without_shelf(model: Model[Any]) -> Model[Any]:
    return model if model.learner.needs_catalogue else model.over(Catalogue([]))


def _basis(records: Records, *, whole: bool = False) -> _Basis:
    """Trends choose among the items, so they do not matter to a shelf that has them all."""
    served, choice = versions.versions(records).served, b"+" + trends.served_id(records)
    return items.revision(records) + choice * (not whole), served.id if served else b""


def _current(records: Records) -> bytes | None:
    """None if the shelf is out of date."""
    if not (latest := _LATEST.get(records)):
        return None if items.counts(records).items else b""
    return latest[1] if latest[0] in (_basis(records), _basis(records, whole=True)) else None


def _fingerprints(listed: Catalogue, places: Positions) -> Positions:
    """64 bits of all that a row holds. Its place in the catalogue stands for its id."""
    rows = np.zeros((len(listed), 5), np.uint64)
    rows[:, 0] = places
    rows[:, 1] = (np.full(len(listed), np.nan) if listed.added is None else listed.added).view("u8")
    rows[listed.positions(listed.withdrawn), 2] = 1
    rows[listed.positions(listed.titles), 3] = _hashes(map(str.encode, listed.titles.values()))
    tags = _hashes(map(str.encode, listed.tag_names))[listed.tags.indices]
    np.add.at(rows[:, 4], listed.tags.owners, tags)
    return _hashes(rows.view("V40").ravel().tolist()).view(np.int64)


def _hashes(texts: Iterable[bytes]) -> NDArray[np.uint64]:
    return np.frombuffer(b"".join(map(xxhash.xxh3_64_digest, texts)), "<u8")
