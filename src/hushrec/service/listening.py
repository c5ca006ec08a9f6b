"""Where a server listens, and on what terms."""

import logging
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from starlette.types import ASGIApp

from hushrec.errors import InputError
from hushrec.io.link import is_loopback
from hushrec.service.accepting import HttpServer

_DEFAULT_PORT = 8470
_QUEUE = 4_096


@dataclass(frozen=True)
class Listening:
    """`proxy` lists the addresses of proxies that end TLS and set X-Forwarded-Proto."""

    host: str = "127.0.0.1"
    port: int | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    proxy: str | None = None

    def __post_init__(self) -> None:
        if (self.tls_cert is None) != (self.tls_key is None):
            raise InputError("TLS needs both --tls-cert and --tls-key")
        if not (is_loopback(self.host) or self.tls_cert or self.proxy):
            raise InputError(
                f"{self.host} is beyond loopback, so it needs TLS: give --tls-cert and --tls-key, "
                "or name the proxy that ends TLS with --proxy"
            )

    def serve(self, app: ASGIApp, url: str, tls: ssl.SSLContext | None = None) -> None:
        """Run until SIGINT or SIGTERM, then finish the requests under way.

        By default the port is that of `url`, the server's public address.
        """
        tls, port = tls or self._tls(), self.port or urlsplit(url).port or _DEFAULT_PORT
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            listener = socket.create_server((self.host, port), family=family, backlog=_QUEUE)
        except OSError as error:
            raise InputError(f"cannot listen on {self.host}:{port} ({error.strerror})") from None
        logging.getLogger("hushrec").info("listening on %s port %d", self.host, port)
        HttpServer(app, listener, tls, self.proxy).run()

    def _tls(self) -> ssl.SSLContext | None:
        if not self.tls_cert:
            return None
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(self.tls_cert, self.tls_key)
        except OSError as error:
            raise InputError(f"cannot load the TLS certificate and key ({error})") from None
        return context
