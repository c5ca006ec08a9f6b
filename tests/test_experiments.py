"""The published experiments run on any ratings file. The slow timings are left to benchmarks."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from support import planted_ratings, write_csv

SCRIPT = Path(__file__).parent.parent / "benchmarks" / "experiments.py"


def experiments(folder, users, *names):
    file = write_csv(folder / "ratings.csv", planted_ratings(users=users, items=30))
    command = [sys.executable, SCRIPT, file, *names, "--repeats", "1", "--out", folder / "plots"]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


def test_experiments_write_plots_and_print_their_figures(tmp_path):
    ended = experiments(tmp_path, 25, "coverage", "updates", "slides-mae")
    assert ended.returncode == 0, ended.stderr
    assert len(list((tmp_path / "plots").iterdir())) == 4
    assert "kappa" in ended.stdout
    assert "cold: thesis" in ElementTree.parse(tmp_path / "plots/updates.svg").getroot().itertext()


def test_too_few_users_are_refused(tmp_path):
    ended = experiments(tmp_path, 3)
    assert (ended.returncode, "by 20 users" in ended.stderr) == (2, True)
