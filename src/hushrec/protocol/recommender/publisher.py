"""What the recommender gives a device that asks. Only the notice differs between devices."""

from functools import lru_cache

from hushrec.crypto.sealing import Sealer, Unsealer
from hushrec.crypto.signing import Signer
from hushrec.protocol.deployment import Policy
from hushrec.protocol.publishing import (
    MODEL,
    NOTICE,
    ROUND_STATE,
    SHELF_CHANGE,
    TRENDS,
    Download,
    Grant,
    Notice,
    OpenRound,
    PublishedModel,
    RoundState,
    state_name,
)
from hushrec.protocol.recommender import intake, trends, versions
from hushrec.protocol.recommender.records import PLANNED_CATALOGUE, TRAINING
from hushrec.protocol.recommender.shelf_editions import ShelfEditions, without_shelf
from hushrec.protocol.recommender.trainings import Trainings
from hushrec.protocol.refusals import Cause, Refusal, round_closed

_CACHED_DOWNLOADS = 32


class Publisher:
    def __init__(
        self,
        trainings: Trainings,
        policy: Policy,
        signing_key: bytes,
        model_key: bytes,
        helper_key: bytes = b"",
    ) -> None:
        self._trainings, self._policy = trainings, policy
        self._keys = Signer(signing_key), Sealer(Unsealer(model_key).public)
        self._helper_key = helper_key
        self.editions = ShelfEditions(trainings.store)
        # A name keeps its meaning for ever, so each is sealed once for all devices.
        self.download = lru_cache(maxsize=_CACHED_DOWNLOADS)(self._download)

    def notice(self, device: str, now: float, grant: Grant | None = None) -> bytes:
        shelf = self.editions.digest()
        with self._trainings.store.snapshot() as records:
            rounds = [
                OpenRound(
                    each.encoded_plan,
                    each.turn,
                    bool(intake.receipts(records, each.plan.track, each.turn.number, [device])),
                )
                for each in TRAINING.all(records).values()
                if each.phase == "open"
            ]
            known, trends_id = versions.versions(records), trends.served_id(records)
        served, candidate = known.served, known.numbered(known.candidate)
        notice = Notice(
            device=device,
            time=now,
            rounds=rounds,
            model=served.number if served else None,
            model_id=served.id if served else b"",
            candidate_id=candidate.id if candidate else b"",
            trends_id=trends_id,
            shelf=shelf,
            helper_key=self._helper_key,
            grant=grant,
        )
        return NOTICE.issue(notice, *self._keys)

    def _download(self, kind: Download, name: str) -> bytes:
        makers = {
            "states": self._state,
            "catalogues": self._catalogue,
            "models": self._model,
            "shelves": self._shelf,
            "trends": self._trends,
        }
        return makers[kind](name)

    def _shelf(self, name: str) -> bytes:
        return SHELF_CHANGE.issue(self.editions.change(name), *self._keys)

    def _trends(self, name: str) -> bytes:
        with self._trainings.store.snapshot() as records:
            id, served = trends.served_id(records), trends.served(records)
        if not served or id.hex() != name:
            raise Refusal(Cause.NOT_FOUND, "the trends have changed meanwhile; sync again")
        return TRENDS.issue((id, served), *self._keys)

    def _state(self, name: str) -> bytes:
        for training in self._trainings.trainings().values():
            opened = self._trainings.open_round(training.plan.track)
            if opened and state_name(round := opened[0]) == name:
                state = RoundState(round.plan.digest, round.turn, opened[1])
                return ROUND_STATE.issue(state, *self._keys)
        raise round_closed()

    def _catalogue(self, name: str) -> bytes:
        with self._trainings.store.snapshot() as records:
            for track, training in TRAINING.all(records).items():
                if training.plan.catalogue.hex() == name and training.plan.learner.needs_catalogue:
                    return PLANNED_CATALOGUE.need(records, track)
        raise round_closed()

    def _model(self, name: str) -> bytes:
        with self._trainings.store.snapshot() as records:
            known = {each.id.hex(): each for each in versions.versions(records).all}
            version = known.get(name)
            model = version and versions.stored_model(records, version.number)
        if not (version and model):
            raise Refusal(Cause.NOT_FOUND, "there is no such model; sync again")
        private = bool(self._policy.research.get("private_scores"))
        served = without_shelf(model).served(private_scores=private)
        published = PublishedModel(version.number, served, version.id)
        return MODEL.issue(published, *self._keys)
