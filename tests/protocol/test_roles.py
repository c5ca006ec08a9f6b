import numpy as np
import pytest
from msgspec.structs import replace
from roles import MU, World, with_random_vector

from hushrec.protocol.helper import Helper
from hushrec.protocol.ledger import DAY, Budget, Ledger
from hushrec.protocol.messages import Release, Ticket
from hushrec.protocol.plan import Round, Turn
from hushrec.protocol.recommender import versions
from hushrec.protocol.recommender.rounds import Recommender, spending
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import MemoryStore


def release_of(world, devices, turn=None):
    tickets = [world.report(device).ticket for device in devices]
    return Release(world.plan.encoded, turn or Turn(0, 0), 0, tickets, b"")


def refused(helper, release):
    with pytest.raises(Refusal) as refusal:
        helper.release(release)
    return refusal.value.cause


def test_the_helper_repeats_its_answer_only_for_the_same_set():
    world = World()
    release = release_of(world, [0, 1, 2, 3])
    answer = world.helper.release(release)
    assert world.helper.release(replace(release, tickets=release.tickets[::-1])) == answer
    for other in (
        replace(release, tickets=release.tickets[:3]),
        replace(release, turn=Turn(0, 0, 50)),
    ):
        assert refused(world.helper, other) == Cause.ALREADY_RELEASED


def test_the_helper_refuses_small_cohorts_repeats_and_foreign_seals():
    world = World()
    assert refused(world.helper, release_of(world, [0, 1])) == Cause.COHORT_SIZE
    assert refused(world.helper, release_of(world, [0, 1, 1])) == Cause.REPEATED_REPORT
    quieter = replace(world.plan, mu=100.0).encoded
    assert (
        refused(world.helper, replace(release_of(world, [0, 1, 2]), plan=quieter)) == Cause.BAD_SEAL
    )
    stricter = Helper(MemoryStore(), world.sum, world.keys[0].secrets[0], min_cohort=5)
    assert refused(stricter, release_of(world, [0, 1, 2, 3])) == Cause.COHORT_SIZE


@pytest.mark.parametrize("asked", [Turn(0, 0), Turn(1, 0), Turn(0, 0, 99)])
def test_a_report_opens_only_in_its_own_turn(asked):
    world = World(items=200)
    round, reports = world.task().round, [world.report(device) for device in range(3)]
    total = bytes(world.sum.add(round, 0, [report.vector for report in reports]))
    release = Release(world.plan.encoded, asked, 0, [report.ticket for report in reports], b"")
    opened = world.sum.open(round, 0, total, b"", {1: world.helper.release(release)})
    assert (np.linalg.norm(opened) <= round.largest_norm(3)) == (asked == round.turn)


def test_a_retry_counts_once_and_an_altered_one_is_refused():
    world = World()
    report = world.report(0)
    assert [world.send(0, report), world.send(0, report)] == [None, None]
    assert world.send(0, world.report(0)) == Cause.ALTERED_RETRY
    assert world.send(0, with_random_vector(report)) == Cause.ALTERED_RETRY
    assert world.send(1, report) == Cause.REPEATED_REPORT
    assert world.training.cohorts == [1]


def test_a_bad_seal_is_refused_before_its_vector_is_added():
    world = World()
    report = world.report(0)
    assert world.send(0, replace(report, ticket=Ticket(bytes(16), bytes(80)))) == Cause.BAD_SEAL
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


def test_a_restart_after_closing_keeps_the_noise(totals):
    world = World()
    world.fill()
    world.recommender.close(0)
    world.recommender.pose()
    [(release, _, _)] = world.recommender.questions()
    world.recommender.answered(release, 1, world.ask(1, release))
    with world.recommender.store.snapshot() as records:
        saved = {name: records.read(name) for name in ("training", "state", "totals", "openings")}
    world.recommender.finish(0)
    with world.recommender.store.transaction() as records:
        for name, values in saved.items():
            records.write(name, values)
    Recommender(world.recommender.store, world.sum).finish(0)
    assert np.array_equal(totals[0].rows, totals[1].rows)


def test_after_a_spoiled_round_the_training_finishes_within_the_budget():
    world, ledger = World(), Ledger()
    while world.training.running:
        ledger.charge(world.task().round, Budget(), now=0)
        if world.training.turn.number == 1:
            assert world.send(5, with_random_vector(world.report(5))) is None
        world.fill(range(5))
        world.advance()
    assert world.training.phase == "finished"
    assert [past.turn.step for past in world.training.history] == [0, 1, 1, 2, 3]
    assert 0.98 * MU**2 < ledger.lifetime() <= MU**2


def test_a_training_whose_rounds_all_spoil_fails_and_publishes_nothing():
    world = World()
    while world.training.running:
        assert world.send(5, with_random_vector(world.report(5))) is None
        world.fill(range(3))
        world.advance()
    assert "too many rounds were discarded" in world.training.trouble
    with world.recommender.store.snapshot() as records:
        assert versions.current_model(records) is None


def test_a_helper_cannot_shift_a_value_past_the_recommenders_noise(totals, monkeypatch):
    """At the edge of a word, the sign must follow the noisy value and not the exact one."""
    monkeypatch.setattr(Round, "largest_norm", lambda *_: np.inf)
    world = World(items=200)
    world.fill()

    def to_the_edge(number, release):
        with world.recommender.store.snapshot() as records:
            total = np.frombuffer(records.read("totals")["0"], "<u4")
        return (total - np.uint32(2**31 - 1)).tobytes()

    world.advance(ask=to_the_edge)
    assert (totals[0].rows > 0).mean() == pytest.approx(0.5, abs=0.15)


def test_a_training_whose_devices_have_no_joins_left_ends_with_a_model():
    world = World(joins=1)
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
    assert spent.lifetime() == world.plan.rounds()[0].cost
    assert spent.wait_for(MU**2, Budget(), now=5) == 30 * DAY
    assert spent.wait_for(MU**2 / 2, Budget(), now=5) == 0


def test_old_answers_are_dropped_and_their_rounds_stay_released(monkeypatch):
    monkeypatch.setattr("hushrec.protocol.helper._KEPT_ANSWERS", 1)
    world = World()
    old, new = (release_of(world, [0, 1, 2], Turn(number, 0)) for number in range(2))
    world.helper.release(old)
    assert world.helper.release(new) == world.helper.release(new)
    assert refused(world.helper, old) == Cause.ALREADY_RELEASED
