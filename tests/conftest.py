import os

import pytest
from hypothesis import HealthCheck, settings

# Test workers already fill the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command in this process, expect `status`, and return its (stdout, stderr)."""
    from hushrec.cli.main import main

    def run(*arguments, status=0):
        monkeypatch.setattr("sys.argv", ["hushrec", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return printed

    return run


@pytest.fixture(autouse=True, scope="session")
def machine_state(tmp_path_factory):
    """Plan keys and anchors stay out of the home folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HUSHREC_STATE", str(tmp_path_factory.mktemp("machine")))
        yield
