"""The servers that simulated devices talk to, and their simplest form: objects in this process."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from hushrec.cores import Workers
from hushrec.crypto.signing import Signer
from hushrec.data.events import Events
from hushrec.data.ratings import Ratings
from hushrec.evaluation.simulation.batches import Batch, report_and_add
from hushrec.evaluation.simulation.devices import Delivery
from hushrec.models.model import Model
from hushrec.protocol.deployment import Address, Deployment, Policy, SumKeys
from hushrec.protocol.device.downloads import Fetch
from hushrec.protocol.helper import Helper
from hushrec.protocol.messages import RELEASE, Check, Release, Verdict
from hushrec.protocol.plan import Track
from hushrec.protocol.recommender import items
from hushrec.protocol.recommender.planning import Order, draw_plan
from hushrec.protocol.recommender.publisher import Publisher
from hushrec.protocol.recommender.rounds import Recommender
from hushrec.protocol.recommender.training import Training
from hushrec.protocol.refusals import Cause
from hushrec.protocol.store import MemoryStore, Store
from hushrec.protocol.sums.base import DealtKey, SecureSum
from hushrec.protocol.sums.words import WordSum

_LONG_REPORT_BYTES = 2**22
"""Longer masks keep threads busy, and their totals are slow to pass between processes."""


class Servers(Protocol):
    deployment: Deployment
    store: Store
    """The recommender's."""
    helper_seconds: float | None
    helper_bytes: int | None

    def begin(self, order: Order, earlier: Model[Any] | None) -> None: ...

    def training(self) -> Training:
        """Once no round is closing."""

    def fetch(self, request: Fetch) -> bytes: ...

    def deliver(self, delivery: Delivery) -> Iterator[Batch]:
        """Have each batch report, and yield it. Only a cheater's reports may be refused."""

    def close_round(self) -> None: ...


class LocalServers:
    def __init__(
        self,
        ratings: Ratings | Events,
        policy: Policy,
        secure_sum: SecureSum,
        keys: Sequence[DealtKey],
        workers: Workers,
    ) -> None:
        self.helper_seconds: float | None = 0.0
        self.helper_bytes: int | None = 0
        self.store: Store = MemoryStore()
        self._ratings, self._workers = ratings, workers
        self.now = 0.0
        self.overhear: Callable[[Release, bytes], None] = lambda release, answer: None
        self._holders = [
            [_TimedHelper(self, workers, secure_sum, secret) for secret in key.secrets]
            for key in keys
        ]
        helper = None if secure_sum.shared else self._holders[0][0]
        self.recommender = Recommender(self.store, secure_sum, helper)
        signing_key, model_key = os.urandom(32), os.urandom(32)
        self._publisher = Publisher(self.recommender, policy, signing_key, model_key)
        self.deployment = Deployment(
            devices=len(ratings.users),
            recommender_key=Signer(signing_key).public,
            model_key=model_key,
            recommender=Address(url=""),
            policy=policy,
            sum=SumKeys(name=secure_sum.name, keys=secure_sum.public_keys),
        )

    def begin(self, order: Order, earlier: Model[Any] | None) -> None:
        catalogue, scale = self._ratings.catalogue, self._ratings.scale
        with self.store.transaction() as records:
            items.change(records, catalogue, catalogue.withdrawn, 0)
        plan = draw_plan(order, catalogue, scale, self.recommender.sum, earlier)
        self.recommender.begin(plan, catalogue, order.pace, 0, seed=order.seed, earlier=earlier)

    def training(self) -> Training:
        training = self.recommender.training()
        assert training, "begin comes first"
        return training

    def fetch(self, request: Fetch) -> bytes:
        if request.kind != "notice":
            return self._publisher.download(request.kind, request.name)
        return self._publisher.notice("", self.now)

    def deliver(self, delivery: Delivery) -> Iterator[Batch]:
        task, training = delivery.task, self.training()
        key, own = self.recommender.verification_key(task.round.plan), task.secure_sum
        short = not isinstance(own, WordSum) or own.vector_bytes(task.round) < _LONG_REPORT_BYTES
        locked = own.hides and short
        jobs = (batch.job(task, key) for batch in delivery.batches)
        outcomes = self._workers.map(report_and_add, jobs, locked=locked)
        for batch, outcome in zip(delivery.batches, outcomes, strict=True):
            [refusal] = self.recommender.accept(training, [batch.done(outcome)])
            if refusal and (batch.cheater is None or refusal.cause is not Cause.BAD_PROOF):
                raise refusal
            yield batch

    def close_round(self) -> None:
        self.recommender.close(0, early=True)
        self.advance("training")

    def advance(self, track: Track) -> None:
        self.recommender.advance(
            lambda: self.now, track, ask=lambda n, r: self._holders[r.group][n - 1].release(r)
        )


class _TimedHelper(Helper):
    def __init__(
        self, servers: LocalServers, workers: Workers, secure_sum: SecureSum, secret: bytes
    ) -> None:
        super().__init__(MemoryStore(), secure_sum, secret, 1, workers)
        self._servers = servers

    def check(self, check: Check) -> list[Verdict | None]:
        # Devices report meanwhile, in other threads.
        with self._timed(lambda: time.thread_time() + self._workers.seconds):
            return super().check(check)

    def release(self, release: Release) -> bytes:
        with self._timed(self._workers.cpu_time):
            answer = super().release(release)
        self._servers.overhear(release, answer)
        moved = len(RELEASE.encode(release)) + len(answer)
        self._servers.helper_bytes = (self._servers.helper_bytes or 0) + moved
        return answer

    @contextmanager
    def _timed(self, clock: Callable[[], float]) -> Iterator[None]:
        started = clock()
        yield
        self._servers.helper_seconds = (self._servers.helper_seconds or 0) + clock() - started
