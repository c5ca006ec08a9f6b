import json
import shutil

import pytest
from support import FIXTURES


@pytest.fixture(params=sorted((FIXTURES / "stored").glob("*.zip")), ids=lambda path: path.stem)
def expected(request, tmp_path, monkeypatch):
    # A machine that has used a sample's keys would refuse the next copy as an older one.
    monkeypatch.setenv("HUSHREC_STATE", str(tmp_path / "machine"))
    shutil.unpack_archive(request.param, tmp_path)
    return json.loads((tmp_path / "expected.json").read_text())
