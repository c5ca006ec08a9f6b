"""What the recommender of `factors` tells devices before a round."""

import numpy as np

from hushrec.data.profiles import Floats
from hushrec.models.factors.support import features_of
from hushrec.models.method import State

_SEED_SIZE = 0.17  # a first loading, in error deviations: the root of the guessed prior variance
_SEED_CHANCE = 0.3  # the random part of a known factor, so that it never starts at zero

# Supports, in deviations of the whole training's noise.
_HIDDEN = 15  # under this, spending more on an item gains little, so all get about the same
_FAINT = 10  # under this, an item's bias can be learned but hardly its loadings

# The biases' part of the gradients' squared norm rises with the ratings that fall on faint items.
_LEAST_FOR_BIASES, _MORE_FOR_BIASES, _MOST_FOR_BIASES = 0.1, 1.3, 0.9
_WEAKEST_TASTE = 0.1  # a squared length; shorter tastes are not blown up to fill the norm
_MOST_EMPHASIS = 1_000  # a device takes no more
_WEIGHTS_PART = 0.02  # of the squared norm: the first round has measured the supports already

# Parts of the first vector's squared norm: for the weights, for them and the gradients, and the
# square of the tail's gain. Nothing is known of the supports yet, so they get the most.
_FIRST_WEIGHTS, _FIRST_ROWS, _FIRST_TAIL = 0.6, 0.9, 0.007

_TAIL_ERROR = 0.02  # how well the tail's means should be known
_TAIL_GAINS = 0.03, 0.1  # below, rounding would blur the tail; above, it would crowd out the rest
_TAIL_SQUARED_NORM = 15  # of a usual tail, before its gain


def first_gains(*, alone: bool) -> Floats:
    """For the weights, gradients and tail of a first round, which may be the only one."""
    weights = _FIRST_ROWS / 2 if alone else _FIRST_WEIGHTS
    return np.sqrt([weights, _FIRST_ROWS - weights, _FIRST_TAIL])


def seeded(state: State) -> State:
    """First loadings, to solve the first tastes with.

    People differ in how far they follow the consensus and in their liking for hits, so two
    factors can start from what is known already. The rest start at random.
    """
    support, error = state["support"], state["error"]
    loadings = np.random.default_rng(state["seed"]).normal(size=state["loadings"].shape)
    loadings *= np.sqrt(support / (support + np.median(support)))[:, None]
    known = features_of(state, state["biases"])[0][:, [2, 1]][:, : loadings.shape[1]]
    loadings[:, :2] = (1 - _SEED_CHANCE) * known + _SEED_CHANCE * loadings[:, :2]
    return {"loadings": loadings * (_SEED_SIZE * np.sqrt(error))}


def orders(state: State, noise: float, rounds: int, with_tastes: bool) -> State:
    """How devices should spend their norm in a round with about this `noise` per device."""
    support, loadings = state["support"], state["loadings"]
    unit = noise / np.sqrt(rounds)
    # Hits need little, having many raters.
    emphasis = (support + _HIDDEN * unit) ** -0.5
    emphasis /= np.sqrt(np.average(emphasis**2, weights=support))
    faint = float(np.average(_FAINT * unit / (support + _FAINT * unit), weights=support))
    bias = min(_LEAST_FOR_BIASES + _MORE_FOR_BIASES * faint, _MOST_FOR_BIASES) if with_tastes else 1
    # The squared length of a taste, as a person with the usual profile would solve it.
    information = np.linalg.eigvalsh((loadings.T * state["popularity"]) @ loadings)
    strength = max(float(np.sum(information / (information + state["error"]))), _WEAKEST_TASTE)
    mix = np.sqrt([bias, *[(1 - bias) / strength] * loadings.shape[1]])
    tail = np.clip(noise / _TAIL_ERROR, *_TAIL_GAINS)
    parts = np.array([_WEIGHTS_PART, 1 - _WEIGHTS_PART]) * (1 - _TAIL_SQUARED_NORM * tail**2)
    return {
        "emphasis": np.minimum(emphasis, _MOST_EMPHASIS).astype(np.float16),
        "mix": mix,
        "gains": np.array([*np.sqrt(parts), tail]),
    }
