"""One self-contained page on a trial, for someone who must judge its privacy."""

import math
import time
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from statistics import NormalDist
from typing import Any

from hushrec.data.files import FilePath, check_writable, replace_file
from hushrec.data.ratings import Ratings
from hushrec.errors import InputError
from hushrec.evaluation.metrics import Evaluation
from hushrec.evaluation.reports.charts import require_report_extra
from hushrec.evaluation.reports.curves import measure_for
from hushrec.evaluation.reports.personas import (
    FEWEST_RATERS,
    LIST_LENGTH,
    Persona,
    SampleList,
    personas,
    rare_items,
)
from hushrec.evaluation.reports.sweeps import sweep
from hushrec.evaluation.simulation.conditions import Conditions
from hushrec.evaluation.trial import Trial, Watcher
from hushrec.models.learner import Learner
from hushrec.models.method import settings_of
from hushrec.protocol.accounting import mu_of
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
    references: Mapping[str, Evaluation],
    *,
    source: str,
    watcher: Watcher,
) -> None:
    """`trial` is `learner` simulated under `given`, and `references` is `beside_references`."""
    run = next(iter(references.values()))
    write_page(
        path,
        "report_training.html",
        source=source,
        train=trial.ratings,
        test=test,
        given=given,
        shared=sum_named(given.sum_name).shared,
        run=run,
        references=references,
        measure=measure_for(run),
        settings=settings_of(trial.model.learner),
        notes=trial.notes,
        telling=run.epsilon and _telling(run.epsilon, given.delta),
        curves=sweep(learner, trial.ratings, test, given, references, watcher),
        lists=_sample_lists(trial),
    )


def _telling(epsilon: float, delta: float) -> int:
    """The best attacker's AUC against μ-Gaussian privacy, Φ(μ/√2), in percent."""
    return round(100 * NormalDist().cdf(mu_of(max(epsilon, 0.01), delta) / math.sqrt(2)))


def _sample_lists(trial: Trial) -> list[SampleList]:
    model, train, rare = trial.model, trial.ratings, rare_items(trial.ratings)
    lists = []
    for person in [*personas(model, train), Persona()]:
        best = model.recommend(person.ratings(train), LIST_LENGTH, exclude=rare)
        offered = [train.catalogue.title(item) for item in best.items]
        lists.append(person.shown(train.catalogue, offered, best.fallback))
    return [each for each in lists if each.offered]
