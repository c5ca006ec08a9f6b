"""The helper over HTTP."""

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool

from hushrec.cores import THREADS, Workers
from hushrec.protocol.helper import Helper
from hushrec.protocol.messages import RELEASE, SEAL_CHECK, SEAL_TAGS
from hushrec.protocol.store import Store
from hushrec.service.folders import HelperFolder
from hushrec.service.web import BINARY_BODY, Binary, Service, log, only, read_body


def helper_app(folder: HelperFolder, store: Store, workers: Workers = THREADS) -> Service:
    public = folder.public
    helper = Helper(store, public.sum.secure_sum(), folder.secret_key, public.min_cohort, workers)
    app = Service("helper", store, folder.config.operator)
    recommender = [only(recommender=folder.recommender.credential)]

    @app.post(
        "/v1/seals", dependencies=recommender, response_class=Binary, openapi_extra=BINARY_BODY
    )
    async def check_seals(request: Request) -> Response:
        """Say which seals open."""
        check = SEAL_CHECK.decode(await read_body(request))
        return Binary(SEAL_TAGS.encode(await run_in_threadpool(helper.check, check)))

    @app.post(
        "/v1/releases", dependencies=recommender, response_class=Binary, openapi_extra=BINARY_BODY
    )
    async def release(request: Request) -> Response:
        """Open one round's total, once."""
        asked = await run_in_threadpool(RELEASE.decode, await read_body(request))
        answer = await run_in_threadpool(helper.release, asked)
        log.info("released round %d, of %d reports", asked.turn.number + 1, len(asked.tickets))
        return Binary(answer)

    return app
