"""The scheme and its rivals on B's test rows, and the margins between them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Floats, Positions
from hushrec.evaluation.metrics import errors_of, ndcg
from hushrec.evaluation.partner.pair import pooled
from hushrec.evaluation.partner.result import Accuracy, AgainstAlone, Customers, Method
from hushrec.margins import Gain
from hushrec.models.lists import top
from hushrec.partner.advice import Advisor, NeighbourAdvisor
from hushrec.partner.company import Company
from hushrec.partner.tastes.advisor import TasteAdvisor
from hushrec.partner.tastes.alone import Alone

_NOBODY = np.zeros(0, np.intp)


@dataclass(frozen=True, eq=False)
class Rows:
    """Test rows, by B's positions."""

    customers: Customers
    people: Positions
    items: Positions
    values: Floats

    def of_new(self, new: Positions) -> "Rows":
        kept = np.isin(self.people, new)
        return Rows("new", self.people[kept], self.items[kept], self.values[kept])

    def scored(
        self, method: Method, values: Floats | None, lists: Iterable[list[int]] | None = None
    ) -> "MethodResult":
        """`lists` are those of the distinct people, in order."""
        quality = None
        if lists is not None:
            people, counts = np.unique(self.people, return_counts=True)
            relevant = set(zip(self.people.tolist(), self.items.tolist(), strict=True))
            found = np.zeros((len(people), 10), bool)
            for row, person, listed in zip(found, people.tolist(), lists, strict=True):
                row[: len(listed)] = [(person, item) in relevant for item in listed]
            quality = ndcg(found, counts, 10)
        return MethodResult(self, method, None if values is None else values - self.values, quality)

    def judged(self, method: Method, advisor: Advisor) -> "MethodResult":
        """Lists by the slides' predictor would take a pass over all ratings for each customer."""
        listings = advisor.recommend(np.unique(self.people), 10)
        lists = (each.items for each in listings) if isinstance(advisor, TasteAdvisor) else None
        predicts = advisor.company.ratings.scale is not None
        values = advisor.predict(self.people, self.items)[0] if predicts else None
        return self.scored(method, values, lists)

    def judged_alone(
        self, method: Method, alone: Alone, own_items: int, lists: bool
    ) -> "MethodResult":
        """By models of some ratings in which B's customers and its `own_items` come first."""
        people, which = np.unique(self.people, return_inverse=True)
        profiles, values = alone.ratings.profiles.take(people), None
        if alone.ratings.scale:
            values = alone.predictor.estimates(profiles, which, self.items).values
        if not lists:
            return self.scored(method, values)
        others = Catalogue(range(own_items, profiles.item_count))
        best = alone.lister.recommend_each(profiles, exclude=others)
        return self.scored(method, values, ([*map(int, each.items)] for each in best))


@dataclass(frozen=True, eq=False)
class MethodResult:
    """One method's miss on each row, and the nDCG@10 of each customer's list."""

    rows: Rows
    method: Method
    misses: Floats | None
    quality: Floats | None

    @property
    def accuracy(self) -> Accuracy:
        rows, rmse, mae = self.rows, None, None
        if self.misses is not None:
            errors = errors_of(self.misses, rows.people, 1)
            rmse, mae = errors.rmse, errors.mae
        quality = None if self.quality is None else float(self.quality.mean())
        return Accuracy(rows.customers, self.method, len(rows.values), rmse, mae, quality)


def with_rivals(
    scheme: MethodResult, a: Company, advisor: Advisor, seed: int | None
) -> dict[Method, MethodResult]:
    """Beside what B could do alone, and with all data in one place."""
    rows, b = scheme.rows, advisor.company
    both, items = pooled(a, b), len(b.catalogue)
    if isinstance(advisor, TasteAdvisor):
        own = b.profiles.take(np.unique(rows.people))
        most = top(b.by_item.counts[None].astype(float), 10 + own.counts.max())[0][0]
        popular = (
            most[~np.isin(most, r)][:10].tolist() for r in np.split(own.items, own.starts[1:-1])
        )
        rivals = [
            rows.judged("alone", advisor.unaided()),
            rows.judged_alone("pooled", Alone(both.ratings, seed), items, lists=True),
            rows.scored("popular", None, popular),
        ]
    else:
        rivals = [
            rows.judged("alone", NeighbourAdvisor(b, _NOBODY, None)),
            rows.judged("pooled", NeighbourAdvisor(both, _NOBODY, None)),
            rows.judged_alone("factors", Alone(b.ratings, seed), items, lists=False),
        ]
    return {each.method: each for each in (scheme, *rivals)}


def compared(judged: list[dict[Method, MethodResult]]) -> list[AgainstAlone]:
    pairs = [(each["scheme"], each.get("factors", each["alone"])) for each in judged]
    count = sum((ours.quality is not None) + (ours.misses is not None) for ours, _ in pairs)
    found = []
    for ours, alone in pairs:
        rows, before, after = ours.rows, alone.accuracy, ours.accuracy
        if ours.quality is not None and alone.quality is not None:
            gain = Gain.in_mean(ours.quality, alone.quality, count)
            found.append(
                AgainstAlone(rows.customers, "ndcg10", before.ndcg10 or 0, after.ndcg10 or 0, gain)
            )
        if ours.misses is not None and alone.misses is not None:
            gain = Gain.in_rmse(ours.misses, alone.misses, rows.people, count)
            found.append(
                AgainstAlone(rows.customers, "rmse", before.rmse or 0, after.rmse or 0, gain)
            )
    return found
