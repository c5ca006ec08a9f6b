"""The recommender's routes for neighbour queries."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Request, Response
from starlette.concurrency import run_in_threadpool

from hushrec.protocol.deployment import Policy
from hushrec.protocol.device.reports import vet_exact
from hushrec.protocol.neighbours.queries import MAX_QUERY_BYTES
from hushrec.protocol.neighbours.relay import Relay, expire
from hushrec.protocol.recommender import items
from hushrec.service.recommender import enrolment
from hushrec.service.recommender.device_routes import Caller, Gate
from hushrec.service.recommender.scheduler import Scheduler
from hushrec.service.recommender.uploads import Room
from hushrec.service.web import BINARY_BODY, Binary, read_body

Id = Annotated[str, Path(pattern=r"^[0-9a-f]{32}$")]

_LARGEST_BODY = MAX_QUERY_BYTES + 2**14
_WORKED_ON_AT_ONCE = 16


def query_routes(policy: Policy, scheduler: Scheduler, gate: Gate) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["neighbour queries"], default_response_class=Binary)
    store, room, turns = scheduler.store, Room(), asyncio.Semaphore(_WORKED_ON_AT_ONCE)
    scheduler.chores.append(lambda: expire(store, scheduler.clock()))

    def relay(caller: Annotated[Caller, Depends(gate)]) -> Relay:
        vet_exact(policy, consent=True)
        now = scheduler.clock()
        with store.snapshot() as records:
            grant, withdrawn = enrolment.grant(records, caller.name, now), items.withdrawn(records)
        return Relay(store, policy, caller.name, now, grant, withdrawn)

    async def taken(request: Request, desk: Relay, work: Callable[[bytes], bytes | None]) -> Binary:
        with room.taken(desk.device, request):
            body = await read_body(request, _LARGEST_BODY)
            async with turns:
                return Binary(await run_in_threadpool(work, body))

    def with_body(path: str, step: Callable[[Relay, str, bytes], None], summary: str) -> None:
        @router.post(path, summary=summary, name=step.__name__, openapi_extra=BINARY_BODY)
        async def route(id: Id, request: Request, desk: Annotated[Relay, Depends(relay)]) -> Binary:
            return await taken(request, desk, partial(step, desk, id))

    def without_body(
        method: str, path: str, step: Callable[[Relay, str], bytes | None], summary: str
    ) -> None:
        def route(id: Id, desk: Annotated[Relay, Depends(relay)]) -> Response:
            return Binary(step(desk, id))

        router.add_api_route(path, route, methods=[method], summary=summary, name=step.__name__)

    with_body("/queries/{id}", Relay.open, "Open a query, in place of the device's earlier one")
    without_body("GET", "/queries/{id}", Relay.query, "An asker's key and encrypted profile")
    with_body("/queries/{id}/replies", Relay.reply, "Take a peer's encrypted sums, once")
    without_body("POST", "/queries/{id}/progress", Relay.progress, "Close a stage that is due")
    with_body("/queries/{id}/weights", Relay.weigh, "Take the asker's encrypted weights, once")
    with_body("/queries/{id}/votes", Relay.vote, "Add a peer's encrypted votes, once")
    without_body("DELETE", "/queries/{id}", Relay.close, "Erase the asker's query")

    @router.get("/queries")
    def offers(desk: Annotated[Relay, Depends(relay)]) -> Response:
        """The queries and ballots that wait for this device."""
        return Binary(desk.offers())

    @router.post("/scores", openapi_extra=BINARY_BODY)
    async def scores(request: Request, desk: Annotated[Relay, Depends(relay)]) -> Response:
        """item-knn's encrypted totals, for as many items as the quota allows."""
        return await taken(request, desk, desk.scores)

    return router
