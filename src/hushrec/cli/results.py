"""Showing a data set and a trial to a person."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from hushrec.cli.options import Settings
from hushrec.cli.output import note, print_table, say, size

if TYPE_CHECKING:
    from hushrec.data.ratings import Ratings
    from hushrec.evaluation.metrics import Evaluation, Scored
    from hushrec.evaluation.trial import Trial
    from hushrec.margins import Gain


MEASURES = {"rmse": "RMSE", "ndcg10": "nDCG@10"}

ReportFile = Annotated[
    Path | None,
    Option(metavar="FILE.html", help="Also write a page with plots, for a privacy officer."),
]


def describe(ratings: "Ratings") -> None:
    for text in ratings.notes:
        note(text)
    note(
        f"{len(ratings):,} {'ratings' if ratings.scale else 'play counts'} of "
        f"{len(ratings.catalogue):,} items, on {len(ratings.users):,} devices."
    )


def show_accuracy(trial: "Trial", test: "Ratings", seed: int | None) -> None:
    """For a trial with the default settings."""
    from hushrec.evaluation.comparison import beside_references

    learner = Settings().learner(trial.model.learner.name, trial.ratings)
    show_columns(beside_references(learner, trial, test, seed), test)


def judged(gain: "Gain") -> str:
    """The gain with its margin, and the verdict that the margin supports."""
    if gain.margin is None:
        return f"{gain}: cannot tell"
    return f"{gain}: " + {"gain": "better", "loss": "worse"}.get(
        gain.verdict, "no clear difference"
    )


def _show_gains(columns: "Mapping[str, Scored]") -> None:
    (name, own), *rivals = columns.items()
    rows = [
        (f"over {other}", MEASURES[key], judged(gain))
        for other, rival in reversed(rivals)
        for key, gain in own.gains_over(rival).items()
    ]
    if rows:
        say(f"\nGain of {name}, ± its 95% margin:")
        print_table(rows, text_columns=3)


def show_columns(columns: "Mapping[str, Scored]", test: "Ratings") -> None:
    """A trial's evaluation, then those that it is compared with."""
    figures = [each.figures for each in columns.values()]
    cost = figures[0]
    labels = {
        "rmse": "RMSE",
        "mae": "MAE",
        "user_mse": "MSE per user",
        "user_mae": "MAE per user",
        "q": "Q",
        "ndcg10": "nDCG@10",
        "recall20": "recall@20",
        "coverage": "coverage",
    }
    rows = [(text, *(getattr(c, key) for c in figures)) for key, text in labels.items()]
    say(f"\nAccuracy on {len(test):,} held-out rows (baseline: averages and most popular):")
    print_table([row for row in rows if row[1] is not None], (cost.model, *columns))
    if cost.unordered:
        say(
            f"For {100 * cost.unordered:.3g}% of users a test row is older than a training row, "
            "so their history was scored without its order.\n"
            "A model that uses the order gives them other lists in `recommend`."
        )
    _show_gains(columns)
    privacy = f"ε = {cost.epsilon:.4g}, δ = {cost.delta:g}" if cost.epsilon else "no limit: exact"
    say("\nCost:")
    spent = {
        "privacy spent": privacy,
        "rounds": cost.rounds,
        "training time": f"{cost.train_seconds:.2f} s, all parties together",
        "largest report": size(cost.upload_bytes),
        "upload per device": size(cost.device_bytes),
        "upload per query": size(cost.query_bytes),
        "upload per peer's answer": size(cost.answer_bytes),
    }
    print_table([row for row in spent.items() if row[1] is not None], text_columns=2)
    _show_deployed(cost)


def _show_deployed(cost: "Evaluation") -> None:
    if cost.deployed_device_seconds is None:
        return
    own = "proved" if cost.epsilon else "masks"
    say(f"\nThis training on a deployment, over {own} (from a sample; no HTTP or database):")
    rows = [
        ("largest report", size(cost.deployed_upload_bytes)),
        ("upload per device", size(cost.deployed_device_bytes)),
        ("CPU of a device", f"{1000 * cost.deployed_device_seconds:,.0f} ms"),
        ("CPU of the recommender", f"{cost.deployed_recommender_seconds:,.2f} s"),
        ("CPU of the helper", f"{cost.deployed_helper_seconds:,.2f} s"),
    ]
    print_table(rows, text_columns=2)


def show_cheating(cheaters: int, by_sum: "Mapping[str, Scored | str]") -> None:
    """Each sum has its evaluation, or why its training failed."""
    if not cheaters:
        return
    labels = {
        "rmse": "RMSE",
        "ndcg10": "nDCG@10",
        "rejected_devices": "devices rejected",
        "lost_rounds": "rounds lost",
    }
    figures = [getattr(each, "figures", None) for each in by_sum.values()]
    rows = [(text, *(getattr(e, key, None) for e in figures)) for key, text in labels.items()]
    say(f"\nWith {cheaters:,} more devices, whose vectors are far over the bound:")
    print_table([row for row in rows if any(cell is not None for cell in row[1:])], ("", *by_sum))
    for name, found in by_sum.items():
        if isinstance(found, str):
            say(f"Over {name}, {found}.")
    _show_gains({name: found for name, found in by_sum.items() if not isinstance(found, str)})


def show_by_time(found: "Evaluation | None") -> None:
    if found is None:
        return
    errors = "" if found.rmse is None else f"RMSE {found.rmse:.4f}, "
    say(
        f"\nSplit by time: {errors}nDCG@10 {found.ndcg10:.4f}. Expect this in an app: "
        "a random split lets the model see each user's future."
    )
