"""What every server shares: refusals, limits, credentials, health and metrics."""

import hmac
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from importlib.metadata import version
from typing import Any, TypeVar

import msgspec
import prometheus_client as prometheus
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hushrec.errors import HushrecError
from hushrec.io.link import BINARY, Problem, is_loopback
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Store
from hushrec.service.connections import identify
from hushrec.service.folders import fingerprint

log = logging.getLogger("hushrec")

Body = TypeVar("Body")

MAX_BODY_BYTES = 2**28

STATUS = {
    Cause.MALFORMED: 400,
    Cause.BAD_SEAL: 400,
    Cause.UNAUTHORISED: 401,
    Cause.NOT_ALLOWED: 403,
    Cause.OVER_QUOTA: 403,
    Cause.NOT_FOUND: 404,
    Cause.ROUND_CLOSED: 410,
    Cause.TOO_LARGE: 413,
    Cause.RATE_LIMITED: 429,
    Cause.UNAVAILABLE: 503,
}
_CONFLICT = 409
_PROBES = ("/alive", "/health")

UNCACHED = {"Cache-Control": "no-store"}
BINARY_BODY = {"requestBody": {"required": True, "content": {BINARY: {}}}}


class Binary(Response):
    media_type = BINARY


class Json(Response):
    media_type = "application/json"

    def render(self, content: object) -> bytes:
        return msgspec.json.encode(content)


def json_body(kind: type) -> dict[str, Any]:
    """The OpenAPI description of a JSON request; `Service` lists the named types."""
    (schema,), named = msgspec.json.schema_components(
        [kind], ref_template="#/components/schemas/{name}"
    )
    _SCHEMAS.update(named)
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


_SCHEMAS: dict[str, Any] = {}


class Service(FastAPI):
    """An app with probes and /metrics, whose errors are all refusals with stable names."""

    def __init__(
        self,
        role: str,
        store: Store,
        operator: bytes,
        running: Callable[[], AbstractAsyncContextManager[None]] = nullcontext,
    ) -> None:
        @asynccontextmanager
        async def lifespan(_: FastAPI) -> AsyncIterator[None]:
            async with running():
                yield

        # The interactive pages would load scripts from another site.
        super().__init__(
            title=f"hushrec {role}",
            version=version("hushrec"),
            docs_url=None,
            redoc_url=None,
            lifespan=lifespan,
        )
        self.refusals = Counter[str]()
        self.registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self.registry)
        self._refused = prometheus.Counter(
            "hushrec_refusals", "Refusals by cause.", ["cause"], registry=self.registry
        )
        timing = prometheus.Histogram(
            "hushrec_request_seconds", "Requests.", ["route", "status"], registry=self.registry
        )
        self.add_middleware(_Front, timing=timing, refuse=self._problem)
        for error in (HushrecError, HTTPException, RequestValidationError, ClientDisconnect):
            self.add_exception_handler(error, self._handle)

        @self.get("/alive", response_class=Json)
        async def alive() -> Response:
            """Whether the process answers. If not, restart it."""
            return Json({"role": role})

        @self.get("/health", response_class=Json)
        def health() -> Response:
            """Whether the server is ready, which needs its database. If not, send it nothing."""
            with store.snapshot() as records:
                records.read("health")
            return Json({"role": role})

        @self.get("/metrics", dependencies=[only(operator=operator)], response_class=Response)
        def metrics() -> Response:
            """Prometheus metrics, for the operator."""
            text = prometheus.generate_latest(self.registry)
            return Response(text, media_type=prometheus.CONTENT_TYPE_LATEST)

    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        parts = document.setdefault("components", {})
        parts.setdefault("schemas", {}).update(_SCHEMAS)
        parts["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
        return document

    async def _handle(self, _: Request, error: Exception) -> Response:
        if isinstance(error, Refusal):
            return self._problem(error)
        if isinstance(error, HushrecError):
            return self._problem(Refusal(Cause.MALFORMED, str(error)))
        if isinstance(error, HTTPException):
            return self._problem(Refusal(Cause.NOT_FOUND, "no such route; see /openapi.json"))
        return self._problem(Refusal(Cause.MALFORMED, "the request is malformed or cut short"))

    def _problem(self, refusal: Refusal) -> Response:
        self.refusals[refusal.cause] += 1
        self._refused.labels(refusal.cause).inc()
        problem = Problem(refusal.cause, refusal.message)
        status = STATUS.get(refusal.cause, _CONFLICT)
        return Json(problem, status, UNCACHED, media_type="application/problem+json")


class _Front:
    """Times each request, and refuses one that crossed a network without TLS."""

    def __init__(
        self, app: ASGIApp, timing: prometheus.Histogram, refuse: Callable[[Refusal], Response]
    ) -> None:
        self._app, self._timing, self._refuse = app, timing, refuse

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = time.perf_counter()

        async def timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "other")
                self._timing.labels(route, message["status"]).observe(time.perf_counter() - started)
            await send(message)

        # An orchestrator probes past the proxy that ends TLS, and sends nothing secret.
        probe = scope["path"] in _PROBES and b"x-forwarded-proto" not in dict(scope["headers"])
        if probe or scope["scheme"] == "https" or is_loopback((scope.get("client") or [""])[0]):
            return await self._app(scope, receive, timed)
        refusal = Refusal(Cause.NOT_ALLOWED, "requests from beyond loopback need TLS")
        return await self._refuse(refusal)(scope, receive, timed)


def presented(request: Request) -> bytes:
    """The fingerprint of the request's bearer token."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return fingerprint(token.strip() if scheme.lower() == "bearer" else "")


def only(**credentials: bytes) -> Any:
    """A dependency that lets in the holders of these credentials, by role."""

    async def check(request: Request) -> None:
        shown = presented(request)
        if not any(hmac.compare_digest(shown, known) for known in credentials.values()):
            raise Refusal(Cause.UNAUTHORISED, f"this needs the {' or '.join(credentials)} token")
        identify(request, shown.hex())

    return Depends(check)


async def read_body(request: Request, limit: int = MAX_BODY_BYTES) -> bytes:
    too_large = Refusal(Cause.TOO_LARGE, f"the body is larger than the {limit:,} bytes allowed")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    chunks, size = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        if (size := size + len(chunk)) > limit:
            raise too_large
    return b"".join(chunks)


async def read_json(request: Request, kind: type[Body]) -> Body:
    try:
        return msgspec.json.decode(await read_body(request), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Refusal(Cause.MALFORMED, f"malformed request: {error}") from None


class RateLimit:
    """At most `per_minute` requests by each caller in each minute, counted in this process."""

    def __init__(self, per_minute: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._per_minute, self._clock = per_minute, clock
        self._minute, self._counts = 0, Counter[str]()

    def count(self, caller: str) -> None:
        if (minute := int(self._clock() // 60)) != self._minute:
            self._minute, self._counts = minute, Counter()
        self._counts[caller] += 1
        if self._counts[caller] > self._per_minute:
            raise Refusal(
                Cause.RATE_LIMITED, f"more than {self._per_minute} requests in a minute; slow down"
            )
