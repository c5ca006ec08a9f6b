"""The server of `factors`.

A round's sums give a Newton step for each item's bias and loadings. Where the step lands is a
noisy measurement. The server averages these over the rounds (`measured`, with `noises` for their
variances) and shrinks the averages toward a prior that it fits to all items together. Column 0
of both arrays is the item's support: the weight of its raters, per member of the cohort.
"""

from dataclasses import dataclass

import numpy as np

from hushrec.data.profiles import Floats
from hushrec.models.factors_evidence import blend, denoised, ratio, shrunk
from hushrec.models.factors_terms import Moments, read_tail
from hushrec.models.learner import Figures, State
from hushrec.models.sums import Total

SUPPORT, BIAS, LOADINGS = slice(0, 1), slice(1, 2), slice(2, None)

# First guesses of the prior variances, as parts of the error's variance.
_BIAS_GUESS, _LOADING_GUESS = 0.2, 0.03
_DAMPING = 0.5  # from Fisher scoring (0), which overshoots on rare items, to EM (1)
_FORGET=.15; _STALE=.01; _DECAY=.6; _NDAMP=0.15; _SEED=.2; _N0=3; _DOUBT=1; _GB=(.1,1.3); _G0=.02


def support_of(figures: Figures, state: State) -> Floats:
    """Each item's support: positive, and with the noise taken out as far as it can be."""
    support = state["measured"][:, 0]
    if figures.noise:
        support = denoised(support, state["noises"][:, 0])
    return np.asarray(np.maximum(support, 0) + 1e-3 / max(figures.devices, 1))


def features_of(support: Floats, biases: Floats, error: Floats) -> Floats:
    """What the priors of items may depend on: a constant, popularity and the bias."""
    fame = np.log(support + 0.02 * np.average(support, weights=support))
    fame -= np.average(fame, weights=support)
    fame /= np.sqrt(np.average(fame**2, weights=support)) + 0.1
    return np.column_stack([np.ones(len(fame)), fame, 2 * biases / np.sqrt(error)])


@dataclass
class Round:
    """One total, on its way into the state. Each step replaces arrays and changes none."""

    figures: Figures
    state: State
    total: Total

    def updated(self) -> State:
        state, total = self.state, self.total
        weight_gain, _, tail_gain = state["gains"]
        moments, taste, square = read_tail(total.tail / tail_gain, total.rows.shape[1] - 2)
        self.tail_noise = total.noise / tail_gain
        self.population = max(self.figures.devices, total.cohort)
        # A cohort's mean strays from everybody's by this multiple of the sampling variance.
        self.absence = self.population / total.cohort - 1

        noise = (total.noise / total.cohort / weight_gain) ** 2 + self.absence / self.population**2
        self._measure(SUPPORT, total.rows[:, SUPPORT] / total.cohort / weight_gain, noise)
        self.support = state["support"] = support_of(self.figures, state)
        state["length"] = np.maximum(self.support.sum(), 1)
        state["popularity"] = self.support * (state["length"] if self.figures.noise else 1)

        pull = np.clip(ratio(moments.pull, moments.weight, self.tail_noise, 1), 0.3, 2)
        freedom = np.clip(ratio(moments.freedom, moments.weight, self.tail_noise, 0.9), 0.3, 1)
        ratings = state["popularity"][:, None] * self.population * freedom
        self.sampling = state["error"] / ratings
        self.slope = self.support[:, None] * (total.cohort * state["gains"][1] * pull * freedom)
        if self.figures.noise:
            self.slope *= state["emphasis"][:, None] / np.sqrt(state["error"])

        kept = self._biases(ratio(taste, moments.present, self.tail_noise, 0))
        used = kept.sum()
        if len(taste):
            used += self._loadings(moments, square, kept).sum()
        self._scalars(moments, max(1 - state["used"] / ratings.sum(), 0.3))
        return state | {"used": np.array(used), "age": state["age"] + 1}

    def _measure(self, columns: slice, fresh: Floats, noise: Floats | float) -> None:
        state = self.state
        measured, noises = state["measured"].copy(), state["noises"].copy()
        # Earlier rounds solved tastes with a worse model; that matters less as the model settles.
        unsettled = _STALE * state["error"] * _DECAY ** state["age"]
        stale = 0 if columns is SUPPORT else unsettled + _FORGET * noises[:, columns]
        measured[:, columns], noises[:, columns] = blend(
            measured[:, columns], noises[:, columns], stale, fresh, noise
        )
        state["measured"], state["noises"] = measured, noises

    def _newton(
        self, columns: slice, now: Floats, gradients: Floats, curvatures: Floats | float
    ) -> tuple[Floats, Floats, Floats]:
        """Measure these columns. Returns their averages, whole variances and sampling variances."""
        mix = self.state["mix"][columns.start - 1] if self.figures.noise else 1
        slope, sampling = self.slope * mix * curvatures, self.sampling / curvatures
        noise = (self.total.noise / slope) ** 2 + self.absence * sampling
        self._measure(columns, now + gradients / slope, noise)
        measured, noises = self.state["measured"][:, columns], self.state["noises"][:, columns]
        return measured, noises + sampling, sampling

    def _biases(self, mean_taste: Floats) -> Floats:
        """Returns the weight that each bias kept of its measurement."""
        state = self.state
        measured, variances, _ = self._newton(
            BIAS, state["biases"][:, None], self.total.rows[:, BIAS], 1
        )
        # A taste that everybody shares belongs in the biases.
        measured += state["loadings"][:, : len(mean_taste)] @ mean_taste[:, None]
        features = features_of(self.support, state["biases"], state["error"])[:, :2]
        biases, kept, _ = shrunk(measured, variances, features, _BIAS_GUESS * float(state["error"]))
        level = np.average(biases[:, 0], weights=self.support)
        measured -= level
        state["biases"] = biases[:, 0] - level
        return kept

    def _loadings(self, moments: Moments, square: Floats, kept_of_biases: Floats) -> Floats:
        """Returns the weight that each loading kept of its measurement."""
        state, rank = self.state, len(square)
        square = ratio(square, moments.pull, self.tail_noise * rank**0.5, np.eye(rank) / 3)
        # On the tastes' principal axes, each loading can be treated alone.
        strengths, axes = np.linalg.eigh(square)
        state["strength"] = np.maximum(strengths, 0).sum()
        state["measured"][:, LOADINGS] @= axes
        state["noises"][:, LOADINGS] @= axes**2
        damping = _NDAMP if self.figures.noise else _DAMPING
        curvatures = damping + (1 - damping) * np.maximum(strengths, 0.03)
        measured, variances, sampling = self._newton(
            LOADINGS, state["loadings"] @ axes, self.total.rows[:, LOADINGS] @ axes, curvatures
        )
        features = features_of(self.support, state["biases"], state["error"])
        state["loadings"], kept, coefficients = shrunk(
            measured, variances, features, _LOADING_GUESS * float(state["error"])
        )
        # A person's own ratings echo in the loadings, directly and through the bias. These
        # variances keep the person's taste from fitting that echo.
        through_bias = 4 / state["error"] * kept_of_biases * self.sampling * coefficients[:, 2] ** 2
        state["variances"] = _DOUBT*(kept * sampling + through_bias)
        return kept

    def _scalars(self, moments: Moments, unused: float) -> None:
        """A Fisher step for the mean and for the logarithms of the two variances."""
        state, noise = self.state, self.tail_noise
        known = max(moments.known, noise, 1e-9)
        freedom = max(moments.freedom * unused, noise, 1e-9)
        scatter = moments.own_squared - moments.own**2 / max(known, moments.present, 1)
        ratios = np.array([scatter / known, moments.squares / freedom])
        steps = np.array([state["offset"] * moments.own / known, *np.log(np.clip(ratios, 0.1, 4))])
        relative = (noise / np.array([known, known, freedom])) ** 2
        # Dividing by a sum that is mostly noise is worse than its variance says.
        noises = relative * (1 + 30 * relative) + 1 / self.total.cohort
        noises *= [state["offset"] ** 2, 3, 2]
        doubts = state["doubts"] + 0.5 ** state["age"] * np.array([0.01, 0.1, 0.1])
        steps, state["doubts"] = blend(np.zeros(3), doubts, 0, steps, noises)
        state["mean"] = np.clip(state["mean"] + steps[0], -2, 2)
        state["offset"] = np.clip(state["offset"] * np.exp(steps[1] / 2), 0.01, 2)
        state["error"] = np.clip(state["error"] * np.exp(steps[2]), 1e-3, 4)


def seeded(state: State) -> State:
    """First loadings, to solve the first tastes with.

    People differ in how far they follow the consensus and in their liking for hits, so two
    factors can start from what is known already. The rest start at random.
    """
    support, error = state["support"], state["error"]
    loadings = state["seeds"] * np.sqrt(support / (support + np.median(support)))[:, None]
    known = features_of(support, state["biases"], error)[:, [2, 1]][:, : loadings.shape[1]]
    loadings[:, :2] = 0.7 * known + 0.3 * loadings[:, :2]
    return {"loadings": loadings * (_SEED * np.sqrt(error))}


def orders(figures: Figures, state: State, cohort: int, noise: float, with_tastes: bool) -> State:
    """How devices should spend their norm in the next noisy round; see `device_shapes`."""
    support, rank = state["support"], state["loadings"].shape[1]
    unit = figures.noise / max(figures.devices, 1)
    # Noise hides items with little support whatever is spent on them, and hits need little.
    emphasis = (support + _N0 * unit) ** -0.5
    emphasis /= np.sqrt(np.average(emphasis**2, weights=support))
    # The more ratings fall on faint items, the less hope there is for loadings.
    faint = np.average(10 * unit / (support + 10 * unit), weights=support)
    bias = min(_GB[0] + _GB[1] * faint, 0.9) if with_tastes else 1
    mix = np.sqrt([bias, *[(1 - bias) / max(state["strength"], 0.1)] * rank])
    tail = np.clip(50 * noise / cohort, 0.03, 0.1)
    weights, gradients = np.sqrt(np.array([_G0, 1-_G0]) * (1 - 15 * tail**2))
    return {"emphasis": emphasis, "mix": mix, "gains": np.array([weights, gradients, tail])}
