"""Serving the Jukebox page to the device's owner, and to nobody else.

The secret is in the page's path. A cookie would not do: a browser sends it to every port of
127.0.0.1, and so to any other user of the machine who listens on one.
"""

import hmac
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread
from typing import Annotated

import uvicorn
from fastapi import Depends, FastAPI, Request, Response
from starlette.exceptions import HTTPException

from hushrec.device.device import Device
from hushrec.errors import HushrecError, InputError
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.service.pages.browser import page, read_form, see_other
from hushrec.service.pages.jukebox import JukeboxPage
from hushrec.service.web import STATUS

_HOST = "127.0.0.1"


def jukebox_app(jukebox: JukeboxPage, port: int, secret: str) -> FastAPI:
    # A browser leaves the default port out.
    hosts = {f"{name}:{port}".removesuffix(":80") for name in (_HOST, "localhost")}
    stranger = "this page opens only at the whole address that hushrec printed when it started"

    async def owner_only(request: Request, key: str) -> None:
        host, origin = request.headers.get("host"), request.headers.get("origin")
        own_origin = origin == f"http://{host}" or (origin is None and request.method == "GET")
        knows_secret = hmac.compare_digest(key.encode(errors="replace"), secret.encode())
        if not (host in hosts and own_origin and knows_secret):
            raise Refusal(Cause.NOT_ALLOWED, stranger)

    async def refuse(_: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            error = Refusal(Cause.NOT_ALLOWED, stranger)
        status = STATUS.get(error.cause, 400) if isinstance(error, Refusal) else 500
        return page("refused.html", status, why=str(error))

    app = FastAPI(
        openapi_url=None,
        redirect_slashes=False,
        dependencies=[Depends(owner_only)],
        exception_handlers={HushrecError: refuse, HTTPException: refuse},
    )

    @app.get("/{key}")
    def show(q: str = "", sheet: int = 1) -> Response:
        return page("jukebox.html", **jukebox.values(q, sheet))

    @app.post("/{key}")
    def act(request: Request, form: Annotated[dict[str, str], Depends(read_form)]) -> Response:
        jukebox.act(form)
        return see_other(f"/{secret}?{request.url.query}")

    return app


@contextmanager
def serving_jukebox(device: Device, port: int = 0, *, fetch: bool = False) -> Iterator[str]:
    """Serve the page from a thread, and give its secret address. Port 0 takes any free one.

    With `fetch`, it starts with a sync that sends no report.
    """
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        raise InputError(f"cannot listen on port {port} ({error.strerror}); use another") from None
    port, secret = listener.getsockname()[1], secrets.token_urlsafe(32)
    jukebox = JukeboxPage(device)
    if fetch:
        jukebox.syncing.start(report=False)
    config = uvicorn.Config(
        jukebox_app(jukebox, port, secret),
        access_log=False,
        log_config=None,
        proxy_headers=False,
        timeout_graceful_shutdown=5,
        ws="none",
    )
    server = uvicorn.Server(config)
    thread = Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    try:
        yield f"http://{_HOST}:{port}/{secret}"
    finally:
        server.should_exit = True
        thread.join()
        listener.close()
