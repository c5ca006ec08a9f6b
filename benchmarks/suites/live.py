"""Live training: a real stream, a dense set with rare visits, and three generated years."""

from collections.abc import Iterator

import numpy as np
from harness import Bench, Row
from threadpoolctl import threadpool_limits

import hushrec
from hushrec.data.events import Events
from hushrec.data.generated import shop_events
from hushrec.evaluation.replay.run import deployed
from hushrec.evaluation.replay.stream import EventStream
from hushrec.evaluation.simulation.conditions import Conditions
from hushrec.protocol.recommender.versions import current_model

ON_REQUEST = True
REPEATS = 4
QUARTER = 91
PRESENCE = 3 / 7


def stream(bench: Bench, epsilon: float) -> Iterator[Row]:
    folder = bench.data / "movietweetings"
    if not folder.exists():
        return
    events = hushrec.read_events(folder / "events.csv.gz", items=folder / "items.csv.gz")
    runs = [
        hushrec.replay(events, hushrec.Ranking(), epsilon=epsilon, sum="plain")
        for _ in range(REPEATS)
    ]

    def mean(name: str) -> float:
        return float(np.mean([getattr(each, name) for each in runs]))

    work = f"movietweetings, ε = {epsilon}: nDCG@10"
    yield Row(work, mean("ndcg10"), "", "trend in the clear", mean("ndcg10_trending"))
    yield Row("  its deviation between runs", float(np.std([each.ndcg10 for each in runs], ddof=1)))
    for name in "ndcg10_estimate", "ndcg10_margin", "lifetime_epsilon", "monthly_bytes", "seconds":
        yield Row(f"  {name}", mean(name))


def after_a_month(train: hushrec.Ratings, learner) -> tuple[hushrec.Model, hushrec.Model]:
    """The served model, and what devices list with. All ratings date from the first moment."""
    own = train.profiles
    times = np.zeros(len(own.items))
    events = Events(
        train.users, train.catalogue, own.owners, own.items, own.values, times, train.scale
    )
    given, rng = Conditions(sum="plain"), np.random.default_rng(0)
    deployment, _ = deployed(EventStream(events), learner, given, None, PRESENCE, hushrec.Watcher())
    with threadpool_limits(1):
        for day in range(30):
            deployment.morning(day, np.flatnonzero(rng.random(len(own)) < PRESENCE))
            deployment.evening(day)
    with deployment.servers.store.snapshot() as records:
        served = current_model(records)
    return served, deployment.morning(30, np.arange(len(own)))


def dense(bench: Bench, learner, metric: str) -> Iterator[Row]:
    folder = bench.data / "ml-1m"
    if not folder.exists():
        return
    train, test = hushrec.read_split(folder / "train.csv.gz", folder / "test.csv.gz")
    for where, model in zip(("served", "on devices"), after_a_month(train, learner), strict=True):
        figure = getattr(hushrec.evaluate(hushrec.Trial(model, train), test), metric)
        yield Row(f"ML-1M after 30 live days: {metric} {where}", figure)


def years(users: int = 3_000, items: int = 1_000) -> Iterator[Row]:
    events = shop_events(
        users, items, events=40, years=3, new_items=0.8, trends=0.2, turnover=1 / 3
    )
    found = hushrec.replay(events, sum="plain", from_day=QUARTER)

    def lead(days) -> float:
        return sum(d.gain - d.popular_gain for d in days) / sum(d.events for d in days)

    second, last = found.days[QUARTER : 2 * QUARTER], found.days[-QUARTER:]
    yield Row("Three years: lead over popularity, second quarter", lead(second))
    yield Row("  last quarter", lead(last))
    yield Row("  lifetime_epsilon", found.lifetime_epsilon)


def traffic(items: int) -> Iterator[Row]:
    """Histories are long enough for a training to pay, and every device syncs daily."""
    events = shop_events(6_000, items, events=200, years=0.09, new_items=0.01)
    found = hushrec.replay(events, sum="plain", visits=1, from_day=32)
    assert found.versions, "no training ran, so its traffic is not counted"
    yield Row(
        f"{items:,} items: a daily device's traffic in 30 days", found.monthly_bytes / 1e6, "MB"
    )


def run(bench: Bench) -> Iterator[Row]:
    for epsilon in 10, 3:
        yield from stream(bench, epsilon)
    yield from dense(bench, hushrec.Ranking(), "ndcg10")
    yield from dense(bench, hushrec.Factors(), "rmse")
    yield from years()
    for items in 10_000, 100_000:
        yield from traffic(items)
