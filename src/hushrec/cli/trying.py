"""Commands for trying hushrec on a file: demo, inspect and evaluate."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hushrec.cli.options import (
    AsJson,
    ModelName,
    RatingsFile,
    Reading,
    Seed,
    Settings,
    Simulating,
    TestFile,
    command_group,
    grouped,
)
from hushrec.cli.output import note, print_json, print_table, say, size, watching

if TYPE_CHECKING:
    from hushrec.data.ratings import Ratings
    from hushrec.evaluation.trial import Trial

app = command_group()


@app.command()
@grouped
def demo(
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="By default, generated music ratings.")
    ] = None,
    *,
    http: Annotated[bool, Option("--http", help="Use real server processes on loopback.")] = False,
    seed: Seed = 0,
    reading: Reading,
) -> None:
    """Train privately, and follow one person through it."""
    from hushrec.data.generated import music_ratings
    from hushrec.evaluation.simulation import simulate

    ratings = reading.read(file) if file else music_ratings()
    _describe(ratings)
    train, test = ratings.split(random_state=seed)
    with watching() as watcher:
        learner = Settings().learner(None, train)
        trial = simulate(learner, train, seed=seed, http=http, watcher=watcher)
    _follow_one(trial)
    _compare(trial, test, seed)


@app.command()
@grouped
def inspect(file: RatingsFile, *, as_json: AsJson = False, reading: Reading) -> None:
    """Show how a file is read."""
    ratings = reading.read(file)
    scale, profiles = ratings.scale, ratings.profiles
    facts = {
        "users": len(ratings.users),
        "items": len(ratings.catalogue),
        "ratings": len(ratings),
        "mean": ratings.mean,
        "scale": [scale.low, scale.high] if scale else None,
        "step": scale.step if scale else None,
        "kind": ratings.kind,
    }
    if as_json:
        for text in ratings.notes:
            note(text)
        print_json(facts)
        return
    say("\n".join(ratings.notes) + "\n")
    print_table((facts | {"scale": scale, "step": facts["step"] and f"{facts['step']:g}"}).items())
    say()
    first = zip(profiles.owners[:5], profiles.items[:5], profiles.values[:5], strict=True)
    print_table(
        [
            (ratings.users[u], ratings.catalogue.title(ratings.catalogue[i]), f"{v:g}")
            for u, i, v in first
        ],
        ("user", "item", "value"),
        text_columns=2,
    )


@app.command()
@grouped
def evaluate(
    file: RatingsFile,
    *,
    test: TestFile = None,
    model: Annotated[
        ModelName | None, Option(help="By default factors for ratings, ranking for plays.")
    ] = None,
    simulating: Simulating,
    settings: Settings,
    reading: Reading,
    save: Annotated[Path | None, Option(metavar="FILE", help="Write the model here.")] = None,
    as_json: AsJson = False,
) -> None:
    """Play every device and server, and measure accuracy, privacy, time and bytes."""
    from hushrec.evaluation import metrics
    from hushrec.evaluation.simulation import simulate

    train, held = reading.split(file, test, simulating.seed)
    _describe(train)
    with watching() as watcher:
        learner = settings.learner(model, train)
        trial = simulate(learner, train, watcher=watcher, **asdict(simulating))
    if save:
        trial.save(save)
    if as_json:
        print_json(metrics.evaluate(trial, held).as_dict())
    else:
        _compare(trial, held, simulating.seed, settings)


def _describe(ratings: "Ratings") -> None:
    for text in ratings.notes:
        note(text)
    note(
        f"{len(ratings):,} {'ratings' if ratings.scale else 'play counts'} of "
        f"{len(ratings.catalogue):,} items, on {len(ratings.users):,} devices."
    )


def _follow_one(trial: "Trial") -> None:
    from hushrec.protocol.messages import REPORT

    assert trial.sample
    (user, report), title = trial.sample, trial.ratings.catalogue.title
    own = sorted(trial.ratings.of(user).items(), key=lambda pair: -pair[1])
    shown = own if len(own) <= 8 else own[:5] + own[-3:]
    say(f"\nOn the device of {user}, and nowhere else ({len(shown)} of {len(own)}):")
    print_table([(f"{value:g}", title(item)) for item, value in shown], text_columns=2)
    say(f"\nWhat the recommender received from {user} in the last round ({size(len(report))}):")
    say(f"  {REPORT.decode(report).vector[:32].hex(' ', -4)} …")
    say("  Masked values, as many from every device. Only their noisy sum is ever opened.")
    best = trial.recommend(user)
    say(f"\nTop {len(best.items)}, worked out on the device{' (a fallback)' * best.fallback}:")
    print_table([(f"{n:2}.", title(item)) for n, item in enumerate(best.items, 1)], text_columns=2)


def _compare(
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
    }
    print_table([row for row in spent.items() if row[1] is not None], text_columns=2)
