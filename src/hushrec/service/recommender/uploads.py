"""Group commit: reports that arrive together share one call to the helper and one transaction."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from hushrec.protocol.refusals import Cause, Refusal

Receive = Callable[[Sequence[tuple[str, bytes]]], list[Refusal | None]]

MAX_BYTES_IN_FLIGHT = 2**27


class Room:
    def __init__(self) -> None:
        self._in_flight: dict[str, int] = {}
        self._bytes = 0

    @contextmanager
    def taken(self, device: str, size: int) -> Iterator[None]:
        """Memory for one upload. A device gets one place, so that it cannot crowd others out."""
        if device in self._in_flight or (self._bytes and self._bytes + size > MAX_BYTES_IN_FLIGHT):
            raise Refusal(Cause.UNAVAILABLE, "the server is busy; send it again shortly")
        self._in_flight[device] = size
        self._bytes += size
        try:
            yield
        finally:
            self._bytes -= self._in_flight.pop(device)


class Uploads:
    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._waiting: list[tuple[str, bytes, asyncio.Future[Refusal | None]]] = []
        self._committer: asyncio.Task[None] | None = None
        self.room = Room().taken

    async def submit(self, device: str, body: bytes) -> None:
        """Return once the report is durable and counted; otherwise raise its refusal."""
        verdict = asyncio.get_running_loop().create_future()
        self._waiting.append((device, body, verdict))
        if self._committer is None or self._committer.done():
            self._committer = asyncio.create_task(self._commit())
        if refusal := await asyncio.shield(verdict):
            raise Refusal(refusal.cause, refusal.message)

    async def _commit(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            try:
                verdicts = await asyncio.to_thread(self._receive, [each[:2] for each in batch])
            except Exception as error:
                for *_, waiter in batch:
                    waiter.set_exception(error)
            else:
                for (*_, waiter), verdict in zip(batch, verdicts, strict=True):
                    waiter.set_result(verdict)
