"""The recommender over HTTP, with the routes for its operator and the app's back end."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from threading import Thread
from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from hushrec.protocol.recommender import items, promotion, versions
from hushrec.protocol.recommender.versions import Versions
from hushrec.protocol.store import Records, Store
from hushrec.service.folders import RecommenderFolder
from hushrec.service.pages.operator_page import operator_page
from hushrec.service.recommender import enrolment
from hushrec.service.recommender.api import (
    DeviceNames,
    Quota,
    TrainingRequest,
    VersionChoice,
)
from hushrec.service.recommender.device_routes import (
    Gate,
    download_routes,
    holder_routes,
    upload_routes,
)
from hushrec.service.recommender.item_changes import ItemChanges
from hushrec.service.recommender.metrics import add_metrics
from hushrec.service.recommender.neighbour_routes import query_routes
from hushrec.service.recommender.scheduler import Scheduler
from hushrec.service.web import Json, Service, json_body, only, read_json

_SHUTDOWN_SECONDS = 20


def recommender_app(folder: RecommenderFolder, store: Store) -> Service:
    scheduler = Scheduler(folder, store)

    @asynccontextmanager
    async def scheduling() -> AsyncIterator[None]:
        # Every step can be repeated after a restart, so a slow one need not delay shutdown.
        thread = Thread(target=scheduler.run, daemon=True)
        thread.start()
        yield
        scheduler.stop()
        await asyncio.to_thread(thread.join, _SHUTDOWN_SECONDS)

    app, gate = Service("recommender", store, folder.config.operator, scheduling), Gate(scheduler)
    app.include_router(upload_routes(scheduler, gate))
    app.include_router(download_routes(folder, scheduler, gate))
    app.include_router(query_routes(folder.deployment.policy, scheduler, gate))
    app.include_router(holder_routes(folder, scheduler))
    app.include_router(_operator_routes(folder, scheduler, app))
    app.include_router(_backend_routes(folder, store, gate))
    app.include_router(operator_page(folder, scheduler, app.refusals))
    add_metrics(app.registry, store)
    return app


def _operator_routes(folder: RecommenderFolder, scheduler: Scheduler, app: Service) -> APIRouter:
    router = _json_router("operator", operator=folder.config.operator)
    store = scheduler.store

    @router.get("/status")
    def status() -> Response:
        """Rounds, cohorts, model versions, and why anything waits."""
        return Json(scheduler.status(dict(app.refusals)))

    @router.delete("/trainings")
    def cancel() -> Response:
        """End the running training and the schedule."""
        scheduler.cancel()
        return Json(None)

    @router.post("/close-round")
    def close_round() -> Response:
        """Close the open round before its deadline, if it has the minimum cohort."""
        scheduler.close_round()
        return Json(None)

    def change_items(changes: ItemChanges) -> items.ItemCounts:
        added = changes.catalogue()
        with store.transaction() as records:
            return items.change(records, added, changes.withdraw, scheduler.clock())

    def choosing(choose: Callable[[Versions, int | None], object]) -> Callable[[Any], object]:
        def change(records: Records, wanted: VersionChoice) -> object:
            result = choose(known := versions.versions(records), wanted.version)
            versions.save(records, known)
            return result

        return _within(store, change)

    _post(router, "/quotes", TrainingRequest, scheduler.quote, "What a training would cost")
    _post(router, "/trainings", TrainingRequest, scheduler.train, "Start a training")
    _post(router, "/items", ItemChanges, change_items, "Add and withdraw items")
    _post(router, "/quotas", Quota, _within(store, enrolment.set_quota), "Limit recommendations")
    for path, choose, summary in (
        ("/rollbacks", promotion.roll_back, "Serve another version, and pin it"),
        ("/promotions", promotion.promote, "Serve a version without evidence"),
        ("/unpinnings", promotion.release, "Let better versions replace a pinned one again"),
    ):
        _post(router, path, VersionChoice, choosing(choose), summary)
    return router


def _backend_routes(folder: RecommenderFolder, store: Store, gate: Gate) -> APIRouter:
    router = _json_router(
        "back end", backend=folder.config.backend, operator=folder.config.operator
    )
    issue = _within(store, lambda records, names: enrolment.issue(records, names.devices))
    revoke = _within(store, lambda records, names: enrolment.revoke(records, names.devices))

    @router.get("/tokens")
    def tokens() -> Response:
        """Each device's last visit, and how many of its proofs failed."""
        gate.store_visits()
        with store.snapshot() as records:
            return Json(enrolment.tokens(records))

    _post(router, "/tokens", DeviceNames, issue, "Issue devices' tokens, replacing earlier ones")
    _post(router, "/revocations", DeviceNames, revoke, "Revoke devices' tokens")
    return router


def _json_router(tag: str, **credentials: bytes) -> APIRouter:
    return APIRouter(
        prefix="/v1", tags=[tag], dependencies=[only(**credentials)], default_response_class=Json
    )


def _post(
    router: APIRouter, path: str, body: type, work: Callable[[Any], object], summary: str
) -> None:
    async def route(request: Request) -> Response:
        return Json(await run_in_threadpool(work, await read_json(request, body)))

    router.post(path, summary=summary, name=path[1:], openapi_extra=json_body(body))(route)


def _within(store: Store, change: Callable[[Records, Any], object]) -> Callable[[Any], object]:
    def work(request: object) -> object:
        with store.transaction() as records:
            return change(records, request)

    return work
