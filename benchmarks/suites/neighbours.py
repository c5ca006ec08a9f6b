"""Neighbour methods: CPU time to fit and predict in the clear, training over masks, accuracy."""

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
from threadpoolctl import threadpool_limits

from hushrec.data.ratings import Ratings
from hushrec.data.reading import read_split
from hushrec.evaluation.simulation.run import simulate
from hushrec.models.item_knn import ItemKNN
from hushrec.models.learner import Learner
from hushrec.models.neighbours.jukebox import Jukebox
from hushrec.models.user_knn import UserKNN

# Per data set: the methods to compare with Surprise, and the n of every n-th row that it predicts.
COMPARED = {
    "ml-100k": (
        [
            method(similarity=measure)
            for method in (ItemKNN, UserKNN)
            for measure in ("pearson", "cosine", "msd")
        ],
        1,
    ),
    "ml-1m": ([ItemKNN(similarity="pearson"), UserKNN(similarity="pearson")], 20),
}


LARGE_FIT = """
import resource, time, hushrec
from hushrec.data.generated import long_tail_ratings
ratings, started = long_tail_ratings(100_000, 10_000, 10_000_000), time.perf_counter()
hushrec.ItemKNN().fit(ratings)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3)
"""


def _large_fit() -> Iterator[Row]:
    """In a process of its own, whose peak memory is this fit's."""
    taken, peak = map(float, subprocess.check_output([sys.executable, "-c", LARGE_FIT]).split())
    yield Row("100,000 × 10,000, 10 million generated ratings: item-knn fit, wall time", taken, "s")
    yield Row("the same, peak memory", peak, "MB")


def run(bench: Bench) -> Iterator[Row]:
    yield from _large_fit()
    for name, (learners, every) in COMPARED.items():
        folds = [read_split(*paths) for paths in bench.splits(name)]
        if not folds:
            continue
        with TemporaryDirectory() as folder:
            files = [_exported(part, Path(folder, f"{n}.csv")) for n, part in enumerate(folds[0])]
            scaled = f", predictions scaled from 1 row in {every}" if every > 1 else ""
            for learner in learners:
                between, measure = learner.name.removesuffix("-knn"), learner.similarity
                theirs = bench.peer("surprise_knn", *files, between, measure, every)["seconds"]
                work = f"{name}: {learner.name}, {measure}, fit and predict"
                yield Row(work, _cpu(learner, *folds[0]), "s", f"Surprise{scaled}", theirs)
            learner = ItemKNN(similarity="pearson")
            theirs = bench.peer("lenskit_knn", *files, learner.neighbours)["seconds"]
            work = f"{name}: item-knn, pearson, fit and predict"
            yield Row(work, _cpu(learner, *folds[0]), "s", "LensKit item kNN", theirs)
        if name == "ml-100k":
            trial = partial(simulate, ItemKNN(), folds[0][0], sum="masks")
            yield Row(f"{name}: item-knn trained over masks, wall time", seconds(trial), "s")
        for label, learner in {
            "item-knn": ItemKNN(),
            "item-knn with baselines": ItemKNN(baselines=True),
            "item-knn with baselines, 256 candidates": ItemKNN(baselines=True, candidates=256),
            "jukebox": Jukebox(),
        }.items():
            yield Row(f"{name}: RMSE of {label}", np.mean([_rmse(learner, *f) for f in folds]))


def _rmse(learner: Learner, train: Ratings, test: Ratings) -> float:
    people = train.users.positions(test.users)[test.profiles.owners]
    predicted = learner.fit(train).estimates(train.profiles, people, test.profiles.items)
    return float(np.sqrt(np.mean((predicted.values - test.profiles.values) ** 2)))


def _cpu(learner: Learner, train: Ratings, test: Ratings) -> float:
    # Idle BLAS threads spin, which would count as work.
    with threadpool_limits(1):
        repeats = 3 if len(train) < 200_000 else 1
        return seconds(partial(_rmse, learner, train, test), repeats, time.process_time)


def _exported(ratings: Ratings, path: Path) -> Path:
    own = ratings.profiles
    users = np.array(ratings.users.ids)[own.owners]
    pl.DataFrame({"user": users, "item": own.items, "rating": own.values}).write_csv(path)
    return path
