"""What the Jukebox page shows of a device, and what its buttons do."""

import math
from collections import Counter
from collections.abc import Mapping
from threading import Lock
from typing import Any, NamedTuple
from urllib.parse import unquote

from hushrec.data.catalogue import Catalogue
from hushrec.data.scale import Scale, checked_value
from hushrec.device.device import Device
from hushrec.errors import HushrecError, InputError
from hushrec.models.history import Event
from hushrec.protocol.accounting import best_guess, best_guess_of_fact
from hushrec.service.pages import Outcome
from hushrec.service.pages.search import TitleSearch
from hushrec.service.pages.syncing import Syncing

LISTED = 10
MAX_QUERY = 200

_MOST_BUTTONS = 11
_TAGS_IN_A_REASON = 2


class Reason(NamedTuple):
    """A liked item that raised the score, and the tags that the two share.

    Without such an item, the tags are those that any liked items share.
    """

    item: str | None
    tags: list[str]


class _Undo(NamedTuple):
    item: str
    events: list[Event]


class JukeboxPage:
    def __init__(self, device: Device) -> None:
        self._device, self._scale = device, device.deployment.policy.scale
        self.syncing = Syncing(device)
        self._acting = Lock()
        self._news: Outcome | None = None
        self._undo: _Undo | None = None
        self._search, self._searched_as_of = TitleSearch(Catalogue([])), object()

    def values(self, query: str, sheet: int) -> dict[str, Any]:
        """For the template. `sheet` counts pages of the person's ratings, newest first."""
        device, query, syncing = self._device, query[:MAX_QUERY], self.syncing.seconds
        news, self._news = self._news, None
        ratings, traffic, version = device.ratings, device.traffic(), device.model_version
        # Only a sync changes the catalogue, and a large one is slow to read.
        if (as_of := (version, traffic.requests[-1:])) != self._searched_as_of:
            self._search, self._searched_as_of = TitleSearch(device.catalogue), as_of
        found, found_count = self._search.matches(query, ratings, LISTED)
        sheets = max(1, math.ceil(len(ratings) / LISTED))
        sheet, budget = min(max(sheet, 1), sheets), device.deployment.policy.budget
        # The list comes first, because it draws on the quota.
        return self._list(ratings) | {
            "news": news,
            "undo": self._undo,
            "syncing": syncing,
            "synced": self.syncing.outcome(traffic.requests),
            "deployment": device.deployment,
            "levels": levels(self._scale),
            "catalogue": self._search.catalogue,
            "query": query,
            "found": found,
            "found_count": found_count,
            "ratings": ratings,
            "newest": [*reversed(ratings)][(sheet - 1) * LISTED : sheet * LISTED],
            "sheet": sheet,
            "sheets": sheets,
            "version": version,
            "spent": device.budget(),
            "period_guess": best_guess(budget.epsilon, budget.delta),
            "life_guess": best_guess(budget.lifetime_epsilon, budget.delta),
            "period_fact_guess": best_guess_of_fact(budget.epsilon, budget.delta),
            "life_fact_guess": best_guess_of_fact(budget.lifetime_epsilon, budget.delta),
            "sent": device.sent(),
            "traffic": traffic,
        }

    def act(self, form: Mapping[str, str]) -> None:
        """Do what a form asks. The next page tells the outcome, once."""
        if "sync" in form:
            self.syncing.start()
            return
        with self._acting:
            try:
                self._news = Outcome(self._change(form), "good")
            except HushrecError as error:
                self._news = Outcome(f"Nothing was changed: {error}.", "bad")

    def _list(self, ratings: Mapping[str, float]) -> dict[str, Any]:
        catalogue, scale = self._search.catalogue, self._scale
        try:
            best = self._device.recommend(LISTED) if len(catalogue) else None
            because = self._device.explain(best.items) if best else {}
        except HushrecError as error:
            return {"best": None, "trouble": str(error)}
        liked = (item for item, value in ratings.items() if value > (scale.middle if scale else 0))
        tastes = Counter(tag for item in liked for tag in catalogue.tags_of(item))

        def reason(item: str) -> Reason:
            cause = because.get(item)
            shared = tastes.keys() & catalogue.tags_of(item)
            shared = shared.intersection(catalogue.tags_of(cause)) if cause else shared
            return Reason(cause, sorted(shared, key=lambda t: (-tastes[t], t))[:_TAGS_IN_A_REASON])

        reasons = {item: reason(item) for item in best.items} if best else {}
        return {"best": best, "reasons": reasons, "trouble": ""}

    def _change(self, form: Mapping[str, str]) -> str:
        if "item" not in form:
            raise InputError("the form names no item; reload the page")
        # Quoted, because a browser would rewrite line breaks in an id.
        device, item = self._device, unquote(form["item"])
        title = self._search.catalogue.title(item)
        if "undo" in form:
            if not self._undo or self._undo.item != item:
                raise InputError("only the latest change can be undone, and only once")
            device.restore(item, self._undo.events)
            self._undo = None
            return f"{title} is back."
        if "forget" in form or "dismiss" in form:
            before = [event for event in device.events if event.item == item]
            if "dismiss" in form:
                if not (before and before[-1].dismissed):
                    device.dismiss(item)
                    self._undo = _Undo(item, before)
                return f"{title} will not be offered again."
            # A second click must not take the place of what the first can undo.
            if device.forget([item]):
                self._undo = _Undo(item, before)
            return f"Removed {title}."
        value = _on_a_step(self._scale, checked_value(self._scale, title, form.get("value")))
        device.rate(item, value)
        self._undo = None
        return f"Rated {title}: {value:g}." if self._scale else f"Added a play of {title}."


def _on_a_step(scale: Scale | None, value: float) -> float:
    if scale and scale.step and value != scale.high:
        steps = (value - scale.low) / scale.step
        if not math.isclose(steps, round(steps), abs_tol=1e-6):
            raise InputError(f"{value:g} is not on the scale {scale} in steps of {scale.step:g}")
    return value


def levels(scale: Scale | None) -> list[float]:
    """The values that get a button each; none if the scale needs a number field."""
    if scale is None:
        return []
    steps = scale.span / (scale.step or 1)
    if not math.isclose(steps, round(steps)) or not (1 if scale.step else 2) <= steps:
        return []
    count = round(steps)
    if count >= _MOST_BUTTONS:
        return []
    inner = [round(scale.low + scale.span * n / count, 9) for n in range(1, count)]
    return [scale.low, *inner, scale.high]
