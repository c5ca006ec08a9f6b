"""What any release stored still opens, whole. `keep.py` made the samples."""

import json
import sqlite3
from contextlib import closing

import httpx
import msgspec
import pytest
from deployed import RATINGS
from in_process import Servers

import hushrec
from hushrec.device.keyholder import SHARE
from hushrec.io.documents import read_deployment_file
from hushrec.protocol.device.person import books
from hushrec.protocol.ledger import DAY, Budget, Moment
from hushrec.protocol.recommender import items, versions
from hushrec.protocol.recommender.records import spending
from hushrec.service.folders import HelperFolder
from hushrec.service.recommender import enrolment


def rows(database, shelves):
    with closing(sqlite3.connect(database)) as connection:
        query = "SELECT value FROM records WHERE shelf LIKE ?"
        return [value for (value,) in connection.execute(query, [shelves])]


def upgraded(root, monkeypatch):
    """Its servers and devices, at the time when the sample was made."""
    servers = Servers(root, monkeypatch)
    devices = [hushrec.Device.open(root / user, clock=servers.clock) for user in RATINGS.users]
    servers.clock.now = devices[0].sent()[-1].time + 1
    servers.start("helper", "recommender")
    return servers, devices


def test_models_score_as_they_did(expected, tmp_path):
    for name, scores in expected["models"].items():
        best = hushrec.load(tmp_path / f"{name}.model").recommend({"i0": 5, "i1": 2})
        assert best.scores == pytest.approx(scores, rel=1e-4)


def test_a_device_keeps_its_ratings_model_and_ledger(expected, tmp_path):
    with hushrec.Device.open(tmp_path / "u1") as device:
        assert device.ratings == expected["device"]["ratings"]
        assert device.recommend().items == expected["device"]["items"]
        assert device.budget().lifetime_epsilon == pytest.approx(
            expected["device"]["lifetime_epsilon"]
        )
        assert len(device.sent()) == 4
        assert device.traffic().requests


def test_an_old_device_gets_the_default_limit_for_life_and_all_of_it(expected, tmp_path):
    with hushrec.Device.open(tmp_path / "u1") as device, device._store.snapshot() as records:
        ledger, budget = books(records).ledger, device.deployment.policy.budget
    spent, much_later = budget.epsilon_of(ledger.unlimited), Moment(1e11, 1e11)
    assert 0 < spent == pytest.approx(expected["device"]["lifetime_epsilon"])
    assert ledger.allowances(budget, much_later) == pytest.approx(budget.lifetime_mu**2)
    old_file = tmp_path / "recommender" / "deployment.toml"
    text = old_file.read_text()
    assert "lifetime" not in text
    assert budget.lifetime_epsilon == budget.epsilon == 1000
    old_file.write_text(text.replace("epsilon = 1000", "epsilon = 10"))
    assert read_deployment_file(old_file).policy.budget == Budget(10, lifetime_epsilon=20)


def test_servers_end_the_training_that_they_were_in_and_keep_all_else(
    expected, tmp_path, monkeypatch, cli
):
    servers, devices = upgraded(tmp_path, monkeypatch)
    ended = servers.training()
    assert (ended.phase, [past.cohort for past in ended.history]) == ("failed", [1])
    assert "upgraded" in cli("status", servers.folder).out
    assert servers.operator.quote(servers.operator.request()).model == "factors"
    budget = servers.operator.deployment.policy.budget
    with servers.scheduler.store.snapshot() as records:
        spent = spending(records).recent(budget, servers.scheduler._now())[0]
        assert budget.epsilon_of(spent) == pytest.approx(expected["device"]["lifetime_epsilon"])
        assert versions.current_model(records).catalogue.ids == RATINGS.catalogue.ids
        assert items.withdrawn(records) == ["i2"]
        assert enrolment.grant(records, "u0", 0).items == 100
    servers.tick()
    servers.exchanges.clear()
    servers.tick()
    assert not servers.exchanges, "nothing is left to ask of the helper"

    # u1 has paid for a report of the ended training, which it no longer sends.
    assert [(each.reported, each.refusal) for each in servers.play(devices)] == [(False, None)] * 4
    assert not rows(tmp_path / "u1" / "device.db", "pending")
    assert devices[1].budget().period_epsilon == pytest.approx(
        expected["device"]["lifetime_epsilon"]
    )
    assert devices[1].recommend().items == expected["device"]["items"]
    servers.begin(warm=True, exact=True)
    assert {past.cohort for past in servers.finish(devices).history} == {4}
    assert [device.model_version for device in devices] == [2] * 4
    assert sorted(servers.operator.revoke_tokens(RATINGS.users)) == list(RATINGS.users)


def test_the_upgrade_purges_seals_totals_and_answers(expected, tmp_path, monkeypatch):
    root = tmp_path / "schedule"
    recommender, helper = (root / role / "state.db" for role in ("recommender", "helper"))
    seals = [msgspec.msgpack.decode(row)[1][1] for row in rows(recommender, "receipts-v1/%")]
    answers = [msgspec.msgpack.decode(row)[2]["answer"] for row in rows(helper, "releases")]
    secrets = [each[:32] for each in (*seals, *answers, *rows(recommender, "totals"))]
    assert len(secrets) == 5 + 4 + 1

    def found():
        files = [*root.glob("recommender/*"), *root.glob("helper/*")]
        return [each for each in secrets if any(each in file.read_bytes() for file in files)]

    assert found() == secrets
    upgraded(root, monkeypatch)
    assert found() == []


def test_a_schedule_and_a_quota_go_on(expected, tmp_path, monkeypatch):
    kept = json.loads((tmp_path / "schedule" / "expected.json").read_text())
    servers, devices = upgraded(tmp_path / "schedule", monkeypatch)
    for _ in "offline", "synced":
        assert devices[0].recommend(3).items == kept["items"]
        assert devices[0].budget().quota_left == 2
        assert devices[0].budget().period_epsilon == pytest.approx(kept["epsilon"])
        servers.play(devices)
    assert servers.operator.status().schedule.per_period == 4
    servers.tick(30 / 4 * DAY + 1)
    assert servers.training().running
    assert servers.training().plan.figures.warm
    assert {past.cohort for past in servers.finish(devices).history} == {4}


def test_every_key_fits_its_public_part(expected, tmp_path):
    for name in ("paillier", "elgamal"):
        helper = HelperFolder.read(tmp_path / name)
        share = SHARE.decode((tmp_path / f"threshold-{name}" / "group-0-holder-2.key").read_bytes())
        for keys, secret in (helper.public.sum, helper.secret_key), (share.sum, share.secret_key):
            assert keys.secure_sum().secret_side(secret).group == 0


def test_an_old_app_is_told_to_update(expected, tmp_path, monkeypatch):
    """These are the first requests of hushrec 0.1's device and key holder."""
    servers, _ = upgraded(tmp_path, monkeypatch)
    token = servers.operator.issue_tokens(["old"])["old"]
    for path in "/v1/notice", "/v1/question":
        url = servers.operator.deployment.recommender.url + path
        reply = httpx.get(url, headers={"Authorization": f"Bearer {token}"}, trust_env=False)
        # A cause that it knows, and does not retry.
        assert (reply.status_code, reply.json()["type"]) == (403, "not-allowed")
        assert "update the app" in reply.json()["detail"]
