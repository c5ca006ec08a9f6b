import numpy as np
import pytest
from scipy import stats

from hushrec.margins import Gain


def test_the_margin_of_a_mean_is_the_paired_t_interval():
    ours, theirs = np.random.default_rng(0).random((2, 50))
    gain, interval = Gain.in_mean(ours, theirs), stats.ttest_rel(ours, theirs).confidence_interval()
    assert (gain.value - gain.margin, gain.value + gain.margin) == pytest.approx(interval)
    assert Gain.in_mean(ours, theirs, comparisons=4).margin > gain.margin


def test_verdicts_need_a_margin_that_supports_them():
    figures = np.random.default_rng(0).random(1000)
    assert Gain.in_mean(figures + 0.01, figures).verdict == "gain"
    assert Gain.in_mean(figures, figures + 0.01).verdict == "loss"
    for tie in (figures, figures[::-1] + 1e-4, figures + (np.arange(1000) < 5)):
        assert Gain.in_mean(tie, figures).verdict == "no gain"
    assert Gain.in_mean([], []) == Gain.in_rmse([0], [0], [0]) == Gain(0, None)


def test_a_margin_in_rmse_allows_for_rows_of_one_person_being_alike():
    rng, people, covered = np.random.default_rng(0), np.repeat(np.arange(100), 20), 0
    for _ in range(400):
        ours, theirs = rng.normal(size=(2, 100))[:, people] + rng.normal(size=(2, 2000))
        gain = Gain.in_rmse(ours, theirs, people)
        covered += gain.verdict == "no gain"
    assert gain.value == pytest.approx(np.sqrt(np.mean(theirs**2)) - np.sqrt(np.mean(ours**2)))
    assert 0.92 < covered / 400 < 0.98
