"""Keys change while apps with the previous deployment file go on working."""

import shutil
import stat
from unittest.mock import Mock

import pytest
from deployed import RATINGS, SHORT
from in_process import Servers
from msgspec.structs import replace

import hushrec
from hushrec import Device, Refusal
from hushrec.crypto.sealing import Unsealer
from hushrec.errors import WrongKeyError
from hushrec.protocol.ledger import DAY
from hushrec.protocol.messages import RELEASE, REPORT
from hushrec.protocol.refusals import Cause
from hushrec.protocol.sums.base import Sharing
from hushrec.service import rotation
from hushrec.service.folders import HelperFolder


@pytest.fixture
def servers(tmp_path, monkeypatch):
    return Servers.made(tmp_path, monkeypatch)


def rotate(servers, cli, overlap="90d"):
    cli("rotate", "helper", helper := servers.root / "helper")
    servers.restart("helper")
    assert servers.operator.status().helper == "ok"
    given = "--helper", helper / "public.toml"
    cli("rotate", "recommender", servers.folder, "--overlap", overlap, *given)
    servers.restart("recommender")


def updated(servers, user):
    return Device.open(servers.root / "devices" / user, servers.file, clock=servers.clock)


def left(servers):
    servers.tick()
    return servers.operator.status().overlap.devices


def test_old_and_new_apps_share_each_round_from_the_middle_of_a_training(servers, cli):
    devices, old = servers.devices(), servers.operator.deployment
    servers.begin(exact=True, seed=0)
    servers.play(devices)
    servers.play(devices[:1])
    rotate(servers, cli)
    assert left(servers) == 4
    devices[2:] = [updated(servers, user) for user in RATINGS.users[2:]]
    for name in "recommender_key", "model_key", "sum":
        assert getattr(devices[2].deployment, name) != getattr(old, name)
    ended = servers.finish(devices)
    assert [(past.cohort, past.discarded) for past in ended.history] == [(4, None)] * 3
    last = REPORT.decode([body for path, body, _ in servers.exchanges if path == "/v2/reports"][-1])
    new_key = Unsealer(HelperFolder.read(servers.root / "helper").secret_key)
    assert new_key.unseal(last.ticket.seal, b"hushrec/2 outer" + last.plan)
    twin = hushrec.simulate(hushrec.Factors(**SHORT), RATINGS, sum="plain", exact=True, seed=0)
    for user, device in zip(RATINGS.users, devices, strict=True):
        assert device.recommend().scores == pytest.approx(twin.recommend(user).scores)
    assert "2 devices left; served until" in cli("status", servers.folder).out
    servers.operator.revoke_tokens(["u0"])
    assert left(servers) == 1
    for file in *servers.folder.glob("*.key"), servers.root / "helper/previous.key", servers.file:
        assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_each_report_is_sealed_to_its_own_key_and_a_round_has_one_release(servers, cli):
    devices = servers.devices()
    rotate(servers, cli)
    devices[2:] = [updated(servers, user) for user in RATINGS.users[2:]]
    servers.begin()
    servers.play(devices)
    helper, info = HelperFolder.read(servers.root / "helper"), b"hushrec/2 outer"
    reports = [REPORT.decode(body) for path, body, _ in servers.exchanges if path == "/v2/reports"]
    keys = [Unsealer(helper.previous_key), Unsealer(helper.secret_key)]
    for at, report in enumerate(reports):
        assert keys[at // 2].unseal(report.ticket.seal, info + report.plan)
        with pytest.raises(WrongKeyError):
            keys[1 - at // 2].unseal(report.ticket.seal, info + report.plan)
    [release] = (RELEASE.decode(b) for path, b, _ in servers.exchanges if path == "/v2/releases")
    assert release.cohort == len(reports) == 4
    with pytest.raises(Refusal, match="released for other reports"):
        fewer = replace(release, tickets=release.tickets[1:], cohort=3)
        servers.scheduler.recommender.helper.release(fewer)

    spent = devices[0].budget()
    assert spent.lifetime_epsilon > 0
    assert updated(servers, "u0").budget() == spent


def test_after_the_overlap_an_old_app_is_told_and_keeps_its_model(servers, cli):
    devices = servers.devices()
    servers.begin(exact=True)
    servers.finish(devices)
    servers.begin(quorum=3)
    rotate(servers, cli, "2d")
    old, listed = devices[0], devices[0].recommend()

    def assert_refused():
        with pytest.raises(Refusal, match="update the app") as refused:
            old.sync()
        assert (refused.value.cause, old.recommend()) == (Cause.KEY_CHANGED, listed)

    servers.tick(3 * DAY)
    assert_refused()
    cli("rotate", "overlap", servers.folder, "5d")
    servers.restart("recommender")
    assert old.sync(report=False).refusal is None
    cli("rotate", "overlap", servers.folder, 0)
    cli("rotate", "helper", servers.root / "helper", "--finish")
    servers.restart("helper", "recommender")
    assert not [*servers.root.glob("*/previous.key")]
    assert_refused()
    assert servers.operator.status().overlap is None
    # The running plan still names the erased key.
    assert servers.finish([updated(servers, user) for user in RATINGS.users]).phase == "finished"


def test_a_rotation_does_not_free_the_helper_of_its_records(servers, cli, monkeypatch):
    before = servers.copy("helper", "before")
    rotate(servers, cli)
    servers.stop("helper")
    shutil.copy(before / "state.db", servers.root / "helper")
    (servers.root / "helper" / "secret.key.anchor").unlink()
    with pytest.raises(Refusal, match="an older copy"):
        servers.start("helper")


def test_mistakes_change_nothing(servers, cli, tmp_path):
    helper, recommender = tmp_path / "helper", ("recommender", servers.folder, "--overlap", "9d")
    cli("init", "helper", tmp_path / "other", "--recommender", servers.folder / "public.toml")

    def refused(*arguments):
        files = [file for file in tmp_path.glob("*/*.*") if "state" not in file.name]
        before = [file.read_bytes() for file in files]
        told = cli("rotate", *arguments, status=2).err
        assert [file.read_bytes() for file in files] == before
        return told

    assert "rotate it first" in refused("helper", helper, "--finish")
    assert "no previous keys" in refused("overlap", servers.folder, "1d")
    assert "does not follow" in refused(*recommender, "--helper", tmp_path / "other/public.toml")
    rotate(servers, cli)
    assert "--finish" in refused("helper", helper)
    assert "still served" in refused(*recommender)


def test_a_rotation_that_was_cut_short_is_repeated(servers, cli, monkeypatch):
    _, *others = servers.devices()
    for role, *options in [("helper",), ("recommender", "--overlap", "9d")]:
        with monkeypatch.context() as patch:
            patch.setattr(rotation, "rewrite_document", Mock(side_effect=OSError("disk full")))
            cli("rotate", role, servers.root / role, *options, status=2)
    rotate(servers, cli)
    servers.begin()
    servers.play([updated(servers, "u0"), *others])
    assert [past.cohort for past in servers.training().history] == [4]


def test_under_encryption_only_the_recommenders_keys_rotate(tmp_path, monkeypatch, cli):
    servers = Servers.made(tmp_path, monkeypatch, sum="elgamal", sharing=Sharing())
    devices = servers.devices()
    assert "make a new helper" in cli("rotate", "helper", tmp_path / "helper", status=2).err
    cli("rotate", "recommender", servers.folder, "--overlap", "9d")
    servers.restart("recommender")
    servers.begin()
    servers.play([updated(servers, "u0"), *devices[1:]])
    assert [(past.cohort, past.discarded) for past in servers.training().history] == [(4, None)]
