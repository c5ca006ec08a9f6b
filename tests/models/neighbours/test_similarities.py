from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from neighbour_reference import MEASURES, label, reference_similarity, table_of
from support import STARS, example, example_ratings, planted_ratings, ratings_from

from hushrec.data.scale import Scale
from hushrec.errors import InputError
from hushrec.models.item_knn import ItemKNN
from hushrec.models.neighbours import pairs
from hushrec.models.neighbours.averages import Averages
from hushrec.models.online import Online
from hushrec.models.user_knn import UserKNN

TEA = example_ratings("tea_coffee")
SCALES = [STARS, Scale(0, 2, 0.5), Scale(-0.3, 0.1, 0.1), Scale(-10, 30, 5)]


def between_users(pair, ratings=TEA, **settings):
    return Online(UserKNN(**settings), ratings).similarity(*pair.split("-"))


def rescaled(ratings, scale):
    values = scale.clamp(scale.low + (ratings.profiles.values - 1) * scale.step)
    return replace(ratings, profiles=replace(ratings.profiles, values=values), scale=scale)


@pytest.mark.parametrize(
    ("case", "settings"),
    [
        ("table_2_2", {"similarity": "pearson"}),
        ("example_2_3", {"similarity": "constrained-pearson", "centre": 2}),
        ("table_2_5", {"similarity": "majority"}),
    ],
)
def test_published_tables(case, settings):
    expected = example(case)[1]
    found = {pair: between_users(pair, **settings) for pair in expected}
    assert found == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("case", "key", "similarity"),
    [
        ("example_2_2", "manhattan_weight", "manhattan"),
        ("example_2_2", "msd_weight", "msd"),
        ("example_2_4", "kappa", "kappa"),
    ],
)
@pytest.mark.parametrize("peer", ["Wim", "Arnout"])
def test_published_examples(case, key, similarity, peer):
    expected = example(case)[1][f"{key}_Aukje_{peer}"]
    assert between_users(f"Aukje-{peer}", similarity=similarity) == pytest.approx(expected, 1e-9)


@pytest.mark.parametrize(
    ("key", "similarity", "offset", "sign"),
    [
        ("cosine", "cosine", 0, 1),
        ("constrained_pearson_c3", "constrained-pearson", 0, 1),
        ("manhattan", "manhattan", 2, -1),
        ("msd", "msd", 4, -1),
        ("weighted_kappa", "kappa", 0, 1),
    ],
)
def test_all_pairs_of_the_example(key, similarity, offset, sign):
    expected = example("all_user_similarities")[1][key]
    found = {pair: offset + sign * between_users(pair, similarity=similarity) for pair in expected}
    assert found == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("settings", MEASURES, ids=label)
@pytest.mark.parametrize("method", [UserKNN, ItemKNN])
@pytest.mark.parametrize("scale", SCALES, ids=str)
def test_equals_the_formula(settings, method, scale):
    ratings = rescaled(planted_ratings(9, 9, density=0.5), scale)
    table, online = table_of(ratings, method is ItemKNN), Online(method(**settings), ratings)
    for x, y in product(table, repeat=2):
        expected = reference_similarity(table, x, y, scale, **settings)
        expected = np.nan if expected is None else expected
        assert online.similarity(x, y) == pytest.approx(expected, abs=1e-9, nan_ok=True)


@pytest.mark.parametrize("settings", MEASURES, ids=label)
@pytest.mark.parametrize("scale", SCALES, ids=str)
def test_features_keep_their_bounds_and_grain(settings, scale):
    measure = UserKNN(**settings).measure(scale)
    ends = (-scale.span, scale.span) if measure.centring else (scale.low, scale.high)
    for feature in measure.left + measure.right:
        values = feature.of(np.linspace(*ends, 41))
        assert np.abs(values).max() <= feature.bound * (1 + 1e-12)
        assert feature.grain is None or not (values % feature.grain).any()


@pytest.mark.parametrize("settings", MEASURES, ids=label)
def test_sparse_and_dense_products_agree(settings, monkeypatch):
    learner, people = UserKNN(**settings), planted_ratings(20, 15).profiles
    inputs = learner.similarity_inputs(Averages.of(people, STARS), people)
    dense = pairs.pair_sums(learner.measure(STARS), inputs.take([3, 1]), inputs)
    monkeypatch.setattr(pairs, "_SPARSE_BELOW", 2)
    sparse = pairs.pair_sums(learner.measure(STARS), inputs.take([3, 1]), inputs)
    np.testing.assert_allclose(sparse, dense, atol=1e-12)


@pytest.mark.parametrize("constant", [3, 1.1])
def test_a_constant_rater_has_no_pearson_similarity(constant):
    table = {"u1": dict.fromkeys("abcefg", constant), "u2": {"a": 1, "b": 5, "d": 2}}
    ratings = ratings_from(table)
    assert np.isnan(between_users("u1-u2", ratings))
    predicted = UserKNN().fit(ratings).predict(table["u1"], ["d"])
    assert predicted.fallback.all()
    assert predicted.values == pytest.approx([constant])


def test_majority_weights_stay_finite_over_long_overlaps():
    own = dict.fromkeys(map(str, range(3000)), 5)
    ratings = ratings_from({"u1": own, "u2": own | {"new": 1}})
    predicted = UserKNN(similarity="majority", predictor="simple").fit(ratings).predict(own, "new")
    assert predicted.values.tolist() == [1]


def test_a_scale_without_steps():
    ratings = ratings_from({"x": {"a": 0.123, "b": 0.9}, "y": {"a": 0.5, "b": 0.7}}, Scale(0, 1))
    distance = 0.5 - between_users("x-y", ratings, similarity="manhattan")
    assert distance == pytest.approx((0.377 + 0.2) / 2, abs=0.01)
    for settings in {"similarity": "kappa"}, {"similarity": "majority"}, {"predictor": "majority"}:
        with pytest.raises(InputError, match="round the ratings"):
            UserKNN(**settings).fit(ratings)
