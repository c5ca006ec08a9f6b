"""The recommender's side of `factors`.

A round's sums give a Newton step for each item's bias and loadings. Where the step lands is a
noisy measurement. These are averaged over the rounds (`measured`, with `noises` for their
variances) and the averages are shrunk toward a prior that is fitted to all items together. Column 0
of both arrays is the item's support: the weight of its raters, per device.
"""

import math

import numpy as np

from hushrec.data.profiles import Floats, Profiles
from hushrec.models.factors.evidence import Shrunk, blend, ratio, shrunk
from hushrec.models.factors.scalars import scalars
from hushrec.models.factors.support import BIAS_UNIT, features_of, popularities
from hushrec.models.factors.tastes import scale_of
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
_FEW_RATERS = 4  # with this many, half of an item's bias is their own errors
_WEAKEST_AXIS = 0.03  # a taste's variance; a Newton step along a weaker axis would be wild
_LEAST_UNUSED = 0.3  # the part of the ratings that fitting the items is taken to leave, at least

# Earlier rounds solved tastes with a worse model. Their measurements count as if they had this
# much more variance, as a part of the error's, which fades by the second factor in each round.
_STALE, _SETTLING = 0.01, 0.6
_GROWTH = 3  # loadings grow over the rounds, so a measurement counts as this power of its round

# Means that are read from the tail: a guess for where noise hides them, then their limits.
_PULL = 1, 0.3, 2
_FREEDOM = 0.9, 0.3, 1
_TASTE_VARIANCE = 1 / 3  # the guess along each axis
_MEAN_TASTE_DOUBT = 5  # it moves every bias, so it must stand this much further out of the noise
_MOST_TRUST = 2  # in likings for tags

_CLEAR = 3  # deviations of noise: only clear evidence overrules the operator's count of devices
_LEAST_SCATTER = 1e-3  # between people's supports, where everybody rates everything


def updated(figures: Figures, state: State, total: NoisySum, *, with_trial: bool) -> State:
    """The state with one more total in it."""
    copies = {name: state[name].copy() for name in ("measured", "noises", "usual", "tag_effects")}
    return _Round(figures, state | copies, total).absorbed(with_trial)


class _Round:
    """One total, read per unit of the devices' weight, and the state that it changes."""

    def __init__(self, figures: Figures, state: State, total: NoisySum) -> None:
        self.figures, self.state, self.total = figures, state, total
        weight_gain, gradient_gain, tail_gain = state["gains"]
        self.moments, self.taste, self.square = read_tail(
            total.tail / tail_gain, total.rows.shape[1] - 2
        )
        self.tail_noise = total.noise / tail_gain

        # A device scales its vector by a weight of its own, which is 0 if it has nothing to say.
        self.devices = min(max(self.moments.present, self.tail_noise, 1), total.cohort)

        support = total.rows[:, SUPPORT] / self.devices / weight_gain
        noise = (total.noise / self.devices / weight_gain) ** 2
        population = self._population(support[:, 0], noise)
        # These devices' mean strays from everybody's by this multiple of the sampling variance.
        self.absence = population / self.devices - 1
        self._measure(SUPPORT, support, noise + self.absence / population**2)
        state |= popularities(figures, state)
        self.support = state["support"]

        pull, freedom = (
            self._mean(self.moments.pull, *_PULL),
            self._mean(self.moments.freedom, *_FREEDOM),
        )
        # Each item's effective number of ratings, and how its gradient answers to its bias.
        self.ratings = state["popularity"][:, None] * (population * freedom)
        self.slope = self.support[:, None] * (self.devices * gradient_gain * pull * freedom)
        if figures.noise:
            self.slope *= state["emphasis"][:, None].astype(float) / np.sqrt(state["error"])

    def absorbed(self, with_trial: bool) -> State:
        kept = self._biases()
        used = kept.sum() + (self._loadings(kept).sum() if len(self.taste) else 0)
        # The residuals came from the last model, which had fitted `used` numbers to the ratings.
        unused = max(1 - self.state["used"] / self.ratings.sum(), _LEAST_UNUSED)
        scale, noise = scale_of(self.figures), self.tail_noise
        state = self.state | scalars(self.state, scale, self.moments, noise, self.devices, unused)
        if with_trial:
            # Chance counts as noise: each device says about 1.
            noise = math.hypot(noise, math.sqrt(self.devices))
            trust = ratio(self.moments.agreed, self.moments.claimed, noise, state["trust"])
            state["trust"] = np.clip(trust, 0, _MOST_TRUST)
        tail_gain = float(state["gains"][-1])
        state |= self.total.voices(state, self.moments.present * tail_gain, tail_gain)
        return state | {
            "used": np.array(used),
            "age": state["age"] + 1,
            "devices": np.array(self.devices),
        }

    def _mean(self, total: float, guess: float, low: float, high: float) -> Floats:
        return np.clip(ratio(total, self.moments.weight, self.tail_noise, guess), low, high)

    def _population(self, support: Floats, noise: float) -> float:
        """How many people the cohorts are drawn from: the operator's estimate, or fewer.

        Means over c and c' of P people differ by a variance of 1/c + 1/c' − 2/P, per rating.
        """
        state, cohort = self.state, self.devices
        most = cohort * max(self.figures.devices / self.total.cohort, 1)
        last, (last_cohort, last_noise) = state["last_support"], state["last_round"]
        state["last_support"], state["last_round"] = support, np.array([cohort, noise])
        if not last_cohort or min(last.sum(), support.sum()) <= 0:
            return most
        change = support - last * (support.sum() / last.sum())
        explained = (noise + last_noise) * (len(last) - _CLEAR * np.sqrt(2 * len(last)))
        ratings = (
            1 if self.figures.noise else max(support @ (1 - np.minimum(support, 1)), _LEAST_SCATTER)
        )
        inverse = (1 / cohort + 1 / last_cohort - (change @ change - explained) / ratings) / 2
        return max(1 / max(float(inverse), 1 / most), cohort)

    def _measure(self, columns: slice, fresh: Floats, noise: Floats | float) -> None:
        state = self.state
        measured, noises = state["measured"], state["noises"]
        stale = 0 if columns is SUPPORT else _STALE * state["error"] * _SETTLING ** state["age"]
        if columns is LOADINGS:
            stale = stale + noises[:, columns] * (_GROWTH / (state["age"] + 1))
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

    def _shrunk(self, values: Floats, variances: Floats, features: Floats, guess: float) -> Shrunk:
        state = self.state
        tags = state["feature_starts"], state["feature_tags"], state["feature_values"]
        matrix = Profiles(*tags, len(state["tags"])).matrix()
        guess *= float(state["error"])
        return shrunk(values, variances, features, guess, matrix, state["members"])

    def _biases(self) -> Floats:
        """Returns the weight that each bias kept of its measurement."""
        state = self.state
        measured, variances, _ = self._newton(
            BIAS, state["biases"][:, None], self.total.rows[:, BIAS], 1
        )
        # A taste that everybody shares belongs in the biases.
        mean_taste = ratio(self.taste, self.devices, _MEAN_TASTE_DOUBT * self.tail_noise, 0)
        measured += state["loadings"][:, : len(mean_taste)] @ mean_taste[:, None]
        features, unrated = features_of(state, state["biases"])
        prior = self._shrunk(measured, variances, features[:, :2], _BIAS_GUESS)
        level = np.average(prior.means[:, 0], weights=self.support)
        measured -= level
        state["biases"], kept = prior.means[:, 0] - level, prior.kept
        state["usual"][:1] = prior.coefficients @ unrated[:2] - level
        state["tag_effects"][:, :1] = prior.tag_effects
        return kept

    def _loadings(self, kept_of_biases: Floats) -> Floats:
        """Returns the weight that each loading kept of its measurement."""
        state, rank = self.state, len(self.taste)
        square = ratio(
            self.square,
            self.moments.pull,
            self.tail_noise * rank**0.5,
            _TASTE_VARIANCE * np.eye(rank),
        )
        # On the tastes' principal axes, each loading can be treated alone.
        strengths, axes = np.linalg.eigh(square)
        state["measured"][:, LOADINGS] @= axes
        state["noises"][:, LOADINGS] @= axes**2
        damping = _LEAST_DAMPING + (0 if self.figures.noise else _MORE_DAMPING / (1 + self.absence))
        curvatures = damping + (1 - damping) * np.maximum(strengths, _WEAKEST_AXIS)
        measured, variances, sampling = self._newton(
            LOADINGS, state["loadings"] @ axes, self.total.rows[:, LOADINGS] @ axes, curvatures
        )
        # The bias of an item with few raters is mostly their own errors, and predicts no loading.
        shared = self.ratings / (self.ratings + _FEW_RATERS)
        features, unrated = features_of(state, shared[:, 0] * state["biases"])
        state["loadings"], kept, coefficients, state["tag_effects"][:, 1:] = self._shrunk(
            measured, variances, features, _LOADING_GUESS
        )
        state["usual"][1:] = coefficients @ unrated
        # A person's own ratings echo in the loadings, directly and through the bias. These
        # variances keep the person's taste from fitting that echo.
        through_bias = (
            shared * kept_of_biases / self.ratings * (coefficients[:, 2] / BIAS_UNIT) ** 2
        )
        state["variances"] = _NARROWNESS * (kept * sampling + through_bias)
        return kept
