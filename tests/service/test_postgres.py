"""These tests only read settings; none connects."""

import os

import pytest

from hushrec.errors import InputError
from hushrec.service.postgres import connection_settings


@pytest.fixture
def settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)

    def read(place):
        rest, *variables = place.split()
        for variable in variables:
            monkeypatch.setenv(*variable.split("="))
        return connection_settings(f"postgresql://me:hunter2@{rest}")

    return read


@pytest.mark.parametrize(
    "place",
    [
        "db.invalid/x",
        "db.invalid/x?sslmode=verify-full",
        "db.invalid/x PGSSLMODE=disable",
        "localhost/x?host=db.invalid",
        "localhost/x?hostaddr=192.0.2.1",
        "localhost/x PGHOSTADDR=192.0.2.1",
        "/x PGHOST=db.invalid",
        "/x?host=localhost,db.invalid",
        "/x?host=localhost:5432&host=db.invalid:5433",
        "/x?host=/run/postgresql,db.invalid&hostaddr=127.0.0.1,",
        "localhost/x?service=other",
        "/x PGSERVICE=other",
    ],
)
def test_beyond_loopback_the_certificate_is_verified(settings, place):
    assert settings(place).items() >= {"sslmode": "verify-full", "gssencmode": "disable"}.items()


@pytest.mark.parametrize(
    "place",
    [
        "localhost/x",
        "[::1]:5433/x",
        "127.0.0.1/x PGHOST=db.invalid",
        "db.invalid/x?hostaddr=127.0.0.1",
        "/x",
        "/x?host=/run/postgresql",
        "/x PGHOST=/run/postgresql",
    ],
)
def test_this_machine_needs_no_tls(settings, place):
    assert "sslmode" not in settings(place)


@pytest.mark.parametrize(
    "weaker",
    [f"sslmode={mode}" for mode in ("disable", "allow", "prefer", "require", "verify-ca")]
    + ["requiressl=0", "sslmode=verify-full&sslmode=disable", "unknown=1"],
)
def test_weaker_modes_are_refused_without_showing_the_password(settings, weaker):
    with pytest.raises(InputError) as refused:
        settings(f"db.invalid/x?{weaker}")
    assert "hunter2" not in str(refused.value)
