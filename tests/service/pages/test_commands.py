"""The commands that serve pages, as processes."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest
from deployed import eventually
from playwright.sync_api import expect
from support import planted_ratings, write_csv

pytestmark = [
    pytest.mark.xdist_group("pages"),
    pytest.mark.skipif(os.name != "posix", reason="they are stopped by signals"),
]


@contextmanager
def serving(tmp_path, stop, *arguments):
    """Gives the printed addresses. A stand-in for the browser notes what it is asked to open."""
    (temporary := tmp_path / "temporary").mkdir()
    (opener := tmp_path / "opener").write_text(f'#!/bin/sh\necho "$1" >> "{tmp_path}/opened"\n')
    opener.chmod(0o700)
    with subprocess.Popen(
        [sys.executable, "-m", "hushrec", *map(str, arguments)],
        env=os.environ | {"TMPDIR": str(temporary), "BROWSER": str(opener)},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield (line.split()[-1] for line in process.stdout)
        finally:
            # A terminal's Ctrl-C reaches the servers too; SIGTERM reaches only the command.
            (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
    assert process.returncode == 0
    assert not [*temporary.iterdir()]


def opened(tmp_path, count):
    file = tmp_path / "opened"
    eventually(lambda: file.exists() and len(file.read_text().split()) == count)
    return sorted(file.read_text().split())


def test_the_demo_trains_with_a_real_device_and_opens_both_pages(page, tmp_path):
    file = write_csv(tmp_path / "plays.csv", planted_ratings(users=8, items=30))
    with serving(tmp_path, signal.SIGTERM, "demo", "--ui", file, "--kind", "plays") as printed:
        addresses = [next(printed), next(printed)]
        operator, jukebox = opened(tmp_path, 2)
        page.goto(jukebox)
        expect(page.locator("#list")).to_contain_text("model version 1")
        expect(page.locator("#list li")).to_have_count(10)
        rounds = page.locator("#reports .badge").all_text_contents()
        assert set(rounds) == {"acknowledged"}
        page.goto(operator)
        expect(page.locator("#training td.figure")).to_have_text(["8"] * len(rounds))
        assert "token" not in page.url
    expect(page.locator("#unreachable")).to_be_visible()
    for address in addresses:
        with pytest.raises(httpx.ConnectError):
            httpx.get(address)


def test_the_device_page_keeps_its_secret_off_the_browsers_command_line(device, tmp_path):
    with serving(tmp_path, signal.SIGINT, "device", "ui", tmp_path / "u0") as printed:
        address = next(printed)
        eventually(lambda: "Song i" in httpx.get(address).text)
        assert address.rpartition("/")[2] not in opened(tmp_path, 1)[0]


def test_mistakes_get_a_cause(cli, device, tmp_path):
    assert "holds no device" in cli("device", "ui", tmp_path / "nobody", status=2).err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "use another" in cli("device", "ui", tmp_path / "u0", "--port", port, status=2).err
    alone = write_csv(tmp_path / "alone.csv", planted_ratings(users=1))
    assert "more users" in cli("demo", "--ui", alone, status=2).err


def test_templates_render_without_the_server_extra():
    script = (
        "import sys; from hushrec.service.pages import render; "
        "assert '--accent' in render('base.html'); "
        "assert not {'fastapi', 'starlette', 'uvicorn'} & sys.modules.keys()"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
