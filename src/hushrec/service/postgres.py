"""How to reach PostgreSQL: beyond loopback, only over TLS with a verified certificate."""

import os
from itertools import zip_longest
from typing import Any

import sqlalchemy as sa

from hushrec.errors import InputError
from hushrec.io.link import is_loopback


def connection_settings(database: str) -> dict[str, Any]:
    """libpq's settings for a URL. They take precedence over its environment and service file."""
    settings = _parsed(database)
    if _stays_on_this_machine(settings):
        return settings
    if settings.setdefault("sslmode", "verify-full") != "verify-full":
        raise InputError(
            "the database is beyond loopback, so it needs verified TLS: remove sslmode from its "
            "URL, and name the certificate authority with sslrootcert=FILE"
        )
    # libpq would otherwise prefer Kerberos's encryption, and check no certificate.
    return settings | {"gssencmode": "disable"}


def _parsed(database: str) -> dict[str, Any]:
    import psycopg.conninfo

    try:
        url = sa.make_url(database)
        if url.get_backend_name() in ("postgresql", "postgres"):
            dialect = url.set(drivername="postgresql+psycopg").get_dialect()()
            # Through libpq's own parser, which turns old names such as requiressl into sslmode.
            text = psycopg.conninfo.make_conninfo(**dialect.create_connect_args(url)[1])
            return psycopg.conninfo.conninfo_to_dict(text)
    except (sa.exc.ArgumentError, psycopg.Error, ValueError):
        pass  # Their messages may quote the password.
    raise InputError(
        "the database is a file's path, or a URL like postgresql://user@host/name "
        "with none but libpq's parameters"
    )


def _stays_on_this_machine(settings: dict[str, Any]) -> bool:
    def given(name: str) -> str:
        return str(settings.get(name) or os.environ.get(f"PG{name.upper()}", ""))

    if given("service"):
        return False  # Its file may name any address.
    # An address takes precedence over its host's name. With neither, libpq uses a Unix socket.
    pairs = zip_longest(given("hostaddr").split(","), given("host").split(","), fillvalue="")
    places = (address or host for address, host in pairs)
    return all(not place or place[0] in "/@" or is_loopback(place) for place in places)
