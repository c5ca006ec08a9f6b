"""`hushrec backup` and `restore`, while the servers run, on both databases."""

import shutil
import stat

import pytest
from in_process import Servers

from hushrec import Refusal
from hushrec.protocol.messages import RELEASE
from hushrec.service import backups
from hushrec.service.database import SqlStore


@pytest.fixture(params=["sqlite", "postgres"])
def servers(request, tmp_path, monkeypatch):
    options = {"sum": "masks"}
    if request.param == "postgres":
        new = request.getfixturevalue("new_database")
        options |= {"database": new(), "helper_database": new()}
    return Servers.made(tmp_path, monkeypatch, **options)


def test_a_backup_is_one_moment_and_a_running_recommender_goes_on_from_it(
    servers, cli, tmp_path, monkeypatch
):
    devices, file, in_parts = servers.devices(), tmp_path / "backup.zip", backups._in_parts
    servers.begin()
    servers.play(devices)
    servers.play(devices[:1])
    then = sorted(servers.stores["recommender"].rows())

    def while_reports_arrive(rows):
        for number, part in enumerate(in_parts(rows)):
            if not number:
                assert all(each.reported for each in servers.play(devices[1:3]))
            yield part

    monkeypatch.setattr(backups, "_PART_BYTES", 100)
    monkeypatch.setattr(backups, "_in_parts", while_reports_arrive)
    assert f"{len(then)} records" in cli("backup", servers.folder, file).out
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert "--replace" in cli("restore", servers.folder, file, status=2).err
    assert servers.training().cohorts == [3]
    cli("restore", servers.folder, file, "--replace")
    assert sorted(servers.stores["recommender"].rows()) == then
    assert [past.cohort for past in servers.finish(devices).history] == [4, 4, 4]


def test_a_restored_helper_abandons_its_plans_and_serves_the_next(servers, cli, tmp_path):
    devices, helper, file = servers.devices(), tmp_path / "helper", tmp_path / "backup.zip"
    servers.begin()
    cli("backup", helper, file)
    servers.play(devices)
    cli("restore", helper, file, "--replace")
    [release] = (body for path, body, _ in servers.exchanges if path == "/v2/releases")
    with pytest.raises(Refusal, match="erased"):
        servers.scheduler.recommender.helper.release(RELEASE.decode(release))
    servers.tick(60)
    assert "its key is gone" in cli("status", servers.folder).out
    servers.begin()
    servers.play(devices)
    servers.restart("helper")
    assert servers.finish(devices).phase == "finished"


def test_both_move_to_new_machines_and_databases(tmp_path, cli, monkeypatch, postgres, request):
    servers = Servers.made(tmp_path, monkeypatch, database=postgres)
    devices = servers.devices()
    cli("rotate", "recommender", servers.folder, "--overlap", "9d")
    servers.begin(exact=True)
    servers.finish(devices)
    for role in servers.roles:
        cli("backup", tmp_path / role, tmp_path / f"{role}.zip")
    servers.stop()
    urls = {role: request.getfixturevalue("new_database")() for role in servers.roles}
    for folder in "helper", "recommender", "machine":
        shutil.rmtree(tmp_path / folder)
    for role, url in urls.items():
        (file := tmp_path / "url").write_text(url)
        cli("restore", tmp_path / role, tmp_path / f"{role}.zip", "--database-file", file)
        config = tmp_path / role / "config.toml"
        config.write_text(config.read_text().replace(postgres, url).replace("state.db", url))
    servers.start(*servers.roles)
    assert [each.model_version for each in servers.play(devices)] == [1] * 4
    servers.begin(warm=True, exact=True)
    servers.finish(devices)
    assert [device.model_version for device in devices] == [2] * 4


def test_a_helper_whose_database_is_lost_needs_no_backup(tmp_path, monkeypatch, cli):
    servers = Servers.made(tmp_path, monkeypatch)
    servers.begin()
    servers.stop("helper")
    (tmp_path / "helper" / "state.db").unlink()
    assert "no database" in cli("backup", tmp_path / "helper", tmp_path / "b.zip", status=2).err
    assert "abandoned" in cli("restore", tmp_path / "helper").out
    servers.start("helper")
    servers.tick(60)
    assert servers.training().phase == "failed"


def test_mistakes_lose_nothing(tmp_path, monkeypatch, cli):
    servers, file = Servers.made(tmp_path, monkeypatch), tmp_path / "backup.zip"
    cli("backup", servers.folder, file)
    whole, before = file.read_bytes(), sorted(SqlStore(servers.folder / "state.db").rows())
    assert "never overwritten" in cli("backup", tmp_path / "helper", file, status=2).err
    assert "another server" in cli("restore", tmp_path / "helper", file, "--replace", status=2).err
    assert "hushrec backup" in cli("restore", servers.folder, status=2).err
    for damaged in b"", whole[:-30], whole[:60] + b"damage" + whole[66:]:
        file.write_bytes(damaged)
        for folder in servers.folder, tmp_path / "new":
            assert "is damaged" in cli("restore", folder, file, "--replace", status=2).err
    assert not (tmp_path / "new").exists()
    assert sorted(servers.stores["recommender"].rows()) == before
