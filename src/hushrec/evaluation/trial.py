"""The outcome of a simulation: a model, the ratings behind it, and what it cost."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Unpack

import msgspec
import numpy as np

from hushrec.data.catalogue import Id
from hushrec.data.files import FilePath
from hushrec.data.profiles import Profiles
from hushrec.data.ratings import Ratings, check_ratings
from hushrec.errors import InputError
from hushrec.models.history import Event
from hushrec.models.lists import Wishes
from hushrec.models.model import Candidates, Model, Predictions, Recommendations
from hushrec.protocol.device.reports import Task


class Cost(msgspec.Struct, frozen=True, kw_only=True):
    """What a training took. None marks a figure that does not apply or was not measured."""

    epsilon: float | None = None
    """The most that the rounds can have cost a device; None without noise."""
    delta: float | None = None
    rounds: int | None = None
    rejected: int | None = None
    """Reports that failed their proof."""
    rejected_devices: int | None = None
    """The devices that sent them."""
    lost_rounds: int | None = None
    """Rounds whose sum was discarded."""
    train_seconds: float = 0.0
    """Wall time, for all parties together."""
    upload_bytes: int | None = None
    """The largest report of one device in one round."""
    download_bytes: int | None = None
    """All that one device fetches in the training, model and catalogue included."""
    device_bytes: int | None = None
    """All that a device uploads if it joins every round."""
    device_seconds: float | None = None
    """CPU time of one device, on average."""
    recommender_seconds: float | None = None
    recommender_bytes: int | None = None
    helper_seconds: float | None = None
    """CPU time of the helper, or of all key holders."""
    helper_bytes: int | None = None
    deployed_upload_bytes: int | None = None
    """This and the next four are for a default deployment, scaled up from a sample of reports."""
    deployed_device_bytes: int | None = None
    deployed_device_seconds: float | None = None
    deployed_recommender_seconds: float | None = None
    """CPU time for all reports, without HTTP, the database and the learner's updates."""
    deployed_helper_seconds: float | None = None
    query_bytes: int | None = None
    """What the asker uploads in the sampled neighbour query."""
    answer_bytes: int | None = None
    """What one peer uploads for it."""
    query_seconds: float | None = None
    """Its wall time, for all parties together."""


@dataclass(frozen=True, eq=False)
class Trial:
    """A model with its users' ratings at hand, so that it can be asked by user id."""

    model: Model[Any]
    ratings: Ratings
    cost: Cost = field(default_factory=Cost)
    notes: tuple[str, ...] = ()
    sample: tuple[str, bytes] | None = field(default=None, repr=False)
    """One user, and the last report that the recommender received from them."""

    def __post_init__(self) -> None:
        check_readable(self.model, self.ratings)

    @cached_property
    def shelved(self) -> Model[Any]:
        """The model as a device has it, which lists from its shelf."""
        return self.model.over(self.model.shelf())

    def recommend(self, user: Id, n: int = 10, **wishes: Unpack[Wishes]) -> Recommendations:
        """An unknown user gets a list marked as a fallback."""
        return next(self.recommend_each([user], n, **wishes))

    def recommend_each(
        self, users: Iterable[Id] | None = None, n: int = 10, **wishes: Unpack[Wishes]
    ) -> Iterator[Recommendations]:
        """A list for each of `users`; by default for everyone, in the order of `ratings.users`."""
        profiles = self.profiles
        if users is not None:
            profiles = profiles.take(self.ratings.users.positions(users))
        return self.shelved.recommend_each(profiles, n, **wishes)

    @cached_property
    def profiles(self) -> Profiles:
        """Everyone's ratings, numbered by the model's catalogue."""
        return self.ratings.over(self.model.catalogue).profiles

    def history(self, user: Id) -> list[Event]:
        """One user's ratings with their times; empty for an unknown user."""
        own = self.ratings.profiles.take(self.ratings.users.positions([user]))
        times = np.full(len(own.items), np.nan) if own.times is None else own.times
        return [
            Event(item, value, None if np.isnan(time) else time)
            for (item, value), time in zip(
                self.ratings.of(user).items(), times.tolist(), strict=True
            )
        ]

    def rank(self, user: Id, candidates: Candidates) -> Recommendations:
        return self.model.rank(self.history(user), candidates)

    def predict(self, user: Id, items: Iterable[Id]) -> Predictions:
        return self.model.predict(self.ratings.of(user), items)

    def similar_items(self, item: Id, n: int = 10) -> Recommendations:
        return self.model.similar_items(item, n)

    def save(self, path: FilePath) -> None:
        """Save the model alone."""
        self.model.save(path)


def check_readable(model: Model[Any], ratings: Ratings) -> None:
    """Refuse plays, or ratings on another scale, where the model would take them for its own."""
    check_ratings(ratings)
    if not (model.predicts_ratings and model.scale):
        return
    # A scale that was read from a few rows can fall short of the true one.
    beyond = abs(ratings.profiles.values - model.scale.middle) > model.scale.span
    if ratings.scale is None or beyond.any():
        given = f"ratings from {ratings.scale}" if ratings.scale else "plays"
        raise InputError(
            f"the model has the scale {model.scale}, and these are {given}; "
            "read both sources alike, with hushrec.read_split or with scale="
        )


class Watcher:
    """Hears how a long job is going. Subclass it to show that."""

    def note(self, text: str) -> None:
        """Something that a person should know now."""

    def advance(self, work: str, fraction: float | None) -> None:
        """`fraction` of `work` is done; None if that cannot be known."""

    def opened(self, task: Task) -> None:
        """A round of a simulation has opened, with this public state."""
