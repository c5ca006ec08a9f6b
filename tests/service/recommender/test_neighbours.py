"""Neighbour queries over real servers, with real devices."""

import json
import subprocess
import sys
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from deployed import POLICY, RATINGS, enrolled, finish, running, start
from msgspec.structs import replace

from hushrec.device.neighbours import RemoteDesk
from hushrec.io.link import Link
from hushrec.models.item_knn import ItemKNN
from hushrec.models.loading import model_from_bytes
from hushrec.models.user_knn import UserKNN
from hushrec.protocol.deployment import Address
from hushrec.protocol.publishing import MODEL
from hushrec.protocol.refusals import Refusal
from hushrec.protocol.sums.base import Sharing

ALLOWED = replace(
    POLICY,
    models=("user-knn", "item-knn"),
    research={"query_key_bits": 2048, "private_scores": True},
)


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    root = tmp_path_factory.mktemp("neighbours")
    with running(root, ALLOWED, sum="paillier-quotients", sharing=Sharing(2048)) as local:
        yield local


def trained(local, folder, model):
    devices = enrolled(local, folder)
    start(local, model, {"min_overlap": 1}, exact=True)
    assert finish(local, devices).phase == "finished"
    return devices


def assert_lists_agree(device, learner):
    private, twin = device.recommend(99), learner.fit(RATINGS).recommend(device.ratings, 99)
    assert not private.fallback
    scores = [dict(zip(*each, strict=True)) for each in (private, twin)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-4)


def test_peers_answer_over_syncs_and_the_list_then_works_offline(local, tmp_path, cli):
    asker, *peers = trained(local, tmp_path, "user-knn")
    folder = tmp_path / RATINGS.users[0]
    assert asker.recommend().fallback
    assert "0 of 3 peers" in cli("device", "ask", folder).out
    peers[0].consent_to_exact(False)
    assert [peer.sync().answers for peer in peers] == [0, 1, 1]
    assert asker.sync().query.stage == "comparing"
    with pytest.raises(Refusal, match="consents"):
        peers[0].ask()
    peers[0].consent_to_exact()
    assert "peers' queries: 1" in cli("device", "sync", tmp_path / RATINGS.users[1]).out
    assert asker.sync().query.stage == "voting"
    assert [peer.sync().answers for peer in peers] == [1, 1, 1]
    assert "is answered" in cli("device", "sync", folder).out
    assert_lists_agree(asker, UserKNN())

    command = [sys.executable, "-X", "importtime", "-m", "hushrec", "device", "recommend"]
    done = subprocess.run([*command, folder, "--json"], capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["items"] == asker.recommend().items
    assert not any(name in done.stderr for name in ("gmpy2", "httpx"))
    asker.forget(list(asker.ratings)[:1])
    assert asker.recommend().fallback


def test_private_scores_keep_the_similarities_and_the_quota_on_the_recommender(local, tmp_path):
    device, limited, *_ = trained(local, tmp_path, "item-knn")
    assert local.operator.status().training.plan.sum == "paillier-quotients"
    deployment, token = device.deployment, local.operator.issue_tokens(["curious"])["curious"]
    link = Link(deployment.recommender, token)
    sealed = link.get(f"/v2/models/{local.operator.status().versions.served.id.hex()}")
    link.close()
    published = MODEL.read(sealed, deployment.recommender_key, deployment.model_key)
    assert model_from_bytes(published.model).parameters.keys() == {"counts", "means"}
    assert device.ask().stage == "done"
    assert_lists_agree(device, ItemKNN())

    local.operator.set_quota(2, device=RATINGS.users[1])
    limited.forget()
    limited.ask()
    local.operator.set_quota(None, device=RATINGS.users[1])
    limited.sync()
    assert len(limited.recommend(99).items) == 2


def test_scores_may_take_longer_than_other_requests():
    class Slow(BaseHTTPRequestHandler):
        def do_POST(self):
            time.sleep(0.5)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"scores")

    with HTTPServer(("127.0.0.1", 0), Slow) as server:
        Thread(target=server.handle_request, daemon=True).start()
        address = Address(f"http://127.0.0.1:{server.server_port}")
        with closing(Link(address, attempts=1, timeout=0.2)) as link:
            assert RemoteDesk(link).scores(b"") == b"scores"


def test_deployed_trainings_drop_what_one_or_two_people_rated(local):
    for model in "item-knn", "user-knn":
        start(local, model, {}, exact=True)
        assert local.operator.status().training.plan.learner.min_overlap == 3


def test_quotients_need_the_paillier_sum(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("init", "recommender", "rec")
    cli("init", "helper", "helper", "--recommender", "rec/public.toml")
    command = "init deployment rec --helper helper/public.toml --devices 500 --scale 1 5"
    assert "paillier" in cli(*command.split(), "--allow-exact", "--quotients", status=2).err
