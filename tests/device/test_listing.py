"""An app's verbs, against real servers."""

import json
import time

import httpx
import pytest
from deployed import finish, start

from hushrec import Catalogue, Device, Event, Refusal
from hushrec.protocol.deployment import Policy
from hushrec.protocol.ledger import Budget
from hushrec.service.folders import OPERATOR_TOKEN
from hushrec.service.local import LocalDeployment

TAGS = {f"{genre}{n}": [genre, f"by {n % 2}"] for genre in ("jazz", "rock") for n in range(6)}


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    policy = Policy(models=("ranking",), min_cohort=3, allow_exact=True, budget=Budget(1000))
    with LocalDeployment(tmp_path_factory.mktemp("shop"), policy, 4) as local:
        local.operator.add_items(Catalogue(TAGS, {"jazz1": "Blue"}, tags=TAGS))
        yield local


def phone(local, folder):
    token = local.operator.issue_tokens([folder.name])[folder.name]
    return Device.open(folder, local.file, token=token)


def call(local, method, path, token, headers=(), **body):
    url, headers = local.addresses["recommender"].url + path, dict(headers)
    headers["Authorization"] = f"Bearer {token}"
    return httpx.request(method, url, headers=headers, trust_env=False, **body)


def test_from_the_fallback_to_a_model_that_lists_todays_item(local, tmp_path, cli):
    devices = [phone(local, tmp_path / f"d{n}") for n in range(4)]
    ana, folder = devices[0], tmp_path / "d0"
    cli("device", "rate", folder, "jazz0", 2, "--time", "2026-01-01")
    cli("device", "rate", folder, "unheard", "--tag", "jazz", "--time", 1.77e9)
    assert ana.events == [Event("jazz0", 2, 1767225600), Event("unheard", 1, 1.77e9, ("jazz",))]
    with pytest.raises(Refusal, match="sync"):
        ana.recommend()
    assert ana.rank({"x": ["pop"], "y": ["jazz"]}).items == ["y", "x"]
    cli("device", "sync", folder, "--no-report")
    first = ana.recommend(5)
    assert first.fallback
    assert set(first.items) == {f"jazz{n}" for n in range(1, 6)}
    assert "Blue" in cli("device", "recommend", folder).out

    for number, device in enumerate(devices[1:]):
        device.import_ratings({f"{'rock' if number else 'jazz'}{n}": 1 for n in range(4)})
    for device in devices:
        device.consent_to_exact()
    start(local, "ranking", {"rank": 2, "rounds": 2}, exact=True)
    assert not ana.sync(report=False).reported
    assert not ana.sent()
    finish(local, devices)
    assert not any("catalogues" in each.path for each in ana.traffic().requests)

    (file := tmp_path / "items.csv").write_text("id,title,tags\nfresh,Fresh,jazz|by 0\n")
    cli("items", "add", local.folder, file)
    ana.sync()
    assert abs(ana.catalogue.added[-1] - time.time()) < 600
    best = ana.recommend(5)
    assert "fresh" in best.items
    assert not best.fallback

    def listed(verb, *more):
        return json.loads(cli("device", verb, folder, *more, "--json").out)["items"]

    cli("device", "dismiss", folder, "jazz2")
    wishes = "--with-tag", "jazz", "--without-tag", "by 1", "--repeats", "--variety", 0.5
    assert set(listed("recommend", *wishes)) == {"jazz0", "jazz4", "fresh"}
    file.write_text("id,tags\nmine,jazz\n")
    assert listed("rank", "jazz2", "rock5", "--items", file) == ["mine", "rock5", "jazz2"]
    assert listed("similar", "rock0", "-n", 1)[0].startswith("rock")
    assert listed("similar", "absent", "--tag", "rock")[0].startswith("rock")

    local.operator.set_quota(2, device="d0")
    ana.sync()
    assert len(ana.rank(["rock1", "rock2", "rock3"]).items) == 2
    for verb in lambda: ana.recommend(with_tags="jazz"), lambda: ana.similar_items("jazz1", 1):
        with pytest.raises(Refusal, match="quota"):
            verb()

    assert ana.forget(["unheard", "never"]) == 1
    assert b"unheard" not in (folder / "device.db").read_bytes()
    assert (ana.forget(), ana.events) == (2, [])


def test_json_describes_items_and_shared_downloads_can_be_cached(local, tmp_path):
    token = (local.folder / OPERATOR_TOKEN).read_text().strip()
    described = {"tags": ["t"], "added": "2026-01-01", "vector": [1, 2]}
    body = {"add": {"plain": "Title", "full": described}}
    assert call(local, "POST", "/v1/items", token, json=body).is_success
    local.operator.add_items(Catalogue(["twin", "far"], vectors=[[1, 2], [-9, 0]]))
    for bad in {"added": "soon"}, {"added": 1.8e12}, {"vector": "AAA="}, {"vector": [1]}, {"x": 1}:
        assert call(local, "POST", "/v1/items", token, json={"add": {"a": bad}}).status_code == 400
    with phone(local, tmp_path / "eve") as device:
        device.sync(report=False)
        known = device.catalogue
        assert "a" not in known
        assert known.title("plain") == "Title"
        assert "t" in known.tags_of("full")
        assert device.similar_items("full", 1).items == ["twin"]
        notice, shelf, *_ = (each.path for each in device.traffic().requests)
    token = local.operator.issue_tokens(["cdn"])["cdn"]
    assert call(local, "GET", notice, token).headers["cache-control"] == "no-store"
    assert call(local, "GET", "/v2/shelves/00", token).headers["cache-control"] == "no-store"
    headers = call(local, "GET", shelf, token).headers
    assert "public" in headers["cache-control"]
    assert call(local, "GET", shelf, token, {"If-None-Match": headers["etag"]}).status_code == 304
