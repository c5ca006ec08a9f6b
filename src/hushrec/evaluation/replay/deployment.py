"""A live deployment in one process, lived through one day at a time."""

from typing import Any

import numpy as np

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Positions
from hushrec.evaluation.replay.devices import Spoken, Visitors
from hushrec.evaluation.replay.stream import EventStream
from hushrec.evaluation.replay.traffic import TrafficMeter
from hushrec.evaluation.simulation.servers import LocalServers
from hushrec.models.model import Model
from hushrec.protocol.device.downloads import Downloads, Fetch
from hushrec.protocol.device.sync import Send, run, sync
from hushrec.protocol.ledger import DAY
from hushrec.protocol.recommender import intake, items, live
from hushrec.protocol.recommender.planning import Order
from hushrec.protocol.refusals import Cause
from hushrec.protocol.report_size import report_bytes
from hushrec.protocol.shelves import change_name
from hushrec.protocol.store import MemoryStore
from hushrec.protocol.sums.proved import ProvedSum

_DEPLOYED = ProvedSum([bytes(32)])
_DAYS_BETWEEN_WEIGHINGS = 10


class LiveDeployment:
    def __init__(self, stream: EventStream, servers: LocalServers, order: Order) -> None:
        self.servers, self._stream, self._order = servers, stream, order
        self._policy, self._recommender = servers.deployment.policy, servers.recommender
        self.visitors = Visitors(stream, self._policy.budget)
        self.traffic = TrafficMeter(len(stream.events.users))
        self._store = MemoryStore()
        self._downloads = Downloads(self._store, servers.deployment, simulated=True)
        self._started, self._whole_shelf, self._last_state = False, 0, 0

    def morning(self, day: int, present: Positions) -> Model[Any]:
        """Devices fetch before their first event. Returns what they then list with."""
        self.servers.now, self.visitors.present = self._stream.start + day * DAY, present
        self.traffic.begin(day)
        self._add(self._stream.added(day, morning=True))
        self._sync(day, report=False)
        with self._store.snapshot() as records:
            return self._downloads.personal.model(records)

    def evening(self, day: int) -> None:
        """They report after their last, and the day's pulse is released before the next day."""
        midnight = self._stream.start + (day + 1) * DAY
        self.servers.now = float(np.nextafter(midnight, -np.inf))
        self._add(self._stream.added(day, morning=False))
        self._sync(day, report=True)
        self.servers.now = midnight
        for training in self._recommender.trainings().values():
            self.servers.advance(training.plan.track)
        live.tick(self._recommender, self._policy, midnight)

    def _add(self, new: Catalogue) -> None:
        if len(new):
            with self.servers.store.transaction() as records:
                items.change(records, new, new.withdrawn, self.servers.now)
            if not self._started:
                self._started = True
                live.start(
                    self._recommender, self._policy, self._order, self.servers.now // DAY * DAY
                )

    def _sync(self, day: int, *, report: bool) -> None:
        present = self.visitors.present
        exchange = sync(
            self._downloads, self.visitors, lambda: self.servers.now, report and bool(len(present))
        )
        done = run(exchange, self._answer)
        if (
            refusal := done.declined or done.unwanted_model
        ) and refusal.cause is not Cause.OVER_BUDGET:
            raise refusal
        notice = done.notice
        if report and notice.shelf and not day % _DAYS_BETWEEN_WEIGHINGS:
            self._whole_shelf = len(
                self.servers.fetch(Fetch("shelves", change_name(b"", notice.shelf)))
            )
        wanted = [
            Fetch("models", notice.model_id.hex()),
            Fetch("models", notice.candidate_id.hex()),
        ]
        self.traffic.hold(
            present, [*wanted, Fetch("trends", notice.trends_id.hex())], self._whole_shelf
        )

    def _answer(self, request: Fetch | Send[Spoken]) -> bytes:
        if isinstance(request, Send):
            self._deliver(request.upload)
            return b""
        reply = self.servers.fetch(request)
        self.traffic.fetched(request, len(reply))
        if request.kind == "notice":
            self.traffic.moved(self.visitors.present, len(reply))
        self._last_state = len(reply) if request.kind == "states" else self._last_state
        return reply

    def _deliver(self, spoken: Spoken) -> None:
        task, round = spoken.task, spoken.task.round
        training, own = self._recommender.training(round.plan.track), task.secure_sum
        assert training
        # Without cryptography, the bytes are those of the sum that a deployment has.
        size = report_bytes(round, own if own.hides else _DEPLOYED)
        for devices, vectors in spoken.blocks:
            self.traffic.moved(devices, size + self._last_state)
            if own.hides:
                key = self._recommender.verification_key(round.plan)
                held = self.visitors.credentials(task, devices)
                reports = zip(map(str, devices.tolist()), task.reports(vectors, held), strict=True)
                added = intake.bundle(round, own, 0, reports, key)
            else:
                words = vectors.added(round).astype(round.word).data.cast("B")
                added = intake.Bundle(round.plan.digest, round.turn, 0, len(devices), words)
            if refusal := self._recommender.accept(training, [added])[0]:
                raise refusal
