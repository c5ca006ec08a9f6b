"""A small deployment of real processes, with real devices."""

import time
from contextlib import contextmanager

from support import STARS, planted_ratings

from hushrec import Device
from hushrec.protocol.deployment import Policy
from hushrec.protocol.ledger import Budget
from hushrec.service.local import LocalDeployment

RATINGS = planted_ratings(users=4, items=12)
SHORT = {"rank": 1, "rounds": 3}
# Four devices show above the noise only at a large ε, and many trainings share one budget.
EPSILON = 500
POLICY = Policy(scale=STARS, min_cohort=3, allow_exact=True, budget=Budget(10_000))


@contextmanager
def running(root, policy=POLICY, away=(), **options):
    local = LocalDeployment(root, policy, len(RATINGS.users), **options)
    local.commands = {role: line for role, line in local.commands.items() if role not in away}
    with local:
        local.operator.add_items(RATINGS.catalogue)
        yield local


def enrolled(local, folder, users=RATINGS.users, **options):
    devices = []
    for user, token in local.operator.issue_tokens(users).items():
        devices.append(Device.open(folder / user, local.file, token=token, **options))
        devices[-1].import_ratings(RATINGS.of(user))
        devices[-1].consent_to_exact()
    return devices


def start(local, model="factors", settings=SHORT, **options):
    if is_training(local):
        local.operator.cancel()
    options = options if options.get("exact") else {"epsilon": EPSILON} | options
    local.operator.train(local.operator.request(model, settings, **options))


def training(local):
    return local.operator.status().training


def is_training(local):
    """A training's tally counts too."""
    now = local.operator.status()
    return bool(now.training and now.training.running) or now.versions.untallied


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.03)
    return result


def finish(local, devices):
    """Sync until the training has ended and every device has the model."""

    def synced():
        ended = not is_training(local)
        assert [device.sync().refusal for device in devices] == [None] * len(devices)
        return ended

    eventually(synced)
    return training(local)
