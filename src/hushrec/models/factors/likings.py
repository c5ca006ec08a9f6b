"""A person's liking for tags. It is worked out on their device, and costs no privacy."""

import numpy as np

from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.data.scale import Scale
from hushrec.data.traits import Traits
from hushrec.models.catalogue.tags import Leanings, features
from hushrec.models.factors.tastes import ItemFactors

_FEW_RATINGS = 8  # with so many ratings of a tag, half of their mean miss is put down to chance
_USUAL_SQUARE = 0.03  # of an item's liking, in error variances: the trial's unit
_LARGEST_SAY = 3  # one person's, in that unit


def likings(profiles: Profiles, misses: Floats) -> Leanings:
    """People × tags: the damped mean of how far the ratings with a tag lay above the model's."""
    tagged = features(profiles.traits)
    counts = profiles.matrix(np.ones(len(misses))) @ tagged.sign()
    counts.data = 1 / (counts.data + _FEW_RATINGS)
    return Leanings((profiles.matrix(misses) @ tagged) * counts, profiles.traits.vocabulary[0])


def liking_of(tags: Leanings, people: Positions, items: Traits) -> Floats:
    """What the tags of `items[n]` add to a rating by `people[n]`."""
    tagged = features(items, tags.tags).tocoo()
    if not tagged.nnz:
        return np.zeros(len(items))
    entries = tags.matrix[people[tagged.row], tagged.col] * tagged.data
    return np.bincount(tagged.row, entries, len(items)).astype(float)


def trial(factors: ItemFactors, profiles: Profiles, scale: Scale) -> Floats:
    """People × 2. Over everyone, the first over the second is how far likings can be trusted.

    The ratings of items with an even key give a taste and likings, which are tried on the others.
    """
    even = profiles.traits.keys[profiles.items] % 2 == 0
    shown, hidden = profiles.keep(even), profiles.keep(~even)
    tastes = factors.tastes(shown, scale)[0]
    tags = likings(shown, factors.misses(shown, scale, tastes))
    said = liking_of(tags, hidden.owners, hidden.traits.take(hidden.items))
    sums = [hidden.totals(said * each) for each in (factors.misses(hidden, scale, tastes), said)]
    unit = np.maximum(hidden.counts, 1) * (_USUAL_SQUARE * factors.error)
    return np.asarray(np.column_stack(sums) / unit[:, None]).clip(-_LARGEST_SAY, _LARGEST_SAY)
