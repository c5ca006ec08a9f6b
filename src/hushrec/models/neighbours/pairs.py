"""Inner products between many profiles in the clear, and keeping each one's best partners."""

from dataclasses import replace

import numpy as np

from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.models.neighbours.similarities import Similarity

# Below this density, a sparse operand beats a dense one.
_SPARSE_BELOW = 0.015
# float32 holds every whole number below this.
_EXACT_IN_SINGLE = 2**24


def pair_sums(similarity: Similarity, few: Profiles, many: Profiles) -> Floats:
    """Sums × `many` × `few`, with `few` on the left. The values must already be centred."""
    sparse = len(few.values) < _SPARSE_BELOW * len(few) * few.item_count
    sums = np.zeros((len(similarity.sums), len(many), len(few)))
    for total, inner in zip(sums, similarity.sums, strict=True):
        exact = inner.bound * few.item_count < (inner.grain or 0) * _EXACT_IN_SINGLE
        dtype = np.float32 if exact else np.float64
        for first, second in inner.pairs:
            left = few.matrix(first.of(few.values).astype(dtype, copy=False)).T
            right = many.matrix(second.of(many.values).astype(dtype, copy=False))
            total += (right @ left).toarray() if sparse else right @ left.toarray(order="C")
    return sums


def rows_from(profiles: Profiles, first: int) -> Profiles:
    """The profiles from position `first` on, without copying their entries."""
    skipped = profiles.starts[first]
    return replace(
        profiles,
        starts=profiles.starts[first:] - skipped,
        items=profiles.items[skipped:],
        values=profiles.values[skipped:],
    )


def merit(weights: Floats, overlaps: Floats) -> Floats:
    """What neighbours are chosen by: weight × √overlap, and last of all those without weight.

    Weight alone would favour the perfect agreement of two profiles with one rating in common.
    The result keeps 20 significant bits, so that rounding errors do not break ties.
    """
    merits = np.where(weights == 0, -1e300, weights * np.sqrt(np.abs(overlaps)))
    bits = merits.view(np.int64)
    bits += 1 << 31
    bits &= -1 << 32
    return merits


class Shortlist:
    """For each of `count` profiles, the `size` best partners offered so far, in any order."""

    def __init__(self, count: int, size: int) -> None:
        self._weights = np.zeros((count, size))
        self._keys = np.full((count, size), -np.inf)

    def offer(self, owners: slice, partners: Positions, weights: Floats, merits: Floats) -> None:
        """Offer `partners` to `owners`; `weights` and `merits` are owners × partners."""
        # The partner's number fills the merit's empty low bits, and breaks ties.
        keys = (merits.view(np.int64) | partners).view(np.float64)
        keys = np.concatenate([self._keys[owners], keys], axis=1)
        weights = np.concatenate([self._weights[owners], weights], axis=1)
        best = np.argpartition(keys, len(partners), axis=1)[:, len(partners) :]
        best += np.arange(len(keys))[:, None] * keys.shape[1]
        self._keys[owners], self._weights[owners] = keys.take(best), weights.take(best)

    def chosen(self) -> tuple[Positions, Floats]:
        """Partners and their weights, best first. Empty places hold partner 0 with weight 0."""
        order = np.argsort(self._keys, axis=1)[:, ::-1]
        weights = np.take_along_axis(self._weights, order, 1)
        partners = np.take_along_axis(self._keys, order, 1).view(np.int64) & 0xFFFFFFFF
        return np.where(weights == 0, 0, partners).astype(np.int32), weights
