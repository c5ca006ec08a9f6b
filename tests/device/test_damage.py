"""Phones damage what they store."""

import shutil
import sqlite3
from contextlib import closing, suppress

import pytest

from hushrec import Device, HushrecError, Refusal

IRREPLACEABLE = {"settings", "ledger", "events", "event-log"}


def damage(folder, shelf):
    with closing(sqlite3.connect(folder / "device.db")) as connection, connection:
        change = "UPDATE records SET value = substr(value, 2) WHERE shelf = ?"
        assert connection.execute(change, [shelf]).rowcount


@pytest.fixture
def used(servers, tmp_path):
    """u0 has a model and a quota, and has reported in the first round of a second training."""
    devices = servers.devices()
    servers.operator.set_quota(50)
    servers.begin(exact=True)
    servers.finish(devices)
    servers.begin()
    devices[0].sync()
    devices[0].recommend()
    return devices


def test_whatever_can_be_fetched_or_made_again_blocks_nothing(servers, used, tmp_path):
    original, listed = tmp_path / "devices" / "u0", used[0].recommend()
    with closing(sqlite3.connect(original / "device.db")) as connection:
        shelves = {name for (name,) in connection.execute("SELECT shelf FROM records")}
    assert {"sealed-model", "notice", "shelf", "kept-reports", "credentials"} <= shelves
    for shelf in sorted(shelves - IRREPLACEABLE):
        damage(folder := shutil.copytree(original, tmp_path / shelf), shelf)
        with Device.open(folder) as device:
            try:
                device.recommend()
            except HushrecError as error:
                assert "sync" in str(error), shelf
            assert device.sync().refusal is None
            assert (device.recommend(), device.model_version) == (listed, 1), shelf
            assert device.budget() == used[0].budget()
            assert len(device.catalogue) and device.traffic().requests

    for shelf in shelves - IRREPLACEABLE:
        damage(original, shelf)
    ended = servers.finish([Device.open(original), *used[1:]])
    assert [(past.cohort, past.discarded) for past in ended.history] == [(4, None)] * 3


def test_a_damaged_report_that_never_left_costs_one_round_and_is_not_paid_twice(servers, tmp_path):
    device, *others = devices = servers.devices()
    servers.begin(quorum=3)
    servers.stop("helper")
    with suppress(Refusal):
        device.sync(attempts=1)
    servers.start("helper")
    spent = device.budget()
    damage(tmp_path / "devices" / "u0", "kept-reports")
    assert (device.sync().refusal, device.budget()) == (None, spent)
    servers.play(others)
    assert [past.cohort for past in servers.finish(devices).history] == [3, 4, 4]


def test_a_damaged_ledger_ends_the_reports_and_not_the_lists(servers, used, tmp_path):
    device, *others = used
    damage(folder := tmp_path / "devices" / "u0", "ledger")
    servers.begin(quorum=3)
    servers.finish(others)
    servers.begin()
    for attempt in device.sync, device.forget, device.budget, device.sync:
        with pytest.raises(HushrecError, match="damaged in its record of ledger"):
            attempt()
    with pytest.raises(HushrecError, match="ledger"):
        Device.open(folder, servers.file).sync()
    assert servers.training().cohorts == [0]
    assert (device.model_version, device.recommend().fallback) == (2, False)
