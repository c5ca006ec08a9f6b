"""One person's device: their ratings, their budget and their recommendations."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec

from hushrec.data.catalogue import Catalogue, Id, as_id
from hushrec.data.files import FilePath
from hushrec.data.scale import checked_value
from hushrec.device.keyholder import SHARE, KeyHolder
from hushrec.device.reporting import CATALOGUE, PENDING, RATINGS, SENT, Reporter, Sent, ledger
from hushrec.device.traffic import REQUESTS, RecordedLink, Traffic, outcomes
from hushrec.errors import InputError
from hushrec.io.documents import read_document
from hushrec.io.link import Link, bearer
from hushrec.io.sqlite import FileStore
from hushrec.models.model import Recommendations
from hushrec.models.neighbours.public_part import PublicPart
from hushrec.models.reasons import reasons
from hushrec.protocol.deployment import Deployment
from hushrec.protocol.device.personal import PersonalServer
from hushrec.protocol.neighbours.queries import DEFAULT_WAIT, Progress, forget_queries
from hushrec.protocol.publishing import Notice
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Records, shelf

if TYPE_CHECKING:
    from hushrec.device.neighbours import Neighbours


class _Settings(msgspec.Struct):
    deployment: Deployment
    token: str = ""
    consent: bool = False
    share: bytes | None = None


_SETTINGS = shelf("settings", _Settings)
_STORE = "device.db"


@dataclass(frozen=True)
class Synced:
    """What a sync did. `refusal` says why the device did not join the open round, or was late."""

    reported: bool
    refusal: Refusal | None
    model_version: int | None
    answers: int = 0
    """Given to peers' neighbour queries."""
    query: Progress | None = None
    """How this device's own query stands."""


@dataclass(frozen=True)
class Spending:
    """Privacy spent, as ε at the deployment's δ. Exact rounds have no ε, and are counted apart."""

    period_epsilon: float
    lifetime_epsilon: float
    allowed_epsilon: float
    delta: float
    period_days: float
    exact_rounds: int
    quota_left: int | None
    """Items that may still be recommended in this period; None means no limit."""


class Device:
    """Open one with `Device.open`. Only `sync` and `ask` use the network."""

    def __init__(
        self, store: FileStore, deployment: Deployment, clock: Callable[[], float]
    ) -> None:
        self.deployment = deployment
        self._store = store
        self._clock = clock
        self._personal = PersonalServer(deployment)

    @classmethod
    def open(
        cls,
        folder: FilePath,
        deployment: FilePath | None = None,
        *,
        token: str | None = None,
        clock: Callable[[], float] = time.time,
    ) -> Self:
        """Open or create the store in `folder`. It remembers the deployment and the token."""
        path = Path(folder) / _STORE
        given = None if deployment is None else read_document(deployment, Deployment)
        if token is not None:
            bearer(token := token.strip())
        missing = InputError(f"{folder} holds no device yet; enrol it with a deployment file")
        if not (given or path.exists()):
            raise missing
        store = FileStore(path)
        try:
            with store.transaction() if given or token else store.snapshot() as records:
                settings = _SETTINGS.get(records) or (given and _Settings(given))
                if not settings:
                    raise missing
                if given:
                    _move(records, settings.deployment, given)
                if given or token:
                    settings.deployment = given or settings.deployment
                    settings.token = token or settings.token
                    _SETTINGS.put(records, settings)
        except BaseException:
            store.close()
            raise
        return cls(store, settings.deployment, clock)

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def ratings(self) -> dict[str, float]:
        with self._store.snapshot() as records:
            return RATINGS.get(records) or {}

    @property
    def catalogue(self) -> Catalogue:
        """The public items and titles, as of the last sync."""
        with self._store.snapshot() as records:
            kept = CATALOGUE.get(records)
            planned = Catalogue.from_bytes(kept) if kept else Catalogue([])
            if self._personal.version(records) is None:
                return planned
            return self._personal.model(records).catalogue.extended(planned)

    @property
    def model_version(self) -> int | None:
        with self._store.snapshot() as records:
            return self._personal.version(records)

    def rate(self, item: Id, value: float | None = None) -> None:
        """A rating replaces an earlier one. Plays add up, one at a time by default."""
        scale, name = self.deployment.policy.scale, _item_id(item)
        number = checked_value(scale, name, 1 if value is None and not scale else value)
        with self._store.transaction() as records:
            ratings = RATINGS.get(records) or {}
            total = number if scale else checked_value(None, name, ratings.get(name, 0) + number)
            RATINGS.put(records, ratings | {name: total})

    def import_ratings(self, ratings: Mapping[Any, float]) -> None:
        """Set many values, all or none. They replace earlier ones, so a repeat changes nothing."""
        scale = self.deployment.policy.scale
        new = {_item_id(item): checked_value(scale, item, value) for item, value in ratings.items()}
        with self._store.transaction() as records:
            RATINGS.put(records, (RATINGS.get(records) or {}) | new)

    def forget(self, items: Iterable[Id] | None = None) -> int:
        """Erase these ratings, or all, with unsent reports and queries. Spending stays."""
        with self._store.transaction() as records:
            ratings = RATINGS.get(records) or {}
            chosen = ratings if items is None else [items] if isinstance(items, Id) else items
            gone = {as_id(item) for item in chosen} & ratings.keys()
            RATINGS.put(records, {item: v for item, v in ratings.items() if item not in gone})
            records.drop(PENDING.name)
            forget_queries(records)
        return len(gone)

    def recommend(self, n: int = 10, *, exclude: Iterable[Id] = ()) -> Recommendations:
        """The best unrated items, as far as the quota allows. Works offline."""
        with self._store.transaction() as records:
            model = self._personal.model(records)
            best = model.recommend(RATINGS.get(records) or {}, n, exclude=exclude)
            allowed = self._personal.release(records, best.items)
        return Recommendations(
            [*compress(best.items, allowed)], [*compress(best.scores, allowed)], best.fallback
        )

    def explain(self, items: Iterable[Id]) -> dict[str, str]:
        """For each item, a liked one without whose rating the model would score it lower, if any.

        An item counts against the quota as if recommended, so explaining a list is free.
        """
        names = [as_id(item) for item in ([items] if isinstance(items, Id) else items)]
        with self._store.transaction() as records:
            model, ratings = self._personal.model(records), RATINGS.get(records) or {}
            allowed = self._personal.release(records, names)
        return reasons(model, ratings, compress(names, allowed))

    def budget(self) -> Spending:
        budget = self.deployment.policy.budget
        with self._store.snapshot() as records:
            spent, quota_left = ledger(records), self._personal.quota_left(records)
        return Spending(
            period_epsilon=budget.epsilon_of(spent.recent(budget, self._clock())),
            lifetime_epsilon=budget.epsilon_of(spent.lifetime()),
            allowed_epsilon=budget.epsilon,
            delta=budget.delta,
            period_days=budget.days,
            exact_rounds=spent.exact_rounds(),
            quota_left=quota_left,
        )

    def sent(self) -> list[Sent]:
        """The latest reports that this device made, oldest first."""
        with self._store.snapshot() as records:
            return SENT.get(records) or []

    def traffic(self) -> Traffic:
        """The latest requests, and what became of each report in `sent`."""
        with self._store.snapshot() as records:
            notice, share = self._personal.notice(records), _SETTINGS.need(records).share
            name = notice.device if notice else None
            return Traffic(REQUESTS.get(records) or [], outcomes(records), name, bool(share))

    def consent_to_exact(self, given: bool = True) -> None:
        """The owner's consent to answers without noise. The deployment must allow them too."""
        self._change(consent=given)

    def hold_key(self, share: FilePath) -> None:
        """Become a key holder: each sync then helps to open the totals of one group."""
        encoded = Path(share).read_bytes()
        if SHARE.decode(encoded).sum != self.deployment.sum:
            raise Refusal(Cause.KEY_CHANGED, f"{share} is a share of another deployment's key")
        self._change(share=encoded)

    def sync(self, *, attempts: int = 5) -> Synced:
        """Fetch the model, join the open round and serve queries.

        Safe to repeat, also from two processes.
        Raises Refusal if the recommender cannot be reached or trusted; nothing is lost.
        """
        with self._visit(attempts) as (link, settings):
            notice, unwanted = self._refresh(link)
            reported, refusal = self._report(link, notice, settings.consent)
            answers, query, failure = 0, None, None
            if settings.consent and not unwanted and self._has_peers(notice):
                answers, query, failure = self._neighbours(link, True).visit(self._clock())
        if settings.share:
            KeyHolder(self._store, SHARE.decode(settings.share)).answer(attempts)
        with self._store.snapshot() as records:
            version = self._personal.version(records)
        return Synced(reported, refusal or failure or unwanted, version, answers, query)

    def ask(
        self, *, peers: int | None = None, wait: float = DEFAULT_WAIT, attempts: int = 5
    ) -> Progress:
        """Send an encrypted query, whose result `recommend` will use.

        The recommender answers at once. Peers answer over later syncs: each of two stages closes
        at `peers` answers, or after `wait` seconds with the minimum cohort.
        """
        with self._visit(attempts) as (link, settings):
            self._refresh(link)
            return self._neighbours(link, settings.consent).ask(peers, wait)

    @contextmanager
    def _visit(self, attempts: int) -> Iterator[tuple[Link, _Settings]]:
        with self._store.snapshot() as records:
            settings = _SETTINGS.need(records)
        if not settings.token:
            raise Refusal(Cause.UNAUTHORISED, "this device has no token; enrol it with one")
        address = self.deployment.recommender
        with closing(
            RecordedLink(address, settings.token, attempts, self._store, self._clock)
        ) as link:
            yield link, settings

    def _has_peers(self, notice: Notice) -> bool:
        if not (notice.model and self.deployment.policy.allow_exact):
            return False
        with self._store.snapshot() as records:
            model = self._personal.model(records)
        return isinstance(model, PublicPart) and model.learner.between == "person"

    def _neighbours(self, link: Link, consent: bool) -> "Neighbours":
        from hushrec.device.neighbours import Neighbours  # Paillier is slow to import.

        return Neighbours(self._store, self.deployment, self._personal, link, consent=consent)

    def _refresh(self, link: Link) -> tuple[Notice, Refusal | None]:
        """A model that the device refuses must not keep it out of the training of a better one."""
        signed = link.get("/v1/notice")
        notice = self._personal.read_notice(signed)
        with self._store.transaction() as records:
            self._personal.keep_notice(records, signed)
            held = self._personal.version(records)
        if notice.model not in (None, held):
            sealed = link.get(f"/v1/models/{notice.model}")
            try:
                with self._store.transaction() as records:
                    self._personal.keep_model(records, sealed, notice.model or 0)
            except Refusal as refusal:
                return notice, refusal
        return notice, None

    def _report(self, link: Link, notice: Notice, consent: bool) -> tuple[bool, Refusal | None]:
        reporter = Reporter(self._store, self.deployment, link)

        def join() -> bool:
            if not (notice.plan and notice.turn):
                return False
            reporter.prepare(notice.plan, notice.turn, self._clock(), consent=consent)
            return reporter.send()

        reported, refused = False, None
        for act in (reporter.send, join):
            try:
                reported |= act()
            except Refusal as refusal:
                if refusal.passing or refusal.cause is Cause.UNAUTHORISED:
                    raise
                if refusal.cause is not Cause.ALREADY_JOINED:
                    refused = refusal
        return reported, refused

    def _change(self, **changes: Any) -> None:
        with self._store.transaction() as records:
            _SETTINGS.put(records, msgspec.structs.replace(_SETTINGS.need(records), **changes))
            if changes.get("consent") is False:
                records.drop(PENDING.name)


def _item_id(item: Id) -> str:
    name = as_id(item)
    if not name or name != name.encode(errors="replace").decode():
        raise InputError(f"{name!r} is not an item's id; an id is valid text, and not empty")
    return name


def _move(records: Records, old: Deployment, new: Deployment) -> None:
    """Follow an update of the app. Ratings and ledger stay; what other keys signed goes."""
    if old.policy.scale != new.policy.scale and RATINGS.get(records):
        raise InputError(
            "the deployment file has another scale than this device's ratings; "
            "forget them first, or use another folder"
        )
    if (old.recommender_key, old.model_key, old.policy.scale) != (
        new.recommender_key,
        new.model_key,
        new.policy.scale,
    ):
        PersonalServer(old).clear(records)
