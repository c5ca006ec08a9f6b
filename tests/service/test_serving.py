"""Servers as they are operated: from the Compose files, and behind nginx."""

import json
import os
import re
import shlex
import shutil
import ssl
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import httpx
import pytest
import sqlalchemy as sa
import yaml
from certificates import self_signed
from deployed import POLICY, eventually

from hushrec import Operator
from hushrec.errors import InputError
from hushrec.io.link import Link
from hushrec.protocol.deployment import Address
from hushrec.service.local import LocalDeployment, free_address
from hushrec.service.origins import read_origins

ROOT = Path(__file__).parents[2]
SHOP = "https://shop.example.org"


def port_of(address):
    return address.url.rpartition(":")[2]


@contextmanager
def process(command, **options):
    with subprocess.Popen(command, **options) as started:
        try:
            yield started
        finally:
            started.terminate()


def answers(client, path):
    try:
        return client.get(path).is_success
    except httpx.TransportError:
        return False


def test_the_compose_files_and_their_manual_make_a_deployment(tmp_path, cli, monkeypatch):
    """One folder stands for both containers' /data, and loopback for their network."""
    monkeypatch.chdir(tmp_path)
    self_signed(tmp_path)
    ports = {role: port_of(free_address()) for role in ("recommender", "helper")}
    manual = (ROOT / "docs/reference/servers.md").read_text("utf-8")
    recommender, deployment, helper = re.findall(r"compose run --rm \w+ (.*)", manual)
    for line, made, sent in ((recommender, "rec", "recommender"), (helper, "helper", "helper")):
        line = line.replace(f"{sent}.example.org", f"127.0.0.1:{ports[sent]}")
        cli(*shlex.split(line), "--ca", "tls.crt")
        shutil.copy(f"{made}/public.toml", f"{sent}.toml")
    cli(*shlex.split(deployment))

    with ExitStack() as stack:
        checks = []
        for role, port in ports.items():
            text = (ROOT / "deploy" / role / "compose.yaml").read_text()
            text = text.replace("/run/secrets", str(tmp_path)).replace("0.0.0.0", "127.0.0.1")
            text = text.replace("8470", port).replace("${ORIGINS:-}", SHOP)
            service = yaml.safe_load(text)["services"][role]
            given = os.environ | service["environment"]
            log = stack.enter_context((tmp_path / f"{role}.log").open("w"))
            command = [sys.executable, "-m", "hushrec", *service["command"]]
            stack.enter_context(process(command, env=given, stderr=log))
            checks.append(([sys.executable, *service["healthcheck"]["test"][2:]], given))
        for check, given in checks:
            eventually(lambda: not subprocess.run(check, env=given, capture_output=True).returncode)  # noqa: B023
        with closing(Operator("rec")) as operator:
            assert operator.status().helper == "ok"

    for role, port in ports.items():
        entries = map(json.loads, (tmp_path / f"{role}.log").read_text().splitlines())
        told = [(entry["level"], entry["message"]) for entry in entries]
        assert ("info", f"listening on 127.0.0.1 port {port}") in told


def test_the_image_gets_what_it_copies_and_nothing_else():
    copies = re.findall(r"^COPY (.*) \S+$", (ROOT / "Dockerfile").read_text(), re.M)
    copied = " ".join(copies).split()
    assert copied == re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M)
    assert all((ROOT / name).exists() for name in copied)


def test_origins_are_written_as_browsers_send_them():
    given = "HTTPS://Shop.example.org:443/, http://localhost:5173,capacitor://localhost"
    assert read_origins(given) == [SHOP, "http://localhost:5173", "capacitor://localhost"]


@pytest.mark.parametrize(
    "origin", ["*", "null", "https://*.example.org", f"{SHOP}/cart", "http://example.org", "shop"]
)
def test_other_origins_are_refused(origin):
    with pytest.raises(InputError):
        read_origins(origin)


class Proxied:
    """Two recommenders on one database, behind the nginx settings that the manual offers."""

    def __init__(self, stack, root, nginx, database):
        self.root, self.database = root, database
        local = self.local = LocalDeployment(root, POLICY, 4, database=database)
        # Only the file leads to the database.
        config = local.folder / "config.toml"
        config.write_text(config.read_text().replace(database, f"{database}-absent"))
        (root / "database").write_text(f"{database}\n")
        command = [*local.commands["recommender"], "--database-file", root / "database"]
        local.addresses = {"first": free_address(), "second": free_address()}
        local.commands = {
            role: [*command, "--port", port_of(address), "--proxy", "127.0.0.1", "--origins", SHOP]
            for role, address in local.addresses.items()
        }
        stack.enter_context(local)

        self_signed(root)
        url = free_address().url.replace("http", "https")
        self.address = Address(url=url, ca=(root / "tls.crt").read_text())
        site = (ROOT / "deploy/nginx.conf").read_text().replace("/etc/hushrec", str(root))
        places = {
            "8470": port_of(local.addresses["first"]),
            "8472": port_of(local.addresses["second"]),
        }
        places["443"] = url.removeprefix("https://")
        site = re.sub(r"(?<=:)847\d|(?<=listen )443", lambda found: places[found[0]], site)
        # A file in place of each folder: a body that nginx tried to buffer would fail.
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        folders = "".join(f"{kind}_temp_path {root}/tls.crt;" for kind in kinds)
        (root / "nginx.conf").write_text(
            f"daemon off; master_process off; pid {root}/nginx.pid; error_log stderr; events {{}}"
            f"http {{ {folders} add_header Upstream $upstream_addr always;\n{site} }}"
        )
        stack.enter_context(process([nginx, "-e", "stderr", "-c", root / "nginx.conf"]))
        self.token = (local.folder / "operator.token").read_text().strip()
        trust = ssl.create_default_context(cadata=self.address.ca)
        self.client = stack.enter_context(httpx.Client(base_url=url, verify=trust, trust_env=False))
        eventually(lambda: answers(self.client, "/health"))


@pytest.mark.xdist_group("nginx")
class TestBehindNginx:
    @pytest.fixture(scope="class")
    @classmethod
    def proxied(cls, tmp_path_factory, new_database):
        if not (nginx := shutil.which("nginx")):
            assert not os.environ.get("CI"), "nginx is not installed"
            pytest.skip("nginx is not installed")
        with ExitStack() as stack:
            yield Proxied(stack, tmp_path_factory.mktemp("nginx"), nginx, new_database())

    def test_one_secure_sign_in_holds_at_both_recommenders(self, proxied):
        assert "Sign in" in proxied.client.get("/operator").text
        signed = proxied.client.post("/operator", data={"token": proxied.token})
        assert {"Secure", "HttpOnly"} <= set(signed.headers["set-cookie"].split("; "))
        pages = [proxied.client.get("/operator") for _ in range(2)]
        assert len({page.headers["upstream"] for page in pages}) == 2
        assert all("No training has begun" in page.text for page in pages)

    def test_forwarded_addresses_count_only_from_the_proxy(self, proxied):
        claimed = {"X-Forwarded-For": "192.0.2.1", "X-Forwarded-Proto": "http"}
        direct = f"{proxied.local.addresses['first'].url}/openapi.json"
        assert httpx.get(direct, headers=claimed, trust_env=False).status_code == 403
        assert proxied.client.get("/openapi.json", headers=claimed).status_code == 200

    def test_a_probe_needs_no_tls(self, proxied):
        direct, remote = proxied.local.addresses["first"].url, {"X-Forwarded-For": "192.0.2.1"}
        for path, status in (("/alive", 200), ("/health", 200), ("/metrics", 403)):
            assert httpx.get(direct + path, headers=remote, trust_env=False).status_code == status

    def test_a_large_upload_passes(self, proxied):
        padded = b'{"devices": ["ana"]' + b" " * 2**25 + b"}"
        with closing(Link(proxied.address, proxied.token, attempts=1)) as link:
            assert list(json.loads(link.post("/v1/tokens", padded))) == ["ana"]

    @pytest.mark.parametrize("origin", [SHOP, f"{SHOP}.example.net", f"{SHOP}:8443", "null"])
    def test_only_the_named_origin_may_call_and_only_the_api(self, proxied, origin):
        def allowed(method, path, **asked):
            headers = {f"Access-Control-Request-{name}": value for name, value in asked.items()}
            reply = proxied.client.request(method, path, headers={"Origin": origin, **headers})
            assert "access-control-allow-credentials" not in reply.headers
            return reply.headers.get("access-control-allow-origin")

        expected = SHOP if origin == SHOP else None
        assert allowed("OPTIONS", "/v1/reports", Method="POST", Headers="authorization") == expected
        assert allowed("GET", "/v1/notice") == expected
        assert allowed("GET", "/operator") is allowed("GET", "/metrics") is None

    def test_without_its_database_a_server_is_alive_but_not_ready(self, proxied):
        url = sa.make_url(proxied.database).set(drivername="postgresql+psycopg")
        admin = sa.create_engine(url.set(database="postgres"), isolation_level="AUTOCOMMIT")
        with admin.connect() as connection:
            run = connection.exec_driver_sql
            run(f"ALTER DATABASE {url.database} ALLOW_CONNECTIONS false")
            run(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
                f"WHERE datname = '{url.database}'"
            )
            statuses = [proxied.client.get(path).status_code for path in ("/alive", "/health")]
            run(f"ALTER DATABASE {url.database} ALLOW_CONNECTIONS true")
        assert statuses == [200, 503]
        assert answers(proxied.client, "/health")
