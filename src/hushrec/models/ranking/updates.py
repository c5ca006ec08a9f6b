"""How the recommender's state starts, and what it makes of the counts and of an estimate."""

from typing import Any

import numpy as np

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Floats, Profiles
from hushrec.data.traits import Traits, find
from hushrec.models.catalogue.census import census_counts, census_state, is_hashed
from hushrec.models.catalogue.head import chosen_head, rows_of
from hushrec.models.catalogue.keyed import newest_of
from hushrec.models.catalogue.packing import packed
from hushrec.models.catalogue.tags import Sparse, features, tag_table
from hushrec.models.catalogue.tally import chosen_rivals
from hushrec.models.method import Figures, State
from hushrec.models.model import Model
from hushrec.models.ranking.blends import CANDIDATES, USUAL
from hushrec.models.ranking.estimate import Estimate, positive
from hushrec.models.ranking.means import ONE_PERSON, UNKNOWN, Mean, drift, merged

_EARLIER = "earlier_"
_MISTAKEN = 100  # a bucket may be full of other items, so a count by rows replaces its own


def first_state(
    figures: Figures, catalogue: Catalogue, rng: np.random.Generator, earlier: Model[Any] | None
) -> State:
    traits = catalogue.traits
    state = traits.arrays() | census_state(figures, traits) | newest_of(catalogue)
    state |= {
        "counts": np.zeros(len(traits)),
        "count_variance": np.full(len(traits), UNKNOWN),
        "blends": np.stack([USUAL, USUAL]),
        "seed": rng.integers(2**63, size=2),
    }
    if earlier is None:
        return state
    old = earlier.parameters
    heard, places = float(old["heard"]), find(old["known"], traits.keys)
    drifted = old["count_variance"] + drift(_use(old), heard)
    kept = {"keys": old["keys"]} | Estimate.of(old).arrays()
    return (
        state
        | {_EARLIER + name: array for name, array in kept.items()}
        | {
            "counts": np.append(old["counts"], 0)[places],
            # An earlier model counts for half, as tastes drift.
            "count_variance": np.append(2 * drifted, UNKNOWN)[places],
            "blends": old["blends"],
        }
    )


def after_census(
    figures: Figures, state: State, mean: Mean, shape: tuple[int, int], recounted: bool
) -> State:
    """With a head of `shape`, the table of tags, and the head's support."""
    traits, rows = Traits.of(state), shape[0]
    fresh = census_counts(figures, traits, mean.rows[:, 0], mean.noise)
    error = mean.noise**2 + mean.absence(np.maximum(fresh, 0) + ONE_PERSON / mean.heard)
    counts, variance = merged((state["counts"], state["count_variance"]), (fresh, error))
    keys = chosen_head(traits, counts, rows, pooled=recounted)
    places, doubt = traits.find(keys), _MISTAKEN if recounted and is_hashed(figures) else 1
    state = state | {
        "counts": counts,
        "count_variance": variance,
        "keys": keys,
        "support": np.append(counts, 0)[places],
        "support_variance": np.append(doubt * variance, UNKNOWN)[places],
        "loadings": np.zeros(shape),
        "loading_variance": np.full(rows, UNKNOWN),
        "heard": np.array(mean.heard),
        "people": np.array(float(mean.people)),
    }
    state |= tag_table(figures, traits, _use(state))
    return state | _row_features(state, traits)


def estimate_of(state: State) -> Estimate:
    if not len(state["tags"]):
        return Estimate.of(state)
    starts, tags, values = (state[f"features_{part}"] for part in ("starts", "tags", "values"))
    return Estimate.of(state, Profiles(starts, tags, values, len(state["tags"])).matrix())


def ready_for_tastes(state: State, estimate: Estimate) -> tuple[State, Estimate]:
    """After the counts: the probe's first directions, and an earlier model's loadings."""
    rng, rank = np.random.default_rng(state["seed"]), estimate.loadings.shape[1]
    jitter = rng.standard_normal(estimate.loadings.shape, np.float32)
    if estimate.features is not None:
        # Items that share tags start near each other.
        jitter += (
            2 * estimate.features @ rng.standard_normal((len(state["tags"]), rank), np.float32)
        )
    old = {n.removeprefix(_EARLIER): state[n] for n in state if n.startswith(_EARLIER)}
    if old:
        estimate = estimate.carrying(Estimate.of(old), find(old["keys"], state["keys"]))
    kept = {name: array for name, array in state.items() if not name.startswith(_EARLIER)}
    return kept | {"jitter": jitter}, estimate


def probing(figures: Figures, state: State, estimate: Estimate, testers: float) -> State:
    """What devices need to find their tastes."""
    weights: Floats
    if estimate.blind:
        # Everyone gets the same taste, so the next sum is the support once more.
        weights = np.ones(len(estimate.support))
        probe: Floats = np.outer(weights, np.eye(1, estimate.loadings.shape[1]))
    else:
        weights, probe = estimate.weights, estimate.probe(state["jitter"], not figures.noise)
    return packed("probe", probe, 8 if figures.noise else 16) | {
        "emphasis": weights.astype(np.float32),
        "leave_out": np.array(bool(figures.noise) and not estimate.blind),
        "testers": np.array(0.0 if estimate.blind else testers),
    }


def tallying(figures: Figures, state: State, estimate: Estimate) -> State:
    """What devices need to try the blends: the model so far, and some rivals."""
    rivals = chosen_rivals(figures, Traits.of(state), _use(state | _counts(state, estimate)))
    return scoring(figures, state, estimate) | rivals | {"candidates": CANDIDATES}


def scoring(figures: Figures, state: State, estimate: Estimate) -> State:
    counts, outside = state["counts"], find(state["keys"], state["items_keys"]) < 0
    usual = counts[outside].mean() if outside.any() else np.median(counts)
    arrays = _single(estimate.scoring(float(usual), not figures.noise))
    return arrays | {name: state[name] for name in ("keys", "tags", "rarities", "blends")}


def checkpoint(state: State, estimate: Estimate) -> State:
    return _single(estimate.arrays() | _counts(state, estimate)) | {"known": state["items_keys"]}


def _counts(state: State, estimate: Estimate) -> State:
    """Every item's count, where the head's own have the last word."""
    rows = find(state["keys"], state["items_keys"])
    return {
        "counts": np.where(rows < 0, state["counts"], estimate.support[rows]),
        "count_variance": np.where(
            rows < 0, state["count_variance"], estimate.support_variance[rows]
        ),
    }


def _use(state: State) -> Floats:
    return positive(state["counts"], state["count_variance"], float(state["heard"]))


def _row_features(state: State, traits: Traits) -> State:
    """Each row's tags. Those of a pool are the mean of its items', by their use."""
    from scipy.sparse import csr_array

    rows, count = rows_of(state["keys"], traits), len(state["keys"])
    items = np.flatnonzero(rows >= 0)
    rows, use = rows[items], _use(state)[items]
    shares = (use / np.bincount(rows, use, count)[rows]).astype(np.float32)
    members: Sparse = csr_array((shares, (rows, items)), shape=(count, len(traits)))
    own = members @ features(traits, state["tags"])
    return {
        "features_starts": own.indptr,
        "features_tags": own.indices,
        "features_values": own.data,
    }


def _single(arrays: State) -> State:
    plain = {name: np.asarray(array) for name, array in arrays.items()}
    return {n: a.astype(np.float32) if a.dtype.kind == "f" else a for n, a in plain.items()}
