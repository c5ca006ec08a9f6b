"""Simulated devices against real server processes on loopback."""

import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec.structs import replace

from hushrec.data.ratings import Ratings
from hushrec.device.traffic import REPORTS
from hushrec.errors import InputError
from hushrec.evaluation.simulation.batches import Batch, cheater_name
from hushrec.evaluation.simulation.conditions import Conditions
from hushrec.evaluation.simulation.devices import Delivery
from hushrec.evaluation.trial import Watcher
from hushrec.io.link import Link
from hushrec.models.model import Model
from hushrec.protocol.deployment import Policy
from hushrec.protocol.device.downloads import Fetch
from hushrec.protocol.messages import REPORT
from hushrec.protocol.recommender.planning import Order, draw_plan
from hushrec.protocol.recommender.training import Training
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Store
from hushrec.service.database import SqlStore
from hushrec.service.local import LocalDeployment
from hushrec.service.recommender.api import TrainingRequest

_CONNECTIONS = 64
"""Enough for the servers to check reports in full batches."""
_TOKENS_PER_REQUEST = 50_000


@contextmanager
def http_servers(
    ratings: Ratings, given: Conditions, order: Order, policy: Policy, watcher: Watcher
) -> Iterator["HttpServers"]:
    tick = partial(watcher.advance, "Starting servers", None)
    with ExitStack() as stack:
        root = Path(stack.enter_context(TemporaryDirectory(prefix="hushrec-")))
        local = LocalDeployment(
            root, policy, order.devices, sum=given.sum_name, sharing=given.sharing, tick=tick
        )
        stack.enter_context(local)
        watcher.note(f"The recommender runs at {local.addresses['recommender'].url}.")
        yield stack.enter_context(closing(HttpServers(local, ratings, given.cheaters)))


class HttpServers:
    helper_seconds: float | None = None
    helper_bytes: int | None = None

    def __init__(self, local: LocalDeployment, ratings: Ratings, cheaters: int) -> None:
        self.local, self._ratings = local, ratings
        self._operator, self.deployment = local.operator, local.operator.deployment
        self.sum = self.deployment.sum.secure_sum()
        self._database = SqlStore(local.folder / "state.db")
        self.store: Store = self._database
        self._operator.add_items(ratings.catalogue)
        names = [
            "observer",
            *map(str, range(len(ratings.users))),
            *map(cheater_name, range(cheaters)),
        ]
        self.tokens: dict[str, str] = {}
        for first in range(0, len(names), _TOKENS_PER_REQUEST):
            self.tokens |= self._operator.issue_tokens(names[first : first + _TOKENS_PER_REQUEST])
        # A client for each connection: one shared pool spends its time choosing among them.
        address, token = self.deployment.recommender, self.tokens["observer"]
        self._links = [Link(address, token, attempts=12) for _ in range(_CONNECTIONS)]
        self._idle = deque(self._links)
        self._senders = ThreadPoolExecutor(_CONNECTIONS)

    def close(self) -> None:
        self._database.close()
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
        while (training := self._operator.status().training) and training.closing:
            self.local.check()
            time.sleep(0.02)
        assert training, "begin comes first"
        return training

    def fetch(self, request: Fetch) -> bytes:
        return self._idle[0].get(request.path)

    def deliver(self, delivery: Delivery) -> Iterator[Batch]:
        sending: deque[Future[None]] = deque()
        for batch in delivery.batches:
            for device, report in batch.reports(delivery.task):
                body, honest = REPORT.encode(report), batch.cheater is None
                sending.append(self._senders.submit(self._send, device, body, honest))
                if len(sending) > 2 * _CONNECTIONS:
                    sending.popleft().result()
            yield batch
        for each in sending:
            each.result()

    def close_round(self) -> None:
        self._operator.close_round()

    def link_of(self, device: str) -> Link:
        self._links.append(Link(self.deployment.recommender, self.tokens[device], timeout=600))
        return self._links[-1]

    def _send(self, device: str, report: bytes, honest: bool) -> None:
        link = self._idle.pop()
        try:
            link.post(REPORTS, report, self.tokens[device])
        except Refusal as refusal:
            if honest or refusal.cause is not Cause.BAD_PROOF:
                raise
        finally:
            self._idle.append(link)
