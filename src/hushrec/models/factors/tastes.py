"""Items' factors, and the solve that turns one person's ratings into a taste."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from hushrec.data.profiles import Floats, Positions, Profiles, blocks
from hushrec.data.scale import Scale
from hushrec.models.catalogue.packing import packed_shapes, unpacked
from hushrec.models.method import Figures, Shapes, State

_VALUES_PER_GROUP = 200_000
# Zeros in a Gram matrix can be laid out so that its inverse decays into subnormal numbers, which
# are slow. This much in every entry stops the decay, and changes no result.
_NO_ZERO = 2.0**-80


def scale_of(figures: Figures) -> Scale:
    assert figures.scale is not None, "`prepare` refuses play counts"
    return figures.scale


def standard(scale: Scale, ratings: Floats) -> Floats:
    """Ratings in standard units, which run from -2 to 2 on any scale."""
    return (ratings - scale.middle) * (4 / scale.span)


def on_scale(scale: Scale, values: Floats) -> Floats:
    """The ratings that these standard values stand for."""
    return scale.clamp(scale.middle + values * (scale.span / 4))


@dataclass(frozen=True, eq=False)
class PaddedGroup:
    """People with about as many ratings, padded to one length so that BLAS solves them together.

    The last three are people × length. Padding has the entry -1, the item -1 and the value 0.
    """

    people: Positions
    entries: Positions
    items: Positions
    values: Floats


def groups(profiles: Profiles, values: Floats, width: int) -> Iterator[PaddedGroup]:
    """The profiles that are not empty. A person's padded length depends on their count alone."""
    counts = profiles.counts
    grain = 2 ** np.maximum(np.frexp(counts)[1] - 2, 0)
    lengths = -(-counts // grain) * grain
    items, values = np.append(profiles.items, -1).astype(np.intp), np.append(values, 0)
    for length in np.unique(lengths[counts > 0]):
        alike, places = np.flatnonzero(lengths == length), np.arange(length)
        for run in blocks(np.full(len(alike), (length + width) * width), _VALUES_PER_GROUP):
            people = alike[run]
            first, count = profiles.starts[people, None], counts[people, None]
            entries = np.where(places < count, first + places, -1)
            yield PaddedGroup(people, entries, items.take(entries), values.take(entries))


@dataclass(frozen=True, eq=False)
class ItemFactors:
    """rating = mean + biases[i] + design[i] · taste + error, in standard units.

    A taste is standard normal. Its first number, times `offset`, is the person's own bias; the
    rest go with `loadings`. `error` is the error's variance, and `variances` are the loadings'.
    """

    mean: Floats
    offset: Floats
    error: Floats
    biases: Floats
    loadings: Floats
    variances: Floats

    @staticmethod
    def shapes(rows: int, rank: int, variances: int = 1) -> Shapes:
        """The arrays in which they travel. A loading's variance is its row's times its column's."""
        return (
            {"mean": (), "offset": (), "error": ()}
            | {
                "item_biases": (rows,),
                "item_variances": (rows, variances),
                "variance_shares": (rank,),
            }
            | packed_shapes("item_loadings", rows, rank)
        )

    @classmethod
    def of(cls, arrays: State) -> Self:
        loadings = unpacked(arrays, "item_loadings").astype(float)
        mean, offset, error = (arrays[name].astype(float) for name in ("mean", "offset", "error"))
        variances = arrays["item_variances"] * arrays["variance_shares"].astype(float)
        return cls(mean, offset, error, arrays["item_biases"].astype(float), loadings, variances)

    def take(self, rows: Positions) -> Self:
        taken = self.biases[rows], self.loadings[rows], self.variances[rows]
        return type(self)(self.mean, self.offset, self.error, *taken)

    @property
    def numbers(self) -> Floats:
        """Each item's loadings, then its bias."""
        return np.column_stack([self.loadings, self.biases])

    def first(self, rank: int) -> Self:
        """The same with only the first `rank` loadings."""
        return replace(self, loadings=self.loadings[:, :rank], variances=self.variances[:, :rank])

    @cached_property
    def design(self) -> Floats:
        """Items × (1 + rank), then a row of zeros for the item -1."""
        design = np.zeros((len(self.biases) + 1, 1 + self.loadings.shape[1]))
        design[:-1, 0], design[:-1, 1:] = self.offset, self.loadings
        return design

    def deviations(self, profiles: Profiles, scale: Scale) -> Floats:
        """How far each rating lies from its item's mean, in standard units."""
        return standard(scale, profiles.values) - (self.mean + self.biases).take(profiles.items)

    def posterior(self, group: PaddedGroup) -> tuple[Floats, Floats, Floats]:
        """Each person's design rows D, and the mean and covariance of their taste.

        covariance = (Id + (DᵀD + Σ variances) / error)⁻¹, mean = covariance Dᵀ values / error.
        """
        rows = self.design.take(group.items, axis=0)
        gram = rows.mT @ rows + _NO_ZERO
        doubt = (group.items >= 0)[:, None].astype(float) @ self.variances.take(group.items, axis=0)
        diagonal = np.einsum("pkk->pk", gram)
        diagonal += self.error
        diagonal[:, 1:] += doubt[:, 0]
        inverse = np.linalg.inv(gram)
        return rows, (group.values[:, None] @ rows @ inverse)[:, 0], inverse * self.error

    def tastes(
        self, profiles: Profiles, scale: Scale, prior: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """The mean and covariance of each person's taste; `prior` has a mean for each person."""
        width = self.design.shape[1]
        means = np.zeros((len(profiles), width))
        covariances = np.tile(np.eye(width), (len(profiles), 1, 1))
        for group in groups(profiles, self.deviations(profiles, scale), width):
            _, means[group.people], covariances[group.people] = self.posterior(group)
        if prior is not None:
            means += (covariances @ prior[..., None])[..., 0]
        return means, covariances

    def misses(self, profiles: Profiles, scale: Scale, tastes: Floats) -> Floats:
        """How far each rating lies above what its person's taste predicts, in standard units."""
        expected = self.expected(tastes[profiles.owners], profiles.items)
        return standard(scale, profiles.values) - expected

    def expected(self, tastes: Floats, items: Positions) -> Floats:
        """The standard rating of `items[n]` by `tastes[n]`. Item -1 is an average item."""
        personal = self.biases[items] + np.einsum("nk,nk->n", self.loadings[items], tastes[:, 1:])
        expected: Floats = self.mean + self.offset * tastes[:, 0] + (items >= 0) * personal
        return expected
