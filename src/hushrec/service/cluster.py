"""A Dask cluster as `Workers`. It sees keys and ratings, so it must be its user's own.

Each job is tied to one worker, and its arguments are put there as data. Dask then neither moves
them nor shows them in its logs, and it is up to this module to repeat a job whose worker died.
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from itertools import count
from threading import RLock
from typing import Any
from urllib.parse import urlsplit

from hushrec.cores import (
    THREADS,
    Arguments,
    KeptArgument,
    Work,
    Workers,
    WorkersError,
    ahead,
    run_alone,
)
from hushrec.errors import InputError
from hushrec.io.link import is_loopback

_PATIENCE_SECONDS = 10
_LOOK_SECONDS = 1
_ATTEMPTS = 4

Started = tuple[str, Any]
"""A worker's address, and the future of something on it."""


@contextmanager
def workers_at(address: str | None) -> Iterator[Workers]:
    """The cluster of this scheduler; without one, this process's threads."""
    if address is None:
        yield THREADS
    else:
        with closing(Cluster(address)) as cluster:
            yield cluster


class Cluster(Workers):
    def __init__(self, address: str) -> None:
        self._address = _vetted(address if "://" in address else f"tcp://{address}")
        if not find_spec("distributed"):
            raise InputError("a cluster needs the extra `cluster`; install hushrec[cluster]")
        self._client: Any = None
        self._lock = RLock()
        self._turns = count()
        self._kept: dict[KeptArgument, Started] = {}
        self._checked: set[str] = set()
        try:
            self._places()
        except BaseException:
            self.close()
            raise

    @property
    def count(self) -> int:
        return len(self._places())

    def map(
        self, work: Work, jobs: Iterable[Arguments], *, locked: bool = False
    ) -> Iterator[bytes]:
        for job, started in ahead(((job, self._start(work, job)) for job in jobs), 2 * self.count):
            yield self._finish(work, job, started)

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _start(self, work: Work, job: Arguments) -> Started | None:
        """Start the job where its kept argument is, if that worker lives. None if it failed."""
        places = self._places()
        kept = [each for each in job if not isinstance(each, bytes)]
        with suppress(OSError, CancelledError), self._lock:
            homes = [self._kept[each] for each in kept if each in self._kept]
            if homes and all(
                at in places and held.done() and not held.cancelled() for at, held in homes
            ):
                worker = homes[0][0]
            else:
                worker = places[next(self._turns) % len(places)]
                self._kept |= {each: (worker, self._put(each.to_bytes(), worker)) for each in kept}
            sent = [self._put(x, worker) if isinstance(x, bytes) else self._kept[x][1] for x in job]
            return worker, self._client.submit(run_alone, work, *sent, workers=[worker], pure=False)
        return None

    def _put(self, data: bytes, worker: str) -> Any:
        return self._client.scatter([data], [worker], hash=False, timeout=_LOOK_SECONDS)[0]

    def _finish(self, work: Work, job: Arguments, started: Started | None) -> bytes:
        """Only one attempt's result is ever handed on, so no job counts twice."""
        for attempt in range(_ATTEMPTS):
            started = self._start(work, job) if attempt else started
            if started and (outcome := self._outcome(*started)):
                self.seconds += outcome[1]
                return outcome[0]
        raise WorkersError(
            f"a job lost its worker {_ATTEMPTS} times; see the logs and the memory of the "
            f"cluster at {self._address}"
        )

    def _outcome(self, worker: str, future: Any) -> tuple[bytes, float] | None:
        from distributed import KilledWorker

        with suppress(OSError, CancelledError, KilledWorker):
            while worker in self._places():
                with suppress(TimeoutError):
                    outcome: tuple[bytes, float] = future.result(_LOOK_SECONDS)
                    return outcome
        return None

    def _places(self) -> list[str]:
        """Each worker's address, once for each of its threads."""
        with self._lock:
            try:
                client = self._connected()
                if not (threads := client.nthreads()):
                    client.wait_for_workers(1, _PATIENCE_SECONDS)
                    threads = client.nthreads()
                self._check([_vetted(worker) for worker in threads if worker not in self._checked])
            except (OSError, CancelledError) as error:
                raise WorkersError(
                    f"found no Dask scheduler with workers at {self._address} ({error}); "
                    "start `dask scheduler` and `dask worker`, or correct the address"
                ) from None
        turns = range(max(threads.values()))
        return [worker for n in turns for worker in sorted(threads) if n < threads[worker]]

    def _check(self, joined: list[str]) -> None:
        """Workers may join at any time, and another version could give other sums."""
        if joined and _versions(self._client, joined) != {version("hushrec")}:
            raise WorkersError(
                f"install hushrec {version('hushrec')} on the scheduler and on every worker"
            )
        self._checked.update(joined)

    def _connected(self) -> Any:
        """A server outlives its scheduler's restarts."""
        from distributed import Client, Security

        if self._client and self._client.status == "running":
            return self._client
        self.close()
        self._client = None
        self._kept.clear()
        self._checked.clear()
        security = Security(require_encryption=self._address.startswith("tls://"))
        if security.require_encryption and not (security.tls_ca_file and security.tls_client_cert):
            raise InputError(
                "a tls:// cluster needs certificates; set DASK_DISTRIBUTED__COMM__TLS__CA_FILE, "
                "and DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT and __KEY"
            )
        self._client = Client(
            self._address, timeout=_PATIENCE_SECONDS, security=security, set_as_default=False
        )
        return self._client


def _versions(client: Any, workers: list[str]) -> set[object]:
    """Of the scheduler and of these workers. One that has just died has none."""
    answers = client.run(version, "hushrec", workers=workers, on_error="return").values()
    living = [each for each in answers if not isinstance(each, OSError)]
    try:
        return {client.run_on_scheduler(version, "hushrec"), *living}
    except PackageNotFoundError:
        return set()


def _vetted(address: str) -> str:
    """The address of a scheduler or a worker, if it is safe to send secrets there."""
    try:
        parts = urlsplit(address)
        host = parts.hostname if parts.scheme in ("tcp", "tls") and parts.port else None
    except ValueError:
        host = None
    if not host:
        raise InputError(
            f"{address[:80]!r} is no cluster address; give tls://HOST:PORT or tcp://127.0.0.1:PORT"
        )
    if parts.scheme != "tls" and not is_loopback(host):
        raise InputError(
            f"{address} is beyond loopback, so it needs TLS: run the scheduler and the workers "
            "with certificates and give tls://HOST:PORT, or start them with --host 127.0.0.1"
        )
    return address
