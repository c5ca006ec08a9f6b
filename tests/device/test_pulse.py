"""What a real device says in live rounds, and what its requests show."""

import numpy as np
import pytest
from in_process import InstantTimer
from living import BUDGET, ITEMS, Living

from hushrec.device.traffic import RecordedLink
from hushrec.models.pulse.tally import Lists
from hushrec.protocol.device import person
from hushrec.protocol.device.person import BOOKS, books
from hushrec.protocol.device.reports import Task
from hushrec.protocol.ledger import DAY


def test_full_empty_and_spent_devices_make_the_same_requests_at_the_same_times(
    tmp_path, monkeypatch
):
    app = Living(tmp_path, monkeypatch, "proved", long=True)
    empty, spent, full, _ = app.devices
    empty.forget()
    with spent._store.transaction() as records:
        (own := books(records)).ledger.lifetime = np.array([BUDGET.lifetime_mu**2])
        BOOKS.put(records, own)
    timer, seen, tallies = InstantTimer(), {device: [] for device in app.devices}, Lists.tallies

    def costly(lists, before, fresh):
        timer.now += 0.001 * len(before.items)
        return tallies(lists, before, fresh)

    def watched(call):
        def request(link, path, *body):
            reply = call(link, path, *body)
            seen[device].append((timer.now, path, *map(len, body), len(reply)))
            return reply

        return request

    monkeypatch.setattr(Lists, "tallies", costly)
    for verb in "get", "post":
        monkeypatch.setattr(RecordedLink, verb, watched(getattr(RecordedLink, verb)))
    app.start()
    for item in ITEMS[-4:]:
        for device in app.devices:
            if device is not empty:
                device.rate(item, 5)
            device._timer, timer.now = timer, 0
            assert device.sync().reported
        app.servers.tick(DAY)
    assert seen[empty] == seen[full] == seen[spent]
    assert {path.split("/")[2] for _, path, *_ in seen[full]} >= {"trends", "models", "reports"}
    assert [each.budget().period_epsilon > 0 for each in (empty, spent, full)] == [0, 0, 1]


@pytest.fixture
def saying(tmp_path, monkeypatch):
    """A device, and a function that lives one day and gives the items that it said."""
    app, vectors, hidden, said = Living(tmp_path, monkeypatch), Task.vectors, person._hidden, []
    device, made = app.devices[0], {}

    def noted(task, profiles, allowances, before=None):
        result = vectors(task, profiles, allowances, before)
        keys = profiles.traits.keys[profiles.items]
        made[result] = {task.catalogue[at] for at in task.catalogue.traits.find(keys) if at >= 0}
        return result

    def kept(task, result, credential):
        said.append(made.get(result, set()))
        return hidden(task, result, credential)

    def day():
        device.sync()
        own = said[-1]
        for other in app.devices[1:3]:
            other.sync()
        app.servers.tick(DAY)
        return own

    monkeypatch.setattr(Task, "vectors", noted)
    monkeypatch.setattr(person, "_hidden", kept)
    app.start()
    return device, day, app.servers.clock


def test_each_fresh_event_is_said_once(saying):
    device, day, clock = saying
    device.rate("i40", 5)
    device.rate("i41", 4, time=clock() - 8 * DAY)
    device.dismiss("i42")
    assert day() == {"i40"}
    spent = device.budget().lifetime_epsilon
    assert (day(), device.budget().lifetime_epsilon) == (set(), spent)
    device.sync()
    device.rate("i43", 3)
    device.rate("i44", 3, time=clock() - 2 * DAY)
    day()
    assert day() == {"i43", "i44"}


def test_what_is_forgotten_is_never_said_and_frees_no_budget(saying):
    device, day, _ = saying
    device.rate("i40", 5)
    assert day() == {"i40"}
    spent = device.budget()
    device.rate("i41", 5)
    device.forget()
    assert device.budget() == spent
    with device._store.snapshot() as records:
        assert [debit.pulse for debit in books(records).ledger.debits] == [False]
    device.rate("i42", 5)
    assert day() == {"i42"}
