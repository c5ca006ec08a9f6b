"""The gate."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from msgspec.structs import replace
from roles import World, dense, persons_report

from hushrec.crypto import pine
from hushrec.data.profiles import Profiles
from hushrec.errors import FormatError
from hushrec.models.sums import Step, Terms
from hushrec.protocol import clipping
from hushrec.protocol.accounting import mu_of
from hushrec.protocol.device.reports import Task
from hushrec.protocol.plan import MAX_COHORT, NOISY_LIMIT, ROUNDING, Turn

PLAN = World().plan
NOISY, EXACT = (
    replace(PLAN, mu=mu, steps=(Step(rows=5, width=2, tail=2, share=1, precision=10),)).rounds()[0]
    for mu in (PLAN.mu, None)
)
any_values = st.sampled_from([np.float32, np.float64]).flatmap(
    lambda kind: arrays(kind, 8) | arrays(kind, 8, elements=st.floats(-1, 1, width=32))
)


def clip(terms, round=NOISY, events=1, allowance=np.inf):
    """Each device's whole vector, and its cost."""
    everyone = np.ones(len(terms), int)
    vectors = clipping.clip(terms, round, events * everyone, allowance * everyone)
    return np.array([dense(each, round) for each in vectors]), vectors.costs


def terms_of(values, rows=(0, 2, 4), devices=1):
    return Terms(
        3 * np.arange(devices + 1),
        np.tile(rows, devices),
        np.tile(values[:6].reshape(3, 2), (devices, 1)),
        np.tile(values[6:], (devices, 1)),
    )


def drawing(draws):
    return patch.object(clipping, "rounding_draws", draws)


def always(draw):
    return drawing(lambda count: np.full(count, draw, np.uint8))


@pytest.mark.parametrize("round", [NOISY, EXACT], ids=["noisy", "exact"])
@given(any_values, st.sampled_from([0, 128, 255]))
def test_no_vector_gets_past_the_bound(round, values, draw):
    with always(draw):
        [vector], _ = clip(terms_of(values), round)
    assert sum(int(value) ** 2 for value in vector) <= round.bound**2
    if not np.isfinite(values).all():
        assert not vector.any()


@given(any_values, st.floats(0, 1) | st.floats(0, 1e-4), st.sampled_from([0, 128, 255]))
def test_the_cost_is_the_integer_norm_over_the_variance_and_is_allowed(values, share, draw):
    with always(draw):
        [vector], [cost] = clip(terms_of(values), allowance=share * NOISY.cost)
    assert cost == pytest.approx(int(vector @ vector) / NOISY.sigma**2, rel=1e-12, abs=0)
    assert cost <= share * NOISY.cost * ROUNDING


@pytest.mark.parametrize("share", [1, 0.3, 0.01])
def test_a_long_vector_uses_nearly_all_that_is_allowed_however_it_is_rounded(share):
    values = np.array([3, 1, 4, 1, 5, 9, 2, 6.0])
    for draw in 0, 255:
        with always(draw):
            _, [cost] = clip(terms_of(values), allowance=share * NOISY.cost)
        assert 0.9 < cost / (share * NOISY.cost) <= 1


def test_a_rounding_that_comes_out_too_long_is_cut_and_not_lost():
    round = replace(PLAN, steps=(Step(rows=0, width=0, tail=9_000, share=1, precision=10),))
    terms = Terms(np.zeros(2, int), np.zeros(0, int), np.zeros((0, 0)), np.ones((1, 9_000)))
    with always(255):
        [vector], _ = clip(terms, round.rounds()[0])
    assert NOISY.bound**2 < 9_000 * 11**2
    assert set(vector) == {10}


def test_rounding_is_unbiased_and_zeros_stay_zero():
    steps = np.array([1.9, -1.9, 0.5, 3, 0, -7.01, 0.02, -0.99])
    with drawing(lambda count: np.repeat(np.arange(256, dtype=np.uint8), count // 256)):
        vectors, _ = clip(terms_of(steps * NOISY.grid, devices=256))
    sent = vectors[:, [0, 1, 4, 5, 8, 9, 10, 11]]
    assert sent.mean(0) == pytest.approx(steps, abs=1 / 256)
    assert (abs(sent - steps) < 1).all()
    assert not vectors[:, [2, 3, 6, 7, 8]].any()


def test_the_draws_are_uniform_and_fresh():
    first, second = (clipping.rounding_draws(256_000) for _ in range(2))
    assert abs(np.bincount(first, minlength=256) - 1_000).max() < 220
    assert (first == second).mean() < 0.01


def test_exact_short_vectors_are_only_cut_toward_zero():
    values = np.array([1.9, -1.9, 0.5, 3, 0, -7.01, 2, -0.99]) * EXACT.grid
    [vector], [cost] = clip(terms_of(values), EXACT)
    assert (vector.tolist(), cost) == ([1, -1, 0, 0, 0, 3, 0, 0, 0, -7, 2, 0], 0)


@pytest.mark.parametrize(("round", "steps"), [(EXACT, 1), (NOISY, 2.5)], ids=["exact", "noisy"])
def test_a_long_vector_keeps_its_direction_and_spares_its_neighbour(round, steps):
    values = np.array([[30.0, -40.0], [0.3, 0.4]])
    terms = Terms(np.array([0, 1, 2]), np.array([1, 1]), values, np.zeros((2, 2)))
    long, short = clip(terms, round)[0][:, 2:4] * round.grid
    assert long == pytest.approx([0.6, -0.8], abs=steps * round.grid)
    assert short == pytest.approx([0.3, 0.4], abs=round.grid)


@pytest.mark.parametrize("round", [NOISY, EXACT], ids=["noisy", "exact"])
@given(any_values)
def test_a_device_without_events_sends_zeros_whatever_the_learner_says(round, values):
    with always(255):
        vectors, costs = clip(terms_of(values), round, events=0)
    assert not vectors.any()
    assert not costs.any()


@pytest.mark.parametrize("allowance", [0.0, -1.0, np.nan])
def test_a_device_that_has_run_out_sends_zeros(allowance):
    with always(255):
        vectors, costs = clip(terms_of(np.ones(8)), allowance=allowance)
    assert not vectors.any()
    assert not costs.any()


@pytest.mark.parametrize("rows", [(1, 1, 2), (2, 1, 0), (-1, 0, 1), (0, 1, 5)])
def test_repeated_or_stray_rows_are_refused(rows):
    with pytest.raises(ValueError, match="do not fit"):
        clip(terms_of(np.ones(8), rows))


@pytest.mark.parametrize("epsilon", [0.1, 10])
@pytest.mark.parametrize("model", ["factors", "ranking"])
def test_two_million_devices_fit_the_field(model, epsilon):
    world = World("proved", model=model, max_cohort=MAX_COHORT, mu=mu_of(epsilon))
    assert NOISY_LIMIT == pine.MODULUS // 2
    for round in world.plan.rounds():
        assert MAX_COHORT * round.bound + 16 * round.sigma < round.limit <= NOISY_LIMIT
        assert (round.bound, round.word.itemsize) == (2**10, 4)
    round = world.training.round
    total = np.full(round.step.length, pine.MODULUS - round.bound, "<u4").tobytes()
    for _ in range(20):
        total = world.sum.add(round, 0, [total, total])
    assert set(pine.lift(np.frombuffer(total, "<u4"))) == {-(2**20) * round.bound}


def sent_by_a_person(task, ratings):
    """The vector under the plain sum, and what the person was charged."""
    report, paid = persons_report(task, ratings)
    return np.frombuffer(report.vector, "<i4").tolist(), paid


@pytest.mark.parametrize("model", ["factors", "ranking"])
@given(data=st.data())
def test_no_profile_or_crafted_state_gets_a_report_past_the_bound(model, data):
    world = World("plain", model=model)
    round = data.draw(st.sampled_from(world.plan.rounds()))
    finite = st.floats(allow_nan=False, allow_infinity=False)
    shapes = world.plan.learner.shapes(world.plan.figures, round.turn.step)
    state = {
        name: data.draw(arrays(float, shape, elements=finite)) for name, shape in shapes.items()
    }
    values, catalogue = data.draw(st.lists(st.floats(), max_size=8)), world.ratings.catalogue
    task = Task(round, state, world.sum, catalogue)
    profile = Profiles.from_entries([0] * len(values), range(len(values)), values, (1, 8))
    # A device's store would refuse these values.
    with patch("hushrec.protocol.device.person.profile_of", return_value=profile.of(catalogue)):
        sent, paid = sent_by_a_person(task, {"i0": 5})
    assert len(sent) == round.step.length
    assert (square := sum(value**2 for value in sent)) <= round.bound**2
    assert paid == pytest.approx(square / round.sigma**2)
    assert values or not any(sent)


def test_a_failure_that_depends_on_the_ratings_sends_zeros(monkeypatch):
    world = World("plain")
    task, learner = world.task(), type(world.plan.learner)
    terms, telling = learner.terms, world.ratings.of("u1")

    def fails_for_one(self, figures, step, state, profiles):
        if sorted(profiles.values) == sorted(telling.values()):
            raise ZeroDivisionError
        return terms(self, figures, step, state, profiles)

    monkeypatch.setattr(learner, "terms", fails_for_one)
    sent = [sent_by_a_person(task, world.ratings.of(user))[0] for user in ("u0", "u1")]
    assert list(map(any, sent)) == [True, False]


def test_a_malformed_state_is_refused_before_any_rating_is_read():
    world = World()
    round = world.plan.round(Turn(3, 3))
    shapes = world.plan.learner.shapes(world.plan.figures, 3)
    good, name = {name: np.ones(shape) for name, shape in shapes.items()}, next(iter(shapes))
    Task(round, good, world.sum)
    for bad in ({}, good | {name: good[name] * np.nan}, good | {name: np.ones((99, 2))}):
        with pytest.raises(FormatError, match="state is malformed"):
            Task(round, bad, world.sum)
