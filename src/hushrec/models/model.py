"""A trained model: the verbs that every method shares. It holds no list of users."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import repeat
from typing import Any, Generic, Self, TypeVar, Unpack

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from hushrec.data.catalogue import Catalogue, Id, Ids, as_ids
from hushrec.data.files import FilePath, check_writable, replace_file
from hushrec.data.profiles import Floats, Positions, Profiles, blocks
from hushrec.data.scale import Scale
from hushrec.data.tags import Tags
from hushrec.errors import FormatError, InputError
from hushrec.formats import Format
from hushrec.limits import check_setting
from hushrec.models.catalogue.tags import usual_for_tags
from hushrec.models.history import History, Person
from hushrec.models.lists import SHORTLIST, Wishes, reordered, top, unwanted
from hushrec.models.method import Figures, Method, Shapes, State, as_arrays, misfit, settings_of

AnyMethod = TypeVar("AnyMethod", bound=Method)
Candidates = Iterable[Id] | Mapping[Any, Iterable[str]]

SHELF_BYTES = 2_000_000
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

    def is_personal(self, profiles: Profiles) -> NDArray[np.bool_]:
        """Whether each profile's scores are more than a fallback."""
        return profiles.counts > 0

    def alike(self, item: int, among: Positions) -> Floats:
        """The `similarities` of some items only."""
        return self.similarities(item)[among]

    def read(self, ratings: History) -> Person:
        """One person's history, checked, in the form that this model scores."""
        return Person.of(ratings, self.catalogue, self.scale, not self.learner.needs_catalogue)

    def recommend(self, ratings: History, n: int = 10, **wishes: Unpack[Wishes]) -> Recommendations:
        """The `n` best items that are not the person's own, dismissed, withdrawn or unwanted."""
        person = self.read(ratings)
        return next(self.recommend_each(person.profile, n, dismissed=person.dismissed, **wishes))

    def recommend_each(
        self,
        profiles: Profiles,
        n: int = 10,
        *,
        dismissed: Iterable[Id] = (),
        **wishes: Unpack[Wishes],
    ) -> Iterator[Recommendations]:
        """One list for each profile, a block of people at a time."""
        variety, refused = wishes.get("variety", 0), self.catalogue.positions(dismissed)
        refused = refused[refused >= 0]
        barred = np.append(unwanted(self.catalogue, wishes), refused)
        spare = SHORTLIST if variety or len(refused) else 0
        for batch, *lists in self.best(profiles, n, barred, wishes.get("repeats", False), spare):
            for personal, items, scores in zip(self.is_personal(batch), *lists, strict=True):
                if spare:
                    items, scores = reordered(items, scores, n, variety, refused, self.alike)
                yield self._listed(items, scores, fallback=not personal)

    def best(
        self,
        profiles: Profiles,
        n: int,
        barred: Positions | None = None,
        repeats: bool = False,
        spare: int = 0,
    ) -> Iterator[tuple[Profiles, Positions, Floats]]:
        """Blocks of profiles, with their `n + spare` best items. A score of -inf is no item."""
        check_setting("n", n or 0, 1, 10**9)
        for people in blocks(np.full(len(profiles), len(self.catalogue)), _SCORES_PER_BLOCK):
            batch = profiles.take(people)
            with _solvable():
                scores = self.scores(batch)
            if not repeats:
                own = self._positions(batch)
                scores[batch.owners[own >= 0], own[own >= 0]] = -np.inf
            scores[:, self._withdrawn] = -np.inf
            if barred is not None:
                scores[:, barred] = -np.inf
            self._make_room(batch, scores, n)
            yield batch, *top(scores, min(n + spare, 10**9))

    def rank(self, ratings: History, candidates: Candidates) -> Recommendations:
        """The candidates, best first and dismissed ones last. Only withdrawn ones are left out.

        Give `{id: tags}` for items that the catalogue may lack.
        """
        person, own = self.read(ratings), self.catalogue
        given = candidates.values() if isinstance(candidates, Mapping) else repeat(())
        tags = {
            item: own.tags_of(item) or tuple(as_ids(told or ()))
            for item, told in zip(as_ids(candidates), given, strict=False)
            if item not in own.withdrawn
        }
        if not tags:
            return Recommendations([], [])
        with _solvable():
            listed = Catalogue(Ids(tags), tags=Tags.of(tags.values()))
            scores = self._candidate_scores(person.profile, listed).astype(float)
        usable = np.isfinite(scores)
        usable[[item for item in listed.positions(person.dismissed) if item >= 0]] = False
        scores[~usable] = scores[usable].min(initial=0) - 1
        order = np.argsort(-scores, kind="stable")
        fallback = not self.is_personal(person.profile)[0]
        return Recommendations([listed[at] for at in order], scores[order].tolist(), fallback)

    def predict(self, ratings: History, items: Iterable[Id]) -> Predictions:
        """The ratings that someone with `ratings` would give to `items`."""
        wanted = self.catalogue.positions(items)
        with _solvable():
            return self.estimates(self.read(ratings).profile, np.zeros_like(wanted), wanted)

    def similar_items(self, item: Id, n: int = 10) -> Recommendations:
        """The `n` items most like `item`."""
        position = int(self.catalogue.positions([item])[0])
        if position < 0:
            raise InputError(f"the model's catalogue has no item {item!r}")
        alike = np.nan_to_num(self.similarities(position), nan=-np.inf)
        alike[position] = alike[self._withdrawn] = -np.inf
        items, scores = top(alike[None], n)
        return self._listed(items[0], scores[0])

    def over(self, catalogue: Catalogue) -> Self:
        """The same model, listing from another catalogue."""
        if catalogue is self.catalogue:
            return self
        if self.learner.needs_catalogue and catalogue.ids != self.catalogue.ids:
            raise InputError(
                f"{self.learner.name} scores only the items that it was trained on; train it again"
            )
        return type(self)(self.learner, self.figures, catalogue, self.parameters)

    def shelf(self, catalogue: Catalogue | None = None, size: int = SHELF_BYTES) -> Catalogue:
        """What a device lists from: about `size` bytes of `catalogue`, by default the model's.

        A model that knows items by position needs all of its own, and can use no other.
        """
        own = self.catalogue
        if own.vectors is None:
            return own
        return Catalogue(own, own.titles, own.withdrawn, tags=own.all_tags, added=own.added)

    def withdraw(self, items: Iterable[Id]) -> Self:
        """A copy that never lists these items."""
        return self.over(self.catalogue.withdrawing(items))

    def save(self, path: FilePath) -> None:
        check_writable(path)
        replace_file(path, self.to_bytes())

    def to_bytes(self) -> bytes:
        """All of the model, with the checkpoint from which a training can resume."""
        return self._encoded(self.catalogue, self.parameters)

    def served(self, *, private_scores: bool = False) -> bytes:
        """What devices download. With `private_scores`, a model that can keeps its scores back."""
        return self._encoded(self.shelf(), {name: self.parameters[name] for name in self.shapes()})

    def _encoded(self, listed: Catalogue, arrays: State) -> bytes:
        learner, catalogue = self.learner, listed.to_bytes()
        named = learner.name, settings_of(learner)
        return MODEL.encode(_Stored(*named, self.figures, catalogue, arrays, own_class(learner)))

    def __repr__(self) -> str:
        return f"<model of {len(self.catalogue):,} items by {self.learner!r}>"

    @cached_property
    def _withdrawn(self) -> Positions:
        return self.catalogue.positions(self.catalogue.withdrawn)

    def _positions(self, profiles: Profiles) -> Positions:
        """Where each entry's item is in the catalogue; -1 if it is not."""
        return profiles.items

    def _make_room(self, profiles: Profiles, scores: Floats, n: int) -> None:
        """Change the scores, in place, so that lists of `n` have room for new items."""

    def _candidate_scores(self, profile: Profiles, candidates: Catalogue) -> Floats:
        """An item outside the catalogue gets the score that is usual for its tags."""
        scores, positions = self.scores(profile)[0], self.catalogue.positions(candidates)
        scored = np.flatnonzero(np.isfinite(scores))
        usual = usual_for_tags(
            self.catalogue.traits.take(scored), scores[scored], candidates.traits
        )
        return np.where(positions < 0, usual, scores[positions])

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
    from_version_1: bool = False


MODEL = Format("model", _Stored, 2, {1: (_Stored, partial(replace, from_version_1=True))})
