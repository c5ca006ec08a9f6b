from copy import deepcopy

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace
from roles import MU, SEALED, World, cause_of, with_random_vector

from hushrec.crypto import pine
from hushrec.errors import FormatError
from hushrec.protocol.device.attendance import Attendance
from hushrec.protocol.ledger import DAY, Budget, Moment
from hushrec.protocol.messages import Ticket
from hushrec.protocol.plan import Round, Turn, read_plan
from hushrec.protocol.recommender import versions
from hushrec.protocol.recommender.records import spending
from hushrec.protocol.recommender.trainings import TOTALS
from hushrec.protocol.refusals import Cause
from hushrec.protocol.sums.base import Closed

LOUD = 50 * MU
"""A budget under which six devices are heard."""
sealed = pytest.mark.parametrize("sum", SEALED)


def release_of(world, devices, turn=Turn(0, 0)):  # noqa: B008
    return world.release_of([world.report_of(d, [1], world.plan.round(turn)) for d in devices])


@sealed
def test_the_helper_repeats_its_answer_only_for_the_same_set(sum):
    world = World(sum)
    release = release_of(world, [0, 1, 2, 3])
    answer = world.helper.release(release)
    assert world.helper.release(replace(release, tickets=release.tickets[::-1])) == answer
    for other in (
        replace(release, tickets=release.tickets[:3], cohort=3),
        release_of(world, [0, 1, 2, 3], Turn(0, 0, 50)),
    ):
        assert cause_of(world.helper.release, other) == Cause.ALREADY_RELEASED


def test_a_plan_whose_step_another_decoder_could_read_differently_is_refused():
    kind, version, plan = msgspec.msgpack.decode(World().plan.encoded)
    plan["steps"][0]["shar??"] = 1e-6
    # JavaScript's MessagePack takes this overlong UTF-8 for "share", and so would pay far less.
    encoded = msgspec.msgpack.encode([kind, version, plan]).replace(b"shar??", b"shar\xc1\xa5")
    with pytest.raises(FormatError, match="malformed plan"):
        read_plan(encoded)


@sealed
def test_the_helper_refuses_small_cohorts_repeats_and_foreign_seals(sum):
    world = World(sum)
    release = world.helper.release
    assert cause_of(release, release_of(world, [0, 1])) == Cause.COHORT_SIZE
    assert cause_of(release, replace(release_of(world, [0, 1]), cohort=3)) == Cause.REPEATED_REPORT
    assert cause_of(release, release_of(world, [0, 1, 1])) == Cause.REPEATED_REPORT
    quieter = replace(release_of(world, [0, 1, 2]), plan=replace(world.plan, mu=100.0).encoded)
    assert cause_of(release, quieter) == (Cause.BAD_SEAL if sum == "masks" else Cause.BAD_PROOF)
    world.restart(min_cohort=5)
    assert cause_of(world.helper.release, release_of(world, [0, 1, 2, 3])) == Cause.COHORT_SIZE


@pytest.mark.parametrize("asked", [Turn(0, 0), Turn(1, 0), Turn(0, 0, 99)])
def test_a_masked_report_opens_only_in_its_own_turn(asked):
    world = World(items=200)
    round, reports = world.task().round, [world.report(device) for device in range(3)]
    total = bytes(world.sum.add(round, 0, [report.vector for report in reports]))
    answer = world.helper.release(replace(world.release_of(reports), turn=asked))
    opened = world.sum.open(round, Closed(0, total, b"", np.zeros(1, int)), {1: answer})
    assert (np.linalg.norm(opened) <= round.largest_norm(3)) == (asked == round.turn)


@sealed
def test_a_retry_counts_once_and_an_altered_one_is_refused(sum):
    world = World(sum)
    report = world.report(0)
    assert [world.send(0, report), world.send(0, report)] == [None, None]
    assert world.send(0, world.report(0)) == Cause.ALTERED_RETRY
    assert world.send(0, with_random_vector(report)) == Cause.ALTERED_RETRY
    assert world.send(1, report) == Cause.REPEATED_REPORT
    assert world.training.cohorts == [1]


@sealed
def test_a_bad_seal_is_refused_before_its_vector_is_added(sum):
    world = World(sum)
    report = world.report(0)
    assert world.send(0, replace(report, ticket=Ticket(bytes(16), bytes(80)))) == Cause.BAD_SEAL
    assert not world.helper._sides["training"][1]._opened
    world.fill()
    world.advance()
    assert world.training.history[0].discarded is None


def test_a_thin_round_waits_and_a_late_report_is_told():
    world = World()
    early, late = world.report(0), world.report(5)
    assert world.send(0, early) is None
    world.fill([1])
    world.advance()
    assert world.training.waiting(1000) == "round has 2 devices, needs 3; wait for more"
    world.fill([2])
    world.advance(now=99)
    assert world.training.turn.number == 0
    world.advance(now=100)
    assert world.training.turn.number == 1
    assert world.send(5, late) == Cause.ROUND_CLOSED
    assert world.send(0, early) is None
    assert world.training.cohorts == [0]


@sealed
def test_a_restart_after_closing_keeps_the_noise(sum, totals):
    world = World(sum)
    world.fill()
    world.recommender.close(0)
    world.recommender.pose()
    [(release, _, _)] = world.recommender.questions()
    world.recommender.answered(release, 1, world.ask(1, release))
    saved = deepcopy(world.store._shelves)
    world.recommender.finish(0)
    world.store._shelves = saved
    world.restart()
    world.recommender.finish(0)
    assert np.array_equal(totals[0].rows, totals[1].rows)


@pytest.mark.parametrize("sum", ["masks", "threshold-elgamal"])
def test_an_answer_that_comes_after_the_training_is_not_needed(sum):
    world = World(sum, items=2)
    world.fill()
    world.recommender.close(0)
    world.recommender.pose()
    [(release, _, _)] = world.recommender.questions()
    answer = world.ask(1, release)
    world.recommender.cancel(0)
    assert not world.recommender.answered(release, 1, answer)


def test_after_a_spoiled_round_the_training_finishes_within_the_budget():
    world, attendance, only = World(mu=LOUD), Attendance(), np.zeros(1, int)
    while world.training.running:
        round = world.training.round
        attendance.enter(round, attendance.willing(round, Budget(1e4, 0.01), only), Moment(0, 0))
        if round.number == 1:
            assert world.send(5, with_random_vector(world.report(5))) is None
        world.fill(range(5))
        world.advance()
    assert world.training.phase == "finished"
    assert [past.turn.step for past in world.training.history] == [0, 1, 1, 2, 3]
    assert 0.98 < attendance.accounts[world.plan.digest].costs[0] / world.plan.mu**2 <= 1


def test_a_training_whose_rounds_all_spoil_fails_and_publishes_nothing():
    world = World()
    while world.training.running:
        assert world.send(5, with_random_vector(world.report(5))) is None
        world.fill(range(3))
        world.advance()
    assert "too many rounds were discarded" in world.training.trouble
    with world.recommender.store.snapshot() as records:
        assert versions.current_model(records) is None


@sealed
def test_a_helper_cannot_shift_a_value_past_the_recommenders_noise(sum, totals, monkeypatch):
    """At the edge of a word, the sign must follow the noisy value and not the exact one."""
    monkeypatch.setattr(Round, "largest_norm", lambda *_: np.inf)
    world = World(sum, items=200)
    world.fill()

    def to_the_edge(number, release):
        with world.recommender.store.snapshot() as records:
            stored = world.recommender.locked(TOTALS, world.plan).read(records)
        total = np.frombuffer(stored[0], "<u4")
        if sum == "proved":
            return pine.residues(pine.MODULUS // 2 - total.astype(np.int64)).tobytes()
        return (total - np.uint32(2**31 - 1)).tobytes()

    world.advance(ask=to_the_edge)
    assert (totals[0].rows > 0).mean() == pytest.approx(0.5, abs=0.15)


def test_a_training_whose_devices_have_no_joins_left_ends_with_a_model():
    world = World(joins=1, mu=LOUD)
    for _ in range(3):
        world.fill()
        world.advance()
    world.advance()
    assert world.training.phase == "open"
    world.advance(now=1e6)
    with world.recommender.store.snapshot() as records:
        assert versions.current_model(records)


def test_a_cancelled_round_still_counts_as_spent():
    world = World()
    world.fill([0])
    world.recommender.cancel(now=5)
    with world.recommender.store.snapshot() as records:
        spent = spending(records)
    assert spent.lifetime[0] == world.plan.rounds()[0].cost
    assert spent.wait_for(MU**2, Budget(), Moment(5, 5)) == 30 * DAY
    assert spent.wait_for(MU**2 / 2, Budget(), Moment(5, 5)) == 0


def test_old_answers_are_dropped_and_their_rounds_stay_released(monkeypatch):
    monkeypatch.setattr("hushrec.protocol.helper._KEPT_ANSWERS", 1)
    world = World()
    old, new = (release_of(world, [0, 1, 2], Turn(number, 0)) for number in range(2))
    world.helper.release(old)
    assert world.helper.release(new) == world.helper.release(new)
    assert cause_of(world.helper.release, old) == Cause.ALREADY_RELEASED
