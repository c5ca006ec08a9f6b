import pytest

from hushrec import Device, Refusal
from hushrec.protocol.refusals import Cause


def test_a_function_gives_the_first_token_and_replaces_a_refused_one(servers, tmp_path):
    issued = []

    def fetch():
        issued.append(servers.operator.issue_tokens(["ana"])["ana"])
        return f"{issued[-1]}\n"

    device = Device.open(tmp_path / "ana", servers.file, token=fetch)
    device.rate("i1", 5)
    assert not issued, "only a sync uses the network"
    device.sync()
    device.sync()
    assert len(issued) == 1
    servers.operator.revoke_tokens(["ana"])
    servers.begin()
    assert device.sync().reported
    assert (len(issued), servers.training().cohorts) == (2, [1])
    assert Device.open(tmp_path / "ana").sync().refusal is None


def test_a_function_is_asked_once_in_a_sync_and_its_failure_loses_nothing(servers, tmp_path):
    answers = iter(["stale", "stale-too"])
    device = Device.open(tmp_path / "ana", servers.file, token=lambda: next(answers))
    for _ in range(2):
        with pytest.raises(Refusal) as refused:
            device.sync()
        assert refused.value.cause is Cause.UNAUTHORISED

    def offline():
        raise ConnectionError

    with pytest.raises(ConnectionError):
        Device.open(tmp_path / "ana", token=offline).sync()
    token = servers.operator.issue_tokens(["ana"])["ana"]
    assert Device.open(tmp_path / "ana", token=lambda: token).sync().refusal is None
