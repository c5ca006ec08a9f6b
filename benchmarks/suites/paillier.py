"""Paillier and threshold Paillier beside phe, sf-heu and damgard-jurik."""

import time
from collections.abc import Iterator

import numpy as np
from harness import Bench, Row, seconds
from scipy import sparse

import hushrec
from hushrec.crypto.paillier.keys import EncryptedVector, PrivateKey
from hushrec.crypto.paillier.primes import safe_primes
from hushrec.crypto.products import dot
from hushrec.crypto.threshold_paillier import deal
from hushrec.protocol.device.reports import Task, new_credential
from hushrec.protocol.sums.base import Sharing
from hushrec.protocol.sums.paillier import PaillierSum

BITS, LENGTH, TERMS, BOUND = 2048, 10_000, 20, 2**15
VALUES = np.random.default_rng(0).integers(-BOUND, BOUND, LENGTH)
CPU = time.process_time


def run(bench: Bench) -> Iterator[Row]:
    key = PrivateKey.generate(BITS)
    yield from _sums(bench, key)
    yield from _threshold(bench)
    yield Row("Deal a 3072-bit key, 5 of 50 (median of 3)", seconds(lambda: deal(50, 5), 3), "s")
    for train, _ in bench.splits("ml-100k")[:1]:
        yield from _report(hushrec.read_ratings(train))
    yield _product(key)


def _report(ratings: hushrec.Ratings) -> Iterator[Row]:
    """The last round of a default training, under a helper's real key."""
    tasks, watcher = [], hushrec.Watcher()
    watcher.opened = tasks.append
    hushrec.simulate(hushrec.Factors(), ratings, sum="plain", watcher=watcher)
    secure_sum = PaillierSum([PaillierSum.deal(Sharing(), lambda: None).public])
    task = Task(tasks[-1].round, tasks[-1].state, secure_sum)
    own, credentials = ratings.profiles.take([0]), [new_credential(task.round.plan, secure_sum)]
    for which in ("the first, which builds the table", "a later one"):
        taken = seconds(lambda: next(task.reports(task.vectors(own, np.ones(1)), credentials)))
        yield Row(f"One device's factors report, ML-100K, 3072 bits: {which}", taken, "s")


def _sums(bench: Bench, key: PrivateKey) -> Iterator[Row]:
    def work(key: PrivateKey = key) -> None:
        vector = key.public.encrypt(VALUES, BOUND, TERMS * BOUND)
        assert (key.decrypt(sum([vector] * (TERMS - 1), vector)) == TERMS * VALUES).all()

    table = seconds(lambda: key.public.prepare_encryption(LENGTH), clock=CPU)
    yield Row("Build the largest encryption table, 2048 bits", table, "CPU s")
    name = "Encrypt 10,000 16-bit values, add 20 vectors, decrypt; 2048 bits"
    phe = bench.peer("paillier_phe", BITS, 200, TERMS)["seconds"] * LENGTH / 200
    heu = bench.peer("paillier_heu", BITS, LENGTH, TERMS, 1000)
    ours = seconds(work, 5, CPU)
    yield Row(name, ours, "CPU s", "phe (200 values, scaled)", phe)
    yield Row(name, ours, "CPU s", "sf-heu (1,000 values, scaled)", heu["own"] * LENGTH / 1000)
    yield Row(name, ours, "CPU s", "sf-heu packed by hand", heu["by_hand"])
    faster = PrivateKey.generate(BITS, subgroup=True)
    faster.public.prepare_encryption(LENGTH)
    ours = seconds(lambda: work(faster), 5, CPU)
    yield Row(f"{name}, with a subgroup", ours, "CPU s", "sf-heu packed by hand", heu["by_hand"])

    total = 1 * key.public.encrypt(VALUES, BOUND, TERMS * BOUND)
    yield Row("Re-randomise that total for export", seconds(total.to_bytes, clock=CPU), "CPU s")
    sent = EncryptedVector.from_bytes(total.to_bytes(), key.public)
    yield Row("Decrypt it once exported", seconds(lambda: key.decrypt(sent), 3, CPU), "CPU s")


def _threshold(bench: Bench) -> Iterator[Row]:
    primes = safe_primes(BITS)
    key, holders = deal(50, 5, primes=primes)
    vector = key.public.encrypt(VALUES, BOUND, TERMS * BOUND)

    def work() -> None:
        shares = {holder.number: holder.share(vector) for holder in holders[::10]}
        assert (key.combine(vector, shares).values == VALUES).all()

    theirs = bench.peer("paillier_threshold", *primes, 50, 5, 20)["seconds"] * LENGTH / 20
    name = "Shares, proofs and combining for that vector, 5 of 50"
    peer = "damgard-jurik (20 values, scaled; no proofs)"
    start = CPU()
    wall = seconds(work)
    yield Row(name, CPU() - start, "CPU s", peer, theirs)
    yield Row(f"{name}; all cores (the peer uses one)", wall, "s", peer, theirs)


def _product(key: PrivateKey) -> Row:
    rng, size = np.random.default_rng(0), 3364
    weights, columns = rng.integers(-(2**19), 2**19, 20 * size), rng.integers(0, size, 20 * size)
    matrix = sparse.csr_array((weights, columns, 20 * np.arange(size + 1)), (size, size))
    vector = key.encrypt_each(rng.integers(0, 6, size), 5)
    spent = seconds(lambda: dot(matrix, vector, 20 * 5 * 2**19).to_bytes(), 3)
    return Row("3,364 ciphertexts × a matrix with 20 weights a row, re-randomised", spent, "s")
