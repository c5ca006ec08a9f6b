"""This machine's cores as processes, for work that is long enough to pay for starting them."""

import signal
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor, wait
from multiprocessing import parent_process
from typing import Any

from hushrec.cores import (
    Arguments,
    Work,
    Workers,
    WorkersError,
    ahead,
    as_bytes,
    core_count,
    run_alone,
)

_SECONDS_FOR_EACH = 0.8
"""The least work that is worth a process: a few times what it takes to start one."""
_MOST = 60  # Windows can wait for no more.
_IDLE_SECONDS = 300
"""The processes stay for the next simulation, and end by themselves if none comes."""
_ONE_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


class Processes(Workers):
    """Once told to `expect` much, it gives locked work to processes. The rest needs no copying."""

    _pool: Any = None
    _started = 0
    _unfinished = 0

    @property
    def count(self) -> int:
        return self._started or core_count()

    def expect(self, seconds: float) -> None:
        wanted = min(core_count(), int(seconds / _SECONDS_FOR_EACH), _MOST)
        # A child of multiprocessing shares the cores already, and could not end before its pool.
        if wanted < 2 or parent_process():
            return
        # Unlike multiprocessing, loky neither forks nor runs the caller's script again.
        from loky import get_reusable_executor

        self._started = wanted
        self._pool = get_reusable_executor(
            wanted,
            timeout=_IDLE_SECONDS,
            initializer=signal.signal,
            initargs=(signal.SIGINT, signal.SIG_IGN),
            env=_ONE_THREAD,
        )

    def map(
        self, work: Work, jobs: Iterable[Arguments], *, locked: bool = False
    ) -> Iterator[bytes]:
        if not (self._pool and locked):
            yield from super().map(work, jobs, locked=locked)
            return
        started = (self._pool.submit(run_alone, work, *as_bytes(job)) for job in jobs)
        self._unfinished += 1
        try:
            for future in ahead(started, self.count + 1):
                # A wait without a limit is deaf to Ctrl-C, on Windows and once Polars is loaded.
                while not future.done():
                    wait([future], 0.2)
                result, seconds = future.result()
                self.seconds += seconds
                yield result
        except BrokenExecutor as error:
            raise WorkersError(
                "a worker process died, perhaps for lack of memory; "
                "set HUSHREC_CORES to use fewer, or to 1 for none"
            ) from error
        self._unfinished -= 1

    def close(self) -> None:
        """Stop the work that nobody waits for any more, as after Ctrl-C."""
        if self._unfinished:
            self._pool.shutdown(kill_workers=True)
