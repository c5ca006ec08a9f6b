"""Which web pages may call the recommender from a browser."""

import re

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from hushrec.errors import InputError
from hushrec.io.link import is_loopback

_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*)://([a-z0-9._-]+|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?/?")
_USUAL_PORTS = {"http": "80", "https": "443"}
_PREFLIGHT_SECONDS = 7_200


def read_origins(listed: str) -> list[str]:
    """Comma-separated origins, each as a browser writes it."""
    return [_origin(each) for each in listed.replace(",", " ").split()]


def open_to(origins: list[str], app: ASGIApp) -> ASGIApp:
    """Only the API is opened, and never to cookies: the operator's page stays its own origin's."""
    if not origins:
        return app
    shared = CORSMiddleware(
        app,
        allow_origins=origins,
        allow_methods=["*"],
        allow_headers=["*"],
        expose_headers=["ETag"],
        max_age=_PREFLIGHT_SECONDS,
    )

    async def routed(scope: Scope, receive: Receive, send: Send) -> None:
        api = re.match(r"/v\d+/", scope.get("path", ""))
        await (shared if api else app)(scope, receive, send)

    return routed


def _origin(given: str) -> str:
    if not (parts := _ORIGIN.fullmatch(given.lower())):
        raise InputError(
            f"{given!r} is not an origin; name each like https://shop.example.org, "
            "in ASCII, with no path and no wildcard"
        )
    scheme, host, port = parts.groups()
    if scheme == "http" and not is_loopback(host.strip("[]")):
        raise InputError(f"{given} is beyond this machine, so it needs TLS; use https://")
    return f"{scheme}://{host}" + (f":{port}" if port and port != _USUAL_PORTS.get(scheme) else "")
