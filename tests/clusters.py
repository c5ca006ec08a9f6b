"""A real Dask scheduler and its worker processes, on loopback."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager

from distributed import Client

from hushrec.service.local import free_address


class Dask:
    def __init__(self, stack, folder, protocol):
        self._stack, self._folder = stack, folder
        self.address = free_address().url.replace("http", protocol)
        self.workers = {}

    def start_scheduler(self):
        port = self.address.rpartition(":")[2]
        self.scheduler = self._start(
            "scheduler", "--port", port, "--protocol", self.address.partition(":")[0]
        )
        self.client = self._stack.enter_context(
            Client(self.address, timeout=120, set_as_default=False)
        )

    def fill(self, count=2):
        """Start workers until there are `count`."""
        self.workers = {pid: each for pid, each in self.workers.items() if each.poll() is None}
        for _ in range(count - len(self.workers)):
            worker = self._start("worker", self.address, "--nthreads", "1", "--no-nanny")
            self.workers[worker.pid] = worker
        self.client.wait_for_workers(count, 120)

    def kill_worker(self):
        _, worker = self.workers.popitem()
        worker.kill()
        worker.wait()

    def _start(self, role, *arguments):
        quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *arguments, *quiet]
        log = self._stack.enter_context((self._folder / f"{role}.log").open("ab"))
        process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self._folder)
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process


@contextmanager
def dask_cluster(folder, workers=2, protocol="tcp"):
    with ExitStack() as stack:
        dask = Dask(stack, folder, protocol)
        dask.start_scheduler()
        dask.fill(workers)
        yield dask
