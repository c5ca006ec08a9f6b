"""The recommender's rows for `factors`: how they start, and what is made public of them."""

import math
from typing import Any

import numpy as np

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Floats, Profiles
from hushrec.data.traits import Keys, Traits, find
from hushrec.errors import FormatError
from hushrec.models.catalogue.head import rows_of
from hushrec.models.catalogue.keyed import newest_of
from hushrec.models.catalogue.packing import packed
from hushrec.models.catalogue.tags import features, tag_table
from hushrec.models.factors.evidence import UNKNOWN
from hushrec.models.factors.support import popularities
from hushrec.models.factors.tastes import ItemFactors
from hushrec.models.method import Figures, Shapes, State, misfit
from hushrec.models.model import Model

_SCALARS = "mean", "offset", "error"
_BY_ROW = "biases", "loadings", "variances", "measured", "noises"
_EARLIER = "earlier_"

# A first guess in standard units: people's means spread widely, and each has 36 ratings.
_OFFSET, _ERROR, _RATINGS = 1.0, 0.8, 36.0
# An earlier model's support has drifted by this part, and its scalars by this variance.
_FASHION, _DRIFT = 0.2, 0.003
_SETTLED = 6.0  # the age, in rounds, at which a warm start begins
_TINY = 1e-9


def first_state(figures: Figures, rng: np.random.Generator, earlier: Model[Any] | None) -> State:
    """All that needs no head. An earlier model's rows wait for one."""
    numbers = {
        "mean": 0.0,
        "offset": _OFFSET,
        "error": _ERROR,
        "trust": 1.0,
        "length": math.sqrt(_RATINGS) if figures.noise else _RATINGS,
        "devices": float(figures.devices),
        "used": 0.0,
        "age": 0.0,
        "heard": False,
    }
    state = {name: np.array(number) for name, number in numbers.items()}
    # `doubts` are the variances of the mean, the offset and the error.
    state |= {"doubts": np.ones(3), "last_round": np.zeros(2), "seed": rng.integers(2**63, size=2)}
    if earlier is None:
        return state
    state |= {name: earlier.parameters[name] for name in (*_SCALARS, "trust")}
    state |= {_EARLIER + name: array for name, array in _evidence(figures, earlier).items()}
    return state | {"doubts": np.full(3, _DRIFT), "age": np.array(_SETTLED)}


def _evidence(figures: Figures, earlier: Model[Any]) -> State:
    old, people = earlier.parameters, earlier.figures.devices
    measured, noises, popularity = (
        old[n].astype(float) for n in ("measured", "noises", "popularity")
    )
    # The ratings of people who have joined since are missing from the evidence. They say half as
    # much of a loading as of a bias.
    missing = max(1 - people / figures.devices, 0) * old["error"] / (popularity * people + _TINY)
    noises += missing[:, None] * np.r_[0, 1, [2] * (measured.shape[1] - 2)]
    if bool(figures.noise) != bool(earlier.figures.noise):  # the two weigh raters differently
        measured[:, 0] = popularity / (math.sqrt(max(popularity.sum(), 1)) if figures.noise else 1)
        noises[:, 0] = 0
    support = np.abs(measured[:, 0])
    noises[:, 0] += (_FASHION * (support + np.median(support))) ** 2
    factors = ItemFactors.of(old)
    rows = factors.biases, factors.loadings, factors.variances, measured, noises
    return dict(zip(_BY_ROW, rows, strict=True)) | {"keys": old["keys"]}


def with_head(
    figures: Figures, state: State, traits: Traits, keys: Keys, counts: Floats, rank: int
) -> State:
    """The state with a row for each key. `counts` are the items', as far as they are known."""
    rows, use = len(keys), np.maximum(counts, 0) + _TINY
    fresh = {
        "biases": np.zeros(rows),
        "loadings": np.zeros((rows, rank)),
        "variances": np.zeros((rows, rank)),
        "measured": np.zeros((rows, 2 + rank)),
        "noises": np.full((rows, 2 + rank), UNKNOWN),
    }
    if _EARLIER + "keys" in state:
        places = find(state[_EARLIER + "keys"], keys)
        for name, array in fresh.items():
            array[places >= 0] = state[_EARLIER + name][places[places >= 0]]
    # What waited for the head is no longer needed.
    state = {n: a for n, a in state.items() if not n.startswith((_EARLIER, "items_", "listed"))}
    state |= fresh | _tags(figures, traits, keys, use)
    state |= {
        "keys": keys,
        "known": traits.keys,
        "counts": counts.astype(np.float32),
        "support": np.full(rows, 1 / rows),
        "popularity": np.zeros(rows),
        "last_support": np.zeros(rows),
        "emphasis": np.ones(rows),
        "mix": np.ones(1 + rank),
        "usual": np.zeros(1 + rank),
        "tag_effects": np.zeros((len(state["tags"]), 1 + rank)),
    }
    return state | popularities(figures, state) if figures.warm else state


def _tags(figures: Figures, traits: Traits, keys: Keys, use: Floats) -> State:
    """The table of tags; for each row, about how many items it holds and their mean features."""
    table = tag_table(figures, traits, use)
    rows = rows_of(keys, traits)
    items = np.flatnonzero(rows >= 0)
    shares = use[items] / np.bincount(rows[items], use[items], len(keys))[rows[items]]
    held = Profiles.from_entries(rows[items], items, shares, (len(keys), len(traits)))
    means = held.matrix() @ features(traits, table["tags"])
    return table | {
        "members": 1 / np.where(held.counts, held.totals(held.values**2), 1),
        "feature_starts": means.indptr,
        "feature_tags": means.indices,
        "feature_values": means.data.astype(np.float32),
    }


def public_rows(state: State) -> State:
    """The rows as devices get them."""
    variances = state["variances"].mean(axis=1, keepdims=True)
    shares = state["support"] @ state["variances"] / (state["support"] @ variances + _TINY)
    return packed("item_loadings", state["loadings"]) | {
        "item_biases": _halved(state["biases"]),
        "item_variances": _halved(variances),
        "variance_shares": shares,
    }


def _halved(array: Floats) -> Floats:
    limit = float(np.finfo(np.float16).max)
    return np.clip(array, -limit, limit).astype(np.float16)


def model_arrays(state: State) -> State:
    """With the most rated rows first."""
    order = np.argsort(-state["support"] / state["members"], kind="stable")
    rows = public_rows(state) | {n: state[n].astype(np.float32) for n in ("measured", "noises")}
    rows |= {
        "keys": state["keys"],
        "popularity": np.minimum(state["popularity"], 1, dtype=np.float32),
    }
    shares = {"variance_shares": rows.pop("variance_shares")}
    rest = *_SCALARS, "trust", "usual", "tags", "rarities", "newest", "known", "counts"
    return (
        {name: array[order] for name, array in rows.items()}
        | {name: state[name] for name in rest}
        | shares
        | packed("tag_rows", state["tag_effects"])
    )


def from_version_1(catalogue: Catalogue, rank: int, old: State) -> State:
    """A model that had a row for each item by position, and no tags. It scores as it did."""
    items, keys = len(catalogue), catalogue.traits.keys
    shapes: Shapes = dict(
        dict.fromkeys(_SCALARS, ())
        | dict.fromkeys(("biases", "popularity"), (items,))
        | dict.fromkeys(("loadings", "variances"), (items, rank))
        | dict.fromkeys(("measured", "noises"), (items, 2 + rank))
    )
    if problem := misfit(old, shapes):
        raise FormatError(f"malformed model: {problem}; train or fetch it again")
    renamed = "biases", "loadings", "variances"
    return (
        {f"item_{name}" if name in renamed else name: array for name, array in old.items()}
        | {
            "item_loadings_scales": np.ones(items),
            "usual": np.zeros(1 + rank),
            "trust": np.ones(()),
        }
        | {"keys": keys, "known": keys, "counts": old["popularity"]}
        | {"variance_shares": np.ones(rank), "tags": keys[:0], "rarities": np.zeros(0)}
        | packed("tag_rows", np.zeros((0, 1 + rank)))
        | newest_of(catalogue)
    )
