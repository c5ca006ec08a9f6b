"""Two companies, each with half of a data set's items: accuracy, and speed beside phe."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from harness import Bench, Row, seconds

from hushrec import Catalogue, Ratings, read_ratings
from hushrec.crypto.paillier.keys import PrivateKey
from hushrec.data.catalogue import Ids
from hushrec.evaluation.partner import evaluate_partnership
from hushrec.evaluation.partner.pair import Pair, pooled
from hushrec.partner.advice import NeighbourAdvisor
from hushrec.partner.company import Company
from hushrec.partner.similarity.asking import Zeros

BITS = 2048
METHODS = "alone", "scheme", "pooled"
CPU = time.process_time


def run(bench: Bench) -> Iterator[Row]:
    for name, draws in (("ml-100k", 2), ("ml-1m", 3)):
        yield from _tastes(name, [_halves(*paths) for paths in bench.splits(name)] * draws)
    for paths in bench.splits("amazon-beauty"):
        yield from _tastes("amazon-beauty", [_shops(*paths, seed) for seed in range(3)])
    for paths in bench.splits("ml-100k")[:1]:
        a, b, _ = _halves(*paths)
        key = PrivateKey.generate(BITS)
        yield from _basic(bench, Company(a), Company(b), key)
        yield from _joint(a, b, key)


def _halves(train, test) -> tuple[Ratings, Ratings, Ratings]:
    def half(ratings: Ratings, parity: int) -> Ratings:
        return ratings.over(Catalogue(i for i in ratings.catalogue if int(i) % 2 == parity))

    known = read_ratings(train)
    return half(known, 0), half(known, 1), half(read_ratings(test), 1)


def _shops(train, test, seed: int) -> tuple[Ratings, Ratings, Ratings]:
    known, held = read_ratings(train), read_ratings(test)
    items = np.random.default_rng(seed).permutation(known.catalogue.extended(held.catalogue).ids)
    at_a, at_b = (Catalogue(half.tolist()) for half in np.array_split(items, 2))
    return known.over(at_a), known.over(at_b), held.over(at_b)


def _tastes(name: str, splits: list[tuple[Ratings, Ratings, Ratings]]) -> Iterator[Row]:
    if not splits:
        return
    results = [evaluate_partnership(*split, seed=seed) for seed, split in enumerate(splits)]

    def means(customers: str, figure: str) -> list[float]:
        rows = ([r.row(customers, method) for r in results] for method in METHODS)
        return [float(np.mean([getattr(row, figure) for row in each])) for each in rows]

    for customers in ("all", "new"):
        work = f"{name}, {customers} customers: tastes"
        if results[0].rmse:
            alone, ours, both = means(customers, "rmse")
            yield Row(f"{work}, RMSE (pooled {both:.4f})", ours, "", "B alone", alone)
            yield Row(f"{work}, gap closed", 100 * (alone - ours) / (alone - both), "%")
        alone, ours, both = means(customers, "ndcg10")
        yield Row(f"{work}, nDCG@10 (alone {alone:.4f}, pooled {both:.4f})", ours)
        yield Row(f"{work}, nDCG@10 over B's alone", ours / alone, "×")
    cpu = np.median([sum(cost.cpu_seconds for cost in r.roles.values()) for r in results])
    yield Row(f"{name}: the tastes job, matching included", float(cpu), "CPU s")

    a, b, test = splits[0]
    ids = Ids(np.random.default_rng(0).permutation(a.users.ids).tolist())
    shuffled = evaluate_partnership(replace(a, users=ids), b, test)
    work = f"{name}, ids shuffled at A: {shuffled.verdict}, and B finds {shuffled.measured.verdict}"
    yield Row(f"{work}; nDCG@10 over B's alone", shuffled.ndcg10 / shuffled.ndcg10_alone, "×")


def _advisor(a: Company, b: Company, scheme: str, key: PrivateKey):
    pair = Pair(a, b, scheme, key=key)
    pair.guest.match()
    return pair, pair.guest.advisor(scheme, 1, 1)[0]


def _basic(bench: Bench, a: Company, b: Company, key: PrivateKey) -> Iterator[Row]:
    users, everything = len(b.customers), np.arange(len(b.catalogue))
    phe, people = bench.peer("partner_phe", BITS, users)["seconds"], iter(range(users))

    def one(advisor, items=everything[:1]):
        return lambda: advisor.predict(np.full(len(items), next(people)), items)

    basic = _advisor(a, b, "basic", key)[1]
    work = f"One prediction, {users} users, {BITS} bits"
    yield Row(f"{work}: basic, the first", seconds(one(basic), 1, CPU), "CPU s", "phe", phe)
    yield Row(f"{work}: basic", seconds(one(basic), 5, CPU), "CPU s", "phe", phe)
    pair, precomputed = _advisor(a, b, "precomputed", key)
    Zeros(key, pair.store).prepare(9 * users, lambda work, fraction: None)
    times = []
    for _ in range(9):
        times.append(seconds(one(precomputed), 1, CPU))
        pair.host.idle()
    online = float(np.median(times))
    yield Row(f"{work}: precomputed, online", online, "CPU s", "phe, basic", phe)
    first = seconds(one(basic, everything), 1, CPU)
    yield Row(f"A first list of {len(everything)} items, sending the ciphertexts", first, "CPU s")
    rate = len(everything) / seconds(one(basic, everything), 9, CPU)
    yield Row("Whole lists, once A holds the ciphertexts", rate, "predictions per CPU s")


def _joint(at_a: Ratings, at_b: Ratings, key: PrivateKey) -> Iterator[Row]:
    def first(ratings: Ratings, users: int) -> Company:
        ids, profiles = Ids(ratings.users.ids[:users]), ratings.profiles.take(np.arange(users))
        return Company(replace(ratings, users=ids, profiles=profiles))

    key.prepare_encryption(10**6)
    people, items, worst = np.zeros(8, int), np.arange(0, 800, 100), 0.0
    for users in (235, 470, 940):
        a, b = first(at_a, users), first(at_b, users)
        advisor, start = _advisor(a, b, "joint", key)[1], CPU()
        values = advisor.predict(people, items)[0]
        yield Row(f"joint, one question on 8 items, {users} users", CPU() - start, "CPU s")
        plain = NeighbourAdvisor(pooled(a, b), np.zeros(0, int), None).predict(people, items)[0]
        worst = max(worst, np.abs(values - plain).max())
    yield Row("joint: the largest difference from the plain joined prediction", worst)
