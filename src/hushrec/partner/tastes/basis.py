"""A's item model, learned from noisy sums alone. It never leaves A.

Items that the same customers chose get like directions, by subspace iteration. One more step finds
the directions in which opinions differ.
"""

import math
from typing import Self

import msgspec
import numpy as np

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Floats, Profiles, blocks
from hushrec.partner.tastes.meter import (
    OPINION,
    STEPS,
    Meter,
    PrivacyCost,
    Reach,
    Steps,
    clipped,
    summed,
)
from hushrec.partner.tastes.opinions import centred, counted, levels_of, survey

MAX_RANK = 24

# Shares of μ². Choices cost nothing when a value changes, and opinions a quarter when it is added.
_SURVEY, _ITEM_COUNTS, _CUSTOMER_COUNTS = 0.01, 0.02, 0.01
_MEANS, _LEANINGS, _OPINIONS = 0.04, 0.02, 0.11
# A customer with few values needs most of the budget for the summary.
_CHOICES_IF_FEW, _CHOICES_IF_MANY, _MANY_VALUES = 0.3, 0.45, 20
# Many values fill a taste even if each counts for less, and then less noise hides one.
_LENGTH_IF_MANY = 0.55
_ITERATIONS, _GROWTH, _MEMORY = 5, 1.3, 0.4

_RANK_FACTOR, _OPINION_RANK = 0.65, 0.55
_WHITENING, _OPINION_WHITENING, _RARITY = 0.6, 0.4, 0.2
_GATE = 0.3
# The variance of scores between items, and within one.
_BETWEEN, _WITHIN = 0.2, 0.8
_NUMBERS_PER_BLOCK = 2_000_000


class Basis(msgspec.Struct, frozen=True):
    """The arrays by item end in a row for items that came later. Directions are at most 1 long.

    Summaries can be compared only if they share a basis, so it is kept once one is released.
    """

    items: tuple[str, ...]
    scores: np.ndarray
    """Of each level of values."""
    means: np.ndarray
    opinions: np.ndarray
    """No columns if the values tell only what was chosen."""
    choices: np.ndarray
    mu: float
    shares: PrivacyCost
    """What every value at A has paid for it, as shares of μ²."""

    @classmethod
    def fit(cls, profiles: Profiles, catalogue: Catalogue, mu: float, seed: int | None) -> Self:
        """`seed` fixes the first directions, and never the noise."""
        meter, items = Meter(mu), len(catalogue)
        scores, customers = survey(profiles, meter, _SURVEY)
        found = counted(profiles.items, items, meter, _ITEM_COUNTS)[:, 0] / STEPS
        values, counts = max(found.sum(), 1), np.maximum(found, 1)
        rank = max(1, min(round(_RANK_FACTOR * values**0.25), items // 2, MAX_RANK))
        density = min(values / customers / _MANY_VALUES, 1)
        start = np.random.default_rng(seed).standard_normal((items, rank))
        choices = _choices(profiles, counts, start, meter, density)
        means: Floats = np.zeros(items)
        opinions: Floats = np.zeros((items, 0))
        if scores.any():
            scored = scores[levels_of(profiles.values)]
            means = _means(profiles, scored, counts, meter)
            surprises = scored - means[profiles.items]
            opinions = _opinions(profiles, surprises, counts, means, choices, meter)
        means, opinions, choices = (
            np.concatenate([each, np.zeros_like(each[:1])]) for each in (means, opinions, choices)
        )
        return cls(catalogue.ids, scores, means, opinions, choices, mu, meter.spent)

    @property
    def cost(self) -> PrivacyCost:
        return self.shares * self.mu**2


def echoes(profiles: Profiles, weights: Floats, directions: Floats) -> Steps:
    """For each item, the sum over its values of weight × the taste in the customer's others.

    A taste is Σ weight × direction / √(number of values), clipped to a length of 1.
    """
    sums = np.zeros(directions.shape, np.int64)
    for people in blocks((profiles.counts + 1) * directions.shape[1], _NUMBERS_PER_BLOCK):
        batch = profiles.take(people)
        own = np.clip(weights[profiles.starts[people[0]] :][: len(batch.items)], -1, 1)
        others = (batch.matrix(own) @ directions)[batch.owners] - own[:, None] * directions[
            batch.items
        ]
        tastes = clipped(others / np.sqrt(batch.counts[batch.owners, None]))
        sums += summed(tastes * own[:, None], batch.items, len(directions))
    return sums


def echo_reach(directions: Floats, length: float, *, weighted: bool) -> Reach:
    """Of `echoes`, for directions up to `length` long. The manual derives it.

    A value moves its own term, and a little of each other one of its customer. Each of those may
    also move by a step of the grid.
    """
    # The bound falls from its peak, which lies below 10 others for a length of 1 or less.
    others = np.arange(1, 100)
    shrinking = np.sqrt(others / (others + 1))
    moved = (length * shrinking + np.sqrt(others) * (1 - shrinking)).max()
    grid = 2 * math.sqrt(directions.size) / STEPS
    return Reach(math.hypot(1, moved) + grid, 2 * math.hypot(1, length) + grid if weighted else 0)


def _noisy_echoes(
    profiles: Profiles,
    weights: Floats | None,
    directions: Floats,
    length: float,
    meter: Meter,
    share: float,
) -> tuple[Floats, float]:
    """With the variance of their noise."""
    reach = echo_reach(directions, length, weighted=weights is not None)
    weights = np.ones(len(profiles.items)) if weights is None else weights
    exact = echoes(profiles, weights, length * clipped(directions))
    return meter.noisy(exact, reach, share) / STEPS, meter.deviation(reach, share) ** 2


def _choices(
    profiles: Profiles, counts: Floats, start: Floats, meter: Meter, density: float
) -> Floats:
    """`density` runs from 0, for customers with few values, to 1."""
    share = _CHOICES_IF_FEW + density * (_CHOICES_IF_MANY - _CHOICES_IF_FEW)
    length = 1 - density * (1 - _LENGTH_IF_MANY)
    directions = _unit(start) * np.minimum(counts / 30, 1)[:, None]
    parts = _GROWTH ** np.arange(_ITERATIONS)
    sums, noise = np.zeros_like(start), 0.0
    for iteration, part in enumerate(parts / parts.sum()):
        fresh, variance = _noisy_echoes(profiles, None, directions, length, meter, share * part)
        fresh -= np.outer(counts, fresh.sum(0) / counts.sum())
        # Once the directions settle, the last sums are a second look at the same thing.
        kept = _MEMORY if iteration >= 2 else 0
        sums = kept * sums + (1 - kept) * fresh
        noise = kept**2 * noise + (1 - kept) ** 2 * variance
        sums, strengths = _principal(sums, (counts + 10) ** (-2 * _RARITY))
        # An item whose sums are no longer than noise would only blur the summaries.
        trust = np.clip((sums**2).mean(1) / noise - _GATE, 0, 1)
        directions = _unit(sums / strengths**_WHITENING) * trust[:, None]
    return directions


def _means(profiles: Profiles, scores: Floats, counts: Floats, meter: Meter) -> Floats:
    exact = summed(scores[:, None], profiles.items, len(counts))
    # Scores are clipped to ±1, which flattens their mean by about this much.
    steepness = 1.35
    means = steepness * meter.noisy(exact, OPINION, _MEANS)[:, 0] / STEPS / counts
    doubts = ((steepness * meter.deviation(OPINION, _MEANS)) ** 2 / counts + _WITHIN) / counts
    expected = _regressed(means[:, None], [np.log(counts + 5)], 1 / (doubts + _BETWEEN))[:, 0]
    return np.asarray(expected + (means - expected) * _BETWEEN / (doubts + _BETWEEN))


def _opinions(
    profiles: Profiles,
    surprises: Floats,
    counts: Floats,
    means: Floats,
    choices: Floats,
    meter: Meter,
) -> Floats:
    """Each item's noisy echo, shrunk toward what its choices, mean and popularity predict."""
    sizes = counted(profiles.owners, len(profiles), meter, _CUSTOMER_COUNTS)[:, 0] / STEPS
    opinions = centred(profiles, surprises, sizes, meter, _LEANINGS)[1]
    guess = _unit(np.column_stack([means - np.average(means, weights=counts), choices]))
    sums, noise = _noisy_echoes(profiles, opinions, guess, 1, meter, _OPINIONS)
    slopes, doubts = sums / counts[:, None], (noise / counts + 0.5 / guess.shape[1]) / counts
    weights = 1 / (doubts + np.quantile(doubts, 0.1))
    expected = _regressed(slopes, [choices, means, np.log(counts + 5)], weights)
    rest, weights = slopes - expected, weights**2 / (weights**2).sum()
    spreads, axes = np.linalg.eigh(rest.T * weights @ rest)
    spreads = np.maximum(spreads - weights @ doubts, 0)
    slopes = expected + (rest @ axes * (spreads / (spreads + doubts[:, None]))) @ axes.T
    principal, strengths = _principal(slopes - np.average(slopes, 0, counts), counts)
    rank = math.ceil(_OPINION_RANK * choices.shape[1])
    return _unit((principal / strengths**_OPINION_WHITENING)[:, :rank])


def _regressed(targets: Floats, sides: list[Floats], weights: Floats) -> Floats:
    design, roots = np.column_stack([np.ones(len(targets)), *sides]), np.sqrt(weights)[:, None]
    return np.asarray(design @ np.linalg.lstsq(design * roots, targets * roots)[0])


def _principal(rows: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The rows on their principal axes, and the strength of each; strongest first."""
    strengths, axes = np.linalg.eigh(rows.T * weights @ rows)
    return rows @ axes[:, ::-1], np.maximum(strengths[::-1], 1e-9 * strengths[-1] + 1e-30)


def _unit(rows: Floats) -> Floats:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30))
