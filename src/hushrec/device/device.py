"""One person's device: their ratings, their budget and their recommendations."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

import msgspec

from hushrec.data.catalogue import Catalogue, Id, as_id, as_ids
from hushrec.data.files import FilePath
from hushrec.device.folder import erase_device, open_folder
from hushrec.device.settings import SETTINGS, change_settings
from hushrec.device.timer import RealTimer
from hushrec.device.traffic import REQUESTS, Traffic, outcomes
from hushrec.device.visits import Synced, Visits
from hushrec.io.sqlite import FileStore
from hushrec.models import history
from hushrec.models.history import Event
from hushrec.models.lists import Wishes
from hushrec.models.model import Candidates, Model, Recommendations
from hushrec.models.reasons import reasons
from hushrec.protocol.deployment import Deployment
from hushrec.protocol.device.downloads import CATALOGUE, Downloads
from hushrec.protocol.device.events import EventLog, LogEntry, checked, merged, ratings_of
from hushrec.protocol.device.moving import move_in, move_out
from hushrec.protocol.device.person import (
    BOOKS,
    KEPT,
    SENT,
    Sent,
    Timer,
    books,
)
from hushrec.protocol.ledger import Moment
from hushrec.protocol.plan import read_plan
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Records
from hushrec.protocol.upgrades import DEVICE_SHELVES_V1

if TYPE_CHECKING:
    from hushrec.device.neighbours import Progress


@dataclass(frozen=True)
class Spending:
    """Privacy spent, as ε at the deployment's δ. Exact rounds have no ε, and are counted apart."""

    period_epsilon: float
    lifetime_epsilon: float
    allowed_epsilon: float
    allowed_lifetime_epsilon: float
    delta: float
    period_days: float
    exact_rounds: int
    quota_left: int | None
    """Items that may still be recommended in this period; None means no limit."""
    period_left: float
    """The share of the period's allowance that can still be spent, in μ²."""
    lifetime_left: float


class Device:
    """Open one with `Device.open`. Only `sync` and `ask` use the network."""

    def __init__(
        self,
        store: FileStore,
        deployment: Deployment,
        clock: Callable[[], float],
        fetch_token: Callable[[], str] | None = None,
    ) -> None:
        self.deployment = deployment
        self._store = store
        self._clock = clock
        self._timer: Timer = RealTimer()
        downloads = Downloads(store, deployment)
        self._personal = downloads.personal
        self._visits = Visits(store, deployment, downloads, clock, fetch_token)
        self._scale = deployment.policy.scale
        self._log = EventLog(self._scale)
        self._read: tuple[list[LogEntry], Model[Any], history.Person] | None = None

    @classmethod
    def open(
        cls,
        folder: FilePath,
        deployment: FilePath | None = None,
        *,
        token: str | Callable[[], str] | None = None,
        clock: Callable[[], float] = time.time,
    ) -> Self:
        """Open or create the store in `folder`. It remembers the deployment and the token.

        A function given as `token` is called whenever a sync has none that the recommender takes.
        """
        fetch_token, token = (token, None) if callable(token) else (None, token)
        store, settings = open_folder(folder, deployment, token)
        return cls(store, settings.deployment, clock, fetch_token)

    def close(self) -> None:
        self._store.close()

    def erase(self) -> None:
        """Erase the whole device, with its token and its ledger, and close it."""
        self._store.close()
        erase_device(self._store.path.parent)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def ratings(self) -> dict[str, float]:
        """Each item's latest rating, or the sum of its plays."""
        with self._store.snapshot() as records:
            return ratings_of(self._log.entries(records), self._scale)

    @property
    def events(self) -> list[Event]:
        """In the order of recording. Beyond the latest 5,000, an item's events may be merged."""
        with self._store.snapshot() as records:
            return [each.event for each in self._log.entries(records)]

    @property
    def catalogue(self) -> Catalogue:
        """The public items that this device knows, with titles and tags, as of the last sync."""
        with self._store.snapshot() as records:
            kept, known = CATALOGUE.get(records), self._personal.shelf(records)
            listed = self._personal.model(records).catalogue
        known = known if listed is known else listed.extended(known)
        return Catalogue.from_bytes(kept).extended(known) if kept else known

    @property
    def model_version(self) -> int | None:
        with self._store.snapshot() as records:
            return self._personal.version(records)

    def rate(
        self,
        item: Id,
        value: float | None = None,
        *,
        time: float | None = None,
        tags: Iterable[str] = (),
    ) -> None:
        """A rating replaces an earlier one. Plays add up: `value` is their weight, by default 1.

        `time` is in seconds since 1970, by default now. Give `tags` if the shelf may lack the item.
        """
        number: Any = 1 if value is None and not self._scale else value
        self._record(Event(item, number, time, tags))

    def dismiss(self, item: Id, *, time: float | None = None) -> None:
        """Mark an item "not interested": it leaves the lists until it is rated or played again."""
        self._record(Event(item, time=time, dismissed=True))

    def import_ratings(
        self, ratings: Mapping[Any, float], times: Mapping[Any, float] | None = None
    ) -> None:
        """Set many values, all or none. They replace earlier ones, so a repeat changes nothing."""
        dated = {as_id(item): when for item, when in (times or {}).items()}
        events = (Event(item, value, dated.get(as_id(item))) for item, value in ratings.items())
        entries = [checked(each, self._scale) for each in events]
        with self._store.transaction() as records:
            self._log.set_values(records, entries)

    def forget(self, items: Iterable[Id] | None = None) -> int:
        """Erase all events of these items, or of all, with unsent reports and queries.

        Spending stays. Returns the number of items that had any.
        """
        from hushrec.device import neighbours  # slow to import, and seldom needed

        with self._store.transaction() as records:
            entries = self._log.entries(records)
            gone = {each.item for each in entries}
            gone = gone if items is None else gone.intersection(as_ids(items))
            self._log.rewrite(records, [each for each in entries if each.item not in gone])
            own = books(records)
            own.ledger.blur(self.deployment.policy.budget, self._now(records))
            BOOKS.put(records, own)
            for name in KEPT.name, *DEVICE_SHELVES_V1:
                records.drop(name)
            # With the device's credential, these bytes would show the first values of a report.
            sent = SENT.get(records) or []
            SENT.put(records, [msgspec.structs.replace(each, beginning=b"") for each in sent])
            self._personal.forget(records, gone)
            neighbours.forget_queries(records)
        self._store.purge()
        return len(gone)

    def restore(self, item: Id, events: Iterable[Event]) -> None:
        """Undo: give an item these events, as `events` listed them, in place of those it has."""
        name = as_id(item)
        entries = [each for each in (checked(e, self._scale) for e in events) if each.item == name]
        with self._store.transaction() as records:
            others = [each for each in self._log.entries(records) if each.item != name]
            self._log.rewrite(records, others)
            self._log.extend(records, entries)

    def export(self) -> bytes:
        """Events and ledger, in the clear, for a new device. This one then reports no more."""
        change_settings(self._store, consent=False)
        with self._store.transaction() as records:
            return move_out(records, self._log, self._scale)

    def import_export(self, exported: bytes) -> int:
        """Take over from another device, of either kind. Returns the number of new events."""
        with self._store.transaction() as records:
            return move_in(records, self._log, self._scale, exported)

    def recommend(self, n: int = 10, **wishes: Unpack[Wishes]) -> Recommendations:
        """The best items for this person, as far as the quota allows. Works offline."""
        with self._store.transaction() as records:
            model = self._model_with_items(records)
            entries = self._log.entries(records)
            if not (self._read and self._read[0] is entries and self._read[1] is model):
                self._read = entries, model, model.read(self._history(records))
            own = self._read[2]
            [best] = model.recommend_each(own.profile, n, dismissed=own.dismissed, **wishes)
            return self._shown(records, best)

    def rank(self, candidates: Candidates) -> Recommendations:
        """The app's own candidates, best first. Give `{id: tags}` if the shelf may lack some."""
        with self._store.transaction() as records:
            model = self._model(records)
            return self._shown(records, model.rank(self._history(records), candidates))

    def similar_items(self, item: Id, n: int = 10, *, tags: Iterable[str] = ()) -> Recommendations:
        """The shelf's items that are most like this one. Give `tags` if the shelf may lack it."""
        with self._store.transaction() as records:
            model, told = self._model_with_items(records), as_ids(tags)
            if told and item not in model.catalogue and not model.learner.needs_catalogue:
                model = model.over(model.catalogue.extended(Catalogue([item], tags={item: told})))
            alike = model.similar_items(item, n)
            untrained = self._personal.version(records) is None
            return self._shown(records, replace(alike, fallback=untrained))

    def explain(self, items: Iterable[Id]) -> dict[str, str]:
        """For each item, a liked one without whose rating the model would score it lower, if any.

        An item counts against the quota as if recommended, so explaining a list is free.
        """
        names = as_ids(items)
        with self._store.transaction() as records:
            model = self._model_with_items(records)
            ratings = ratings_of(self._log.entries(records), self._scale)
            allowed = self._personal.release(records, names)
        return reasons(model, ratings, compress(names, allowed))

    def budget(self) -> Spending:
        budget = self.deployment.policy.budget
        with self._store.snapshot() as records:
            own, now = books(records), self._now(records)
            quota_left = self._personal.quota_left(records)
        return Spending(
            period_epsilon=budget.epsilon_of(own.ledger.recent(budget, now)[0]),
            lifetime_epsilon=budget.epsilon_of(own.ledger.lifetime[0] + own.ledger.unlimited),
            allowed_epsilon=budget.epsilon,
            allowed_lifetime_epsilon=budget.lifetime_epsilon,
            delta=budget.delta,
            period_days=budget.days,
            exact_rounds=own.attendance.exact_rounds,
            quota_left=quota_left,
            period_left=float(own.ledger.allowances(budget, now)[0] / budget.mu**2),
            lifetime_left=max(float(1 - own.ledger.lifetime[0] / budget.lifetime_mu**2), 0),
        )

    def sent(self) -> list[Sent]:
        """The latest reports that this device made, oldest first."""
        with self._store.snapshot() as records:
            return SENT.get(records) or []

    def traffic(self) -> Traffic:
        """The latest requests, and what became of each report in `sent`."""
        with self._store.snapshot() as records:
            notice, share = self._personal.notice(records), SETTINGS.need(records).share
            name = notice.device if notice else None
            plans = [(each.turn, read_plan(each.plan)) for each in notice.rounds] if notice else []
            steps = ((turn.step, len(p.steps)) for turn, p in plans if p.track == "training")
            requests = REQUESTS.get(records) or []
            return Traffic(requests, outcomes(records), name, bool(share), next(steps, None))

    def consent_to_exact(self, given: bool = True) -> None:
        """The owner's consent to answers without noise. The deployment must allow them too."""
        change_settings(self._store, consent=given)

    def hold_key(self, share: FilePath) -> None:
        """Become a key holder: each sync then helps to open the totals of one group."""
        from hushrec.device.keyholder import SHARE

        encoded = Path(share).read_bytes()
        if SHARE.decode(encoded).sum != self.deployment.sum:
            raise Refusal(Cause.KEY_CHANGED, f"{share} is a share of another deployment's key")
        change_settings(self._store, share=encoded)

    def sync(self, *, report: bool = True, attempts: int = 5) -> Synced:
        """Fetch the shelf and the model; with `report`, join the open round and serve queries.

        Safe to repeat, also from two processes.
        Raises Refusal if the recommender cannot be reached or trusted; nothing is lost.
        """
        self._read = None  # It would keep a second copy of the model in memory.
        return self._visits.sync(self._timer, report, attempts)

    def ask(
        self, *, peers: int | None = None, wait: float | None = None, attempts: int = 5
    ) -> "Progress":
        """Send an encrypted query, whose result `recommend` will use.

        The recommender answers at once. Peers answer over later syncs: each of two stages closes
        at `peers` answers, or after `wait` seconds with the minimum cohort.
        """
        return self._visits.ask(peers, wait, attempts)

    def _now(self, records: Records) -> Moment:
        """The recommender's time is known as of the last sync."""
        notice, own = self._personal.notice(records), self._clock()
        if notice and notice.time:
            return Moment(own, notice.time)
        signed = (debit.when.signed for debit in books(records).ledger.debits)
        return Moment(own, max(signed, default=own))

    def _record(self, event: Event) -> None:
        entry = checked(event, self._scale)
        with self._store.transaction() as records:
            self._log.add(records, entry, self._clock())

    def _history(self, records: Records) -> list[Event]:
        return [each.event for each in merged(self._log.entries(records), self._scale)]

    def _shown(self, records: Records, listed: Recommendations) -> Recommendations:
        allowed = self._personal.release(records, listed.items)
        items, scores = ([*compress(column, allowed)] for column in listed)
        return Recommendations(items, scores, listed.fallback)

    def _model_with_items(self, records: Records) -> Model[Any]:
        if not len((model := self._model(records)).catalogue):
            raise Refusal(
                Cause.NOT_FOUND,
                "this device has no model yet, and no items; sync once the recommender has some",
            )
        return model

    def _model(self, records: Records) -> Model[Any]:
        model = self._personal.model(records)
        if model.learner.bears_noise:
            return model
        from hushrec.device import neighbours  # slow to import, and seldom needed

        return neighbours.with_answer(records, model, self._personal.version(records))
