"""A device's visits to the recommender: all that it does over the network."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from hushrec.device.settings import SETTINGS, DeviceSettings, change_settings
from hushrec.device.traffic import REPORTS, RecordedLink
from hushrec.io.link import Link, bearer
from hushrec.io.sqlite import FileStore
from hushrec.protocol.deployment import Deployment
from hushrec.protocol.device.downloads import Downloads, Fetch
from hushrec.protocol.device.person import (
    DeviceReporter,
    Kept,
    Timer,
)
from hushrec.protocol.device.sync import Send, run, sync
from hushrec.protocol.ledger import Moment
from hushrec.protocol.refusals import Cause, Refusal

if TYPE_CHECKING:
    from hushrec.device.neighbours import Neighbours, Progress


@dataclass(frozen=True)
class Synced:
    """What a sync did. `refusal` says why the device did not join the open round, or was late."""

    reported: bool
    refusal: Refusal | None
    model_version: int | None
    answers: int = 0
    """Given to peers' neighbour queries."""
    query: "Progress | None" = None
    """How this device's own query stands."""


class Visits:
    def __init__(
        self,
        store: FileStore,
        deployment: Deployment,
        downloads: Downloads,
        clock: Callable[[], float],
        fetch_token: Callable[[], str] | None,
    ) -> None:
        self._store, self._deployment, self._clock = store, deployment, clock
        self._downloads, self._personal = downloads, downloads.personal
        self._fetch_token = fetch_token

    def sync(self, timer: Timer, report: bool, attempts: int) -> Synced:
        with self._visit(attempts) as (link, settings):
            reporter = DeviceReporter(
                self._store, self._deployment.policy, timer, consents=settings.consent
            )
            done = run(sync(self._downloads, reporter, self._clock, report), partial(_answer, link))
            answers, query, failure = 0, None, None
            if (
                report
                and settings.consent
                and done.notice.model
                and not done.unwanted_model
                and self._has_peers()
            ):
                now = Moment(self._clock(), done.notice.time)
                answers, query, failure = self._neighbours(link, True).visit(now)
        if report and settings.share:
            from hushrec.device.keyholder import SHARE, KeyHolder
            from hushrec.io.anchor import LostRecordsError

            try:
                KeyHolder(self._store, SHARE.decode(settings.share)).answer(attempts)
            except LostRecordsError as lost:
                failure = lost
        with self._store.snapshot() as records:
            version = self._personal.version(records)
        return Synced(
            done.reported, done.declined or failure or done.unwanted_model, version, answers, query
        )

    def ask(self, peers: int | None, wait: float | None, attempts: int) -> "Progress":
        with self._visit(attempts) as (link, settings):
            run(self._downloads.latest(), partial(_answer, link))
            return self._neighbours(link, settings.consent).ask(peers, wait)

    @contextmanager
    def _visit(self, attempts: int) -> Iterator[tuple[Link, DeviceSettings]]:
        with self._store.snapshot() as records:
            settings = SETTINGS.need(records)
        renew = self._renew_token if self._fetch_token else None
        if not (settings.token or renew):
            raise Refusal(Cause.UNAUTHORISED, "this device has no token; enrol it with one")
        with closing(
            RecordedLink(
                self._deployment, settings.token, renew, attempts, self._store, self._clock
            )
        ) as link:
            yield link, settings

    def _renew_token(self) -> str:
        assert self._fetch_token
        bearer(token := self._fetch_token().strip())
        change_settings(self._store, token=token)
        return token

    def _has_peers(self) -> bool:
        if not self._deployment.policy.allow_exact:
            return False
        from hushrec.device import neighbours  # slow to import, and seldom needed

        with self._store.snapshot() as records:
            return neighbours.has_peers(self._personal.model(records))

    def _neighbours(self, link: Link, consent: bool) -> "Neighbours":
        from hushrec.device.neighbours import Neighbours

        return Neighbours(self._store, self._deployment, self._personal, link, consent=consent)


def _answer(link: Link, request: Fetch | Send[Kept]) -> bytes:
    if isinstance(request, Fetch):
        return link.get(request.path)
    return link.post(REPORTS, request.upload.report)
