"""Accuracy with default settings, with noise and without, beside Surprise and implicit."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import Bench, Row

import hushrec
from hushrec.data.generated import shop_ratings
from hushrec.evaluation.baseline import baseline

# Noise differs from run to run, so a single split is trained this many times.
REPEATS = 3
WORK = [
    ("ml-100k", hushrec.Factors(), "rmse"),
    ("ml-1m", hushrec.Factors(), "rmse"),
    ("amazon-music", hushrec.Factors(), "rmse"),
    ("ml-100k", hushrec.Ranking(), "ndcg10"),
    ("ml-1m", hushrec.Ranking(), "ndcg10"),
    ("lastfm", hushrec.Ranking(), "ndcg10"),
    ("amazon-beauty", hushrec.Ranking(), "ndcg10"),
    ("yelp", hushrec.Ranking(), "ndcg10"),
]
SHOP_DEVICES, SHOP_ITEMS, SHOP_TESTED = 200_000, 100_000, 30_000


@cache
def read(train: Path, test: Path):
    """The sparse sets come with their tags; the dense ones are measured without."""
    items = train.with_name("items.csv.gz")
    return hushrec.read_split(train, test, items=items if items.exists() else None)


def mean(splits, learner, metric: str, **conditions) -> float:
    """The plain sum gives the same integers and noise as the others, sooner."""
    repeats = 1 if conditions.get("exact") or len(splits) > 1 else REPEATS
    results = [
        hushrec.evaluate(
            hushrec.simulate(learner, train, sum="plain", seed=seed, **conditions), test
        )
        for train, test in splits
        for seed in range(repeats)
    ]
    return float(np.mean([getattr(result, metric) for result in results]))


def of_peer(bench: Bench, splits, metric: str) -> float:
    figures = []
    with TemporaryDirectory() as folder:
        for train, test in splits:
            people = train.users.positions(test.users)[test.profiles.owners]
            own, held = train.profiles, test.profiles
            rows = {
                "train": np.column_stack([own.owners, own.items, own.values]),
                "test": np.column_stack([people, held.items, held.values]),
            }
            np.savez(Path(folder, "split.npz"), items=len(train.catalogue), **rows)
            figures.append(bench.peer("usual_libraries", Path(folder, "split.npz"), metric)[metric])
    return float(np.mean(figures))


def cost_of_the_cap() -> Iterator[Row]:
    train, test = shop_ratings(SHOP_DEVICES, SHOP_ITEMS).split(by="last")
    test = replace(test, profiles=test.profiles.keep(test.profiles.owners < SHOP_TESTED))
    work = f"generated shop, {SHOP_DEVICES:,} × {SHOP_ITEMS:,}, ranking, ndcg10"
    for size in (128, 512, 2048, 8192):
        trial = hushrec.simulate(hushrec.Ranking(), train, sum="plain", report_kb=size)
        yield Row(f"{work}, reports of {size:,} KiB", hushrec.evaluate(trial, test).ndcg10)
    yield Row(f"{work}, baseline", hushrec.evaluate(baseline(train), test).ndcg10)


def run(bench: Bench) -> Iterator[Row]:
    for name, learner, metric in WORK:
        if splits := [read(*paths) for paths in bench.splits(name)]:
            work = f"{name}, {learner.name}, {metric}"
            peer = "Surprise SVD" if metric == "rmse" else "implicit ALS"
            yield Row(f"{work}, default noise", mean(splits, learner, metric))
            exact = mean(splits, learner, metric, exact=True)
            yield Row(f"{work}, exact", exact, "", peer, of_peer(bench, splits, metric))
            simple = [getattr(hushrec.evaluate(baseline(a), b), metric) for a, b in splits]
            yield Row(f"{work}, baseline", float(np.mean(simple)))
    if folds := [read(*paths) for paths in bench.splits("ml-100k")]:
        for rank in (2, 4):
            rmse = mean(folds, hushrec.FactorsEM(rank=rank), "rmse", exact=True)
            yield Row(f"ml-100k, factors-em with rank {rank}, rmse", rmse)
        if (items := bench.data / "ml-100k" / "items.csv").exists():
            tagged = [read(*paths, items=items) for paths in bench.splits("ml-100k")]
            for name, exact in ("default noise", False), ("exact", True):
                rmse = mean(tagged, hushrec.Factors(), "rmse", exact=exact)
                yield Row(f"ml-100k with tags, factors, rmse, {name}", rmse)
    for train, test in (read(*paths) for paths in bench.splits("ml-1m")):
        rare = mean([(train, test)], hushrec.Factors(), "rmse", joins=3)
        yield Row("ml-1m, factors, rmse, default noise, 3 joins", rare)
        absent = mean([(train, test)], hushrec.Factors(), "rmse", dropout=0.5)
        yield Row("ml-1m, factors, rmse, default noise, dropout 0.5", absent)
        liked = replace(test, profiles=test.profiles.keep(test.profiles.values >= 4))
        popular = hushrec.evaluate(baseline(train), liked).ndcg10
        found = mean([(train, liked)], hushrec.Factors(), "ndcg10")
        work = "ml-1m, factors, ndcg10 of items rated 4 or 5, default noise"
        yield Row(work, found, "", "most popular", popular)
    yield from cost_of_the_cap()
