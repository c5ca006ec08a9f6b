"""The servers that simulated devices talk to, and their simplest form: objects in this process."""

import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import tee
from typing import Any, Protocol

from hushrec.cores import Workers
from hushrec.data.ratings import Ratings
from hushrec.evaluation.simulation.batches import Batch, report_and_add
from hushrec.models.model import Model
from hushrec.protocol.device.reports import Policy, Task
from hushrec.protocol.helper import Helper
from hushrec.protocol.messages import RELEASE, Release, SealCheck
from hushrec.protocol.neighbours.queries import Desk
from hushrec.protocol.neighbours.relay import Relay
from hushrec.protocol.publishing import Grant
from hushrec.protocol.recommender.planning import Order, draw_plan
from hushrec.protocol.recommender.rounds import Recommender
from hushrec.protocol.recommender.training import Training
from hushrec.protocol.recommender.versions import current_model
from hushrec.protocol.store import MemoryStore
from hushrec.protocol.sums.base import DealtKey, SecureSum
from hushrec.protocol.sums.masks import PlainSum

_LONG_REPORT_BYTES = 2**22
"""Longer masks keep threads busy, and their totals are slow to pass between processes."""


class Servers(Protocol):
    sum: SecureSum
    opener_seconds: float | None
    opener_bytes: int | None

    def begin(self, order: Order, earlier: Model[Any] | None) -> None: ...

    def training(self) -> Training: ...

    def task(self) -> Task | None:
        """The open round; None once the training has ended."""

    def deliver(self, task: Task, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Have each batch report, and yield it once its reports count."""

    def close_round(self) -> None: ...

    def model(self) -> Model[Any] | None: ...

    def desk(self, device: str, policy: Policy, quota: int | None) -> Desk:
        """Where a device takes its neighbour queries."""


class LocalServers:
    opener_seconds: float | None = 0.0
    opener_bytes: int | None = 0

    def __init__(
        self, ratings: Ratings, secure_sum: SecureSum, keys: Sequence[DealtKey], workers: Workers
    ) -> None:
        self.sum = secure_sum
        self._workers = workers
        self._catalogue, self._scale = ratings.catalogue, ratings.scale
        self._keys = keys
        self._recommender = Recommender(MemoryStore(), secure_sum)
        self._helpers: dict[tuple[int, int], Helper] = {}

    def begin(self, order: Order, earlier: Model[Any] | None) -> None:
        plan = draw_plan(order, self._catalogue, self._scale, self.sum, earlier)
        self._recommender.begin(
            plan, self._catalogue, order.pace, 0, seed=order.seed, earlier=earlier
        )

    def training(self) -> Training:
        training = self._recommender.training()
        assert training, "begin comes first"
        return training

    def task(self) -> Task | None:
        opened = self._recommender.open_round()
        return Task(*opened, self.sum) if opened else None

    def deliver(self, task: Task, batches: Iterable[Batch]) -> Iterator[Batch]:
        sent, awaited = tee(batches)
        jobs = (batch.job(task) for batch in sent)
        masks = isinstance(self.sum, PlainSum)
        locked = not masks or self.sum.vector_bytes(task.round) < _LONG_REPORT_BYTES
        outcomes = self._workers.map(report_and_add, jobs, locked=locked)
        for batch, outcome in zip(awaited, outcomes, strict=True):
            if refusal := self._recommender.accept([batch.done(task, outcome)], self._check)[0]:
                raise refusal
            yield batch

    def close_round(self) -> None:
        self._recommender.close(0, early=True)
        self._recommender.advance(lambda: 0, self._ask)

    def model(self) -> Model[Any] | None:
        with self._recommender.store.snapshot() as records:
            return current_model(records)

    def desk(self, device: str, policy: Policy, quota: int | None) -> Desk:
        grant = None if quota is None else Grant(quota, 1)
        return Relay(self._recommender.store, policy, device, 0, grant)

    def _helper(self, group: int, number: int) -> Helper:
        if (group, number) not in self._helpers:
            secret = self._keys[group].secrets[number - 1]
            self._helpers[group, number] = Helper(
                MemoryStore(), self.sum, secret, min_cohort=1, workers=self._workers
            )
        return self._helpers[group, number]

    def _check(self, check: SealCheck) -> list[bytes | None]:
        started = time.thread_time() + self._workers.seconds
        tags = self._helper(0, 1).check(check)
        spent = time.thread_time() + self._workers.seconds - started
        self.opener_seconds = (self.opener_seconds or 0) + spent
        return tags

    def _ask(self, number: int, release: Release) -> bytes:
        started = self._workers.cpu_time()
        answer = self._helper(release.group, number).release(release)
        self.opener_seconds = (self.opener_seconds or 0) + self._workers.cpu_time() - started
        self.opener_bytes = (self.opener_bytes or 0) + len(RELEASE.encode(release)) + len(answer)
        return answer
