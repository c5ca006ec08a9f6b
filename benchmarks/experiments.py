"""Repeat the experiments of van Duijnhoven (2003) and of Kikuchi et al. on a ratings file.

Each writes its plots as SVG, and prints the plotted figures as tables.
"""

import argparse
import os
import sys
import time
from pathlib import Path

from published import Setup, costs, quality, slides
from threadpoolctl import threadpool_limits

from hushrec import HushrecError, read_ratings
from hushrec.cli.output import print_table
from hushrec.errors import InputError
from hushrec.evaluation.reports.charts import Chart, require_report_extra

EXPERIMENTS = {
    "rank": quality.rank,
    "coverage": quality.coverage,
    "votes": quality.minimum_votes,
    "updates": quality.updates,
    "paillier": costs.paillier,
    "threshold": costs.threshold,
    "iteration": costs.iteration,
    "slides-time": slides.times,
    "slides-similarity": slides.similarities,
    "slides-mae": slides.errors,
}
FEWEST_USERS, FEWEST_RATINGS = 20, 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="ratings on a scale")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(EXPERIMENTS)}; by default all")
    parser.add_argument("--out", type=Path, default=Path("experiments"), help="folder for plots")
    parser.add_argument("--repeats", type=int, default=4, help="random splits to average")
    parser.add_argument("--seed", type=int, default=0, help="of splits and initial factors")
    parser.add_argument("--encoding", default="utf-8")
    options = parser.parse_intermixed_args()
    if unknown := set(options.names) - set(EXPERIMENTS):
        parser.error(f"there is no experiment {min(unknown)}; choose from {', '.join(EXPERIMENTS)}")
    if options.repeats < 1 or options.seed < 0:
        parser.error("--repeats is at least 1, and --seed at least 0")
    try:
        run(options)
    except (HushrecError, OSError) as error:
        parser.exit(2, f"error: {error}\n")


def run(options: argparse.Namespace) -> None:
    require_report_extra()
    ratings = read_ratings(options.file, encoding=options.encoding)
    if ratings.scale is None:
        raise InputError("the experiments need ratings on a scale, and these are play counts")
    if len(ratings.users) < FEWEST_USERS or len(ratings) < FEWEST_RATINGS:
        raise InputError(f"give at least {FEWEST_RATINGS} ratings by {FEWEST_USERS} users")
    options.out.mkdir(parents=True, exist_ok=True)
    setup = Setup(ratings, options.repeats, options.seed)
    # Times are CPU times of one core, so no work may go to another process.
    os.environ["HUSHREC_CORES"] = "1"
    for name in options.names or EXPERIMENTS:
        started = time.process_time()
        with threadpool_limits(1):
            for title, chart in EXPERIMENTS[name](setup):
                (options.out / f"{title}.svg").write_bytes(chart.svg())
                show(title, chart)
        print(f"{name} took {time.process_time() - started:.0f} s of CPU", file=sys.stderr)


def show(title: str, chart: Chart) -> None:
    rows = [
        (each.label, f"{x:.4g}", f"{y:.4g}")
        for each in chart.series
        if each.kind != "histogram" and len(each.x) <= 20
        for x, y in zip(each.x, each.y, strict=True)
    ]
    rows += [(label, "", f"{level:.4g}") for label, level in chart.levels.items()]
    print(f"\n{title}.svg", flush=True)
    if rows:
        print_table(rows, ("", chart.x_label, chart.y_label))


if __name__ == "__main__":
    main()
