"""Encrypt one neighbour query, and check it against its plain twin.

Encrypting every query of a test set would take hours, so the rest is scored in the clear.
"""

import dataclasses
import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from hushrec.crypto.paillier.keys import PrivateKey
from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.data.ratings import Ratings
from hushrec.errors import HushrecError
from hushrec.evaluation.simulation.conditions import FEWEST_IN_A_QUERY, Conditions
from hushrec.evaluation.simulation.servers import LocalServers, Servers
from hushrec.evaluation.trial import Cost, Watcher
from hushrec.models.item_knn import ItemKNNModel
from hushrec.models.model import Model
from hushrec.models.neighbours.neighbourhood import NeighbourModel
from hushrec.models.neighbours.pairs import pair_sums
from hushrec.models.neighbours.public_part import PublicPart
from hushrec.models.user_knn import UserKNN
from hushrec.protocol.deployment import Policy
from hushrec.protocol.ledger import Moment
from hushrec.protocol.neighbours.queries import RESULT, Desk
from hushrec.protocol.neighbours.query_terms import QueryTooLargeError
from hushrec.protocol.neighbours.querying import Querying
from hushrec.protocol.neighbours.relay import Relay
from hushrec.protocol.neighbours.rules import query_rules
from hushrec.protocol.neighbours.user_based import UserBased
from hushrec.protocol.publishing import Grant
from hushrec.protocol.recommender.promotion import publish
from hushrec.protocol.store import MemoryStore, MemoryVault

_Desks = Callable[[str, Policy, int | None], Desk]

TOLERANCE = 1e-4

_MOST_PEERS = 8
_ASKERS_TRIED = 20
# A user-based sample's work, in bytes of re-randomised replies: seconds at any key size.
_WORK = 200_000
_ENCRYPTIONS_PER_REPLY = 70
# Items × neighbours of an item-based sample.
_TERMS = 20_000


def _desk(servers: Servers, device: str, policy: Policy, quota: int | None) -> Desk:
    if isinstance(servers, LocalServers):
        return Relay(servers.store, policy, device, 0, None if quota is None else Grant(quota, 1))
    from hushrec.device.neighbours import RemoteDesk
    from hushrec.evaluation.simulation.over_http import HttpServers

    assert isinstance(servers, HttpServers)
    servers.local.operator.set_quota(quota, device=device)
    return RemoteDesk(servers.link_of(device))


class _Metered:
    """A desk that notes the length of each body that its device sends."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self.sent: list[int] = []

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def call(*arguments: str | bytes) -> Any:
            self.sent += [len(each) for each in arguments if isinstance(each, bytes)]
            return getattr(self._desk, name)(*arguments)

        return call


class _Device:
    def __init__(
        self, desk: Desk, policy: Policy, public_part: PublicPart, profile: Profiles
    ) -> None:
        self.desk, self.profile, self._store = _Metered(desk), profile, MemoryStore()
        self.public_part = public_part
        self.querying = Querying(self._store, self.desk, policy, public_part, 1, consent=True)

    def totals(self) -> Floats:
        with self._store.snapshot() as records:
            return RESULT.need(records).totals


@dataclasses.dataclass(frozen=True)
class _Sample:
    """A finished query, and the totals that it should give. A whole one costs `scale` times it."""

    asker: _Device
    peer: _Device | None
    twin: Floats
    seconds: float
    extent: str
    scale: float = 1.0

    def difference(self) -> float:
        """The largest, in predictions or in scores. One above the tolerance raises."""
        private, profile = self.asker.totals(), self.asker.profile
        items = np.flatnonzero(~np.isnan(private[0]))

        def answers(totals: Floats) -> Floats:
            model = self.asker.public_part.answered(np.where(np.isnan(private), np.nan, totals))
            predicted = model.estimates(profile, np.zeros_like(items), items).values
            return np.concatenate([predicted, model.scores(profile)[0, items]])

        difference = float(np.abs(answers(private) - answers(self.twin)).max())
        if not difference <= TOLERANCE:
            raise HushrecError(
                f"an encrypted query differs from its plain twin by {difference:.2g}, which is a "
                "fault in hushrec; please report it, with the settings"
            )
        return difference

    def added_to(self, cost: Cost) -> Cost:
        asked = [round(size * self.scale) for size in self.asker.desk.sent]
        cost = replace(cost, query_bytes=sum(asked), query_seconds=self.seconds * self.scale)
        if not self.peer:
            return cost
        answered = [round(size * self.scale) for size in self.peer.desk.sent]
        largest = max(cost.upload_bytes or 0, *asked, *answered)
        return replace(cost, upload_bytes=largest, answer_bytes=sum(answered))


def sampled(
    servers: Servers,
    trained: Model[Any],
    ratings: Ratings,
    given: Conditions,
    cost: Cost,
    watcher: Watcher,
) -> tuple[Model[Any], Cost]:
    """The model to score with, and the cost with that of one query."""
    if not isinstance(trained, NeighbourModel):
        return trained, cost
    rng, people = np.random.default_rng(given.seed), ratings.profiles
    model: Model[Any] = trained
    online = np.flatnonzero((rng.random(len(people)) >= given.dropout) & (people.counts > 0))
    if isinstance(trained.learner, UserKNN):
        peers = people.keep(np.isin(people.owners, online))
        model = trained.learner.fit(dataclasses.replace(ratings, profiles=peers))
    if given.sum == "plain":
        return model, cost
    policy = Policy(
        min_cohort=FEWEST_IN_A_QUERY, allow_exact=True, research={"query_key_bits": given.key_bits}
    )
    shuffled = rng.permutation(online)
    if len(shuffled) <= (0 if isinstance(trained, ItemKNNModel) else FEWEST_IN_A_QUERY):
        watcher.note("Too few users for a private query; all is scored in the clear.")
        return model, cost
    watcher.advance("Encrypting a query", None)
    try:
        if isinstance(trained, ItemKNNModel):
            sample = _item_based(servers, policy, trained, people, shuffled[0])
        else:
            sample = _user_based(servers, policy, PublicPart.of(trained), people, shuffled)
    except QueryTooLargeError as error:
        watcher.note(f"No private query is possible, so all is scored in the clear: {error}.")
        return model, cost
    watcher.note(
        f"Encrypted one query {sample.extent}; it is within {sample.difference():.0e} of its "
        "plain twin. The test rows are scored in the clear."
    )
    return model, sample.added_to(cost)


@cache
def _key(bits: int) -> PrivateKey:
    """A simulation has nothing to hide, so one key serves all of its samples."""
    return PrivateKey.generate(bits)


def _item_based(
    servers: Servers, policy: Policy, model: ItemKNNModel, people: Profiles, person: int
) -> _Sample:
    quota = min(people.item_count, max(1, _TERMS // model.weights.shape[1]))
    desk, key = _desk(servers, str(person), policy, quota), _key(query_rules(policy).query_key_bits)
    asker = _Device(desk, policy, PublicPart.of(model), people.take([person]))
    started = time.perf_counter()
    asker.querying.fetch_scores(key, asker.profile)
    seconds = time.perf_counter() - started
    return _Sample(asker, None, model.totals(asker.profile)[:, 0], seconds, f"for {quota:,} items")


def _user_based(
    servers: Servers, policy: Policy, public_part: PublicPart, people: Profiles, shuffled: Positions
) -> _Sample:
    protocol = UserBased(public_part, query_rules(policy).query_key_bits)
    desk: _Desks = partial(_desk, servers)
    room = (_WORK - protocol.query_bytes / _ENCRYPTIONS_PER_REPLY) / protocol.vote_bytes
    count, items = int(np.clip(room, FEWEST_IN_A_QUERY, _MOST_PEERS)), people.item_count
    work = protocol.query_bytes / _ENCRYPTIONS_PER_REPLY + count * protocol.vote_bytes
    if work > 2 * _WORK:
        public_part, people = _most_rated(public_part, people, int(items * _WORK / work))
        desk = _own_relay(public_part)
    chosen, key = (
        _asker_and_peers(public_part, people, shuffled, count),
        _key(query_rules(policy).query_key_bits),
    )
    asker, *peers = (
        _Device(desk(str(person), policy, None), policy, public_part, people.take([person]))
        for person in chosen
    )
    started = time.perf_counter()
    asker.querying.ask_peers(key, asker.profile, len(peers), wait=0)
    for _ in "comparing", "voting":
        for peer in peers:
            peer.querying.answer_peers(peer.profile, now=Moment(0, 0))
        asker.querying.advance()
    seconds = time.perf_counter() - started

    learner, averages, theirs = public_part.learner, public_part.averages, people.take(chosen[1:])
    factors = learner.factors(averages.scale, _weights(public_part, asker.profile, theirs))
    terms = zip(factors, learner.votes(averages, theirs), strict=True)
    twin = np.stack([theirs.matrix(votes).T @ factor for factor, votes in terms])
    extent = f"to {len(peers)} peers, for {people.item_count:,} items"
    if people.item_count < items:
        extent += f" of {items:,}, in this process, with its cost scaled up"
    return _Sample(asker, peers[0], twin, seconds, extent, items / people.item_count)


def _most_rated(
    public_part: PublicPart, people: Profiles, count: int
) -> tuple[PublicPart, Profiles]:
    kept = np.sort(np.argsort(-public_part.averages.counts, kind="stable")[:count])
    parameters = {name: array[kept] for name, array in public_part.parameters.items()}
    figures = replace(public_part.figures, items=count)
    smaller = PublicPart(public_part.learner, figures, Catalogue(range(count)), parameters)
    return smaller, people.transposed().take(kept).transposed()


def _own_relay(public_part: PublicPart) -> _Desks:
    """The servers know only the whole catalogue."""
    store = MemoryStore()
    with store.transaction() as records:
        publish(records, MemoryVault(), public_part, None, 0)
    return lambda device, policy, _: Relay(store, policy, device, 0)


def _asker_and_peers(
    public_part: PublicPart, people: Profiles, shuffled: Positions, count: int
) -> Positions:
    """Peers with weight come first, since a total of nothing would check nothing."""
    for asker in shuffled[:_ASKERS_TRIED]:
        others = shuffled[shuffled != asker]
        weights = _weights(public_part, people.take([asker]), people.take(others))
        if weights.any():
            break
    return np.append(asker, others[np.argsort(weights == 0, kind="stable")[:count]])


def _weights(public_part: PublicPart, asker: Profiles, peers: Profiles) -> Floats:
    learner, averages = public_part.learner, public_part.averages
    assert isinstance(learner, UserKNN)
    inputs = (learner.similarity_inputs(averages, each) for each in (asker, peers))
    sums = pair_sums(learner.measure(averages.scale), *inputs)
    return learner.peer_weights(averages.scale, sums)[:, 0]
