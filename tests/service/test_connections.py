"""Slow connections get their time; stalled ones shut nobody out."""

import socket
import ssl
import threading
import time
from contextlib import ExitStack, closing, suppress

import pytest
from certificates import self_signed
from crowds import ENDLESS_HEADER, SILENT, crowd, hard_file_limit, stalled_upload
from deployed import enrolled, eventually, running, start
from fastapi import Request

from hushrec.io.link import Link
from hushrec.protocol.deployment import Address
from hushrec.protocol.refusals import Refusal
from hushrec.protocol.store import MemoryStore
from hushrec.service import accepting, connections
from hushrec.service.folders import fingerprint
from hushrec.service.recommender.uploads import Room
from hushrec.service.web import Binary, Service, only, read_body

STALL = 1.0
BODY = bytes(range(256)) * 2**13


class Served:
    """A small server in this process, with its own limits."""

    def __init__(self, stack, folder, secure):
        self.stack, tls, self.ca, room = stack, None, None, Room()
        if secure:
            tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            tls.load_cert_chain(*self_signed(folder)[1::2])
            self.ca = (folder / "tls.crt").read_text()
        app, known = Service("test", MemoryStore(), b""), [only(test=fingerprint("t"))]

        @app.post("/echo", dependencies=known)
        async def echo(request: Request):
            return Binary(await read_body(request))

        @app.post("/one", dependencies=known)
        async def one(request: Request):
            with room.taken("device", request):
                return Binary(await read_body(request))

        app.get("/large", dependencies=known)(lambda: Binary(BODY * 8))
        listener = socket.create_server(("127.0.0.1", 0), backlog=500)
        self.port, server = (
            listener.getsockname()[1],
            accepting.HttpServer(app, listener, tls, None),
        )
        self.server, self.connections = server, server._connections
        (thread := threading.Thread(target=server.run)).start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)

    def link(self, port=None, **options):
        url = f"http{'s' if self.ca else ''}://127.0.0.1:{port or self.port}"
        return self.stack.enter_context(closing(Link(Address(url=url, ca=self.ca), "t", **options)))

    def opened(self, *parts):
        plain = socket.create_connection(("127.0.0.1", self.port), timeout=20)
        if self.ca and parts:
            context = ssl.create_default_context(cadata=self.ca)
            plain = context.wrap_socket(plain, server_hostname="127.0.0.1")
        plain.sendall(b"".join(parts))
        return self.stack.enter_context(plain)

    def slowly(self, bytes_a_second):
        """The port of a relay for one connection."""
        relay = self.stack.enter_context(socket.create_server(("127.0.0.1", 0)))

        def carry(source, sink):
            source.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
            with source, suppress(OSError):
                while piece := source.recv(2**15):
                    sink.sendall(piece)
                    time.sleep(len(piece) / bytes_a_second)
                sink.shutdown(socket.SHUT_RDWR)

        def join():
            ends = relay.accept()[0], socket.create_connection(("127.0.0.1", self.port))
            threading.Thread(target=carry, args=ends, daemon=True).start()
            carry(*ends[::-1])

        threading.Thread(target=join, daemon=True).start()
        return relay.getsockname()[1]


@pytest.fixture
def serve(tmp_path):
    with ExitStack() as stack:
        yield lambda secure=True: Served(stack, tmp_path, secure)


def test_a_slow_upload_and_download_outlast_the_time_limit(serve, monkeypatch):
    monkeypatch.setattr(accepting, "STALL_SECONDS", STALL)
    served = serve()
    link = served.link(served.slowly(len(BODY) / (1.5 * STALL)), attempts=1, timeout=STALL)
    assert link.post("/echo", BODY) == BODY


def test_a_client_gives_up_on_a_server_that_stops_reading():
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        address = Address(url=f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with closing(Link(address, attempts=1, timeout=0.1)) as link, pytest.raises(Refusal):
            link.post("/echo", BODY * 8)


def test_whatever_makes_no_progress_is_dropped(serve, monkeypatch):
    monkeypatch.setattr(accepting, "STALL_SECONDS", STALL)
    served = serve()
    unread = b"GET /large HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer t\r\n\r\n"
    for opening in (SILENT, ENDLESS_HEADER, stalled_upload("t", 5_000, "/echo"), [unread]):
        served.opened(*opening)
    assert served.connections._all
    eventually(lambda: not served.connections._all)
    assert served.connections._held == 0


def test_stopping_drops_the_idle_and_finishes_an_upload(serve):
    served = serve()
    uploading = served.opened(*stalled_upload("t", 5_000, "/echo"))
    served.link().get("/health")
    served.server.should_exit = True
    eventually(lambda: len(served.connections._all) == 1)
    uploading.sendall(bytes(1_000))
    assert uploading.recv(12) == b"HTTP/1.1 200"


def test_a_long_header_is_refused_at_once(serve):
    assert serve(False).opened(*ENDLESS_HEADER * 2).recv(12) == b"HTTP/1.1 400"


def test_stalled_uploads_give_up_their_memory_and_their_place(serve, monkeypatch):
    monkeypatch.setattr(connections, "MAX_BYTES_IN_FLIGHT", 2 * len(BODY))
    served = serve(False)
    for path in ("/echo", "/one"):
        stalled = served.opened(*stalled_upload("t", len(BODY) + 2_000, path))
        eventually(lambda: served.connections._held > len(BODY))
        assert served.link().post(path, b"honest") == b"honest"
        assert stalled.recv(1) == b""


def test_a_crowd_without_tls_handshakes_or_with_endless_requests_leaves_room(serve, monkeypatch):
    monkeypatch.setattr(accepting, "MAX_CONNECTIONS", 1)
    monkeypatch.setattr(accepting, "_OTHER_FILES", 0)
    served = serve()
    served.opened(b"GET /health HTTP/1.1\r\nHost: x\r\n\r\n" * 2_000)
    served.opened(*SILENT)
    assert served.link(attempts=1).post("/echo", b"honest") == b"honest"


def test_a_device_reports_among_crowds_at_both_servers_with_few_files(tmp_path):
    with hard_file_limit(128), running(tmp_path) as local, ExitStack() as crowds:
        devices = enrolled(local, tmp_path)
        start(local)
        tokens = local.operator.issue_tokens(list(map(str, range(60)))).values()
        openings = [SILENT, ENDLESS_HEADER] * 60 + [stalled_upload(t, 1_050) for t in tokens]
        for address in local.addresses.values():
            arrived = crowds.enter_context(crowd(int(address.url.rpartition(":")[2]), openings))
        eventually(lambda: len(arrived) == len(openings))
        devices[0].sync()
        assert [*devices[0].traffic().outcomes.values()] == ["acknowledged"]
    assert not any("Traceback" in local.log(role).read_text() for role in local.addresses)
