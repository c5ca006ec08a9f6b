"""Sharing a server's connections and memory, so that those who stall cannot shut others out.

Nothing has a time limit while it moves. When places or memory run short, they are taken from
connections that keep the server waiting. A *stranger* is one that has shown no credential.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hushrec.io.link import PIECE_BYTES
from hushrec.protocol.refusals import Cause, Refusal

STALL_SECONDS = 60
MAX_BYTES_IN_FLIGHT = 2**28

# When room is short, a connection is safe while it is no further behind the pace than this.
_GRACE_SECONDS = 0.5
# The pace is this many bytes a second, or all that the connection holds in so many seconds.
_LEAST_PACE = 1_000
_HOLDING_SECONDS = 30


class Connection:
    def __init__(self, address: str) -> None:
        self.address = address
        self.caller: str | None = None
        self.abort: Callable[[], object] = lambda: None
        self.open = True
        self.dropped = False
        self.held = 0
        self.requests = 0
        self.working = 0
        self.loitering = False
        self.heard = self.paced = self._began = time.monotonic()

    @property
    def lagging(self) -> bool:
        """Whether it may be dropped to make room. Endless requests as a stranger buy no safety."""
        behind = time.monotonic() - self.paced > _GRACE_SECONDS
        return behind and not self.dropped and (self.loitering or not self.working)

    def moved(self, size: int) -> None:
        if self.caller:
            self.heard = time.monotonic()
            pace = max(_LEAST_PACE, self.held / _HOLDING_SECONDS)
            self.paced = min(self.heard, self.paced + size / pace)

    def drop(self) -> None:
        self.dropped = True
        self.abort()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """For the other end. The time that the server took until now is not held against it."""
        self.rest()
        try:
            yield
        finally:
            self.work()

    def work(self) -> None:
        self.working += 1
        self._began = time.monotonic()

    def rest(self) -> None:
        self.working -= 1
        self.heard = time.monotonic()
        if not self.loitering:
            self.paced = min(self.heard, self.paced + self.heard - self._began)


def connection_of(request: Request) -> Connection:
    connection: Connection = request.state.connection
    return connection


def identify(request: Request, caller: str) -> None:
    """Note that this request showed `caller`'s credential."""
    connection = connection_of(request)
    request.state.identified, connection.caller, connection.loitering = True, caller, False
    connection.paced = time.monotonic()


class Connections:
    def __init__(self, places: int) -> None:
        self._places = places
        self._all: set[Connection] = set()
        self._held = 0

    @property
    def full(self) -> bool:
        return len(self._all) >= self._places

    def add(self, address: str) -> Connection:
        self._all.add(connection := Connection(address))
        return connection

    def closed(self, connection: Connection) -> None:
        """It keeps its place until the work that it asked for has ended."""
        # Letting go of the transport frees its buffers now, and not at the next collection.
        connection.open, connection.abort = False, lambda: None
        if not connection.requests:
            self._all.discard(connection)

    def drop_stalled(self, seconds: float) -> None:
        since = time.monotonic() - seconds
        for connection in [each for each in self._all if each.heard < since and not each.working]:
            connection.drop()

    def drop_idle(self) -> None:
        for connection in [each for each in self._all if each.lagging and not each.requests]:
            connection.drop()

    def free_places(self) -> None:
        """Strangers and callers can each keep half of the places.

        Of the more numerous, the address or caller with most connections loses its slowest first.
        """
        strangers = {each for each in self._all if not each.caller}
        larger = max(strangers, self._all - strangers, key=len)
        counts, ranked = Counter[str](), []
        for each in sorted(larger, key=lambda each: -each.paced):
            counts[owner := each.caller or each.address] += 1
            ranked.append((counts[owner], -each.paced, each))
        ranked.sort(key=lambda entry: entry[:2], reverse=True)
        # Only the worse half is at risk: a flood must not reach the rest while it is in its grace.
        lagging = [each for *_, each in ranked[: len(ranked) // 2 + 1] if each.lagging]
        for each in lagging[: self._places // 8 + 1]:
            each.drop()

    def watching(self, app: ASGIApp) -> ASGIApp:
        async def watched(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] != "http":
                return await app(scope, receive, send)
            connection, held = scope["state"]["connection"], 0

            async def receive_within_room() -> Message:
                nonlocal held
                with connection.waiting():
                    message = await receive()
                if size := len(message.get("body", b"")):
                    self._find_room(connection, size)
                    held += size
                    self._hold(connection, size)
                return message

            connection.requests += 1
            connection.work()
            try:
                await app(scope, receive_within_room, lambda part: _send(connection, send, part))
            finally:
                self._hold(connection, -held)
                if "identified" not in scope["state"]:
                    connection.caller, connection.loitering = None, True
                connection.rest()
                connection.requests -= 1
                if not connection.open:
                    self.closed(connection)

        return watched

    def _hold(self, connection: Connection, size: int) -> None:
        connection.held += size
        self._held += size

    def _find_room(self, connection: Connection, size: int) -> None:
        """A body starts only below half of the limit, so that those under way can finish."""
        limit = MAX_BYTES_IN_FLIGHT if connection.held else MAX_BYTES_IN_FLIGHT // 2
        if self._held + size <= limit:
            return
        others = [each for each in self._all if each.held and each is not connection]
        others = [each for each in others if not each.dropped]
        held = connection.held + size + sum(each.held for each in others)
        for each in sorted(others, key=lambda each: each.paced):
            if held > limit and each.lagging:
                each.drop()
                held -= each.held
        # The largest always goes on, so that one of them ends.
        if held > limit and any(each.held > connection.held for each in others if not each.dropped):
            raise busy()


def busy() -> Refusal:
    return Refusal(Cause.UNAVAILABLE, "the server is busy; send it again shortly")


async def _send(connection: Connection, send: Send, message: Message) -> None:
    """In pieces, so that a slow reader shows progress and holds no copy of the whole."""
    body = message.get("body", b"")
    for start in range(0, len(body) or 1, PIECE_BYTES):
        piece = message
        if len(body) > PIECE_BYTES:
            more = start + PIECE_BYTES < len(body) or message.get("more_body", False)
            piece = {**message, "body": body[start : start + PIECE_BYTES], "more_body": more}
        with connection.waiting():
            await send(piece)
        connection.moved(len(piece.get("body", b"")))
