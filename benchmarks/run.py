"""Run benchmark suites, with the peers beside hushrec, and print one table for each."""

import argparse
from importlib import import_module
from pathlib import Path

from harness import HERE, Bench


def main() -> None:
    known = sorted(path.stem for path in (HERE / "suites").glob("*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites", nargs="*", help=f"any of {', '.join(known)}; by default all but the long ones"
    )
    parser.add_argument("--data", type=Path, default=Path("data"), help="folder of the data sets")
    parser.add_argument("--prototype", type=Path, help="the sketch that `proofs` is compared with")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(known):
        parser.error(f"there is no suite {min(unknown)}; choose from {', '.join(known)}")
    for name in options.suites or known:
        suite = import_module(f"suites.{name}")
        if getattr(suite, "ON_REQUEST", False) and not options.suites:
            continue
        print(f"\n## {name}\n\n| Work | hushrec | Peer | Peer ÷ hushrec |\n|---|---|---|---|")
        for row in suite.run(Bench(options.data, options.prototype)):
            print(row, flush=True)


if __name__ == "__main__":
    main()
