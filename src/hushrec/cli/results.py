"""Showing a data set and a trial to a person."""

from typing import TYPE_CHECKING

from hushrec.cli.options import (
    Settings,
)
from hushrec.cli.output import note, print_table, say, size

if TYPE_CHECKING:
    from hushrec.data.ratings import Ratings
    from hushrec.evaluation.trial import Trial


def describe(ratings: "Ratings") -> None:
    for text in ratings.notes:
        note(text)
    note(
        f"{len(ratings):,} {'ratings' if ratings.scale else 'play counts'} of "
        f"{len(ratings.catalogue):,} items, on {len(ratings.users):,} devices."
    )


def show_accuracy(
    trial: "Trial", test: "Ratings", seed: int | None, settings: Settings | None = None
) -> None:
    """The trial beside the same model without noise, and beside the simple baseline."""
    from hushrec.evaluation.baseline import baseline
    from hushrec.evaluation.metrics import evaluate
    from hushrec.evaluation.trial import Trial

    train, cost, name = trial.ratings, trial.cost, trial.model.learner.name
    columns = {"private" if cost.epsilon else "exact": evaluate(trial, test)}
    if cost.epsilon:
        twin = (settings or Settings()).learner(name, train).fit(train, seed=seed)
        columns["no noise"] = evaluate(Trial(twin, train), test)
    columns["baseline"] = evaluate(baseline(train), test)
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
    rows = [(text, *(getattr(c, key) for c in columns.values())) for key, text in labels.items()]
    say(f"\nAccuracy on {len(test):,} held-out rows (baseline: averages and most popular):")
    print_table([row for row in rows if row[1] is not None], (name, *columns))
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
