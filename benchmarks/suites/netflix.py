"""A whole private training of `ranking` at the shape of the Netflix Prize data."""

from collections.abc import Iterator

from harness import Bench, Row
from trained import trained

ON_REQUEST = True

USERS, ITEMS, RATINGS = 480_000, 17_770, 100_000_000


def run(bench: Bench) -> Iterator[Row]:
    cost = trained((USERS, ITEMS, RATINGS), "ranking", rank=20)
    work = f"{USERS:,} × {ITEMS:,}, {RATINGS:,} generated ratings: ranking, rank 20"
    yield Row(f"{work}, {cost['rounds']} rounds, wall time", cost["train_seconds"] / 60, "min")
    yield Row("the same, peak memory of all processes", cost["megabytes"], "MB")
    yield Row("the same, CPU time of one device", cost["device_seconds"] * 1e3, "ms")
    yield Row("the same, CPU time of the recommender", cost["recommender_seconds"], "s")
    yield Row("the same, CPU time of the helper", cost["helper_seconds"], "s")
    yield Row("the same, upload of one device", cost["device_bytes"] / 1e6, "MB")
