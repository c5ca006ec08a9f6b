"""A model that knows items by key, so that it scores any catalogue."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hushrec.data.catalogue import Catalogue, Ids
from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.data.traits import find
from hushrec.limits import check_setting
from hushrec.models.catalogue.shelf import shelved
from hushrec.models.catalogue.tags import Leanings, Sparse, features, usual_for_tags
from hushrec.models.lists import top
from hushrec.models.method import Shapes, State
from hushrec.models.model import SHELF_BYTES, AnyMethod, Model

_PLACES_PER_NEW_ITEM = 10
_SHORTEST_WITH_NEW = 5
_SUITS = 0.5  # of the tag likeness that the person's list has on average


def newest_of(catalogue: Catalogue) -> State:
    """What lets a device tell the items that were added after this catalogue."""
    return {"newest": np.array(0.0 if catalogue.added is None else np.nanmax(catalogue.added))}


class KeyedModel(Model[AnyMethod]):
    """Its arrays include the head's `keys`, the table of `tags` and `rarities`, and `newest`.

    Its checkpoint includes the keys of all items `known` to the training, and their `counts`.
    """

    def shapes(self) -> Shapes:
        table = dict.fromkeys(("tags", "rarities"), (self.length("tags"),))
        return table | {"keys": (self.length("keys"),), "newest": ()}

    def checkpoint(self) -> Shapes:
        return dict.fromkeys(("known", "counts"), (self.figures.items,))

    def length(self, name: str) -> int:
        """The size of an array that may be missing, in a damaged model."""
        return self.parameters[name].size if name in self.parameters else 0

    def described(self, profiles: Profiles) -> Profiles:
        """The entries whose item has a row or a tag, numbered by only their own items."""
        if profiles.catalogue is None:
            profiles = profiles.of(self.catalogue)
        own = profiles.compacted()
        telling = (find(self.parameters["keys"], own.traits.keys) >= 0) | (own.traits.counts > 0)
        return own if telling.all() else own.keep(telling[own.items])

    def is_personal(self, profiles: Profiles) -> NDArray[np.bool_]:
        return self.described(profiles).counts > 0

    def shelf(self, catalogue: Catalogue | None = None, size: int = SHELF_BYTES) -> Catalogue:
        check_setting("the size of a shelf", size, 1_000, 2**40)
        whole = self.catalogue if catalogue is None else catalogue
        new = self._new_in(whole)
        kept = shelved(whole, self._merits(whole), new, size)
        # A device tells the new items by their dates alone.
        newest = float(self.parameters["newest"])
        added = np.full(len(whole), np.nan) if whole.added is None else whole.added
        misdated = new != (added > newest)
        if len(kept) == len(whole) and whole.vectors is None and not misdated.any():
            return whole
        return Catalogue(
            Ids(whole[item] for item in kept.tolist()),
            whole.titles,
            whole.withdrawn,
            tags=whole.all_tags.take(kept),
            added=np.where(misdated, np.where(new, newest + 1, np.nan), added)[kept],
        )

    def popularity(self) -> Floats:
        """Scores that list the most used items first, as the head does."""
        rows = find(self.parameters["keys"], self.catalogue.traits.keys)
        return np.where(rows < 0, -np.inf, -rows).astype(np.float32)

    def shared_tags(self, item: int, among: Positions | slice) -> Floats:
        """The cosine between the item's tags and those of the others."""
        own = self._features[[item]].toarray()[0]
        others = self._features if isinstance(among, slice) else self._features[among]
        return np.asarray(others @ own)

    def _positions(self, profiles: Profiles) -> Positions:
        if profiles.catalogue is None or profiles.catalogue is self.catalogue:
            return profiles.items
        return self.catalogue.traits.find(profiles.traits.keys[profiles.items])

    def _candidate_scores(self, profile: Profiles, candidates: Catalogue) -> Floats:
        return np.asarray(self.over(candidates).scores(profile)[0])

    def _make_room(self, profiles: Profiles, scores: Floats, n: int) -> None:
        """Raise the best new items that suit a person's tags, each to the last of ten places.

        No sum has counted them, so their scores alone would never list them.
        """
        n = min(n, scores.shape[1])
        if not len(self._new) or n < _SHORTEST_WITH_NEW:
            return
        own = self.described(profiles)
        leanings = Leanings.of(self.parameters, own, np.ones(len(own.items)))
        likeness = (self._features @ leanings.over(self.catalogue.traits.vocabulary[0])).T
        listed, values = top(scores, n)
        usual = np.take_along_axis(likeness, listed[:, :_PLACES_PER_NEW_ITEM], 1).mean(axis=1)
        suits = likeness[:, self._new] > _SUITS * usual[:, None]
        slots = math.ceil(n / _PLACES_PER_NEW_ITEM)
        chosen, own_values = top(np.where(suits, scores[:, self._new], -np.inf), slots)
        ahead = np.arange(chosen.shape[1])
        last = np.minimum((ahead + 1) * _PLACES_PER_NEW_ITEM, n) - 1 - ahead
        people, slot = np.nonzero(own_values > -np.inf)
        raised = np.maximum(own_values, np.nextafter(values[:, last], np.inf))
        scores[people, self._new[chosen[people, slot]]] = raised[people, slot]

    def _new_in(self, catalogue: Catalogue) -> NDArray[np.bool_]:
        if "known" in self.parameters:
            return find(self.parameters["known"], catalogue.traits.keys) < 0
        if catalogue.added is None:
            return np.zeros(len(catalogue), bool)
        return np.asarray(catalogue.added > self.parameters["newest"])

    def _merits(self, catalogue: Catalogue) -> Floats:
        """The head comes first, in its order. Noise hides the other counts, so tags help out."""
        head, traits = self.parameters["keys"], catalogue.traits
        rows, merits = find(head, traits.keys), np.zeros(len(traits))
        if "known" in self.parameters:
            counts = np.append(self.parameters["counts"], 0)
            merits = counts[find(self.parameters["known"], traits.keys)].astype(float)
            rest = traits.take(np.flatnonzero(rows < 0))
            merits[rows < 0] += usual_for_tags(rest, merits[rows < 0], rest)
        return np.where(rows < 0, merits, merits.max(initial=0) + len(head) - rows)

    @cached_property
    def _new(self) -> Positions:
        return np.flatnonzero(self._new_in(self.catalogue))

    @cached_property
    def _features(self) -> Sparse:
        return features(self.catalogue.traits)
