"""A recommender that is put back to an earlier day, on its own machine or on another."""

import shutil

import numpy as np
import pytest
from deployed import RATINGS
from in_process import Servers
from support import planted_ratings

from hushrec import Device
from hushrec.device.neighbours import with_answer
from hushrec.models.neighbours.public_part import PublicPart
from hushrec.models.user_knn import UserKNN
from hushrec.protocol.accounting import mu_of
from hushrec.protocol.neighbours.queries import RESULT, Result, digest_of
from hushrec.protocol.plan import ROUNDING
from hushrec.protocol.recommender import versions
from hushrec.protocol.store import MemoryStore

# A third of this still lifts four devices far above the noise.
EPSILON = 5000
POINTS = (
    ["idle"]
    + [f"{number}-{phase}" for number in range(3) for phase in ("half", "closed", "answered")]
    + ["tally", "ended"]
)


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    """Everything, devices included, at each point of a second training."""
    root, kept = tmp_path_factory.mktemp("original"), tmp_path_factory.mktemp("copies")
    with pytest.MonkeyPatch.context() as patch:
        servers = Servers.made(root, patch, sum="masks")
        devices, recommender = servers.devices(), servers.scheduler.recommender
        servers.begin(exact=True)
        servers.finish(devices)
        points = iter(POINTS)

        def keep():
            for store in servers.stores.values():
                store.close()
            shutil.copytree(root, kept / next(points))

        keep()
        servers.begin(epsilon=EPSILON)
        for _ in range(3):
            servers.play(devices[:2])
            keep()
            for device in devices[2:]:
                device.sync()
            recommender.close(servers.clock())
            recommender.pose()
            keep()
            recommender.helper.release(recommender.questions()[0][0])
            keep()
            servers.tick()
        servers.play(devices[:2])
        keep()
        servers.finish(devices)
        keep()
    return kept


def restored(copies, root, monkeypatch, backup, failure, machine):
    shutil.copytree(copies / failure, root, dirs_exist_ok=True)
    shutil.rmtree(root / "recommender")
    shutil.copytree(copies / backup / "recommender", root / "recommender")
    servers = Servers(root, monkeypatch)
    servers.start("helper")
    if machine == "another":
        monkeypatch.setenv("HUSHREC_STATE", str(root / "another"))
    servers.start("recommender")
    servers.tick()
    return servers, [Device.open(root / "devices" / user) for user in RATINGS.users]


@pytest.mark.parametrize(
    ("backup", "failure", "machine", "cohorts", "version"),
    [
        ("idle", "1-half", "same", [4, 4, 4], 1),
        # Devices send again what the backup lacks.
        ("0-half", "0-closed", "another", [4, 4, 4], 2),
        # The helper repeats its answer.
        ("0-closed", "1-closed", "same", [4, 4, 4], 2),
        ("1-answered", "2-half", "another", [4, 4, 4], 2),
        # What was released for other reports is skipped, and the rest shares what is left.
        ("0-half", "1-half", "another", [0, 0, 4, 4, 4], 2),
        ("2-half", "2-answered", "same", [4, 4, 0, 0], 2),
        ("0-answered", "2-closed", "same", [0, 0, 0], 1),
        ("2-closed", "ended", "same", [4, 4, 0, 0], 1),
        ("1-half", "ended", "another", [4, 2], 1),
        ("2-half", "tally", "same", [4, 4, 0, 0], 1),
        # Only the tally is lost, and the model is judged without it.
        ("tally", "ended", "same", [4, 4, 4], 2),
    ],
)
def test_the_training_ends_and_nobody_pays_twice(
    copies, tmp_path, monkeypatch, backup, failure, machine, cohorts, version
):
    servers, devices = restored(copies, tmp_path, monkeypatch, backup, failure, machine)
    ended = servers.finish(devices)
    assert [past.cohort for past in ended.history] == cohorts
    assert ended.cost <= mu_of(EPSILON) ** 2 * ROUNDING
    for device in devices:
        noisy = [each for each in device.sent() if each.cost]
        assert len({(each.model, each.round) for each in noisy}) == len(noisy)
        assert sum(each.cost for each in noisy) <= mu_of(EPSILON) ** 2 * ROUNDING
        assert device.model_version == version
    assert_served(servers, devices)


@pytest.mark.parametrize(("machine", "number"), [("same", 3), ("another", 2)])
def test_devices_get_the_new_model_even_under_a_number_that_they_know(
    copies, tmp_path, monkeypatch, machine, number
):
    servers, (away, *present) = restored(copies, tmp_path, monkeypatch, "idle", "ended", machine)
    lost = away.recommend()
    assert away.model_version == 2
    servers.begin(exact=True, quorum=3)
    servers.finish(present)
    assert away.sync().model_version == number
    assert away.recommend() != lost
    assert_served(servers, [away, *present])


def test_a_querys_answer_is_not_used_with_another_model_of_the_same_number():
    model, other = (PublicPart.of(UserKNN().fit(planted_ratings(9, 12, seed=n))) for n in (0, 1))
    with MemoryStore().transaction() as records:
        RESULT.put(records, Result(2, np.ones((2, 12)), digest_of(model)))
        assert with_answer(records, model, 2) is not model
        assert with_answer(records, other, 2) is other


def assert_served(servers, devices):
    with servers.scheduler.store.snapshot() as records:
        model, number = versions.current_model(records), versions.versions(records).current
    for device in devices:
        assert device.model_version == number
        twin = model.recommend(device.ratings)
        assert device.recommend().scores == pytest.approx(twin.scores, abs=0.02)
