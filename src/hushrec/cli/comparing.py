"""The command that runs several models and sums on the same folds."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from hushrec.cli.options import (
    AsJson,
    RatingsFile,
    Settings,
    Simulating,
    SplitReading,
    command_group,
    grouped,
)
from hushrec.cli.output import note, print_json, print_table, say, size, watching
from hushrec.cli.results import MEASURES, describe, judged
from hushrec.errors import InputError

if TYPE_CHECKING:
    from hushrec.data.ratings import Ratings
    from hushrec.evaluation.comparison import Comparison
    from hushrec.models.learner import Learner

app = command_group()


@dataclass
class Comparing(Simulating):
    sum: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="Repeat it for each secure sum. By default masks, or proved with --http.",
        ),
    ] = None  # type: ignore[assignment]


@app.command()
@grouped
def compare(
    file: RatingsFile,
    *,
    models: Annotated[
        list[str] | None,
        Option(
            "--model",
            metavar="NAME[:SETTING=VALUE,…]",
            help="Repeat it for each model.  [default: factors and ranking]",
        ),
    ] = None,
    folds: Annotated[int, Option(help="Of cross-validation.")] = 5,
    test: Annotated[
        Path | None, Option(metavar="FILE", help="Test rows, in place of folds.")
    ] = None,
    comparing: Comparing,
    reading: SplitReading,
    csv: Annotated[
        Path | None, Option(metavar="FILE", help="Also write every figure here.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run chosen models and sums on the same folds, and print one table."""
    from hushrec.data.writing import check_table_path, write_table
    from hushrec.evaluation import comparison

    if csv:
        check_table_path(csv, file, test, reading.titles, reading.items)
    ratings, held = reading.read_split(file, test) if test else (reading.read(file), None)
    describe(ratings)
    usual = ["factors", "ranking"] if ratings.scale else ["ranking"]
    learners = {text: _learner(text, ratings) for text in models or usual}
    conditions = comparing.keywords()
    sums = conditions.pop("sum") or ["proved" if comparing.http else "masks"]
    with watching() as watcher:
        result = comparison.compare(
            learners, ratings, held, sums=sums, folds=folds, watcher=watcher, **conditions
        )
    if as_json:
        print_json(result.as_dict())
    else:
        _show(result)
        _show_gains(result)
    for entry in result.entries:
        if entry.refused:
            note(f"{entry.model} did not run on {entry.sum}: {entry.refused}.")
    if csv:
        write_table(csv, result.table())


def _learner(text: str, ratings: "Ratings") -> "Learner":
    name, _, settings = text.partition(":")
    pairs = settings.split(",") if settings else []
    if not all("=" in pair for pair in pairs):
        raise InputError(f"--model takes NAME or NAME:SETTING=VALUE,…, not {text!r}")
    return Settings(setting=pairs).learner(name, ratings)


def _show(result: "Comparison") -> None:
    def spread(row: dict[str, Any], key: str) -> object:
        deviation = row[f"{key}_sd"]
        return row[key] if deviation is None else f"{row[key]:.4f} ± {deviation:.4f}"

    def privacy(epsilon: float | None) -> str:
        return f"{epsilon:.4g}" if epsilon else "no noise"

    found = result.as_dict()
    rows = [
        {
            "model": row["model"],
            "sum": row["sum"],
            "ε": "refused" if row["refused"] else privacy(row["epsilon"]),
            "RMSE": spread(row, "rmse"),
            "MAE": row["mae"],
            "nDCG@10": spread(row, "ndcg10"),
            "coverage": row["coverage"],
            "time": f"{row['train_seconds']:.2f} s" if row["train_seconds"] else None,
            "upload": size(row["device_bytes"]),
        }
        for row in found["rows"]
    ]
    header = [name for name in rows[0] if any(row[name] is not None for row in rows)]
    if found["folds"] > 1:
        say(f"\nMeans of {found['folds']} folds, ± their standard deviation.")
    say("Time is one training, for all parties; upload is one device's, for all rounds.\n")
    print_table([[row[name] for name in header] for row in rows], header, text_columns=3)


def _show_gains(result: "Comparison") -> None:
    """Each entry against the baseline, and against the entry that leads."""
    *entries, simple = result.entries
    over_baseline = [(entry, result.gains(entry, simple)) for entry in entries]
    for key, label in MEASURES.items():
        gains = [(entry, found[key]) for entry, found in over_baseline if key in found]
        if not gains:
            continue
        leader = max(gains, key=lambda pair: pair[1].value)[0]
        header = ["model", "sum", "over the baseline"]
        rows = [[entry.model, entry.sum, judged(gain)] for entry, gain in gains]
        if len(gains) > 1:
            header.append(f"over {leader.model} on {leader.sum}")
            for row, (entry, _) in zip(rows, gains, strict=True):
                row.append(None if entry is leader else judged(result.gains(entry, leader)[key]))
        say(f"\nGain in {label}, ± its 95% margin:")
        print_table(rows, header, text_columns=4)
