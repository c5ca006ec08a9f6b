"""One person's history, as callers give it to a model."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from hushrec.data.catalogue import Catalogue, Id, Ids, as_id, as_ids
from hushrec.data.profiles import Profiles
from hushrec.data.scale import Scale, checked_value
from hushrec.data.tags import Tags
from hushrec.data.traits import Traits
from hushrec.errors import InputError


@dataclass(frozen=True)
class Event:
    """A rating, or plays: `value` is then the event's weight. Only the order of times counts.

    `tags` describe an item that the model's catalogue lacks. A `dismissed` item, one marked
    "not interested", is never listed, and its likes are listed lower.
    """

    item: Id
    value: float = 1.0
    time: float | None = None
    tags: Iterable[str] = ()
    dismissed: bool = False

    def __post_init__(self) -> None:
        if not (self.time is None or (isinstance(self.time, Real) and math.isfinite(self.time))):
            raise InputError(f"a time is a number, such as time.time(), not {self.time!r:.60}")


History = Mapping[Any, float] | Iterable[Event]


@dataclass(frozen=True, eq=False)
class Person:
    """A history as models read it. `dismissed` has the latest last."""

    profile: Profiles
    dismissed: tuple[str, ...] = ()

    @classmethod
    def of(cls, history: History, catalogue: Catalogue, scale: Scale | None, keyed: bool) -> Self:
        """Plays add up and the latest rating holds. A dismissal holds until a later event.

        A `keyed` profile is numbered by its own items; any other drops what the catalogue lacks.
        """
        values: dict[str, float] = {}
        times: dict[str, float] = {}
        tags: dict[str, list[str]] = {}
        dismissed: dict[str, None] = {}
        for event in _in_order(history):
            item = as_id(event.item)
            dismissed.pop(item, None)
            if event.dismissed:
                dismissed[item] = None
                continue
            earlier = 0 if scale else values.get(item, 0)
            values[item] = earlier + checked_value(scale, item, event.value)
            if event.time is not None:
                times[item] = event.time
            if event.tags:
                tags[item] = as_ids(event.tags)
        values = {item: value for item, value in values.items() if item not in dismissed}
        if not keyed:
            return cls(Profiles.of_one(values, catalogue, scale, times), tuple(dismissed))
        known = [item for item in values if item in catalogue]
        if described := {item for item in known if item in tags and not catalogue.tags_of(item)}:
            known = [item for item in known if item not in described]
        others = [item for item in values if item not in catalogue or item in described]
        traits = catalogue.traits.take(catalogue.positions(known)).joined(
            Traits.named(others, Tags.of(tags.get(item, ()) for item in others))
        )
        profile = Profiles.of_one(values, Catalogue(Ids(known + others)), scale, times)
        return cls(profile.of(traits), tuple(dismissed))


def _in_order(history: History) -> list[Event]:
    if isinstance(history, Mapping):
        return [Event(item, value) for item, value in history.items()]
    events: list[Any] = list(history) if isinstance(history, Iterable) else [history]
    if not all(isinstance(event, Event) for event in events):
        raise InputError(
            "a model knows no users; pass one person's ratings as {item: value}, "
            "or a list of hushrec.Event"
        )
    # A dismissal without a time is about all that the person has done.
    return sorted(
        events, key=lambda e: (np.inf if e.dismissed else -np.inf) if e.time is None else e.time
    )
