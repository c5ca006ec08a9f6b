"""What a later copy of both servers' disks holds of a training that has ended."""

import logging
from pathlib import Path

import pytest
from in_process import Servers

from hushrec.io.link import Link
from hushrec.protocol.ledger import DAY
from hushrec.protocol.messages import RELEASE, REPORT
from hushrec.protocol.plan_keys import PlanSecret, storage_key, verification_key
from hushrec.protocol.recommender.opening import OPENING
from hushrec.protocol.recommender.records import Locked
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.sums.base import Sharing
from hushrec.service.folders import RecommenderFolder


def contents(*folders):
    files = (file for folder in folders for file in folder.rglob("*") if file.is_file())
    return b"".join(file.read_bytes().rstrip(b"\0") for file in files)


def found(secrets, copy):
    """By either end, since a database may split a value between pages.

    A few small numbers stand in any database by chance, so an end needs some variety to count.
    """

    def ends(secret):
        size = 32 if len(secret) >= 64 else 16
        return [end for end in (bytes(secret[:size]), bytes(secret[-size:])) if len(set(end)) > 5]

    return [each for each in secrets if any(end in copy for end in ends(each))]


def plan_secrets(servers, track="training"):
    plan = servers.scheduler.recommender.training(track).plan
    [file] = servers.machine.glob(f"*/secret-{plan.key.hex()}")
    own = PlanSecret(secret := file.read_bytes()[-32:])
    derived = storage_key(own.shared), verification_key(own.shared)
    return [secret, own.unsealing_key, own.vouching_key, own.answers_key, own.shared, *derived]


def postgres_folders(servers):
    with servers.stores["helper"]._engine.connect() as connection:
        connection.exec_driver_sql("CHECKPOINT")
        home = Path(connection.exec_driver_sql("SHOW data_directory").scalar())
        query = "SELECT oid FROM pg_database WHERE datname LIKE 'test%%' ORDER BY oid DESC LIMIT 2"
        own = connection.exec_driver_sql(query).scalars()
        return [home / "pg_wal", *(home / "base" / str(oid) for oid in own)]


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
@pytest.mark.parametrize("name", ["proved", "masks", "paillier"])
def test_nothing_is_left_that_opens(name, database, tmp_path, monkeypatch, request, caplog):
    caplog.set_level(logging.INFO, "hushrec")
    options = {"sum": name, "sharing": Sharing(2048)}
    if database == "postgres":
        new = request.getfixturevalue("new_database")
        options |= {"database": new(), "helper_database": new()}
    servers, hidden, write = Servers.made(tmp_path, monkeypatch, **options), [], Locked.write

    def noted(shelf, records, group, value):
        if shelf.name.startswith("openings"):
            closed = OPENING.decode(value).closed
            hidden.extend(filter(None, [closed.noise.tobytes()[:64], closed.kept]))
        hidden.append(bytes(value)[-64:])
        write(shelf, records, group, value)

    def disks():
        folders = postgres_folders(servers) if database == "postgres" else []
        return contents(tmp_path / "helper", servers.folder, *folders) + caplog.text.encode()

    monkeypatch.setattr(Locked, "write", noted)
    devices = servers.devices()
    servers.begin({"rank": 1, "rounds": 2})
    keys = plan_secrets(servers)
    assert found(keys, contents(servers.machine)) == keys[:1]
    for _ in range(2):
        servers.play(devices)
    keys += plan_secrets(servers, "pulse")
    assert servers.finish(devices).phase == "finished"

    def sent(route, part):
        return [each[part] for each in servers.exchanges if each[0] == f"/v2/{route}"]

    reports, copy = [*map(REPORT.decode, sent("reports", 1))], disks() + contents(servers.machine)
    assert len(reports) == 4 * 3, "two rounds and the tally"
    assert not found(keys, copy)
    assert not found([report.vector[-64:] for report in reports], copy)
    # Totals, the recommender's noise and its blinding are stored only under the erased key.
    assert not found(hidden, copy)
    assert found(hidden, b"".join(hidden)), "the search can find them"
    assert not found([answer[-64:] for answer in sent("releases", 2)], copy)
    seals = [report.ticket.seal or report.ticket.nonce for report in reports]
    if database == "sqlite":
        assert not found(seals, copy)
    else:
        assert found(seals, copy), "the log keeps them, and this test reads the log"

    # With every long-lived key, not even the helper itself opens a round again.
    servers.restart("helper")
    own = RecommenderFolder.read(servers.folder)
    for release in sent("releases", 1):
        assert RELEASE.decode(release).cohort == 4
        with pytest.raises(Refusal, match="erased"):
            Link(own.helper.helper, own.secrets.helper_token).post("/v2/releases", release)


@pytest.fixture
def servers(tmp_path, monkeypatch):
    return Servers.made(tmp_path, monkeypatch, sum="masks")


def test_the_plans_key_outlives_restarts_in_mid_round(servers):
    devices = servers.devices()
    servers.begin()
    for role in "helper", "recommender":
        servers.play(devices[:2])
        servers.restart(role)
        servers.play(devices)
    ended = servers.finish(devices)
    assert [(past.cohort, past.discarded) for past in ended.history] == [(4, None)] * 3


@pytest.mark.parametrize("helper", ["up", "down"])
def test_a_cancelled_plans_key_is_erased(servers, helper):
    servers.begin()
    keys = plan_secrets(servers)
    if helper == "down":
        servers.stop("helper")
    servers.operator.cancel()
    if helper == "down":
        servers.restart("recommender")
        servers.tick()
        assert found(keys, contents(servers.machine))
        servers.start("helper")
        servers.tick()
    assert not found(keys, contents(servers.root))


def test_the_key_of_a_plan_that_a_restore_forgot_is_erased(servers):
    backup = servers.copy("recommender", "backup")
    servers.begin()
    keys, plan = plan_secrets(servers), servers.training().plan
    for _ in range(3):
        servers.tick(DAY)
    servers.put_back("recommender", backup)
    servers.start("recommender")
    servers.tick()
    assert found(keys, contents(servers.machine)), "another process may be about to use it"
    servers.tick(60)
    assert not found(keys, contents(servers.root))
    with pytest.raises(Refusal) as refused:
        servers.scheduler.recommender.keys.show_key(plan.key)
    assert refused.value.cause is Cause.NOT_FOUND
