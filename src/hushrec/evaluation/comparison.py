"""Models and sums side by side, on the same folds."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import fields

from hushrec.data.ratings import Ratings
from hushrec.errors import HushrecError, InputError
from hushrec.evaluation.baseline import baseline
from hushrec.evaluation.metrics import Answers, Evaluation, Scored, scored
from hushrec.evaluation.simulation.conditions import Conditions
from hushrec.evaluation.simulation.run import simulate
from hushrec.evaluation.trial import Trial, Watcher
from hushrec.limits import check_setting
from hushrec.margins import Gain
from hushrec.models.drivers import exact_figures, prepare
from hushrec.models.learner import Learner
from hushrec.protocol.sums.registry import sum_named

if TYPE_CHECKING:
    import polars as pl

MAX_FOLDS = 100

_FIGURES = [name for name in Evaluation.__struct_fields__ if name != "model"]
_SPREADS = ("rmse", "ndcg10")


@dataclass(frozen=True)
class Entry:
    """One model on one sum, with an evaluation for each fold; or why it has none."""

    model: str
    sum: str | None
    folds: tuple[Evaluation, ...] = ()
    refused: str | None = None
    answers: tuple[Answers, ...] = field(default=(), repr=False, compare=False)

    def with_fold(self, fold: Scored) -> "Entry":
        return replace(
            self, folds=(*self.folds, fold.figures), answers=(*self.answers, fold.answers)
        )

    def as_dict(self) -> dict[str, Any]:
        """Means over the folds, and two sample deviations."""
        seen = {
            name: [value for fold in self.folds if (value := getattr(fold, name)) is not None]
            for name in _FIGURES
        }
        means = {name: fmean(values) if values else None for name, values in seen.items()}
        spreads = {f"{n}_sd": stdev(seen[n]) if len(seen[n]) > 1 else None for n in _SPREADS}
        return {"model": self.model, "sum": self.sum, **means, **spreads, "refused": self.refused}


@dataclass(frozen=True)
class Comparison:
    """The baseline is the last entry."""

    entries: tuple[Entry, ...]

    def gains(self, entry: Entry, rival: Entry) -> dict[str, Gain]:
        """In `rmse` and `ndcg10`, over all folds. The margins allow for reading any pair."""
        if entry is rival or entry.refused or rival.refused:
            return {}
        pairs = math.comb(sum(not each.refused for each in self.entries), 2)
        return Answers.joined(entry.answers).gains_over(Answers.joined(rival.answers), pairs)

    def as_dict(self) -> dict[str, Any]:
        return {"folds": len(self.entries[-1].folds), "rows": [*map(self._row, self.entries)]}

    def table(self) -> "pl.DataFrame":
        import polars as pl

        return pl.DataFrame(self.as_dict()["rows"], infer_schema_length=None)

    def _row(self, entry: Entry) -> dict[str, Any]:
        gains = self.gains(entry, self.entries[-1])
        return entry.as_dict() | {
            f"{key}_{name}": getattr(gains.get(key), part, None)
            for key in _SPREADS
            for name, part in (("gain", "value"), ("margin", "margin"), ("verdict", "verdict"))
        }


def compare(
    learners: Iterable[Learner] | Mapping[str, Learner],
    ratings: Ratings,
    test: Ratings | None = None,
    *,
    sums: Sequence[str] = ("masks",),
    folds: int = 5,
    watcher: Watcher | None = None,
    **conditions: Any,
) -> Comparison:
    """Simulate each learner on each sum, by cross-validation or on the one `test`.

    A mapping gives the learners their labels. `conditions` are those of `simulate`. A pair that
    cannot run is marked as refused, so that the others' results are not lost.
    """
    check_setting("folds", folds, 2, MAX_FOLDS)
    labelled = dict(learners) if isinstance(learners, Mapping) else _labelled(learners)
    if not (labelled and sums):
        raise InputError("there is nothing to compare; give a model and a sum")
    figures = exact_figures(ratings)
    for learner in labelled.values():
        prepare(learner, figures)
    terms = {name: _for_sum(name, conditions) for name in sums}
    splits = (
        [(ratings, test)] if test is not None else folded(ratings, folds, conditions.get("seed"))
    )

    entries = {(label, name): Entry(label, name) for label in labelled for name in terms}
    stages = Stages(watcher or Watcher(), len(entries) * (folds if test is None else 1))
    simple = Entry("baseline", None)
    for train, held in splits:
        simple = simple.with_fold(scored(baseline(train), held))
        for (label, name), entry in entries.items():
            stages.begin(f"{label} on {name}")
            if entry.refused:
                continue
            try:
                trial = simulate(labelled[label], train, watcher=stages, **terms[name])
                entries[label, name] = entry.with_fold(scored(trial, held))
            except HushrecError as error:
                entries[label, name] = Entry(label, name, refused=str(error))
    if all(entry.refused for entry in entries.values()):
        raise InputError(next(iter(entries.values())).refused)
    return Comparison((*entries.values(), simple))


def folded(ratings: Ratings, folds: int, seed: int | None) -> Iterator[tuple[Ratings, Ratings]]:
    """Training and test rows, so that each rating is tested once."""
    if len(ratings) < folds:
        raise InputError(f"{len(ratings)} ratings cannot fill {folds} folds; use fewer folds")
    places = np.random.default_rng(seed).permutation(len(ratings)) % folds
    for fold in range(folds):
        train, test = (ratings.profiles.keep(rows) for rows in (places != fold, places == fold))
        yield replace(ratings, profiles=train), replace(ratings, profiles=test)


def beside_references(
    learner: Learner, trial: Trial, test: Ratings, seed: int | None
) -> dict[str, Scored]:
    """The trial, then the same learner without noise if it had any, then the baseline."""
    train, noisy = trial.ratings, bool(trial.cost.epsilon)
    columns = {"private" if noisy else "exact": scored(trial, test)}
    if noisy:
        columns["no noise"] = scored(Trial(learner.fit(train, seed=seed), train), test)
    return columns | {"baseline": scored(baseline(train), test)}


class Stages(Watcher):
    """Shows `count` jobs as one, and tells each note once; if `quiet`, never."""

    def __init__(self, watcher: Watcher, count: int, *, quiet: bool = False) -> None:
        self._watcher, self._count, self._quiet = watcher, count, quiet
        self._work, self._done = "", -1
        self._told: set[str] = set()

    def begin(self, work: str) -> None:
        self._work, self._done = work, self._done + 1
        self.advance(work, 0)

    def note(self, text: str) -> None:
        if not (self._quiet or text in self._told):
            self._told.add(text)
            self._watcher.note(text)

    def advance(self, work: str, fraction: float | None) -> None:
        self._watcher.advance(self._work, (self._done + (fraction or 0)) / self._count)


def _labelled(learners: Iterable[Learner]) -> dict[str, Learner]:
    """Each name, followed by the settings that are not the defaults."""

    def label(learner: Learner) -> str:
        changed = [f.name for f in fields(learner) if getattr(learner, f.name) != f.default]
        settings = ",".join(f"{name}={getattr(learner, name)}" for name in changed)
        return f"{learner.name}:{settings}" if settings else learner.name

    labelled: dict[str, Learner] = {}
    for learner in learners:
        if labelled.setdefault(label(learner), learner) != learner:
            raise InputError(f"two learners are called {label(learner)}; pass {{label: learner}}")
    return labelled


def _for_sum(name: str, conditions: dict[str, Any]) -> dict[str, Any]:
    """Groups apply to the threshold sums alone, and real servers to all but `plain`."""
    terms: dict[str, Any] = conditions | {"sum": name}
    if not sum_named(name).shared:
        terms.pop("groups", None)
    if name == "plain":
        terms.pop("http", None)
    Conditions(**terms)
    return terms
