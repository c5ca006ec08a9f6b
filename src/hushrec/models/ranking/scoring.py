"""The components of a score. docs/reference/ranking.md gives the formulas."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hushrec.data.profiles import Floats, Profiles
from hushrec.data.traits import Keys, Traits, find
from hushrec.models.catalogue.packing import dots, packed_shapes, unpacked
from hushrec.models.catalogue.recency import places
from hushrec.models.catalogue.tags import Leanings, Sparse, features
from hushrec.models.method import Figures, Shapes, State

COMPONENTS = ("popularity", "factors", "taste", "recent_taste", "tags", "recent_tags")
USUAL_ITEMS = 2
"""In the component `factors`, popularity counts as much as this many usual items of a history."""

_FADING = 1.5  # in the recent components, an event's weight falls with this power of its place


def scoring_shapes(rows: int, tags: int, rank: int) -> Shapes:
    """Arrays with a row more than the head has: the last is for every item outside it."""
    return (
        {"keys": (rows,), "tags": (tags,), "rarities": (tags,), "blends": (2, len(COMPONENTS))}
        | dict.fromkeys(("weights", "lifts", "popularity"), (rows + 1,))
        | packed_shapes("factors", rows + 1, rank)
        | packed_shapes("tag_factors", tags, rank)
        | {"spectrum": (rank,), "centre": (rank,), "view": (rank, rank), "floor": ()}
    )


def interest(figures: Figures, profiles: Profiles) -> Floats:
    """One number per entry: 1 for a rating of any value, and √log₂(1 + n) for n plays."""
    if figures.scale is not None:
        return np.ones(len(profiles.items))
    strengths: Floats = np.sqrt(np.log2(1 + profiles.values))
    return strengths


@dataclass(frozen=True, eq=False)
class Items:
    """Some items as the model sees them. `features` are items × `tags`."""

    factors: Floats
    directions: Floats
    weights: Floats
    lifts: Floats
    popularity: Floats
    fame: Floats
    features: Sparse
    tags: Keys

    @classmethod
    def of(cls, arrays: State, traits: Traits) -> Self:
        rows = find(arrays["keys"], traits.keys)
        factors, outside = unpacked(arrays, "factors", rows), np.flatnonzero(rows < 0)
        if len(outside) and len(arrays["tags"]):
            tagged = features(traits.take(outside), arrays["tags"])
            factors[outside] += tagged @ unpacked(arrays, "tag_factors")
        seen = (factors - arrays["centre"]) @ arrays["view"]
        seen *= (factors.any(axis=1) / np.sqrt(_squares(seen) + 1))[:, None]
        weights, lifts, popularity = (arrays[n][rows] for n in ("weights", "lifts", "popularity"))
        fame = np.log(np.maximum(popularity, 1e-20))
        tags = traits.vocabulary[0]
        return cls(factors, seen, weights, lifts, popularity, fame, features(traits), tags)


@dataclass(frozen=True, eq=False)
class People:
    """Some people as the model sees them. Each pair is for the whole history, and for of late."""

    factors: Floats
    floors: Floats
    tastes: tuple[Floats, Floats]
    leanings: tuple[Leanings, Leanings]

    @classmethod
    def of(cls, arrays: State, figures: Figures, profiles: Profiles, own: Items) -> Self:
        """`own` are the items by which the profiles are numbered."""
        whole = interest(figures, profiles).astype(np.float32)
        recent = whole * places(profiles).astype(np.float32) ** -_FADING
        factors = profiles.matrix(whole * own.weights[profiles.items]) @ own.factors
        floors = arrays["floor"] * (USUAL_ITEMS + profiles.totals(whole))
        return cls(
            factors * arrays["spectrum"],
            floors.astype(np.float32),
            (
                unit(profiles.matrix(whole) @ own.directions),
                unit(profiles.matrix(recent) @ own.directions),
            ),
            (Leanings.of(arrays, profiles, whole), Leanings.of(arrays, profiles, recent)),
        )

    def components(self, items: Items) -> Floats:
        """People × components × items."""
        return np.stack(
            [
                np.broadcast_to(items.fame, (len(self.floors), len(items.fame))),
                self._linear(self.factors @ items.factors.T, items.lifts, items.popularity),
                *(taste @ items.directions.T for taste in self.tastes),
                *((items.features @ each.over(items.tags)).T for each in self.leanings),
            ],
            axis=1,
        )

    def paired(self, items: Items, chosen: np.ndarray) -> Floats:
        """People × components, each for one `chosen` of their own `items`."""
        products = (self.factors * items.factors[chosen]).sum(axis=1, keepdims=True)
        tagged = items.features[chosen]
        return np.column_stack(
            [
                items.fame[chosen],
                self._linear(products, items.lifts[chosen, None], items.popularity[chosen, None]),
                *((taste * items.directions[chosen]).sum(axis=1) for taste in self.tastes),
                *((each.matrix * tagged).sum(axis=1) for each in self.leanings),
            ]
        )

    def blended(self, items: Items, blends: Floats) -> Floats:
        """People × items, from a blend for each person. It equals the weighted `components`."""
        fame, linear, taste, recent_taste, tags, recent_tags = blends.T.astype(np.float32)
        scores = self._linear(dots(self.factors, items.factors), items.lifts, items.popularity)
        scores *= linear[:, None]
        scores += fame[:, None] * items.fame
        mixed = taste[:, None] * self.tastes[0] + recent_taste[:, None] * self.tastes[1]
        scores += dots(mixed, items.directions)
        if len(items.tags):
            whole, recent = (each.over(items.tags) for each in self.leanings)
            scores += (items.features @ (tags * whole + recent_tags * recent)).T
        return scores

    def _linear(self, products: Floats, lifts: Floats, popularity: Floats) -> Floats:
        products *= lifts
        products += popularity
        if not self.floors.all():
            return products
        products /= self.floors[:, None]
        return np.arcsinh(products, out=products)


def unit(rows: Floats) -> Floats:
    """Scale each row to length 1, in place. Zeros stay."""
    lengths = np.sqrt(_squares(rows))
    rows /= np.where(lengths > 0, lengths, 1)[:, None]
    return rows


def _squares(rows: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))
