"""What the Jukebox page shows of a device, and what its buttons do."""

import heapq
import math
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote

from hushrec.data.catalogue import Catalogue
from hushrec.data.scale import Scale, checked_value
from hushrec.device.device import Device
from hushrec.errors import HushrecError, InputError

LISTED = 10
MAX_QUERY = 200

_MOST_BUTTONS = 11


class Outcome(NamedTuple):
    text: str
    tone: Literal["good", "wait", "bad"]


class TitleSearch:
    """Finds the titles that hold every word of a query, whatever their case and accents."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self._folded = {item: _fold(catalogue.titles.get(item) or item) for item in catalogue}

    def matches(self, query: str, rated: Iterable[str]) -> tuple[list[str], int]:
        """The shortest matches, and how many there are. What is rated can always be found."""
        words, own = _fold(query).split(), set(rated)
        if not words:
            return [], 0
        titles = self._folded | {item: _fold(item) for item in own - self._folded.keys()}
        for word in set(words):
            titles = {item: title for item, title in titles.items() if word in title}
        found = titles.keys() - (self.catalogue.withdrawn - own)
        best = heapq.nsmallest(LISTED, found, lambda item: (len(titles[item]), titles[item], item))
        return best, len(found)


class JukeboxPage:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._news: dict[str, Outcome | None] = {"synced": None, "rated": None}
        self._search, self._searched_as_of = TitleSearch(Catalogue([])), object()

    def values(self, query: str, sheet: int) -> dict[str, Any]:
        """For the template. `sheet` counts pages of the person's ratings, newest first."""
        device, query = self._device, query[:MAX_QUERY]
        ratings, traffic, version = device.ratings, device.traffic(), device.model_version
        # Only a sync changes the catalogue, and a large one is slow to read.
        if (as_of := (version, traffic.requests[-1:])) != self._searched_as_of:
            self._search, self._searched_as_of = TitleSearch(device.catalogue), as_of
        found, found_count = self._search.matches(query, ratings)
        sheets = max(1, math.ceil(len(ratings) / LISTED))
        sheet = min(max(sheet, 1), sheets)
        # The list comes first, because it draws on the quota.
        return self._list(version) | {
            **self._news,
            "deployment": device.deployment,
            "levels": levels(device.deployment.policy.scale),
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
            "sent": device.sent(),
            "traffic": traffic,
        }

    def act(self, form: Mapping[str, str]) -> None:
        """Do what a form asks. The page tells the outcome until the next one."""
        kind = "synced" if "sync" in form else "rated"
        try:
            outcome = self._sync() if "sync" in form else Outcome(self._rate(form), "good")
        except HushrecError as error:
            outcome = Outcome(f"Not {kind}: {error}.", "bad")
        self._news = self._news | {"rated": None, kind: outcome}

    def _list(self, version: int | None) -> dict[str, Any]:
        try:
            best = self._device.recommend(LISTED) if version else None
            because = self._device.explain(best.items) if best else {}
        except HushrecError as error:
            return {"best": None, "trouble": str(error)}
        return {"best": best, "because": because, "trouble": ""}

    def _rate(self, form: Mapping[str, str]) -> str:
        if "item" not in form:
            raise InputError("the form names no item; reload the page")
        # Quoted, because a browser would rewrite line breaks in an id.
        item, scale = unquote(form["item"]), self._device.deployment.policy.scale
        title = self._search.catalogue.title(item)
        if "forget" in form:
            self._device.forget([item])
            return f"Removed {title}."
        value = checked_value(scale, title, form.get("value"))
        self._device.rate(item, value)
        return f"Rated {title}: {value:g}." if scale else f"Added a play of {title}."

    def _sync(self) -> Outcome:
        synced = self._device.sync(attempts=1)
        report = "A report was sent." if synced.reported else "No report was sent."
        if synced.answers:
            report += f" Answers given to neighbour queries: {synced.answers}."
        if query := synced.query:
            so_far = f"{query.stage}: {query.answered} of {query.wanted} peers so far"
            report += f" Your query is {'answered' if query.stage == 'done' else so_far}."
        if synced.refusal:
            return Outcome(f"Synced. {report} Refused: {synced.refusal}.", "wait")
        return Outcome(f"Synced. {report}", "good")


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


def _fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text).casefold()
    return "".join(each for each in letters if not unicodedata.combining(each))
