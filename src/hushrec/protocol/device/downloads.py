"""What a device fetches, checks and keeps. None of it depends on the ratings."""

from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, TypeVar

from hushrec.data.catalogue import Catalogue
from hushrec.errors import FormatError, HushrecError
from hushrec.models.catalogue.keyed import KeyedModel
from hushrec.models.catalogue.untrained import Untrained
from hushrec.models.method import State
from hushrec.models.pulse.learner import Pulse
from hushrec.models.pulse.tally import Lists
from hushrec.protocol.deployment import Deployment
from hushrec.protocol.device.personal import PersonalServer
from hushrec.protocol.plan import WIRE, Plan, Round, catalogue_digest
from hushrec.protocol.publishing import ROUND_STATE, Download, Notice, state_name
from hushrec.protocol.refusals import Cause, Refusal, round_closed
from hushrec.protocol.shelves import change_name
from hushrec.protocol.store import Store, expendable
from hushrec.protocol.sums.base import SecureSum
from hushrec.protocol.sums.registry import sum_with_keys

Result = TypeVar("Result")

CATALOGUE = expendable("catalogue", bytes)

_TRIES = 3
"""The shelf may change between the notice and the request for it."""


@dataclass(frozen=True)
class Fetch:
    kind: Download | Literal["notice"]
    name: str = ""

    @property
    def path(self) -> str:
        return f"/v{WIRE}/{self.kind}/{self.name}".rstrip("/")


Fetching = Generator[Fetch, bytes, Result]


class Downloads:
    def __init__(self, store: Store, deployment: Deployment, *, simulated: bool = False) -> None:
        self.deployment, self.personal = deployment, PersonalServer(deployment)
        self._store, self._simulated = store, simulated
        self._catalogue: tuple[bytes, Catalogue] | None = None

    @property
    def pinned_sum(self) -> SecureSum:
        """Not before a sync, since its cryptography may be slow to import."""
        return sum_with_keys(self.deployment.sum.name, self.deployment.sum.keys)

    def cool(self) -> None:
        """Drop all caches. Ratings may have warmed them, and a round's timing would show that."""
        if not self._simulated:
            with self._store.snapshot():
                self._catalogue = None
                self.personal.drop_caches()

    def latest(self) -> Fetching[tuple[Notice, Refusal | None]]:
        """The notice, with the shelf and model that it names, and why that model is unwanted."""
        for tries_left in reversed(range(_TRIES)):
            notice = yield from self.notice()
            try:
                yield from self.shelf(notice)
                yield from self.trends(notice)
                break
            except Refusal as refusal:
                if not (refusal.cause is Cause.NOT_FOUND and tries_left):
                    raise
        return notice, (yield from self.model(notice))

    def notice(self) -> Fetching[Notice]:
        signed = yield Fetch("notice")
        notice = self.personal.read_notice(signed)
        with self._store.transaction() as records:
            self.personal.keep_notice(records, signed)
        return notice

    def shelf(self, notice: Notice) -> Fetching[None]:
        """Fetch what has changed since the last sync."""
        with self._store.snapshot() as records:
            base = self.personal.sound_shelf(records)
        if notice.shelf and base != notice.shelf:
            sealed = yield Fetch("shelves", change_name(base, notice.shelf))
            with self._store.transaction() as records:
                self.personal.change_shelf(records, sealed, base, notice.shelf)

    def trends(self, notice: Notice) -> Fetching[None]:
        with self._store.snapshot() as records:
            if self.personal.trends_id(records) == notice.trends_id:
                return
        sealed = (yield Fetch("trends", notice.trends_id.hex())) if notice.trends_id else None
        with self._store.transaction() as records:
            self.personal.keep_trends(records, sealed)

    def lists(self, notice: Notice, plan: Plan) -> Fetching[Lists | None]:
        """What a pulse's tally compares. The candidate is fetched for this alone."""
        if not isinstance(pulse := plan.learner, Pulse):
            return None
        candidate = None
        if notice.candidate_id:
            with self._store.snapshot() as records:
                kept = self.personal.sealed_candidate(records, notice.candidate_id)
            sealed = kept or (yield Fetch("models", notice.candidate_id.hex()))
            # One that the app does not allow must not keep the device out of the pulse.
            with suppress(Refusal), self._store.transaction() as records:
                candidate = self.personal.candidate(records, sealed, notice.candidate_id)
        with self._store.snapshot() as records:
            served = self.personal.model(records)
            if not isinstance(served, KeyedModel):
                served = Untrained(self.personal.shelf(records), served.scale)
        return Lists(served, candidate, pulse.since)

    def model(self, notice: Notice) -> Fetching[Refusal | None]:
        """Fetch the model unless a sound copy is here. Returns why it is unwanted, if it is."""
        with self._store.snapshot() as records:
            if notice.model is None or self.personal.holds(records, notice.model_id):
                return None
            promoted = self.personal.sealed_candidate(records, notice.model_id)
        sealed = promoted or (yield Fetch("models", notice.model_id.hex()))
        try:
            with self._store.transaction() as records:
                self.personal.keep_model(records, sealed, notice.model_id)
        except Refusal as refusal:
            return refusal
        return None

    def catalogue(self, plan: Plan) -> Fetching[Catalogue]:
        """A learner that knows items by key needs none, and gets the shelf for its tags."""
        if not plan.learner.needs_catalogue:
            with self._store.snapshot() as records:
                return self.personal.shelf(records)
        if not self._catalogue:
            with suppress(HushrecError), self._store.snapshot() as records:
                self._catalogue = _named(CATALOGUE.get(records) or b"")
        if not self._catalogue or self._catalogue[0] != plan.catalogue:
            fetched = yield Fetch("catalogues", plan.catalogue.hex())
            self._catalogue = _named(fetched)
            with self._store.transaction() as records:
                CATALOGUE.put(records, fetched)
        digest, catalogue = self._catalogue
        if (digest, len(catalogue)) != (plan.catalogue, plan.figures.items):
            raise FormatError("the catalogue is not the one that the plan names")
        return catalogue

    def state(self, round: Round) -> Fetching[State]:
        keys = self.deployment.recommender_key, self.deployment.model_key
        published = ROUND_STATE.read((yield Fetch("states", state_name(round))), *keys)
        if (published.plan, published.turn) != (round.plan.digest, round.turn):
            raise round_closed()
        return published.state


def _named(encoded: bytes) -> tuple[bytes, Catalogue]:
    catalogue = Catalogue.from_bytes(encoded)
    return catalogue_digest(catalogue), catalogue
