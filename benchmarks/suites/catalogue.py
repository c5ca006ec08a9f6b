"""What a device moves and needs as the catalogue grows, in an app of 200,000 generated people."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import HERE, Bench, Row, seconds

import hushrec
from hushrec.data.generated import shop_ratings
from hushrec.protocol.deployment import Policy
from hushrec.protocol.recommender import promotion
from hushrec.protocol.store import MemoryVault
from hushrec.service.database import SqlStore
from hushrec.service.local import LocalDeployment

DEVICES, SIZES, HISTORY = 200_000, (10_000, 100_000, 1_000_000), 50


def run(bench: Bench) -> Iterator[Row]:
    for items in SIZES:
        yield from at_size(shop_ratings(DEVICES, items), hushrec.Ranking())
    yield from at_size(starred(shop_ratings(DEVICES, SIZES[-1])), hushrec.Factors())


def starred(plays: hushrec.Ratings) -> hushrec.Ratings:
    """Sizes and times do not depend on what the stars mean."""
    stars = 1.0 + plays.profiles.items % 5
    return replace(plays, profiles=replace(plays.profiles, values=stars), scale=hushrec.Scale(1, 5))


def at_size(ratings: hushrec.Ratings, learner: hushrec.Learner) -> Iterator[Row]:
    """A simulation gives the model. Real servers then serve it, and train with one real device."""
    size = f"{learner.name}, {len(ratings.catalogue):,} items"
    trial = hushrec.simulate(learner, ratings, sum="plain")
    yield Row(f"{size}: all downloads of a training", trial.cost.download_bytes / 1e6, "MB")
    policy = Policy(scale=ratings.scale, models=(learner.name,), min_cohort=1)
    with TemporaryDirectory() as home, LocalDeployment(Path(home), policy, DEVICES) as local:
        operator, folder = local.operator, Path(home, "device")
        token = operator.issue_tokens(["one"])["one"]
        adding = seconds(partial(operator.add_items, ratings.catalogue))
        yield Row(f"{size}: add_items, wall time", adding, "s")
        quote = operator.train(operator.request(quorum=1))
        yield Row(f"{size}: downloads as quoted", quote.download_bytes / 1e6, "MB")
        with closing(SqlStore(local.folder / "state.db")) as store, store.transaction() as records:
            promotion.publish(records, MemoryVault(), trial.model, None, time.time())
        with hushrec.Device.open(folder, local.file, token=token) as device:
            for item in ratings.profiles.items[:HISTORY]:
                device.rate(ratings.catalogue[item], 4, tags=ratings.catalogue.tags[item])
        own = json.loads(_python(HERE / "one_device.py", folder, quote.rounds))
        yield Row(f"{size}: largest proved report", own["report"] / 1024, "KiB")
        yield Row(f"{size}: recommend with {HISTORY} events, CPU time", own["listing"] * 1e3, "ms")
        yield Row(f"{size}: the device's peak memory", own["bytes"] / 1e6, "MB")
        start = f"import hushrec; hushrec.Device.open({str(folder)!r})"
        for work, code in ("start", start), ("start and first list", f"{start}.recommend()"):
            used = seconds(partial(_python, "-c", code), 5, lambda: sum(os.times()[2:4]))
            yield Row(f"{size}: the device's {work}, CPU time", used, "s")


def _python(*arguments: object) -> bytes:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
