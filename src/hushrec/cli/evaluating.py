"""Commands for trying hushrec on a file: inspect and evaluate."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from hushrec.cli.options import (
    AsJson,
    ModelName,
    RatingsFile,
    Reading,
    Settings,
    Simulating,
    SplitReading,
    TestFile,
    command_group,
    grouped,
)
from hushrec.cli.output import note, print_json, print_table, say, watching
from hushrec.cli.results import ReportFile, describe, show_by_time, show_cheating, show_columns
from hushrec.errors import HushrecError, InputError

if TYPE_CHECKING:
    from hushrec.data.ratings import Ratings
    from hushrec.evaluation.metrics import Evaluation, Scored
    from hushrec.models.learner import Learner

app = command_group()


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
    split: Annotated[
        Literal["random", "time", "last"] | None,
        Option(help="Hold out a random 20%, each user's latest 20%, or each user's last row."),
    ] = None,
    model: ModelName = None,
    simulating: Simulating,
    settings: Settings,
    reading: SplitReading,
    save: Annotated[Path | None, Option(metavar="FILE", help="Write the model here.")] = None,
    report: ReportFile = None,
    as_json: AsJson = False,
) -> None:
    """Play every device and server, and measure accuracy, privacy, time and bytes."""
    from hushrec.data.files import check_writable
    from hushrec.evaluation import metrics
    from hushrec.evaluation.comparison import beside_references
    from hushrec.evaluation.simulation.conditions import Conditions
    from hushrec.evaluation.simulation.run import simulate

    if report:
        from hushrec.evaluation.reports.training import check_report_path, write_report

        check_report_path(report)
    if save:
        check_writable(save, file, test, reading.titles, reading.items)
    if test and split:
        raise InputError("--test gives the test rows, so there is nothing to --split; drop one")
    if test:
        whole, (train, held) = None, reading.read_split(file, test)
    else:
        whole, split = reading.read(file), split or "random"
        train, held = whole.split(random_state=simulating.seed, by=split)
    describe(train)
    learner = settings.learner(model, train)
    noisy = learner.bears_noise and not simulating.exact
    both_sums = simulating.cheaters and noisy and not (simulating.sum or as_json)
    simulating.sum = "proved" if both_sums else simulating.sum
    with watching() as watcher:
        trial = simulate(learner, train, watcher=watcher, **simulating.keywords())
    if save:
        trial.save(save)
    by_time = _by_time(learner, whole, simulating) if whole and split == "random" else None
    if as_json:
        timed = {f"{key}_by_time": getattr(by_time, key, None) for key in ("rmse", "ndcg10")}
        print_json(metrics.evaluate(trial, held).as_dict() | {"split": split} | timed)
        if not report:
            return
    columns = beside_references(learner, trial, held, simulating.seed)
    given = Conditions(**simulating.keywords())
    if not as_json:
        show_columns(columns, held)
        show_by_time(by_time)
        ran = "masks" if given.sum_name == "proved" and not noisy else given.sum_name
        own = {ran: next(iter(columns.values()))}
        unproved = {"masks": _over_masks(learner, train, held, simulating)} if both_sums else {}
        show_cheating(given.cheaters, own | unproved)
    if report:
        with watching() as watcher:
            write_report(
                report, learner, trial, held, given, columns, source=file.name, watcher=watcher
            )
        note(f"The report is in {report}.")


def _over_masks(
    learner: "Learner", train: "Ratings", held: "Ratings", simulating: Simulating
) -> "Scored | str":
    """The same training without proofs, or why it failed."""
    from hushrec.evaluation import metrics
    from hushrec.evaluation.comparison import Stages
    from hushrec.evaluation.simulation.run import simulate

    try:
        with watching() as watcher:
            stage = Stages(watcher, 1, quiet=True)
            stage.begin("training again, over masks")
            conditions = replace(simulating, sum="masks").keywords()
            return metrics.scored(simulate(learner, train, watcher=stage, **conditions), held)
    except HushrecError as error:
        return str(error)


def _by_time(learner: "Learner", whole: "Ratings", simulating: Simulating) -> "Evaluation | None":
    """The same training on each user's earlier rows, with the same noise but no cryptography."""
    from hushrec.evaluation import metrics
    from hushrec.evaluation.comparison import Stages
    from hushrec.evaluation.simulation.run import simulate

    if whole.profiles.times is None:
        return None
    costly = ("sum", "key_bits", "quotients", "groups", "http", "cluster", "cheaters")
    conditions = {key: value for key, value in simulating.keywords().items() if key not in costly}
    try:
        train, held = whole.split(random_state=simulating.seed, by="time")
        with watching() as watcher:
            stage = Stages(watcher, 1, quiet=True)
            stage.begin("training again, split by time")
            trial = simulate(learner, train, watcher=stage, sum="plain", **conditions)
        return metrics.evaluate(trial, held)
    except HushrecError as error:  # the first training's figures are still worth having
        note(f"There is no figure by time: {error}")
        return None
