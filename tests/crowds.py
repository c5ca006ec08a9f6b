"""Connections that stall, for a server that the caller has started on 127.0.0.1."""

import asyncio
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from functools import cache
from unittest.mock import patch

_MOST_SECONDS = 120

SILENT = ()
ENDLESS_HEADER = (b"GET /health HTTP/1.1\r\nHost: x\r\nX-Filler: " + b"a" * 20_000,)


_zeros = cache(bytes)


def stalled_upload(token, size, path="/v1/reports"):
    """All of a body but its last thousand bytes."""
    head = f"POST {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\n"
    return f"{head}Content-Length: {size}\r\n\r\n".encode(), _zeros(size - 1_000)


@contextmanager
def hard_file_limit(files):
    """For the processes that start meanwhile."""
    limited = ["sh", "-c", f'ulimit -n {files} && exec "$@"', "sh"]
    start = subprocess.Popen
    with patch("subprocess.Popen", lambda command, **options: start(limited + command, **options)):
        yield


@contextmanager
def crowd(port, openings, authority=None):
    """One connection for each opening, which then trickles a byte now and then, or stays silent.

    Gives the openings sent so far. It ends with the context, or after two minutes.
    """
    tls = ssl.create_default_context(cadata=authority) if authority else None
    arrived, over = [], threading.Event()

    async def stall(opening, arriving):
        with suppress(OSError):
            async with arriving:
                try:
                    secure = tls if opening else None
                    reader, writer = await asyncio.open_connection("127.0.0.1", port, ssl=secure)
                    writer.writelines(opening)
                finally:
                    arrived.append(opening)
            try:
                while not (reader.at_eof() or writer.is_closing()):
                    await asyncio.sleep(2)
                    writer.write(b"a" if opening else b"")
            finally:
                writer.transport.abort()

    async def run():
        arriving = asyncio.Semaphore(500)
        tasks = [asyncio.create_task(stall(opening, arriving)) for opening in openings]
        await asyncio.to_thread(over.wait, _MOST_SECONDS)
        for task in tasks:
            task.cancel()

    (thread := threading.Thread(target=asyncio.run, args=[run()])).start()
    try:
        yield arrived
    finally:
        over.set()
        thread.join()
