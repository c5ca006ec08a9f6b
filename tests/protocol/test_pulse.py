"""The pulse against its plaintext twin, and a year's spending against another accountant."""

from itertools import pairwise

import numpy as np
import pytest
from msgspec.structs import replace
from roles import MU, World, cause_of
from support import STARS

import hushrec
from hushrec.errors import InputError
from hushrec.models.pulse.learner import Pulse
from hushrec.models.pulse.tally import TALLY_LENGTH, Lists, Slot
from hushrec.protocol.deployment import Policy
from hushrec.protocol.device.pacing import FIRST_PULSE_SHARE, Histories, Marks, said
from hushrec.protocol.device.reports import Task, vet_plan
from hushrec.protocol.ledger import DAY, Budget, Ledger, Moment
from hushrec.protocol.refusals import Cause
from hushrec.protocol.sums.registry import SUMS

PULSE = {"model": "pulse", "settings": {"models": True}, "track": "pulse", "pacing": "live"}
ONLY = np.zeros(1, int)


@pytest.mark.usefixtures("no_noise")
@pytest.mark.parametrize("name", [name for name in SUMS if name != "paillier-quotients"])
def test_on_every_sum_the_pulse_equals_its_plaintext_twin(name, totals, monkeypatch):
    monkeypatch.setattr("hushrec.models.pulse.learner._FEWEST_BUCKETS", 300)
    world = World(name, devices=3, items=20, **PULSE)
    everything = world.ratings.profiles
    is_fresh = np.arange(len(everything.items)) % 3 == 0
    before, fresh = everything.keep(~is_fresh), everything.keep(is_fresh)
    learners = hushrec.Ranking(rank=2), hushrec.Factors(rank=1)
    lists = Lists(*(each.fit(world.ratings, seed=0) for each in learners))
    round, state = world.recommender.open_round("pulse")
    task = Task(round, state, world.sum, lists=lists)
    vectors = task.vectors(fresh, np.full(3, np.inf), before)
    for device, report in enumerate(task.reports(vectors, world.credentials)):
        assert world.send(device, report) is None
    world.recommender.advance(lambda: 0, "pulse", world.ask)

    learner, [total] = round.plan.learner, totals
    terms = learner.terms(round.plan.figures, 0, state, fresh)
    twin = learner.tallied(terms, lists.tallies(before, fresh)).added(round.step)
    opened = np.concatenate([total.rows.ravel(), total.tail])
    assert np.array_equal(opened, vectors.added(round) * round.grid)
    assert opened == pytest.approx(twin, abs=3 * round.grid)
    assert total.tail[[Slot.MODEL, Slot.LEAD]].all()


@pytest.mark.parametrize("settings", [{}, {"models": True}, {"counts": False}])
def test_no_tally_is_so_long_that_the_gate_would_lower_its_weight(settings):
    world = World(**PULSE | {"settings": settings})
    pulse, own = world.plan.learner, world.ratings.profiles
    tallies = np.ones((len(own), TALLY_LENGTH))
    tallies[:, Slot.LEAD] = np.linspace(-1, 1, len(own))
    terms = pulse.tallied(pulse.terms(world.plan.figures, 0, {"unused": 0}, own), tallies)
    squares = [(terms.values[a:b] ** 2).sum() for a, b in pairwise(terms.starts)]
    assert 0.95 < (squares + (terms.tail**2).sum(1)).max() <= 1 + 1e-9


def test_a_year_of_saying_all_that_pacing_allows_agrees_with_an_independent_accountant():
    from prv_accountant import GaussianMechanism, PRVAccountant

    pulse = World(mu=MU * (FIRST_PULSE_SHARE / 2) ** 0.5, **PULSE)
    tasks = [Task(*pulse.recommender.open_round("pulse"), pulse.sum)]
    training = World(mu=MU / 2**0.5, pacing="live").task()
    own, budget, ledger, marks = (
        pulse.ratings.profiles.take(ONLY),
        Budget(),
        Ledger.of(),
        Marks.of(),
    )
    days, mus = [], []
    for day in range(365):
        now = Moment(day * DAY, day * DAY)
        ledger.observe(budget, now)
        for task in tasks + [training] * (day % 7 == 0):
            vectors = said(task, Histories(ONLY, np.ones(1), own, own), ledger, marks, budget, now)
            ledger.charge(ONLY, vectors.costs, now, task is not training)
            marks.advance(task.round, ONLY, np.ones(1, int), vectors.costs)
            # From the whole numbers that would be sent, and one server's noise.
            mus.append(np.linalg.norm(vectors.added(task.round)) / task.round.server_sigma)
            days.append(day)

    def epsilon(chosen):
        """Each μ is rounded to one of a few, for speed."""
        steps, times = np.unique(np.round(np.log(chosen[chosen > 0]) / 0.2), return_counts=True)
        mechanisms = [GaussianMechanism(np.exp(-0.2 * step)) for step in steps]
        return PRVAccountant(mechanisms, 0.5, 1e-8, [*times]).compute_epsilon(1e-6, [*times])[1]

    mus, days = np.array(mus), np.array(days)
    assert epsilon(mus) == pytest.approx(budget.epsilon_of(ledger.lifetime[0]), rel=0.03)
    assert 15 < budget.epsilon_of(ledger.lifetime[0]) <= 20
    assert 5 < epsilon(mus[days < 30]) <= 10
    assert mus[-1] > 0, "a device fades, and does not stop"


def test_the_pulse_is_no_model_to_train():
    world = World(**PULSE)
    policy, as_training = Policy(scale=STARS, min_cohort=3), replace(world.plan, track="training")
    vet_plan(world.plan, policy, world.sum, consent=False)
    assert cause_of(vet_plan, as_training, policy, world.sum, consent=False) == Cause.NOT_ALLOWED
    with pytest.raises(InputError, match="train --live"):
        hushrec.simulate(Pulse(), world.ratings)
