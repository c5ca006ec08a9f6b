"""What the roles need of storage: named shelves of bytes, changed in transactions."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from threading import RLock
from typing import Generic, Protocol

from hushrec.errors import FormatError
from hushrec.formats import Body, Format, Older


class Records(Protocol):
    def read(self, shelf: str, keys: Collection[str] | None = None) -> dict[str, bytes]:
        """The values of those `keys` that exist; by default the whole shelf."""

    def write(self, shelf: str, values: Mapping[str, bytes]) -> None:
        """Add or replace."""

    def drop(self, shelf: str, keys: Collection[str] | None = None) -> None:
        """Remove `keys`; by default the whole shelf."""


class Store(Protocol):
    def transaction(self) -> AbstractContextManager[Records]:
        """Transactions run one at a time. Each is durable once it ends, or undone if it raises."""

    def snapshot(self) -> AbstractContextManager[Records]:
        """A consistent view, for reading only."""

    def purge(self) -> None:
        """Remove the traces of dropped and replaced values. Call it outside any transaction."""


@dataclass(frozen=True)
class Shelf(Generic[Body]):
    """A shelf whose values have one format. A shelf with a single value needs no key."""

    name: str
    format: Format[Body]

    def get(self, records: Records, key: str = "") -> Body | None:
        found = records.read(self.name, [key])
        return self.format.decode(found[key]) if found else None

    def need(self, records: Records, key: str = "") -> Body:
        """A value that was written together with one already read."""
        return self.format.decode(records.read(self.name, [key])[key])

    def all(self, records: Records) -> dict[str, Body]:
        return {key: self.format.decode(value) for key, value in records.read(self.name).items()}

    def put(self, records: Records, value: Body, key: str = "") -> None:
        records.write(self.name, {key: self.format.encode(value)})


def shelf(name: str, body: type[Body], older: Older[Body] | None = None) -> Shelf[Body]:
    """Its format's version follows the `older` ones."""
    return Shelf(name, Format(f"stored-{name}", body, len(older or {}) + 1, older or {}))


class _Expendable(Shelf[Body]):
    def get(self, records: Records, key: str = "") -> Body | None:
        with suppress(FormatError):
            return super().get(records, key)
        return None

    def all(self, records: Records) -> dict[str, Body]:
        with suppress(FormatError):
            return super().all(records)
        return {}

    def put(self, records: Records, value: Body, key: str = "") -> None:
        if key and not self.all(records):
            # A damaged value under another key would go on hiding this one.
            records.drop(self.name)
        super().put(records, value, key)


def expendable(name: str, body: type[Body], older: Older[Body] | None = None) -> Shelf[Body]:
    """A shelf of a few values that can be fetched or made again. Damaged ones count as missing."""
    return _Expendable(name, shelf(name, body, older).format)


class MemoryStore:
    """A store for simulations."""

    def __init__(self) -> None:
        self._shelves: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
        self._lock = RLock()
        self._undo: list[tuple[str, Collection[str], dict[str, bytes]]] = []

    @contextmanager
    def transaction(self) -> Iterator[Records]:
        with self._lock:
            try:
                yield self
            except BaseException:
                for name, written, before in reversed(self._undo):
                    for key in written:
                        del self._shelves[name][key]
                    self._shelves[name].update(before)
                raise
            finally:
                self._undo.clear()

    snapshot = transaction

    def purge(self) -> None:
        """Memory keeps no traces."""

    def read(self, shelf: str, keys: Collection[str] | None = None) -> dict[str, bytes]:
        held = self._shelves[shelf]
        return dict(held) if keys is None else {key: held[key] for key in keys if key in held}

    def write(self, shelf: str, values: Mapping[str, bytes]) -> None:
        self._undo.append((shelf, list(values), self.read(shelf, values)))
        self._shelves[shelf].update(values)

    def drop(self, shelf: str, keys: Collection[str] | None = None) -> None:
        before = self.read(shelf, keys)
        self._undo.append((shelf, (), before))
        for key in before:
            del self._shelves[shelf][key]


class Vault(Protocol):
    """Small values that stay on one machine, outside every database, log and backup."""

    def get(self, name: str) -> bytes | None: ...

    def put(self, name: str, value: bytes) -> None: ...

    def erase(self, name: str) -> None: ...


class MemoryVault:
    """A vault for simulations."""

    def __init__(self) -> None:
        self._values: dict[str, bytes] = {}

    def get(self, name: str) -> bytes | None:
        return self._values.get(name)

    def put(self, name: str, value: bytes) -> None:
        self._values[name] = value

    def erase(self, name: str) -> None:
        self._values.pop(name, None)
