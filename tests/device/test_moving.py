import msgspec
import numpy as np
import pytest
from deployed import POLICY, enrolled, eventually, running, start

from hushrec import Device, HushrecError
from hushrec.protocol.device.events import EventLog, LogEntry, logged
from hushrec.protocol.device.moving import move_in, move_out
from hushrec.protocol.device.person import BOOKS, books
from hushrec.protocol.ledger import Moment
from hushrec.protocol.store import MemoryStore


def spend(store, cost, day):
    own = books(store)
    own.ledger.charge(np.zeros(1, int), np.array([cost]), Moment(day, day))
    BOOKS.put(store, own)
    EventLog(None).add(store, LogEntry(0, "song", 1), day)


def out(store):
    return move_out(store, EventLog(None), None)


def take(store, exported):
    with store.transaction() as records:
        return move_in(records, EventLog(None), None, exported)


def spent(store):
    ledger = books(store).ledger
    return ledger.lifetime[0], sum(each.costs[0] for each in ledger.debits)


def test_spending_adds_up_once_however_a_person_moves():
    old, new = MemoryStore(), MemoryStore()
    spend(old, 1, 1)
    early = out(old)
    spend(old, 2, 2)
    spend(new, 4, 3)
    for exported in out(old), out(old), early:
        take(new, exported)
        assert spent(new) == (7, 7)
    spend(new, 8, 4)
    take(old, out(new))
    assert spent(old) == (15, 15)
    assert sorted(each.time for each in logged(old)) == [1, 2, 3, 4]


@pytest.mark.parametrize("used", [False, True])
def test_the_pulse_says_no_event_again(used):
    old, new = MemoryStore(), MemoryStore()
    for day in 1, 2, 3:
        spend(old, 1, day)
    (own := books(old)).marks.pulse = np.array([2])
    BOOKS.put(old, own)
    if used:
        spend(new, 1, 4)
    for _ in range(2):
        take(new, out(old))
        unsaid = {each.time for each in logged(new) if each.number > books(new).marks.pulse[0]}
        assert (unsaid, len(logged(new))) == ({3, 4} if used else {3}, 3 + used)


BY_HAND = {
    "scale": None,
    "events": [[7, "song", 2, 100, ["jazz"], False]],
    "marks": [7, 5, 2, 1, 9, b"plan"],
    "spent": {"phone": [3, 0, 0]},
    "debits": [[100, 100, 3, True]],
    "plans": [[bytes(32), 100, 100, 3, [0], True, 9]],
}


def test_an_export_is_plain_messagepack():
    store = MemoryStore()
    assert take(store, msgspec.msgpack.encode(["hushrec/export", 1, BY_HAND])) == 1
    again = msgspec.msgpack.decode(out(store))[2]
    assert again | {"spent": BY_HAND["spent"]} == BY_HAND


@pytest.mark.parametrize(
    ("version", "change"),
    [
        (2, {}),
        (1, {"scale": [1, 5]}),
        (1, {"spent": {"phone": [-1, 0, 0]}}),
        (1, {"debits": [[0, 0, float("nan"), False]]}),
        (1, {"events": [[1, "song", -1]]}),
    ],
)
def test_a_bad_export_changes_nothing(version, change):
    with (store := MemoryStore()).transaction():
        spend(store, 1, 1)
    with pytest.raises(HushrecError):
        take(store, msgspec.msgpack.encode(["hushrec/export", version, BY_HAND | change]))
    assert (spent(store), len(logged(store))) == ((1, 1), 1)


def test_the_new_device_takes_over_in_mid_training(tmp_path, cli):
    with running(tmp_path / "servers", POLICY) as local:
        old, *others = enrolled(local, tmp_path)
        start(local, quorum=3)
        old.dismiss("i1")
        assert old.sync().reported
        cli("device", "export", tmp_path / "u0", file := tmp_path / "move")
        cli("device", "export", tmp_path / "u0", file, status=2)
        token = local.operator.issue_tokens(["new"])["new"]
        new = Device.open(tmp_path / "new", local.file, token=token)
        cli("device", "import", tmp_path / "new", file)
        assert (new.events, new.budget()) == (old.events, old.budget())
        assert new.budget().lifetime_epsilon > 0
        assert not new.sync().reported
        assert all(device.sync().reported for device in others[:2])
        eventually(lambda: new.sync().reported)
        assert "exported" in str(old.sync().refusal)
        assert len(old.sent()) == 1
        assert old.recommend().items
