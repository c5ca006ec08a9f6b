import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from msgspec.structs import replace
from roles import World

from hushrec.data.profiles import Profiles
from hushrec.errors import FormatError
from hushrec.models.sums import Step, Terms
from hushrec.protocol.clipping import clip
from hushrec.protocol.device.reports import Task
from hushrec.protocol.plan import Turn

ROUND = replace(World().plan, steps=(Step(rows=5, width=2, tail=2, share=1),)).rounds()[0]


def dense(vector):
    return vector.add_to(np.zeros(ROUND.step.length, np.int64))


def terms_of(values, rows=(0, 2, 4)):
    return Terms(np.array([0, 3]), np.array(rows), values[:6].reshape(3, 2), values[None, 6:])


@given(st.sampled_from([np.float32, np.float64]).flatmap(lambda kind: arrays(kind, 8)))
def test_no_vector_gets_past_the_bound(values):
    [vector] = clip(terms_of(values), ROUND)
    assert sum(int(value) ** 2 for value in dense(vector)) <= ROUND.bound**2
    if not np.isfinite(values).all():
        assert not dense(vector).any()


def test_short_vectors_are_only_cut_toward_zero():
    values = np.array([1.9, -1.9, 0.5, 3, 0, -7.01, 2, -0.99]) * ROUND.grid
    [vector] = clip(terms_of(values), ROUND)
    assert dense(vector).tolist() == [1, -1, 0, 0, 0, 3, 0, 0, 0, -7, 2, 0]


def test_a_long_vector_keeps_its_direction_and_spares_its_neighbour():
    values = np.array([[30.0, -40.0], [0.3, 0.4]])
    terms = Terms(np.array([0, 1, 2]), np.array([1, 1]), values, np.zeros((2, 2)))
    long, short = (dense(vector)[2:4] * ROUND.grid for vector in clip(terms, ROUND))
    assert long == pytest.approx([0.6, -0.8], abs=ROUND.grid)
    assert short == pytest.approx([0.3, 0.4], abs=ROUND.grid)


@pytest.mark.parametrize("rows", [(1, 1, 2), (2, 1, 0), (-1, 0, 1), (0, 1, 5)])
def test_repeated_or_stray_rows_are_refused(rows):
    with pytest.raises(ValueError, match="do not fit"):
        clip(terms_of(np.ones(8), rows), ROUND)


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
    values = data.draw(st.lists(st.floats(), max_size=8))
    profile = Profiles.from_entries([0] * len(values), range(len(values)), values, (1, 8))
    [report] = Task(round, state, world.sum).reports(profile, world.credentials[:1])
    sent = np.frombuffer(report.vector, "<i4").tolist()
    assert len(sent) == round.step.length
    assert sum(value**2 for value in sent) <= round.bound**2
    assert values or not any(sent)


def test_a_failure_that_depends_on_the_ratings_sends_zeros(monkeypatch):
    world = World("plain")
    task, learner = world.task(), type(world.plan.learner)
    terms, telling = learner.terms, world.ratings.of("u1")

    def fails_for_one(self, figures, step, state, profiles):
        if any(
            np.array_equal(profiles.take([p]).values, [*telling.values()])
            for p in range(len(profiles))
        ):
            raise ZeroDivisionError
        return terms(self, figures, step, state, profiles)

    monkeypatch.setattr(learner, "terms", fails_for_one)
    reports = task.reports(world.ratings.profiles.take([0, 1]), world.credentials[:2])
    assert [any(report.vector) for report in reports] == [True, False]


def test_a_malformed_state_is_refused_before_any_rating_is_read():
    world = World()
    round = world.plan.round(Turn(3, 3))
    shapes = world.plan.learner.shapes(world.plan.figures, 3)
    good, name = {name: np.ones(shape) for name, shape in shapes.items()}, next(iter(shapes))
    Task(round, good, world.sum)
    for bad in ({}, good | {name: good[name] * np.nan}, good | {name: np.ones((99, 2))}):
        with pytest.raises(FormatError, match="state is malformed"):
            Task(round, bad, world.sum)
