"""What a device of `factors` sends: per rated item a weight and a gradient, then a short tail."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hushrec.data.profiles import Floats, Profiles
from hushrec.models.factors.model import Group, ItemFactors, groups, scale_of
from hushrec.models.method import Figures, Shapes, State
from hushrec.models.sums import Step, Terms

_USUAL_ERROR_WEIGHT = 30  # as many ratings as the usual error counts for in a person's own
_FAINTEST = 0.6  # a gradient with less than this part of the usual square is not blown up to it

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


def tail_length(rank: int) -> int:
    """`Moments`, the taste, and one triangle of its weighted square."""
    return len(Moments._fields) + rank + rank * (rank + 1) // 2


def read_tail(tail: Floats, rank: int) -> tuple[Moments, Floats, Floats]:
    moments, taste, triangle = np.split(tail, np.cumsum([len(Moments._fields), rank]))
    square = np.zeros((rank, rank))
    square[np.triu_indices(rank)] = square.T[np.triu_indices(rank)] = triangle
    return Moments(*moments), taste, square


def device_shapes(figures: Figures, rank: int) -> Shapes:
    """The model, and the server's orders on how to spend the vector's norm.

    `gains` scale the weights, the gradients and the tail; `length` is the usual sum of a
    person's weights. With noise, `emphasis` and `mix` scale the gradients' rows and columns.
    """
    shapes = ItemFactors.shapes(figures.items, rank) | {"gains": (3,), "length": ()}
    return shapes | ({"emphasis": (figures.items,), "mix": (1 + rank,)} if figures.noise else {})


def device_terms(figures: Figures, step: Step, state: State, profiles: Profiles) -> Terms:
    rank, state = step.width - 2, _tamed(state, device_shapes(figures, 0))
    factors = ItemFactors.of(state).first(rank)
    values = np.empty((len(profiles.items) + 1, step.width))  # padding lands in the last row
    tails = np.zeros((len(profiles), step.tail))
    for group in groups(profiles, factors.deviations(profiles, scale_of(figures)), 1 + rank):
        values[group.entries], tails[group.people] = _vectors(figures, step, state, factors, group)
    return Terms(profiles.starts, profiles.items, values[:-1], tails)


def _tamed(state: State, names: Iterable[str]) -> State:
    limited = {name: np.clip(state[name], _LEAST.get(name, -_LARGEST), _LARGEST) for name in names}
    return {name: np.rint(array / _GRID, dtype=float) * _GRID for name, array in limited.items()}


def _vectors(
    figures: Figures, step: Step, state: State, factors: ItemFactors, group: Group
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

    weight_gain, gradient_gain, tail_gain = state["gains"]
    if figures.noise:
        # Everybody fills the norm, whatever they rated.
        weights = counts**-0.5
        gradients *= state["emphasis"].take(group.items)[..., None]
        gradients *= state["mix"][: step.width - 1] / np.sqrt(factors.error)
        pulls = np.maximum(_squared(gradients) / counts, _FAINTEST) ** -0.5
    else:
        # Erratic raters count for less.
        weights = (_USUAL_ERROR_WEIGHT + freedom) / (_USUAL_ERROR_WEIGHT + squares)
        pulls = np.ones(len(counts))
    rows = np.empty((*rated.shape, step.width))
    rows[..., 0] = rated * (weight_gain * weights)[:, None]
    np.multiply(gradients, (gradient_gain * weights * pulls)[:, None, None], out=rows[..., 1:])

    length = np.minimum(weights * counts / state["length"], 3 if figures.noise else 10)
    own, taste = np.clip(tastes[:, 0], -3, 3), tastes[:, 1:]
    left, right = np.triu_indices(taste.shape[1])
    tails = tail_gain * np.column_stack(
        [
            length,
            length * pulls,
            length * freedom / counts,
            length * np.minimum(squares / counts, 4),
            np.ones(len(counts)),
            1 - covariances[:, 0, 0],
            own,
            own**2,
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
