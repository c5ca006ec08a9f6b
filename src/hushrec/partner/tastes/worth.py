"""What the summaries are worth to B, measured on rows that B holds out of its own data."""

from dataclasses import replace
from typing import Literal

import msgspec
import numpy as np

from hushrec.data.profiles import Floats, Positions, Profiles, blocks
from hushrec.data.ratings import Ratings
from hushrec.margins import FEWEST_PEOPLE, Gain
from hushrec.models.lists import top
from hushrec.partner.tastes.alone import SCORES_PER_BLOCK, Alone
from hushrec.partner.tastes.features import Features
from hushrec.partner.tastes.lists import Appeal
from hushrec.partner.tastes.ratings import Informed

Customers = Literal["all", "new"]
Measure = Literal["ndcg10", "rmse"]

_WEIGHTS = np.array([0, 0.05, 0.1, 0.25, 0.5, 1, 1.6, 2.5], np.float32)
_NEW_SHARE, _HELD_SHARE = 0.3, 0.2
_MOST_TESTED, _MOST_SCORES = 4_000, 200_000_000
_DISCOUNTS = 1 / np.log2(np.arange(2, 12))


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """On so many `tested` shared customers; `new` ones were made so by hiding all their rows.

    `weight` is how much B then makes of the summaries: nothing, unless the gain is clear.
    """

    customers: Customers
    measure: Measure
    tested: int
    alone: float
    gain: Gain
    weight: float


class Worth(msgspec.Struct, frozen=True):
    """There are no findings if too few shared customers have values at B."""

    findings: list[Finding]

    @property
    def verdict(self) -> Literal["gain", "no gain"]:
        return "gain" if any(each.weight for each in self.findings) else "no gain"

    def weights(self, measure: Measure, profiles: Profiles) -> Floats:
        """For each of these shared customers."""
        found = {each.customers: each.weight for each in self.findings if each.measure == measure}
        return np.where(profiles.counts > 0, found.get("all", 0.0), found.get("new", 0.0))


def measure(ratings: Ratings, shared: Positions, features: Features, seed: int | None) -> Worth:
    """`shared` has the row in `ratings` of each row of `features`, or -1."""
    rng, profiles = np.random.default_rng(seed), ratings.profiles
    places = rng.permutation(np.flatnonzero(profiles.take(shared).counts))
    if len(places) < 2 * FEWEST_PEOPLE or not features.means.size:
        return Worth([])
    most = int(np.clip(_MOST_SCORES // profiles.item_count, 10 * FEWEST_PEOPLE, _MOST_TESTED))
    new, others = np.split(places, [min(round(_NEW_SHARE * len(places)), most)])
    others = others[profiles.counts[shared[others]] > 1][:most]
    hidden = np.isin(profiles.owners, shared[new]) | _some_of(profiles, shared[others], rng)
    known, held = profiles.keep(~hidden).take(shared), profiles.keep(hidden).take(shared)
    alone = Alone(replace(ratings, profiles=profiles.keep(~hidden)), seed)
    groups: dict[Customers, Positions] = {"all": others, "new": new}
    tests = [
        (name, known.take(group), held.take(group), features.take(group))
        for name, group in groups.items()
        if len(group)
    ]
    comparisons = len(tests) * (2 if ratings.scale else 1)
    appeal = Appeal.fit(known, features, rng)
    findings = [_of_lists(alone, appeal, comparisons, *test) for test in tests]
    if ratings.scale:
        # Refitting helps B a little with no summary at all, and that is not the partner's doing.
        uninformed = Informed.fit(alone.predictor, known, features.means[:, :0])
        informed = Informed.fit(alone.predictor, known, features.means)
        findings += [_of_ratings(uninformed, informed, comparisons, *test) for test in tests]
    return Worth(findings)


def ndcg10(lists: Positions, held: Profiles) -> Floats:
    """Each person's, for lists in which -1 is no item. Everybody has a `held` value."""
    wanted = held.owners.astype(np.int64) * held.item_count + held.items
    found = np.isin(np.arange(len(held))[:, None] * held.item_count + lists, wanted) & (lists >= 0)
    best = np.cumsum(_DISCOUNTS)[np.minimum(held.counts, 10) - 1]
    return np.asarray(found @ _DISCOUNTS[: lists.shape[1]] / best)


def _some_of(profiles: Profiles, people: Positions, rng: np.random.Generator) -> np.ndarray:
    """Marks at least one entry of each of these people, and never all.

    They are the latest, if times are known: lists are for what comes next.
    """
    lots = rng.random(len(profiles.items))
    ages = lots if profiles.times is None else -profiles.times
    order = np.lexsort((lots, ages, profiles.owners))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - profiles.starts[profiles.owners]
    wanted = np.zeros(len(profiles))
    wanted[people] = np.maximum(np.rint(_HELD_SHARE * profiles.counts[people]), 1)
    return np.asarray(ranks < wanted[profiles.owners])


def _of_lists(
    alone: Alone,
    appeal: Appeal,
    comparisons: int,
    customers: Customers,
    known: Profiles,
    held: Profiles,
    features: Features,
) -> Finding:
    quality = np.zeros((len(_WEIGHTS), len(known)))
    for people in blocks(np.full(len(known), known.item_count), SCORES_PER_BLOCK):
        batch, wanted = known.take(people), held.take(people)
        own = alone.lister.scores(batch)
        lifts = appeal.lifts(own, batch, features.take(people))
        own[batch.owners, batch.items] = -np.inf
        for row, weight in zip(quality, _WEIGHTS, strict=True):
            row[people] = ndcg10(top(own + weight * lifts, 10)[0], wanted)
    # Hidden rows leave B knowing less than it will, and A knowing what came after them. That
    # flatters the summaries of customers whom B knows, so those get the next smaller weight.
    caution = int(customers == "all")

    def chosen(part: Floats) -> int:
        return max(int(part.sum(1).argmax()) - caution, 1)

    # Each half is judged at the weight that suits the other, so that choosing flatters nothing.
    judged = np.zeros(len(known))
    for half in (0, 1):
        judged[half::2] = quality[chosen(quality[:, 1 - half :: 2]), half::2]
    gain = Gain.in_mean(judged, quality[0], comparisons)
    best = round(float(_WEIGHTS[chosen(quality)]), 2)
    return Finding(
        customers=customers,
        measure="ndcg10",
        tested=len(known),
        alone=float(quality[0].mean()),
        gain=gain,
        weight=best if gain.verdict == "gain" else 0.0,
    )


def _of_ratings(
    uninformed: Informed,
    informed: Informed,
    comparisons: int,
    customers: Customers,
    known: Profiles,
    held: Profiles,
    features: Features,
) -> Finding:
    rows = held.owners, held.items
    ours = informed.estimates(known, features.means, *rows) - held.values
    rivals = (
        informed.alone.estimates(known, *rows).values - held.values,
        uninformed.estimates(known, features.means[:, :0], *rows) - held.values,
    )
    theirs = min(rivals, key=lambda misses: float(misses @ misses))
    gain = Gain.in_rmse(ours, theirs, held.owners, comparisons)
    return Finding(
        customers=customers,
        measure="rmse",
        tested=len(known),
        alone=float(np.sqrt(np.mean(theirs**2))),
        gain=gain,
        weight=float(gain.verdict == "gain"),
    )
