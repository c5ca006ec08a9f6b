import os
import shutil
import subprocess
import tempfile
from glob import glob
from itertools import count

import pytest
import sqlalchemy as sa

from hushrec.service.local import free_address


@pytest.fixture(scope="session")
def postgres_server():
    """A throwaway server on loopback. CI must have one; elsewhere its tests are skipped."""
    initdb = shutil.which("initdb") or max(glob("/usr/lib/postgresql/*/bin/initdb"), default=None)  # noqa: PTH207
    if not initdb:
        assert not os.environ.get("CI"), "PostgreSQL is not installed"
        pytest.skip("PostgreSQL is not installed")
    # PostgreSQL refuses to run as root.
    user = "postgres" if os.geteuid() == 0 else None
    port = free_address().url.rpartition(":")[2]
    with tempfile.TemporaryDirectory() as home:
        if user:
            shutil.chown(home, user)

        def run(*command):
            subprocess.run(
                [*command, "-D", home], user=user, cwd=home, check=True, stdout=subprocess.DEVNULL
            )

        control, options = initdb.replace("initdb", "pg_ctl"), f"-h 127.0.0.1 -p {port} -k ''"
        run(initdb, "--no-sync", "-A", "trust", "-U", "hushrec", "-E", "UTF8")
        run(control, "start", "-w", "-o", options, "-l", f"{home}/log")
        yield f"postgresql://hushrec@127.0.0.1:{port}", count()
        run(control, "stop", "-m", "immediate")


@pytest.fixture(scope="session")
def new_database(postgres_server):
    server, numbers = postgres_server
    admin = server.replace("postgresql", "postgresql+psycopg")

    def create():
        name = f"test{next(numbers)}"
        engine = sa.create_engine(f"{admin}/postgres", isolation_level="AUTOCOMMIT")
        with engine.connect() as connection:
            connection.exec_driver_sql(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    return create


@pytest.fixture
def postgres(new_database):
    """The URL of an empty database."""
    return new_database()
