"""Simulated devices: who is online, what each has spent, and the reports that they make."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from hushrec.data.profiles import Positions, Profiles, blocks
from hushrec.protocol.ledger import Budget, Ledger
from hushrec.protocol.messages import REPORT, Report
from hushrec.protocol.participant import Credential, Task, new_credential
from hushrec.protocol.plan import Plan, Round
from hushrec.protocol.refusals import Refusal
from hushrec.protocol.sums.base import SecureSum

_BATCHES_AT_LEAST = 8


@dataclass
class Batch:
    """Some devices of one group, and what it took them to report."""

    devices: list[int]
    profiles: Profiles
    credentials: Sequence[Credential]
    seconds: float = 0.0
    first_report: bytes = field(default=b"", repr=False)

    @property
    def group(self) -> int:
        return self.credentials[0].group

    def reports(self, task: Task) -> Iterator[tuple[str, Report]]:
        started = time.thread_time()
        made = task.reports(self.profiles, self.credentials)
        for device, report in zip(self.devices, made, strict=True):
            self.seconds += time.thread_time() - started
            self.first_report = self.first_report or REPORT.encode(report)
            yield str(device), report
            started = time.thread_time()


class Crowd:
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

    def enter(self, plan: Plan, secure_sum: SecureSum) -> None:
        self._credentials = [new_credential(plan, secure_sum) for _ in self._ledgers]
        self._groups = np.array([credential.group for credential in self._credentials])

    def batches(self, round: Round) -> Iterator[Batch]:
        """The devices that come online in this round and whose ledgers allow it."""
        present = self._present(round.plan)
        paid = np.array([device for device in present.tolist() if self._pays(device, round)], int)
        self._joined[paid] += 1
        learner = round.plan.learner
        work = learner.work(round.step, self._profiles)
        for group in range(round.plan.groups):
            members = paid[self._groups[paid] == group]
            size = min(learner.batch_size(round.step), work[members].sum() / _BATCHES_AT_LEAST)
            for run in blocks(work[members], size):
                devices = members[run].tolist()
                credentials = [self._credentials[device] for device in devices]
                yield Batch(devices, self._profiles.take(devices), credentials)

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
