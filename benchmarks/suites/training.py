"""Private training with all cryptography of all parties: wall time, CPU time, bytes and memory."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from harness import Bench, Row, seconds
from msgspec.structs import replace
from trained import trained

from hushrec.data.catalogue import Catalogue
from hushrec.data.generated import long_tail_ratings
from hushrec.models.sums import Step, Terms
from hushrec.protocol.accounting import DEFAULT_EPSILON, mu_of
from hushrec.protocol.clipping import clip
from hushrec.protocol.device.reports import new_credential
from hushrec.protocol.helper import Helper
from hushrec.protocol.messages import (
    CHECK,
    NONCE_BYTES,
    RELEASE,
    REPORT,
    VERDICTS,
    Report,
    Ticket,
)
from hushrec.protocol.plan import NOISY_PRECISION
from hushrec.protocol.recommender.opening import OPENING
from hushrec.protocol.recommender.planning import Order, draw_plan
from hushrec.protocol.recommender.rounds import Recommender
from hushrec.protocol.recommender.training import Pace
from hushrec.protocol.recommender.trainings import OPENINGS
from hushrec.protocol.store import MemoryStore
from hushrec.protocol.sums.base import Sharing
from hushrec.protocol.sums.masks import MaskedSum

DEVICES, VALUES = 100, 100_000
THESIS_CASE = 10_000, 10_000, 1_000_000
USUAL, TEN_TIMES = (2_000, 2_000, 100_000), (20_000, 2_000, 1_000_000)


def run(bench: Bench) -> Iterator[Row]:
    for train, _ in bench.splits("ml-1m"):
        cost = trained(train.resolve(), "factors")
        theirs = bench.peer("surprise_svd", train)["seconds"]
        work = "ml-1m: default training, wall time"
        yield Row(work, cost["train_seconds"], "s", "Surprise SVD().fit, no privacy", theirs)
        yield Row("the same, peak memory of all processes", cost["megabytes"], "MB")
        yield from _per_report(cost)
    yield from _beside_flower(bench)
    for model, rounds in (("factors", 4), ("factors-em", 3)):
        cost = trained(THESIS_CASE, model, rank=10, rounds=rounds)
        work = f"{_shape(THESIS_CASE)}: {model}, rank 10, wall time a round (mean of {rounds})"
        yield Row(work, cost["train_seconds"] / cost["rounds"], "s")
        yield Row("the same, peak memory of all processes", cost["megabytes"], "MB")
    for shape in (USUAL, TEN_TIMES):
        for model in ("factors", "ranking"):
            cost = trained(shape, model)
            sent = f"{cost['rounds']} rounds of up to {cost['upload_bytes'] / 1e3:.0f} kB"
            yield Row(f"{_shape(shape)}: simulate {model}, {sent}", cost["train_seconds"], "s")
        yield Row(f"{_shape(shape)}: hushrec evaluate, start to end", _command(shape), "s")


def _shape(shape: tuple[int, int, int]) -> str:
    return "{:,} users × {:,} items, {:,} generated ratings".format(*shape)


def _per_report(cost: dict) -> Iterator[Row]:
    devices = cost["recommender_bytes"] / cost["device_bytes"]
    size = f"a report of {cost['device_bytes'] / cost['rounds'] / 1e3:.0f} kB"
    for role, count in (("device", 1), ("recommender", devices), ("helper", devices)):
        each = cost[f"{role}_seconds"] / count / cost["rounds"]
        yield Row(f"the same, {role}'s CPU time for {size}, no HTTP", each * 1e6, "µs")


def _command(shape: tuple[int, int, int]) -> float:
    own = long_tail_ratings(*shape).profiles
    with TemporaryDirectory() as folder:
        file = Path(folder, "ratings.csv")
        pl.DataFrame({"user": own.owners, "item": own.items, "rating": own.values}).write_csv(file)
        command = [sys.executable, "-m", "hushrec", "evaluate", file, "--json"]
        return seconds(partial(subprocess.run, command, check=True, capture_output=True))


def _beside_flower(bench: Bench) -> Iterator[Row]:
    theirs = bench.peer("flower_secagg", DEVICES, VALUES)
    peer = "Flower SecAgg+, its workflow and client mod in process, 11 shares, no noise"
    work = f"One sum of {VALUES:,} values from {DEVICES} devices"
    for noise, mu in (("no noise", None), ("both servers' noise", mu_of(DEFAULT_EPSILON))):
        cpu, uploaded, between = sorted(_one_sum(mu) for _ in range(5))[2]
        yield Row(f"{work}, {noise}: CPU time of all parties", cpu, "s", peer, theirs["seconds"])
    yield Row(f"{work}: uploads", uploaded / 1e6, "MB", "Flower", theirs["uploaded"] / 1e6)
    everything = (uploaded + between) / 1e6
    yield Row(f"{work}: all messages", everything, "MB", "Flower", theirs["bytes"] / 1e6)


def _one_sum(mu: float | None) -> tuple[float, int, int]:
    """From dense floats to their sum: CPU time, bytes uploaded, and bytes between the servers."""
    key, catalogue, pace = MaskedSum.deal(Sharing(), lambda: None), Catalogue("a"), Pace(DEVICES, 1)
    masks, between, uploaded = MaskedSum([key.public]), [], 0

    class Watched(Helper):
        def check(self, check):
            verdicts = super().check(check)
            between.extend((CHECK.encode(check), VERDICTS.encode(verdicts)))
            return verdicts

    helper = Watched(MemoryStore(), masks, key.secrets[0], DEVICES)
    recommender = Recommender(MemoryStore(), masks, helper)
    cohort = dict.fromkeys(("devices", "min_cohort", "max_cohort"), DEVICES)
    draft = draw_plan(Order(model="ranking", mu=mu, pace=pace, **cohort), catalogue, None, masks)
    precision = NOISY_PRECISION if mu else 23
    step = Step(rows=0, width=1, tail=VALUES, share=1.0, bound=256.0, precision=precision)
    plan = recommender.begin(replace(draft, steps=(step,)), catalogue, pace, 0)
    [round] = plan.rounds()
    vectors = np.random.default_rng(0).uniform(-1, 1, (DEVICES, VALUES))

    started = time.process_time()
    for device, own in enumerate(vectors):
        terms = Terms(np.zeros(2, int), np.zeros(0, int), np.zeros((0, 1)), own[None])
        [vector] = clip(terms, round, np.ones(1, int), np.array([np.inf]))
        credential = new_credential(plan, masks)
        ticket = Ticket(os.urandom(NONCE_BYTES), credential.seal)
        hidden = masks.hide(round, 0, vector, credential.secret, ticket.nonce)
        body = REPORT.encode(Report(plan.digest, round.turn, 0, ticket, hidden))
        recommender.receive([(str(device), body)])
        uploaded += len(body)
    recommender.close(0)
    recommender.pose()
    [(release, _, _)] = recommender.questions()
    between += RELEASE.encode(release), helper.release(release)
    with recommender.store.snapshot() as records:
        [stored] = recommender.locked(OPENINGS, plan).read(records).values()
    total = masks.open(round, OPENING.decode(stored).closed, {1: between[-1]})
    cpu = time.process_time() - started
    error = np.abs(total - vectors.sum(0) / round.grid).max()
    assert error <= DEVICES + 7 * round.noise(DEVICES)
    return cpu, uploaded, sum(map(len, between))
