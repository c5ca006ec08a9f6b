"""Real servers and a real device. The load generator shares the machine with them."""

import asyncio
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import psutil
from harness import Bench, Row, seconds
from threadpoolctl import threadpool_limits

import hushrec
from hushrec.cores import THREADS
from hushrec.data.generated import long_tail_ratings
from hushrec.device.traffic import REPORTS
from hushrec.evaluation.simulation.conditions import Conditions
from hushrec.evaluation.simulation.devices import SimulatedDevices
from hushrec.evaluation.simulation.over_http import HttpServers
from hushrec.evaluation.simulation.playing import Network
from hushrec.protocol.messages import REPORT
from hushrec.service.local import LocalDeployment

CONNECTIONS = 64
BYTES_IN_FLIGHT = 2**26
COMMAND = [Path(sys.executable).with_name("hushrec")]


def run(bench: Bench) -> Iterator[Row]:
    for sum, devices in (("proved", 1_000), ("proved", 10_000), ("masks", 1_000)):
        with TemporaryDirectory() as root:
            yield from one_round(Path(root), sum, devices)
    for items in (10_000, 100_000):
        with TemporaryDirectory() as root:
            yield from one_device(Path(root), items)
    yield Row("`hushrec --help`", whole_process("--help"), "s")
    yield Row("`hushrec demo --http`", whole_process("demo", "--http", repeats=1), "s")


class Loaded(HttpServers):
    """Makes all reports of a round before the clock starts. `rows` tell of the longest."""

    longest = 0

    def deliver(self, delivery):
        made = (each for batch in delivery.batches for each in batch.reports(delivery.task))
        uploads = [(self.tokens[device], REPORT.encode(report)) for device, report in made]
        size, port = len(uploads[0][1]), urlsplit(self.deployment.recommender.url).port
        parties = {role: psutil.Process(own.pid) for role, own in self.local.processes.items()}
        parties["load"] = psutil.Process()
        before = {role: sum(each.cpu_times()[:2]) for role, each in parties.items()}
        connections = min(CONNECTIONS, BYTES_IN_FLIGHT // size)
        taken = seconds(lambda: asyncio.run(upload(port, iter(uploads), connections)))
        if size >= self.longest:
            self.longest = size
            self.rows = [
                (f"durable reports of {size / 1e3:.0f} kB", len(uploads) / taken, "a second")
            ]
            for role, each in parties.items():
                spent = (sum(each.cpu_times()[:2]) - before[role]) / len(uploads)
                self.rows.append((f"the {role}, for each report", 1e3 * spent, "CPU ms"))
        yield from delivery.batches


@contextmanager
def trained(root: Path, ratings, sum: str, rank: int) -> Iterator[Loaded]:
    given = Conditions(sum=sum, http=True)
    order = given.order(hushrec.Factors(rank=rank, rounds=3), len(ratings.users), warm=False)
    with (
        LocalDeployment(root, given.policy(order, ratings.scale), order.devices, sum=sum) as local,
        closing(Loaded(local, ratings, cheaters=0)) as servers,
        threadpool_limits(1),
    ):
        servers.begin(order, None)
        devices = SimulatedDevices(ratings.profiles, given.budget, THREADS)
        network = Network(servers, devices, hushrec.Watcher())
        while servers.training().running:
            network.sync()
            servers.close_round()
        yield servers


def one_round(root: Path, sum: str, devices: int) -> Iterator[Row]:
    """Reports of ML-100K's size: about 8,500 values."""
    name = f"{sum}, {devices:,} devices"
    with trained(root, long_tail_ratings(devices, 1_682, 50 * devices), sum, rank=3) as servers:
        for work, *figure in servers.rows:
            yield Row(f"{name}: {work}", *figure)
        for role, process in servers.local.processes.items():
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            yield Row(f"{name}: peak memory of the {role}", int(peak[1]) / 1e3, "MB")


async def upload(port: int, uploads: Iterator[tuple[str, bytes]], connections: int) -> None:
    """A bare HTTP client, so that the servers get most of the two cores."""

    async def connection() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for token, body in uploads:
            head = f"POST {REPORTS} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\n"
            writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
            answer = await reader.readuntil(b"\r\n\r\n")
            assert answer.startswith(b"HTTP/1.1 204"), answer
        writer.close()

    await asyncio.gather(*(connection() for _ in range(connections)))


def one_device(root: Path, items: int) -> Iterator[Row]:
    ratings = long_tail_ratings(500, items, 50_000)
    with trained(root, ratings, "masks", rank=10) as servers:
        [token] = servers.local.operator.issue_tokens(["phone"]).values()
        with hushrec.Device.open(root / "phone", servers.local.file, token=token) as device:
            device.import_ratings(ratings.of(ratings.users[0]))
            yield Row(f"{items:,} items: the first `Device.sync`", seconds(device.sync), "s")
            assert not device.recommend().fallback
            yield Row(
                f"{items:,} items: `Device.recommend`", 1e3 * seconds(device.recommend, 201), "ms"
            )
    process = whole_process("device", "recommend", root / "phone")
    yield Row(f"{items:,} items: `hushrec device recommend`, whole process", process, "s")


def whole_process(*arguments: object, repeats: int = 7) -> float:
    command = [*COMMAND, *arguments]
    return seconds(lambda: subprocess.run(command, check=True, capture_output=True), repeats)
