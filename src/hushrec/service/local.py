"""A whole deployment as real processes on loopback, for trials and tests."""

import os
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from hushrec.errors import HushrecError, InputError
from hushrec.io.documents import read_document
from hushrec.io.link import Link
from hushrec.io.machine import STATE_VARIABLE
from hushrec.protocol.deployment import Address, Policy
from hushrec.protocol.refusals import Refusal
from hushrec.protocol.sums.base import Sharing
from hushrec.protocol.sums.registry import sum_named
from hushrec.service import folders, setup
from hushrec.service.recommender.operator import Operator

_START_SECONDS = 120
_recent_ports = deque[int](maxlen=16)


def require_server_extra() -> None:
    if not all(map(find_spec, ("fastapi", "uvicorn", "sqlalchemy", "alembic"))):
        raise InputError("servers need the extra `server`; install hushrec[server]")


def free_address() -> Address:
    """Never a recent one again: the system offers a port until its server has started."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            if (port := probe.getsockname()[1]) not in _recent_ports:
                _recent_ports.append(port)
                return Address(url=f"http://127.0.0.1:{port}")


class LocalDeployment:
    """Makes every role's folder under `root`. As a context, it runs their servers."""

    def __init__(
        self,
        root: Path,
        policy: Policy,
        devices: int,
        *,
        sum: str = "proved",
        sharing: Sharing | None = None,
        database: str = "state.db",
        tick: Callable[[], None] = lambda: None,
    ) -> None:
        require_server_extra()
        self.root, self.folder = root, root / "recommender"
        self.file = self.folder / folders.DEPLOYMENT
        self.addresses = {"recommender": free_address()}
        self.commands = {"recommender": ["recommender", str(self.folder)]}
        self.environment = {STATE_VARIABLE: str(root / "machine")}
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        setup.init_recommender(self.folder, self.addresses["recommender"], database)
        public, keys = self.folder / folders.PUBLIC, root / "helper"
        sharing, least = sharing or Sharing(), policy.min_cohort
        if sum_named(sum).shared:
            for share in setup.init_dealer(
                keys, public, sum=sum, sharing=sharing, min_cohort=least, tick=tick
            ):
                self.commands[share.stem] = ["keyholder", str(share), "--every", "0.2"]
        else:
            self.addresses["helper"] = address = free_address()
            self.commands["helper"] = ["helper", str(keys)]
            setup.init_helper(keys, address, public, sum=sum, sharing=sharing, min_cohort=least)
        pinned = read_document(keys / folders.PUBLIC, folders.HelperPublic)
        setup.init_deployment(self.folder, pinned, devices, policy)
        self.operator = Operator(self.folder)

    def __enter__(self) -> Self:
        try:
            self.start(*self.commands)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.operator.close()
        self.stop(*self.processes)

    def start(self, *roles: str) -> None:
        # The settings of a real server on this machine, such as its database, are not a trial's.
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name == STATE_VARIABLE or not name.startswith("HUSHREC_")
        }
        for role in roles:
            with self.log(role).open("ab") as log:
                command = [sys.executable, "-m", "hushrec", "serve", *self.commands[role]]
                self.processes[role] = subprocess.Popen(
                    command, stdout=log, stderr=log, env=inherited | self.environment
                )
        for role in self.addresses.keys() & roles:
            self._await_health(role)

    def stop(self, *roles: str) -> None:
        stopping = [self.processes.pop(role) for role in roles]
        for process in stopping:
            process.terminate()
        for process in stopping:
            try:
                process.wait(60)
            except subprocess.TimeoutExpired:
                process.kill()

    def check(self) -> None:
        """Raise if a server has died."""
        for role, process in self.processes.items():
            if process.poll() is not None:
                last = self.log(role).read_text(errors="replace").strip().rpartition("\n")[2]
                raise HushrecError(f"the {role} stopped: {last}")

    def log(self, role: str) -> Path:
        return self.root / f"{role}.log"

    def _await_health(self, role: str) -> None:
        deadline = time.monotonic() + _START_SECONDS
        with closing(Link(self.addresses[role], attempts=1)) as link:
            while True:
                try:
                    link.get("/health")
                    return
                except Refusal:
                    self.check()
                    if time.monotonic() > deadline:
                        raise
                time.sleep(0.05)
