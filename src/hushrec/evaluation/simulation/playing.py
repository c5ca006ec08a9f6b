"""Carrying simulated devices' syncs to their servers, and measuring what passes."""

from hushrec.evaluation.simulation.devices import Delivery, SimulatedDevices
from hushrec.evaluation.simulation.servers import Servers
from hushrec.evaluation.trial import Watcher
from hushrec.protocol.device.downloads import Downloads, Fetch
from hushrec.protocol.device.sync import Send, run, sync
from hushrec.protocol.store import MemoryStore


class Network:
    def __init__(self, servers: Servers, devices: SimulatedDevices, watcher: Watcher) -> None:
        self._servers, self._devices, self._watcher = servers, devices, watcher
        self._downloads = Downloads(MemoryStore(), servers.deployment, simulated=True)
        self.downloaded = 0
        """By one device."""
        self.uploads: list[int] = []
        """The size of one report, for each round."""
        self.received = 0
        self.device_seconds = 0.0
        self.sample: tuple[int, bytes] | None = None
        """One device, and its latest report."""

    def sync(self) -> None:
        """All devices sync once."""
        outcome = run(sync(self._downloads, self._devices, lambda: 0), self._answer)
        if refusal := outcome.declined or outcome.unwanted_model:
            raise refusal

    def _answer(self, request: Fetch | Send[Delivery]) -> bytes:
        if isinstance(request, Send):
            self._deliver(request.upload)
            return b""
        reply = self._servers.fetch(request)
        self.downloaded += len(reply)
        return reply

    def _deliver(self, delivery: Delivery) -> None:
        round, batches = delivery.task.round, delivery.batches
        self._watcher.opened(delivery.task)
        for done, batch in enumerate(self._servers.deliver(delivery), 1):
            if batch.sampled:
                self.sample = int(batch.devices[0]), batch.first_report
                self.uploads.append(len(batch.first_report))
            self.received += len(batch.devices) * self.uploads[-1]
            self.device_seconds += batch.seconds
            progress = (round.turn.step + done / len(batches)) / len(round.plan.steps)
            self._watcher.advance("Training", progress)
