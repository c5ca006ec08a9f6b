"""Spreading work over this machine's cores.

`spread` uses threads, which suffice for long calls to NumPy, SciPy, OpenSSL and GMP, since those
release the interpreter's lock. Work for `Workers` is bytes in and bytes out, so it can also go to
other processes and machines.
"""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Protocol, TypeVar

from hushrec.errors import HushrecError

Job = TypeVar("Job")
Result = TypeVar("Result")

_has_one_core = ContextVar("has_one_core", default=False)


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
    if cores == 1 or _has_one_core.get():
        yield from map(work, jobs)
        return
    with ThreadPoolExecutor(cores, "hushrec-core", _has_one_core.set, (True,)) as pool:
        yield from map(Future.result, ahead((pool.submit(work, job) for job in jobs), cores + 1))


def ahead(started: Iterable[Job], count: int) -> Iterator[Job]:
    """The same items, each handed on only once `count` more have been drawn."""
    drawn: deque[Job] = deque()
    for each in started:
        drawn.append(each)
        if len(drawn) > count:
            yield drawn.popleft()
    while drawn:
        yield drawn.popleft()


class WorkersError(HushrecError):
    """Work could not be done elsewhere. The same work may succeed later."""


class KeptArgument(Protocol):
    """An argument of many jobs, which a cluster sends once and keeps on one worker."""

    def to_bytes(self) -> bytes: ...


Arguments = tuple[bytes | KeptArgument, ...]
Work = Callable[..., bytes]
"""A function at a module's top level, from bytes to bytes. It may be run again after a failure."""


class Workers:
    """Where work is done: here, this process's threads. Subclasses reach further."""

    seconds = 0.0
    """The CPU time that the results so far took in other processes."""

    @property
    def count(self) -> int:
        return core_count()

    def cpu_time(self) -> float:
        """A clock of CPU time, here and in the workers."""
        return time.process_time() + self.seconds

    def expect(self, seconds: float) -> None:
        """Be told about how much CPU time the coming work takes."""

    def map(
        self, work: Work, jobs: Iterable[Arguments], *, locked: bool = False
    ) -> Iterator[bytes]:
        """The results, in order. `locked` work makes short calls, so threads would slow it."""
        return (map if locked else spread)(lambda job: work(*as_bytes(job)), jobs)

    def share(
        self,
        work: Work,
        items: Sequence[Job],
        encode: Callable[[Sequence[Job]], bytes],
        sizes: tuple[int, int],
        *,
        locked: bool = False,
    ) -> Iterator[bytes]:
        """Work on equal runs of items. `sizes` are the fewest worth sending, and the most."""
        if len(items) <= sizes[0]:
            return map(work, [encode(items)] if items else [])
        size = min(max(sizes[0], -(-len(items) // self.count)), sizes[1])
        jobs = ((encode(items[first : first + size]),) for first in range(0, len(items), size))
        return self.map(work, jobs, locked=locked)


THREADS = Workers()


def as_bytes(job: Arguments) -> list[bytes]:
    return [each if isinstance(each, bytes) else each.to_bytes() for each in job]


def run_alone(work: Work, *arguments: bytes) -> tuple[bytes, float]:
    """In a worker, which has one core to itself: the result, and its CPU time."""
    _has_one_core.set(True)
    started = time.thread_time()
    return work(*arguments), time.thread_time() - started
