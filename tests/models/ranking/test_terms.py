from dataclasses import replace
from functools import cache

import msgspec
import numpy as np
import pytest
import ranking_manual as manual

from hushrec.data.catalogue import Catalogue
from hushrec.data.generated import shop_ratings
from hushrec.evaluation.trial import Trial
from hushrec.models.catalogue.untrained import Untrained
from hushrec.models.drivers import exact_figures, prepare
from hushrec.models.method import misfit
from hushrec.models.ranking.learner import Ranking
from hushrec.models.sums import NoisySum

SHOP = shop_ratings(1500, 1200)


@cache
def rounds(noise, cap):
    """The learner, the figures, and each step with the state that devices get for it."""
    figures = msgspec.structs.replace(exact_figures(SHOP), noise=noise, report_values=cap)
    learner, rng, seen = prepare(Ranking(), figures), np.random.default_rng(0), []
    state = learner.start(figures, SHOP.catalogue, rng, None)
    for number, step in enumerate(learner.steps(figures)):
        seen.append((number, step, {name: state[name] for name in learner.shapes(figures, number)}))
        vector = learner.terms(figures, number, state, SHOP.profiles).added(step)
        sigma = noise / step.share**0.5
        total = NoisySum.of(step, rng.normal(vector, sigma), len(SHOP.users), sigma)
        state = learner.update(figures, number, state, total)
    return learner, figures, seen


# Every item has a row; the head is a part of them; and the census is hashed as well.
plans = pytest.mark.parametrize(("noise", "cap"), [(0, None), (0.2, 4000), (0.2, 1000)])


@plans
def test_a_vector_is_bounded_and_the_same_in_any_batch(noise, cap):
    learner, figures, seen = rounds(noise, cap)
    for number, step, state in seen:
        assert misfit(state, learner.shapes(figures, number)) is None
        assert step.length <= figures.cap
        together, empty, *alone = (
            learner.terms(figures, number, state, SHOP.profiles.take(people)).added(step)
            for people in ([*range(5), -1, *range(5, 10)], [-1], *np.arange(10)[:, None])
        )
        np.testing.assert_allclose(together, sum(alone), atol=1e-5)
        assert 0.9 * bool(noise) < np.linalg.norm(alone, axis=1).max() < 1 + 1e-6
        assert not empty.any()


@plans
def test_a_device_needs_no_catalogue(noise, cap):
    learner, figures, seen = rounds(noise, cap)
    nothing = Untrained(Catalogue([]), SHOP.scale)
    trial = Trial(nothing, SHOP)
    for person in range(4):
        events = trial.history(SHOP.users[person])
        told = [replace(event, tags=SHOP.catalogue.tags_of(event.item)) for event in events]
        for number, step, state in seen:
            own, simulated = (
                learner.terms(figures, number, state, profile).added(step)
                for profile in (nothing.read(told[::-1]).profile, SHOP.profiles.take([person]))
            )
            np.testing.assert_allclose(own, simulated, atol=1e-5)


def test_only_the_last_round_has_the_held_out_events():
    learner, figures, seen = rounds(0, None)
    sent = [
        len(learner.terms(figures, number, state, SHOP.profiles).rows) for number, _, state in seen
    ]
    testers = (SHOP.profiles.counts >= 3).sum()
    assert sent == [len(SHOP), *[len(SHOP) - testers] * 5, len(SHOP)]


@plans
def test_vectors_follow_the_manual(noise, cap):
    learner, figures, seen = rounds(noise, cap)
    for person in range(6):
        own = SHOP.profiles.take([person])
        items = [SHOP.catalogue[item] for item in own.items]
        history = [
            (
                manual.key(item),
                [manual.key("\0" + tag) for tag in SHOP.catalogue.tags_of(item)],
                *rest,
            )
            for item, *rest in zip(items, own.values, own.times, strict=True)
        ]
        for number, step, state in seen:
            sent = learner.terms(figures, number, state, own).added(step)
            np.testing.assert_allclose(
                sent, manual.vector(figures, step, state, history), atol=2e-4
            )
