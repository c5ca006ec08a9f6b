from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array
from support import STARS, planted_ratings, ratings_from, trained

from hushrec import Trial, evaluate
from hushrec.data.catalogue import Catalogue
from hushrec.data.generated import long_tail_ratings
from hushrec.data.scale import Scale
from hushrec.errors import FormatError, InputError
from hushrec.evaluation.baseline import baseline
from hushrec.evaluation.simulation.run import simulate
from hushrec.models.drivers import prepare
from hushrec.models.factors.evidence import blend, denoised, ratio, shrunk
from hushrec.models.factors.learner import Factors
from hushrec.models.factors.rows import public_rows
from hushrec.models.factors.tastes import ItemFactors
from hushrec.models.lists import top
from hushrec.models.method import Figures

NOISE = 2**0.5 / 1.848
TRAIN, TEST = planted_ratings(users=1000, items=60).split(random_state=0)


def noisily(learner, ratings, noise=NOISE, dropout=0.0, devices=None, earlier=None, weights=(1,)):
    learner, figures, state = trained(
        learner, ratings, noise, earlier, dropout=dropout, devices=devices, weights=weights
    )
    return learner.model(figures, ratings.catalogue, learner.parameters(figures, state))


def predicted(model, train=TRAIN, test=TEST):
    return model.estimates(train.profiles, test.profiles.owners, test.profiles.items).values


def rmse(model, train=TRAIN, test=TEST):
    return np.sqrt(np.mean((predicted(model, train, test) - test.profiles.values) ** 2))


def own_mean_rmse(train=TRAIN, test=TEST):
    means = train.profiles.totals(train.profiles.values) / train.profiles.counts
    return np.sqrt(np.mean((means[test.profiles.owners] - test.profiles.values) ** 2))


def random_factors(items=60, rank=3, doubt=0.02):
    rng = np.random.default_rng(0)
    return {
        "mean": np.array(0.3),
        "offset": np.array(0.5),
        "error": np.array(0.7),
        "biases": rng.normal(0, 0.3, items),
        "loadings": rng.normal(0, 0.4, (items, rank)),
        "variances": rng.uniform(0, doubt, (items, rank)),
    }


def exact_state(arrays, catalogue=TRAIN.catalogue):
    """The state of an exact round, with these factors."""
    rows = public_rows(arrays | {"support": np.ones(len(catalogue))})
    orders = {"gains": np.ones(3), "length": np.array(20.0)}
    return arrays | rows | orders | {"keys": catalogue.traits.keys}


def by_item(model, name):
    return model.parameters[name][np.argsort(model.parameters["keys"])]


@pytest.fixture(scope="module")
def fitted():
    return Factors().fit(TRAIN, seed=0)


def test_tastes_are_the_gaussian_posterior_around_a_prior_mean():
    arrays, profiles = random_factors(), TRAIN.profiles.take([*range(40), -1])
    prior = np.random.default_rng(1).normal(size=(41, 4))
    means, covariances = ItemFactors(**arrays).tastes(profiles, STARS, prior)
    for person in range(41):
        own = profiles.take([person])
        design = np.c_[np.full(len(own.items), 0.5), arrays["loadings"][own.items]]
        doubt = np.diag([0, *arrays["variances"][own.items].sum(0)])
        covariance = np.linalg.inv(np.eye(4) + (design.T @ design + doubt) / 0.7)
        deviations = own.values - 3.3 - arrays["biases"][own.items]
        assert covariances[person] == pytest.approx(covariance)
        assert means[person] == pytest.approx(
            covariance @ (design.T @ deviations / 0.7 + prior[person])
        )


def test_a_device_sends_the_gradient_of_its_log_likelihood():
    arrays, own = random_factors(doubt=0), TRAIN.profiles.take([0])
    figures = Figures(devices=1000, items=60, scale=STARS)
    state = exact_state(arrays)
    sent = ItemFactors.of(state)
    rows = Factors(rank=3, rounds=2).terms(figures, 1, state, own).values

    def likelihood(items):
        design = np.c_[np.full(len(items), 0.5), items[:, 1:]]
        covariance = design @ design.T + 0.7 * np.eye(len(items))
        deviations = own.values - 3.3 - items[:, 0]
        fit = deviations @ np.linalg.solve(covariance, deviations)
        return -(fit + np.linalg.slogdet(covariance)[1]) / 2

    items = np.c_[sent.biases, sent.loadings][own.items]
    nudges = 1e-6 * np.eye(items.size).reshape(-1, *items.shape)
    slopes = [(likelihood(items + nudge) - likelihood(items - nudge)) / 2e-6 for nudge in nudges]
    assert (rows[:, 1:] / rows[:, :1] / 0.7).ravel() == pytest.approx(slopes, abs=1e-5)


@pytest.mark.parametrize("noise", [0, NOISE])
def test_a_vector_depends_on_one_profile_alone(fitted, noise):
    figures = Figures(devices=1000, items=60, scale=STARS, noise=noise, warm=True)
    learner = prepare(Factors(), figures, fitted)
    state = learner.start(figures, TRAIN.catalogue, np.random.default_rng(0), fitted)
    people, step = [*range(30), -1], learner.steps(figures)[0]
    together = learner.terms(figures, 0, state, TRAIN.profiles.take(people))
    alone = [learner.terms(figures, 0, state, TRAIN.profiles.take([one])) for one in people]
    assert together.values == pytest.approx(np.concatenate([terms.values for terms in alone]))
    assert together.tail == pytest.approx(np.concatenate([terms.tail for terms in alone]))
    assert not alone[-1].added(step).any()
    if noise:
        assert 0.8 < np.median([np.linalg.norm(terms.added(step)) for terms in alone]) < 1.05


def test_it_learns_planted_factors_with_and_without_noise(fitted):
    assert rmse(fitted) < 0.56
    assert rmse(noisily(Factors(), TRAIN)) < 0.62
    assert own_mean_rmse() > 0.9


def test_exact_sums_give_the_model_of_fit():
    ratings = planted_ratings()
    private = simulate(Factors(), ratings, sum="plain", exact=True, seed=0).model
    twin = Factors().fit(ratings, seed=0)
    assert rmse(private, ratings, ratings) == pytest.approx(rmse(twin, ratings, ratings), abs=2e-3)


@pytest.mark.parametrize("scale", [Scale(0, 1), Scale(-10, 10), Scale(0, 100)], ids=str)
def test_the_scale_changes_only_the_units(fitted, scale):
    def moved(stars):
        return scale.low + (stars - 1) * scale.span / 4

    profiles = replace(TRAIN.profiles, values=moved(TRAIN.profiles.values))
    train = replace(TRAIN, profiles=profiles, scale=scale)
    assert predicted(Factors().fit(train, seed=0), train) == pytest.approx(moved(predicted(fitted)))


@pytest.mark.parametrize("rounds", [1, 2, 3, 25])
@pytest.mark.parametrize("noise", [0, NOISE])
def test_any_number_of_rounds_beats_the_own_mean(rounds, noise):
    model = noisily(Factors(rounds=rounds), TRAIN, noise)
    steps = model.learner.steps(model.figures)
    assert len(steps) == rounds
    assert sum(step.share for step in steps) == pytest.approx(1 if noise else 0)
    assert rmse(model) < own_mean_rmse() - 0.05


@pytest.mark.parametrize(("users", "noise"), [(3, NOISE), (20, NOISE), (20, 0), (300, 50)])
def test_too_little_signal_leaves_about_the_own_mean(users, noise):
    train, test = planted_ratings(users, items=400, density=0.2).split(random_state=0)
    model = noisily(Factors(), train, noise)
    assert rmse(model, train, test) < own_mean_rmse(train, test) + 0.03


@pytest.mark.parametrize("devices", [None, 20_000])
@pytest.mark.parametrize("dropout", [0, 0.5])
def test_exact_sums_bear_dropouts_and_an_overestimate_of_the_devices(dropout, devices):
    train, test = planted_ratings(users=300, items=300, density=0.1).split(random_state=0)
    best = rmse(Factors().fit(train, seed=0), train, test)
    model = noisily(Factors(), train, 0, dropout, devices)
    assert rmse(model, train, test) < best + (0.06 if dropout else 0.01)


@pytest.mark.parametrize("stars", [1, 3, 5])
def test_everybody_giving_the_same_rating_is_predicted(stars):
    ratings = ratings_from({user: dict.fromkeys("abc", stars) for user in "uvwx"})
    model = Factors(rounds=40).fit(ratings)
    assert model.predict({"a": stars}, ["b"]).values == pytest.approx(stars, abs=0.01)


@pytest.mark.parametrize("noise", [0, NOISE, 10 * NOISE])
def test_a_warm_start_keeps_what_the_earlier_model_knew(fitted, noise):
    shuffled = Catalogue(["new", *reversed(TRAIN.catalogue.ids)])
    train, test = TRAIN.over(shuffled), TEST.over(shuffled)
    model = noisily(Factors(), train, noise, earlier=fitted)
    assert model.learner.rounds < fitted.learner.rounds
    assert rmse(model, train, test) < rmse(fitted) + 0.01


def test_a_warm_start_learns_new_items(fitted):
    earlier = Factors().fit(TRAIN.over(Catalogue(TRAIN.catalogue.ids[:30])), seed=0)
    assert rmse(Factors().fit(TRAIN, seed=0, earlier=earlier)) < rmse(fitted) + 0.01


def test_a_warm_start_finds_loadings_that_the_earlier_model_lacks(fitted):
    earlier = Factors(rounds=1).fit(TRAIN, seed=0)
    assert not earlier.factors.loadings.any()
    assert rmse(Factors().fit(TRAIN, seed=0, earlier=earlier)) < rmse(fitted) + 0.02


def test_a_warm_start_cannot_change_the_rank(fitted):
    with pytest.raises(InputError, match="has rank 16, not 3"):
        Factors(rank=3).fit(TRAIN, earlier=fitted)


@pytest.mark.parametrize("noise", [0, NOISE])
def test_lists_find_more_liked_items_than_the_most_popular(noise):
    liked = TEST.profiles.matrix().toarray() >= 4
    unseen = TRAIN.profiles.matrix().toarray() == 0

    def hits(scores):
        return np.take_along_axis(liked, top(scores * unseen, 5)[0], 1).sum()

    scores = noisily(Factors(), TRAIN, noise).scores(TRAIN.profiles)
    assert scores.min() >= 0 and scores.sum(1).max() <= 1
    assert hits(scores) > 1.3 * hits(np.bincount(TRAIN.profiles.items))


def test_averages_are_marked_as_fallbacks(fitted):
    assert fitted.predict({"i0": 5}, ["i1", "unheard of"]).fallback.tolist() == [False, True]
    assert fitted.predict({}, ["i1"]).fallback.all()


@pytest.mark.parametrize("settings", [{"rank": 0}, {"rank": 2.5}, {"rounds": 0}, {"rounds": 10**6}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        Factors(**settings)


@pytest.mark.parametrize(
    ("name", "factor"), [("error", 0), ("item_variances", -1), ("popularity", -1)]
)
def test_a_model_with_impossible_numbers_is_refused(fitted, name, factor):
    arrays = fitted.parameters | {name: np.asarray(fitted.parameters[name] * factor)}
    with pytest.raises(FormatError, match="impossible"):
        fitted.learner.model(fitted.figures, fitted.catalogue, arrays)


def test_blending_weighs_by_precision():
    assert blend(np.array(1.0), np.array(3.0), 0, np.array(5.0), 1.0) == pytest.approx((4, 0.75))


def test_a_ratio_gives_way_to_the_guess_under_noise():
    assert ratio(6, 2, 0, 1) == pytest.approx(3)
    assert ratio(6, 2, 1000, 1) == pytest.approx(1, abs=1e-3)


def test_denoising_a_long_tail_beats_cutting_at_zero():
    counts = 100 / np.arange(1, 5001)
    noisy = counts + np.random.default_rng(0).normal(size=5000)
    means = denoised(noisy, np.ones(5000))
    assert np.linalg.norm(means - counts) < np.linalg.norm(noisy.clip(0) - counts) / 2
    assert means[0] == noisy[0]


def test_shrinking_finds_the_prior():
    rng = np.random.default_rng(0)
    features = np.c_[np.ones(5000), rng.normal(size=5000)]
    values = features @ [[1], [-2]] + rng.normal(0, 0.5**0.5, (5000, 1))
    noisy = values + rng.normal(0, 0.5**0.5, values.shape)
    no_tags, variances = csr_array((5000, 0)), np.full((5000, 1), 0.5)
    means, kept, coefficients, _ = shrunk(noisy, variances, features, 0.2, no_tags, np.ones(5000))
    assert coefficients[0] == pytest.approx([1, -2], abs=0.05)
    assert kept == pytest.approx(0.5, abs=0.03)
    assert np.var(means - values) == pytest.approx(0.25, abs=0.02)


def test_rare_thumbs_up_are_not_learned_by_heart():
    stars = planted_ratings(users=600, items=100, density=0.2)
    rng, values = np.random.default_rng(0), stars.profiles.values
    thumbs = replace(stars.profiles, values=1.0 * (rng.random(len(values)) < 0.01 * values))
    train, test = replace(stars, profiles=thumbs, scale=Scale(0, 1, 1)).split(random_state=0)
    model = Factors().fit(train, seed=0)
    predicted = model.estimates(train.profiles, test.profiles.owners, test.profiles.items)
    assert np.std(predicted.values - test.profiles.values) < 1.03 * test.profiles.values.std()


def test_a_few_dissenters_among_top_marks_are_not_learned_by_heart():
    ratings = long_tail_ratings(1500, 400, 20_000)
    lopsided = replace(ratings.profiles, values=np.where(ratings.profiles.values > 1, 5.0, 1.0))
    train, test = replace(ratings, profiles=lopsided).split(random_state=0)
    fitted = evaluate(Trial(Factors().fit(train, seed=0), train), test)
    assert fitted.rmse < 1.03 * evaluate(baseline(train), test).rmse


@pytest.mark.parametrize("size", [1e-12, 2.0**-24, 1, 1e300])
@pytest.mark.parametrize("error", [-1, 1e-12, 1e300])
def test_no_state_leads_a_device_into_slow_numbers(size, error):
    # Each item ties one factor to the next, so that the inverse decays along the chain.
    chain = np.eye(60, 64) + np.eye(60, 64, 1)
    ratings = ratings_from({"ana": dict.fromkeys(range(60), 3) | {0: 5}})
    state = exact_state(random_factors(rank=64), ratings.catalogue)
    state |= {"item_loadings": chain, "item_loadings_scales": np.full(60, min(size, 1e38))}
    state |= {"offset": np.array(0.0), "item_biases": np.r_[size, np.full(59, -0.25)]}
    state |= {"mean": np.array(0.25), "gains": np.full(3, size), "length": np.array(size)}
    state["error"], own = np.array(error), ratings.profiles
    figures = Figures(devices=1000, items=60, scale=STARS)
    with np.errstate(all="raise"):
        terms = Factors(rank=64, rounds=2).terms(figures, 1, state, own)
    sizes = np.abs(np.r_[terms.values.ravel(), terms.tail.ravel()])
    assert ((sizes == 0) | ((sizes > 1e-150) & (sizes < 1e150))).all()


@pytest.mark.parametrize("weights", [[0.5], [0, 1, 1], [0.2, 1]], ids=str)
def test_devices_may_scale_their_vectors_by_weights_of_their_own(weights):
    full = noisily(Factors(), TRAIN, NOISE / 4)
    model = noisily(Factors(), TRAIN, NOISE / 4, weights=weights)
    assert rmse(model) < rmse(full) + 0.02
    assert by_item(model, "popularity") == pytest.approx(by_item(full, "popularity"), abs=0.06)
