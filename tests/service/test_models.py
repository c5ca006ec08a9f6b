"""Which trainings start, what they are said to cost, and which models are kept."""

from typing import get_args

import pytest
from deployed import EPSILON, POLICY, RATINGS
from in_process import Servers
from msgspec.structs import replace

from hushrec import Catalogue, Factors
from hushrec.protocol.ledger import DAY, Budget
from hushrec.protocol.publishing import Download
from hushrec.protocol.recommender import promotion, versions


@pytest.fixture
def servers(tmp_path, monkeypatch):
    policy = replace(POLICY, budget=Budget(EPSILON, lifetime_epsilon=10_000))
    return Servers.made(tmp_path, monkeypatch, policy, sum="masks")


@pytest.mark.parametrize("model", ["factors", "ranking"])
def test_a_training_of_empty_devices_leaves_the_good_model(servers, cli, model):
    devices, settings = servers.devices(), {"rank": 1, "rounds": 2}
    servers.begin(settings, model=model, exact=True)
    servers.finish(devices)
    for device in devices:
        device.forget()
    for warm in False, True:
        servers.begin(settings, model=model, exact=True, warm=warm)
        assert servers.finish(devices).phase == "failed"
        assert {device.model_version for device in devices} == {1}
    assert "the model before it stays" in cli("status", servers.folder).out


def test_old_versions_are_pruned(servers, cli):
    recommender, model = servers.scheduler.recommender, Factors(rank=1).fit(RATINGS, seed=0)
    with recommender.store.transaction() as records:
        for _ in range(versions.KEPT_VERSIONS + 3):
            promotion.publish(records, recommender.vault, model, None, servers.clock())
        stored = sorted(map(int, records.read("models")))
    listed = [each.number for each in servers.operator.status().versions.all]
    assert listed == stored == [*range(3, versions.KEPT_VERSIONS + 4)]
    assert "no model version 2" in cli("models", "rollback", servers.folder, 2, status=2).err
    cli("models", "rollback", servers.folder, 3)
    assert servers.devices()[0].sync().model_version == 3


def test_an_update_that_no_device_can_afford_does_not_start(servers, cli):
    devices = servers.devices()
    cli("train", servers.folder, "--rank", 1, "--rounds", 2)
    servers.finish(devices)
    assert "cannot afford this one" in cli("train", servers.folder, "--warm", status=2).err
    assert not servers.training().running
    servers.tick(30 * DAY + 1)
    cli("train", servers.folder, "--warm")
    assert {past.cohort for past in servers.finish(devices).history} == {4}


@pytest.mark.parametrize("model", ["factors", "ranking"])
def test_the_quote_is_what_a_device_then_moves(tmp_path, monkeypatch, model):
    servers = Servers.made(tmp_path, monkeypatch)
    servers.operator.add_items(Catalogue(f"item {number}" for number in range(1000)))
    devices = servers.devices()
    quote = servers.operator.train(servers.operator.request(model, {"rank": 4, "rounds": 3}))
    assert servers.finish(devices).phase == "finished"
    downloads = tuple(f"/v2/{kind}" for kind in ("notice", *get_args(Download)))
    fetched = sum(len(reply) for path, _, reply in servers.exchanges if path.startswith(downloads))
    sent = sum(len(body) for path, body, _ in servers.exchanges if path == "/v2/reports")
    assert quote.download_bytes == pytest.approx(fetched / len(devices), rel=0.1)
    assert quote.upload_bytes == pytest.approx(sent / len(devices), rel=0.1)
