"""What public tags say: of an item that has no row, and of what suits a person."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np

from hushrec.data.profiles import Floats, Profiles
from hushrec.data.traits import Keys, Traits, find
from hushrec.models.method import Figures, Shapes, State

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Sparse: TypeAlias = "csr_array[np.floating, tuple[int, int]]"

_MOST_TAGS = 4_096
_PASSES = 12


def table_shapes(figures: Figures) -> Shapes:
    return dict.fromkeys(("tags", "rarities"), (min(figures.tags, _MOST_TAGS),))


def tag_table(figures: Figures, traits: Traits, use: Floats) -> State:
    """The most used `tags`, given each item's positive `use`, and their `rarities`."""
    tags, rarities = rarities_of(traits, use)
    common = np.argsort(rarities, kind="stable")[: table_shapes(figures)["tags"][0]]
    return {"tags": tags[common], "rarities": rarities[common]}


def rarities_of(traits: Traits, use: Floats) -> tuple[Keys, Floats]:
    """Every tag, and half the use of a usual tag over its own."""
    tags, which = traits.vocabulary
    masses = np.bincount(which, use[traits.owners], len(tags))
    usual = np.exp(np.average(np.log(masses), weights=masses)) if len(tags) else 0
    return tags, (usual / 2 / masses).astype(np.float32)


def features(traits: Traits, tags: Keys | None = None) -> Sparse:
    """Items × `tags`, by default their own vocabulary: 1/√n for each of an item's n tags."""
    own, columns = traits.vocabulary
    if tags is not None:
        own, columns = tags, find(tags, own)[columns]
    values = (traits.counts[traits.owners] ** -0.5).astype(np.float32)
    entries = Profiles(traits.starts, columns.astype(np.int32), values, len(own))
    return entries.keep(columns >= 0).matrix()


def explained(features: Sparse, weights: Floats, rows: Floats, ridge: float) -> Floats:
    """A row for each tag, so that `features @ result` is near `rows`: weighted ridge regression.

    It takes a few steps of conjugate gradients, whose cost follows the tags in use.
    """
    weighted = features.T.multiply(weights).astype(np.float32).tocsr()
    diagonal = ((features * features).T @ weights + ridge).astype(np.float32)[:, None]
    residual = weighted @ rows.astype(np.float32)
    result, direction, before = np.zeros_like(residual), np.zeros_like(residual), 1.0
    for _ in range(_PASSES):
        size = (residual**2 / diagonal).sum(axis=0) + 1e-30
        direction = residual / diagonal + size / before * direction
        image = weighted @ (features @ direction) + ridge * direction
        step = size / ((direction * image).sum(axis=0) + 1e-30)
        result, residual, before = result + step * direction, residual - step * image, size
    return np.asarray(result)


def usual_for_tags(known: Traits, values: Floats, wanted: Traits) -> Floats:
    """For each wanted item, the mean over its tags of the known items' mean value."""
    tags, which = known.vocabulary
    usual = values.mean() if len(values) else 0.0
    sums = np.bincount(which, values[known.owners] - usual, len(tags))
    means = np.append(sums / (np.bincount(which, minlength=len(tags)) + 1), 0)
    own, entries = wanted.vocabulary
    totals = np.bincount(wanted.owners, means[find(tags, own)][entries], len(wanted))
    return np.asarray(usual + totals / np.maximum(wanted.counts, 1))


@dataclass(frozen=True, eq=False)
class Leanings:
    """People × `tags`: log(1 + the tag's share of the person's history × its rarity)."""

    matrix: Sparse
    tags: Keys

    @classmethod
    def of(cls, table: State, profiles: Profiles, weights: Floats) -> Self:
        """From one weight for each entry. A tag outside the table is as rare as any in it."""
        traits, rarities = profiles.traits, table["rarities"]
        tags, columns = traits.vocabulary
        rarities = np.append(rarities, rarities.max(initial=1))[find(table["tags"], tags)]
        shares = weights / (profiles.totals(weights) + 1e-30)[profiles.owners]
        has = Profiles(traits.starts, columns.astype(np.int32), np.ones(len(columns)), len(tags))
        matrix = profiles.matrix(shares) @ has.matrix()
        matrix.data = np.log1p(matrix.data * rarities[matrix.indices]).astype(np.float32)
        return cls(matrix, tags)

    def over(self, tags: Keys) -> Floats:
        """These `tags` × people."""
        own = self.matrix
        dense = np.zeros((len(tags) + 1, own.shape[0]), np.float32)
        rows = find(tags, self.tags)[own.indices]
        dense[rows, np.repeat(np.arange(own.shape[0]), np.diff(own.indptr))] = own.data
        return dense[:-1]
