"""Who rates what, as the recommender of `factors` reads it from the weights that devices send."""

import numpy as np

from hushrec.data.profiles import Floats
from hushrec.models.factors.evidence import denoised
from hushrec.models.method import Figures, State

_NOBODY = 1e-3  # the raters that an unrated item is given, so that its support can divide
_OBSCURE = 0.02  # under this part of the usual support, all items are equally obscure
_LEAST_FAME_SPREAD = 0.3  # keeps chance from counting as fame where all items are about as popular
BIAS_UNIT = 0.5  # a usual bias in error deviations; dividing by it makes all features of one size


def popularities(figures: Figures, state: State) -> State:
    """Each item's support with the noise taken out, their sum, and the part of people rating it."""
    support = state["measured"][:, 0]
    if figures.noise:
        support = denoised(support, state["noises"][:, 0])
    support = np.maximum(support, 0) + _NOBODY / figures.devices
    length = np.maximum(support.sum(), 1)
    # With noise a person of n ratings weighs 1/√n, so `length` is the mean of √n.
    popularity = support * (length if figures.noise else 1)
    return {"support": support, "length": length, "popularity": popularity}


def features_of(state: State, biases: Floats) -> tuple[Floats, Floats]:
    """What each row's prior may depend on: 1, fame and the bias. Then those of an unrated item."""
    weights, support = state["support"], np.append(state["support"] / state["members"], 0)
    fame = np.log(support + _OBSCURE * np.average(support[:-1], weights=weights))
    fame -= np.average(fame[:-1], weights=weights)
    fame /= np.sqrt(np.average(fame[:-1] ** 2, weights=weights)) + _LEAST_FAME_SPREAD
    biases = np.append(biases, 0) / BIAS_UNIT / np.sqrt(state["error"])
    features = np.column_stack([np.ones(len(fame)), fame, biases])
    return features[:-1], features[-1]
