"""The thesis's experiments on accuracy. Errors are averaged within each user first."""

from dataclasses import replace
from functools import cache

import numpy as np

from hushrec import Factors, FactorsEM, Model, Ratings, UserKNN, simulate
from hushrec.evaluation.metrics import Errors, errors_of
from hushrec.evaluation.reports.charts import Chart, Series
from hushrec.models.neighbours.neighbourhood import SIMILARITIES
from published import Charts, Setup, timed

RANKS = [2, 3, 4, 5, 6, 7]
MINIMUMS = [2, 5, 10, 15, 20]
SHARES = [50, 55, 60, 65, 70, 75, 80]
OVERLAPS = (5, 10)
THRESHOLDS = (0.3, 0.4, 0.5)
IN_THESIS = ("pearson", "constrained-pearson", "kappa")
# The other similarities have other ranges, so their thresholds let these shares of peers pass.
PASSING = (0.5, 0.1, 0.02)

Q = "Quality Q, higher is better"
K = "Factors k"


def rank(setup: Setup) -> Charts:
    def measured(k: int, train: Ratings, test: Ratings) -> tuple[float, ...]:
        trial, seconds = timed(simulate, FactorsEM(rank=k), train, sum="plain", seed=setup.seed)
        seen, unseen = (_errors(trial.model, train, rows) for rows in (train, test))
        ours = _errors(Factors(rank=k).fit(train, seed=setup.seed), train, test)
        psi, rounds = float(trial.model.parameters["error"]), trial.cost.rounds
        return unseen.q, ours.q, seen.user_mae, unseen.user_mse, psi, rounds, seconds / rounds

    splits = setup.splits()
    found = np.mean([[measured(k, *split) for k in RANKS] for split in splits], axis=0)
    q, ours, train_mae, test_mse, psi, rounds, seconds = found.T

    scale, rows = setup.ratings.scale, splits[0][1].profiles
    middle = errors_of(scale.middle - rows.values, rows.owners, scale.span)
    print(f"\nAlways answering {scale.middle:g}: MAE {middle.user_mae:.2f}, Q {middle.q:.2f}")

    def pair(name: str, here: np.ndarray, thesis: list[float]) -> list[Series]:
        return [Series(name, RANKS, here), Series(f"{name}: thesis", RANKS, thesis, "reference")]

    series = pair("factors-em", q, [0.833, 0.835, 0.837, 0.833, 0.831, 0.828])
    yield "rank-quality", Chart(K, Q, [*series, Series("factors", RANKS, ours)])
    series = [
        *pair("test MSE", test_mse, [0.93, 0.93, 0.94, 1.06, 1.04, 1.09]),
        *pair("training MAE", train_mae, [0.53, 0.47, 0.40, 0.36, 0.32, 0.28]),
        *pair("ψ", psi, [0.59, 0.47, 0.39, 0.33, 0.28, 0.21]),
    ]
    yield "rank-errors", Chart(K, "Error", series)
    levels = {"thesis, fewest": 13, "thesis, most": 20}
    yield "rank-iterations", Chart(K, "Iterations", [Series("factors-em", RANKS, rounds)], levels)
    series = pair("factors-em", seconds, [4, 6, 9, 15, 20, 26])
    yield "rank-time", Chart(K, "Seconds an iteration, unencrypted", series, log_y=True)


def coverage(setup: Setup) -> Charts:
    """Quality on the test rows that a method answers, against their share; on one split."""
    train, test = setup.splits()[0]

    def answered(model: Model) -> tuple[float, float]:
        rows = test.profiles
        predicted = model.estimates(train.profiles, rows.owners, rows.items)
        own = ~predicted.fallback
        if not own.any():
            return 0, np.nan
        misses = (predicted.values - rows.values)[own]
        return 100 * own.mean(), errors_of(misses, rows.owners[own], train.scale.span).q

    def points(similarity: str, overlap: int) -> list[tuple[float, float]]:
        settings, cuts = {"similarity": similarity, "min_overlap": overlap}, THRESHOLDS
        if similarity not in IN_THESIS:
            sample = np.random.default_rng(setup.seed).permutation(len(train.users))[:200]
            weights = UserKNN(**settings).fit(train).weights(train.profiles.take(sample))
            alike = weights[weights > 0]
            cuts = np.quantile(alike if len(alike) else [0], 1 - np.array(PASSING)).clip(max=1e12)
        return [answered(UserKNN(**settings, threshold=float(cut)).fit(train)) for cut in cuts]

    share, q = answered(FactorsEM(rank=4).fit(train, seed=setup.seed))
    others = [name for name in SIMILARITIES if name not in IN_THESIS]
    for title, names in ("coverage", IN_THESIS), ("coverage-others", others):
        series = [Series("factors-em, k = 4", [share], [q])] + [
            Series(name, *np.mean([points(name, overlap) for overlap in OVERLAPS], axis=0).T)
            for name in names
            if train.scale.step or name not in ("majority", "kappa")
        ]
        yield title, Chart("Test ratings that are predicted, %", Q, series)


def minimum_votes(setup: Setup) -> Charts:
    """The best Q over k, once users, or items, with too few votes are dropped."""
    rows = setup.ratings.profiles
    votes = {"user": rows.counts[rows.owners], "item": np.bincount(rows.items)[rows.items]}

    @cache
    def best(mask: bytes) -> tuple[float, float]:
        kept = replace(setup.ratings, profiles=rows.keep(np.frombuffer(mask, bool)))
        if len(kept) < 2:
            return np.nan, np.nan
        splits = setup.splits(kept)
        return max(
            (np.mean([_fitted(FactorsEM(rank=k), *split, setup.seed)[1] for split in splits]), k)
            for k in RANKS[:4]
        )

    found = {
        f"for each {name}": np.transpose([best((count >= n).tobytes()) for n in MINIMUMS])
        for name, count in votes.items()
    }
    published = [0.837, 0.837, 0.838, 0.836, 0.827], [4, 3, 3, 3, 4]
    for index, (title, label) in enumerate([("votes-quality", Q), ("votes-rank", "Best k")]):
        series = [Series(name, MINIMUMS, figures[index]) for name, figures in found.items()]
        series.append(Series("thesis", MINIMUMS, published[index], "reference"))
        yield title, Chart("Minimum number of votes", label, series, ticks=MINIMUMS)


def updates(setup: Setup) -> Charts:
    """The training rows grow from 50% of the data to 80%; the same 20% is tested throughout."""
    ways = {"cold": None, "warm, up to 5": 5, "warm, 2": 2}

    def growing(train: Ratings, test: Ratings, rounds: int | None) -> list[float]:
        arrival = np.random.default_rng(setup.seed).random(len(train)) * SHARES[-1]
        model, found = None, []
        for share in SHARES:
            known = replace(train, profiles=train.profiles.keep(arrival < share))
            earlier = model if rounds else None
            learner = FactorsEM(rank=4, rounds=rounds if earlier else None)
            model, q = _fitted(learner, known, test, setup.seed, earlier)
            found.append(q)
        return found

    splits = setup.splits()
    series = [
        Series(name, SHARES, np.mean([growing(*split, rounds) for split in splits], axis=0))
        for name, rounds in ways.items()
    ]
    series.append(Series("warm, 2: thesis", [50, 80], [0.817, 0.842], "reference"))
    series.append(Series("cold: thesis", [50, 80], [0.817, 0.838], "reference"))
    yield "updates", Chart("Data used for training, %", Q, series)


def _fitted(
    learner: FactorsEM, train: Ratings, test: Ratings, seed: int, earlier: Model | None = None
) -> tuple[Model, float]:
    model = learner.fit(train, seed=seed, earlier=earlier)
    return model, _errors(model, train, test).q


def _errors(model: Model, train: Ratings, test: Ratings) -> Errors:
    rows = test.profiles
    predicted = model.estimates(train.profiles, rows.owners, rows.items).values
    return errors_of(predicted - rows.values, rows.owners, train.scale.span)
