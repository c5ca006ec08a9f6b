"""The trained model of `factors`."""

from functools import cached_property
from typing import Any

import numpy as np

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.data.traits import Index, Traits
from hushrec.models.catalogue.keyed import KeyedModel
from hushrec.models.catalogue.packing import dots, packed_shapes, unpacked
from hushrec.models.catalogue.tags import Leanings, features
from hushrec.models.factors.likings import liking_of, likings
from hushrec.models.factors.lists import Exposure, check_variances, cosines, liked
from hushrec.models.factors.tastes import ItemFactors, on_scale, scale_of
from hushrec.models.method import Figures, Method, Shapes, State
from hushrec.models.model import Predictions

_TAG_WEIGHT = 0.8  # in the logarithm of an item's chance, as in the usual blend of `ranking`
_LARGEST_ODDS = 100  # so that a damaged model's scores stay finite


class FactorModel(KeyedModel[Any]):
    """The head's items have rows. Any other has the `usual` row, plus those of its tags."""

    def __init__(
        self, learner: Method, figures: Figures, catalogue: Catalogue, parameters: State
    ) -> None:
        super().__init__(learner, figures, catalogue, parameters)
        check_variances(parameters, "item_variances", "variance_shares", "popularity", "rarities")

    def shapes(self) -> Shapes:
        rows, rank = self.length("keys"), self.learner.rank
        # A model of format version 1 has a variance for each loading.
        variances = rank if self.length("item_variances") > rows else 1
        return (
            super().shapes()
            | ItemFactors.shapes(max(rows, 1), rank, variances)
            | packed_shapes("tag_rows", self.length("tags"), 1 + rank)
            | {"usual": (1 + rank,), "popularity": (rows,), "trust": ()}
        )

    def checkpoint(self) -> Shapes:
        evidence = self.length("keys"), 2 + self.learner.rank
        return super().checkpoint() | {"measured": evidence, "noises": evidence}

    @property
    def factors(self) -> ItemFactors:
        """By position in the catalogue."""
        return self._listed_items[0]

    def described(self, profiles: Profiles) -> Profiles:
        """Where the head lacks items, a rating of an unknown one counts as one of those."""
        if self.length("keys") == self.figures.items:
            return super().described(profiles)
        return (profiles.of(self.catalogue) if profiles.catalogue is None else profiles).compacted()

    def estimates(
        self, profiles: Profiles, people: Positions, items: Positions, prior: Floats | None = None
    ) -> Predictions:
        """`prior` replaces each taste's prior mean of zero."""
        own, known = self.described(profiles), items >= 0
        tastes, tags = self._person(own, self._items(own.traits)[0], prior)
        wanted = self.catalogue.traits.take(items[known])
        expected = self.factors.expected(tastes[people], items)
        expected[known] += liking_of(tags, people[known], wanted)
        known[known] = (self._index.find(wanted.keys) >= 0) | (wanted.counts > 0)
        fallback = ~known | (own.counts[people] == 0)
        return Predictions(on_scale(scale_of(self.figures), expected), fallback)

    def scores(self, profiles: Profiles) -> Floats:
        own, factors = self.described(profiles), self.factors
        theirs, exposure = self._items(own.traits)
        tastes, tags = self._person(own, theirs)
        margins = dots(tastes[:, 1:], factors.loadings) + factors.biases + self._by_tags(tags)
        return self._tried(own, exposure) * liked(margins, factors.error)

    def similarities(self, item: int) -> Floats:
        return self.alike(item, slice(None))

    def alike(self, item: int, among: Positions | slice) -> Floats:
        return cosines(self.factors.loadings[among], self.factors.loadings[item])

    def _person(
        self, own: Profiles, factors: ItemFactors, prior: Floats | None = None
    ) -> tuple[Floats, Leanings]:
        """Each person's taste, and their liking for tags."""
        scale = scale_of(self.figures)
        tastes = factors.tastes(own, scale, prior)[0]
        return tastes, likings(own, self.parameters["trust"] * factors.misses(own, scale, tastes))

    def _tried(self, own: Profiles, theirs: Exposure) -> Floats:
        tilts = theirs.tilts(own)
        odds = self._listed_items[1].odds(tilts) - self._exposure.total(tilts)
        if len(own.traits.tags):
            leanings = Leanings.of(self.parameters, own, np.ones(len(own.items)))
            odds += _TAG_WEIGHT * self._by_tags(leanings)
        return np.exp(np.minimum(odds, _LARGEST_ODDS))

    def _by_tags(self, leanings: Leanings) -> Floats:
        """People × the catalogue's items."""
        return np.asarray(self._features @ leanings.over(self.catalogue.traits.vocabulary[0])).T

    def _items(self, traits: Traits) -> tuple[ItemFactors, Exposure]:
        arrays = self.parameters
        rows = self._index.find(traits.keys)
        factors, outside = self._head.take(rows), np.flatnonzero(rows < 0)
        popularity = arrays["popularity"][rows].astype(float)
        if len(outside):
            tagged = features(traits.take(outside), arrays["tags"])
            guessed = arrays["usual"] + tagged @ unpacked(arrays, "tag_rows")
            factors.biases[outside], factors.loadings[outside] = guessed[:, 0], guessed[:, 1:]
            factors.variances[outside], popularity[outside] = 0, arrays["popularity"].min()
        return factors, self._exposure.over(factors.numbers, popularity)

    @cached_property
    def _listed_items(self) -> tuple[ItemFactors, Exposure]:
        return self._items(self.catalogue.traits)

    @cached_property
    def _head(self) -> ItemFactors:
        return ItemFactors.of(self.parameters)

    @cached_property
    def _index(self) -> Index:
        return Index(self.parameters["keys"])

    @cached_property
    def _exposure(self) -> Exposure:
        return Exposure.of(self._head.numbers, self.parameters["popularity"])
