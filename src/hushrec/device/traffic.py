"""The device's own record of its requests, and of what became of each report."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from hushrec.io.link import Link, bearer
from hushrec.protocol.deployment import Deployment
from hushrec.protocol.device.person import KEPT, SENT
from hushrec.protocol.messages import REPORT
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Records, Store, expendable

REPORTS = "/v2/reports"

_KEPT_REQUESTS = 200


class Exchange(msgspec.Struct, frozen=True):
    """One request with its retries. `size` counts the body's bytes."""

    time: float
    method: str
    path: str
    size: int
    refusal: Cause | None


@dataclass(frozen=True)
class Traffic:
    requests: list[Exchange]
    """The latest, oldest first. Each carried the token, and the name of the app's keys."""
    outcomes: dict[bytes, str]
    """By `Sent.nonce`: acknowledged, pending, unconfirmed, or the cause of a refusal."""
    known_as: str | None
    """The name that the recommender has for the token."""
    holds_key: bool
    """A key holder also asks for releases and answers them; `requests` omits that."""
    training: tuple[int, int] | None
    """The steps done, and all steps, of the training that was open at the last sync."""


REQUESTS = expendable("requests", list[Exchange])
_OUTCOMES = expendable("report-outcomes", dict[bytes, str])


def outcomes(records: Records) -> dict[bytes, str]:
    settled = _OUTCOMES.get(records) or {}
    settled |= {_nonce_of(k.report): "pending" for k in KEPT.all(records).values() if not k.counted}
    return {sent.nonce: settled.get(sent.nonce, "unconfirmed") for sent in SENT.get(records) or []}


class RecordedLink(Link):
    """Stores its requests on closing, so that a sync pays for one write.

    If the token is refused, it asks `renew` for another, once.
    """

    def __init__(
        self,
        deployment: Deployment,
        token: str,
        renew: Callable[[], str] | None,
        attempts: int,
        store: Store,
        clock: Callable[[], float],
    ) -> None:
        super().__init__(deployment.recommender, token, attempts=attempts)
        self._store, self._clock, self._renew = store, clock, renew
        self._key_name = deployment.key_name
        self._made: list[Exchange] = []
        self._answers: dict[bytes, str] = {}

    def call(self, method: str, path: str, body: bytes | None = None, headers: Any = None) -> bytes:
        try:
            return self._recorded(method, path, body, headers)
        except Refusal as refusal:
            renew = self._renew
            if refusal.cause is not Cause.UNAUTHORISED or not renew:
                raise
        self._renew = None
        self._headers |= bearer(renew())
        return self._recorded(method, path, body, headers)

    def _recorded(self, method: str, path: str, body: bytes | None, headers: Any) -> bytes:
        cause: Cause | None = Cause.UNAVAILABLE
        try:
            reply = super().call(method, f"{path}?key={self._key_name}", body, headers)
            cause = None
            return reply
        except Refusal as refusal:
            cause = refusal.cause
            raise
        finally:
            self._made.append(Exchange(self._clock(), method, path, len(body or b""), cause))
            # A report that got no answer may still have arrived.
            if body and path == REPORTS and cause is not Cause.UNAVAILABLE:
                self._answers[_nonce_of(body)] = str(cause or "acknowledged")

    def close(self) -> None:
        super().close()
        with self._store.transaction() as records:
            REQUESTS.put(records, [*(REQUESTS.get(records) or []), *self._made][-_KEPT_REQUESTS:])
            if self._answers:
                self._keep_answers(records)

    def _keep_answers(self, records: Records) -> None:
        known = outcomes(records) | self._answers
        _OUTCOMES.put(records, {key: told for key, told in known.items() if told != "pending"})


def _nonce_of(report: bytes) -> bytes:
    return REPORT.decode(report).ticket.nonce
