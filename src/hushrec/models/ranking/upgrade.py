"""Models of format version 1, which had a row for each item and only the component `factors`."""

import numpy as np

from hushrec.data.catalogue import Catalogue
from hushrec.errors import FormatError
from hushrec.models.catalogue.keyed import newest_of
from hushrec.models.method import Shapes, State, misfit
from hushrec.models.ranking.scoring import COMPONENTS

_SERVED = "weights", "lifts", "popularity"


def from_version_1(catalogue: Catalogue, rank: int, old: State) -> State:
    """Arrays that give the same scores and similar items, and from which a training resumes."""
    items, keys = len(catalogue), catalogue.traits.keys
    shapes: Shapes = dict(
        dict.fromkeys([*_SERVED, "support", "support_variance", "loading_variance"], (items,))
        | dict.fromkeys(["factors", "loadings"], (items, rank))
        | dict.fromkeys(["size", "people"], (1,))
    )
    if problem := misfit(old, shapes):
        raise FormatError(f"malformed model: {problem}; train or fetch it again")
    # A head has the most used items first.
    order = np.argsort(-old["support"], kind="stable")
    keys = keys[order]
    old = old | {name: old[name][order] for name in shapes.keys() - {"size", "people"}}
    size, people, empty = old["size"][0], old["people"][0], np.zeros(0, np.float32)
    support, variance = old["support"] / size, old["support_variance"] / size**2
    usual_length = np.sqrt((old["factors"] ** 2).sum() / items)
    return (
        {name: np.append(old[name], np.float32(0)) for name in _SERVED}
        | newest_of(catalogue)
        | {
            "keys": keys,
            "tags": keys[:0],
            "rarities": empty,
            "blends": np.tile(np.array(COMPONENTS) == "factors", (2, 1)).astype(np.float32),
            "factors": np.pad(old["factors"], ((0, 1), (0, 0))),
            "factors_scales": np.ones(items + 1, np.float32),
            "tag_factors": empty.reshape(0, rank),
            "tag_factors_scales": empty,
            "spectrum": np.ones(rank, np.float32),
            "centre": np.zeros(rank, np.float32),
            "view": np.eye(rank, dtype=np.float32) * 2 / (usual_length or 1),
            "floor": np.zeros((), np.float32),
            "known": keys,
            "counts": support,
            "count_variance": variance,
            "support": support,
            "support_variance": variance,
            "loadings": old["loadings"] / size,
            "loading_variance": old["loading_variance"] / size**2,
            "heard": size * people,
            "people": people,
        }
    )
