"""Group commit: reports that arrive together share one call to the helper and one transaction."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from fastapi import Request

from hushrec.protocol.refusals import Refusal
from hushrec.service.connections import Connection, busy, connection_of

Receive = Callable[[Sequence[tuple[str, bytes]]], list[Refusal | None]]


class Room:
    def __init__(self) -> None:
        self._places: dict[str, Connection] = {}

    @contextmanager
    def taken(self, device: str, request: Request) -> Iterator[None]:
        """A device has one upload at a time. A retry takes the place of one that has stalled."""
        if earlier := self._places.get(device):
            if not earlier.lagging:
                raise busy()
            earlier.drop()
        self._places[device] = own = connection_of(request)
        try:
            yield
        finally:
            if self._places.get(device) is own:
                del self._places[device]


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
