import math
import random
from types import SimpleNamespace

import gmpy2
import numpy as np
import pytest
from scipy import special, stats

from hushrec.crypto import noise
from hushrec.crypto.noise import LARGEST_SIGMAS, rounded_gaussian


@pytest.fixture(autouse=True)
def high_precision():
    with gmpy2.context(precision=400):
        yield


def tail(size, deviation=1):
    """P(|σZ| > size)."""
    return gmpy2.erfc(gmpy2.mpfr(size) / deviation / gmpy2.sqrt(2))


@pytest.fixture
def sample_at(monkeypatch):
    """The sample that a uniform number of 255 bits gives."""

    def sample(uniform, deviation, negative=False):
        first, further = divmod(uniform, 2**192)
        draws = iter([np.uint64(first | negative << 63).tobytes(), further.to_bytes(24)])
        monkeypatch.setattr(noise, "os", SimpleNamespace(urandom=lambda _: next(draws)))
        return rounded_gaussian(deviation, 1)[0]

    return sample


@pytest.mark.parametrize("deviation", [0.3, 4, 1234.5, 2**24, 2**36])
def test_every_boundary_lies_where_it_should_to_the_last_bit(sample_at, deviation):
    draw = random.Random(0)
    for _ in range(150):
        below = math.floor(draw.uniform(0, LARGEST_SIGMAS - 0.1) * deviation)
        boundary = int(tail(below + 0.5, deviation) * 2**255)
        assert sample_at(boundary + 1, deviation) == below
        assert sample_at(boundary - 1, deviation, negative=True) == -below - 1
        # Further off, floating point takes over.
        uniform = boundary - (boundary >> draw.randrange(1, 64))
        size = int(sample_at(uniform, deviation))
        assert tail(size - 0.5, deviation) * 2**255 > uniform
        if size < LARGEST_SIGMAS * deviation:
            assert tail(size + 0.5, deviation) * 2**255 <= uniform + 1


def test_the_extremes(sample_at):
    assert sample_at(0, 2**24) == LARGEST_SIGMAS * 2**24
    assert sample_at(2**255 - 1, 2**24) == 0


def test_scipys_inverse_is_well_within_the_error_allowed_for():
    for half_tail in 2 ** -np.random.default_rng(0).uniform(1, 256, 1000):
        z, error = gmpy2.mpfr(-special.ndtri(half_tail)), noise._FLOAT_ERROR / 32
        assert tail(z + error) < 2 * half_tail < tail(z - error)


def test_a_lifetime_of_samples_adds_under_a_hundredth_of_the_smallest_delta():
    values, reports, devices_adding_shares = 2**25, 2**20, 2**21
    boundaries = 2 * LARGEST_SIGMAS * 2**24 + 2
    distance = tail(LARGEST_SIGMAS) + boundaries * 2.0**-250
    added = (1 + math.exp(20)) * values * reports * devices_adding_shares * distance
    assert added < 3e-22 < 1e-15 / 100


def test_samples_follow_the_rounded_normal_distribution(monkeypatch):
    monkeypatch.setattr(noise, "os", SimpleNamespace(urandom=random.Random(0).randbytes))
    counts = np.bincount(rounded_gaussian(2, 200_000).clip(-7, 7) + 7)
    expected = np.diff(special.ndtr(np.r_[-np.inf, -6.5:7, np.inf] / 2)) * counts.sum()
    assert stats.chisquare(counts, expected).pvalue > 0.01
