"""The recommender's routes for devices and key holders."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from starlette.concurrency import run_in_threadpool

from hushrec.crypto.sealing import Sealer, Unsealer
from hushrec.crypto.signing import Signer
from hushrec.models.loading import model_from_bytes
from hushrec.protocol import publishing
from hushrec.protocol.messages import ANSWER, RELEASE, Answer, Release
from hushrec.protocol.plan import Turn, read_plan
from hushrec.protocol.publishing import Notice, PublishedModel, RoundState
from hushrec.protocol.recommender import versions
from hushrec.protocol.recommender.rounds import PLANNED_CATALOGUE, TRAINING, Recommender
from hushrec.protocol.recommender.training import Training
from hushrec.protocol.refusals import Cause, Refusal, round_closed
from hushrec.service.connections import vouch
from hushrec.service.folders import RecommenderFolder
from hushrec.service.recommender import enrolment, items
from hushrec.service.recommender.scheduler import Scheduler
from hushrec.service.recommender.uploads import Uploads
from hushrec.service.web import BINARY_BODY, Binary, RateLimit, presented, read_body

DEVICE_REQUESTS_PER_MINUTE = 600

_REPORT_SLACK = 1_024


class Caller:
    """An enrolled device, with the training as it stood when the request came."""

    def __init__(self, name: str, training: Training | None) -> None:
        self.name, self.training = name, training


class Gate:
    """The dependency that lets enrolled devices in, at a limited rate."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._store = scheduler.store
        self._rate = RateLimit(DEVICE_REQUESTS_PER_MINUTE)

    def __call__(self, request: Request) -> Caller:
        with self._store.snapshot() as records:
            name = enrolment.device_of(records, presented(request))
            self._rate.count(name)
            vouch(request, name)
            return Caller(name, TRAINING.get(records))


class Publisher:
    """Signs for devices. Each state and model is sealed once, for all of them."""

    def __init__(self, folder: RecommenderFolder, recommender: Recommender) -> None:
        self._recommender = recommender
        self._private_scores = folder.deployment.policy.private_scores
        secrets = folder.secrets
        self._keys = Signer(secrets.signing_key), Sealer(Unsealer(secrets.model_key).public)
        self.state = lru_cache(maxsize=1)(self._state)
        self.model = lru_cache(maxsize=2)(self._model)

    def notice(self, notice: Notice) -> bytes:
        return publishing.NOTICE.issue(notice, *self._keys)

    def _state(self, plan: bytes, turn: Turn) -> bytes:
        opened = self._recommender.open_round()
        if not opened or (opened[0].plan.digest, opened[0].turn) != (plan, turn):
            raise round_closed()
        return publishing.ROUND_STATE.issue(RoundState(plan, turn, opened[1]), *self._keys)

    def _model(self, version: int) -> bytes:
        with self._recommender.store.snapshot() as records:
            encoded = versions.encoded_model(records, version)
        if encoded is None:
            raise Refusal(Cause.NOT_FOUND, f"there is no model version {version}")
        served = model_from_bytes(encoded).served(private_scores=self._private_scores)
        return publishing.MODEL.issue(PublishedModel(version, served), *self._keys)


def download_routes(folder: RecommenderFolder, scheduler: Scheduler, gate: Gate) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["devices"], default_response_class=Binary)
    store = scheduler.store
    publisher = Publisher(folder, scheduler.recommender)

    @router.get("/notice")
    def notice(caller: Annotated[Caller, Depends(gate)]) -> Response:
        """The open round, the current model's version, withdrawn items and the quota, signed."""
        training = caller.training if caller.training and caller.training.phase == "open" else None
        with store.snapshot() as records:
            told = Notice(
                device=caller.name,
                plan=training.encoded_plan if training else None,
                turn=training.turn if training else None,
                model=versions.versions(records).current,
                withdrawn=items.withdrawn(records),
                grant=enrolment.grant(records, caller.name, scheduler.clock()),
            )
        return Binary(publisher.notice(told))

    @router.get("/catalogue", dependencies=[Depends(gate)])
    def catalogue() -> Response:
        """The items of the latest training."""
        with store.snapshot() as records:
            if planned := PLANNED_CATALOGUE.get(records):
                return Binary(planned)
        raise Refusal(Cause.NOT_FOUND, "no training has begun yet")

    @router.get("/state")
    def state(caller: Annotated[Caller, Depends(gate)]) -> Response:
        """The open round's state, signed and sealed."""
        if not caller.training or caller.training.phase != "open":
            raise round_closed()
        return Binary(publisher.state(caller.training.plan.digest, caller.training.turn))

    @router.get("/models/{version}", dependencies=[Depends(gate)])
    def model(version: int) -> Response:
        """A whole model, signed and sealed."""
        return Binary(publisher.model(version))

    return router


def upload_routes(scheduler: Scheduler, gate: Gate) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["devices"])
    recommender = scheduler.recommender

    def receive(uploads: Sequence[tuple[str, bytes]]) -> list[Refusal | None]:
        verdicts = recommender.receive(uploads, scheduler.check_seals)
        if (training := recommender.training()) and not training.waiting(scheduler.clock()):
            scheduler.wake.set()
        return verdicts

    uploads = Uploads(receive)

    @lru_cache(maxsize=1)
    def largest_report(encoded_plan: bytes, turn: Turn) -> int:
        """Of any round, so that a late report is told that it is late."""
        plan = read_plan(encoded_plan)
        rounds = [*plan.rounds(), plan.round(turn)]
        return max(map(recommender.sum.vector_bytes, rounds)) + _REPORT_SLACK

    @router.post("/reports", status_code=204, openapi_extra=BINARY_BODY)
    async def report(request: Request, caller: Annotated[Caller, Depends(gate)]) -> Response:
        """Count a report, durably and once. An identical retry succeeds again."""
        if not caller.training:
            raise round_closed()
        limit = largest_report(caller.training.encoded_plan, caller.training.turn)
        with uploads.room(caller.name, request):
            await uploads.submit(caller.name, await read_body(request, limit))
        return Response(status_code=204)

    return router


def holder_routes(folder: RecommenderFolder, scheduler: Scheduler) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["key holders"], default_response_class=Binary)
    holders = {
        credential: (group, number)
        for group, members in enumerate(folder.openers.holders)
        for number, credential in enumerate(members, 1)
    }

    async def holder(request: Request) -> tuple[int, int]:
        if (known := holders.get(presented(request))) is None:
            raise Refusal(Cause.UNAUTHORISED, "this needs a key holder's token")
        vouch(request, f"key holder {known}")
        return known

    def waiting_for(group: int, number: int) -> Release | None:
        questions = scheduler.recommender.questions()
        return next(
            (r for r, open_to, _ in questions if r.group == group and number in open_to), None
        )

    def take(group: int, number: int, given: Answer) -> None:
        release = waiting_for(group, number)
        if release and (read_plan(release.plan).digest, release.turn) == (given.plan, given.turn):
            answer = Refusal(*given.refusal) if given.refusal else given.answer
            scheduler.recommender.answered(release, number, answer)
            scheduler.wake.set()

    @router.get("/question")
    def question(who: Annotated[tuple[int, int], Depends(holder)]) -> Response:
        """The release that waits for this key holder; empty if there is none."""
        release = waiting_for(*who)
        return Binary(RELEASE.encode(release) if release else b"")

    @router.post("/answers", status_code=204, openapi_extra=BINARY_BODY)
    async def answer(
        request: Request, who: Annotated[tuple[int, int], Depends(holder)]
    ) -> Response:
        """Take a key holder's shares. One that is no longer needed is ignored."""
        await run_in_threadpool(take, *who, ANSWER.decode(await read_body(request)))
        return Response(status_code=204)

    return router
