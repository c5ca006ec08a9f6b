"""The server of `factors`.

A round's sums give a Newton step for each item's bias and loadings. Where the step lands is a
noisy measurement. The server averages these over the rounds (`measured`, with `noises` for their
variances) and shrinks the averages toward a prior that it fits to all items together. Column 0
of both arrays is the item's support: the weight of its raters, per member of the cohort.
"""

import numpy as np

from hushrec.data.profiles import Floats
from hushrec.models.factors.evidence import blend, denoised, ratio, shrunk
from hushrec.models.factors.model import scale_of
from hushrec.models.factors.terms import read_tail
from hushrec.models.method import Figures, State
from hushrec.models.sums import NoisySum

SUPPORT, BIAS, LOADINGS = slice(0, 1), slice(1, 2), slice(2, None)

# First guesses of the prior variances, as parts of the error's variance.
_BIAS_GUESS, _LOADING_GUESS = 0.2, 0.03
# From Fisher scoring (0), which overshoots on rare items, to EM (1). Rounds with noise or
# dropouts need less, because they are averaged.
_LEAST_DAMPING, _MORE_DAMPING = 0.15, 0.35
# An item's raters differ less than people at large, so it is less certain than their number says.
_NARROWNESS = 1.4
_FEW_RATERS = 4
_WEIGHTS_PART = 0.02  # of a noisy vector's squared norm, after the first round


def census(figures: Figures, state: State) -> State:
    """Each item's support with the noise taken out, their sum, and the part of people rating it."""
    support = state["measured"][:, 0]
    if figures.noise:
        support = denoised(support, state["noises"][:, 0])
    support = np.maximum(support, 0) + 1e-3 / max(figures.devices, 1)
    length = np.maximum(support.sum(), 1)
    # With noise a person of n ratings weighs 1/√n, so `length` is the mean of √n.
    popularity = support * (length if figures.noise else 1)
    return {"support": support, "length": length, "popularity": popularity}


def features_of(support: Floats, biases: Floats, error: Floats) -> Floats:
    """What the priors of items may depend on: a constant, popularity and the bias."""
    fame = np.log(support + 0.02 * np.average(support, weights=support))
    fame -= np.average(fame, weights=support)
    fame /= np.sqrt(np.average(fame**2, weights=support)) + 0.3
    return np.column_stack([np.ones(len(fame)), fame, 2 * biases / np.sqrt(error)])


def updated(figures: Figures, state: State, total: NoisySum) -> State:
    """The state with one more total in it."""
    copies = {name: state[name].copy() for name in ("measured", "noises")}
    return _Round(figures, state | copies, total).absorbed()


class _Round:
    """One total, read per member of its cohort, and the state that it changes."""

    def __init__(self, figures: Figures, state: State, total: NoisySum) -> None:
        self.figures, self.state, self.total = figures, state, total
        weight_gain, gradient_gain, tail_gain = state["gains"]
        self.moments, self.taste, self.square = read_tail(
            total.tail / tail_gain, total.rows.shape[1] - 2
        )
        self.tail_noise = total.noise / tail_gain

        support = total.rows[:, SUPPORT] / total.cohort / weight_gain
        noise = (total.noise / total.cohort / weight_gain) ** 2
        population = self._population(support[:, 0], noise)
        # A cohort's mean strays from everybody's by this multiple of the sampling variance.
        self.absence = population / total.cohort - 1
        self._measure(SUPPORT, support, noise + self.absence / population**2)
        state |= census(figures, state)
        self.support = state["support"]

        weight = self.moments.weight
        pull = np.clip(ratio(self.moments.pull, weight, self.tail_noise, 1), 0.3, 2)
        freedom = np.clip(ratio(self.moments.freedom, weight, self.tail_noise, 0.9), 0.3, 1)
        # Each item's effective number of ratings, and how its gradient answers to its bias.
        self.ratings = state["popularity"][:, None] * (population * freedom)
        self.slope = self.support[:, None] * (total.cohort * gradient_gain * pull * freedom)
        if figures.noise:
            self.slope *= state["emphasis"][:, None] / np.sqrt(state["error"])

    def absorbed(self) -> State:
        kept = self._biases()
        used = kept.sum() + (self._loadings(kept).sum() if len(self.taste) else 0)
        # The residuals came from the last model, which had fitted `used` numbers to the ratings.
        self._scalars(max(1 - self.state["used"] / self.ratings.sum(), 0.3))
        return self.state | {"used": np.array(used), "age": self.state["age"] + 1}

    def _population(self, support: Floats, noise: float) -> float:
        """How many people the cohorts are drawn from: the operator's estimate, or fewer.

        Means over c and c' of P people differ by a variance of 1/c + 1/c' − 2/P, per rating.
        """
        state, cohort = self.state, self.total.cohort
        most = max(self.figures.devices, cohort)
        last, (last_cohort, last_noise) = state["last_support"], state["last_round"]
        state["last_support"], state["last_round"] = support, np.array([cohort, noise])
        if not last_cohort or min(last.sum(), support.sum()) <= 0:
            return most
        change = support - last * (support.sum() / last.sum())
        # Three deviations short of the noise's part: only clear evidence overrules the operator.
        explained = (noise + last_noise) * (len(last) - 3 * np.sqrt(2 * len(last)))
        ratings = 1 if self.figures.noise else max(support @ (1 - np.minimum(support, 1)), 1e-3)
        inverse = (1 / cohort + 1 / last_cohort - (change @ change - explained) / ratings) / 2
        return max(1 / max(float(inverse), 1 / most), cohort)

    def _measure(self, columns: slice, fresh: Floats, noise: Floats | float) -> None:
        state = self.state
        measured, noises = state["measured"], state["noises"]
        # Earlier rounds solved tastes with a worse model; that matters less as the model settles.
        stale = 0 if columns is SUPPORT else 0.01 * state["error"] * 0.6 ** state["age"]
        if columns is LOADINGS:  # they grow from round to round, so late measurements count more
            stale = stale + noises[:, columns] * (3 / (state["age"] + 1))
        measured[:, columns], noises[:, columns] = blend(
            measured[:, columns], noises[:, columns], stale, fresh, noise
        )

    def _newton(
        self, columns: slice, now: Floats, gradients: Floats, curvatures: Floats | float
    ) -> tuple[Floats, Floats, Floats]:
        """Measure these columns. Returns their averages (a view), whole and sampling variances."""
        mix = self.state["mix"][columns.start - 1] if self.figures.noise else 1
        slope = self.slope * mix * curvatures
        sampling = self.state["error"] / (self.ratings * curvatures)
        noise = (self.total.noise / slope) ** 2 + self.absence * sampling
        self._measure(columns, now + gradients / slope, noise)
        measured, noises = self.state["measured"][:, columns], self.state["noises"][:, columns]
        return measured, noises + sampling, sampling

    def _biases(self) -> Floats:
        """Returns the weight that each bias kept of its measurement."""
        state = self.state
        measured, variances, _ = self._newton(
            BIAS, state["biases"][:, None], self.total.rows[:, BIAS], 1
        )
        # A taste that everybody shares belongs in the biases.
        mean_taste = ratio(self.taste, self.moments.present, 5 * self.tail_noise, 0)
        measured += state["loadings"][:, : len(mean_taste)] @ mean_taste[:, None]
        features = features_of(self.support, state["biases"], state["error"])[:, :2]
        biases, kept, _ = shrunk(measured, variances, features, _BIAS_GUESS * float(state["error"]))
        level = np.average(biases[:, 0], weights=self.support)
        measured -= level
        state["biases"] = biases[:, 0] - level
        return kept

    def _loadings(self, kept_of_biases: Floats) -> Floats:
        """Returns the weight that each loading kept of its measurement."""
        state, rank = self.state, len(self.taste)
        square = ratio(
            self.square, self.moments.pull, self.tail_noise * rank**0.5, np.eye(rank) / 3
        )
        # On the tastes' principal axes, each loading can be treated alone.
        strengths, axes = np.linalg.eigh(square)
        state["measured"][:, LOADINGS] @= axes
        state["noises"][:, LOADINGS] @= axes**2
        damping = _LEAST_DAMPING + (0 if self.figures.noise else _MORE_DAMPING / (1 + self.absence))
        curvatures = damping + (1 - damping) * np.maximum(strengths, 0.03)
        measured, variances, sampling = self._newton(
            LOADINGS, state["loadings"] @ axes, self.total.rows[:, LOADINGS] @ axes, curvatures
        )
        # The bias of an item with few raters is mostly their own errors, and predicts no loading.
        shared = self.ratings / (self.ratings + _FEW_RATERS)
        features = features_of(self.support, shared[:, 0] * state["biases"], state["error"])
        state["loadings"], kept, coefficients = shrunk(
            measured, variances, features, _LOADING_GUESS * float(state["error"])
        )
        # A person's own ratings echo in the loadings, directly and through the bias. These
        # variances keep the person's taste from fitting that echo.
        through_bias = shared * kept_of_biases / self.ratings * (2 * coefficients[:, 2]) ** 2
        state["variances"] = _NARROWNESS * (kept * sampling + through_bias)
        return kept

    def _scalars(self, unused: float) -> None:
        """A Fisher step for the mean and for the logarithms of the two variances."""
        state, moments, noise = self.state, self.moments, self.tail_noise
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
        least = max(_rounding_error(self.figures), _lopsided_error(state))
        state["error"] = np.clip(state["error"] * np.exp(steps[2]), least, 4)


def _lopsided_error(state: State) -> float:
    """The part of the ratings' variance that must stay unexplained because they are lopsided.

    A deviation larger than the mean's distance from the end of the scale comes from a few
    ratings far from the rest. A normal model would overrate how well it can predict those.
    """
    effects = state["biases"] ** 2 + (state["loadings"] ** 2).sum(1)
    variance = state["error"] + state["offset"] ** 2 + np.average(effects, weights=state["support"])
    room = 2 - abs(state["mean"])
    return float(0.8 * variance - 0.5 * room**2)


def _rounding_error(figures: Figures) -> float:
    """The variance of rounding to the scale's step, in standard units.

    Where nearly all ratings are equal, the error would otherwise shrink to nothing, and the
    loadings would learn the few others by heart.
    """
    scale = scale_of(figures)
    return max((4 * (scale.step or 0) / scale.span) ** 2 / 12, 1e-3)


def seeded(state: State) -> State:
    """First loadings, to solve the first tastes with.

    People differ in how far they follow the consensus and in their liking for hits, so two
    factors can start from what is known already. The rest start at random.
    """
    support, error = state["support"], state["error"]
    loadings = state["seeds"] * np.sqrt(support / (support + np.median(support)))[:, None]
    known = features_of(support, state["biases"], error)[:, [2, 1]][:, : loadings.shape[1]]
    loadings[:, :2] = 0.7 * known + 0.3 * loadings[:, :2]
    return {"loadings": loadings * (0.17 * np.sqrt(error))}


def orders(state: State, noise: float, rounds: int, with_tastes: bool) -> State:
    """How devices should spend their norm in a round with about this `noise` per member."""
    support, loadings = state["support"], state["loadings"]
    unit = noise / np.sqrt(rounds)
    # Noise hides items with little support whatever is spent on them, and hits need little.
    emphasis = (support + 3 * unit) ** -0.5
    emphasis /= np.sqrt(np.average(emphasis**2, weights=support))
    # The more ratings fall on faint items, the less hope there is for loadings.
    faint = np.average(10 * unit / (support + 10 * unit), weights=support)
    bias = min(0.1 + 1.3 * float(faint), 0.9) if with_tastes else 1
    # The squared length of a taste, as a person with the usual profile would solve it.
    information = np.linalg.eigvalsh((loadings.T * state["popularity"]) @ loadings)
    strength = max(float(np.sum(information / (information + state["error"]))), 0.1)
    mix = np.sqrt([bias, *[(1 - bias) / strength] * loadings.shape[1]])
    # The tail's means should be good to about 0.02; its squared norm is about 15 before the gain.
    tail = np.clip(50 * noise, 0.03, 0.1)
    weights, gradients = np.sqrt(np.array([_WEIGHTS_PART, 1 - _WEIGHTS_PART]) * (1 - 15 * tail**2))
    return {"emphasis": emphasis, "mix": mix, "gains": np.array([weights, gradients, tail])}
