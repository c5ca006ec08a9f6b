"""The shelf is the part of the catalogue that a device lists from. It travels as differences."""

import zlib
from itertools import compress
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from hushrec.data.catalogue import Catalogue, Ids
from hushrec.errors import FormatError, InputError
from hushrec.formats import Format

Flags = NDArray[np.bool_]

_MOST_BYTES = 2**27


class _Difference(msgspec.Struct):
    kept: np.ndarray
    fresh: np.ndarray
    items: bytes


_DIFFERENCE = Format("shelf-difference", _Difference)


class ShelfChange(msgspec.Struct, frozen=True):
    """Turns the shelf with the digest `base` into that with `result`. An empty base is no shelf."""

    base: bytes
    result: bytes
    difference: bytes

    @classmethod
    def of(cls, base: bytes, result: bytes, kept: Flags, fresh: Flags, items: bytes) -> Self:
        """`kept` marks the old items that stay, and `fresh` the places of `items` among them."""
        return cls(base, result, zlib.compress(_DIFFERENCE.encode(_Difference(kept, fresh, items))))

    def applied(self, old: Catalogue) -> Catalogue:
        try:
            inflated = zlib.decompressobj().decompress(self.difference, _MOST_BYTES)
            change = _DIFFERENCE.decode(inflated)
            kept, fresh, new = change.kept, change.fresh, Catalogue.from_bytes(change.items)
            if not (
                kept.dtype == fresh.dtype == bool
                and (kept.shape, fresh.sum()) == ((len(old),), len(new))
                and fresh.shape == (kept.sum() + len(new),)
            ):
                raise InputError("it does not fit the shelf")
            return _interleaved(old, kept, new, fresh) if kept.any() else new
        except (zlib.error, InputError) as error:
            raise FormatError(f"the shelf's change is malformed: {error}") from None


def change_name(base: bytes, result: bytes) -> str:
    return f"{result.hex()}-{base.hex()}".rstrip("-")


def _interleaved(old: Catalogue, kept: Flags, new: Catalogue, fresh: Flags) -> Catalogue:
    from_old, from_new = np.full((2, len(fresh)), -1)
    from_old[~fresh], from_new[fresh] = np.flatnonzero(kept), np.arange(len(new))
    gone, added = set(compress(old, ~kept)), np.full(len(fresh), np.nan)
    if old.added is not None:
        added[~fresh] = old.added[kept]
    if new.added is not None:
        added[fresh] = new.added
    both = old.ids + new.ids
    return Catalogue(
        Ids([both[at] for at in np.where(fresh, len(old) + from_new, from_old).tolist()]),
        {item: title for item, title in old.titles.items() if item not in gone} | new.titles,
        old.withdrawn - gone | new.withdrawn,
        tags=old.tags.take(from_old).updated(new.tags.take(from_new)),
        added=added,
    )
