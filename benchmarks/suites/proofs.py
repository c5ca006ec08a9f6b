"""Proving and verifying a report, beside the NumPy sketch that `--prototype` names.

The sketch's speed depends on whether the C library keeps the memory that it frees, and hushrec's
larger blocks make it do so. So the two are timed taking turns in one process, and each alone.
"""

import os
import runpy
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from harness import Bench, Row, seconds
from threadpoolctl import threadpool_limits

from hushrec.crypto import pine

BOUND, BATCH = 2**10, 32
# For each length: the calls of the norm's gadget that the sketch chooses, and the timed batches.
CASES = {8_500: (31, 15), 128_000: (127, 3)}
ROLES = ("device", "recommender", "helper")

Steps = dict[str, Callable[[], object]]


def run(bench: Bench) -> Iterator[Row]:
    if bench.prototype is None:
        print("skipped: the peer, since --prototype is not given", file=sys.stderr)
    sides = [_hushrec, partial(_sketch, bench.prototype)] if bench.prototype else [_hushrec]
    for length in CASES:
        settings = {"each alone": [_in_new_process([side], length)[0] for side in sides]}
        if bench.prototype:
            settings["in one process"] = _in_new_process(sides, length)
        for setting, (ours, *peer) in settings.items():
            for role in ROLES:
                work, theirs = (
                    f"{length:,} values, {role}, {setting}",
                    peer[0][role] if peer else None,
                )
                yield Row(work, ours[role], "CPU ms", "sketch", theirs)

        instance, seeds = pine.Pine(length, BOUND), [os.urandom(32) for _ in range(1000)]
        summing = seconds(partial(pine.helper_total, instance, seeds), 3, time.process_time)
        yield Row(f"{length:,} values, the helper's sum, for each report", summing, "CPU ms")
        size = instance.leader_bytes + pine.PUBLIC_BYTES + pine.HELPER_BYTES
        yield Row(f"{length:,} values, beyond 4 bytes a value", (size - 4 * length) / 1000, "kB")


def _in_new_process(sides: list[Callable[[int], Steps]], length: int) -> list[dict[str, float]]:
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        return pool.submit(_milliseconds, sides, length).result()


def _milliseconds(sides: list[Callable[[int], Steps]], length: int) -> list[dict[str, float]]:
    """For each side and role, the median CPU time of a report."""
    with threadpool_limits(1):
        steps, times = [side(length) for side in sides], defaultdict(list)
        for _ in range(CASES[length][1]):
            for role in ROLES:
                for side, own in enumerate(steps):
                    times[side, role].append(seconds(own[role], clock=time.process_time))
    return [
        {role: 1000 * statistics.median(times[side, role]) / BATCH for role in ROLES}
        for side in range(len(sides))
    ]


def _inputs(length: int) -> list[tuple[np.ndarray, bytes, bytes]]:
    vectors = (np.random.default_rng(seed).normal(size=length) for seed in range(BATCH))
    on_grid = (np.trunc(each * BOUND / np.linalg.norm(each)).astype(np.int64) for each in vectors)
    return [(each, os.urandom(pine.NONCE_BYTES), os.urandom(pine.RAND_BYTES)) for each in on_grid]


def _hushrec(length: int) -> Steps:
    instance, key, inputs = pine.Pine(length, BOUND), os.urandom(pine.KEY_BYTES), _inputs(length)
    nonces = [nonce for _, nonce, _ in inputs]
    publics, *shares = zip(*(pine.shard(instance, *each) for each in inputs), strict=True)

    def query(server: pine.Server) -> list:
        return pine.query(instance, server, key, nonces, publics, shares[server])

    verifiers = list(map(query, pine.Server))

    def verify(server: pine.Server) -> None:
        verifiers[server] = query(server)
        assert all(map(partial(pine.decide, instance), publics, *verifiers))

    return _steps(partial(pine.shard, instance), inputs, verify)


def _sketch(path: Path, length: int) -> Steps:
    instance = runpy.run_path(str(path))["Pine"](length, BOUND, 150, -(-length // CASES[length][0]))
    key, inputs = os.urandom(pine.KEY_BYTES), _inputs(length)
    reports = [(each[1], *instance.prove(*each)) for each in inputs]

    def query(server: int) -> list:
        return [instance.query(key, server, *each[:2], each[2 + server]) for each in reports]

    verifiers = [query(0), query(1)]

    def verify(server: int) -> None:
        verifiers[server] = query(server)
        assert all(map(instance.accepts, *verifiers))

    return _steps(instance.prove, inputs, verify)


def _steps(prove: Callable, inputs: list[tuple], verify: Callable) -> Steps:
    def prove_all() -> None:
        for each in inputs:
            prove(*each)

    return dict(
        zip(ROLES, [prove_all, *(partial(verify, each) for each in pine.Server)], strict=True)
    )
