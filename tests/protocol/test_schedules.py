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
from roles import MU, World, cause_of

from hushrec.protocol import helper
from hushrec.protocol.device.attendance import Attendance
from hushrec.protocol.ledger import Budget, Ledger, Moment
from hushrec.protocol.messages import REPORT, Ticket
from hushrec.protocol.plan import ROUNDING
from hushrec.protocol.recommender import opening
from hushrec.protocol.recommender import rounds as recommender
from hushrec.protocol.refusals import Cause, Refusal

DEVICES = 4
NOW = Moment(0, 0)
picks = st.integers(0, 1000)
fates = st.sampled_from(["answered", "answered", "request lost", "reply lost"])


class Schedules(RuleBasedStateMachine):
    sum = "masks"

    def __init__(self):
        super().__init__()
        settings = {"rank": 1, "rounds": 3}
        self.world = World(self.sum, DEVICES, 4, min_cohort=2, mu=MU / 2, settings=settings)
        self.ledger, self.attendance = Ledger.of(DEVICES), Attendance(DEVICES)
        self.network, self.releases = [], []
        self.counted, self.rejected = defaultdict(dict), defaultdict(set)
        self.answers = {}
        self.noises = defaultdict(list)
        self.patches = [
            patch.object(opening, "updated", self.checked(opening.updated)),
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
        task = self.world.task()
        for device in sorted(devices):
            with suppress(Refusal):
                own = self.attendance.willing(task.round, Budget(), np.array([device]))
                self.attendance.enter(task.round, own, NOW)
                report, vector = self.world.report(device, task), self.world.vectors[device]
                self.ledger.charge(own, vector @ vector / task.round.sigma**2, NOW)
                self.network.append((device, report, vector))
                if prompt:
                    self.deliver(len(self.network) - 1, "answered")

    @precondition(lambda self: self.network)
    @rule(pick=picks, fate=fates)
    def deliver(self, pick, fate):
        device, report, vector = self.network[pick % len(self.network)]
        twice, turn = [(str(device), REPORT.encode(report))] * 2, (report.plan, report.turn.number)
        with patch.object(self.world.helper, "check", self.carried(self.world.helper.check, fate)):
            first, second = self.world.recommender.receive(twice)
        assert (first is None) == (second is None)
        if first is None:
            assert vector is not None
            assert (device, report.turn.number) not in self.rejected[report.plan]
            self.counted[turn][device] = vector
        elif first.cause is Cause.BAD_PROOF:
            assert vector is None
            self.rejected[report.plan].add((device, report.turn.number))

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

    @rule(fate=fates)
    def advance(self, fate):
        self.world.advance(ask=self.carried(lambda _, release: self.release(release), fate))

    @precondition(lambda self: self.releases)
    @rule(pick=picks)
    def ask_again(self, pick):
        release = self.releases[pick % len(self.releases)]
        if self.world.training.running and release.plan == self.world.plan.encoded:
            self.release(release)
        else:
            assert cause_of(self.release, release) == Cause.NOT_FOUND
        fewer = replace(release, tickets=release.tickets[1:], cohort=release.cohort - 1)
        assert cause_of(self.release, fewer) in (Cause.ALREADY_RELEASED, Cause.NOT_FOUND)

    @rule()
    def restart(self):
        self.world.restart(min_cohort=2)

    @precondition(lambda self: not self.world.training.running)
    @rule()
    def train_again(self):
        self.world.begin(replace(self.world.order, mu=MU * 0.6))

    @invariant()
    def cohorts_are_the_acknowledged_reports(self):
        training = self.world.training
        cohorts = [past.cohort for past in training.history] + training.cohorts * training.running
        for number, cohort in enumerate(cohorts):
            assert cohort == len(self.counted[training.plan.digest, number])
        assert not any(past.discarded for past in training.history)

    @invariant()
    def each_failed_proof_is_counted_once(self):
        assert self.world.training.rejected == len(self.rejected[self.world.plan.digest])

    @invariant()
    def no_ledger_is_overspent(self):
        assert self.ledger.lifetime.max() <= MU**2 * ROUNDING

    def release(self, release):
        answer = self.world.helper.release(release)
        assert self.answers.setdefault((release.plan, release.turn.number), answer) == answer
        self.releases.append(release)
        return answer

    def carried(self, call, fate):
        def over_the_network(*arguments):
            reply = None if fate == "request lost" else call(*arguments)
            if fate != "answered":
                raise Refusal(Cause.UNAVAILABLE, "the network is down")
            return reply

        return over_the_network


class ProvedSchedules(Schedules):
    sum = "proved"

    @precondition(lambda self: self.world.training.phase == "open")
    @rule(device=st.integers(0, DEVICES - 1), over=st.sampled_from([1, 10**5]), fate=fates)
    def a_device_cheats(self, device, over, fate):
        report = self.world.report_of(device, [self.world.training.round.bound, over])
        self.network.append((device, report, None))
        self.deliver(len(self.network) - 1, fate)


TestSchedules, TestProvedSchedules = Schedules.TestCase, ProvedSchedules.TestCase
TestSchedules.settings = TestProvedSchedules.settings = settings(
    max_examples=int(os.environ.get("HUSHREC_SCHEDULES", "60")), stateful_step_count=40
)
