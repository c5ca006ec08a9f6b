"""A device's neighbour queries, over HTTP. Only a visit imports their cryptography."""

from typing import Any

from hushrec.data.profiles import Profiles
from hushrec.errors import HushrecError, InputError
from hushrec.io.link import Link
from hushrec.models.model import Model
from hushrec.models.neighbours.public_part import PublicPart
from hushrec.protocol.deployment import Deployment
from hushrec.protocol.device.events import logged, ratings_of
from hushrec.protocol.device.personal import PersonalServer
from hushrec.protocol.ledger import Moment
from hushrec.protocol.neighbours.queries import (
    DEFAULT_WAIT,
    MAX_PEERS,
    RESULT,
    Progress,
    digest_of,
    forget_queries,
    is_passing,
)
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Records, Store

__all__ = ["Neighbours", "Progress", "RemoteDesk", "forget_queries", "has_peers", "with_answer"]

# The recommender takes minutes to score a large catalogue, and a retry would start it again.
_SCORING_SECONDS = 1800


class RemoteDesk:
    """The recommender's `Desk`, through its routes."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def open(self, id: str, opening: bytes) -> None:
        self._link.post(f"/v1/queries/{id}", opening)

    def offers(self) -> bytes:
        return self._link.get("/v1/queries")

    def query(self, id: str) -> bytes:
        return self._link.get(f"/v1/queries/{id}")

    def reply(self, id: str, sums: bytes) -> None:
        self._link.post(f"/v1/queries/{id}/replies", sums)

    def progress(self, id: str) -> bytes:
        return self._link.post(f"/v1/queries/{id}/progress", b"")

    def weigh(self, id: str, weights: bytes) -> None:
        self._link.post(f"/v1/queries/{id}/weights", weights)

    def vote(self, id: str, votes: bytes) -> None:
        self._link.post(f"/v1/queries/{id}/votes", votes)

    def close(self, id: str) -> None:
        self._link.call("DELETE", f"/v1/queries/{id}")

    def scores(self, query: bytes) -> bytes:
        self._link.wait_up_to(_SCORING_SECONDS)
        return self._link.post("/v1/scores", query)


def with_answer(records: Records, model: Model[Any], version: int | None) -> Model[Any]:
    """The model, made personal by the device's own query if that has been answered."""
    result = RESULT.get(records)
    if isinstance(model, PublicPart) and result and result.model == version:
        return model.answered(result.totals) if result.digest in (b"", digest_of(model)) else model
    return model


def has_peers(model: Model[Any]) -> bool:
    return isinstance(model, PublicPart) and model.learner.between == "person"


class Neighbours:
    """One visit to the recommender. Raises InputError if the device's model takes no queries."""

    def __init__(
        self,
        store: Store,
        deployment: Deployment,
        personal: PersonalServer,
        link: Link,
        *,
        consent: bool,
    ) -> None:
        from hushrec.protocol.neighbours.querying import Querying

        self._deployment, policy = deployment, deployment.policy
        with store.snapshot() as records:
            model, version = personal.model(records), personal.version(records) or 0
            ratings = ratings_of(logged(records), policy.scale)
        if not version:
            raise Refusal(
                Cause.NOT_FOUND, "this device has no model yet; sync once a training has finished"
            )
        if not isinstance(model, PublicPart):
            raise InputError(
                f"this device holds the whole {model.learner.name} model, so there is nobody "
                "to ask; use recommend"
            )
        self._querying = Querying(store, RemoteDesk(link), policy, model, version, consent=consent)
        self._profile = Profiles.of_one(ratings, model.catalogue, policy.scale)
        self._has_peers = has_peers(model)

    def ask(self, peers: int | None, wait: float | None) -> Progress:
        from hushrec.crypto.paillier.keys import PrivateKey
        from hushrec.protocol.neighbours.rules import query_rules

        policy = self._deployment.policy
        # A key of its own keeps peers from telling that two queries have one asker.
        key = PrivateKey.generate(query_rules(policy).query_key_bits)
        if not self._has_peers:
            self._querying.fetch_scores(key, self._profile)
            return Progress("done", 0, 0)
        if peers is None:
            others = self._deployment.devices - 1
            peers = max(policy.min_cohort, min(2 * policy.min_cohort, others, MAX_PEERS))
        self._querying.ask_peers(key, self._profile, peers, DEFAULT_WAIT if wait is None else wait)
        return Progress("comparing", 0, peers)

    def visit(self, now: Moment) -> tuple[int, Progress | None, Refusal | None]:
        """The answers given to peers, how the device's own query stands, and why it failed."""
        answers = self._querying.answer_peers(self._profile, now)
        try:
            return answers, self._querying.advance(), None
        except HushrecError as error:
            if is_passing(error):
                raise
            failure = error if isinstance(error, Refusal) else Refusal(Cause.MALFORMED, str(error))
            return answers, None, failure
