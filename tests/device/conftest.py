import pytest
from in_process import Servers


@pytest.fixture
def servers(tmp_path, monkeypatch):
    return Servers.made(tmp_path, monkeypatch)
