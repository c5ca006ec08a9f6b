"""What ten devices far over the bound do, and how many within it push an item into the lists."""

from collections.abc import Iterator
from statistics import fmean, median

from harness import Bench, Row

import hushrec
from hushrec.errors import HushrecError
from hushrec.evaluation.audit import audit

CHEATERS, AUDITS = 10, 3


def run(bench: Bench) -> Iterator[Row]:
    folds = [hushrec.read_split(*paths) for paths in bench.splits("ml-100k")]
    if not folds:
        return
    for sum, cheaters in (("masks", 0), ("proved", CHEATERS), ("masks", CHEATERS)):
        name = f"ml-100k, {sum}, {cheaters} cheaters"
        found = [each for fold in folds if (each := evaluated(*fold, sum=sum, cheaters=cheaters))]
        yield Row(f"{name}: trainings that finished, of {len(folds)}", len(found))
        for key in ("rmse", "rejected_devices", "lost_rounds") if found else ():
            yield Row(f"{name}: mean {key}", fmean(getattr(each, key) for each in found))
    for data in ("ml-100k", "ml-1m"):
        for train, _ in bench.splits(data)[:1]:
            yield from liars(data, hushrec.read_ratings(train))


def evaluated(train: hushrec.Ratings, test: hushrec.Ratings, **conditions):
    try:
        return hushrec.evaluate(hushrec.simulate(hushrec.Factors(), train, **conditions), test)
    except HushrecError:
        return None


def liars(data: str, ratings: hushrec.Ratings) -> Iterator[Row]:
    for learner in (hushrec.Factors(), hushrec.Ranking()):
        counts = [audit(learner, ratings, targets=1).push.liars for _ in range(AUDITS)]
        work = f"{data}, {learner.name}: liars that push an item, median of {counts}"
        yield Row(work, median(count or float("inf") for count in counts))
