"""Uvicorn with its own loop of accepting, which counts a connection before its TLS handshake."""

import asyncio
import socket
import ssl
import sys
from contextlib import suppress
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from hushrec.io.link import PIECE_BYTES, socket_options
from hushrec.service.connections import STALL_SECONDS, Connection, Connections

MAX_CONNECTIONS = 2_000
MAX_HEADER_BYTES = 2**15

# For the database, the cluster and other servers.
_OTHER_FILES = 200
_PAUSE_SECONDS = 0.02


class HttpServer(uvicorn.Server):
    def __init__(
        self, app: ASGIApp, listener: socket.socket, tls: ssl.SSLContext | None, proxy: str | None
    ) -> None:
        self._listener, self._tls = listener, tls
        self._connections = Connections(_places())
        self._tasks: set[asyncio.Task[None]] = set()
        config = uvicorn.Config(
            self._connections.watching(app),
            proxy_headers=proxy is not None,
            forwarded_allow_ips=proxy,
            # Unlike httptools, h11 bounds headers, trailers and pipelined requests.
            http="h11",
            h11_max_incomplete_event_size=MAX_HEADER_BYTES,
            timeout_graceful_shutdown=30,
            # An access log would be a second record of who took part, and from where.
            access_log=False,
            log_config=None,
            # Anyone could fill the log with warnings about malformed requests.
            log_level="error",
            server_header=False,
            ws="none",
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets=[])

    async def main_loop(self) -> None:
        self._listener.setblocking(False)
        with self._listener:
            async with asyncio.TaskGroup() as group:
                chores = group.create_task(self._accept()), group.create_task(self._sweep())
                await super().main_loop()
                for chore in chores:
                    chore.cancel()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """An idle TLS client never answers a farewell, and is not waited for."""
        ending = asyncio.create_task(super().shutdown())
        while not (await asyncio.wait([ending], timeout=_PAUSE_SECONDS))[0]:
            self._connections.drop_idle()
        await ending

    async def _accept(self) -> None:
        """While no place is free, newcomers wait in the system's queue, in order."""
        loop = asyncio.get_running_loop()
        while True:
            while self._connections.full:
                self._connections.free_places()
                await asyncio.sleep(_PAUSE_SECONDS)
            try:
                accepted, (address, *_) = await loop.sock_accept(self._listener)
            except OSError:
                await asyncio.sleep(_PAUSE_SECONDS)
                continue
            connection = self._connections.add(address)
            self._tasks.add(task := loop.create_task(self._attend(accepted, connection)))
            task.add_done_callback(self._tasks.discard)

    async def _attend(self, accepted: socket.socket, connection: Connection) -> None:
        state = {**self.lifespan.state, "connection": connection}
        protocol = _Protocol(self.config, self.server_state, state)
        # The limit on stalling comes first; asyncio's own would cut a slow reply short.
        tls: dict[str, Any] = {"ssl": self._tls, "ssl_shutdown_timeout": 10 * STALL_SECONDS}
        try:
            connection.abort = asyncio.current_task().cancel  # type: ignore[union-attr]
            with suppress(OSError):
                for option in socket_options():
                    accepted.setsockopt(*option)
            transport, _ = await asyncio.get_running_loop().connect_accepted_socket(
                lambda: protocol, accepted, **(tls if self._tls else {})
            )
            transport.set_write_buffer_limits(PIECE_BYTES)
            connection.abort = transport.abort
            await protocol.lost.wait()
        except OSError:
            pass  # A failed handshake is the other end's affair.
        finally:
            self._connections.closed(connection)

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(STALL_SECONDS / 20)
            self._connections.drop_stalled(STALL_SECONDS)


class _Protocol(H11Protocol):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.lost = asyncio.Event()

    def data_received(self, data: bytes) -> None:
        self.app_state["connection"].moved(len(data))
        super().data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.lost.set()
        super().connection_lost(exc)


def _places() -> int:
    """As many connections as the limit on open files allows, once it is raised."""
    if sys.platform == "win32":
        return MAX_CONNECTIONS
    import resource

    wanted = MAX_CONNECTIONS + _OTHER_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    files = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < files:
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    return max(files - _OTHER_FILES, files // 2)
