"""One wrong clock never raises what is spent, and costs at most one period."""

import pytest
from deployed import EPSILON, POLICY
from in_process import Clock, Servers
from msgspec.structs import replace

from hushrec import Refusal
from hushrec.protocol.ledger import DAY, Budget, Moment
from hushrec.protocol.neighbours.queries import count_query, recent_queries
from hushrec.protocol.refusals import Cause
from hushrec.protocol.store import MemoryStore

YEAR, PERIOD = 365 * DAY, 30 * DAY
SHORTEST = {"rank": 1, "rounds": 2}


@pytest.fixture
def servers(tmp_path, monkeypatch):
    """Devices can afford one training in a period."""
    policy = replace(POLICY, budget=Budget(EPSILON, lifetime_epsilon=10_000))
    return Servers.made(tmp_path, monkeypatch, policy, sum="masks")


def begin_regardless(servers):
    """As a recommender would that does not care what devices have spent."""
    if servers.training() and servers.training().running:
        servers.operator.cancel()
    servers.scheduler._begin(servers.operator.request("factors", SHORTEST, epsilon=EPSILON).order)


def causes(synced):
    return {each.refusal and each.refusal.cause for each in synced}


@pytest.mark.parametrize("when", ["while it pays", "afterwards"])
@pytest.mark.parametrize("jump", [YEAR, -YEAR], ids=["ahead", "behind"])
@pytest.mark.parametrize("whose", ["device", "server"])
def test_a_jump_neither_spends_twice_nor_locks_out(servers, whose, jump, when):
    phones = Clock(servers.clock.now)
    devices, wrong = servers.devices(phones), phones if whose == "device" else servers.clock

    def assert_refused():
        begin_regardless(servers)
        assert causes(servers.play(devices[:1])) == {Cause.OVER_BUDGET}
        assert devices[0].budget().period_epsilon == pytest.approx(spent)

    wrong.now += jump * (when == "while it pays")
    begin_regardless(servers)
    servers.finish(devices)
    spent = devices[0].budget().period_epsilon
    wrong.now += jump * (when == "afterwards")
    assert_refused()
    devices[0].forget("i0")
    wrong.now -= jump
    assert_refused()
    for days, reports in (29, False), (1.01, True):
        phones.now += days * DAY
        servers.tick(days * DAY)
        assert devices[0].sync().reported == reports


def test_deadlines_and_schedules_outlive_a_jump_of_the_servers_clock(servers):
    devices = servers.devices(Clock(servers.clock.now))
    servers.tick(YEAR)
    servers.operator.train(servers.operator.request("factors", SHORTEST, per_period=2))
    servers.play(devices[:3])
    servers.tick(-YEAR)
    servers.tick(DAY - 60)
    assert servers.training().turn.number == 0
    servers.tick(YEAR)
    assert servers.training().turn.number == 1
    first = servers.finish(devices).plan
    servers.tick(-YEAR)
    servers.tick(PERIOD / 2 - 60)
    assert servers.training().plan == first
    servers.tick(120)
    assert servers.training().running
    servers.play(devices[:3])
    servers.tick(DAY + 1)
    assert [past.cohort for past in servers.training().history] == [3]


def test_a_quota_outlives_a_jump_and_a_shorter_period(servers):
    device, *_ = devices = servers.devices(Clock(servers.clock.now))
    servers.begin(exact=True)
    servers.finish(devices)

    def left():
        device.sync()
        before = device.budget().quota_left
        device.recommend(2)
        return before

    servers.clock.now = (servers.clock.now // YEAR + 1) * YEAR
    servers.operator.set_quota(2, days=365)
    assert [left(), left()] == [2, 0]
    servers.clock.now += 5 * YEAR
    assert left() == 2
    servers.clock.now -= 5 * YEAR
    assert left() == 0
    servers.operator.set_quota(2, days=1)
    assert [left(), left()] == [2, 0]
    servers.clock.now += DAY
    assert left() == 2


@pytest.mark.parametrize("jumped", [Moment(YEAR, 0), Moment(0, YEAR), Moment(-YEAR, 0)])
@pytest.mark.parametrize("counted_meanwhile", [False, True])
def test_a_jump_neither_lifts_nor_prolongs_the_limit_on_queries(jumped, counted_meanwhile):
    store = MemoryStore()

    def answers(now):
        recent_queries(store, "", now)
        try:
            with store.transaction() as records:
                count_query(records, "", 1, now)
        except Refusal:
            return False
        return True

    assert answers(jumped if counted_meanwhile else Moment(0, 0))
    assert not any(map(answers, [jumped, Moment(1, 1), Moment(DAY - 1, DAY - 1)]))
    assert answers(Moment(DAY + 1, DAY + 1))
