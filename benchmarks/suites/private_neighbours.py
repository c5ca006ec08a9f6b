"""Neighbour queries on ML-100K at 2048 bits: CPU time of each role, bytes, and the error."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from harness import Bench, Row

from hushrec.crypto.paillier.keys import PrivateKey
from hushrec.data.profiles import Floats, Profiles
from hushrec.data.ratings import Ratings
from hushrec.data.reading import read_split
from hushrec.models.item_knn import ItemKNN
from hushrec.models.model import Model
from hushrec.models.neighbours.public_part import PublicPart
from hushrec.models.user_knn import UserKNN
from hushrec.protocol.neighbours.item_based import ItemBased
from hushrec.protocol.neighbours.queries import Ballot
from hushrec.protocol.neighbours.user_based import UserBased

BITS = 2048
PEERS = 8
"""Evenly spaced by their number of ratings, from the fewest to the most."""
ZEROS = 130
"""More than any one reply takes."""


def run(bench: Bench) -> Iterator[Row]:
    for paths in bench.splits("ml-100k")[:1]:
        train, key = read_split(*paths)[0], PrivateKey.generate(BITS)
        yield from _user_based(train, key)
        yield from _item_based(bench, train, key)


def _user_based(train: Ratings, key: PrivateKey) -> Iterator[Row]:
    people, public = train.profiles, key.public
    chosen = np.argsort(people.counts)[np.linspace(0, len(people) - 1, PEERS).astype(int)]
    own, peers = people.take([0]), [people.take([peer]) for peer in chosen]
    twin = UserKNN().fit(replace(train, profiles=people.take(chosen)))
    protocol = UserBased(PublicPart.of(twin), BITS)

    def compare(peer: Profiles) -> bytes:
        return protocol.compare(protocol.read_profile(query, public), peer)

    query, encrypting = _cpu(protocol.encrypt, key, own)
    public.zeros.prepare(PEERS)
    replies, comparing = zip(*(_cpu(compare, peer) for peer in peers), strict=True)
    ballots, exponents = protocol.weigh(key, protocol.weights(key, replies))
    # The slots are as wide as if every other user took part.
    cohort, answering = len(people) - 1, []
    total = protocol.total(public, cohort)
    for peer, weights, first in zip(peers, ballots, comparing, strict=True):
        public.zeros.prepare(ZEROS)
        votes, second = _cpu(protocol.vote, public, Ballot(cohort, weights), peer)
        total.add(votes)
        answering.append(first + second)
    public.zeros.take(len(public.zeros))
    unprepared = _cpu(protocol.vote, public, Ballot(cohort, ballots[-1]), peers[-1])[1]
    totals = protocol.open(key, total.vector.to_bytes(rerandomise=False), cohort, exponents)

    work = "user-knn, Pearson, standard predictor"
    yield Row(f"{work}: a peer, randomness precomputed, median", np.median(answering), "s")
    yield Row(f"{work}: the same, the peer with most ratings", answering[-1], "s")
    yield Row(f"{work}: that peer with nothing precomputed", comparing[-1] + unprepared, "s")
    yield Row(f"{work}: the asker encrypts", encrypting, "s")
    yield Row(f"{work}: the query", len(query) / 1e6, "MB")
    yield Row(f"{work}: a peer's two replies", (len(replies[0]) + len(votes)) / 1e3, "KB")
    yield Row(f"{work}: largest difference from plain", _difference(twin, own, totals))


def _item_based(bench: Bench, train: Ratings, key: PrivateKey) -> Iterator[Row]:
    model, own = ItemKNN(neighbours=20).fit(train), train.profiles.take([0])
    protocol, items = ItemBased(PublicPart.of(model), BITS), np.arange(len(train.catalogue))

    def score() -> Any:
        return protocol.score(model, protocol.read_profile(query, key.public), items)

    query, encrypting = _cpu(protocol.encrypt, key, own)
    unprepared = _cpu(score)[1]
    key.public.zeros.prepare(ZEROS)
    scores, scoring = _cpu(score)
    totals, opening = _cpu(protocol.open, key, scores)

    matrix = np.zeros((len(items), len(items)))
    np.add.at(matrix, (model.neighbours, items[:, None]), model.weights)
    with TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "given.npz"), vector=own.matrix().toarray()[0], matrix=matrix)
        theirs = bench.peer("tenseal_scores", path)["seconds"]

    work, peer = (
        f"item-knn, {len(items):,} items of 20 neighbours",
        "TenSEAL, one of the two totals",
    )
    yield Row(f"{work}: scoring, randomness precomputed", scoring, "s", peer, theirs)
    yield Row(f"{work}: scoring with nothing precomputed", unprepared, "s", peer, theirs)
    yield Row(f"{work}: the asker encrypts and decrypts", encrypting + opening, "s")
    yield Row(f"{work}: largest difference from plain", _difference(model, own, totals))


def _difference(twin: Model[Any], own: Profiles, totals: Floats) -> float:
    items = np.arange(own.item_count)
    private, plain = (
        model.estimates(own, np.zeros_like(items), items).values
        for model in (PublicPart.of(twin).answered(totals), twin)
    )
    return float(np.abs(private - plain).max())


def _cpu(work: Callable[..., Any], *arguments: object) -> tuple[Any, float]:
    started = time.process_time()
    return work(*arguments), time.process_time() - started
