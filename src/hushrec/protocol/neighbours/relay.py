"""The recommender's role in neighbour queries: carry ciphertexts, and hide who sent them."""

import secrets
from collections.abc import Collection
from typing import Any

import msgspec
import numpy as np

from hushrec.crypto.paillier.keys import PublicKey
from hushrec.data.profiles import Positions
from hushrec.models.item_knn import ItemKNNModel
from hushrec.models.neighbours.neighbourhood import NeighbourModel
from hushrec.models.neighbours.public_part import PublicPart
from hushrec.protocol.deployment import Policy
from hushrec.protocol.ledger import Moment
from hushrec.protocol.neighbours import queries
from hushrec.protocol.neighbours.item_based import ItemBased
from hushrec.protocol.neighbours.queries import (
    Ballot,
    PeerOffer,
    Progress,
    Stage,
    count_query,
    stale_model,
)
from hushrec.protocol.neighbours.rules import query_rules
from hushrec.protocol.neighbours.user_based import UserBased
from hushrec.protocol.publishing import Grant
from hushrec.protocol.quota import Shown
from hushrec.protocol.recommender import versions
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Records, Shelf, Store, shelf
from hushrec.protocol.upgrades import ShownV1, shown_from_v1

MAX_OPEN_QUERIES = 1_000
MAX_OPEN_BYTES = 2**33


class _Open(msgspec.Struct, kw_only=True):
    asker: str
    model: int
    key: bytes
    size: int
    wait: float
    opened: float
    stage: Stage = "comparing"
    since: float
    wanted: int
    answered: int = 0


class _Seat(msgspec.Struct):
    """A peer that has replied. It holds a ballot from the weighing until its vote."""

    ballot: Ballot | None = None


_OPEN = shelf("relay-open", _Open)
_BODIES = shelf("relay-queries", bytes)
_SEATS = shelf("relay-seats", _Seat)
_ORDERS = shelf("relay-orders", list[str])
_TOTALS = shelf("relay-totals", bytes)
_SCORED = shelf("scored", Shown, {1: (ShownV1, shown_from_v1)})
_REPLY = shelf("relay-replies", bytes).format


class Relay:
    """The recommender's `Desk` for one device at one moment."""

    def __init__(
        self,
        store: Store,
        policy: Policy,
        device: str,
        now: float,
        grant: Grant | None = None,
        withdrawn: Collection[str] = (),
    ) -> None:
        self._store, self._policy, self.device = store, policy, device
        self._rules, self._moment = query_rules(policy), Moment(now, now)
        self._now, self._grant, self._withdrawn = now, grant, withdrawn

    def open(self, id: str, opening: bytes) -> None:
        asked = queries.OPENING.decode(opening)
        query = asked.query
        if asked.peers < self._policy.min_cohort:
            raise Refusal(Cause.COHORT_SIZE, f"ask {self._policy.min_cohort} peers or more")
        with self._store.snapshot() as records:
            protocol = self._protocol(records, query.model)
        protocol.read_profile(query.profile, protocol.read_key(query.key))
        queries.recent_queries(self._store, self.device, self._moment)
        with self._store.transaction() as records:
            if known := _OPEN.get(records, id):
                if (known.asker, known.key) != (self.device, query.key):
                    raise Refusal(Cause.ALTERED_RETRY, "another query has this id; ask again")
                return
            count_query(records, self.device, self._rules.daily_queries, self._moment)
            sizes = [len(opening)]
            for other, state in _OPEN.all(records).items():
                if state.asker == self.device:
                    _drop(records, other)
                else:
                    sizes.append(state.size)
            if len(sizes) > MAX_OPEN_QUERIES or sum(sizes) > MAX_OPEN_BYTES:
                raise Refusal(Cause.UNAVAILABLE, "too many queries are open; ask again later")
            state = _Open(
                asker=self.device,
                model=query.model,
                key=query.key,
                size=len(opening),
                wait=asked.wait,
                opened=self._now,
                since=self._now,
                wanted=asked.peers,
            )
            _OPEN.put(records, state, id)
            _BODIES.put(records, queries.QUERY.encode(query), id)

    def offers(self) -> bytes:
        with self._store.snapshot() as records:
            live = _live(records, self._now)
            seats = records.read(_SEATS.name, [self._seat(id) for id in live])
        offers = []
        for id, state in sorted(live.items(), key=lambda each: each[1].opened):
            if seat := seats.get(self._seat(id)):
                if state.stage == "voting" and (ballot := _SEATS.format.decode(seat).ballot):
                    offers.append(PeerOffer(id, ballot))
            elif self._has_room(state):
                offers.append(PeerOffer(id, None))
        return queries.OFFERS.encode(offers)

    def query(self, id: str) -> bytes:
        with self._store.snapshot() as records:
            if not self._has_room(self._state(records, id)):
                raise _late()
            return _BODIES.need(records, id)

    def reply(self, id: str, sums: bytes) -> None:
        with self._store.transaction() as records:
            state = self._state(records, id)
            if _SEATS.get(records, self._seat(id)):
                return
            if not self._has_room(state):
                raise _late()
            self._protocol(records, state.model).read_reply(sums, PublicKey.from_bytes(state.key))
            state.answered += 1
            _replies(id).put(records, sums, self.device)
            _SEATS.put(records, _Seat(), self._seat(id))
            _OPEN.put(records, state, id)

    def progress(self, id: str) -> bytes:
        with self._store.transaction() as records:
            state = self._own(records, id)
            if state.stage in ("comparing", "voting") and self._due(state):
                if state.stage == "comparing":
                    order = list(records.read(_replies(id).name))
                    secrets.SystemRandom().shuffle(order)
                    _ORDERS.put(records, order, id)
                    records.drop(_BODIES.name, [id])
                # No later vote joins a total that was shown: the difference would be that vote.
                state.stage = "weighing" if state.stage == "comparing" else "done"
                _OPEN.put(records, state, id)
            replies = _replies(id).all(records) if state.stage == "weighing" else {}
            shuffled = [replies[peer] for peer in _ORDERS.need(records, id)] if replies else []
            total = _TOTALS.need(records, id) if state.stage == "done" else b""
        told = Progress(state.stage, state.answered, state.wanted, shuffled, total)
        return queries.PROGRESS.encode(told)

    def weigh(self, id: str, weights: bytes) -> None:
        given = queries.WEIGHTS.decode(weights)
        with self._store.transaction() as records:
            state = self._own(records, id)
            if state.stage in ("voting", "done"):
                return
            if state.stage != "weighing" or len(given) != state.answered:
                raise Refusal(Cause.MALFORMED, "weigh each reply, once the replies have come")
            protocol, key = self._protocol(records, state.model), PublicKey.from_bytes(state.key)
            for peer, own in zip(_ORDERS.need(records, id), given, strict=True):
                protocol.read_weights(own, key)
                _SEATS.put(records, _Seat(Ballot(len(given), own)), f"{id}/{peer}")
            state.stage, state.since = "voting", self._now
            state.wanted, state.answered = len(given), 0
            _OPEN.put(records, state, id)

    def vote(self, id: str, votes: bytes) -> None:
        with self._store.transaction() as records:
            state, seat = self._state(records, id), _SEATS.get(records, self._seat(id))
            if state.stage != "voting" or not seat:
                raise _late()
            if not seat.ballot:
                return
            protocol = self._protocol(records, state.model)
            total = protocol.total(PublicKey.from_bytes(state.key), state.wanted)
            total.add(votes)
            if earlier := _TOTALS.get(records, id):
                total.add(earlier)
            state.answered += 1
            # Each peer re-randomised its term, so their product is fit to send.
            _TOTALS.put(records, total.vector.to_bytes(rerandomise=False), id)
            _SEATS.put(records, _Seat(), self._seat(id))
            _OPEN.put(records, state, id)

    def close(self, id: str) -> None:
        with self._store.transaction() as records:
            if (state := _OPEN.get(records, id)) and state.asker == self.device:
                _drop(records, id)

    def scores(self, query: bytes) -> bytes:
        asked = queries.QUERY.decode(query)
        with self._store.snapshot() as records:
            model = _model(records, asked.model)
        protocol = ItemBased(PublicPart.of(model), self._rules.query_key_bits)
        assert isinstance(model, ItemKNNModel)
        profile = protocol.read_profile(asked.profile, protocol.read_key(asked.key))
        queries.recent_queries(self._store, self.device, self._moment)
        with self._store.transaction() as records:
            count_query(records, self.device, self._rules.daily_queries, self._moment)
            items = self._granted(records, model)
        return queries.SCORES.encode(protocol.score(model, profile, items))

    def _granted(self, records: Records, model: ItemKNNModel) -> Positions:
        """A query names no item, so a quota goes to the most rated, and holds for its period."""
        catalogue, grant = model.catalogue, self._grant
        if grant is None:
            return np.arange(len(catalogue))
        periods = _SCORED.get(records, self.device) or Shown()
        scored = periods.of(grant)
        order, gone = np.argsort(-model.averages.counts, kind="stable"), set(self._withdrawn)
        ranked = [catalogue[item] for item in order if catalogue[item] not in gone]
        for item in ranked:
            if len(scored) < grant.items:
                scored.add(item)
        if not (allowed := [item for item in ranked if item in scored][: grant.items]):
            raise Refusal(Cause.OVER_QUOTA, "the quota allows no more items in this period")
        _SCORED.put(records, periods, self.device)
        return catalogue.positions(allowed)

    def _protocol(self, records: Records, version: int) -> UserBased:
        return UserBased(PublicPart.of(_model(records, version)), self._rules.query_key_bits)

    def _state(self, records: Records, id: str) -> _Open:
        state = _OPEN.get(records, id)
        if not state or not _is_live(state, versions.versions(records).current, self._now):
            raise _gone()
        return state

    def _own(self, records: Records, id: str) -> _Open:
        if (state := self._state(records, id)).asker != self.device:
            raise _gone()
        return state

    def _has_room(self, state: _Open) -> bool:
        comparing = state.stage == "comparing" and state.answered < state.wanted
        return comparing and state.asker != self.device

    def _due(self, state: _Open) -> bool:
        overdue = self._now >= state.since + state.wait
        return state.answered >= (self._policy.min_cohort if overdue else state.wanted)

    def _seat(self, id: str) -> str:
        return f"{id}/{self.device}"


def expire(store: Store, now: float) -> None:
    """Erase the queries that are too old, or were made for another model."""
    with store.snapshot() as records:
        dead = records.read(_OPEN.name).keys() - _live(records, now).keys()
    for id in dead:
        with store.transaction() as records:
            _drop(records, id)


def _live(records: Records, now: float) -> dict[str, _Open]:
    current = versions.versions(records).current
    return {id: each for id, each in _OPEN.all(records).items() if _is_live(each, current, now)}


def _is_live(state: _Open, model: int | None, now: float) -> bool:
    return state.model == model and abs(now - state.opened) < queries.LIFETIME


def _model(records: Records, version: int) -> NeighbourModel[Any]:
    if versions.versions(records).current != version:
        raise stale_model()
    if not isinstance(model := versions.current_model(records), NeighbourModel):
        raise Refusal(Cause.NOT_ALLOWED, "the current model takes no queries; sync instead")
    return model


def _replies(id: str) -> Shelf[bytes]:
    return Shelf(f"relay-replies/{id}", _REPLY)


def _drop(records: Records, id: str) -> None:
    records.drop(_SEATS.name, [f"{id}/{peer}" for peer in records.read(_replies(id).name)])
    records.drop(_replies(id).name)
    for each in _OPEN, _BODIES, _ORDERS, _TOTALS:
        records.drop(each.name, [id])


def _late() -> Refusal:
    return Refusal(Cause.ROUND_CLOSED, "the query has gone on without this device")


def _gone() -> Refusal:
    return Refusal(
        Cause.NOT_FOUND,
        "the query expired before enough peers came, or the model changed; ask again",
    )
