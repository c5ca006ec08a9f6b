"""From scores to a list: what may be on it, and how it is varied."""

from collections.abc import Callable, Iterable
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from hushrec.data.catalogue import Catalogue, Id, as_ids
from hushrec.data.profiles import Floats, Positions
from hushrec.limits import check_setting

SHORTLIST = 200
"""How many items beyond a list's end may move up into it."""

_MOST_VARIED = 100
_MOST_DISMISSED = 20


class Wishes(TypedDict, total=False):
    """What a caller may ask of a list."""

    exclude: Iterable[Id]
    with_tags: Iterable[str]
    """Only items that have all of these."""
    without_tags: Iterable[str]
    """No item that has any of these."""
    repeats: bool
    """Whether the person's own items may be listed, as with music and groceries."""
    variety: float
    """From 0, the best items, to 1, items as unlike each other as the shortlist allows."""


def unwanted(catalogue: Catalogue, wishes: Wishes) -> Positions:
    """The items that these wishes bar."""
    if unknown := wishes.keys() - Wishes.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    check_setting("variety", wishes.get("variety"), 0.0, 1.0)
    barred, excluded = np.zeros(len(catalogue), bool), wishes.get("exclude", ())
    barred[[item for item in catalogue.positions(excluded) if item >= 0]] = True
    for tag in as_ids(wishes.get("with_tags", ())):
        barred |= ~_having(catalogue, tag)
    for tag in as_ids(wishes.get("without_tags", ())):
        barred |= _having(catalogue, tag)
    return np.flatnonzero(barred)


def _having(catalogue: Catalogue, tag: str) -> NDArray[np.bool_]:
    tags, has = catalogue.tags, np.zeros(len(catalogue), bool)
    if tag in tags.names:
        has[tags.owners[tags.indices == tags.names.index(tag)]] = True
    return has


def top(scores: Floats, n: int) -> tuple[Positions, Floats]:
    """The positions and values of each row's `n` largest scores, best first."""
    check_setting("n", n or 0, 1, 10**9)
    rest = max(scores.shape[1] - int(n), 0)
    chosen = np.sort(np.argpartition(scores, rest, axis=1)[:, rest:], axis=1)
    order = np.argsort(-np.take_along_axis(scores, chosen, 1), axis=1, kind="stable")
    best = np.take_along_axis(chosen, order, 1)
    return best, np.take_along_axis(scores, best, 1)


def reordered(
    items: Positions,
    scores: Floats,
    n: int,
    variety: float,
    dismissed: Positions,
    alike: Callable[[int, Positions], Floats],
) -> tuple[Positions, Floats]:
    """The first `n` of a shortlist, once likeness to dismissed and to listed items has cost.

    This is maximal marginal relevance (Carbonell and Goldstein, SIGIR 1998). Being just like a
    dismissed item costs the whole spread of the shortlist's scores.
    """
    items, scores = items[scores > -np.inf], scores[scores > -np.inf].astype(float)
    if not len(items):
        return items, scores
    spread, nearest = np.ptp(scores) or 1.0, np.zeros(len(items))
    for item in dismissed[-_MOST_DISMISSED:].tolist():
        nearest = np.fmax(nearest, alike(item, items))
    merits, nearest = (scores - spread * nearest) * max(1 - variety, 1e-6), np.zeros(len(items))
    values, left = merits.copy(), np.ones(len(items), bool)
    for _ in range(min(n, len(items), _MOST_VARIED) - 1 if variety else 0):
        chosen = np.where(left, values, -np.inf).argmax()
        left[chosen] = False
        nearest = np.fmax(nearest, alike(int(items[chosen]), items))
        values[left] = (merits - variety * spread * nearest)[left]
    order = np.argsort(-values, kind="stable")[:n]
    return items[order], values[order]
