import shutil
from contextlib import closing

import pytest

from hushrec.io.anchor import AnchoredStore, LostRecordsError
from hushrec.io.sqlite import FileStore


def use(folder, write=True):
    key = folder / "secret.key"
    with closing(FileStore(folder / "state.db")) as store:
        anchored = AnchoredStore(store, key.read_bytes(), key, remedy="start anew")
        if write:
            with anchored.transaction() as records:
                records.write("releases", {"a": b""})


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "role").mkdir()
    (tmp_path / "role" / "secret.key").write_bytes(bytes(tmp_path))
    return tmp_path / "role"


@pytest.mark.parametrize("written", [False, True])
def test_a_key_whose_records_were_deleted_does_not_start(folder, written):
    use(folder, written)
    use(folder, written)
    (folder / "state.db").unlink()
    for _ in range(2):
        with pytest.raises(LostRecordsError, match=r"missing.*start anew"):
            use(folder)


def test_an_older_database_is_refused_on_any_machine_until_the_newest_is_back(
    folder, tmp_path, monkeypatch
):
    use(folder)
    older = (folder / "state.db").read_bytes()
    use(folder)
    newest = (folder / "state.db").read_bytes()
    monkeypatch.setenv("HUSHREC_STATE", str(tmp_path / "another machine"))
    (folder / "state.db").write_bytes(older)
    with pytest.raises(LostRecordsError, match="an older copy"):
        use(folder)
    (folder / "state.db").write_bytes(newest)
    use(folder)


def test_an_older_copy_of_the_whole_folder_is_refused_on_the_same_machine(folder, tmp_path):
    unused = shutil.copytree(folder, tmp_path / "unused")
    use(folder)
    older = shutil.copytree(folder, tmp_path / "older")
    use(folder)
    for copy in unused, older:
        with pytest.raises(LostRecordsError):
            use(copy)


def test_a_copy_from_before_there_were_anchors_opens_only_until_a_newer_one_is_used(
    folder, tmp_path
):
    with closing(FileStore(folder / "state.db")) as store, store.transaction() as records:
        records.write("releases", {"old": b""})
    older = shutil.copytree(folder, tmp_path / "older")
    use(folder)
    with pytest.raises(LostRecordsError):
        use(older)
