"""Real servers and Python devices for the browser's tests: a JSON line in, a JSON line out."""

import json
import subprocess
import sys
import time
from dataclasses import asdict
from functools import cache
from pathlib import Path

from hushrec import Catalogue, Device
from hushrec.data.scale import Scale
from hushrec.protocol.deployment import Policy
from hushrec.protocol.ledger import Budget
from hushrec.service.local import LocalDeployment

root, origin = Path(sys.argv[1]), sys.argv[2]
# So little noise that five devices can learn something.
policy = Policy(scale=Scale(1, 5, 1), min_cohort=3, budget=Budget(10_000))
local = LocalDeployment(root, policy, devices=5)
local.commands["recommender"] += ["--origins", origin]
operator = local.operator


def token(name):
    return operator.issue_tokens([name])[name]


def deployment():
    return local.file.read_text("utf-8")


@cache
def device(name):
    return Device.open(root / name, local.file, token=token(name))


def rate(name, ratings, times=None):
    device(name).import_ratings(ratings, times)


def sync(*names):
    return [device(name).sync().reported for name in names]


def recommend(name):
    return asdict(device(name).recommend())


def export(name):
    return [*device(name).export()]


def import_export(name, exported):
    device(name).import_export(bytes(exported))
    return [device(name).ratings, device(name).budget().lifetime_epsilon]


def train(model, rounds, quorum):
    status = operator.status()
    if any(each and each.running for each in (status.training, status.pulse)):
        operator.cancel()
    settings = {"rank": 2, "rounds": rounds}
    operator.train(operator.request(model, settings, epsilon=1_000, quorum=quorum))


def go_live():
    operator.cancel()
    operator.train(operator.request("ranking", live=True))


def cohorts(track="training"):
    """Of the past rounds, then of the open one, once none is closing."""
    while (training := getattr(operator.status(), track)) is None or training.closing:
        time.sleep(0.03)
    past = [each.cohort for each in training.history if not each.discarded]
    return {"past": past, "open": sum(training.cohorts), "rejected": training.rejected}


def rotate():
    helper, hushrec = root / "helper", [sys.executable, "-m", "hushrec", "rotate"]
    for arguments in (
        ["helper", helper],
        ["recommender", local.folder, "--overlap", "9d", "--helper", helper / "public.toml"],
    ):
        subprocess.run([*hushrec, *arguments], check=True, stdout=subprocess.DEVNULL)
    local.stop("helper", "recommender")
    local.start("helper", "recommender")


with local:
    tags = {f"i{n}": [f"kind {n % 5}", f"brand {n % 6}"] for n in range(30)}
    operator.add_items(Catalogue(tags, tags=tags))
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(globals()[name](*arguments)), flush=True)
