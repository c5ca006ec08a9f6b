import os
from collections import Counter
from contextlib import suppress
from copy import deepcopy

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from msgspec.structs import replace
from roles import MU, World, cause_of
from scipy import stats
from support import STARS

from hushrec.crypto.noise import rounded_gaussian
from hushrec.data.scale import Scale
from hushrec.errors import FormatError, InputError
from hushrec.models.sums import Step
from hushrec.protocol.accounting import epsilon_of, mu_of
from hushrec.protocol.deployment import Policy
from hushrec.protocol.device.attendance import Attendance
from hushrec.protocol.device.reports import vet_plan
from hushrec.protocol.ledger import DAY, Budget, Ledger, Moment
from hushrec.protocol.plan import ROUNDING, Turn, read_plan
from hushrec.protocol.refusals import Cause, Refusal

BUDGET = Budget()
ONLY = np.zeros(1, int)
POLICY = Policy(scale=STARS, min_cohort=3)


def test_the_default_budget():
    assert mu_of(10, 1e-6) == pytest.approx(1.848, abs=5e-4)
    assert epsilon_of(MU) == 10


@pytest.mark.parametrize("epsilon", [0.5, 10])
def test_the_accounting_agrees_with_an_independent_library(epsilon):
    from prv_accountant import GaussianMechanism, PRVAccountant

    rounds = World(mu=mu_of(epsilon)).plan.rounds()
    mechanisms = [GaussianMechanism(round.sigma / round.bound) for round in rounds]
    once = [1] * len(rounds)
    accountant = PRVAccountant(mechanisms, 0.02, 1e-9, once)
    low, _, high = accountant.compute_epsilon(1e-6, once)
    assert low <= epsilon <= high < low + 0.1


def test_the_noise_is_normal():
    samples = rounded_gaussian(1e6, 100_000) / 1e6
    assert stats.kstest(samples, "norm").pvalue > 1e-9
    assert np.abs(samples).max() > 3.5


def on_day(day):
    return Moment(day * DAY, day * DAY)


def join(attendance, round, day=0):
    attendance.observe(BUDGET, on_day(day))
    attendance.enter(round, attendance.willing(round, BUDGET, ONLY), on_day(day))


def test_a_training_spends_the_budget_and_the_period_restores_it():
    ledger, plan = Ledger.of(), World().plan
    for round in plan.rounds():
        ledger.charge(ONLY, round.cost, on_day(0))
    assert ledger.recent(BUDGET, on_day(0)) == pytest.approx(MU**2)
    allowed = [ledger.allowances(BUDGET, on_day(day))[0] for day in (29, -99, 30)]
    assert allowed == pytest.approx([0, 0, MU**2])
    ledger.charge(ONLY, 0.5, on_day(30))
    assert ledger.lifetime == pytest.approx(MU**2 + 0.5)
    assert ledger.recent(BUDGET, on_day(30)) == pytest.approx(0.5)


def test_the_limit_for_life_ends_all_spending():
    ledger = Ledger.of()
    for day in range(0, 360, 30):
        ledger.charge(ONLY, ledger.allowances(BUDGET, on_day(day)), on_day(day))
    assert BUDGET.epsilon_of(ledger.lifetime[0]) == pytest.approx(20)
    assert Budget(epsilon=30).lifetime_epsilon == 30


def test_forgetting_keeps_the_total_for_one_more_period():
    ledger = Ledger.of()
    for day in 0, 10:
        ledger.charge(ONLY, 1.0, on_day(day))
    ledger.blur(BUDGET, on_day(20))
    assert [each.when for each in ledger.debits] == [on_day(20)]
    assert [ledger.recent(BUDGET, on_day(day))[0] for day in (49, 50)] == [2, 0]


def test_a_device_joins_a_second_training_once_the_first_has_expired():
    attendance, second = Attendance(), World().plan.rounds()[0]
    for round in World().plan.rounds():
        join(attendance, round)
    assert cause_of(join, attendance, second, 29) == Cause.OVER_BUDGET
    assert cause_of(join, deepcopy(attendance), second, -99) == Cause.OVER_BUDGET
    join(attendance, second, 30)


def test_a_round_is_joined_once_and_extra_rounds_cannot_overspend_a_plan():
    attendance, plan = Attendance(), World().plan
    join(attendance, plan.rounds()[0])
    assert cause_of(join, attendance, plan.rounds()[0]) == Cause.ALREADY_JOINED
    for round in plan.rounds()[1:]:
        join(attendance, round)
    assert cause_of(join, attendance, plan.round(Turn(5, 3))) == Cause.ALREADY_JOINED
    assert attendance.accounts[plan.digest].costs == pytest.approx(MU**2)


def test_a_device_seen_once_spends_its_whole_budget_in_that_round():
    attendance, plan = Attendance(), World(joins=1).plan
    join(attendance, plan.rounds()[2])
    assert BUDGET.epsilon_of(attendance.accounts[plan.digest].costs[0]) == 10
    assert cause_of(join, attendance, plan.rounds()[3]) == Cause.ALREADY_JOINED


class Greedy:
    """A device that spends all it may, and joins any training, by one true clock and one wrong."""

    budget = Budget(lifetime_epsilon=10_000)
    round = World(joins=1).plan.rounds()[0]

    def __init__(self, wrong):
        self.wrong, self.ledger, self.attendance = wrong, Ledger.of(), Attendance()
        self.spent, self.joined = Counter(), Counter()

    def sync(self, day, error):
        now = replace(on_day(day), **{self.wrong: (day + error) * DAY})
        self.ledger.observe(self.budget, now)
        self.attendance.observe(self.budget, now)
        [allowed] = self.ledger.allowances(self.budget, now)
        self.ledger.charge(ONLY, allowed, now)
        self.spent[day] += allowed
        round = replace(self.round.plan, nonce=os.urandom(16)).rounds()[0]
        with suppress(Refusal):
            self.attendance.enter(round, self.attendance.willing(round, self.budget, ONLY), now)
            self.joined[day] += round.cost


@pytest.mark.parametrize("wrong", ["own", "signed"])
@given(
    st.lists(st.tuples(st.integers(0, 20), st.integers(-40, 40) | st.integers(-9999, 9999))),
    st.sampled_from([0, 365, -365]),
)
@example([(0, 365), (1, 0), (1, 365), (1, -365), (1, 365)], 0)
@example([(0, 0), (1, 365)], 365)
def test_one_wrong_clock_never_raises_spending_and_costs_at_most_one_period(wrong, visits, last):
    device, day = Greedy(wrong), 0
    for later, error in visits:
        device.sync(day := day + later, error)
    device.sync(day, last)
    device.sync(day + 30, last)
    for used in device.spent, device.joined:
        for first in used:
            assert sum(used[each] for each in range(first, first + 30)) <= MU**2 * ROUNDING
        assert used[day + 30] == pytest.approx(MU**2)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"sum": "plain"}, Cause.NOT_ALLOWED),
        ({"keys": bytes(32)}, Cause.KEY_CHANGED),
        ({"colluders": 0}, Cause.KEY_CHANGED),
        ({"model": "item-knn"}, Cause.NOT_ALLOWED),
        ({"min_cohort": 2}, Cause.NOT_ALLOWED),
        ({"mu": None}, Cause.NOT_ALLOWED),
    ],
)
def test_a_device_cannot_be_talked_down(changes, cause):
    world = World()
    vet_plan(world.plan, POLICY, world.sum, consent=False)
    weaker = replace(world.plan, **changes)
    assert cause_of(vet_plan, weaker, POLICY, world.sum, consent=True) == cause


def test_exact_sums_need_both_the_deployment_and_the_owner():
    world, allowing = World(mu=None), replace(POLICY, allow_exact=True)
    assert cause_of(vet_plan, world.plan, allowing, world.sum, consent=False) == Cause.NEEDS_CONSENT
    vet_plan(world.plan, allowing, world.sum, consent=True)


def test_a_plan_must_keep_the_scale_and_fit_its_model():
    world = World()
    other = replace(POLICY, scale=Scale(0, 10))
    assert cause_of(vet_plan, world.plan, other, world.sum, consent=True) == Cause.NOT_ALLOWED
    stretched = replace(world.plan, steps=(Step(rows=9, width=9, share=1, precision=10),))
    with pytest.raises(FormatError, match="do not fit its model"):
        vet_plan(stretched, POLICY, world.sum, consent=True)


def test_exact_words_widen_with_the_bounds_and_a_sum_that_could_wrap_is_refused():
    plan = World().plan

    def with_step(max_cohort, mu=None, share=1.0, precision=14):
        step = Step(rows=1, width=1, share=share, precision=precision)
        return replace(plan, mu=mu, max_cohort=max_cohort, steps=(step,))

    assert with_step(100_000).rounds()[0].word.itemsize == 4
    assert with_step(200_000).rounds()[0].word.itemsize == 8
    with pytest.raises(InputError, match="wrap around"):
        read_plan(with_step(2_000_000, precision=50).encoded)
    with pytest.raises(InputError, match="wrap around"):
        read_plan(with_step(2_000_000, MU, 2e-9, precision=10).encoded)
    with pytest.raises(InputError, match=r"2\^24"):
        read_plan(with_step(10, MU / 100, 1e-8, precision=10).encoded)
    with pytest.raises(InputError, match="precision"):
        with_step(10, MU, precision=11)


def test_a_slightly_coarser_grid_keeps_32_bit_words():
    finest = max(step.precision for step in World(mu=None).plan.steps)
    plan = World(mu=None, max_cohort=2 ** (32 - finest)).plan
    assert {round.word.itemsize for round in plan.rounds()} == {4}
