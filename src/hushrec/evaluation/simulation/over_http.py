"""Simulated devices against real server processes on loopback."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec.structs import replace

from hushrec.data.ratings import Ratings
from hushrec.device.neighbours import RemoteDesk
from hushrec.device.reporting import fetch_task
from hushrec.errors import InputError
from hushrec.evaluation.simulation.batches import Batch
from hushrec.evaluation.simulation.conditions import FEWEST_PEERS, Conditions
from hushrec.evaluation.trial import Watcher
from hushrec.io.link import Link
from hushrec.models.model import Model
from hushrec.models.registry import learner_named
from hushrec.models.user_knn import UserKNN
from hushrec.protocol.device.reports import Policy, Task
from hushrec.protocol.messages import REPORT
from hushrec.protocol.neighbours.queries import Desk
from hushrec.protocol.recommender.planning import Order, draw_plan
from hushrec.protocol.recommender.training import Training
from hushrec.protocol.recommender.versions import current_model
from hushrec.service.database import SqlStore
from hushrec.service.local import LocalDeployment
from hushrec.service.recommender.api import TrainingRequest

_CONNECTIONS = 16
_TOKENS_PER_REQUEST = 50_000


@contextmanager
def http_servers(
    ratings: Ratings, given: Conditions, order: Order, watcher: Watcher
) -> Iterator["HttpServers"]:
    peers = isinstance(learner_named(order.model, order.settings), UserKNN)
    policy = Policy(
        scale=ratings.scale,
        models=(order.model,),
        budget=given.budget,
        min_cohort=min(order.min_cohort, FEWEST_PEERS) if peers else order.min_cohort,
        allow_exact=order.mu is None,
        query_key_bits=given.key_bits,
        quotients=given.quotients,
    )
    tick = partial(watcher.advance, "Starting servers", None)
    with ExitStack() as stack:
        root = Path(stack.enter_context(TemporaryDirectory(prefix="hushrec-")))
        local = LocalDeployment(
            root, policy, order.devices, sum=given.sum, sharing=given.sharing, tick=tick
        )
        stack.enter_context(local)
        watcher.note(f"The recommender runs at {local.addresses['recommender'].url}.")
        yield stack.enter_context(closing(HttpServers(local, ratings)))


class HttpServers:
    opener_seconds: float | None = None
    opener_bytes: int | None = None

    def __init__(self, local: LocalDeployment, ratings: Ratings) -> None:
        self.local, self._ratings = local, ratings
        self._operator, self._deployment = local.operator, local.operator.deployment
        self.sum = self._deployment.sum.secure_sum()
        self._operator.add_items(ratings.catalogue)
        names = ["observer", *map(str, range(len(ratings.users)))]
        self._tokens: dict[str, str] = {}
        for first in range(0, len(names), _TOKENS_PER_REQUEST):
            self._tokens |= self._operator.issue_tokens(names[first : first + _TOKENS_PER_REQUEST])
        # A client for each connection: one shared pool spends its time choosing among them.
        address, token = self._deployment.recommender, self._tokens["observer"]
        self._links = [Link(address, token, attempts=12) for _ in range(_CONNECTIONS)]
        self._idle = deque(self._links)
        self._senders = ThreadPoolExecutor(_CONNECTIONS)

    def close(self) -> None:
        # Ctrl-C stops the servers too, and a sender with an open link would retry for minutes.
        self._senders.shutdown(wait=False, cancel_futures=True)
        for link in self._links:
            link.close()
        self._senders.shutdown()

    def begin(self, order: Order, earlier: Model[Any] | None) -> None:
        if earlier is not None:
            raise InputError("fresh servers have no earlier model; resume without http")
        # Settled here, or the recommender would choose the defaults of a deployment.
        plan = draw_plan(order, self._ratings.catalogue, self._ratings.scale, self.sum)
        self._operator.train(TrainingRequest(replace(order, settings=plan.settings)))

    def training(self) -> Training:
        training = self._operator.status().training
        assert training, "begin comes first"
        return training

    def task(self) -> Task | None:
        while (training := self.training()).closing:
            self.local.check()
            time.sleep(0.02)
        if not training.running:
            return None
        return fetch_task(self._idle[0], self._deployment, training.round)

    def deliver(self, task: Task, batches: Iterable[Batch]) -> Iterator[Batch]:
        sending: deque[Future[None]] = deque()
        for batch in batches:
            for device, report in batch.reports(task):
                sending.append(self._senders.submit(self._send, device, REPORT.encode(report)))
                if len(sending) > 2 * _CONNECTIONS:
                    sending.popleft().result()
            yield batch
        for each in sending:
            each.result()

    def close_round(self) -> None:
        self._operator.close_round()

    def model(self) -> Model[Any] | None:
        """From the recommender's store, since a device's copy lacks the checkpoint."""
        with (
            closing(SqlStore(self.local.folder / "state.db")) as store,
            store.snapshot() as records,
        ):
            return current_model(records)

    def desk(self, device: str, policy: Policy, quota: int | None) -> Desk:
        self._operator.set_quota(quota, device=device)
        self._links.append(Link(self._deployment.recommender, self._tokens[device], timeout=600))
        return RemoteDesk(self._links[-1])

    def _send(self, device: str, report: bytes) -> None:
        link = self._idle.pop()
        try:
            link.post("/v1/reports", report, self._tokens[device])
        finally:
            self._idle.append(link)
