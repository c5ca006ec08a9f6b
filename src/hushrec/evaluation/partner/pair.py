"""Both companies in one process, and what they would compute with nothing to hide."""

import threading
import time
from collections import Counter
from dataclasses import replace

import numpy as np

from hushrec.crypto.paillier.keys import PrivateKey
from hushrec.data.catalogue import Catalogue, Ids
from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.evaluation.partner.result import Similarities
from hushrec.partner.advice import NeighbourAdvisor, NeighbourChoice
from hushrec.partner.company import Company
from hushrec.partner.guest import Guest, Owner
from hushrec.partner.host import Host
from hushrec.partner.matching import Progress
from hushrec.partner.messages import MAX_CUSTOMERS, Limits
from hushrec.partner.records import HostPolicy
from hushrec.partner.schemes import DEFAULT_NEIGHBOURS, TASTES, Scheme
from hushrec.partner.similarity import formulas
from hushrec.partner.similarity.formulas import Distances, distances, normalised
from hushrec.protocol.accounting import DEFAULT_EPSILON
from hushrec.protocol.store import MemoryStore

_SAMPLED_CUSTOMERS, _SAMPLED_NEIGHBOURS = 100, 30


class Pair:
    """A host and a guest who agree to everything. `sent` and `seconds_at_a` add up their costs."""

    def __init__(
        self,
        a: Company,
        b: Company,
        scheme: str = TASTES,
        *,
        key: PrivateKey | None = None,
        epsilon: float = DEFAULT_EPSILON,
        seed: int | None = 0,
        progress: Progress = lambda work, fraction: None,
    ) -> None:
        policy = HostPolicy(
            min_shared=1,
            max_customers=MAX_CUSTOMERS,
            tastes=scheme == TASTES,
            predictions={} if scheme == TASTES else {scheme: 10**15},
            epsilon=epsilon,
            lifetime_epsilon=epsilon,
        )
        started = time.process_time()
        self.host = Host(a, MemoryStore(), policy, seed=seed)
        self.seconds_at_a, self.sent = time.process_time() - started, Counter[str]()
        self._lock, self._caller = threading.Lock(), threading.current_thread()
        self.store, self._key, self._seed = MemoryStore(), key, seed
        self._owner = Owner(agrees=lambda text: True, progress=progress)
        self.guest = self.guest_for(b)

    def guest_for(self, b: Company) -> Guest:
        """B with other data, and the same records."""
        limits = Limits(min_shared=1, max_customers=MAX_CUSTOMERS)
        return Guest(
            b, self.store, self._send, self._owner, key=self._key, limits=limits, seed=self._seed
        )

    def _send(self, step: str, request: bytes) -> bytes:
        # B's workers each wait for their own reply; otherwise A has the whole process.
        alone = threading.current_thread() is self._caller
        clock = time.process_time if alone else time.thread_time
        started = clock()
        reply = self.host.respond(step, request)
        with self._lock:
            self.seconds_at_a += clock() - started
            self.sent.update(A=len(reply), B=len(request))
        return reply


def pooled(a: Company, b: Company) -> Company:
    """All ratings in one place. B's customers and items come first, in their own order."""
    everyone = Ids(dict.fromkeys([*b.customers, *a.customers]))
    at_a, at_b = a.profiles, b.profiles
    times = [np.full(len(p.items), np.nan) if p.times is None else p.times for p in (at_b, at_a)]
    profiles = Profiles.from_entries(
        np.concatenate([at_b.owners, everyone.positions(a.customers)[at_a.owners]]),
        np.concatenate([at_b.items, at_a.items + at_b.item_count]),
        np.concatenate([at_b.values, _as_at(b, a)]),
        (len(everyone), at_a.item_count + at_b.item_count),
        None if at_b.times is None else np.concatenate(times),
    )
    catalogue = Catalogue(range(profiles.item_count))
    return Company(replace(b.ratings, users=everyone, catalogue=catalogue, profiles=profiles))


def _as_at(b: Company, a: Company) -> Floats:
    """A's values as B's kind: as they are if the two are alike, else B's value of the same rank."""
    scale, theirs, values = b.ratings.scale, a.ratings.scale, a.profiles.values
    if str(scale) == str(theirs):
        return values
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (counts.cumsum() - counts / 2) / len(values)
    ordered = np.sort(b.profiles.values)
    return np.asarray(ordered[(ranks * len(ordered)).astype(int)][which])


def plain_twin(
    a: Company, b: Company, shared: list[str], scheme: Scheme, nearest: int = DEFAULT_NEIGHBOURS
) -> NeighbourAdvisor:
    """One of the slides' schemes, with no encryption and no rounding."""
    rows_a, rows_b = a.positions(shared), b.positions(shared)

    def partner(place: int, people: Positions, at_b: Distances, items: Positions) -> Floats:
        at_a = distances(a, rows_a[place]).of(rows_a[people])
        weights = np.zeros(len(b.customers))
        weights[rows_b[people]] = (at_a.joined(at_b) if scheme.joint else at_a).similarities
        return formulas.sums(b, weights, items)

    return NeighbourAdvisor(b, rows_b, NeighbourChoice(scheme, partner, len(a.catalogue), nearest))


def compare_similarities(
    a: Company, b: Company, shared: list[str], rng: np.random.Generator
) -> Similarities:
    """The gaps are over all neighbours of the sampled customers."""
    rows_a, rows_b = a.positions(shared), b.positions(shared)
    share = len(a.catalogue) / (len(a.catalogue) + len(b.catalogue))
    pairs, gaps = [], []
    for place in rng.permutation(len(shared))[:_SAMPLED_CUSTOMERS]:
        at_a, at_b = distances(a, rows_a[place]).of(rows_a), distances(b, rows_b[place]).of(rows_b)
        combined = share * normalised(at_a.similarities)
        combined += (1 - share) * normalised(at_b.similarities)
        joined = normalised(at_a.joined(at_b).similarities)
        both = np.delete(np.column_stack([combined, joined]), place, axis=0)
        gap = np.abs(both[:, 0] - both[:, 1])
        gaps.append((gap.max(), gap.mean()))
        pairs.append(both[rng.permutation(len(both))[:_SAMPLED_NEIGHBOURS]])
    (largest, mean), (combined, joined) = np.transpose(gaps), np.vstack(pairs).T
    return Similarities(
        combined.tolist(), joined.tolist(), float(largest.max()), float(mean.mean())
    )
