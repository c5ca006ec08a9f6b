"""Between (ε, δ) and Gaussian differential privacy, in which rounds compose as μ² = Σ μ_round²."""

import math
from collections.abc import Callable
from functools import lru_cache

from hushrec.limits import check_setting

DEFAULT_EPSILON = 10.0
DEFAULT_DELTA = 1e-6


def delta_of(mu: float, epsilon: float) -> float:
    """δ = Φ(μ/2 − ε/μ) − e^ε Φ(−μ/2 − ε/μ), the exact curve of the Gaussian mechanism."""
    from scipy.special import log_ndtr

    first, second = log_ndtr(mu / 2 - epsilon / mu), log_ndtr(-mu / 2 - epsilon / mu)
    return math.exp(first) - math.exp(min(epsilon + second, 0))


@lru_cache(maxsize=64)
def mu_of(epsilon: float, delta: float = DEFAULT_DELTA) -> float:
    """The largest μ that is (ε, δ)-private."""
    check_setting("epsilon", epsilon, 0.01, 10_000)
    check_setting("delta", delta, 1e-15, 0.01)
    return _boundary(lambda mu: delta_of(mu, epsilon) <= delta, 1e3)


def epsilon_of(mu: float, delta: float = DEFAULT_DELTA) -> float:
    """The smallest ε for which μ is (ε, δ)-private, to six decimals."""
    if mu == 0:
        return 0.0
    return round(_boundary(lambda epsilon: delta_of(mu, epsilon) > delta, mu * (mu + 20)), 6)


def _boundary(holds: Callable[[float], bool], high: float) -> float:
    """The last value from 0 to `high` for which `holds` is true."""
    low = 0.0
    for _ in range(70):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low


def best_guess(epsilon: float, delta: float = DEFAULT_DELTA) -> float:
    """How often the best test tells two equally likely neighbouring inputs apart: Φ(μ/2)."""
    return (1 + math.erf(mu_of(epsilon, delta) / math.sqrt(8))) / 2


def best_guess_of_fact(epsilon: float, delta: float = DEFAULT_DELTA) -> float:
    """The same for any two histories of a person. Each is within μ of none, so it is Φ(μ)."""
    return (1 + math.erf(mu_of(epsilon, delta) / math.sqrt(2))) / 2
