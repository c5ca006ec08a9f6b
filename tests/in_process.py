"""A deployment's real folders, apps and databases, in this process and on clocks that tests set.

Requests reach the apps without a socket, and the recommender works only when it is ticked.
"""

import asyncio
import shutil
import time
from unittest.mock import patch

import httpx
from deployed import POLICY, RATINGS, SHORT, enrolled, is_training, start

from hushrec.io.machine import STATE_VARIABLE
from hushrec.service.connections import Connection
from hushrec.service.database import SqlStore
from hushrec.service.folders import HelperFolder, RecommenderFolder, read_deployment
from hushrec.service.helper.app import helper_app
from hushrec.service.local import LocalDeployment
from hushrec.service.recommender import app
from hushrec.service.recommender.operator import Operator
from hushrec.service.recommender.scheduler import Scheduler


class Clock:
    def __init__(self, now=None):
        self.now = time.time() if now is None else now

    def __call__(self):
        return self.now


class InstantTimer:
    """Time passes only by waiting, and by what a test adds to `now`."""

    now = 0.0

    def seconds(self):
        return self.now

    def wait_until(self, moment):
        self.now = max(self.now, moment)

    def by(self, moment, work):
        try:
            result = work()
        except Exception:
            result = None
        late, self.now = self.now > moment, moment
        return None if late else result


class Servers:
    """The folders under `root`. `exchanges` has each request's path, body and reply."""

    def __init__(self, root, monkeypatch):
        self.root, self.folder = root, root / "recommender"
        self.file, self.machine = self.folder / "deployment.toml", root / "machine"
        self.clock, self.exchanges, self.stores, self._apps = Clock(), [], {}, {}
        monkeypatch.setenv(STATE_VARIABLE, str(self.machine))
        monkeypatch.setattr(httpx.HTTPTransport, "handle_request", self._answer)
        monkeypatch.setattr("hushrec.device.device.RealTimer", InstantTimer)
        self.operator = Operator(self.folder)

    @classmethod
    def made(cls, root, monkeypatch, policy=POLICY, helper_database=None, **options):
        LocalDeployment(root, policy, len(RATINGS.users), **options).operator.close()
        if helper_database:
            config = root / "helper" / "config.toml"
            config.write_text(config.read_text().replace("state.db", helper_database))
        servers = cls(root, monkeypatch)
        servers.start(*servers.roles)
        servers.operator.add_items(RATINGS.catalogue)
        return servers

    @property
    def roles(self):
        return [
            role for role in ("helper", "recommender") if (self.root / role / "secret.key").exists()
        ]

    def start(self, *roles):
        for role in roles:
            folder = self.root / role
            own = (HelperFolder if role == "helper" else RecommenderFolder).read(folder)
            self.stores[role] = store = SqlStore(own.config.database_in(folder))
            if role == "helper":
                self._apps[role] = helper_app(own, store)
            else:
                self.scheduler = Scheduler(own, store, self.clock)
                with patch.object(app, "Scheduler", return_value=self.scheduler):
                    self._apps[role] = app.recommender_app(own, store)
        self._url = read_deployment(self.folder).recommender.url

    def stop(self, *roles):
        for role in roles or list(self.stores):
            self._apps.pop(role, None)
            self.stores.pop(role).close()

    def restart(self, *roles):
        self.stop(*roles)
        self.start(*roles)

    def tick(self, seconds=0):
        self.clock.now += seconds
        self.scheduler.tick()

    def training(self):
        return self.scheduler.recommender.training()

    def devices(self, clock=None):
        return enrolled(self, self.root / "devices", clock=clock or self.clock)

    def begin(self, settings=SHORT, **options):
        start(self, settings=settings, **options)

    def play(self, devices):
        """One round."""
        synced = [device.sync(attempts=1) for device in devices]
        self.tick()
        return synced

    def finish(self, devices):
        """Play until the training has ended and every device has the model."""
        for _ in range(self.training().plan.max_rounds + 2):
            ended = not is_training(self)
            self.play(devices)
            if ended:
                return self.training()
        raise AssertionError(f"the training stalls: {self.operator.status().waiting}")

    def copy(self, role, name):
        """As a backup program would, at a quiet moment."""
        self.stores[role].close()
        return shutil.copytree(self.root / role, self.root / name)

    def put_back(self, role, copy):
        self.stop(role)
        shutil.rmtree(self.root / role)
        shutil.copytree(copy, self.root / role)

    def _answer(self, request):
        role = "recommender" if str(request.url).startswith(f"{self._url}/") else "helper"
        if not (served := self._apps.get(role)):
            raise httpx.ConnectError("it is down")

        async def connected(scope, receive, send):
            await served(scope | {"state": {"connection": Connection("127.0.0.1")}}, receive, send)

        async def exchange():
            reply = await httpx.ASGITransport(connected).handle_async_request(request)
            return reply, await reply.aread()

        body = request.read()
        reply, content = asyncio.run(exchange())
        self.exchanges.append((request.url.path, body, content))
        stream = httpx.ByteStream(content)
        return httpx.Response(reply.status_code, headers=reply.headers, stream=stream)
