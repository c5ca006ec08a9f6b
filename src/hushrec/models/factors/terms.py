"""What a device of `factors` sends: per rated item a weight and a gradient, then a short tail."""

from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np

from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.models.catalogue.census import census_entries
from hushrec.models.catalogue.head import merged, rows_of
from hushrec.models.factors.likings import trial
from hushrec.models.factors.tastes import ItemFactors, PaddedGroup, groups, scale_of
from hushrec.models.method import Figures, Shapes, State
from hushrec.models.sums import Step, Terms

_USUAL_ERROR_WEIGHT = 30  # as many ratings as the usual error counts for in a person's own
_FAINTEST = 0.6  # a gradient with less than this part of the usual square is not blown up to it
# Limits in the tail, so that an odd person's does not crowd out their rows: on the length of the
# profile as a multiple of the usual, on their own bias, and on their mean squared residual.
_LONGEST, _LONGEST_EXACT, _WILDEST_BIAS, _WILDEST_SQUARE = 3, 10, 3, 4

# The server chooses the state. Within these limits and on this grid, no choice makes a solve fail,
# overflow or underflow, which would show in a device's timing.
_GRID, _LARGEST = 2.0**-24, 2.0**10
_LEAST = {"error": 2.0**-10, "length": 1, "variances": 0}


class Moments(NamedTuple):
    """The start of the tail. The first four are weighted by the length of the profile."""

    weight: float
    pull: float
    """The factor that the gradient was scaled by."""
    freedom: float
    """The part of the ratings that the taste did not use up."""
    squares: float
    """The mean squared residual, in units of the error's variance."""
    present: float
    known: float
    """How much of the prior variance of the person's own bias their ratings removed."""
    own: float
    own_squared: float
    agreed: float
    claimed: float
    """The two sums of the trial of tags, where the round has one."""


def tail_length(rank: int) -> int:
    """`Moments`, the taste, and one triangle of its weighted square."""
    return len(Moments._fields) + rank + rank * (rank + 1) // 2


def read_tail(tail: Floats, rank: int) -> tuple[Moments, Floats, Floats]:
    moments, taste, triangle = np.split(tail, np.cumsum([len(Moments._fields), rank]))
    square = np.zeros((rank, rank))
    square[np.triu_indices(rank)] = square.T[np.triu_indices(rank)] = triangle
    return Moments(*moments), taste, square


def device_shapes(figures: Figures, rows: int, rank: int) -> Shapes:
    """The head, its factors, and the recommender's orders on how to spend the vector's norm.

    `gains` scale the weights, the gradients and the tail; `length` is the usual sum of a
    person's weights. With noise, `emphasis` and `mix` scale the gradients' rows and columns.
    """
    shapes = ItemFactors.shapes(rows, rank) | {"keys": (rows,), "gains": (3,), "length": ()}
    return shapes | ({"emphasis": (rows,), "mix": (1 + rank,)} if figures.noise else {})


def census_terms(figures: Figures, state: State, profiles: Profiles) -> Terms:
    """The same value for each rated item, in a vector of length 1."""
    own = census_entries(figures, state, replace(profiles, values=np.ones(len(profiles.items))))
    values = own.values / np.sqrt(own.totals(own.values**2))[own.owners]
    return Terms(own.starts, own.items, values[:, None], np.zeros((len(own), 0)))


def device_terms(
    figures: Figures, step: Step, state: State, profiles: Profiles, *, with_trial: bool
) -> Terms:
    rank, scale, sent = step.width - 2, scale_of(figures), ItemFactors.of(state)
    factors = ItemFactors(*(_tamed(f.name, getattr(sent, f.name)) for f in fields(sent))).first(
        rank
    )
    names = ("gains", "length", "emphasis", "mix") if figures.noise else ("gains", "length")
    orders = {name: _tamed(name, state[name]) for name in names}

    own = profiles.compacted()
    rows = rows_of(state["keys"], own.traits)
    head = _averaged(own, rows[own.items], step.rows)
    tried: Floats = np.zeros((len(own), 2))
    if with_trial:
        tried = trial(factors.take(rows), own.keep(rows[own.items] >= 0), scale)

    values = np.empty((len(head.items) + 1, step.width))  # padding lands in the last row
    tails = np.zeros((len(head), step.tail))
    for group in groups(head, factors.deviations(head, scale), 1 + rank):
        vectors = _vectors(figures, step, orders, factors, group, tried[group.people])
        values[group.entries], tails[group.people] = vectors
    return Terms(head.starts, head.items, values[:-1], tails)


def _tamed(name: str, array: Floats) -> Floats:
    limited = np.clip(np.nan_to_num(array.astype(float)), _LEAST.get(name, -_LARGEST), _LARGEST)
    return np.asarray(np.rint(limited / _GRID) * _GRID)


def _averaged(profiles: Profiles, rows: Positions, count: int) -> Profiles:
    """The ratings in their `rows`. Those that share a tag's row count as one, their mean."""
    sums = merged(profiles, rows, count)
    if len(sums.items) == np.count_nonzero(rows >= 0):
        return sums
    counts = merged(replace(profiles, values=np.ones(len(rows))), rows, count)
    return replace(sums, values=sums.values / counts.values)


def _vectors(
    figures: Figures,
    step: Step,
    orders: State,
    factors: ItemFactors,
    group: PaddedGroup,
    tried: Floats,
) -> tuple[Floats, Floats]:
    design, tastes, covariances = factors.posterior(group)
    residuals = group.values - (design @ tastes[..., None])[..., 0]
    rated = group.items >= 0
    counts = rated.sum(1)
    # Each rating's gradient for its item's bias and loadings: residual × [1, x] − [0, Cov(x) d].
    spread = design @ covariances
    freedom = counts - np.einsum("pnk,pnk->p", spread, design) / factors.error
    squares = np.einsum("pn,pn->p", residuals, residuals) / factors.error
    gradients = residuals[..., None] * tastes[:, None]
    gradients -= spread
    gradients[..., 0] = residuals

    weight_gain, gradient_gain, tail_gain = orders["gains"]
    if figures.noise:
        # Everybody fills the norm, whatever they rated.
        weights = counts**-0.5
        gradients *= orders["emphasis"].take(group.items)[..., None]
        gradients *= orders["mix"][: step.width - 1] / np.sqrt(factors.error)
        pulls = np.maximum(_squared(gradients) / counts, _FAINTEST) ** -0.5
    else:
        # Erratic raters count for less.
        weights = (_USUAL_ERROR_WEIGHT + freedom) / (_USUAL_ERROR_WEIGHT + squares)
        pulls = np.ones(len(counts))
    rows = np.empty((*rated.shape, step.width))
    rows[..., 0] = rated * (weight_gain * weights)[:, None]
    np.multiply(gradients, (gradient_gain * weights * pulls)[:, None, None], out=rows[..., 1:])

    length = np.minimum(
        weights * counts / orders["length"], _LONGEST if figures.noise else _LONGEST_EXACT
    )
    own, taste = np.clip(tastes[:, 0], -_WILDEST_BIAS, _WILDEST_BIAS), tastes[:, 1:]
    left, right = np.triu_indices(taste.shape[1])
    tails = tail_gain * np.column_stack(
        [
            length,
            length * pulls,
            length * freedom / counts,
            length * np.minimum(squares / counts, _WILDEST_SQUARE),
            np.ones(len(counts)),
            1 - covariances[:, 0, 0],
            own,
            own**2,
            length[:, None] * tried,
            taste,
            (length * pulls)[:, None] * taste[:, left] * taste[:, right],
        ]
    )
    if not figures.noise:
        # The protocol would clip these rare vectors; `fit` must do the same to be its twin.
        excess = np.sqrt(_squared(rows) + (tails**2).sum(1)) / step.bound
        rows[excess > 1] /= excess[excess > 1, None, None]
        tails[excess > 1] /= excess[excess > 1, None]
    return rows, tails


def _squared(rows: Floats) -> Floats:
    return np.asarray(np.einsum("pnk,pnk->p", rows, rows))
