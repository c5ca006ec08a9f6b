"""The experiments in the slides of Kikuchi et al. A holds every second item, and B the rest."""

import numpy as np

from hushrec import Catalogue, Factors, Ratings
from hushrec.crypto.paillier.keys import PrivateKey
from hushrec.evaluation.partner.pair import Pair, compare_similarities, plain_twin
from hushrec.evaluation.reports.charts import Chart, Series
from hushrec.evaluation.reports.sweeps import nested_samples, only
from hushrec.partner.advice import NeighbourAdvisor
from hushrec.partner.company import Company
from hushrec.partner.schemes import DEFAULT_NEIGHBOURS, SCHEMES, TASTES
from hushrec.partner.similarity.asking import Zeros
from published import KEY_BITS, Charts, Setup, timed

MOST_TIMED_USERS = 1000
MOST_TESTED_USERS = 300
NEIGHBOURS = [5, 10, 20, 50, 100, 200, 500]
SLIDES_SECONDS = 158


def times(setup: Setup) -> Charts:
    """One encrypted prediction, for both sides together; prepared zeros are not counted."""
    key = PrivateKey.generate(KEY_BITS)
    key.public.prepare_encryption(10_000)
    everyone = np.random.default_rng(setup.seed).permutation(len(setup.ratings.users))
    timed_users = only(setup.ratings, everyone[:MOST_TIMED_USERS])
    parts = [only(timed_users, each) for each in nested_samples(len(timed_users.users), setup.seed)]

    def seconds(name: str, part: Ratings) -> float:
        a, b = map(Company, _halves(part))
        pair, scheme = Pair(a, b, name, key=key, seed=setup.seed), SCHEMES[name]
        pair.guest.match()
        if scheme.precomputed:
            Zeros(key, pair.store).prepare(len(part.users), lambda work, fraction: None)
        advisor = pair.guest.advisor(name, DEFAULT_NEIGHBOURS, 1)[0]
        person, item = b.profiles.counts.argmax(), b.by_item.counts.argmax()
        return timed(advisor.predict, np.array([person]), np.array([item]))[1]

    sizes = [len(part.users) for part in parts]
    series = [
        Series(name, sizes, [seconds(name, part) for part in parts])
        for name in SCHEMES
        if name != TASTES
    ]
    series.append(Series("basic: slides", [943], [SLIDES_SECONDS]))
    label = "CPU seconds a prediction"
    yield "slides-time", Chart("Users", label, series, ticks=sizes, log_x=True, log_y=True)


def similarities(setup: Setup) -> Charts:
    a, b = map(Company, _halves(setup.ratings))
    found = compare_similarities(a, b, list(b.customers), np.random.default_rng(setup.seed))
    joined, combined = np.array(found.joined), np.array(found.combined)
    # A few hundred dots show the shape, and keep the file small.
    dots = np.flatnonzero((joined > 0) & (combined > 0))
    dots = np.random.default_rng(setup.seed).permutation(dots)[:400]
    ends = [joined[dots].min(), joined[dots].max()] if len(dots) else [0.1, 1]
    series = [
        Series("pairs of users", joined[dots], combined[dots], "dots"),
        Series("equal", ends, ends, "reference"),
    ]
    labels = "Similarity on the joined data", "Combined from A's and B's"
    yield "slides-scatter", Chart(*labels, series, log_x=True, log_y=True)
    series = [Series("", combined - joined, kind="histogram")]
    yield "slides-histogram", Chart("Combined less joined", "Pairs of users", series, log_y=True)
    correlation = np.corrcoef(joined, combined)[0, 1]
    print(
        f"\nCombined against joined: mean gap {found.mean_gap:.2g}, largest {found.max_gap:.2g}, "
        f"mean similarity {joined.mean():.2g}, correlation {correlation:.2f}"
    )


def errors(setup: Setup) -> Charts:
    """On B's test rows of a sample of users; in the clear, by the schemes' own formulas."""
    at_a, at_b = _halves(setup.ratings)
    train, test = at_b.split(random_state=setup.seed)
    a, b, rows = Company(at_a), Company(train), test.profiles
    tested = np.random.default_rng(setup.seed).permutation(np.unique(rows.owners))
    rows = rows.keep(np.isin(rows.owners, tested[:MOST_TESTED_USERS]))

    def mae(values: np.ndarray) -> float:
        return float(np.abs(values - rows.values).mean())

    def scheme(name: str, nearest: int = DEFAULT_NEIGHBOURS) -> float:
        advisor = plain_twin(a, b, list(b.customers), SCHEMES[name], nearest)
        return mae(advisor.predict(rows.owners, rows.items)[0])

    alone = NeighbourAdvisor(b, np.zeros(0, np.intp), None).predict(rows.owners, rows.items)[0]
    factors = Factors().fit(train, seed=setup.seed).estimates(b.profiles, rows.owners, rows.items)
    flat = {
        "basic": scheme("basic"),
        "joint (naive)": scheme("joint"),
        "B alone": mae(alone),
        "B alone, factors": mae(factors.values),
    }
    ends = [NEIGHBOURS[0], NEIGHBOURS[-1]]
    series = [Series("nearest", NEIGHBOURS, [scheme("nearest", k) for k in NEIGHBOURS])]
    series += [Series(name, ends, [value] * 2, "reference") for name, value in flat.items()]
    yield "slides-mae", Chart("Neighbours k", "MAE, lower is better", series, log_x=True)


def _halves(ratings: Ratings) -> tuple[Ratings, Ratings]:
    items = ratings.catalogue.ids
    a, b = (ratings.over(Catalogue(items[first::2])) for first in (0, 1))
    return a, b
