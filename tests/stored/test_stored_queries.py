"""Neighbour queries that a release left behind go on where they were."""

import json

import pytest
from deployed import RATINGS

import hushrec
from hushrec.io.sqlite import FileStore
from hushrec.models.neighbours.public_part import PublicPart
from hushrec.models.user_knn import UserKNN
from hushrec.protocol.ledger import Moment
from hushrec.protocol.neighbours.querying import Querying
from hushrec.protocol.neighbours.relay import Relay
from hushrec.protocol.recommender import versions
from hushrec.service.database import SqlStore
from hushrec.service.folders import RecommenderFolder


@pytest.fixture
def root(expected, tmp_path):
    return tmp_path / "queries"


def listed(folder):
    with hushrec.Device.open(folder) as device:
        best = device.recommend()
    assert not best.fallback
    return dict(zip(best.items, best.scores, strict=True))


def test_an_answered_query_still_gives_its_list(root):
    kept = json.loads((root / "expected.json").read_text())
    assert listed(root / "u0") == pytest.approx(
        dict(zip(kept["items"], kept["scores"], strict=True))
    )


def test_queries_in_flight_end_with_the_plain_twins_lists(root):
    now = json.loads((root / "expected.json").read_text())["time"]
    folder = RecommenderFolder.read(root / "recommender")
    store = SqlStore(folder.config.database_in(root / "recommender"))
    with store.snapshot() as records:
        model = PublicPart.of(versions.current_model(records))
        version = versions.versions(records).current
    with hushrec.Device.open(root / "u0") as device:
        policy = device.deployment.policy
    devices = [
        Querying(
            FileStore(root / user / "device.db"),
            Relay(store, policy, user, now),
            policy,
            model,
            version,
            consent=True,
        )
        for user in RATINGS.users
    ]
    stages = [(told.stage, told.answered) for told in map(Querying.advance, devices[1:3])]
    assert stages == [("voting", 1), ("comparing", 1)]
    for _ in range(3):
        for row, device in enumerate(devices):
            device.answer_peers(RATINGS.profiles.take([row]), Moment(now, now))
            device.advance()
    for user in ("u1", "u2"):
        twin = UserKNN(min_overlap=1).fit(RATINGS).recommend(RATINGS.of(user))
        assert listed(root / user) == pytest.approx(dict(zip(*twin, strict=True)), abs=1e-4)
