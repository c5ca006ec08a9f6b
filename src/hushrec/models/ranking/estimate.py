"""What the recommender believes about the head's rows, and how each sum changes that.

docs/reference/ranking.md gives the formulas.
"""

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from hushrec.data.profiles import Floats, Positions
from hushrec.models.catalogue.packing import packed
from hushrec.models.catalogue.tags import Sparse, explained
from hushrec.models.method import State
from hushrec.models.ranking.means import ONE_PERSON, TINY, UNKNOWN, Mean, drift, merged
from hushrec.models.ranking.scoring import USUAL_ITEMS

_DAMPING = 0.3  # an item's weight falls with this power of its support
_LIFT = 0.7  # the part of that damping which scores undo
_GROWTH = 1.25  # a loading's prior variance rises with this power of the item's mass
_DIAGONAL = 0.55  # the part of an item's co-occurrence with itself that exact sums lose
_FLOOR = 8  # deviations of noise added to the tastes' variances before whitening
_RIDGE = 2.8  # an item's factors vary this many times as much as one tag's
_EVENNESS = 0.6  # a probe's rows lose this power of their mass, so that rare items count too
_LONG = 0.75  # exact sums do best without that from this mean size on
_EDGE = 0.4, 0.49  # with noise, and exact: scales the strength that is put down to chance
_TAGS_AS_PEOPLE = 2.0  # in exact sums, an item's tags count for as much as this many people
_FEWEST_CLEAR = 10
_VIEW = 0.25  # directions are whitened by this power of their variance
_SOFT = 0.1  # a row with this part of the usual squared length has a direction of length √½


@dataclass(frozen=True, eq=False)
class Estimate:
    """Running means of the rows' support and loadings, each with the variance of its error.

    `heard` is the devices' total size, and `people` their number. `features` are rows × tags.
    """

    support: Floats
    support_variance: Floats
    loadings: Floats
    loading_variance: Floats
    heard: Floats
    people: Floats
    features: "Sparse | None" = None

    @classmethod
    def of(cls, state: State, features: "Sparse | None" = None) -> Self:
        arrays = {each.name: state[each.name].astype(np.float64) for each in fields(cls)[:-1]}
        return cls(**arrays, features=features)

    def arrays(self) -> State:
        return {each.name: np.asarray(getattr(self, each.name)) for each in fields(self)[:-1]}

    def carrying(self, earlier: Self, rows: Positions) -> Self:
        """With the loadings of an `earlier` training, whose `rows` these were; -1 is a new row."""
        old_rank, rank = earlier.loadings.shape[1], self.loadings.shape[1]
        scales = math.sqrt(old_rank / rank) * self.weights / earlier.weights[rows]
        known = (rows >= 0) & earlier._known[rows]
        loadings = np.zeros_like(self.loadings)
        loadings[known, :old_rank] = earlier.loadings[rows[known], :rank] * scales[known, None]
        drifted = drift(earlier._own_shares, float(earlier.heard)) / old_rank
        variance = (earlier.loading_variance + drifted)[rows] * scales**2
        return replace(self, loadings=loadings, loading_variance=np.where(known, variance, UNKNOWN))

    def with_support(self, mean: Mean) -> Self:
        """After a sum that counted the rows once more."""
        error = mean.noise**2 + mean.absence(self._support)
        support, variance = merged((self.support, self.support_variance), (mean.rows[:, 0], error))
        return replace(self, support=support, support_variance=variance)

    def with_tastes(self, mean: Mean, devices: int, probe: Floats, doubt: float) -> Self:
        """After a sum of history × taste, where devices found their tastes through `probe`.

        `doubt` multiplies the variance of what was believed before.
        """
        sums, noise, rank = mean.rows, mean.noise, probe.shape[1]
        spread = probe.T @ sums
        variances, axes = np.linalg.eigh((spread + spread.T) / 2)
        variances = np.maximum(variances, 0)
        length = variances.sum() + TINY
        variances += 1e-3 * length / rank
        if noise:
            variances += _FLOOR * noise * np.linalg.norm(probe @ axes, axis=0)
        else:
            diagonal = _DIAGONAL / variances.sum() * self._scatter * (self.support > 0)
            sums = sums - diagonal[:, None] * probe
        whitener = (axes / np.sqrt(variances / variances.mean())) @ axes.T
        error = (noise**2 * (whitener**2).sum() + mean.absence(self._own_shares)) / rank
        loadings, variance = merged(
            (self.loadings, doubt * self.loading_variance), (sums @ whitener, error)
        )
        # Shrinking works column by column, so the columns must be the principal axes.
        _, axes = _principal((loadings.T * self._masses) @ loadings)
        return replace(
            self,
            loadings=loadings @ axes,
            loading_variance=variance,
            people=np.maximum(np.minimum(self.people + mean.people, devices), mean.people),
        )

    @cached_property
    def blind(self) -> bool:
        """Whether too few rows stand out of the noise yet for tastes to be found."""
        deviations = math.sqrt(2 * math.log(len(self.support))) + 1.5
        clear = self.support >= deviations * np.sqrt(self.support_variance)
        return bool(clear.sum() < min(_FEWEST_CLEAR, len(clear) / 4) and not self._known.any())

    @cached_property
    def weights(self) -> Floats:
        """What each row counts for in a history: less if it is popular, or lost in the noise."""
        support = np.maximum(self.support, 0) ** 2 + (ONE_PERSON / self.heard) ** 2
        weights = self._damping * (support / (support + 4 * self.support_variance) + 1e-3)
        scaled: Floats = weights / np.sqrt(np.average(weights**2, weights=self._support))
        return scaled

    def probe(self, jitter: Floats, exact: bool) -> Floats:
        """Rows × rank: it maps histories to tastes of equal variance in every direction.

        Columns that the loadings do not fill yet point along `jitter`, which is random.
        """
        rank, loadings, masses = jitter.shape[1], self._shrunk, self._masses / self._masses.max()
        if not self._known.any():
            loadings = np.outer(self._masses, np.eye(1, rank) / math.sqrt(rank))
        basis = loadings + (1e-6 * self._masses.max() * np.sqrt(masses))[:, None] * jitter
        evenness = _EVENNESS * (max(1 - float(self.heard / self.people) / _LONG, 0) if exact else 1)
        basis *= (masses**-evenness)[:, None]
        basis /= np.sqrt(np.einsum("ij,ij->j", basis, basis))
        shared = basis.T @ loadings
        own = (basis.T * self._own_shares) @ basis / rank
        variances, axes = _principal(shared @ shared.T + own)
        probe: Floats = basis @ ((axes / np.sqrt(variances)) @ axes.T)
        return probe / float(np.abs(probe).max())

    def scoring(self, outside: float, exact: bool) -> State:
        """The arrays from which a model scores. `outside` is the support of any other item."""
        shrunk, masses, rank = self._shrunk, self._masses, self.loadings.shape[1]
        strengths, axes = _principal(shrunk.T @ shrunk)
        scatter = self._scatter.sum()
        reach = 2 / np.sqrt(self.people) + np.linalg.norm(self._scatter) / scatter
        chance = scatter * reach**2 / rank
        # Shrinking has taken the noise's toll already, so chance is set against the full strengths.
        overlap = np.einsum("ij,ij->j", axes, shrunk.T @ self.loadings @ axes)
        full = np.maximum(overlap, strengths) ** 2 / strengths
        kept = np.maximum(1 - _EDGE[exact] ** 2 * chance / full, 0)
        spectrum = kept / strengths

        usual_row, tag_factors = (each @ axes for each in self._by_tags)
        factors = shrunk @ axes / masses[:, None]
        if exact and self.features is not None:
            trust = _TAGS_AS_PEOPLE / (_TAGS_AS_PEOPLE + self.support * self.heard / ONE_PERSON)
            factors += trust[:, None] * (usual_row + self.features @ tag_factors - factors)
        centre = masses @ factors / masses.sum()
        spread = ((factors - centre).T * masses) @ (factors - centre) / masses.sum()
        variances, turn = _principal(spread)
        view = (turn / (variances / variances.mean() + 0.05) ** _VIEW) @ turn.T * np.sqrt(kept)
        length = math.sqrt(_SOFT * max(np.trace(view.T @ spread @ view), 0))

        support, rarest = self._support, self._support.argmin()
        lifts = masses * (self._damping / self._damping.min()) ** -_LIFT
        usual = factors @ (spectrum * (masses**2 @ factors)) * lifts / support.sum()
        slope = USUAL_ITEMS * max(usual @ support / (support @ support), 0) + 1e-3 / support.sum()
        weights, outside = self.weights * masses, max(outside, support[rarest])
        return (
            packed("factors", np.vstack([factors, usual_row]))
            | packed("tag_factors", tag_factors)
            | {
                "weights": np.append(weights, weights[rarest]),
                "lifts": np.append(lifts, lifts[rarest]),
                "popularity": slope * np.append(support, outside),
                "floor": slope / 4 * np.exp(np.average(np.log(support), weights=support)),
                "spectrum": spectrum,
                "centre": centre,
                "view": view / max(length, 1e-3 * np.linalg.norm(centre), 1e-12),
            }
        )

    @cached_property
    def _known(self) -> np.ndarray:
        return self.loading_variance < UNKNOWN / 1e3

    @cached_property
    def _support(self) -> Floats:
        return positive(self.support, self.support_variance, float(self.heard))

    @cached_property
    def _damping(self) -> Floats:
        damping: Floats = (self._support + 4 * np.sqrt(self.support_variance)) ** -_DAMPING
        return damping

    @cached_property
    def _masses(self) -> Floats:
        """The mean of the weighted histories."""
        return self._support * self.weights

    @cached_property
    def _own_shares(self) -> Floats:
        """Each row's part in the squared length of a weighted history."""
        squares = self._masses * self.weights
        shares: Floats = squares / squares.sum()
        return shares

    @cached_property
    def _scatter(self) -> Floats:
        """Each row's variance between people: little, if nearly everyone has it."""
        own = self._own_shares
        return np.maximum(own - self._masses**2, own / 4)

    def _priors(self, rows: Floats) -> Floats:
        """The variance of these rows without their errors, with a scale fitted to each column."""
        shape, errors = (self._masses / self._masses.max()) ** _GROWTH, self.loading_variance
        usual = np.median(errors[self._known]) + TINY
        say = shape * (usual / np.maximum(errors, usual)) ** 2  # doubtful rows say little
        excess = np.maximum(say @ rows**2 - say @ errors, 0.01 * say @ errors)
        return np.outer(shape, excess / (say @ shape))

    @cached_property
    def _by_tags(self) -> tuple[Floats, Floats]:
        """Loadings for each unit of mass: those of a usual row, and what each tag adds."""
        rank, masses, tagged = self.loadings.shape[1], self._masses, self.features
        tag_rows: Floats = np.zeros((0 if tagged is None else tagged.shape[1], rank))
        if not self._known.any():
            return np.zeros(rank), tag_rows
        spread = self._priors(self.loadings)[:, min(1, rank - 1) :].mean(axis=1)
        weights = masses**2 / (self.loading_variance + spread + TINY)
        rows = self.loadings / masses[:, None]
        usual = weights @ rows / weights.sum()
        if tagged is not None:
            size = np.average((spread + self.loading_variance) / masses**2, weights=weights**2)
            tag_rows = explained(tagged, weights * size, rows - usual, _RIDGE)
        return usual, tag_rows

    @cached_property
    def _shrunk(self) -> Floats:
        """The loadings' posterior mean, under a prior that is centred on what the tags predict."""
        if not (self._known.any() and self.loading_variance.any()):
            return self.loadings
        usual, tag_rows = self._by_tags
        expected = usual if self.features is None else usual + self.features @ tag_rows
        expected = expected * self._masses[:, None]
        prior = self._priors(residuals := self.loadings - expected)
        return np.asarray(
            expected + residuals * prior / (prior + self.loading_variance[:, None] + TINY)
        )


def positive(support: Floats, variance: Floats, heard: float) -> Floats:
    """The support, kept above zero: near its posterior mean if all positive values are alike."""
    return np.asarray((support + np.sqrt(support**2 + variance)) / 2 + ONE_PERSON / heard)


def _principal(gram: Floats) -> tuple[Floats, Floats]:
    """Eigenvalues, largest first and kept above zero, and their eigenvectors as columns."""
    values, vectors = np.linalg.eigh(gram)
    return np.maximum(values[::-1], 1e-10 * values[-1] + TINY), vectors[:, ::-1]
