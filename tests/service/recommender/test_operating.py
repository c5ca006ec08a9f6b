"""What operators and devices do, through the commands that they type."""

import json
import stat
import subprocess
import sys
import time

import httpx
import pytest
from deployed import POLICY, RATINGS, enrolled, eventually, finish, running, start, training
from msgspec.structs import replace

from hushrec import Device, Refusal
from hushrec.errors import InputError
from hushrec.io.documents import document_bytes
from hushrec.protocol.ledger import DAY, Budget
from hushrec.protocol.refusals import Cause

pytestmark = pytest.mark.xdist_group("operating")


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    root = tmp_path_factory.mktemp("servers")
    with running(root) as local:
        start(local)
        finish(local, enrolled(local, root))
        yield local


@pytest.fixture
def devices(local, tmp_path):
    return enrolled(local, tmp_path)


def test_a_person_rates_syncs_and_gets_a_list_that_follows(local, cli, tmp_path):
    phone, token = tmp_path / "phone", cli("tokens", "issue", local.folder, "phone").out.strip()
    assert "enrol it" in cli("device", "sync", phone, status=2).err
    cli("device", "enrol", phone, local.file, "--token", token)
    assert "no model yet" in cli("device", "recommend", phone, status=2).err
    assert "The model is version" in cli("device", "sync", phone).out
    first = json.loads(cli("device", "recommend", phone, "--json").out)
    assert first["fallback"]

    cli("device", "rate", phone, first["items"][0], 5)
    assert "not on the scale 1 to 5" in cli("device", "rate", phone, "i1", -3, status=2).err
    (tmp_path / "mine.csv").write_text(f"Item;Rating\n{first['items'][1]};4,5\nsecret-item;2\n")
    assert "Stored 2 ratings" in cli("device", "import", phone, tmp_path / "mine.csv").out
    second = json.loads(cli("device", "recommend", phone, "-n", 99, "--json").out)
    assert set(second["items"]) == set(RATINGS.catalogue) - set(first["items"][:2])
    assert not second["fallback"]

    assert "Erased 1" in cli("device", "forget", phone, "secret-item").out
    assert b"secret-item" not in b"".join(path.read_bytes() for path in phone.iterdir())
    assert stat.S_IMODE((phone / "device.db").stat().st_mode) == 0o600
    assert "lifetime" in cli("device", "budget", phone).out
    cli("tokens", "revoke", local.folder, "phone")
    assert "unknown or revoked" in cli("device", "sync", phone, status=2).err
    assert "title" in cli("device", "recommend", phone).out


def test_train_quotes_first_and_status_follows(local, devices, cli):
    start(local)
    assert "a training is running" in cli("train", local.folder, status=2).err
    cli("train", local.folder, "--cancel")
    assert "Started" not in cli("train", local.folder, "--dry-run").out
    too_much = "--epsilon", 9000, "--schedule", 2
    assert "would refuse" in cli("train", local.folder, *too_much, status=2).err
    assert (
        "does not allow"
        in cli("train", local.folder, "--model", "factors-em", "--exact", status=2).err
    )
    quote = cli("train", local.folder, "--epsilon", 500, "--rounds", 2, "--deadline", "2h").out
    assert all(word in quote for word in ("ε = 500,", "upload", "Started"))
    assert "needs 3" in cli("train", local.folder, "--close-round", status=2).err
    for device in devices[:3]:
        device.sync()
    assert "round has 3 devices; it closes at 4" in cli("status", local.folder).out
    cli("train", local.folder, "--close-round")
    finish(local, devices)
    most = [POLICY.budget.epsilon_of(sum(s.cost for s in device.sent())) for device in devices]
    assert most[3] < most[0] == pytest.approx(500)
    assert all(0 < d.budget().period_epsilon <= e for d, e in zip(devices, most, strict=True))
    assert json.loads(cli("status", local.folder, "--json").out)["training"]["phase"] == "finished"


def test_items_come_and_go_and_models_roll_back(local, devices, cli, tmp_path):
    old, device = devices[0].sync().model_version, devices[0]
    gone = device.recommend(1).items[0]
    cli("items", "withdraw", local.folder, gone)
    assert "no item 'typo'" in cli("items", "withdraw", local.folder, "typo", status=2).err
    device.sync()
    assert gone not in device.recommend(99).items

    (tmp_path / "new.csv").write_text(f"id,title\nfresh,A new one\n{gone},Back again\n")
    cli("items", "add", local.folder, tmp_path / "new.csv")
    start(local, settings={"rounds": 2}, warm=True, exact=True)
    finish(local, devices)
    assert {"fresh", gone} <= set(device.recommend(99).items)
    assert device.catalogue.title("fresh") == "A new one"
    assert f"{old + 1} (current)" in cli("models", "list", local.folder).out
    newer = device.recommend(99)
    cli("models", "rollback", local.folder)
    assert device.sync().model_version == old
    assert device.recommend(99) != newer
    cli("models", "rollback", local.folder, old + 1)
    cli("models", "release", local.folder)
    assert "no model version 99" in cli("models", "rollback", local.folder, 99, status=2).err


def test_the_quota_counts_different_items_and_ignores_the_device_clock(local, cli, tmp_path):
    clock = [time.time()]
    [device] = enrolled(local, tmp_path, ["limited"], clock=lambda: clock[0])
    cli("quota", local.folder, 3, "--device", "limited", "--days", 3000)
    device.sync()
    shown = device.recommend(2).items
    assert device.recommend(2).items == shown
    assert len(device.recommend(10).items) == 3
    clock[0] += 9000 * DAY
    with pytest.raises(Refusal, match="quota of 3"):
        device.recommend(exclude=device.recommend().items)
    cli("quota", local.folder, "unlimited", "--device", "limited")
    device.sync()
    assert len(device.recommend(10).items) == 10
    assert b"loadings" not in (tmp_path / "limited" / "device.db").read_bytes()


@pytest.mark.parametrize(
    ("policy", "options", "cause"),
    [
        (replace(POLICY, models=("factors",)), {"model": "ranking"}, Cause.NOT_ALLOWED),
        (replace(POLICY, allow_exact=False), {"exact": True}, Cause.NOT_ALLOWED),
        (replace(POLICY, budget=Budget(1)), {}, Cause.OVER_BUDGET),
        (POLICY, {"exact": True}, Cause.NEEDS_CONSENT),
    ],
)
def test_a_device_refuses_and_says_why(local, cli, tmp_path, policy, options, cause):
    pinned = tmp_path / "pinned.toml"
    pinned.write_bytes(document_bytes(replace(local.operator.deployment, policy=policy), ""))
    token = local.operator.issue_tokens(["wary"])["wary"]
    start(local, **options)
    with Device.open(tmp_path / "wary", pinned, token=token) as device:
        refusal = device.sync().refusal
        assert (refusal.cause, device.sent()) == (cause, [])
    assert str(refusal) in cli("device", "sync", tmp_path / "wary", status=2).err
    if cause == Cause.NEEDS_CONSENT:
        cli("device", "consent", tmp_path / "wary")
        assert "Reported" in cli("device", "sync", tmp_path / "wary").out


def test_a_device_that_refuses_the_current_model_still_joins_the_next_training(local, tmp_path):
    only_ranking = replace(local.operator.deployment, policy=replace(POLICY, models=("ranking",)))
    (tmp_path / "d.toml").write_bytes(document_bytes(only_ranking, ""))
    token = local.operator.issue_tokens(["moved"])["moved"]
    start(local, model="ranking")
    synced = Device.open(tmp_path / "moved", tmp_path / "d.toml", token=token).sync()
    assert (synced.reported, synced.model_version) == (True, None)
    assert synced.refusal.cause == Cause.NOT_ALLOWED


def test_a_changed_key_is_refused(local, tmp_path):
    deployment, token = local.operator.deployment, local.operator.issue_tokens(["k"])["k"]
    other_helper = replace(deployment.sum, keys=(deployment.recommender_key,))
    start(local)
    for changes in (
        {"recommender_key": bytes(32)},
        {"model_key": bytes(32)},
        {"sum": other_helper},
    ):
        (tmp_path / "d.toml").write_bytes(document_bytes(replace(deployment, **changes), ""))
        with pytest.raises(Refusal) as refused:
            raise Device.open(tmp_path / "k", tmp_path / "d.toml", token=token).sync().refusal
        assert refused.value.cause == Cause.KEY_CHANGED


def test_two_processes_that_sync_at_once_report_and_pay_once(local, devices, tmp_path):
    start(local)
    command = [sys.executable, "-m", "hushrec", "device", "sync", tmp_path / "u0"]
    both = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [process.wait() for process in both] == [0, 0]
    assert (training(local).cohorts, len(devices[0].sent())) == ([1], 1)
    spent = devices[0].budget()
    devices[0].forget()
    assert devices[0].budget() == spent


def test_plays_add_up_and_a_store_keeps_its_scale(local, devices, tmp_path):
    plays = replace(local.operator.deployment, policy=replace(POLICY, scale=None))
    (tmp_path / "plays.toml").write_bytes(document_bytes(plays, ""))
    with Device.open(tmp_path / "player", tmp_path / "plays.toml") as device:
        device.rate(7)
        device.rate("7", 30)
        with pytest.raises(InputError, match="play count"):
            device.import_ratings({"a": 1, "b": float("nan")})
        assert device.ratings == {"7": 31}
    with pytest.raises(InputError, match="another scale"):
        Device.open(tmp_path / "player", local.file)


def test_each_credential_opens_only_its_own_routes(local):
    recommender, helper = (local.addresses[role].url for role in ("recommender", "helper"))
    tokens = {
        role: (local.folder / f"{role}.token").read_text() for role in ("operator", "backend")
    }
    tokens |= {"device": local.operator.issue_tokens(["d"])["d"], "nobody": "x"}

    def allowed(method, url):
        with httpx.Client() as client:
            answers = {
                role: client.request(method, url, headers={"Authorization": f"Bearer {token}"})
                for role, token in tokens.items()
            }
        return {role for role, answer in answers.items() if answer.status_code != 401}

    assert allowed("GET", f"{recommender}/v2/notice") == {"device"}
    assert allowed("GET", f"{recommender}/v1/status") == {"operator"}
    assert allowed("GET", f"{recommender}/metrics") == {"operator"}
    assert allowed("POST", f"{recommender}/v1/tokens") == {"operator", "backend"}
    assert (
        allowed("POST", f"{helper}/v2/releases")
        == allowed("GET", f"{recommender}/v2/question")
        == set()
    )
    assert allowed("GET", f"{helper}/health") == set(tokens)
    metrics = httpx.get(
        f"{recommender}/metrics", headers={"Authorization": f"Bearer {tokens['operator']}"}
    )
    assert 'hushrec_refusals_total{cause="unauthorised"}' in metrics.text
    described = httpx.get(f"{recommender}/openapi.json").json()
    assert {"/v2/reports", "/v1/trainings"} <= described["paths"].keys()
    assert "Order" in described["components"]["schemas"]


def test_a_schedule_shares_the_budget_and_updates_warm(tmp_path, cli):
    period = Budget(4000, days=1 / DAY, lifetime_epsilon=10_000)
    with running(tmp_path, replace(POLICY, budget=period)) as local:
        devices = enrolled(local, tmp_path)
        cli("train", local.folder, "--schedule", 4, "--rounds", 2, "--rank", 1)
        eventually(lambda: 2 in {device.sync().model_version for device in devices})
        status = local.operator.status()
        assert [each.cost for each in status.versions.all[:2]] == pytest.approx(
            [period.mu**2 / 4] * 2
        )
        assert status.training.plan.figures.warm
        cli("train", local.folder, "--cancel")
        assert local.operator.status().schedule is None
        servers = list(local.processes.values())
    assert [server.returncode for server in servers] == [0, 0]
