"""Is a partnership worth it? Both sides are played on their files, and B's accuracy measured."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from hushrec.crypto.paillier.keys import DEFAULT_BITS, PrivateKey
from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Floats, Positions
from hushrec.data.ratings import Ratings
from hushrec.data.scale import Scale
from hushrec.errors import InputError
from hushrec.evaluation.metrics import errors_of, ndcg
from hushrec.evaluation.partner.pair import Pair, compare_similarities, plain_twin, pooled
from hushrec.evaluation.partner.result import (
    Accuracy,
    Customers,
    Method,
    Operations,
    PartnerEvaluation,
    RoleCost,
)
from hushrec.evaluation.trial import Watcher
from hushrec.limits import check_setting
from hushrec.models.factors.learner import Factors
from hushrec.models.lists import top
from hushrec.partner.advice import Advisor, NeighbourAdvisor, TasteAdvisor
from hushrec.partner.company import Company
from hushrec.partner.schemes import DEFAULT_NEIGHBOURS, TASTES, scheme_named
from hushrec.partner.similarity.asking import Zeros
from hushrec.protocol.accounting import DEFAULT_EPSILON

NEW_SHARE = 0.3
_ENOUGH_NEW = 20
_NOBODY = np.zeros(0, np.intp)


@dataclass(frozen=True, eq=False)
class _Rows:
    """Test rows, by B's positions."""

    customers: Customers
    people: Positions
    items: Positions
    values: Floats

    def of_new(self, new: Positions) -> "_Rows":
        kept = np.isin(self.people, new)
        return _Rows("new", self.people[kept], self.items[kept], self.values[kept])

    def scored(
        self, method: Method, values: Floats | None, lists: Iterable[list[int]] | None = None
    ) -> Accuracy:
        """`lists` are those of the distinct people, in order."""
        rmse = mae = gain = None
        if values is not None:
            errors = errors_of(values - self.values, self.people, 1)
            rmse, mae = errors.rmse, errors.mae
        if lists is not None:
            people, counts = np.unique(self.people, return_counts=True)
            relevant = set(zip(self.people.tolist(), self.items.tolist(), strict=True))
            found = np.zeros((len(people), 10), bool)
            for row, person, listed in zip(found, people.tolist(), lists, strict=True):
                row[: len(listed)] = [(person, item) in relevant for item in listed]
            gain = float(ndcg(found, counts, 10).mean())
        return Accuracy(self.customers, method, len(self.values), rmse, mae, gain)

    def judged(self, method: Method, advisor: Advisor) -> Accuracy:
        """Lists by the slides' predictor would take a pass over all ratings for each customer."""
        listings = advisor.recommend(np.unique(self.people), 10)
        lists = (each.items for each in listings) if isinstance(advisor, TasteAdvisor) else None
        return self.scored(method, advisor.predict(self.people, self.items)[0], lists)


def evaluate_partnership(
    ratings_a: Ratings,
    ratings_b: Ratings,
    test: Ratings,
    scheme: str = TASTES,
    *,
    fold_case: bool = False,
    epsilon: float = DEFAULT_EPSILON,
    neighbours: int = DEFAULT_NEIGHBOURS,
    key_bits: int = DEFAULT_BITS,
    sample: int = 3,
    seed: int | None = 0,
    watcher: Watcher | None = None,
) -> PartnerEvaluation:
    """Matching and `tastes` run in full. The slides' schemes encrypt `sample` test rows.

    If few tested customers are new to B, the figures for new ones come from a second run in
    which B forgets the ratings of 30% of them. `seed` never feeds keys or noise.
    """
    check_setting("sample", sample, 1, 10**9)
    check_setting("neighbours", neighbours, 1, 10**9)
    chosen, watcher, rng = scheme_named(scheme), watcher or Watcher(), np.random.default_rng(seed)
    a, b, rows = _companies(ratings_a, ratings_b, test, fold_case, watcher)

    wall, cpu = time.perf_counter(), time.process_time()
    key = None if scheme == TASTES else PrivateKey.generate(key_bits)
    pair = Pair(a, b, scheme, key=key, epsilon=epsilon, seed=seed, progress=watcher.advance)
    shared = pair.guest.match()[1].customers
    if not shared:
        watcher.note("No customer is shared, so the scheme is B alone. Are the ids written alike?")

    def advisor_of(company: Company) -> Advisor:
        if scheme == TASTES:
            return pair.guest_for(company).advisor(scheme, neighbours, 0)[0]
        return plain_twin(a, company, shared, chosen, neighbours)

    watcher.advance("Predicting", None)
    advisor = advisor_of(b)
    together, operations, similarities = rows.judged("scheme", advisor), None, None
    if key and len(shared) > 1:
        asked = np.flatnonzero((advisor.places[rows.people] >= 0) & (rows.items >= 0))
        asked = rng.permutation(asked)[:sample]
        if chosen.precomputed:
            each = min(neighbours, len(shared)) if chosen.nearest else len(shared)
            Zeros(key, pair.store).prepare(len(asked) * each, watcher.advance)
        operations = _encrypted(pair, advisor, rows, asked, scheme, neighbours)
        watcher.note(f"{len(asked):,} test rows were encrypted; the rest were done in the clear.")
    seconds, cpu = time.perf_counter() - wall, time.process_time() - cpu
    cost_a = RoleCost(pair.seconds_at_a, pair.sent["A"])
    cost_b = RoleCost(cpu - pair.seconds_at_a, pair.sent["B"])
    if key and len(shared) > 1:
        similarities = compare_similarities(a, b, shared, rng)

    watcher.advance("Comparing", None)
    rivals = _Rivals(a, b, scheme == TASTES, seed)
    accuracy = [together, *rivals.judged(rows)]
    tested = np.unique(rows.people)
    new = tested[b.profiles.counts[tested] == 0]
    if len(new) < _ENOUGH_NEW <= NEW_SHARE * len(tested):
        new = np.random.default_rng(seed).permutation(tested)[: round(NEW_SHARE * len(tested))]
        watcher.note(f"For the new customers' figures, B forgets the ratings of {len(new):,}.")
        forgetful = b.profiles.keep(~np.isin(b.profiles.owners, new))
        if len(forgetful.values):
            b = Company(replace(b.ratings, profiles=forgetful), fold_case=fold_case)
            advisor, rivals = advisor_of(b), _Rivals(a, b, scheme == TASTES, seed)
    if len((rows := rows.of_new(new[b.profiles.counts[new] == 0])).values):
        accuracy += [rows.judged("scheme", advisor), *rivals.judged(rows)]

    rmse = {row.method: row.rmse or 0.0 for row in accuracy if row.customers == "all"}
    return PartnerEvaluation(
        scheme=scheme,
        shared_users=len(shared),
        rmse=rmse["scheme"],
        mae=together.mae or 0.0,
        rmse_alone=rmse["alone"],
        rmse_pooled=rmse["pooled"],
        seconds=seconds,
        accuracy=accuracy,
        roles={"A": cost_a, "B": cost_b},
        similarities=similarities,
        operations=operations,
    )


class _Rivals:
    """What B could do alone, and with all data in one place."""

    def __init__(self, a: Company, b: Company, tastes: bool, seed: int | None) -> None:
        self._b, self._both = b, pooled(a, b)
        self._alone = TasteAdvisor(b, _NOBODY, np.zeros((0, 0), np.int64), seed)
        self._pooled = Factors().fit(self._both.ratings, seed=seed) if tastes else None

    def judged(self, rows: _Rows) -> Iterator[Accuracy]:
        if self._pooled is None:
            yield rows.judged("alone", NeighbourAdvisor(self._b, _NOBODY, None))
            yield rows.judged("pooled", NeighbourAdvisor(self._both, _NOBODY, None))
            yield rows.judged("factors", self._alone)
            return
        yield rows.judged("alone", self._alone)
        people, which = np.unique(rows.people, return_inverse=True)
        profiles, own = self._both.profiles.take(people), self._b.profiles.take(people)
        at_a = Catalogue(range(own.item_count, profiles.item_count))
        lists = self._pooled.recommend_each(profiles, exclude=at_a)
        values = self._pooled.estimates(profiles, which, rows.items).values
        yield rows.scored("pooled", values, ([*map(int, each.items)] for each in lists))
        most = top(self._b.by_item.counts[None].astype(float), 10 + own.counts.max())[0][0]
        rated = np.split(own.items, own.starts[1:-1])
        yield rows.scored("popular", None, (most[~np.isin(most, r)][:10].tolist() for r in rated))


def _companies(
    at_a: Ratings, at_b: Ratings, test: Ratings, fold_case: bool, watcher: Watcher
) -> tuple[Company, Company, _Rows]:
    scales = [each.scale for each in (at_a, at_b, test) if each.scale]
    if len(scales) == 3 and len({str(scale) for scale in scales}) > 1:
        low, high = min(each.low for each in scales), max(each.high for each in scales)
        watcher.note(f"The files' scales differ; all are read as {low:g} to {high:g} (--scale).")
        at_a, at_b = (replace(r, scale=Scale(low, high, scales[1].step)) for r in (at_a, at_b))
    held = test.profiles
    items = at_b.catalogue.positions(test.catalogue)[held.items]
    of_b = (items >= 0) | (at_a.catalogue.positions(test.catalogue)[held.items] < 0)
    if not of_b.any():
        raise InputError("there are no test rows of B's items; test on B's ratings")
    if not of_b.all():
        watcher.note(f"{(~of_b).sum():,} test rows are of A's items, and are left out.")
    tested = (test.users[person] for person in np.unique(held.owners[of_b]))
    a, b = Company(at_a, fold_case=fold_case), Company(at_b, tested, fold_case=fold_case)
    people = b.positions(test.users)[held.owners]
    return a, b, _Rows("all", people[of_b], items[of_b], held.values[of_b])


def _encrypted(
    pair: Pair, twin: Advisor, rows: _Rows, asked: Positions, scheme: str, neighbours: int
) -> Operations | None:
    if not len(asked):
        return None
    advisor, sent = pair.guest.advisor(scheme, neighbours, 1)[0], pair.sent.total()
    started = time.perf_counter()
    values = [advisor.predict(rows.people[row], rows.items[row])[0][0] for row in asked[:, None]]
    seconds, counts = time.perf_counter() - started, pair.guest.counts
    differences = np.abs(values - twin.predict(rows.people[asked], rows.items[asked])[0])
    return Operations(
        queries=len(asked),
        encryptions=counts["encryptions"] / len(asked),
        products=counts["products"] / len(asked),
        powers=counts["powers"] / len(asked),
        decryptions=counts["decryptions"] / len(asked),
        seconds=seconds / len(asked),
        sent_bytes=(pair.sent.total() - sent) / len(asked),
        max_difference=float(differences.max()),
    )
