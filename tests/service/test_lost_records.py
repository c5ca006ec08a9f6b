"""A key whose records are gone, or older than its last answer, does not answer again."""

import shutil

import pytest
from in_process import Servers

from hushrec import Device
from hushrec.device.keyholder import KeyHolder
from hushrec.protocol.sums.base import Sharing

LOSSES = ["deleted", "older", "older folder", "older, on another machine"]
HOLDERS = {"sum": "threshold-elgamal", "sharing": Sharing(holders=2, needed=1)}


def lose(loss, database, backup, monkeypatch):
    if loss == "older folder":
        shutil.rmtree(database.parent)
        shutil.copytree(backup, database.parent)
    elif loss == "deleted":
        database.unlink()
    else:
        shutil.copy(backup / database.name, database)
    if "machine" in loss:
        monkeypatch.setenv("HUSHREC_STATE", str(backup / "machine"))


@pytest.fixture(autouse=True)
def quiet_start(monkeypatch):
    monkeypatch.setattr("hushrec.cli.deploying.start_serving", lambda: None)


@pytest.mark.parametrize("loss", LOSSES)
def test_the_helper_does_not_start(tmp_path, monkeypatch, cli, loss):
    servers = Servers.made(tmp_path, monkeypatch)
    servers.begin()
    backup = servers.copy("helper", "backup")
    servers.play(servers.devices())
    servers.stop("helper")
    lose(loss, tmp_path / "helper" / "state.db", backup, monkeypatch)
    monkeypatch.setattr("hushrec.service.listening.Listening.serve", lambda *_: None)
    told = cli("serve", "helper", tmp_path / "helper", status=2).err
    assert ("missing" if loss == "deleted" else "an older copy") in told
    assert "hushrec restore" in told


def test_a_running_helper_whose_database_is_put_back_keeps_the_round_waiting(tmp_path, monkeypatch):
    servers = Servers.made(tmp_path, monkeypatch)
    devices = servers.devices()
    servers.begin()
    backup = servers.copy("helper", "backup")
    servers.play(devices)
    servers.stores["helper"].close()
    lose("older", tmp_path / "helper" / "state.db", backup, monkeypatch)
    servers.play(devices)
    assert servers.training().closing
    assert "an older copy" in servers.operator.status().waiting


@pytest.mark.parametrize("loss", LOSSES)
def test_a_key_holder_does_not_start(tmp_path, monkeypatch, cli, loss):
    servers, share = Servers.made(tmp_path, monkeypatch, **HOLDERS), "group-0-holder-1.key"
    answer, share = KeyHolder.answer, tmp_path / "helper" / share

    def once(holder, attempts):
        answer(holder, attempts)
        raise SystemExit(0)

    monkeypatch.setattr(KeyHolder, "answer", once)
    cli("serve", "keyholder", share)
    backup = shutil.copytree(share.parent, tmp_path / "backup")
    servers.begin(exact=True)
    servers.play(servers.devices())
    cli("serve", "keyholder", share)
    assert not servers.scheduler.recommender.questions()
    lose(loss, share.with_suffix(".db"), backup, monkeypatch)
    assert "deal new keys" in cli("serve", "keyholder", share, status=2).err


@pytest.mark.parametrize("loss", ["deleted", "older"])
def test_a_device_with_a_share_goes_on_reporting_and_does_not_answer(
    tmp_path, monkeypatch, cli, loss
):
    servers, folder = Servers.made(tmp_path, monkeypatch, **HOLDERS), tmp_path / "phone"
    token = servers.operator.issue_tokens(["phone"])["phone"]
    enrol = "device", "enrol", folder, servers.file, "--token", token
    share = "--share", tmp_path / "helper" / "group-0-holder-1.key"
    cli(*enrol, *share)
    cli("device", "sync", folder)
    backup, devices = shutil.copytree(folder, tmp_path / "backup"), servers.devices()
    servers.begin()
    servers.play(devices)
    cli("device", "sync", folder)
    servers.tick()
    assert servers.training().turn.number == 1
    lose(loss, folder / "device.db", backup, monkeypatch)
    cli(*enrol, *share)
    assert "deal new keys" in cli("device", "sync", folder, status=2).err
    assert servers.training().cohorts == [1]
    servers.play(devices)
    assert "deal new keys" in str(Device.open(folder).sync().refusal)
    assert servers.scheduler.recommender.questions()
