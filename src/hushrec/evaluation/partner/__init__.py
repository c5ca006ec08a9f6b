"""Is a partnership worth it? Both sides are played on their files, and B's accuracy measured."""

import time
from dataclasses import replace

import numpy as np

from hushrec.crypto.paillier.keys import DEFAULT_BITS, PrivateKey
from hushrec.data.profiles import Positions
from hushrec.data.ratings import Ratings
from hushrec.data.scale import Scale
from hushrec.errors import InputError
from hushrec.evaluation.partner.judging import Rows, compared, with_rivals
from hushrec.evaluation.partner.pair import Pair, compare_similarities, plain_twin
from hushrec.evaluation.partner.result import Operations, PartnerEvaluation, RoleCost
from hushrec.evaluation.trial import Watcher
from hushrec.limits import check_setting
from hushrec.margins import FEWEST_PEOPLE
from hushrec.partner.advice import Advisor
from hushrec.partner.company import Company
from hushrec.partner.schemes import DEFAULT_NEIGHBOURS, TASTES, scheme_named
from hushrec.partner.similarity.asking import Zeros
from hushrec.protocol.accounting import DEFAULT_EPSILON

NEW_SHARE = 0.3
_PLENTY_NEW = 1000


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
    which B forgets the values of 30% of them. `seed` never feeds keys or noise.
    """
    check_setting("sample", sample, 1, 10**9)
    check_setting("neighbours", neighbours, 1, 10**9)
    chosen, watcher, rng = scheme_named(scheme), watcher or Watcher(), np.random.default_rng(seed)
    a, b, rows = _companies(ratings_a, ratings_b, test, scheme, fold_case, watcher)

    wall, cpu = time.perf_counter(), time.process_time()
    key = None if scheme == TASTES else PrivateKey.generate(key_bits)
    pair = Pair(a, b, scheme, key=key, epsilon=epsilon, seed=seed, progress=watcher.advance)
    shared = pair.guest.match()[1].customers
    if not shared:
        watcher.note("No customer is shared, so the scheme is B alone. Are the ids written alike?")

    def advisor_of(company: Company) -> Advisor:
        if scheme == TASTES:
            pair.guest = pair.guest_for(company)
            return pair.guest.advisor(scheme, neighbours, 0)[0]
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
    measured, judged = pair.guest.worth, [with_rivals(together, a, advisor, seed)]
    tested = np.unique(rows.people)
    new = tested[b.profiles.counts[tested] == 0]
    enough = np.clip(NEW_SHARE * len(tested) / 3, FEWEST_PEOPLE, _PLENTY_NEW)
    if len(new) < enough <= NEW_SHARE * len(tested):
        new = np.random.default_rng(seed).permutation(tested)[: round(NEW_SHARE * len(tested))]
        watcher.note(f"For the new customers' figures, B forgets the values of {len(new):,}.")
        forgetful = b.profiles.keep(~np.isin(b.profiles.owners, new))
        if len(forgetful.values):
            b = Company(replace(b.ratings, profiles=forgetful), fold_case=fold_case)
            advisor = advisor_of(b)
    if len((rows := rows.of_new(new[b.profiles.counts[new] == 0])).values):
        judged.append(with_rivals(rows.judged("scheme", advisor), a, advisor, seed))

    comparisons = compared(judged)
    verdicts = {each.gain.verdict for each in comparisons}
    ours, alone, both = (judged[0][method].accuracy for method in ("scheme", "alone", "pooled"))
    return PartnerEvaluation(
        scheme=scheme,
        shared_users=len(shared),
        verdict="loss" if "loss" in verdicts else "gain" if "gain" in verdicts else "no gain",
        rmse=ours.rmse,
        mae=ours.mae,
        rmse_alone=alone.rmse,
        rmse_pooled=both.rmse,
        ndcg10=ours.ndcg10,
        ndcg10_alone=alone.ndcg10,
        seconds=seconds,
        accuracy=[each.accuracy for methods in judged for each in methods.values()],
        comparisons=comparisons,
        measured=measured,
        roles={"A": cost_a, "B": cost_b},
        similarities=similarities,
        operations=operations,
    )


def _companies(
    at_a: Ratings, at_b: Ratings, test: Ratings, scheme: str, fold_case: bool, watcher: Watcher
) -> tuple[Company, Company, Rows]:
    scales = [each.scale for each in (at_a, at_b, test) if each.scale]
    if scheme != TASTES and len(scales) == 3 and len({str(scale) for scale in scales}) > 1:
        low, high = min(each.low for each in scales), max(each.high for each in scales)
        watcher.note(f"The files' scales differ; all are read as {low:g} to {high:g} (--scale).")
        at_a, at_b = (replace(r, scale=Scale(low, high, scales[1].step)) for r in (at_a, at_b))
    held = test.profiles
    items = at_b.catalogue.positions(test.catalogue)[held.items]
    of_b = (items >= 0) | (at_a.catalogue.positions(test.catalogue)[held.items] < 0)
    if not of_b.any():
        raise InputError("there are no test rows of B's items; test on B's own rows")
    if not of_b.all():
        watcher.note(f"{(~of_b).sum():,} test rows are of A's items, and are left out.")
    tested = (test.users[person] for person in np.unique(held.owners[of_b]))
    a, b = Company(at_a, fold_case=fold_case), Company(at_b, tested, fold_case=fold_case)
    people = b.positions(test.users)[held.owners]
    return a, b, Rows("all", people[of_b], items[of_b], held.values[of_b])


def _encrypted(
    pair: Pair, twin: Advisor, rows: Rows, asked: Positions, scheme: str, neighbours: int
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
