"""One self-contained page on a trial, for someone who must judge its privacy."""

import time
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hushrec.data.files import FilePath, check_writable, replace_file
from hushrec.data.ratings import Ratings
from hushrec.errors import InputError
from hushrec.evaluation.metrics import Scored
from hushrec.evaluation.reports.charts import require_report_extra
from hushrec.evaluation.reports.curves import Trade, measure_for
from hushrec.evaluation.reports.personas import (
    FEWEST_RATERS,
    LIST_LENGTH,
    Persona,
    SampleList,
    personas,
    rare_items,
)
from hushrec.evaluation.reports.protection import smallest_helpful
from hushrec.evaluation.reports.sweeps import sweep
from hushrec.evaluation.simulation.conditions import Conditions
from hushrec.evaluation.trial import Trial, Watcher
from hushrec.models.learner import Learner
from hushrec.models.method import settings_of
from hushrec.protocol.accounting import best_guess, best_guess_of_fact
from hushrec.protocol.sums.registry import sum_named
from hushrec.service.pages import render


def check_report_path(path: FilePath) -> None:
    """Refuse what `write_page` could not do, before the work is done."""
    target = Path(path)
    if target.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"a report is a web page, and {path} is not; end its name in .html")
    check_writable(path)
    require_report_extra()


def write_page(path: FilePath, template: str, /, **values: Any) -> None:
    page = render(
        template,
        made=time.time(),
        version=version("hushrec"),
        fewest_raters=FEWEST_RATERS,
        **values,
    )
    # A file's name may hold bytes that are not text.
    replace_file(path, page.encode(errors="replace"))


def write_report(
    path: FilePath,
    learner: Learner,
    trial: Trial,
    test: Ratings,
    given: Conditions,
    references: Mapping[str, Scored],
    *,
    source: str,
    watcher: Watcher,
) -> None:
    """`trial` is `learner` simulated under `given`, and `references` is `beside_references`."""
    own, *rivals = references.values()
    run, curves = own.figures, sweep(learner, trial.ratings, test, given, references, watcher)
    tried = curves["epsilon"].points if "epsilon" in curves else ()
    trades = [Trade(point.x, point, delta=given.delta) for point in tried]
    write_page(
        path,
        "report_training.html",
        source=source,
        train=trial.ratings,
        test=test,
        given=given,
        shared=sum_named(given.sum_name).shared,
        run=run,
        # Left to itself, a simulation runs `masks` in place of `proved`, with the same result.
        deployed="proved" if run.epsilon and not given.sum else given.sum_name,
        references={name: each.figures for name, each in references.items()},
        gains=[own.gains_over(rival) for rival in rivals],
        measure=measure_for(run),
        settings=settings_of(trial.model.learner),
        notes=trial.notes,
        guess=run.epsilon and best_guess(max(run.epsilon, 0.01), given.delta),
        fact_guess=run.epsilon and best_guess_of_fact(max(run.epsilon, 0.01), given.delta),
        curves=curves,
        trades=trades,
        advised=smallest_helpful(trades),
        lists=_sample_lists(trial),
    )


def _sample_lists(trial: Trial) -> list[SampleList]:
    model, train, rare = trial.model, trial.ratings, rare_items(trial.ratings)
    lists = []
    for person in [*personas(model, train), Persona()]:
        best = model.recommend(person.ratings(train), LIST_LENGTH, exclude=rare)
        offered = [train.catalogue.title(item) for item in best.items]
        lists.append(person.shown(train.catalogue, offered, best.fallback))
    return [each for each in lists if each.offered]
