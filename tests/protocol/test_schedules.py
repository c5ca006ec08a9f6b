"""Devices, recommender and helper under dropped, repeated, reordered and altered messages.

HUSHREC_SCHEDULES sets how many schedules are tried.
"""

import os
from collections import defaultdict
from contextlib import suppress
from unittest.mock import patch

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from msgspec.structs import replace
from roles import MU, World

from hushrec.protocol import helper
from hushrec.protocol.clipping import clip
from hushrec.protocol.device.reports import new_credential
from hushrec.protocol.helper import Helper
from hushrec.protocol.ledger import Budget, Ledger
from hushrec.protocol.messages import REPORT, Ticket
from hushrec.protocol.plan import ROUNDING
from hushrec.protocol.recommender import rounds as recommender
from hushrec.protocol.recommender.planning import draw_plan
from hushrec.protocol.recommender.rounds import Recommender
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import MemoryStore

DEVICES = 4
picks = st.integers(0, 1000)


class Schedules(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.world = World(
            devices=DEVICES, items=4, min_cohort=2, settings={"rank": 1, "rounds": 3}
        )
        self.helper_store = MemoryStore()
        self.restart()
        self.ledgers = [Ledger() for _ in range(DEVICES)]
        self.network, self.releases = [], []
        self.counted = defaultdict(dict)
        self.answers = {}
        self.noises = defaultdict(list)
        self.patches = [
            patch.object(recommender, "_updated", self.checked(recommender._updated)),
            *(
                patch.object(role, "rounded_gaussian", self.noted(role))
                for role in (recommender, helper)
            ),
        ]
        for each in self.patches:
            each.start()

    def teardown(self):
        for each in self.patches:
            each.stop()

    def noted(self, role):
        draw = role.rounded_gaussian

        def drawn(*arguments):
            noise = draw(*arguments)
            self.noises[self.world.plan.digest, self.world.training.turn.number].append(noise)
            return noise

        return drawn

    def checked(self, update):
        def updated(round, state, total):
            """The sum is the acknowledged reports, once each, and one noise from each server."""
            key = round.plan.digest, round.number
            assert len(self.noises[key]) == 2
            expected = sum(self.counted[key].values()) + sum(self.noises[key])
            assert np.array_equal(np.append(total.rows, total.tail), expected * round.grid)
            return update(round, state, total)

        return updated

    @rule(devices=st.sets(st.integers(0, DEVICES - 1), min_size=2), prompt=st.booleans())
    def devices_report(self, devices, prompt):
        if not self.world.recommender.open_round():
            return
        task, plan = self.world.task(), self.world.plan
        for device in sorted(devices):
            with suppress(Refusal):
                self.ledgers[device].charge(task.round, Budget(), now=0)
                profile = self.world.ratings.profiles.take([device])
                terms = plan.learner.terms(plan.figures, task.round.turn.step, task.state, profile)
                vector = next(clip(terms, task.round)).add_to(np.zeros(task.round.step.length, int))
                self.network.append((device, self.world.report(device, task), vector))
                if prompt:
                    self.deliver(len(self.network) - 1, helper_up=True)

    @precondition(lambda self: self.network)
    @rule(pick=picks, helper_up=st.booleans())
    def deliver(self, pick, helper_up):
        device, report, vector = self.network[pick % len(self.network)]
        check = self.world.helper.check if helper_up else self.unreachable
        twice = [(str(device), REPORT.encode(report))] * 2
        first, second = self.world.recommender.receive(twice, check)
        assert (first is None) == (second is None)
        if first is None:
            self.counted[report.plan, report.turn.number][device] = vector

    @precondition(lambda self: self.network)
    @rule(pick=picks, how=st.sampled_from(["cut", "seal", "plan", "step"]))
    def deliver_altered(self, pick, how):
        device, report, _ = self.network[pick % len(self.network)]
        altered = {
            "cut": REPORT.encode(report)[:-1],
            "seal": replace(report, ticket=Ticket(report.ticket.nonce, report.ticket.seal[::-1])),
            "plan": replace(report, plan=bytes(32)),
            "step": replace(report, turn=replace(report.turn, step=99)),
        }
        assert self.world.send(device, altered[how]) is not None

    @rule(fate=st.sampled_from(["answered", "answered", "request lost", "reply lost"]))
    def advance(self, fate):
        def ask(_, release):
            if fate != "request lost":
                answer = self.release(release)
            return answer if fate == "answered" else self.unreachable()

        self.world.advance(ask=ask)

    @precondition(lambda self: self.releases)
    @rule(pick=picks)
    def ask_again(self, pick):
        release = self.releases[pick % len(self.releases)]
        self.release(release)
        with suppress(Refusal):
            self.release(replace(release, tickets=release.tickets[1:]))

    @rule()
    def restart(self):
        world = self.world
        world.recommender = Recommender(world.recommender.store, world.sum)
        world.helper = Helper(self.helper_store, world.sum, world.keys[0].secrets[0], 2)

    @precondition(lambda self: not self.world.training.running)
    @rule()
    def train_again(self):
        world, catalogue = self.world, self.world.ratings.catalogue
        world.plan = draw_plan(
            replace(world.order, mu=MU / 2), catalogue, world.ratings.scale, world.sum
        )
        world.recommender.begin(world.plan, catalogue, world.order.pace, 0)
        world.credentials = [new_credential(world.plan, world.sum) for _ in range(DEVICES)]

    @invariant()
    def cohorts_are_the_acknowledged_reports(self):
        training = self.world.training
        cohorts = [past.cohort for past in training.history] + training.cohorts * training.running
        for number, cohort in enumerate(cohorts):
            assert cohort == len(self.counted[training.plan.digest, number])
        assert not any(past.discarded for past in training.history)

    @invariant()
    def no_ledger_is_overspent(self):
        assert all(ledger.lifetime() <= MU**2 * ROUNDING for ledger in self.ledgers)

    def release(self, release):
        answer = self.world.helper.release(release)
        assert self.answers.setdefault((release.plan, release.turn.number), answer) == answer
        self.releases.append(release)
        return answer

    def unreachable(self, *_):
        raise Refusal(Cause.UNAVAILABLE, "the network is down")


TestSchedules = Schedules.TestCase
TestSchedules.settings = settings(
    max_examples=int(os.environ.get("HUSHREC_SCHEDULES", "60")), stateful_step_count=40
)
