import numpy as np
import pytest
from neighbour_reference import MEASURES, label
from support import STARS, example, example_ratings, planted_ratings, ratings_from

from hushrec.data.scale import Scale
from hushrec.errors import InputError
from hushrec.evaluation.simulation.run import simulate
from hushrec.models.drivers import prepare
from hushrec.models.item_knn import PAIRS, ItemKNN
from hushrec.models.learner import Learner
from hushrec.models.method import Figures
from hushrec.models.sums import NoisySum

TEA = example_ratings("tea_coffee")
RATINGS = planted_ratings(110, 25, density=0.2)


def all_similarities(model):
    return np.array([model.similarities(item) for item in range(len(model.catalogue))])


def assert_same(model, expected, tolerance):
    np.testing.assert_allclose(model.averages.means, expected.averages.means, atol=tolerance)
    np.testing.assert_allclose(all_similarities(model), all_similarities(expected), atol=tolerance)


@pytest.mark.parametrize("fit", [ItemKNN.fit, Learner.fit])
def test_published_example(fit):
    expected, model = example("item_based")[1], fit(ItemKNN(), TEA)
    means = dict(zip(TEA.catalogue, model.averages.means, strict=True))
    assert means == pytest.approx(expected["item_means"], abs=1e-9)
    alike = all_similarities(model)
    for pair, value in expected["adjusted_cosine"].items():
        first, second = TEA.catalogue.positions(pair.split("-"))
        wanted = pytest.approx(np.nan if value is None else value, abs=1e-9, nan_ok=True)
        assert alike[first, second] == wanted
        assert alike[second, first] == wanted
    aukje = TEA.profiles.take(TEA.users.positions("Aukje"))
    support, deviation = model.totals(aukje)[:, 0, TEA.catalogue.positions("T3")[0]]
    assert support == pytest.approx(expected["protocol_K"], abs=1e-9)
    assert means["T3"] * support + deviation == pytest.approx(expected["protocol_N"], abs=1e-9)
    predicted = model.predict(TEA.of("Aukje"), "T3").values[0]
    assert predicted == pytest.approx(expected["prediction"], abs=1e-9)


@pytest.mark.parametrize(
    "settings",
    [*MEASURES, {"baselines": True}, {"candidates": 4}, {"min_overlap": 1, "neighbours": None}],
    ids=label,
)
def test_training_over_masks_equals_the_fit(settings):
    learner = ItemKNN(**{"neighbours": 6} | settings)
    assert_same(simulate(learner, RATINGS, sum="masks").model, learner.fit(RATINGS), 1e-6)


def test_other_people_may_attend_each_round():
    figures = Figures(devices=110, items=25, scale=STARS)
    learner, state = prepare(ItemKNN(similarity="msd"), figures), {}
    cohorts = RATINGS.profiles.take(np.arange(5)), RATINGS.profiles
    for number, (step, cohort) in enumerate(zip(learner.steps(figures), cohorts, strict=True)):
        vector = learner.terms(figures, number, state, cohort).added(step)
        state = learner.update(figures, number, state, NoisySum.of(step, vector, len(cohort)))
    model = learner.model(figures, RATINGS.catalogue, learner.parameters(figures, state))
    np.testing.assert_allclose(all_similarities(model), all_similarities(learner.fit(RATINGS)))


@pytest.mark.parametrize("settings", [*MEASURES, {"baselines": True}], ids=label)
@pytest.mark.parametrize("scale", [STARS, Scale(-100, 100, 20), Scale(0, 0.01, 0.005)], ids=str)
def test_the_bound_never_bites(settings, scale):
    ends = [scale.low, scale.high]
    table = {"low": ends[:1] * 16, "high": ends[1:] * 16, "both": ends * 8, "none": []}
    people = ratings_from({u: dict(enumerate(own)) for u, own in table.items()}, scale).profiles
    figures = Figures(devices=4, items=16, scale=scale)
    learner = prepare(ItemKNN(**settings), figures)
    state = {"counts": np.ones(16), "means": np.full(16, float(scale.low))}
    for number, step in enumerate(learner.steps(figures)):
        terms = learner.terms(figures, number, state, people)
        assert np.abs(terms.values).max() <= 1
        assert np.diff(terms.starts).tolist() == [step.rows] * 3 + [0]
        assert step.bound**2 > step.length


def test_candidates_are_the_pairs_with_a_most_rated_item():
    full = all_similarities(ItemKNN().fit(RATINGS))
    model = ItemKNN(candidates=4).fit(RATINGS)
    hub = np.isin(np.arange(25), np.argsort(-model.averages.counts, kind="stable")[:4])
    np.testing.assert_allclose(all_similarities(model), np.where(hub | hub[:, None], full, np.nan))


@pytest.mark.parametrize("similarity", ["pearson", "kappa"])
@pytest.mark.parametrize("items", [3_000, 10_000, 1_000_000])
def test_a_report_grows_with_the_items(similarity, items):
    figures = Figures(devices=10**6, items=items, scale=STARS)
    step = prepare(ItemKNN(similarity=similarity), figures).steps(figures)[PAIRS]
    assert items - 1 <= step.rows <= 256 * items
    assert step.length < 2**24
    assert figures.devices << step.precision < 2**63


def test_too_many_candidates_are_refused():
    with pytest.raises(InputError, match="lower candidates"):
        ItemKNN(candidates=5000).steps(Figures(devices=100, items=10_000, scale=STARS))


def test_the_model_does_not_show_what_two_people_rated():
    def model_with(secret):
        table = {user: RATINGS.of(user) for user in RATINGS.users}
        for user in "u0", "u1":
            table[user]["rare"] = secret
        return ItemKNN(min_overlap=3).fit(ratings_from(table))

    high, low = model_with(5), model_with(1)
    (rare,) = high.catalogue.positions("rare")
    assert high.similar_items("rare").items == []
    assert abs(high.averages.means[rare] - low.averages.means[rare]) < 0.1


@pytest.mark.parametrize("rare", [["x"], ["x", "y", "z"]])
def test_a_model_does_not_depend_on_what_a_lone_rater_said(rare):
    def means(vote):
        people = {"ana": {"a": 1} | dict.fromkeys(rare, vote), "bo": {"a": 2}, "cy": {"a": 4}}
        return ItemKNN(min_overlap=3).fit(ratings_from(people)).averages.means.tolist()

    assert means(1) == means(5)
