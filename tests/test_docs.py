"""The examples in the docs run, and their links lead somewhere."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from deployed import running
from support import planted_ratings, write_csv
from typer.main import get_command

from hushrec import Catalogue
from hushrec.cli.main import app
from hushrec.service.local import free_address

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RUNNABLE = [
    "README.md",
    "api.md",
    "cryptography.md",
    "data.md",
    "live.md",
    "neighbours.md",
    "own-learner.md",
    "proofs.md",
    "ranking.md",
    "reports.md",
    "try-it.md",
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", [p for p in PAGES if p.name in RUNNABLE], ids=lambda p: p.name)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stars = write_csv(tmp_path / "ratings.csv", planted_ratings(users=30))
    (tmp_path / "plays.csv").write_text(stars.read_text().replace("rating", "plays"))
    examples, names = blocks(page, "python"), {}
    assert examples
    for example in examples:
        exec(example, names)


@pytest.mark.skipif(os.name != "posix", reason="the walk-through is a shell script")
def test_the_deployment_walk_through_ends_in_recommendations(tmp_path):
    _install, *steps = blocks(ROOT / "docs/guide/deploy-it.md", "sh")
    script = re.sub(r"http://127\.0\.0\.1:\d+", lambda _: free_address().url, "".join(steps))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with subprocess.Popen(
        ["bash", "-ec", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as shell:
        try:
            printed = shell.communicate(timeout=120)[0]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert shell.returncode == 0
    assert 0 < printed.index("Kim") < printed.index("Emma")
    assert 0 < float(re.search(r"30 days +ε = (\S+) of 10000", printed)[1]) <= 10000


def test_the_app_example_runs_against_a_deployment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with running(tmp_path / "servers") as local:
        local.operator.add_items(Catalogue(["dune", "emma", "kim"], tags={"kim": ["spies"]}))
        shutil.copy(local.file, "deployment.toml")
        [example] = blocks(ROOT / "docs/guide/embed-it.md", "python")
        exec(example, names := {"token": local.operator.issue_tokens(["ana"])["ana"]})
    assert "kim" in names["ordered"].items
    assert {"dune", "emma"}.isdisjoint(names["best"].items)


def test_the_guide_stays_short():
    pages = (ROOT / "docs" / "guide").glob("*.md")
    assert 0 < sum(len(page.read_text("utf-8").split()) for page in pages) <= 4_000


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_reference_lists_every_command():
    rows = re.findall(r"^\| (`.*?`) \|", (ROOT / "docs/reference/cli.md").read_text("utf-8"), re.M)
    for name, command in get_command(app).commands.items():
        listed = {word for row in rows if f"`{name}" in row for word in re.findall(r"\w+", row)}
        assert {name, *getattr(command, "commands", ())} <= listed
