"""What an operator sees of a device whose proofs fail, and how a deployment gets proofs."""

import json
import re
import shutil
from dataclasses import replace

import httpx
import pytest
from deployed import RATINGS
from in_process import Servers
from support import FIXTURES

import hushrec
from hushrec.protocol.device.reports import Task
from hushrec.protocol.refusals import Cause


def cheat(device, monkeypatch):
    """Sync with an app that has been changed to exaggerate."""

    def exaggerated(*given, honest=Task.vectors):
        vectors = honest(*given)
        return replace(vectors, values=100 * vectors.values + 2_000)

    with monkeypatch.context() as patch:
        patch.setattr(Task, "vectors", exaggerated)
        return device.sync(attempts=1)


def test_status_metrics_and_tokens_name_a_cheater(tmp_path, monkeypatch, cli):
    servers = Servers.made(tmp_path, monkeypatch)
    *honest, cheater = servers.devices()
    servers.operator.issue_tokens(["absent"])
    servers.begin()
    for _ in range(2):
        assert cheat(cheater, monkeypatch).refusal.cause is Cause.BAD_PROOF
        assert not cheater.sync().reported
        servers.play(honest)
        servers.operator.close_round()
        servers.tick()
    assert [(past.cohort, past.discarded) for past in servers.training().history] == [(3, None)] * 2

    assert "2 reports failed their proof" in cli("status", servers.folder).out
    token = (servers.folder / "operator.token").read_text().strip()
    url = f"{servers.operator.deployment.recommender.url}/metrics"
    metrics = httpx.get(url, headers={"Authorization": f"Bearer {token}"}, trust_env=False).text
    assert "\nhushrec_rejected_reports 2.0\n" in metrics
    assert 'hushrec_refusals_total{cause="bad-proof"} 2.0\n' in metrics

    servers.restart("recommender")
    listed = json.loads(cli("tokens", "list", servers.folder, "--json").out)["tokens"]
    assert listed[:2] == [
        {"device": "u3", "last_seen": pytest.approx(servers.clock.now), "rejected": 2},
        {"device": "absent", "last_seen": None, "rejected": 0},
    ]
    table = cli("tokens", "list", servers.folder).out
    assert re.search(r"u3 +\d{4}-\d\d-\d\d \d\d:\d\d +2\n +absent +never +0\n", table)
    cli("tokens", "revoke", servers.folder, "u3")
    assert "u3" not in cli("tokens", "list", servers.folder).out


def test_a_deployment_of_the_first_release_moves_over_to_proofs(tmp_path, monkeypatch, cli):
    shutil.unpack_archive(FIXTURES / "stored" / "0.1.0.zip", tmp_path)
    folder, file = tmp_path / "recommender", tmp_path / "recommender" / "deployment.toml"
    for name in "deployment.toml", "openers.toml":
        (folder / name).rename(tmp_path / name)
    rules = "--devices", 4, "--scale", 1, 5, "--epsilon", 9000, "--allow-exact"
    helper = "--helper", tmp_path / "openers.toml"
    assert (
        "over proved" in cli("init", "deployment", folder, *helper, *rules, "--sum", "proved").out
    )

    servers = Servers(tmp_path, monkeypatch)
    servers.start("helper", "recommender")
    servers.begin(warm=True, epsilon=8000)
    assert servers.training().plan.sum == "proved"
    with hushrec.Device.open(tmp_path / "u3") as not_yet_updated:
        assert not_yet_updated.sync().refusal.cause is Cause.NOT_ALLOWED
        assert not_yet_updated.recommend().items
    *honest, cheater = (hushrec.Device.open(tmp_path / user, file) for user in RATINGS.users)
    assert cheater.ratings == RATINGS.of("u3")
    assert cheat(cheater, monkeypatch).refusal.cause is Cause.BAD_PROOF
    servers.play(honest)
    servers.operator.close_round()
    servers.tick()
    ended = servers.finish([*honest, cheater])
    assert (ended.phase, ended.trouble, ended.rejected) == ("finished", "", 1)
    assert [past.cohort for past in ended.history] == [3] + [4] * (len(ended.history) - 1)
    assert [each.number for each in servers.operator.status().versions.all] == [1, 2]
