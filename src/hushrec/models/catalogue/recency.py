"""The order of a person's events. Only the order counts, so times may have any unit."""

import numpy as np
from numpy.typing import NDArray

from hushrec.data.profiles import Floats, Profiles


def places(profiles: Profiles) -> Floats:
    """Each entry's place from the person's latest, which has 1.

    Entries with one time share the mean of their places, and those with none come first in time.
    """
    if profiles.times is None or not len(profiles.times):
        return (profiles.counts[profiles.owners] + 1) / 2
    _, moments = np.unique(np.nan_to_num(-profiles.times, nan=np.inf), return_inverse=True)
    _, runs, lengths = np.unique(
        profiles.owners.astype(np.int64) << 32 | moments, return_inverse=True, return_counts=True
    )
    middles = np.cumsum(lengths) - (lengths - 1) / 2
    return np.asarray(middles[runs] - profiles.starts[profiles.owners])


def is_ordered(profiles: Profiles, places: Floats) -> NDArray[np.bool_]:
    """Whether each person has an event that is known to be later than another."""
    return profiles.totals(abs(2 * places - 1 - profiles.counts[profiles.owners])) > 0
