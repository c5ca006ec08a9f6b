"""Making deployments of every kind: keys, TLS, databases and key holders."""

import stat
from contextlib import closing

import httpx
import pytest
from certificates import self_signed
from deployed import RATINGS, SHORT, enrolled, finish, running, start
from msgspec.structs import replace
from roles import dealt

import hushrec
from hushrec.errors import InputError
from hushrec.io.documents import document_bytes, read_document
from hushrec.io.link import Link
from hushrec.protocol.deployment import Address, Deployment
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.sums.base import Sharing
from hushrec.protocol.sums.paillier import ThresholdPaillierSum
from hushrec.service.local import free_address
from hushrec.service.web import RateLimit


@pytest.fixture
def folders(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("init", "recommender", "rec")
    cli("init", "helper", "helper", "--recommender", "rec/public.toml")
    return tmp_path


@pytest.mark.parametrize(("devices", "epsilon"), [(1_000, 10), (100_000, 3), (1_000_000, 1)])
def test_more_devices_get_a_smaller_epsilon(cli, folders, devices, epsilon):
    cli(
        "init",
        "deployment",
        "rec",
        "--helper",
        "helper/public.toml",
        "--devices",
        devices,
        "--scale",
        1,
        5,
    )
    assert read_document("rec/deployment.toml", Deployment).policy.budget.epsilon == epsilon


def test_keys_are_owner_only_and_never_overwritten(cli, folders):
    before = {path: path.read_bytes() for path in folders.glob("*/*")}
    assert "never overwritten" in cli("init", "recommender", "rec", status=2).err
    assert before == {path: path.read_bytes() for path in folders.glob("*/*")}
    secret = [path for path in before if path.suffix in (".key", ".token")]
    assert {stat.S_IMODE(path.stat().st_mode) for path in secret} == {0o600}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("init recommender other --url http://example.org", "needs TLS"),
        ("init recommender other --database mysql://localhost/shop", "postgresql://user@host"),
        (
            "init helper other --recommender rec/public.toml "
            "--database postgresql://db.example.org/shop?sslmode=disable",
            "needs verified TLS",
        ),
        ("init helper other --recommender helper/public.toml", "not the file that is needed"),
        ("init deployment rec --helper helper/public.toml --devices 500", "--scale LOW HIGH"),
        ("init deployment rec --helper helper/public.toml --devices 5 --kind plays", "100 devices"),
        ("serve recommender rec", "hushrec init deployment"),
        ("serve helper helper --host 0.0.0.0", "needs TLS"),
    ],
)
def test_set_up_mistakes_name_their_cause(cli, folders, monkeypatch, arguments, cause):
    monkeypatch.setattr("hushrec.cli.deploying.start_serving", lambda: None)
    assert cause in cli(*arguments.split(), status=2).err
    assert not (folders / "other").exists()


def test_clients_refuse_plain_http_beyond_loopback():
    with pytest.raises(InputError, match="needs TLS"):
        Link(Address(url="http://localhost.example.org"))


@pytest.mark.parametrize(
    ("status", "passing"), [(413, False), (400, False), (429, True), (502, True)]
)
def test_a_proxys_own_page_is_read_by_its_status(status, passing):
    link = Link(free_address(), attempts=1)
    page = httpx.Response(status, stream=httpx.ByteStream(b"<html>"))
    link._client = httpx.Client(base_url=link._url, transport=httpx.MockTransport(lambda _: page))
    with pytest.raises(Refusal, match=str(status)) as refused:
        link.get("/health")
    assert refused.value.passing == passing


def test_the_rate_limit_is_per_caller_and_per_minute():
    now = [0]
    limit = RateLimit(2, lambda: now[0])
    for caller in "aabb":
        limit.count(caller)
    with pytest.raises(Refusal, match="more than 2 requests"):
        limit.count("a")
    now[0] = 60
    limit.count("a")


def test_several_recommenders_share_postgres_by_tls_and_by_proxy(tmp_path, postgres):
    with running(tmp_path, database=postgres) as local:
        tls, ca = self_signed(tmp_path), (tmp_path / "tls.crt").read_text()
        local.addresses["direct"] = Address(url=free_address().url.replace("http", "https"), ca=ca)
        local.addresses["proxied"] = free_address()
        for role, options in (("direct", tls), ("proxied", ["--proxy", "127.0.0.1"])):
            port = local.addresses[role].url.rpartition(":")[2]
            local.commands[role] = [*local.commands["recommender"], "--port", port, *options]
        local.start("direct", "proxied")

        devices = enrolled(local, tmp_path)
        for number, role in enumerate(("direct", "proxied")):
            moved = replace(local.operator.deployment, recommender=local.addresses[role])
            (tmp_path / "moved.toml").write_bytes(document_bytes(moved, ""))
            devices[number] = hushrec.Device.open(tmp_path / f"u{number}", tmp_path / "moved.toml")
        start(local)
        assert [past.cohort for past in finish(local, devices).history] == [4, 4, 4]
        assert len(local.operator.status().versions.all) == 1

        untrusting = Link(replace(local.addresses["direct"], ca=None), attempts=1)
        with closing(untrusting), pytest.raises(Refusal, match="CERTIFICATE_VERIFY_FAILED"):
            untrusting.get("/health")
        for scheme, status in (("https", 200), ("http", 403)):
            forwarded = {"X-Forwarded-For": "192.0.2.1", "X-Forwarded-Proto": scheme}
            answer = httpx.get(f"{local.addresses['proxied'].url}/health", headers=forwarded)
            assert answer.status_code == status
        assert answer.json()["type"] == Cause.NOT_ALLOWED


@pytest.mark.parametrize("name", ["paillier", "elgamal", "threshold-paillier", "threshold-elgamal"])
def test_every_encrypted_sum_trains_deployed(tmp_path, name, monkeypatch):
    monkeypatch.setattr(ThresholdPaillierSum, "deal", lambda *_: dealt("threshold-paillier"))
    sharing = Sharing(2048, holders=4, needed=2)
    # Of the key holders, one is a server, one is a device, and two are away.
    away = [f"group-0-holder-{number}" for number in (1, 3, 4)]
    with running(tmp_path, sum=name, sharing=sharing, away=away) as local:
        devices = enrolled(local, tmp_path)
        if name.startswith("threshold"):
            devices[0].hold_key(tmp_path / "helper" / "group-0-holder-4.key")
        start(local, exact=True, seed=0)
        assert finish(local, devices).phase == "finished"
    twin = hushrec.simulate(hushrec.Factors(**SHORT), RATINGS, sum="plain", exact=True, seed=0)
    assert devices[1].recommend().scores == pytest.approx(twin.recommend("u1").scores)
    assert [*devices[1].traffic().outcomes.values()] == ["acknowledged"] * 3
