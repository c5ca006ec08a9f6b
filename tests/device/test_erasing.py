import pytest

from hushrec import Device, HushrecError


def contents(folder):
    return b"".join(file.read_bytes() for file in folder.iterdir())


@pytest.mark.parametrize("how", ["method", "command", "command, when damaged"])
def test_erasing_leaves_nothing(servers, cli, tmp_path, how):
    device, folder = servers.devices()[0], tmp_path / "devices" / "u0"
    servers.begin()
    device.sync()
    # A second name for the same blocks shows whether they were overwritten.
    (blocks := tmp_path / "blocks").hardlink_to(folder / "device.db")
    assert b"hr1_" in blocks.read_bytes()
    if how == "method":
        device.erase()
    else:
        device.close()
        if "damaged" in how:
            blocks.write_bytes(b"broken" + blocks.read_bytes())
            (folder / "device.db-journal").write_bytes(b"old pages")
        cli("device", "erase", folder)
    assert not [*folder.iterdir()]
    assert not any(blocks.read_bytes())
    with pytest.raises(HushrecError, match="holds no device"):
        Device.open(folder)
    assert "holds no device" in cli("device", "erase", folder, status=2).err


def test_a_forgotten_item_leaves_no_trace_in_the_file(servers, tmp_path):
    devices, folder = servers.devices(), tmp_path / "devices" / "u0"
    servers.operator.set_quota(5)
    servers.begin(exact=True)
    servers.finish(devices)
    device, when = devices[0], 1_234_567_890.125
    device.rate("private-item", 5, time=when, tags=["private-tag"])
    device.import_ratings({f"other {number}": 3 for number in range(300)})
    device.dismiss("private-item")
    assert device.rank(["private-item", "new"]).items
    device.explain("private-item")
    servers.begin()
    device.sync()
    [*_, (_, report, _)] = (each for each in servers.exchanges if each[0] == "/v2/reports")
    traces = [b"private-item", b"private-tag", report[-32:], device.sent()[-1].beginning]
    before = device.budget()
    assert all(each in contents(folder) for each in traces)
    assert device.forget("private-item") == 1
    assert not any(each in contents(folder) for each in traces)
    assert device.budget() == before
