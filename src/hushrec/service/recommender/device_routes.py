"""The recommender's routes for devices and key holders."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, get_args

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from hushrec.protocol.messages import ANSWER, RELEASE, Answer, Release
from hushrec.protocol.plan import Track, Turn, read_plan
from hushrec.protocol.publishing import Download
from hushrec.protocol.recommender.publisher import Publisher
from hushrec.protocol.recommender.records import TRAINING
from hushrec.protocol.recommender.training import Training
from hushrec.protocol.refusals import Cause, Refusal, round_closed
from hushrec.service.connections import identify
from hushrec.service.folders import AppKeys, RecommenderFolder
from hushrec.service.recommender import enrolment
from hushrec.service.recommender.scheduler import Scheduler
from hushrec.service.recommender.uploads import Uploads
from hushrec.service.web import BINARY_BODY, UNCACHED, Binary, RateLimit, presented, read_body

DEVICE_REQUESTS_PER_MINUTE = 600

_REPORT_SLACK = 1_024
_NAME = r"^[0-9a-z-]{1,200}$"
_CACHED = "public, max-age=31536000, immutable, no-transform"

KeyName = Annotated[
    str | None,
    Query(pattern=r"^[0-9a-f]{16}$", description="The first 8 bytes of `recommender_key`."),
]


class Caller:
    """An enrolled device, with the trainings as they stood when the request came."""

    def __init__(self, name: str, keys: AppKeys, trainings: list[Training]) -> None:
        self.name, self.keys, self.trainings = name, keys, trainings


class Gate:
    """The dependency that lets enrolled devices in, at a limited rate."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._store, self._clock = scheduler.store, scheduler.clock
        self._rate = RateLimit(DEVICE_REQUESTS_PER_MINUTE)
        self._seen: dict[str, tuple[float, str]] = {}
        self._keys = {each.name: each for each in scheduler.folder.app_keys}
        self._usual = scheduler.folder.deployment.key_name
        scheduler.chores.append(self.store_visits)

    def __call__(self, request: Request, key: KeyName = None) -> Caller:
        key, now = key or self._usual, self._clock()
        with self._store.snapshot() as records:
            name = enrolment.device_of(records, presented(request))
            identify(request, name)
            self._rate.count(name)
            self._seen[name] = now, key
            if not (keys := self._keys.get(key)) or now >= keys.until:
                raise Refusal(
                    Cause.KEY_CHANGED,
                    "the recommender does not serve the keys in this deployment file; "
                    "update the app. Until then its model still works",
                )
            return Caller(name, keys, [*TRAINING.all(records).values()])

    def store_visits(self) -> None:
        """Many at once, so that a visit costs no write of its own."""
        seen, self._seen = self._seen, {}
        if seen:
            with self._store.transaction() as records:
                enrolment.mark_seen(records, seen.copy())


def download_routes(folder: RecommenderFolder, scheduler: Scheduler, gate: Gate) -> APIRouter:
    router = APIRouter(tags=["devices"], default_response_class=Binary)
    publishers = {
        keys: Publisher(
            scheduler.recommender,
            folder.deployment.policy,
            keys.signing_key,
            keys.model_key,
            keys.helper_key,
        )
        for keys in folder.app_keys
    }

    # So that a device seldom waits for a new shelf.
    scheduler.chores.append(publishers[folder.current].editions.digest)

    @router.get("/v2/notice")
    def notice(caller: Annotated[Caller, Depends(gate)]) -> Response:
        """The time, the open rounds, the current model and shelf, and the quota, signed."""
        now = scheduler.clock()
        with scheduler.store.snapshot() as records:
            grant = enrolment.grant(records, caller.name, now)
        return Binary(publishers[caller.keys].notice(caller.name, now, grant), headers=UNCACHED)

    def add(kind: Download) -> None:
        @router.get(f"/v2/{kind}/{{name}}", name=kind)
        def download(
            name: Annotated[str, Path(pattern=_NAME)],
            request: Request,
            caller: Annotated[Caller, Depends(gate)],
        ) -> Response:
            """The same for every device, for ever, so that any cache may keep it."""
            body, tag = publishers[caller.keys].download(kind, name), f'"{name}"'
            # The tag is weak because each process seals with randomness of its own.
            headers = {"ETag": f"W/{tag}", "Cache-Control": _CACHED}
            if tag in request.headers.get("if-none-match", ""):
                return Response(status_code=304, headers=headers)
            return Binary(body, headers=headers)

    for kind in get_args(Download):
        add(kind)

    @router.get("/v1/notice", include_in_schema=False)
    @router.get("/v1/question", include_in_schema=False)
    def outdated() -> Response:
        raise Refusal(
            Cause.NOT_ALLOWED,
            "this server speaks wire protocol 2; update the app. Until then its model still works",
        )

    return router


def upload_routes(scheduler: Scheduler, gate: Gate) -> APIRouter:
    router = APIRouter(prefix="/v2", tags=["devices"])
    recommender = scheduler.recommender

    def receive(uploads: Sequence[tuple[str, bytes]]) -> list[Refusal | None]:
        verdicts = recommender.receive(uploads)
        if any(not each.waiting(scheduler.clock()) for each in recommender.trainings().values()):
            scheduler.wake.set()
        return verdicts

    uploads = Uploads(receive)

    @lru_cache(maxsize=4)
    def largest_report(encoded_plan: bytes, turn: Turn) -> int:
        """Of any round, so that a late report is told that it is late."""
        plan = read_plan(encoded_plan)
        rounds = [*plan.rounds(), plan.round(turn)]
        return max(map(recommender.sum_of(plan).vector_bytes, rounds)) + _REPORT_SLACK

    @router.post("/reports", status_code=204, openapi_extra=BINARY_BODY)
    async def report(request: Request, caller: Annotated[Caller, Depends(gate)]) -> Response:
        """Count a report, durably and once. An identical retry succeeds again."""
        if not caller.trainings:
            raise round_closed()
        limit = max(largest_report(each.encoded_plan, each.turn) for each in caller.trainings)
        with uploads.room(caller.name, request):
            await uploads.submit(caller.name, await read_body(request, limit))
        return Response(status_code=204)

    return router


def holder_routes(folder: RecommenderFolder, scheduler: Scheduler) -> APIRouter:
    router = APIRouter(prefix="/v2", tags=["key holders"], default_response_class=Binary)
    holders = {
        credential: (group, number)
        for group, holders_of_group in enumerate(folder.helper.holders)
        for number, credential in enumerate(holders_of_group, 1)
    }

    async def holder(request: Request) -> tuple[int, int]:
        if (known := holders.get(presented(request))) is None:
            raise Refusal(Cause.UNAUTHORISED, "this needs a key holder's token")
        identify(request, f"key holder {known}")
        return known

    def waiting_for(group: int, number: int) -> list[Release]:
        questions = (q for track in get_args(Track) for q in scheduler.recommender.questions(track))
        return [r for r, open_to, _ in questions if r.group == group and number in open_to]

    def take(group: int, number: int, given: Answer) -> None:
        for release in waiting_for(group, number):
            if (read_plan(release.plan).digest, release.turn) == (given.plan, given.turn):
                answer = Refusal(*given.refusal) if given.refusal else given.answer
                scheduler.recommender.answered(release, number, answer)
                scheduler.wake.set()

    @router.get("/question")
    def question(who: Annotated[tuple[int, int], Depends(holder)]) -> Response:
        """The release that waits for this key holder; empty if there is none."""
        releases = waiting_for(*who)
        return Binary(RELEASE.encode(releases[0]) if releases else b"")

    @router.post("/answers", status_code=204, openapi_extra=BINARY_BODY)
    async def answer(
        request: Request, who: Annotated[tuple[int, int], Depends(holder)]
    ) -> Response:
        """Take a key holder's shares. One that is no longer needed is ignored."""
        await run_in_threadpool(take, *who, ANSWER.decode(await read_body(request)))
        return Response(status_code=204)

    return router
