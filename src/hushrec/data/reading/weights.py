"""A log of several types of event, and the weight of each."""

import math
import re
from collections.abc import Mapping

import numpy as np
import polars as pl

from hushrec.data.events import Numbers
from hushrec.data.reading.names import plain
from hushrec.data.reading.table import Table, counted, distinct, shown
from hushrec.errors import InputError

EVENT_OPTION = "--event NAME=WEIGHT (events=)"
MOST_TYPES = 1000

_PURCHASE = "purchase|buy|bought|order|sale|sold|transaction|checkout|paid"
_RETURN = "return|refund|cancel"
_DISLIKE = "skip|dislike|unlike|remove|hide|dismiss"
_OTHER = "view|pv|click|cart|basket|fav|wish|like|play|listen|watch|share|open|impression"
_EVENT = (
    rf"(?i)^\w*[ _-]?({_PURCHASE}|{_RETURN}|{_DISLIKE}|{_OTHER})(s|l?ed|d|list|orite|ourite|_\w+)?$"
)


def holds_events(texts: pl.Series) -> bool:
    """Whether cells such as "view", "add_to_cart" and "returned" make up a column."""
    types = texts.drop_nulls().unique()
    return 0 < len(types) <= 3 * types.str.contains(_EVENT).sum()


def event_weights(
    table: Table, column: int, given: Mapping[str, float] | None
) -> tuple[Numbers, list[str]]:
    """Each row's weight, and notes that say which type of event has which."""
    spellings, codes = distinct(table.texts(column).fill_null(""))
    if len(spellings) > MOST_TYPES:
        raise table.error(
            f"{table.label(column)} holds over {MOST_TYPES:,} types of event; "
            "name another with --event-column (event_column=), or none"
        )
    types = [text.strip().casefold() for text in spellings]
    asked = {str(name).strip().casefold(): weight for name, weight in (given or {}).items()}
    if not all(isinstance(each, int | float) and math.isfinite(each) for each in asked.values()):
        raise InputError(f"each weight in {EVENT_OPTION} must be a finite number")
    listed = ", ".join(map(shown, sorted(set(types))[:12]))
    if asked and asked.keys().isdisjoint(types):
        raise table.error(f"{EVENT_OPTION} names none of the events, which are: {listed}")

    # A return takes back a purchase. As an order's status, it is that purchase itself.
    returns = {name for name in types if re.search(_RETURN, name)}
    bought = [
        asked.get(name, 1) for name in {*types, *asked} - returns if re.search(_PURCHASE, name)
    ]
    undone = 0 if "status" in plain(table.name(column)) else -max(bought, default=1)
    usual = {name: 0.0 if re.search(_DISLIKE, name) else 1.0 for name in types}
    weights = {name: asked.get(name, undone if name in returns else usual[name]) for name in types}
    rows = dict.fromkeys(sorted(weights), 0)
    for name, count in zip(types, np.bincount(codes).tolist(), strict=True):
        rows[name] += count
    each = [f"{shown(name)} {weights[name]:g} ({counted(rows[name], 'row')})" for name in rows]
    note = f"The weight of each event: {', '.join(each[:12])}{', ...' * (len(each) > 12)}."
    if len(weights) > 1 and weights.keys() - asked.keys():
        note += f" Those with the same weight count alike; set it with {EVENT_OPTION}."
    unused = [f"No row has the event {shown(name)}." for name in sorted(asked.keys() - weights)]
    return np.array([weights[name] for name in types], np.float64)[codes], [note, *unused]
