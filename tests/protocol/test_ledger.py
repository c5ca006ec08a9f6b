import numpy as np
import pytest
from msgspec.structs import replace
from roles import MU, World
from scipy import stats
from support import STARS

from hushrec.crypto.noise import rounded_gaussian
from hushrec.data.scale import Scale
from hushrec.errors import FormatError, InputError
from hushrec.models.sums import Step
from hushrec.protocol.accounting import epsilon_of, mu_of
from hushrec.protocol.deployment import Policy
from hushrec.protocol.device.reports import vet_plan
from hushrec.protocol.ledger import DAY, Budget, Ledger
from hushrec.protocol.plan import Turn, read_plan
from hushrec.protocol.refusals import Cause, Refusal

BUDGET = Budget()
POLICY = Policy(scale=STARS, min_cohort=3)


def cause_of(call, *arguments, **keywords):
    with pytest.raises(Refusal) as refused:
        call(*arguments, **keywords)
    return refused.value.cause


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


def test_a_training_spends_the_budget_and_the_period_restores_it():
    ledger, first, second = Ledger(), World().plan, World().plan
    for round in first.rounds():
        ledger.charge(round, BUDGET, now=0)
    assert ledger.recent(BUDGET, 0) == pytest.approx(MU**2)
    assert cause_of(ledger.charge, second.rounds()[0], BUDGET, 29 * DAY) == Cause.OVER_BUDGET
    assert cause_of(ledger.charge, second.rounds()[0], BUDGET, -99 * DAY) == Cause.OVER_BUDGET
    ledger.charge(second.rounds()[0], BUDGET, 30 * DAY)
    assert ledger.lifetime() == pytest.approx(MU**2 + second.rounds()[0].cost)
    assert ledger.recent(BUDGET, 30 * DAY) == pytest.approx(second.rounds()[0].cost)


def test_a_round_is_paid_once_and_extra_rounds_cannot_overspend_a_plan():
    ledger, plan = Ledger(), World().plan
    for round in plan.rounds():
        ledger.charge(round, BUDGET, 0)
    assert cause_of(ledger.charge, plan.rounds()[0], BUDGET, 0) == Cause.ALREADY_JOINED
    assert cause_of(ledger.charge, plan.round(Turn(5, 3)), BUDGET, 0) == Cause.ALREADY_JOINED
    assert ledger.lifetime() == pytest.approx(MU**2)


def test_a_device_seen_once_spends_its_whole_budget_in_that_round():
    ledger, plan = Ledger(), World(joins=1).plan
    ledger.charge(plan.rounds()[2], BUDGET, 0)
    assert BUDGET.epsilon_of(ledger.lifetime()) == 10
    assert cause_of(ledger.charge, plan.rounds()[3], BUDGET, 0) == Cause.ALREADY_JOINED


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
    stretched = replace(world.plan, steps=(Step(rows=9, width=9, share=1),))
    with pytest.raises(FormatError, match="do not fit its model"):
        vet_plan(stretched, POLICY, world.sum, consent=True)


def test_words_widen_with_the_bounds_and_a_sum_that_could_wrap_is_refused():
    plan = World().plan

    def with_step(max_cohort, **step):
        return replace(plan, max_cohort=max_cohort, steps=(Step(rows=1, width=1, **step),))

    assert with_step(100_000, share=1.0).rounds()[0].word.itemsize == 4
    assert with_step(200_000, share=1.0).rounds()[0].word.itemsize == 8
    with pytest.raises(InputError, match="overflow"):
        read_plan(replace(with_step(2_000_000, share=1.0, precision=50), mu=None).encoded)
    with pytest.raises(InputError, match=r"2\^24"):
        read_plan(with_step(10, share=1e-8).encoded)


def test_a_slightly_coarser_grid_keeps_32_bit_words():
    plan = World(max_cohort=200_000).plan
    assert {round.word.itemsize for round in plan.rounds()} == {4}
