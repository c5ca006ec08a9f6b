"""Simulated devices: who is online, what each has spent, and which report together."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from hushrec.cores import Workers
from hushrec.data.profiles import Positions, Profiles
from hushrec.evaluation.simulation.batches import Batch, Partition, consecutive, new_credentials
from hushrec.protocol.device.reports import Credential
from hushrec.protocol.ledger import Budget, Ledger
from hushrec.protocol.plan import Plan, Round
from hushrec.protocol.refusals import Refusal
from hushrec.protocol.sums.base import SecureSum

_PARTITIONS_PER_WORKER = 4
_RATINGS_PER_PARTITION = 500_000


class SimulatedDevices:
    def __init__(
        self, profiles: Profiles, budget: Budget, dropout: float, seed: int | None
    ) -> None:
        self._profiles = profiles
        self._budget = budget
        self._dropout = dropout
        # A stream of its own, apart from the one that draws the initial factors.
        self._rng = np.random.default_rng(seed).spawn(1)[0]
        self._ledgers = [Ledger() for _ in range(len(profiles))]
        self._joined = np.zeros(len(profiles), np.int64)
        self._credentials: list[Credential] = []

    @property
    def largest_cost(self) -> float:
        return max(ledger.lifetime() for ledger in self._ledgers)

    def enter(self, plan: Plan, secure_sum: SecureSum, workers: Workers) -> None:
        self._credentials = new_credentials(plan, secure_sum, len(self._profiles), workers)
        self._groups = np.array([credential.group for credential in self._credentials])
        self._partitions = _partitions(self._profiles, workers.count * _PARTITIONS_PER_WORKER)

    def batches(self, round: Round) -> Iterator[Batch]:
        """The devices that come online in this round and whose ledgers allow it."""
        present, sampled = self._present(round.plan), True
        edges = np.searchsorted(present, [each.first for each in self._partitions[1:]])
        for partition, own in zip(self._partitions, np.split(present, edges), strict=True):
            paid = np.array([device for device in own.tolist() if self._pays(device, round)], int)
            self._joined[paid] += 1
            for group in np.unique(self._groups[paid]):
                devices = paid[self._groups[paid] == group].tolist()
                yield Batch(partition, devices, [self._credentials[d] for d in devices], sampled)
                sampled = False

    def _present(self, plan: Plan) -> Positions:
        chance = self._rng.random(len(self._ledgers))
        absent = chance < self._dropout
        queue = np.lexsort((-chance, self._joined if plan.joins else absent, absent))
        wanted = len(queue) - absent.sum()
        if plan.joins:
            queue = queue[self._joined[queue] < plan.joins]
            wanted = min(wanted, len(chance) * plan.joins // len(plan.steps))
        # A round below its minimum stays open until latecomers fill it.
        filling = [queue[self._groups[queue] == g][: plan.min_cohort] for g in range(plan.groups)]
        return np.union1d(queue[:wanted], np.concatenate(filling))

    def _pays(self, device: int, round: Round) -> bool:
        try:
            self._ledgers[device].charge(round, self._budget, now=0)
        except Refusal:
            return False
        return True


def _partitions(profiles: Profiles, fewest: int) -> list[Partition]:
    """Of about equal work, half of which is taken to follow the ratings and half the devices."""
    work = profiles.counts + profiles.counts.mean() + 1
    count = fewest * (1 + len(profiles.items) // (fewest * _RATINGS_PER_PARTITION))
    firsts = np.searchsorted(np.cumsum(work), np.arange(count) * work.sum() / count)
    edges = [*np.unique(firsts).tolist(), len(profiles)]
    return [Partition(first, consecutive(profiles, first, last)) for first, last in pairwise(edges)]
