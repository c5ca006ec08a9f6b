"""Company A over HTTPS. The TLS handshake lets in the partner and nobody else."""

import os

from fastapi import Request, Response
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool

from hushrec.errors import HushrecError
from hushrec.partner.host import Host
from hushrec.protocol.store import Store
from hushrec.service.connections import identify
from hushrec.service.listening import Listening
from hushrec.service.partner.folder import CERTIFICATE, TLS_KEY, PartnerFolder
from hushrec.service.web import BINARY_BODY, Binary, Service, log, read_body


def serve_partner(
    folder: PartnerFolder, host: Host, store: Store, interface: str, port: int | None
) -> None:
    """Run until SIGINT or SIGTERM."""
    # The only client is the partner, so nobody holds the operator's token for /metrics.
    app = Service("partner", store, operator=os.urandom(32))

    @app.post("/v1/partner/{step}", response_class=Binary, openapi_extra=BINARY_BODY)
    async def respond(step: str, request: Request) -> Response:
        identify(request, "partner")
        try:
            reply = await run_in_threadpool(host.respond, step, await read_body(request))
        except HushrecError as error:
            log.warning("refused: %r", str(error))
            raise
        return Binary(reply, background=BackgroundTask(host.idle))

    tls = folder.tls(serving=True)
    listening = Listening(interface, port, folder.path / CERTIFICATE, folder.path / TLS_KEY)
    listening.serve(app, folder.own.url or "", tls)
