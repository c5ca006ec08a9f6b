"""Where a server listens, and on what terms."""

import logging
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from starlette.types import ASGIApp

from hushrec.errors import InputError
from hushrec.io.link import is_loopback

MAX_CONNECTIONS = 2_000

_DEFAULT_PORT = 8470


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

    def serve(self, app: ASGIApp, url: str, **uvicorn_settings: Any) -> None:
        """Run until SIGINT or SIGTERM, then finish the requests under way.

        By default the port is that of `url`, the server's public address.
        """
        config = uvicorn.Config(
            app,
            ssl_certfile=self.tls_cert,
            ssl_keyfile=self.tls_key,
            proxy_headers=self.proxy is not None,
            forwarded_allow_ips=self.proxy,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_graceful_shutdown=30,
            # An access log would be a second record of who took part, and from where.
            access_log=False,
            log_config=None,
            server_header=False,
            ws="none",
            **uvicorn_settings,
        )
        port = self.port or urlsplit(url).port or _DEFAULT_PORT
        try:
            config.load()
        except (ssl.SSLError, OSError) as error:
            raise InputError(f"cannot load the TLS certificate and key ({error})") from None
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            listener = socket.create_server((self.host, port), family=family)
        except OSError as error:
            raise InputError(f"cannot listen on {self.host}:{port} ({error.strerror})") from None
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        logging.getLogger("hushrec").info("listening on %s port %d", self.host, port)
        uvicorn.Server(config).run([listener])
