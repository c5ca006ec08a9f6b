"""Simulated devices: who is online, what each has spent, and which report together."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hushrec.cores import Workers
from hushrec.data.profiles import Positions, Profiles
from hushrec.evaluation.simulation.batches import Batch, Partition, new_credentials
from hushrec.protocol.device.attendance import Attendance
from hushrec.protocol.device.reports import Credential, Task
from hushrec.protocol.ledger import Budget, Ledger, Moment
from hushrec.protocol.plan import Round
from hushrec.protocol.publishing import Notice
from hushrec.protocol.refusals import Refusal

_PARTITIONS_PER_WORKER = 4
_RATINGS_PER_PARTITION = 500_000


@dataclass(frozen=True)
class Delivery:
    """The reports of one round. Each batch makes its own as it is delivered."""

    task: Task
    batches: list[Batch]
    now: Moment


class SimulatedDevices:
    """The `Reporter` of many devices that sync together. `cheaters` come on top of them."""

    consents = True

    def __init__(
        self,
        profiles: Profiles,
        budget: Budget,
        workers: Workers,
        *,
        dropout: float = 0.0,
        cheaters: int = 0,
        seed: int | None = None,
    ) -> None:
        self._budget, self._workers = budget, workers
        self._dropout, self._cheaters = dropout, cheaters
        # A stream of its own, apart from the one that draws the initial factors.
        self._rng = np.random.default_rng(seed).spawn(1)[0]
        self._partitions = _partitions(profiles, workers.count * _PARTITIONS_PER_WORKER)
        self.ledger, self._attendance = Ledger.of(len(profiles)), Attendance(len(profiles))
        self._plan, self._credentials = b"", list[Credential]()
        self._groups = np.zeros(len(profiles), int)
        self.entering_seconds = 0.0

    def observe(self, now: Moment) -> None:
        self.ledger.observe(self._budget, now)
        self._attendance.observe(self._budget, now)

    def unsent(self, notice: Notice) -> list[Delivery]:
        return []

    def admit(self, round: Round, now: Moment) -> None:
        self._attendance.willing(round, self._budget, np.arange(self._attendance.devices))

    def report(self, task: Task, now: Moment) -> Delivery:
        self._enter(task)
        coming = self._attendance.willing(task.round, self._budget, self._present(task.round))
        self._attendance.enter(task.round, coming, now)
        allowances = self.ledger.allowances(self._budget, now)
        edges = np.searchsorted(coming, [each.first for each in self._partitions[1:]])
        batches = []
        for partition, own in zip(self._partitions, np.split(coming, edges), strict=True):
            for group in np.unique(self._groups[own]).tolist():
                devices = own[self._groups[own] == group]
                held = [self._credentials[d] for d in devices.tolist()] if self._credentials else []
                batches.append(Batch(partition, group, devices, allowances[devices], held))
        batches[0].sampled = True
        return Delivery(task, batches + list(map(self._cheating, range(self._cheaters))), now)

    def settle(self, upload: Delivery, refusal: Refusal | None) -> None:
        honest = [each for each in upload.batches if each.cheater is None and len(each.costs)]
        devices = np.concatenate([np.zeros(0, int), *(each.devices for each in honest)])
        self.ledger.charge(devices, np.concatenate([[], *(b.costs for b in honest)]), upload.now)

    def _enter(self, task: Task) -> None:
        plan, devices = task.round.plan, self._attendance.devices
        if plan.digest != self._plan and task.secure_sum.hides:
            started = self._workers.cpu_time()
            self._plan = plan.digest
            self._credentials = new_credentials(task, devices + self._cheaters, self._workers)
            self._groups = np.array([each.group for each in self._credentials[:devices]])
            self.entering_seconds += self._workers.cpu_time() - started

    def _cheating(self, number: int) -> Batch:
        """It exaggerates somebody's vector."""
        partition = next(each for each in self._partitions if len(each.profiles.items))
        copied = np.flatnonzero(partition.profiles.counts).take([number], mode="wrap")
        held = self._credentials[self._attendance.devices + number :][:1]
        group = held[0].group if held else 0
        return Batch(partition, group, copied, np.array([np.inf]), held, cheater=number)

    def _present(self, round: Round) -> Positions:
        plan, chance = round.plan, self._rng.random(self._attendance.devices)
        if not (self._dropout or plan.joins):
            return np.arange(len(chance))
        absent, joined = chance < self._dropout, self._attendance.joined(round)
        queue = np.lexsort((-chance, joined if plan.joins else absent, absent))
        wanted = len(queue) - absent.sum()
        if plan.joins:
            queue = queue[joined[queue] < plan.joins]
            wanted = min(wanted, len(chance) * plan.joins // len(plan.steps))
        # A round below its minimum stays open until latecomers fill it.
        filling = [queue[self._groups[queue] == g][: plan.min_cohort] for g in range(plan.groups)]
        return np.union1d(queue[:wanted], np.concatenate(filling))


def _partitions(profiles: Profiles, fewest: int) -> list[Partition]:
    """Of about equal work, half of which is taken to follow the ratings and half the devices."""
    work = profiles.counts + profiles.counts.mean() + 1
    count = fewest * (1 + len(profiles.items) // (fewest * _RATINGS_PER_PARTITION))
    firsts = np.searchsorted(np.cumsum(work), np.arange(count) * work.sum() / count)
    edges = [*np.unique(firsts).tolist(), len(profiles)]
    return [Partition(first, profiles.between(first, last)) for first, last in pairwise(edges)]
