"""Finding a title as people type it."""

import heapq
import re
import unicodedata
from collections.abc import Iterable

from hushrec.data.catalogue import Catalogue

# Letters that Unicode does not split into a plain one and an accent.
_PLAIN = {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "æ": "ae", "œ": "oe", "þ": "th"}
_LETTERS = str.maketrans(_PLAIN | {"\N{LATIN SMALL LETTER DOTLESS I}": "i"})
_SILENT = re.compile("[.'`\u2018\u2019\u02bc\u0300-\u036f]")
_WORD = re.compile(r"[^\W_]+")


class TitleSearch:
    """Finds the titles that hold every word of a query, whatever their accents and punctuation."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self._folded = {item: self._spellings(item) for item in catalogue}

    def matches(self, query: str, own: Iterable[str], most: int) -> tuple[list[str], int]:
        """The best matches, and how many there are. One's `own` items can always be found."""
        phrase, own = _fold(query), set(own)
        if not query.strip():
            return [], 0
        titles = self._folded | {item: self._spellings(item) for item in own - self._folded.keys()}
        words = set(phrase.split())
        for word in words:
            titles = {item: title for item, title in titles.items() if word in title}
        if not words:  # a name like "!!!"
            signs = query.strip()
            titles = {item: "" for item in titles if signs in self.catalogue.title(item)}

        def closeness(item: str) -> tuple[bool, bool, bool, int, str]:
            title = titles[item]
            return (
                not title.startswith(f" {phrase} "),
                f" {phrase} " not in title,
                not all(f" {word}" in title for word in words),
                len(shown := self.catalogue.title(item)),
                shown,
            )

        found = titles.keys() - (self.catalogue.withdrawn - own)
        return heapq.nsmallest(most, found, lambda item: (closeness(item), item)), len(found)

    def _spellings(self, item: str) -> str:
        """Between spaces. "AC/DC" is both "ac dc" and "acdc"."""
        title = self.catalogue.title(item) or item
        apart, joined = _fold(title), _fold(re.sub(r"[-/&]", "", title))
        return f" {apart} " if apart == joined else f" {apart} | {joined} "


def _fold(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.replace("\N{ACUTE ACCENT}", "")).casefold()
    return " ".join(_WORD.findall(_SILENT.sub("", letters.translate(_LETTERS))))
