"""Real processes, under crashes and bad traffic."""

import os
import socket
import subprocess
import sys
from contextlib import closing, suppress
from urllib.parse import urlsplit

import httpx
import numpy as np
import pytest
from deployed import EPSILON, RATINGS, SHORT, enrolled, eventually, finish, running, start, training
from msgspec.structs import replace
from roles import with_random_vector

import hushrec
from hushrec.io.link import Link
from hushrec.protocol.device.person import KEPT
from hushrec.protocol.messages import RELEASE, REPORT, Ticket
from hushrec.protocol.recommender import versions
from hushrec.protocol.recommender.rounds import Recommender
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.service.database import SqlStore
from hushrec.service.folders import RecommenderFolder
from hushrec.service.recommender.helper_link import RemoteHelper

pytestmark = pytest.mark.xdist_group("faults")

# Runs a server that is killed with SIGKILL just before, or just after, one call.
CRASHING = """
import os, pkgutil, signal, sys
from hushrec.cli.main import main
owner, name, when = sys.argv[1:4]
del sys.argv[1:4]
owner = pkgutil.resolve_name(owner)
real = getattr(owner, name)
def crashing(*arguments, **keywords):
    if when == "after":
        real(*arguments, **keywords)
    os.kill(os.getpid(), signal.SIGKILL)
setattr(owner, name, crashing)
main()
"""
RECOMMENDER = "hushrec.protocol.recommender.rounds:Recommender"


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    with running(tmp_path_factory.mktemp("servers")) as local:
        yield local


@pytest.fixture
def devices(local, tmp_path):
    return enrolled(local, tmp_path)


def stored(local, role, shelf):
    with closing(SqlStore(local.root / role / "state.db")) as store, store.snapshot() as records:
        return records.read(shelf)


def served_model(local):
    with closing(SqlStore(local.folder / "state.db")) as store, store.snapshot() as records:
        return versions.current_model(records)


def withheld(device, monkeypatch):
    """The device's report, and a way to post anything under its token."""
    caught, post = [], Link.post

    def drop(link, path, body):
        caught.append((link._headers["Authorization"].split()[1], body))
        raise Refusal(Cause.UNAVAILABLE, "the network is down")

    with monkeypatch.context() as patched, pytest.raises(Refusal, match="network is down"):
        patched.setattr(Link, "post", drop)
        device.sync()
    [(token, body)] = caught

    def send(content):
        with closing(Link(device.deployment.recommender, token, attempts=1)) as link:
            try:
                post(
                    link,
                    "/v2/reports",
                    content if isinstance(content, bytes) else REPORT.encode(content),
                )
            except Refusal as refusal:
                return refusal.cause
        return None

    send.token = token
    return REPORT.decode(body), send


@pytest.mark.parametrize(
    ("role", "owner", "call", "when"),
    [
        ("recommender", "hushrec.protocol.recommender.intake", "admit", "after"),
        ("recommender", RECOMMENDER, "receive", "after"),
        ("recommender", RECOMMENDER, "close", "after"),
        ("recommender", RECOMMENDER, "answered", "before"),
        ("recommender", RECOMMENDER, "finish", "before"),
        ("recommender", "hushrec.protocol.recommender.promotion", "publish", "after"),
        ("helper", "hushrec.protocol.sums.masks:Unmasking", "answer", "after"),
        ("helper", "hushrec.protocol.helper:Helper", "release", "after"),
    ],
)
def test_after_a_kill_every_report_counts_exactly_once(local, devices, role, owner, call, when):
    start(local, exact=True, seed=0)
    local.stop(role)
    crashing = [sys.executable, "-c", CRASHING, owner, call, when, "serve", *local.commands[role]]
    machine = os.environ | local.environment
    with subprocess.Popen(crashing, stderr=subprocess.DEVNULL, env=machine) as doomed:

        def dead():
            for device in devices:
                with suppress(Refusal):
                    device.sync(attempts=1)
            return doomed.poll()

        try:
            assert eventually(dead) == -9
        finally:
            doomed.kill()
    local.start(role)
    ended = finish(local, devices)
    assert [(past.cohort, past.discarded) for past in ended.history] == [(4, None)] * 3
    twin = hushrec.simulate(hushrec.Factors(**SHORT), RATINGS, sum="plain", exact=True, seed=0)
    for name, array in served_model(local).parameters.items():
        # A deployed catalogue dates its items, and the twin's does not.
        assert name == "newest" or np.allclose(array, twin.model.parameters[name], 1e-9, 0)


def test_after_a_kill_both_servers_keep_their_noise(local, devices, monkeypatch):
    start(local)
    report, send = withheld(devices[0], monkeypatch)
    for device in devices[1:]:
        device.sync()
    assert send(report) is None
    eventually(lambda: training(local).turn.number == 1)
    for device in devices[1:]:
        device.sync()

    # Close the round by hand, so that both noises are drawn and neither is used yet.
    local.processes.pop("recommender").kill()
    secure_sum = local.operator.deployment.sum.secure_sum()
    token = RecommenderFolder.read(local.folder).secrets.helper_token
    with closing(SqlStore(local.folder / "state.db")) as store:
        recommender = Recommender(store, secure_sum, RemoteHelper(local.addresses["helper"], token))
        recommender.close(0, early=True)
        recommender.pose()
        [(release, _, _)] = recommender.questions()

    def ask(release):
        with closing(Link(local.addresses["helper"], token)) as link:
            return link.post("/v2/releases", RELEASE.encode(release))

    answer, opening = ask(release), stored(local, "recommender", "openings-v2/training")
    assert opening
    local.processes.pop("helper").kill()
    local.start("recommender")
    eventually(lambda: "cannot reach" in local.operator.status().waiting)
    assert stored(local, "recommender", "openings-v2/training") == opening
    local.start("helper")
    assert ask(release) == answer
    with pytest.raises(Refusal, match="released for other reports"):
        ask(replace(release, tickets=[*release.tickets, report.ticket]))
    assert finish(local, devices).phase == "finished"


def test_bad_uploads_each_get_their_answer(local, devices, monkeypatch):
    start(local)
    report, send = withheld(devices[0], monkeypatch)
    encoded = REPORT.encode(report)
    assert send(encoded[:-1]) == send(b"") == Cause.MALFORMED
    assert send(encoded + bytes(10_000)) == Cause.TOO_LARGE
    assert send(replace(report, ticket=Ticket(report.ticket.nonce, bytes(80)))) == Cause.BAD_SEAL

    url, auth = local.addresses["recommender"].url, f"Bearer {send.token}"
    unannounced = iter([bytes(10_000)] * 10)
    sent = httpx.post(f"{url}/v2/reports", content=unannounced, headers={"Authorization": auth})
    assert sent.status_code == 413
    with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as cut:
        head = f"POST /v2/reports HTTP/1.1\r\nHost: x\r\nAuthorization: {auth}\r\n"
        cut.sendall(f"{head}Content-Length: {len(encoded)}\r\n\r\n".encode() + encoded[:50])
    assert training(local).cohorts == [0]

    # The reply to this one is "lost": the device does not know, and sends its pending copy.
    eventually(lambda: send(report) is None)
    assert send(with_random_vector(report)) == Cause.ALTERED_RETRY
    spent = devices[0].budget()
    assert devices[0].sync().reported
    assert (training(local).cohorts, devices[0].budget()) == ([1], spent)
    assert local.operator.status().refusals["altered-retry"] >= 1
    assert "Traceback" not in local.log("recommender").read_text()


def test_a_late_report_is_told_and_a_thin_round_keeps_the_model(local, devices, monkeypatch):
    before = local.operator.status().versions
    start(local, deadline=0)
    withheld(devices[0], monkeypatch)
    devices[1].sync()
    assert local.operator.status().waiting == "round has 1 devices, needs 3; wait for more"
    for device in devices[2:]:
        device.sync()
    eventually(lambda: training(local).turn.number == 1)
    synced = devices[0].sync()
    assert (synced.refusal.cause, synced.reported) == (Cause.ROUND_CLOSED, True)
    assert local.operator.status().versions == before


def test_while_the_helper_is_down_reports_wait_on_their_devices(local, devices):
    start(local)
    local.stop("helper")
    try:
        with pytest.raises(Refusal, match="the helper cannot check reports") as refused:
            devices[0].sync(attempts=2)
        assert refused.value.passing
        assert "cannot reach" in local.operator.status().helper
        assert training(local).cohorts == [0]
    finally:
        local.start("helper")
    assert [past.cohort for past in finish(local, devices).history] == [4, 4, 4]


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
@pytest.mark.parametrize("role", ["recommender", "helper"])
def test_a_full_disk_loses_nothing(local, devices, role):
    import resource

    start(local)
    before, pid = local.operator.status().versions, local.processes[role].pid
    usual = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (1, usual[1]))
    try:
        if role == "recommender":
            with pytest.raises(Refusal, match="cannot use its database"):
                devices[0].sync(attempts=1)
            with devices[0]._store.snapshot() as records:
                assert not KEPT.need(records, "training").counted
        else:
            assert all(device.sync().reported for device in devices)
            eventually(lambda: "cannot use its database" in local.operator.status().waiting)
        assert local.operator.status().versions == before
    finally:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)
    assert [past.cohort for past in finish(local, devices).history] == [4, 4, 4]


def test_random_bytes_fail_their_proof_and_spoil_nothing(local, devices, monkeypatch):
    start(local, quorum=3)
    report, send = withheld(devices[0], monkeypatch)
    assert send(with_random_vector(report)) == Cause.BAD_PROOF
    assert devices[0].sync().refusal.cause == Cause.ALTERED_RETRY
    ended = finish(local, devices[1:])
    assert [(past.cohort, past.discarded) for past in ended.history] == [(3, None)] * 3
    assert ended.rejected == 1


def test_random_bytes_spoil_one_round_of_masks_and_the_training_goes_on(tmp_path, monkeypatch):
    with running(tmp_path, sum="masks") as local:
        devices = enrolled(local, tmp_path)
        start(local)
        report, send = withheld(devices[0], monkeypatch)
        assert send(with_random_vector(report)) is None
        assert devices[0].sync().refusal.cause == Cause.ALTERED_RETRY
        ended = finish(local, devices)
    assert [bool(past.discarded) for past in ended.history] == [True, False, False, False]
    assert ended.phase == "finished"
    assert devices[1].budget().lifetime_epsilon <= EPSILON


def test_no_rating_and_no_item_list_reaches_a_server(local, devices, monkeypatch):
    traffic, once = {}, Link._once

    def recorded(link, method, path, body, headers):
        traffic.setdefault(headers["Authorization"], []).append((method, path, body or b""))
        return once(link, method, path, body, headers)

    devices[0].import_ratings({"private-item": 4.321, "i3": 1.2345})
    devices[1].forget()
    start(local, exact=True)
    with monkeypatch.context() as patched:
        patched.setattr(Link, "_once", recorded)
        assert all(device.sync().reported for device in devices)
    shapes = {tuple((m, path, len(body)) for m, path, body in own) for own in traffic.values()}
    assert len(shapes) == 1, "every device makes the same requests, of the same sizes"
    # Unrated items are zeros before masking, so an unmasked vector would show runs of them.
    vectors = [bytes(REPORT.decode(own[-1][2]).vector) for own in traffic.values()]
    assert not any(bytes(6) in vector for vector in vectors)

    finish(local, devices)
    kept = [path.read_bytes() for path in local.root.rglob("*") if path.is_file()]
    everything = b"".join(kept + [body for own in traffic.values() for _, _, body in own])
    values = [np.array(v, kind).tobytes() for v in (4.321, 1.2345) for kind in ("<f8", ">f8")]
    for secret in (b"private-item", b"4.321", b"1.2345", *values):
        assert secret not in everything
    assert not any(
        item in local.log(role).read_text() for role in local.processes for item in ("i3", "i10")
    )
