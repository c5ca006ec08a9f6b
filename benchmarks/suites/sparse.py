"""A simulation without cryptography on the sparse sets, beside implicit's ALS on the same file."""

import time
from collections.abc import Iterator

import numpy as np
from harness import Bench, Row

import hushrec


def run(bench: Bench) -> Iterator[Row]:
    for name in "amazon-beauty", "yelp":
        for train, _ in bench.splits(name):
            theirs = bench.peer("implicit_als", train)
            for noise, exact in ("ε = 10", False), ("exact", True):
                ours = np.median([_times(train, exact) for _ in range(3)], axis=0)
                for clock, seconds in zip(("wall", "cpu"), ours, strict=True):
                    work = f"{name}: simulate ranking, plain sum, {noise}, {clock} time"
                    yield Row(work, seconds, "s", "implicit's ALS, no privacy", theirs[clock])


def _times(train, exact: bool) -> tuple[float, float]:
    # Read afresh, so that no run finds the keys of the one before.
    ratings = hushrec.read_ratings(train, items=train.with_name("items.csv.gz"))
    wall, cpu = time.perf_counter(), time.process_time()
    hushrec.simulate(hushrec.Ranking(), ratings, sum="plain", exact=exact)
    return time.perf_counter() - wall, time.process_time() - cpu
