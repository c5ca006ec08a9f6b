"""What every benchmark shares: the public data, timing, the peers and the printed table.

A suite is a module `suites/NAME.py` whose `run(bench)` yields `Row`s. A peer is a script
`peers/NAME.py` that prints one JSON object; it runs in an environment of its own, which is
built from `peers/NAME.txt` on first use.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
ENVIRONMENTS = HERE.parent / ".peers"

SPLITS = {
    "ml-100k": [(f"ml-100k/u{fold}.base", f"ml-100k/u{fold}.test") for fold in range(1, 6)],
    "ml-1m": [("ml-1m/train.csv.gz", "ml-1m/test.csv.gz")],
    "amazon-music": [("amazon-music/train.csv", "amazon-music/test.csv")],
    "amazon-beauty": [("amazon-beauty/train.csv.gz", "amazon-beauty/test.csv.gz")],
    "yelp": [("yelp/train.csv.gz", "yelp/test.csv.gz")],
    "lastfm": [("lastfm/train.csv", "lastfm/test.csv")],
}


@dataclass(frozen=True)
class Row:
    """One measured figure. With a peer's figure in the same unit, the ratio is printed too."""

    work: str
    ours: float
    unit: str = ""
    peer: str = ""
    theirs: float | None = None

    def __str__(self) -> str:
        ours = f"| {self.work} | {self.ours:,.4g} {self.unit} |"
        if self.theirs is None:
            return f"{ours} | |"
        ratio = self.theirs / self.ours
        return f"{ours} {self.peer}: {self.theirs:,.4g} {self.unit} | {ratio:,.2f}× |"


@dataclass(frozen=True)
class Bench:
    data: Path
    prototype: Path | None = None

    def splits(self, name: str) -> list[tuple[Path, Path]]:
        """The training and test files of a public data set; none if it is absent."""
        paths = [(self.data / train, self.data / test) for train, test in SPLITS[name]]
        if not paths[0][0].exists():
            print(f"skipped: {paths[0][0]} is absent", file=sys.stderr)
            return []
        return paths

    def peer(self, name: str, *arguments: object) -> dict[str, Any]:
        """Run a peer's script and return the object on its last line of output."""
        command = [_python_of(name), HERE / "peers" / f"{name}.py", *map(str, arguments)]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        return json.loads(output.splitlines()[-1])


def seconds(work: Callable[[], object], repeats: int = 1, clock=time.perf_counter) -> float:
    """The median time of `work`; wall time unless `clock` is `time.process_time`."""
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return sorted(times)[repeats // 2]


def _python_of(peer: str) -> Path:
    home, wanted = ENVIRONMENTS / peer, HERE / "peers" / f"{peer}.txt"
    python, installed = home / "bin" / "python", home / "installed.txt"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        print(f"installing {peer} in {home}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "uv", "venv", "-q", "--clear", home], check=True)
        install = [sys.executable, "-m", "uv", "pip", "install", "-q", "-p", python, "-r", wanted]
        subprocess.run(install, check=True)
        installed.write_text(wanted.read_text())
    return python
