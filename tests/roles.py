"""The three roles around one small training, driven by hand."""

import json
import os
from collections import defaultdict
from functools import cache

import numpy as np
import pytest
from msgspec.structs import replace
from support import FIXTURES, STARS, planted_ratings

from hushrec.crypto import threshold_paillier
from hushrec.protocol.accounting import mu_of
from hushrec.protocol.clipping import Vector
from hushrec.protocol.deployment import Policy
from hushrec.protocol.device.events import EventLog, LogEntry
from hushrec.protocol.device.person import DeviceReporter, books
from hushrec.protocol.device.reports import Task, new_credential
from hushrec.protocol.helper import Helper
from hushrec.protocol.ledger import Moment
from hushrec.protocol.messages import REPORT, Check, Release, Report, Ticket
from hushrec.protocol.recommender.planning import Order, draw_plan
from hushrec.protocol.recommender.rounds import Recommender
from hushrec.protocol.recommender.training import Pace
from hushrec.protocol.refusals import Refusal
from hushrec.protocol.store import MemoryStore, MemoryVault
from hushrec.protocol.sums.base import DealtKey, Sharing
from hushrec.protocol.sums.registry import sum_named

MU = mu_of(10)
SEALED = ["masks", "proved"]


@cache
def dealt(name, group=0):
    if name != "threshold-paillier":
        return sum_named(name).deal(Sharing(2048, holders=4, needed=2), lambda: None)
    primes = json.loads((FIXTURES / "cryptosystems.json").read_text())["safe_primes"]
    key, holders = threshold_paillier.deal(4, 2, 2048, primes=[int(p, 16) for p in primes])
    return DealtKey(key.to_bytes(), [holder.to_secret_bytes() for holder in holders])


def order(devices=6, **changes):
    usual = Order(
        model="factors",
        settings={"rank": 2, "rounds": 4},
        mu=MU,
        devices=devices,
        min_cohort=3,
        max_cohort=devices,
        pace=Pace(devices, 100),
    )
    return replace(usual, **changes)


class World:
    """`helper` is the helper, or the first key holder. `vectors` has each device's latest."""

    def __init__(self, sum="masks", devices=6, items=8, groups=1, store=None, **changes):
        self.ratings = planted_ratings(devices, items)
        self.keys = [dealt(sum, group) for group in range(groups)]
        self.pinned = sum_named(sum)([key.public for key in self.keys])
        self.order, self.vectors = order(devices, **changes), {}
        self.store, self.vault = store or MemoryStore(), MemoryVault()
        self.helper_stores, self.helper_vault = defaultdict(MemoryStore), MemoryVault()
        self.restart()
        self.begin(self.order)

    def restart(self, **helper_options):
        """Every server loses its memory, and keeps its store and its vault."""
        options = {"min_cohort": 1, "vault": self.helper_vault} | helper_options
        self.helpers = {
            (group, n): Helper(self.helper_stores[group, n], self.pinned, secret, **options)
            for group, key in enumerate(self.keys)
            for n, secret in enumerate(key.secrets, 1)
        }
        self.helper = self.helpers[0, 1]
        helper = None if self.pinned.shared else self.helper
        self.recommender = Recommender(self.store, self.pinned, helper, self.vault)

    def begin(self, order):
        catalogue = self.ratings.catalogue
        draft = draw_plan(order, catalogue, self.ratings.scale, self.pinned)
        self.plan = self.recommender.begin(draft, catalogue, order.pace, 0, seed=0)
        self.sum = self.recommender.sum_of(self.plan)
        self.credentials = [
            replace(new_credential(self.plan, self.sum), group=device % self.plan.groups)
            for device in range(len(self.ratings.users))
        ]

    @property
    def training(self):
        return self.recommender.training()

    def task(self):
        return Task(*self.recommender.open_round(), self.sum, self.ratings.catalogue)

    def report(self, device, task=None):
        task = task or self.task()
        vectors = task.vectors(self.ratings.profiles.take([device]), np.array([np.inf]))
        self.vectors[device] = dense(next(iter(vectors)), task.round)
        return next(task.reports(vectors, [self.credentials[device]]))

    def report_of(self, device, start, round=None):
        """A report of these whole numbers, and then zeros, which has not passed the gate."""
        round, own, nonce = round or self.training.round, self.credentials[device], os.urandom(16)
        values = self.vectors[device] = np.pad(start, (0, round.step.length - len(start)))
        vector = Vector(np.zeros(0, int), np.zeros((0, 0), int), values)
        hidden = self.sum.hide(round, own.group, vector, own.secret, nonce)
        return Report(round.plan.digest, round.turn, own.group, Ticket(nonce, own.seal), hidden)

    def added(self, devices):
        """Their latest vectors' sum, in grid steps."""
        return np.sum([self.vectors[device] for device in devices], 0)

    def send(self, device, report):
        """The cause of the refusal, or None."""
        body = report if isinstance(report, bytes) else REPORT.encode(report)
        [refusal] = self.recommender.receive([(str(device), body)])
        return refusal and refusal.cause

    def fill(self, devices=None):
        for device in range(len(self.credentials)) if devices is None else devices:
            assert self.send(device, self.report(device)) is None

    def check_of(self, reports):
        """What the recommender asks the helper about reports of one round."""
        round, key = self.plan.round(reports[0].turn), self.recommender.verification_key(self.plan)
        tickets, findings = [each.ticket for each in reports], self.sum.examine(round, key, reports)
        return Check(self.plan.encoded, round.turn, tickets, findings)

    def release_of(self, reports):
        """With the helper's vouchers for those that it accepts."""
        check = self.check_of(reports)
        tickets = [
            replace(ticket, voucher=verdict.voucher)
            for ticket, verdict in zip(check.tickets, self.helper.check(check), strict=True)
        ]
        return Release(check.plan, check.turn, 0, len(tickets), tickets, b"")

    def ask(self, number, release):
        return self.helpers[release.group, number].release(release)

    def advance(self, now=None, ask=None):
        """By default, at the round's deadline."""
        now = self.training.since + 100 if now is None else now
        self.recommender.advance(lambda: now, ask=ask or self.ask)


class _Punctual:
    """A timer that never waits."""

    def seconds(self):
        return 0

    def wait_until(self, moment):
        pass

    def by(self, moment, work):
        return work()


def persons_report(task, ratings):
    """The report of a real device with these ratings, and what it was charged."""
    with (store := MemoryStore()).transaction() as records:
        EventLog(STARS).extend(records, [LogEntry(0, *rating) for rating in ratings.items()])
    kept = DeviceReporter(store, Policy(scale=STARS), _Punctual(), consents=True).report(
        task, Moment(0, 0)
    )
    with store.snapshot() as records:
        return REPORT.decode(kept.report), books(records).ledger.lifetime[0]


def dense(vector, round):
    return vector.add_to(np.zeros(round.step.length, np.int64))


def cause_of(call, *arguments, **keywords):
    with pytest.raises(Refusal) as refused:
        call(*arguments, **keywords)
    return refused.value.cause


def with_random_vector(report):
    noise = np.random.default_rng(0).bytes(len(report.vector))
    return replace(report, vector=memoryview(noise))
