"""Spreading work over this machine's cores.

Threads suffice, because NumPy, SciPy, OpenSSL and GMP release the interpreter's lock.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from threading import current_thread
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

_WORKER = "hushrec-core"


def core_count() -> int:
    """The cores that this process may use; HUSHREC_CORES overrides it."""
    if (chosen := os.environ.get("HUSHREC_CORES", "")).isdecimal():
        return max(1, int(chosen))
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def spread(work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
    """Like `map`, on all cores. It runs only a few jobs ahead, so that memory stays flat."""
    cores = core_count()
    if cores == 1 or current_thread().name.startswith(_WORKER):
        yield from map(work, jobs)
        return
    with ThreadPoolExecutor(cores, _WORKER) as pool:
        running: deque[Future[Result]] = deque()
        for job in jobs:
            running.append(pool.submit(work, job))
            if len(running) > cores + 1:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
