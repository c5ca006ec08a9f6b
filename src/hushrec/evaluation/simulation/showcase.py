"""A running deployment in which one person has a real device, and a crowd plays the rest."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from hushrec.cores import THREADS
from hushrec.data.ratings import Ratings
from hushrec.device.device import Device
from hushrec.errors import HushrecError, InputError
from hushrec.evaluation.simulation.conditions import Conditions
from hushrec.evaluation.simulation.devices import SimulatedDevices
from hushrec.evaluation.simulation.over_http import HttpServers, http_servers
from hushrec.evaluation.simulation.playing import Network
from hushrec.evaluation.trial import Watcher
from hushrec.models.learner import Learner
from hushrec.protocol.recommender.planning import Order
from hushrec.protocol.recommender.training import Pace
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.service.folders import OPERATOR_TOKEN
from hushrec.service.recommender.operator import DEFAULT_DEADLINE

_QUOTA = 200


class Showcase:
    def __init__(
        self, servers: HttpServers, order: Order, others: SimulatedDevices, device: Device
    ) -> None:
        self.local, self.device = servers.local, device
        self._servers, self._order, self._others = servers, order, others

    @property
    def operator_page(self) -> str:
        """An address that signs in by itself."""
        token = (self.local.folder / OPERATOR_TOKEN).read_text(encoding="utf-8").strip()
        return f"{self.device.deployment.recommender.url}/operator#token={token}"

    def train(self, watcher: Watcher) -> None:
        servers = self._servers
        servers.begin(self._order, None)
        network = Network(servers, self._others, watcher)
        with threadpool_limits(1):
            while servers.training().running:
                self.device.sync()
                network.sync()
                try:
                    servers.close_round()
                except Refusal as refusal:
                    # A full round closes by itself, and the next may be open already.
                    if refusal.cause is not Cause.COHORT_SIZE:
                        raise
        if self.device.sync().model_version is None:
            raise HushrecError(f"the training failed: {servers.training().trouble}")


@contextmanager
def showcase(learner: Learner, ratings: Ratings, seed: int | None) -> Iterator[Showcase]:
    """Nothing is trained yet. The device belongs to a person with the median number of ratings."""
    everyone, given = len(ratings.users), Conditions(seed=seed, http=True)
    if everyone < 2:
        raise InputError("the demo needs a listener and a crowd; give a file with more users")
    chosen = int(np.argsort(ratings.profiles.counts, kind="stable")[everyone // 2])
    others = ratings.profiles.take(np.delete(np.arange(everyone), chosen))
    # The crowd alone meets the minimum cohort, so nothing done on the page can stall a round.
    order = replace(
        given.order(learner, len(others), warm=False),
        devices=everyone,
        max_cohort=everyone,
        pace=Pace(everyone, DEFAULT_DEADLINE),
    )
    with http_servers(
        ratings, given, order, given.policy(order, ratings.scale), Watcher()
    ) as servers:
        local = servers.local
        local.operator.set_quota(_QUOTA)
        token = local.operator.issue_tokens(["listener"])["listener"]
        with Device.open(local.root / "listener", local.file, token=token) as device:
            device.import_ratings(ratings.of(ratings.users[chosen]))
            yield Showcase(
                servers, order, SimulatedDevices(others, given.budget, THREADS, seed=seed), device
            )
