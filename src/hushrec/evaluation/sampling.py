"""Encrypt one neighbour query, and check it against its plain twin.

Encrypting every query of a test set would take hours, so the rest is scored in the clear.
"""

import dataclasses
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from msgspec.structs import replace

from hushrec.crypto.paillier import PrivateKey
from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.data.ratings import Ratings
from hushrec.errors import HushrecError
from hushrec.evaluation.conditions import FEWEST_PEERS, Conditions
from hushrec.evaluation.servers import Servers
from hushrec.evaluation.trial import Cost, Watcher
from hushrec.models.item_knn import ItemKNNModel
from hushrec.models.model import Model
from hushrec.models.neighbourhood import NeighbourModel
from hushrec.models.outline import Outline
from hushrec.models.pairs import pair_sums
from hushrec.models.user_knn import UserKNN
from hushrec.protocol.participant import Policy
from hushrec.protocol.queries import RESULT, Desk
from hushrec.protocol.query_terms import QueryTooLargeError
from hushrec.protocol.querying import Member
from hushrec.protocol.store import MemoryStore

TOLERANCE = 1e-4

_MOST_PEERS = 8
_ASKERS_TRIED = 20
# Peers × items of a user-based sample, and items × neighbours of an item-based one.
_CELLS = 5_000
_TERMS = 20_000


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
    def __init__(self, desk: Desk, policy: Policy, outline: Outline, profile: Profiles) -> None:
        self.desk, self.profile, self._store = _Metered(desk), profile, MemoryStore()
        self.member = Member(self._store, self.desk, policy, outline, 1, consent=True)

    def totals(self) -> Floats:
        with self._store.snapshot() as records:
            return RESULT.need(records).totals


def sampled(
    servers: Servers,
    trained: NeighbourModel[Any],
    ratings: Ratings,
    given: Conditions,
    cost: Cost,
    watcher: Watcher,
) -> tuple[Model[Any], Cost]:
    """The model to score with, and the cost with that of one query."""
    rng, people = np.random.default_rng(given.seed), ratings.profiles
    model: Model[Any] = trained
    online = np.flatnonzero((rng.random(len(people)) >= given.dropout) & (people.counts > 0))
    if isinstance(trained.learner, UserKNN):
        peers = people.keep(np.isin(people.owners, online))
        model = trained.learner.fit(dataclasses.replace(ratings, profiles=peers))
    if given.sum == "plain":
        return model, cost
    policy = Policy(min_cohort=FEWEST_PEERS, allow_exact=True, query_key_bits=given.key_bits)
    outline, chosen = Outline.of(trained), rng.permutation(online)
    watcher.advance("Encrypting a query", None)

    def device(number: int, quota: int | None = None) -> _Device:
        desk = servers.desk(str(number), policy, quota)
        return _Device(desk, policy, outline, people.take([number]))

    key, started = _key(given.key_bits), time.perf_counter()
    try:
        if isinstance(trained, ItemKNNModel) and len(chosen):
            asker = device(chosen[0], max(1, _TERMS // trained.weights.shape[1]))
            others, twin = [], _item_based(asker, key, trained)
        elif len(chosen) > FEWEST_PEERS:
            chosen = _asker_and_peers(outline, people, chosen)
            asker, *others = map(device, chosen)
            twin = _user_based(asker, others, key, outline, people.take(chosen[1:]))
        else:
            watcher.note("Too few users for a private query; all is scored in the clear.")
            return model, cost
    except QueryTooLargeError as error:
        watcher.note(f"No private query is possible, so all is scored in the clear: {error}.")
        return model, cost
    seconds = time.perf_counter() - started
    scored = np.flatnonzero(~np.isnan(asker.totals()[0]))
    difference = _checked(outline, asker.profile, scored, asker.totals(), twin)
    watcher.note(
        f"Encrypted one query of {len(scored):,} items{f' to {len(others)} peers' * bool(others)}; "
        f"it is within {difference:.0e} of its plain twin. The test rows are scored in the clear."
    )
    cost = replace(cost, query_bytes=sum(asker.desk.sent), query_seconds=seconds)
    if not others:
        return model, cost
    largest = max(cost.upload_bytes or 0, *asker.desk.sent, *others[0].desk.sent)
    return model, replace(cost, upload_bytes=largest, answer_bytes=sum(others[0].desk.sent))


@cache
def _key(bits: int) -> PrivateKey:
    """A simulation has nothing to hide, so one key serves all of its samples."""
    return PrivateKey.generate(bits)


def _item_based(asker: _Device, key: PrivateKey, model: ItemKNNModel) -> Floats:
    """Run the query, and return the totals that it should give."""
    asker.member.fetch_scores(key, asker.profile)
    return model.totals(asker.profile)[:, 0]


def _user_based(
    asker: _Device, peers: list[_Device], key: PrivateKey, outline: Outline, theirs: Profiles
) -> Floats:
    """Run the query, and return the totals that it should give."""
    asker.member.ask_peers(key, asker.profile, len(peers), wait=0)
    for _ in "comparing", "voting":
        for peer in peers:
            peer.member.answer_peers(peer.profile, now=0)
        asker.member.advance()
    learner, averages = outline.learner, outline.averages
    factors = learner.factors(averages.scale, _weights(outline, asker.profile, theirs))
    terms = zip(factors, learner.votes(averages, theirs), strict=True)
    return np.stack([theirs.matrix(votes).T @ factor for factor, votes in terms])


def _asker_and_peers(outline: Outline, people: Profiles, shuffled: Positions) -> Positions:
    """Peers with weight come first, since a total of nothing would check nothing."""
    count = np.clip(_CELLS // people.item_count, FEWEST_PEERS, _MOST_PEERS)
    for asker in shuffled[:_ASKERS_TRIED]:
        others = shuffled[shuffled != asker]
        weights = _weights(outline, people.take([asker]), people.take(others))
        if weights.any():
            break
    return np.append(asker, others[np.argsort(weights == 0, kind="stable")[:count]])


def _weights(outline: Outline, asker: Profiles, peers: Profiles) -> Floats:
    learner, averages = outline.learner, outline.averages
    assert isinstance(learner, UserKNN)
    inputs = (learner.similarity_inputs(averages, each) for each in (asker, peers))
    sums = pair_sums(learner.measure(averages.scale), *inputs)
    return learner.peer_weights(averages.scale, sums)[:, 0]


def _checked(
    outline: Outline, profile: Profiles, items: Positions, private: Floats, plain: Floats
) -> float:
    """The largest difference between the two's predictions, or between their scores."""

    def answers(totals: Floats) -> Floats:
        model = outline.answered(np.where(np.isnan(private), np.nan, totals))
        predicted = model.estimates(profile, np.zeros_like(items), items).values
        return np.concatenate([predicted, model.scores(profile)[0, items]])

    difference = float(np.abs(answers(private) - answers(plain)).max())
    if not difference <= TOLERANCE:
        raise HushrecError(
            f"an encrypted query differs from its plain twin by {difference:.2g}, which is a "
            "fault in hushrec; please report it, with the settings"
        )
    return difference
