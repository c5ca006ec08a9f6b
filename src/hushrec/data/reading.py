"""Reading ratings from files."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from hushrec.data.catalogue import Catalogue, Ids
from hushrec.data.files import FilePath
from hushrec.data.profiles import Profiles
from hushrec.data.ratings import Ratings
from hushrec.data.scale import Kind, Scale


def read_ratings(source: FilePath, *, kind: Kind | None = None) -> Ratings:
    """Read user, item and value from a CSV file with a header, or a TSV file without one."""
    commas = ".csv" in str(source)
    frame = pl.read_csv(
        str(source), has_header=commas, separator="," if commas else "\t", infer_schema=False
    )
    users, items, text = frame.get_columns()[:3]
    values = text.cast(pl.Float64).to_numpy()
    user_ids, item_ids = Ids(users.unique().sort()), Catalogue(items.unique().sort())
    shape = (len(user_ids), len(item_ids))
    profiles = Profiles.from_entries(
        users.rank("dense") - 1, items.rank("dense") - 1, values, shape
    )
    if kind == "plays" or (kind is None and values.max() > 100):
        return Ratings(user_ids, item_ids, profiles, None)
    step = float(np.diff(np.unique(values)).min())
    return Ratings(
        user_ids, item_ids, profiles, Scale(float(values.min()), float(values.max()), step)
    )


def read_split(train: FilePath, test: FilePath, **options: Any) -> tuple[Ratings, Ratings]:
    """Training and test rows over one catalogue and scale."""
    first, second = read_ratings(train, **options), read_ratings(test, **options)
    catalogue = first.catalogue.extended(second.catalogue)
    return first.over(catalogue), replace(second.over(catalogue), scale=first.scale)
