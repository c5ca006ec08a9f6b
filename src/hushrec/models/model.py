"""A trained model: the verbs that every method shares. It holds no list of users."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from hushrec.data.catalogue import Catalogue, Id
from hushrec.data.files import FilePath, check_writable, replace_file
from hushrec.data.profiles import Floats, Positions, Profiles, blocks
from hushrec.data.scale import Scale
from hushrec.errors import FormatError, InputError
from hushrec.formats import Format
from hushrec.limits import check_setting
from hushrec.models.method import Figures, Method, Shapes, State, as_arrays, misfit, settings_of

AnyMethod = TypeVar("AnyMethod", bound=Method)

_SCORES_PER_BLOCK = 2_000_000


@dataclass(frozen=True)
class Recommendations:
    """Items, best first; it unpacks as `items, scores`.

    `fallback` marks a list that is not personal, because the model knows none of the ratings.
    """

    items: list[str]
    scores: list[float]
    fallback: bool = False

    def __iter__(self) -> Iterator[list[Any]]:
        return iter((self.items, self.scores))


@dataclass(frozen=True, eq=False)
class Predictions:
    """Predicted ratings. `fallback` marks each that is only an average."""

    values: Floats
    fallback: NDArray[np.bool_]


class Model(ABC, Generic[AnyMethod]):
    """Scores items for anyone who shows it their ratings, with no retraining."""

    def __init__(
        self, learner: AnyMethod, figures: Figures, catalogue: Catalogue, parameters: State
    ) -> None:
        self.learner = learner
        self.figures = figures
        self.catalogue = catalogue
        self.parameters = as_arrays(parameters)
        shapes, checkpoint = self.shapes(), self.checkpoint()
        whole = checkpoint.keys() & parameters.keys()
        if problem := misfit(self.parameters, shapes | checkpoint if whole else shapes):
            raise FormatError(f"malformed model: {problem}; train or fetch it again")

    @abstractmethod
    def shapes(self) -> Shapes:
        """The arrays that scoring needs."""

    def checkpoint(self) -> Shapes:
        """The arrays that only a later training needs. A device's copy lacks them."""
        return {}

    @abstractmethod
    def scores(self, profiles: Profiles) -> Floats:
        """Profiles × items, finite, higher is better. Empty profiles get what suits most people."""

    def similarities(self, item: int) -> Floats:
        """How alike each item is to this one; NaN where that is unknown."""
        return np.full(len(self.catalogue), np.nan)

    def estimates(self, profiles: Profiles, people: Positions, items: Positions) -> Predictions:
        """The rating of `items[n]` by `profiles[people[n]]`, on the scale. Item -1 is unknown."""
        raise InputError(f"{self.learner.name} ranks items and predicts no ratings; use recommend")

    @property
    def predicts_ratings(self) -> bool:
        return self.learner.needs_ratings

    @property
    def scale(self) -> Scale | None:
        return self.figures.scale

    def recommend(
        self, ratings: Mapping[Any, float], n: int = 10, *, exclude: Iterable[Id] = ()
    ) -> Recommendations:
        """The `n` best items that are not rated, excluded or withdrawn; fewer if none are left."""
        return next(self.recommend_each(self._profile(ratings), n, exclude=exclude))

    def recommend_each(
        self, profiles: Profiles, n: int = 10, *, exclude: Iterable[Id] = ()
    ) -> Iterator[Recommendations]:
        """One list for each profile, a block of people at a time."""
        for batch, items, scores in self.best(profiles, n, exclude):
            for count, row, values in zip(batch.counts, items, scores, strict=True):
                yield self._listed(row, values, fallback=not count)

    def best(
        self, profiles: Profiles, n: int, exclude: Iterable[Id] = ()
    ) -> Iterator[tuple[Profiles, Positions, Floats]]:
        """Blocks of profiles, with their best items by position. A score of -inf is no item."""
        barred = np.concatenate([self._withdrawn, self.catalogue.positions(exclude)])
        for people in blocks(np.full(len(profiles), len(self.catalogue)), _SCORES_PER_BLOCK):
            batch = profiles.take(people)
            with _solvable():
                scores = self.scores(batch)
            scores[batch.owners, batch.items] = -np.inf
            scores[:, barred[barred >= 0]] = -np.inf
            yield batch, *top(scores, n)

    def predict(self, ratings: Mapping[Any, float], items: Iterable[Id]) -> Predictions:
        """The ratings that someone with `ratings` would give to `items`."""
        wanted = self.catalogue.positions(items)
        with _solvable():
            return self.estimates(self._profile(ratings), np.zeros_like(wanted), wanted)

    def similar_items(self, item: Id, n: int = 10) -> Recommendations:
        """The `n` items most like `item`."""
        position = int(self.catalogue.positions([item])[0])
        if position < 0:
            raise InputError(f"the model's catalogue has no item {item!r}")
        alike = np.nan_to_num(self.similarities(position), nan=-np.inf)
        alike[position] = alike[self._withdrawn] = -np.inf
        items, scores = top(alike[None], n)
        return self._listed(items[0], scores[0])

    def withdraw(self, items: Iterable[Id]) -> "Model[Any]":
        """A copy that never lists these items."""
        catalogue = self.catalogue.withdrawing(items)
        return type(self)(self.learner, self.figures, catalogue, self.parameters)

    def save(self, path: FilePath) -> None:
        check_writable(path)
        replace_file(path, self.to_bytes())

    def to_bytes(self) -> bytes:
        """All of the model, with the checkpoint from which a training can resume."""
        return self._encoded(self.parameters)

    def served(self, *, private_scores: bool = False) -> bytes:
        """What devices download. With `private_scores`, a model that can keeps its scores back."""
        return self._encoded({name: self.parameters[name] for name in self.shapes()})

    def _encoded(self, arrays: State) -> bytes:
        learner, catalogue = self.learner, self.catalogue.to_bytes()
        named = learner.name, settings_of(learner)
        return MODEL.encode(_Stored(*named, self.figures, catalogue, arrays, own_class(learner)))

    def __repr__(self) -> str:
        return f"<model of {len(self.catalogue):,} items by {self.learner!r}>"

    @cached_property
    def _withdrawn(self) -> Positions:
        return self.catalogue.positions(self.catalogue.withdrawn)

    def _profile(self, ratings: Mapping[Any, float]) -> Profiles:
        if not isinstance(ratings, Mapping):
            raise InputError("a model knows no users; pass one person's ratings as {item: value}")
        return Profiles.of_one(ratings, self.catalogue, self.scale)

    def _listed(self, items: Positions, scores: Floats, fallback: bool = False) -> Recommendations:
        listed = scores > -np.inf
        ids = [self.catalogue[item] for item in items[listed].tolist()]
        return Recommendations(ids, scores[listed].tolist(), fallback)


@contextmanager
def _solvable() -> Iterator[None]:
    try:
        yield
    except np.linalg.LinAlgError:
        raise FormatError("the model's numbers are damaged; train or fetch it again") from None


def top(scores: Floats, n: int) -> tuple[Positions, Floats]:
    """The positions and values of each row's `n` largest scores, best first."""
    check_setting("n", n or 0, 1, 10**9)
    rest = max(scores.shape[1] - int(n), 0)
    chosen = np.sort(np.argpartition(scores, rest, axis=1)[:, rest:], axis=1)
    order = np.argsort(-np.take_along_axis(scores, chosen, 1), axis=1, kind="stable")
    best = np.take_along_axis(chosen, order, 1)
    return best, np.take_along_axis(scores, best, 1)


def own_class(method: Method) -> str:
    """The class's name, unless it comes with hushrec."""
    return "" if method.__module__.startswith("hushrec.") else type(method).__name__


class _Stored(msgspec.Struct, omit_defaults=True):
    model: str
    settings: dict[str, Any]
    figures: Figures
    catalogue: bytes
    parameters: State
    own_class: str = ""


MODEL = Format("model", _Stored)
