"""One suite for every secure sum."""

from functools import partial

import numpy as np
import pytest
from msgspec.structs import replace
from roles import World, dealt, with_random_vector

from hushrec.crypto.masks import derive, expand
from hushrec.errors import HushrecError
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.sums.registry import SUMS, sum_named

SUMMING = [name for name in SUMS if name != "paillier-quotients"]
HIDING = [name for name in SUMMING if name != "plain"]
THRESHOLD = [name for name in SUMS if name.startswith("threshold")]


def flat(total):
    return np.concatenate([total.rows.ravel(), total.tail])


def added_in_the_clear(world, devices):
    """Of an exact round, in which the gate draws nothing."""
    task = world.task()
    vectors = task.vectors(world.ratings.profiles.take(devices), np.zeros(len(devices)))
    return vectors.added(task.round) * task.round.grid


@pytest.mark.parametrize("model", ["factors", "ranking", "factors-em", "item-knn"])
@pytest.mark.parametrize("name", SUMMING)
def test_every_sum_gives_the_plain_integers_under_every_learner(name, model, totals):
    settings = {} if model == "item-knn" else {"rank": 2, "rounds": 2}
    world = World(name, devices=4, items=5, mu=None, model=model, settings=settings)
    while world.training.running:
        expected = added_in_the_clear(world, [0, 1, 3])
        world.fill([0, 1, 3])
        world.advance()
        assert expected.any()
        assert np.array_equal(flat(totals[-1]), expected)
    assert world.training.phase == "finished"


@pytest.mark.usefixtures("no_noise")
def test_under_noise_every_sum_gives_the_same_integers_for_the_same_draws(totals, monkeypatch):
    for name in SUMMING:
        draws = partial(np.random.default_rng(0).integers, 0, 256, dtype=np.uint8)
        monkeypatch.setattr("hushrec.protocol.clipping.rounding_draws", draws)
        world = World(name, devices=4, items=5)
        round = world.training.round
        world.fill()
        world.advance()
        assert (world.sum.name, round.bound) == (name, 2**10)
        assert np.array_equal(flat(totals[-1]), world.added(range(4)) * round.grid)
    assert flat(totals[0]).any()
    assert all(np.array_equal(flat(total), flat(totals[0])) for total in totals)


@pytest.mark.parametrize("name", SUMMING)
def test_the_noise_has_the_planned_variance(name, totals):
    world = World(name, devices=4, items=500)
    round = world.training.round
    world.fill()
    world.advance()
    noise = flat(totals[0]) - world.added(range(4)) * round.grid
    sigma = round.step.bound / np.sqrt(round.cost)
    # Two servers add sigma each. With 3 devices at least and 1 colluder, 4 add half its variance.
    assert totals[0].noise == pytest.approx(sigma * np.sqrt(2))
    assert noise.std() == pytest.approx(totals[0].noise, rel=5 / np.sqrt(2 * len(noise)))
    assert abs(noise.mean()) < 5 * totals[0].noise / np.sqrt(len(noise))


@pytest.mark.parametrize("name", HIDING)
def test_reports_are_fresh_and_of_one_length_whatever_was_rated(name):
    world = World(name)
    task = world.task()
    own = task.vectors(world.ratings.profiles.take([0, 0, -1]), np.ones(3))
    vectors = [bytes(r.vector) for r in task.reports(own, world.credentials[:1] * 3)]
    assert len(set(vectors)) == 3
    assert len({len(vector) for vector in vectors}) == 1
    assert len(vectors[0]) <= world.sum.vector_bytes(task.round)


@pytest.mark.parametrize("name", SUMMING)
@pytest.mark.usefixtures("no_noise")
def test_a_short_vector_is_refused_and_leaves_the_total(name, totals):
    world = World(name)
    round, report = world.training.round, world.report(3)
    assert world.send(3, replace(report, vector=report.vector[:-1])) == Cause.MALFORMED
    world.fill([0, 1, 2])
    world.advance()
    assert np.array_equal(flat(totals[0]), world.added([0, 1, 2]) * round.grid)


@pytest.mark.parametrize("name", [name for name in SUMMING if name != "proved"])
def test_a_sum_beyond_the_bound_is_discarded_and_its_step_repeated(name):
    world = World(name)
    round, report = world.task().round, world.report(0)
    if hasattr(world.sum, "encrypt"):
        huge = world.sum.encrypt(round, 0, np.full(round.step.length, round.limit))
        report = replace(report, vector=memoryview(huge))
    else:
        report = with_random_vector(report)
    assert world.send(0, report) is None
    world.fill([1, 2])
    world.advance()
    assert world.training.history[0].discarded
    assert (world.training.turn.number, world.training.turn.step) == (1, 0)


@pytest.mark.parametrize("name", THRESHOLD)
def test_a_round_finishes_with_holders_away_and_names_a_wrong_one(name):
    world = World(name)
    world.fill()

    def only_the_wrong_and_one(number, release):
        if number > 2:
            raise Refusal(Cause.UNAVAILABLE, "away")
        return world.ask(2, release)

    world.recommender.close(1000)
    world.recommender.pose()
    [(release, _, _)] = world.recommender.questions()
    assert not world.recommender.answered(release, 1, world.ask(2, release))
    assert "key holder 1 of group 0: its answer is wrong" in world.training.trouble
    world.advance(ask=only_the_wrong_and_one)
    assert world.training.closing
    assert world.recommender.questions()[0][1:] == ([3, 4], 1)
    world.advance()
    assert world.training.history[0].discarded is None


@pytest.mark.parametrize("name", THRESHOLD)
def test_groups_add_up_and_each_needs_its_minimum(name, totals):
    world = World(name, devices=6, groups=2, mu=None)
    expected = added_in_the_clear(world, range(6))
    world.fill(range(5))
    world.advance()
    assert (
        world.training.waiting(1000) == "a group of the round has 2 devices, needs 3; wait for more"
    )
    world.fill([5])
    world.advance()
    assert np.array_equal(flat(totals[0]), expected)


@pytest.mark.parametrize("name", HIDING)
def test_another_secret_key_is_refused(name):
    with pytest.raises(HushrecError):
        sum_named(name)([dealt(name).public]).secret_side(dealt(name, 1).secrets[0])


def test_seeds_that_differ_by_a_swap_give_unrelated_masks():
    first, second = b"aaaabbbb" + bytes(24), b"bbbbaaaa" + bytes(24)
    masks = [expand(seed, np.empty(4096, "<u4")) for seed in (first, second)]
    assert np.unpackbits((masks[0] ^ masks[1]).view(np.uint8)).mean() == pytest.approx(
        0.5, abs=0.01
    )


def test_derivation_is_hkdf():
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

    assert derive(b"k" * 32, b"context") == HKDFExpand(SHA256(), 32, b"context").derive(b"k" * 32)
