"""The blends between which the tally chooses, as weights of `scoring.COMPONENTS`."""

from itertools import product

import numpy as np

from hushrec.data.profiles import Floats

# Popularity, factors and taste: from the plain low-rank fit, which suits long histories, to the
# angle between tastes alone, which suits short ones.
_FORMS = (0, 1, 0), (0.4, 0.5, 1.8), (0.4, 0.5, 4.5), (0.8, 0, 3.5), (0.8, 0, 8)
_TAGS = 0, 0.8, 2.4
_RECENT = 0, 0.4, 0.8


def _blend(form: tuple[float, float, float], tags: float, recent: float) -> Floats:
    popularity, factors, taste = form
    parts = np.outer([taste, tags], [1 - recent, recent])
    return np.array([popularity, factors, *parts.ravel()], np.float32)


USUAL = _blend(_FORMS[0], _TAGS[1], 0)
CANDIDATES = np.stack([_blend(*each) for each in product(_FORMS, _TAGS, _RECENT)])
