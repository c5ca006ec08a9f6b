"""Every proxy here is a mock on loopback, which forwards nothing."""

import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from hushrec.errors import InputError
from hushrec.io.link import Link
from hushrec.protocol.deployment import Address
from hushrec.protocol.refusals import Refusal


@pytest.fixture
def first_bytes(monkeypatch):
    """Asks a mock server through a mock proxy. Gives what the named one received."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setitem(sys.modules, "socksio", None)
    mocks = {name: socket.create_server(("127.0.0.1", 0)) for name in ("server", "proxy")}
    places = {name: f"127.0.0.1:{mock.getsockname()[1]}" for name, mock in mocks.items()}

    def listen(mock):
        mock.settimeout(20)
        with mock.accept()[0] as caller:
            return caller.recv(1000)

    def ask(at, **environment):
        for name, value in environment.items():
            monkeypatch.setenv(name, value.format(**places))
        link = Link(Address(url=f"https://{places['server']}"), attempts=1)
        with closing(link), ThreadPoolExecutor() as pool:
            heard = pool.submit(listen, mocks[at])
            with pytest.raises(Refusal, match="proxy" if at == "proxy" else "cannot reach"):
                link.get("/health")
            return heard.result()

    yield ask
    for mock in mocks.values():
        mock.close()


@pytest.mark.parametrize("setting", ["http://{proxy}", "{proxy}"])
def test_an_http_proxy_is_used_whatever_the_other_settings(first_bytes, setting):
    others = {"ALL_PROXY": "socks5://{proxy}", "HTTP_PROXY": "::", "NO_PROXY": "[::1],a:b,10/8"}
    assert first_bytes("proxy", HTTPS_PROXY=setting, **others).startswith(b"CONNECT 127.0.0.1:")


@pytest.mark.parametrize("exempt", ["127.0.0.1", "{server}", "*"])
def test_an_exempt_server_is_reached_directly(first_bytes, exempt):
    tls_handshake = b"\x16"
    assert first_bytes("server", ALL_PROXY="socks5://{proxy}", NO_PROXY=exempt)[:1] == tls_handshake


@pytest.mark.parametrize(
    "setting",
    [
        "socks5://me:hunter2@127.0.0.1",
        "socks4://me:hunter2@127.0.0.1",
        "http://me:hunter2@127.0.0.1:port",
        "http://me:hunter2@127.0.0.1:99999",
        "http://",
        "http://..",
        "http://[",
    ],
)
def test_an_unusable_proxy_is_explained_without_its_password(first_bytes, setting, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", setting)
    with pytest.raises(InputError, match="HTTPS_PROXY") as refused:
        Link(Address(url="https://127.0.0.1"))
    assert "hunter2" not in str(refused.value)


def test_a_missing_file_of_authorities_is_explained(first_bytes, tmp_path):
    with pytest.raises(InputError, match="SSL_CERT_FILE"):
        first_bytes("server", SSL_CERT_FILE=str(tmp_path / "absent"))
