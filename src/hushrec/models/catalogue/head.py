"""The head: the items that get rows of their own, and the tags whose rows pool the rest.

A head is a list of keys: items from the most used down, then tags from the most used down.
"""

from dataclasses import replace

import numpy as np

from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.data.traits import Index, Keys, Traits
from hushrec.models.method import Figures

_ITEMS_PER_POOL = 15


def head_rows(figures: Figures, width: int, tail: int) -> int:
    """As many rows of this width as a report holds."""
    return max(min(figures.items, (figures.cap - tail) // width), 1)


def chosen_head(traits: Traits, counts: Floats, rows: int, *, pooled: bool) -> Keys:
    """The head for these noisy `counts`. If `pooled`, and items do not fit, tags get a part."""
    order = np.argsort(-counts, kind="stable")
    tags, which = traits.vocabulary
    pools = min(len(tags), rows // (_ITEMS_PER_POOL + 1)) if pooled and rows < len(traits) else 0
    rest = np.maximum(counts, 0)
    rest[order[: rows - pools]] = 0
    masses = np.bincount(which, rest[traits.owners], len(tags))
    busiest = np.argsort(-masses, kind="stable")[:pools]
    return np.concatenate([traits.keys[order[: rows - pools]], tags[busiest]])


def rows_of(head: Keys, traits: Traits) -> Positions:
    """Each item's own row; or else the last row among its tags', which is the rarest; or -1."""
    index = Index(head)
    rows = index.find(traits.keys)
    outside = rows[traits.owners] < 0
    np.maximum.at(rows, traits.owners[outside], index.find(traits.tags[outside]))
    return rows


def gathered(head: Keys, profiles: Profiles, pooled: float = 1) -> Profiles:
    """On a device: its values, moved to the head's rows. Those in a pool are times `pooled`."""
    own = profiles.compacted()
    rows = rows_of(head, own.traits)
    values = own.values * np.where(head[rows] == own.traits.keys, 1, pooled)[own.items]
    return merged(replace(own, values=values), rows[own.items], len(head))


def merged(profiles: Profiles, rows: Positions, count: int) -> Profiles:
    """The values in `rows`, one for each entry. Those of one row add up, and row -1 is dropped."""
    placed = Profiles(profiles.starts, rows.astype(np.int32), profiles.values, count)
    matrix = placed.keep(rows >= 0).matrix()
    matrix.sum_duplicates()
    return Profiles(matrix.indptr, matrix.indices, matrix.data, count)
