"""How well a model predicts and ranks ratings that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.data.ratings import Ratings
from hushrec.errors import InputError
from hushrec.evaluation.trial import Cost, Trial, check_readable
from hushrec.margins import Gain
from hushrec.models.model import Model


class Errors(msgspec.Struct, frozen=True):
    """`rmse` and `mae` are per rating. The thesis's figures average within each user first."""

    rmse: float
    mae: float
    user_mse: float
    user_mae: float
    q: float


class Evaluation(Cost, frozen=True, kw_only=True):
    """Accuracy, beside what the training cost. A model that only ranks has no errors."""

    model: str
    rmse: float | None = None
    mae: float | None = None
    user_mse: float | None = None
    user_mae: float | None = None
    q: float | None = None
    ndcg10: float
    recall20: float
    coverage: float
    """The share of test rows that get a personal answer and not a fallback."""
    unordered: float | None = None
    """The share of tested users whose timed history was scored without its order."""

    def as_dict(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self)

    def __str__(self) -> str:
        shown = {name: value for name, value in self.as_dict().items() if value is not None}
        return "\n".join(
            f"{name:20} {value:.4g}" if isinstance(value, float) else f"{name:20} {value}"
            for name, value in shown.items()
        )


@dataclass(frozen=True, eq=False)
class Answers:
    """How each tested person fared: the nDCG@10 of their list, and each prediction's miss."""

    lists: Floats
    listed_for: Positions
    misses: Floats
    missed_for: Positions

    @classmethod
    def joined(cls, folds: Sequence[Self]) -> Self:
        return cls(
            *(np.concatenate([getattr(f, part.name) for f in folds]) for part in fields(cls))
        )

    def gains_over(self, rival: Self, comparisons: int = 1) -> dict[str, Gain]:
        """On the same test rows: in `ndcg10` and, if both predict ratings, in `rmse`."""
        gains = {}
        if len(self.misses) and len(rival.misses):
            gains["rmse"] = Gain.in_rmse(self.misses, rival.misses, self.missed_for, comparisons)
        gains["ndcg10"] = Gain.in_mean(self.lists, rival.lists, comparisons, people=self.listed_for)
        return gains


@dataclass(frozen=True)
class Scored:
    figures: Evaluation
    answers: Answers

    def gains_over(self, rival: Self) -> dict[str, Gain]:
        return self.answers.gains_over(rival.answers)


def evaluate(trial: Trial, test: Ratings) -> Evaluation:
    """Score every test row. Users and items are matched by id, and may be new."""
    return scored(trial, test).figures


def scored(trial: Trial, test: Ratings) -> Scored:
    """The evaluation, with what a margin needs."""
    if not isinstance(trial, Trial):
        raise InputError(
            f"expected a trial, not a {type(trial).__name__}; "
            "a model needs its users' ratings, so pass hushrec.Trial(model, train)"
        )
    model = trial.model
    check_readable(model, test)
    if not len(test):
        raise InputError("there are no test rows; hold some out")
    tested = np.flatnonzero(test.profiles.counts)
    held = test.profiles.take(tested)
    people = trial.ratings.users.positions(test.users)[tested]
    known = trial.profiles.take(people)
    items = model.catalogue.positions(test.catalogue)[held.items]

    errors: dict[str, Any] = {}
    misses = np.zeros(0)
    fallback = (items < 0) | (known.counts[held.owners] == 0)
    if model.predicts_ratings and model.scale:
        predicted = model.estimates(known, held.owners, items)
        misses = predicted.values - held.values
        measured = errors_of(misses, held.owners, model.scale.span)
        errors, fallback = msgspec.structs.asdict(measured), predicted.fallback
    listable = trial.shelved.catalogue.positions(test.catalogue)[held.items]
    known, unordered = _before(known, held)
    found = hits(trial.shelved, known, held.owners, listable, 20)
    lists = ndcg(found, held.counts, 10)
    figures = Evaluation(
        model=model.learner.name,
        ndcg10=float(lists.mean()),
        recall20=float((found.sum(1) / held.counts).mean()),
        coverage=float(1 - fallback.mean()),
        unordered=unordered,
        **errors,
        **msgspec.structs.asdict(trial.cost),
    )
    return Scored(figures, Answers(lists, tested, misses, tested[held.owners[: len(misses)]]))


def _before(known: Profiles, held: Profiles) -> tuple[Profiles, float | None]:
    """The profiles, without their order where test rows do not come after them; and that share.

    A row drawn from the middle of a history is not what the person did next.
    """
    if known.times is None or held.times is None:
        return known, None
    first = np.fmin.reduceat(held.times, held.starts[:-1])
    scattered = known.totals((known.times > first[known.owners]).astype(float)) > 0
    times = np.where(scattered[known.owners], np.nan, known.times)
    return replace(known, times=times), float(scattered.mean())


def errors_of(misses: Floats, people: Positions, span: float) -> Errors:
    """From each prediction less its rating. Q = (span − per-user MAE) / span."""
    counts = np.bincount(people)

    def per_user(values: Floats) -> float:
        return float((np.bincount(people, values)[counts > 0] / counts[counts > 0]).mean())

    squares, sizes = misses**2, np.abs(misses)
    user_mae = per_user(sizes)
    rmse, mae = float(np.sqrt(squares.mean())), float(sizes.mean())
    return Errors(rmse, mae, per_user(squares), user_mae, (span - user_mae) / span)


def hits(
    model: Model[Any], known: Profiles, people: Positions, items: Positions, n: int
) -> NDArray[np.bool_]:
    """Profiles × places: whether the list has one of that person's `items` there."""
    size = len(model.catalogue)
    lists = np.vstack(
        [np.where(scores > -np.inf, best, -1) for _, best, scores in model.best(known, n)]
    )
    relevant = (people.astype(np.int64) * size + items)[items >= 0]
    return np.isin(np.arange(len(known))[:, None] * size + lists, relevant) & (lists >= 0)


def ndcg(found: NDArray[np.bool_], relevant: Positions, k: int) -> Floats:
    """Each list's gain in its first k places, over the best that its `relevant` items allow."""
    discounts = 1 / np.log2(np.arange(2, k + 2))
    first = found[:, :k]
    best = np.cumsum(discounts)[np.minimum(relevant, k) - 1]
    return np.asarray(first @ discounts[: first.shape[1]] / best)
