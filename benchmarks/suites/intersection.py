"""Matching customers, half of them shared: speed beside openmined.psi, and memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from harness import Bench, Row, seconds

from hushrec import read_ratings
from hushrec.evaluation.partner.pair import Pair
from hushrec.partner.company import Company
from hushrec.service.local import free_address

HUSHREC = [sys.executable, "-m", "hushrec", "partner"]


def run(bench: Bench) -> Iterator[Row]:
    a, b = (Company(read_ratings(table, scale=(1, 5))) for table in _tables(100_000))
    guest, start = Pair(a, b, "basic").guest, time.process_time()
    ours, cpu = seconds(guest.match), time.process_time() - start
    assert len(guest.roster().customers) == 50_000
    theirs = bench.peer("intersection_openmined", 20_000)
    work, peer = "Intersect 100,000 with 100,000 ids", "openmined.psi (20,000, scaled)"
    yield Row(f"{work}, all cores (the peer uses one)", ours, "s", peer, 5 * theirs["seconds"])
    yield Row(work, cpu, "CPU s", peer, 5 * theirs["cpu"])
    with tempfile.TemporaryDirectory() as root:
        yield from _commands(Path(root), 1_000_000)


def _tables(count: int) -> Iterator[pl.DataFrame]:
    for first in (0, count // 2):
        users = [f"customer-{first + n}" for n in range(count)]
        yield pl.DataFrame({"user": users, "item": "x", "rating": 3})


def _commands(root: Path, count: int) -> Iterator[Row]:
    """The real commands, over TLS on loopback."""
    url = free_address().url.replace("http", "https")
    for side, table in zip("ab", _tables(count), strict=True):
        (root / side).mkdir()
        table.write_csv(root / side / "ratings.csv")
        _start(root / side, "init", side, "--url", url).communicate()
    for side, other in ("ab", "ba"):
        _start(root / side, "trust", root / other / "partnership" / "public.toml").communicate()
    common = ["ratings.csv", "--scale", "1", "5", "--yes"]
    server = _start(root / "a", "serve", *common, "--no-tastes")
    try:
        assert any("listening" in line for line in server.stdout)
        start, client = time.perf_counter(), _start(root / "b", "match", *common, "--json")
        assert json.loads(client.stdout.read().splitlines()[-1])["shared_users"] == count // 2
        yield Row(f"`partner match`, {count:,} a side", time.perf_counter() - start, "s")
    finally:
        server.terminate()
    for side, process in (("A", server), ("B", client)):
        yield Row(f"Peak memory at {side}", os.wait4(process.pid, 0)[2].ru_maxrss / 1000, "MB")


def _start(folder: Path, *arguments: object) -> subprocess.Popen[str]:
    command = [*HUSHREC, *map(str, arguments)]
    return subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
