import ctypes
import fcntl
import os
import stat
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import polars as pl
import pytest

from hushrec.data import files, windows
from hushrec.data.writing import write_table
from hushrec.errors import InputError


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture(autouse=True)
def generous_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def test_new_files_and_folders_are_their_owners_alone(tmp_path):
    files.ensure_folder(folder := tmp_path / "new")
    write_table(folder / "lists.csv", pl.DataFrame({"user": ["ana"]}))
    files.create_file(folder / "key", b"k")
    files.ensure_file(folder / "store")
    files.ensure_file(folder / "key")
    assert mode(folder) == 0o700
    assert [mode(file) for file in folder.iterdir()] == [0o600] * 3
    assert (folder / "key").read_bytes() == b"k"


@pytest.mark.parametrize(("before", "after"), [(0o600, 0o600), (0o400, 0o400), (0o644, 0o600)])
def test_rewriting_never_widens_a_mode(tmp_path, before, after):
    (file := tmp_path / "model").touch(before)
    files.replace_file(file, b"new")
    assert (mode(file), file.read_bytes()) == (after, b"new")


def test_erasing_overwrites_the_bytes_that_a_link_leads_to(tmp_path):
    size = 2**20 + 5
    (file := tmp_path / "key").write_bytes(b"s" * size)
    file.chmod(0o400)
    (link := tmp_path / "link").symlink_to(file)
    with file.open("rb") as held:
        files.erase_file(link)
        assert held.read() == bytes(size)
    files.erase_file(link)
    assert not list(tmp_path.iterdir())


def test_on_macos_the_file_and_then_its_folder_are_fully_synced(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(
        fcntl, "fcntl", lambda fd, call: synced.append((call, stat.S_ISDIR(os.fstat(fd).st_mode)))
    )
    files.create_file(tmp_path / "a", b"1")
    files.replace_file(tmp_path / "a", b"2")
    files.erase_file(tmp_path / "a")
    assert synced == [(51, False), (51, True)] * 3


@pytest.fixture
def mock_windows(monkeypatch):
    """Stands in for the system's libraries. Gives the list that each path received."""
    descriptors, lists = [None], {}

    def convert(rules, _revision, out, _size):
        out._obj.value = len(descriptors)
        descriptors.append(rules)
        return 1

    def create(name, _access, _share, security, *_):
        if Path(name).exists():
            return ctypes.c_void_p(-1).value
        Path(name).touch()
        lists[Path(name)] = descriptors[security._obj.descriptor]
        return 7

    def restrict(name, _what, descriptor):
        lists[Path(name)] = descriptors[descriptor.value]
        return 1

    library = Mock(
        ConvertStringSecurityDescriptorToSecurityDescriptorW=convert,
        CreateFileW=create,
        SetFileSecurityW=restrict,
    )
    system = Mock(WinDLL=Mock(return_value=library), WinError=FileExistsError)
    monkeypatch.setattr(windows, "_system", system)
    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="win32"))
    return lists


def test_on_windows_secrets_get_an_owner_only_list(tmp_path, mock_windows):
    files.ensure_folder(folder := tmp_path / "new")
    files.create_file(folder / "key", b"k")
    files.create_file(folder / "public", b"p", secret=False)
    files.ensure_file(folder / "store")
    with pytest.raises(InputError, match="never overwritten"):
        files.create_file(folder / "key", b"other")
    assert (folder / "key").read_bytes() == b"k"
    assert mock_windows == {
        folder: "D:P(A;OICI;FA;;;OW)",
        folder / "key": "D:P(A;;FA;;;OW)",
        folder / "store": "D:P(A;;FA;;;OW)",
    }
