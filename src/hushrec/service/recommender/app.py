"""The recommender over HTTP, with the routes for its operator and the app's back end."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from threading import Thread
from typing import Any

from fastapi import APIRouter, Request, Response
from prometheus_client import Gauge
from starlette.concurrency import run_in_threadpool

from hushrec.protocol.recommender import items, versions
from hushrec.protocol.store import Records, Store
from hushrec.service.folders import RecommenderFolder
from hushrec.service.pages.operator_page import operator_page
from hushrec.service.recommender import enrolment
from hushrec.service.recommender.api import (
    DeviceNames,
    Quota,
    Rollback,
    TrainingRequest,
)
from hushrec.service.recommender.device_routes import (
    Gate,
    download_routes,
    holder_routes,
    upload_routes,
)
from hushrec.service.recommender.item_changes import ItemChanges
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
    _add_gauges(app, scheduler)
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
        scheduler.recommender.close(scheduler.clock(), early=True)
        scheduler.wake.set()
        return Json(None)

    def roll_back(records: Records, wanted: Rollback) -> int:
        return versions.roll_back(records, wanted.version)

    def change_items(changes: ItemChanges) -> items.ItemCounts:
        added = changes.catalogue()
        with store.transaction() as records:
            return items.change(records, added, changes.withdraw, scheduler.clock())

    _post(router, "/quotes", TrainingRequest, scheduler.quote, "What a training would cost")
    _post(router, "/trainings", TrainingRequest, scheduler.train, "Start a training")
    _post(router, "/items", ItemChanges, change_items, "Add and withdraw items")
    _post(router, "/quotas", Quota, _within(store, enrolment.set_quota), "Limit recommendations")
    _post(router, "/rollbacks", Rollback, _within(store, roll_back), "Serve another version")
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


def _add_gauges(app: Service, scheduler: Scheduler) -> None:
    def cohort() -> int:
        training = scheduler.recommender.training()
        return sum(training.cohorts) if training else 0

    def round_number() -> int:
        training = scheduler.recommender.training()
        return training.turn.number + 1 if training and training.running else 0

    def rejected() -> int:
        return sum(each.rejected for each in scheduler.recommender.trainings().values())

    def model_version() -> int:
        with scheduler.store.snapshot() as records:
            return versions.versions(records).current or 0

    for name, text, read in (
        ("hushrec_cohort", "Reports in the current round.", cohort),
        ("hushrec_round", "The current round, from 1; 0 between trainings.", round_number),
        ("hushrec_rejected_reports", "Failed proofs in the latest training.", rejected),
        ("hushrec_model_version", "The model that devices get; 0 for none.", model_version),
    ):
        Gauge(name, text, registry=app.registry).set_function(read)
