"""The helper over HTTP."""

from typing import Annotated

from fastapi import APIRouter, Path, Request, Response
from starlette.concurrency import run_in_threadpool

from hushrec.cores import THREADS, Workers
from hushrec.io.anchor import AnchoredStore
from hushrec.io.machine import MachineVault
from hushrec.protocol.helper import Helper
from hushrec.protocol.messages import CHECK, PLAN_KEY, RELEASE, VERDICTS
from hushrec.protocol.plan import Track
from hushrec.protocol.store import Store
from hushrec.service.folders import SECRET, HelperFolder
from hushrec.service.web import BINARY_BODY, Binary, Service, log, only, read_body

PublicKey = Annotated[str, Path(pattern=r"^[0-9a-f]{64}$")]


def helper_app(folder: HelperFolder, store: Store, workers: Workers = THREADS) -> Service:
    remedy = f"run `hushrec restore {folder.path}`, which abandons the running training"
    store = AnchoredStore(store, folder.identity, folder.path / SECRET, remedy=remedy)
    vault = MachineVault(folder.identity)
    secure_sum = folder.public.sum.secure_sum()
    previous, least = folder.previous, folder.public.min_cohort
    helper = Helper(store, secure_sum, folder.secret_key, least, workers, vault, previous)
    helper.forget_old_answers()
    app = Service("helper", store, folder.config.operator)
    recommender = [only(recommender=folder.recommender.credential)]
    router = APIRouter(prefix="/v2", dependencies=recommender, default_response_class=Binary)

    @router.get("/pinned-key")
    def pinned_key() -> Response:
        """The digest of the public key that devices must pin, and then that of a previous one."""
        return Binary(
            secure_sum.key_digest + (previous.digest if previous and previous.secret else b"")
        )

    @router.post("/keys/{track}")
    def make_key(track: Track) -> Response:
        """Make the key of a new plan."""
        return Binary(PLAN_KEY.encode(helper.make_key(track)))

    @router.get("/keys/{public}")
    def show_key(public: PublicKey) -> Response:
        """A plan's key, and the rounds released under it."""
        return Binary(PLAN_KEY.encode(helper.show_key(bytes.fromhex(public))))

    @router.get("/keys/{track}/newest")
    def newest_key(track: Track) -> Response:
        """The public part of the track's newest key; empty if all are erased."""
        return Binary(helper.newest_key(track))

    @router.delete("/keys/{track}/{public}")
    def erase_key(track: Track, public: PublicKey) -> Response:
        """Erase the key of a plan that has ended."""
        helper.erase_key(track, bytes.fromhex(public))
        return Binary(b"")

    @router.post("/checks", openapi_extra=BINARY_BODY)
    async def check(request: Request) -> Response:
        """Say which seals open and which proofs hold."""
        asked = CHECK.decode(await read_body(request))
        return Binary(VERDICTS.encode(await run_in_threadpool(helper.check, asked)))

    @router.post("/releases", openapi_extra=BINARY_BODY)
    async def release(request: Request) -> Response:
        """Open one round's total, once."""
        asked = await run_in_threadpool(RELEASE.decode, await read_body(request))
        answer = await run_in_threadpool(helper.release, asked)
        log.info("released round %d, of %d reports", asked.turn.number + 1, asked.cohort)
        return Binary(answer)

    app.include_router(router)
    return app
