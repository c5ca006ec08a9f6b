"""The three numbers of `factors` that belong to no item: the mean, the offset and the error."""

import numpy as np

from hushrec.data.scale import Scale
from hushrec.models.factors.evidence import blend
from hushrec.models.factors.terms import Moments
from hushrec.models.method import State

_END = 2  # of any scale, in standard units
_LEAST_OFFSET, _LEAST_ERROR = 0.01, 1e-3  # a variance that reached zero could never grow again
_TINY = 1e-9
_STRIDE = 0.1, 4  # the factors by which one round may move a variance
_DIVIDING = 30  # dividing by a sum that is mostly noise is this much worse than its variance says
_LOG_SCATTER = 3, 2  # one device's variance in the logarithms of offset² and error
# How far the three may have drifted, as variances, since the first round. It halves in each round.
_DRIFT = np.array([0.01, 0.1, 0.1])
# Lopsided ratings keep this part of their variance, less this part of the squared room to the end.
_LOPSIDED, _ROOM = 0.8, 0.5


def scalars(
    state: State, scale: Scale, moments: Moments, noise: float, devices: float, unused: float
) -> State:
    """A Fisher step for the mean and for the logarithms of the two variances.

    `unused` is the part of the ratings that the items' numbers did not use up.
    """
    known = max(moments.known, noise, _TINY)
    freedom = max(moments.freedom * unused, noise, _TINY)
    scatter = moments.own_squared - moments.own**2 / max(known, devices)
    ratios = np.array([scatter / known, moments.squares / freedom])
    steps = np.array([state["offset"] * moments.own / known, *np.log(np.clip(ratios, *_STRIDE))])
    relative = (noise / np.array([known, known, freedom])) ** 2
    noises = relative * (1 + _DIVIDING * relative) + 1 / devices
    noises *= [state["offset"] ** 2, *_LOG_SCATTER]
    doubts = state["doubts"] + _DRIFT / 2 ** state["age"]
    steps, doubts = blend(np.zeros(3), doubts, 0, steps, noises)
    moved = {
        "mean": np.clip(state["mean"] + steps[0], -_END, _END),
        "offset": np.clip(state["offset"] * np.exp(steps[1] / 2), _LEAST_OFFSET, _END),
    }
    least = max(_rounding_error(scale), _lopsided_error(state | moved), _LEAST_ERROR)
    error = np.clip(state["error"] * np.exp(steps[2]), least, _END**2)
    return moved | {"error": error, "doubts": doubts}


def _lopsided_error(state: State) -> float:
    """The part of the ratings' variance that must stay unexplained because they are lopsided.

    A deviation larger than the mean's distance from the end of the scale comes from a few
    ratings far from the rest. A normal model would overrate how well it can predict those.
    """
    effects = state["biases"] ** 2 + (state["loadings"] ** 2).sum(1)
    variance = state["error"] + state["offset"] ** 2 + np.average(effects, weights=state["support"])
    return float(_LOPSIDED * variance - _ROOM * (_END - abs(state["mean"])) ** 2)


def _rounding_error(scale: Scale) -> float:
    """The variance of rounding to the scale's step, in standard units.

    Where nearly all ratings are equal, the error would otherwise shrink to nothing, and the
    loadings would learn the few others by heart.
    """
    return (2 * _END * (scale.step or 0) / scale.span) ** 2 / 12
