"""Real servers and a real device. The load generator shares the machine with them."""

import asyncio
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from harness import Bench, Row, seconds
from hushrec.device.reporting import fetch_task

import hushrec
from hushrec.data.generated import long_tail_ratings
from hushrec.io.link import Link
from hushrec.protocol.deployment import Policy
from hushrec.protocol.device.reports import new_credential
from hushrec.protocol.messages import REPORT
from hushrec.service.local import LocalDeployment

CONNECTIONS = 64
BYTES_IN_FLIGHT = 2**26
COMMAND = [Path(sys.executable).with_name("hushrec")]


def run(bench: Bench) -> Iterator[Row]:
    for devices in (1_000, 10_000, 30_000):
        with TemporaryDirectory() as root:
            yield from one_round(Path(root), devices)
    for items in (10_000, 100_000):
        with TemporaryDirectory() as root:
            yield from one_device(Path(root), items)
    yield Row("`hushrec --help`", whole_process("--help"), "s")


def one_round(root: Path, devices: int) -> Iterator[Row]:
    """Reports of ML-100K's size: 1,682 items at its default rank."""
    ratings = long_tail_ratings(devices, 1_682, 50 * devices)
    with LocalDeployment(root, Policy(scale=ratings.scale), devices) as local:
        local.operator.add_items(ratings.catalogue)
        tokens = list(local.operator.issue_tokens(ratings.users).values())
        local.operator.train(local.operator.request("factors", {"rank": 3, "rounds": 3}))
        rate, size = everyone_reports(local, ratings, tokens)[-1]
        yield Row(f"{devices:,} devices: durable reports of {size / 1e3:.0f} KB", rate, "a second")
        for role, process in local.processes.items():
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            yield Row(f"{devices:,} devices: peak memory of the {role}", int(peak[1]) / 1e3, "MB")


def everyone_reports(local, ratings, tokens) -> list[tuple[float, int]]:
    """Each round's reports a second and their size. Making the reports is timed too."""
    deployment, measured = local.operator.deployment, []
    plan = local.operator.status().training.plan
    credentials = [new_credential(plan, deployment.sum.secure_sum()) for _ in tokens]
    while (training := local.operator.status().training).running:
        if training.closing or training.turn.number < len(measured):
            time.sleep(0.05)
            continue
        with closing(Link(deployment.recommender, tokens[0])) as link:
            reports = fetch_task(link, deployment, training.round).reports(
                ratings.profiles, credentials
            )
        started = time.perf_counter()
        uploads = zip(tokens, map(REPORT.encode, reports), strict=True)
        connections = min(CONNECTIONS, BYTES_IN_FLIGHT // (8 * plan.steps[-1].length))
        size = asyncio.run(upload(urlsplit(deployment.recommender.url).port, uploads, connections))
        measured.append((len(tokens) / (time.perf_counter() - started), size))
    return measured


async def upload(port: int, uploads: Iterator[tuple[str, bytes]], connections: int) -> int:
    """A bare HTTP client, so that the servers get most of the two cores."""

    async def connection() -> int:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        body = b""
        for token, body in uploads:
            head = f"POST /v1/reports HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\n"
            writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
            answer = await reader.readuntil(b"\r\n\r\n")
            assert answer.startswith(b"HTTP/1.1 204"), answer
        writer.close()
        return len(body)

    return max(await asyncio.gather(*(connection() for _ in range(connections))))


def one_device(root: Path, items: int) -> Iterator[Row]:
    ratings = long_tail_ratings(100, items, 10_000)
    with LocalDeployment(root, Policy(scale=ratings.scale), 100) as local:
        local.operator.add_items(ratings.catalogue)
        *tokens, own = local.operator.issue_tokens([*ratings.users, "phone"]).values()
        local.operator.train(local.operator.request("factors", {"rank": 10, "rounds": 3}))
        everyone_reports(local, ratings, tokens)
        with hushrec.Device.open(root / "phone", local.file, token=own) as device:
            device.import_ratings(ratings.of(ratings.users[0]))
            yield Row(f"{items:,} items: the first `Device.sync`", seconds(device.sync), "s")
            yield Row(
                f"{items:,} items: `Device.recommend`", 1e3 * seconds(device.recommend, 201), "ms"
            )
    process = whole_process("device", "recommend", root / "phone")
    yield Row(f"{items:,} items: `hushrec device recommend`, whole process", process, "s")


def whole_process(*arguments: object) -> float:
    command = [*COMMAND, *arguments]
    return seconds(lambda: subprocess.run(command, check=True, capture_output=True), 7)
