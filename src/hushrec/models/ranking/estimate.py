"""What the recommender believes about the items, and how each sum changes that.

Sums are read per member of their cohort. docs/reference/ranking.md gives the formulas.
"""

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from hushrec.data.profiles import Floats, Positions
from hushrec.models.method import State
from hushrec.models.sums import NoisySum

SIZE_WEIGHT = 0.2
"""A device's size is sent times this, so that it takes little of the norm bound."""

_UNKNOWN = 1e12  # the variance of a value that no sum has covered
_TINY = 1e-30
_ONE_PERSON = 0.1  # about what one person adds to an item's support
_DAMPING = 0.3  # an item's weight falls with this power of its support
_LIFT = 0.7  # the part of that damping which scores undo
_GROWTH = 1.25  # a loading's prior variance rises with this power of the item's mass
_DIAGONAL = 0.55  # the part of an item's co-occurrence with itself that is taken out
_FLOOR = 8  # deviations of noise added to the tastes' variances before whitening
_EDGE = 0.49  # scales the strength under which a factor is put down to chance
_ABSENCE = 0.03  # sampling error is mostly met by that rule, so little of it counts as noise
_CROWD = 2  # popularity counts as much as this many usual items in a profile


@dataclass(frozen=True, eq=False)
class Estimate:
    """Running means of the items' support and loadings, each with the variance of its error.

    `size` is the mean length of a device's vector, and `people` the number of devices heard.
    """

    support: Floats
    support_variance: Floats
    loadings: Floats
    loading_variance: Floats
    size: Floats
    people: Floats

    @classmethod
    def blank(cls, items: int, rank: int) -> Self:
        unknown = np.full(items, _UNKNOWN)
        return cls(
            np.zeros(items), unknown, np.zeros((items, rank)), unknown, np.ones(1), np.ones(1)
        )

    @classmethod
    def of(cls, state: State) -> Self:
        return cls(*(state[field.name].astype(np.float64) for field in fields(cls)))

    def arrays(self) -> State:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def carried(self, positions: Positions, rank: int) -> Self:
        """The start of a new training whose items were at `positions`; -1 is a new item.

        The means lose their size and weights until `with_support` has found the new ones.
        """
        old_rank, known = self.loadings.shape[1], positions >= 0
        scales = math.sqrt(old_rank / rank) / self.weights / self.size
        loadings = np.zeros((len(positions), rank))
        loadings[known, :old_rank] = (self.loadings * scales[:, None])[positions[known], :rank]
        # Even an exact mean has drifted since.
        drift = _ABSENCE * self._own_shares * self.size / self.people
        support_variance = (self.support_variance + drift) / self.size**2
        loading_variance = (self.loading_variance + drift / old_rank) * scales**2
        return replace(
            self,
            support=np.where(known, self.support[positions] / self.size, 0),
            support_variance=np.where(known, support_variance[positions], _UNKNOWN),
            loadings=loadings,
            loading_variance=np.where(
                known & self._known[positions], loading_variance[positions], _UNKNOWN
            ),
        )

    def with_support(self, total: NoisySum, devices: int, doubt: float) -> Self:
        """After the first sum: each item's support, and in the tail the devices' sizes.

        `doubt` multiplies the variance of what was believed before.
        """
        cohort, scale = total.cohort, total.cohort * math.sqrt(1 - SIZE_WEIGHT**2)
        sizes = np.maximum(total.tail, max(total.noise, SIZE_WEIGHT)) / SIZE_WEIGHT
        size = np.minimum(sizes / cohort, 1)
        seen = np.maximum(total.rows[:, 0], 0) + _ONE_PERSON
        support, variance = _merged(
            (size * self.support[:, None], doubt * size**2 * self.support_variance),
            (total.rows / scale, (total.noise / scale) ** 2 + _absence(total, devices, seen)),
        )
        new = replace(
            self,
            support=support[:, 0],
            support_variance=variance,
            size=size,
            people=np.full(1, float(cohort)),
        )
        scales = new.weights * size
        return replace(
            new,
            loadings=self.loadings * scales[:, None],
            loading_variance=np.where(self._known, self.loading_variance * scales**2, _UNKNOWN),
        )

    def with_more_support(self, total: NoisySum) -> Self:
        """After a sum that was taken while `blind`."""
        noise = np.full(1, total.noise / total.cohort)
        support, variance = _merged(
            (self.support[:, None], self.support_variance),
            (total.rows[:, :1] / total.cohort, noise**2),
        )
        return replace(self, support=support[:, 0], support_variance=variance)

    def with_tastes(self, total: NoisySum, devices: int, probe: Floats, doubt: float) -> Self:
        """After a sum of profile × taste, where devices found their tastes through `probe`."""
        sums, noise = total.rows / total.cohort, total.noise / total.cohort
        rank = probe.shape[1]
        spread = probe.T @ sums
        variances, axes = np.linalg.eigh((spread + spread.T) / 2)
        variances = np.maximum(variances, 0)
        length = variances.sum() + _TINY
        variances += _FLOOR * noise * np.linalg.norm(probe @ axes, axis=0) + 1e-3 * length / rank
        whitener = (axes / np.sqrt(variances / variances.mean())) @ axes.T
        diagonal = _DIAGONAL * self.size**2 / variances.sum() * self._scatter
        diagonal[self.support <= 0] = 0
        fresh = (sums - diagonal[:, None] * probe) @ whitener
        fresh_variance = noise**2 * (whitener**2).sum() / rank
        absence = _absence(total, devices, self._own_shares) * self.size / rank
        loadings, variance = _merged(
            (self.loadings, doubt * self.loading_variance), (fresh, fresh_variance + absence)
        )
        # Shrinking works column by column, so the columns must be the principal axes.
        _, axes = _principal((loadings.T * self._masses) @ loadings)
        return replace(
            self,
            loadings=loadings @ axes,
            loading_variance=variance,
            people=np.maximum(np.minimum(self.people + total.cohort, devices), total.cohort),
        )

    @cached_property
    def blind(self) -> bool:
        """Whether no item stands out of the noise yet. Tastes cannot be found until one does."""
        deviations = math.sqrt(2 * math.log(len(self.support))) + 1.5
        clear = self.support >= deviations * np.sqrt(self.support_variance)
        return not (clear.any() or self._known.any())

    @cached_property
    def weights(self) -> Floats:
        """What each item counts for in a profile: less if it is popular, or lost in the noise."""
        support = np.maximum(self.support, 0) ** 2
        doubt = 4 * self.support_variance
        floor = (_ONE_PERSON / self.people) ** 2
        weights = self._damping * ((support + floor) / (support + floor + doubt) + 1e-3)
        scaled: Floats = weights / np.sqrt(np.average(weights**2, weights=self._support))
        return scaled

    def probe(self, jitter: Floats) -> Floats:
        """Items × rank: it maps profiles to tastes of equal variance in every direction.

        Columns that the loadings do not fill yet point along `jitter`, which is random.
        """
        rank, loadings = jitter.shape[1], self._shrunk
        if not self._known.any():
            loadings = np.outer(self._masses, np.eye(1, rank) / math.sqrt(rank))
        faint = 1e-6 * self._masses.max()
        basis = loadings + faint * np.sqrt(self._masses / self._masses.max())[:, None] * jitter
        basis /= np.linalg.norm(basis, axis=0)
        shared = basis.T @ loadings
        own = (basis.T * self._own_shares) @ basis * self.size**2 / rank
        variances, axes = _principal(shared @ shared.T + own)
        probe: Floats = basis @ ((axes / np.sqrt(variances)) @ axes.T)
        return probe / float(np.abs(probe).max())

    def scoring(self) -> State:
        """The arrays from which a model scores items."""
        rank = self.loadings.shape[1]
        strengths, axes = _principal(self._shrunk.T @ self._shrunk)
        scatter = self._scatter.sum()
        reach = 2 / np.sqrt(self.people) + np.linalg.norm(self._scatter) / scatter
        chance = self.size**2 / rank * scatter * reach**2
        # Shrinking has taken the noise's toll already, so chance is set against the full strengths.
        overlap = ((self._shrunk @ axes) * (self.loadings @ axes)).sum(0)
        full = np.maximum(overlap, strengths) ** 2 / strengths
        kept = np.maximum(1 - _EDGE**2 * chance / full, 0)
        factors = self._shrunk @ (axes * np.sqrt(kept / strengths))
        lifts = (self._damping / self._damping.min()) ** -_LIFT
        support = self._support
        usual = factors @ (self._masses @ factors) * lifts / support.sum()
        slope = _CROWD * max(usual @ support / (support @ support), 0) + 1e-3 / support.sum()
        return {
            "factors": factors,
            "weights": self.weights,
            "lifts": lifts,
            "popularity": slope * self.support,
        }

    @cached_property
    def _known(self) -> np.ndarray:
        return self.loading_variance < _UNKNOWN / 2

    @cached_property
    def _support(self) -> Floats:
        """The support, kept above zero."""
        positive: Floats = np.maximum(self.support, 0) + _ONE_PERSON / self.people
        return positive

    @cached_property
    def _damping(self) -> Floats:
        damping: Floats = (self._support + 4 * np.sqrt(self.support_variance)) ** -_DAMPING
        return damping

    @cached_property
    def _masses(self) -> Floats:
        """The mean of the weighted profiles."""
        return self._support * self.weights

    @cached_property
    def _own_shares(self) -> Floats:
        """Each item's part in the squared length of a weighted profile."""
        squares = self._masses * self.weights
        shares: Floats = squares / squares.sum()
        return shares

    @cached_property
    def _scatter(self) -> Floats:
        """Each item's variance between people: little, if nearly everyone has it."""
        own = self._own_shares
        return np.maximum(own - (self._masses / self.size) ** 2, own / 4)

    @cached_property
    def _shrunk(self) -> Floats:
        """The loadings' posterior mean, under a prior whose scale is fitted to each column."""
        if not self._known.any():
            return self.loadings
        shape, errors = (self._masses / self._masses.max()) ** _GROWTH, self.loading_variance
        usual = np.median(errors[self._known]) + _TINY
        say = shape * (usual / np.maximum(errors, usual)) ** 2  # doubtful rows say little
        excess = np.maximum(say @ self.loadings**2 - say @ errors, 0.01 * say @ errors)
        prior = np.outer(shape, excess / (say @ shape))
        shrunk: Floats = self.loadings * prior / (prior + errors[:, None] + _TINY)
        return shrunk


def _merged(old: tuple[Floats, Floats], new: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    """Two (rows, variances), weighed by their precision. Of two exact rows the new one wins."""
    gain = (old[1] + _TINY) / (old[1] + _TINY + new[1])
    return old[0] + gain[:, None] * (new[0] - old[0]), gain * new[1]


def _absence(total: NoisySum, devices: int, shares: Floats) -> Floats:
    """The variance that absent devices leave in a mean of unit vectors, split by `shares`."""
    variance: Floats = _ABSENCE * max(1 / total.cohort - 1 / devices, 0) * shares / shares.sum()
    return variance


def _principal(gram: Floats) -> tuple[Floats, Floats]:
    """Eigenvalues, largest first and kept above zero, and their eigenvectors as columns."""
    values, vectors = np.linalg.eigh(gram)
    return np.maximum(values[::-1], 1e-10 * values[-1] + _TINY), vectors[:, ::-1]
