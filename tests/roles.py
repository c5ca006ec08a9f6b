"""The three roles around one small training, driven by hand."""

import json
from functools import cache

import numpy as np
from msgspec.structs import replace
from support import FIXTURES, planted_ratings

from hushrec.crypto import threshold_paillier
from hushrec.protocol.accounting import mu_of
from hushrec.protocol.device.reports import Task, new_credential
from hushrec.protocol.helper import Helper
from hushrec.protocol.messages import REPORT
from hushrec.protocol.recommender.planning import Order, draw_plan
from hushrec.protocol.recommender.rounds import Recommender
from hushrec.protocol.recommender.training import Pace
from hushrec.protocol.store import MemoryStore
from hushrec.protocol.sums.base import DealtKey, Sharing
from hushrec.protocol.sums.registry import sum_named

MU = mu_of(10)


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
    def __init__(self, sum="masks", devices=6, items=8, groups=1, store=None, **changes):
        self.ratings = planted_ratings(devices, items)
        self.keys = [dealt(sum, group) for group in range(groups)]
        self.sum = sum_named(sum)([key.public for key in self.keys])
        self.order = order(devices, **changes)
        self.plan = draw_plan(self.order, self.ratings.catalogue, self.ratings.scale, self.sum)
        self.recommender = Recommender(store or MemoryStore(), self.sum)
        self.recommender.begin(self.plan, self.ratings.catalogue, self.order.pace, 0, seed=0)
        self.helpers = {
            (group, number): Helper(MemoryStore(), self.sum, secret, min_cohort=1)
            for group, key in enumerate(self.keys)
            for number, secret in enumerate(key.secrets, 1)
        }
        self.helper = self.helpers[0, 1]
        self.credentials = [
            replace(new_credential(self.plan, self.sum), group=device % groups)
            for device in range(devices)
        ]

    @property
    def training(self):
        return self.recommender.training()

    def task(self):
        return Task(*self.recommender.open_round(), self.sum)

    def report(self, device, task=None):
        profile = self.ratings.profiles.take([device])
        return next((task or self.task()).reports(profile, [self.credentials[device]]))

    def send(self, device, report):
        """The cause of the refusal, or None."""
        body = report if isinstance(report, bytes) else REPORT.encode(report)
        [refusal] = self.recommender.receive([(str(device), body)], self.helper.check)
        return refusal and refusal.cause

    def fill(self, devices=None):
        for device in range(len(self.credentials)) if devices is None else devices:
            assert self.send(device, self.report(device)) is None

    def ask(self, number, release):
        return self.helpers[release.group, number].release(release)

    def advance(self, now=None, ask=None):
        """By default, at the round's deadline."""
        now = self.training.since + 100 if now is None else now
        self.recommender.advance(lambda: now, ask or self.ask)


def with_random_vector(report):
    noise = np.random.default_rng(0).bytes(len(report.vector))
    return replace(report, vector=memoryview(noise))
