"""Items and tags by key: how a learner knows them where no catalogue is shared."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256, shake_128
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hushrec.data.tags import Tags, taken_rows

Keys = NDArray[np.int64]

_BANDS = (4, 4, 4, 4, 8, 8, 8, 8)  # the bits in each tag that stands for a vector
ANCHORS = 1_000
VECTOR_MARK = "≈"


def keys_of(ids: Iterable[str]) -> Keys:
    """The low 53 bits of each SHA-256, read little-endian: a whole number in JavaScript too."""
    digests = b"".join([sha256(each.encode(errors="surrogatepass")).digest()[:8] for each in ids])
    keys: Keys = np.frombuffer(digests, "<i8") & (2**53 - 1)
    return keys


def find(keys: Keys, wanted: Keys) -> NDArray[np.intp]:
    """Where each wanted key is among `keys`; -1 if it is not."""
    return Index(keys).find(wanted)


class Index:
    """Finds keys by their low bits, which is several times faster than a binary search."""

    def __init__(self, keys: Keys) -> None:
        self._keys, self._mask = np.append(keys, -1), 2 ** (len(keys).bit_length() + 2) - 1
        self._table = np.full(self._mask + 1, -1, np.int32)
        slots, places = keys & self._mask, np.arange(len(keys))
        self._table[slots] = places
        collided = places[self._table[slots] != places]
        self._collided = np.append(collided[np.argsort(keys[collided])], -1)
        self._collided_keys = keys[self._collided[:-1]]

    def find(self, wanted: Keys) -> NDArray[np.intp]:
        places: NDArray[np.intp] = self._table[wanted & self._mask].astype(np.intp)
        unsure = np.flatnonzero((self._keys[places] != wanted) & (places >= 0))
        others = self._collided[np.searchsorted(self._collided_keys, wanted[unsure])]
        places[unsure] = np.where(self._keys[others] == wanted[unsure], others, -1)
        return places


@dataclass(frozen=True, eq=False)
class Traits:
    """Item i has the key `keys[i]`, and tags with the keys `tags[starts[i]:starts[i + 1]]`."""

    keys: Keys
    starts: NDArray[np.int64]
    tags: Keys

    @classmethod
    def named(cls, ids: Iterable[str], tags: Tags) -> Self:
        # No id holds a NUL, so no tag has an item's key.
        return cls(keys_of(ids), tags.starts, keys_of("\0" + n for n in tags.names)[tags.indices])

    @classmethod
    def of(cls, arrays: Mapping[str, Any], name: str = "items") -> Self:
        return cls(*(arrays[f"{name}_{part}"] for part in ("keys", "starts", "tags")))

    def arrays(self, name: str = "items") -> dict[str, NDArray[Any]]:
        return {f"{name}_keys": self.keys, f"{name}_starts": self.starts, f"{name}_tags": self.tags}

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        """How many tags each item has."""
        return np.diff(self.starts)

    @cached_property
    def owners(self) -> NDArray[np.intp]:
        """The item of each entry of `tags`."""
        return np.repeat(np.arange(len(self)), self.counts)

    @cached_property
    def vocabulary(self) -> tuple[Keys, NDArray[np.intp]]:
        """The distinct tags in rising order, and which of them each entry of `tags` is."""
        distinct = np.sort(self.tags)
        distinct = distinct[np.diff(distinct, prepend=-1) != 0]
        return distinct, find(distinct, self.tags)

    def find(self, keys: Keys) -> NDArray[np.intp]:
        """The position of the item with each key; -1 if there is none."""
        return self._index.find(keys)

    @cached_property
    def _index(self) -> Index:
        return Index(self.keys)

    def take(self, items: ArrayLike) -> Self:
        starts, entries = taken_rows(self.starts, items)
        return type(self)(self.keys[np.asarray(items, np.intp)], starts, self.tags[entries])

    def joined(self, other: Self) -> Self:
        """These items, then the others."""
        starts = np.concatenate([self.starts, other.starts[1:] + self.starts[-1]])
        return type(self)(
            np.append(self.keys, other.keys), starts, np.append(self.tags, other.tags)
        )


def with_vectors(tags: Tags, vectors: NDArray[Any]) -> Tags:
    """The tags, and eight more for each item with a vector. Near vectors share many of them.

    Each says on which side of some fixed planes the vector lies (Charikar, STOC 2002). The planes
    meet at the mean of the first vectors, so adding to a large catalogue changes no item's tags.
    """
    known = np.flatnonzero(vectors.any(axis=1))
    bits = np.frombuffer(shake_128(b"hushrec planes").digest(vectors.shape[1] * sum(_BANDS)), "i1")
    planes = bits.reshape(-1, sum(_BANDS)) + np.float32(0.5)
    heights = (vectors @ planes)[known]
    sides = np.split(heights > heights[:ANCHORS].mean(axis=0), np.cumsum(_BANDS)[:-1], axis=1)
    names, indices = list(tags.names), [tags.indices]
    for band, side in enumerate(sides):
        indices.append(len(names) + side @ 2 ** np.arange(side.shape[1]))
        names += [f"{VECTOR_MARK}{band}.{code}" for code in range(2 ** side.shape[1])]
    items = np.concatenate([tags.owners, np.tile(known, len(_BANDS))])
    return Tags.from_entries(items, np.concatenate(indices), names, len(tags))
