"""What item-knn, user-knn and jukebox have in common."""

from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest
from neighbour_reference import reference_prediction, reference_similarity, table_of
from support import STARS, planted_ratings, ratings_from

from hushrec.errors import FormatError, InputError
from hushrec.models import item_knn
from hushrec.models.item_knn import ItemKNN
from hushrec.models.loading import model_from_bytes
from hushrec.models.neighbours import neighbourhood
from hushrec.models.neighbours.jukebox import Jukebox
from hushrec.models.neighbours.neighbourhood import PREDICTORS
from hushrec.models.user_knn import UserKNN

each_method = pytest.mark.parametrize("method", [ItemKNN, UserKNN, Jukebox])
TRAIN, TEST = planted_ratings().split(random_state=0)


def estimates(model):
    return model.estimates(TRAIN.profiles, TEST.profiles.owners, TEST.profiles.items)


def rmse(values):
    return np.sqrt(np.mean((values - TEST.profiles.values) ** 2))


@pytest.mark.parametrize("method", [ItemKNN, UserKNN])
@pytest.mark.parametrize("predictor", PREDICTORS)
@pytest.mark.parametrize(
    "limits", [{}, {"threshold": 0.3}, {"min_overlap": 4}, {"neighbours": 3}, {"shrinkage": 5}]
)
def test_predictions_equal_the_formulas(method, predictor, limits):
    ratings = planted_ratings(12, 10, density=0.8 if "neighbours" in limits else 0.5)
    model = method(similarity="pearson", predictor=predictor, **limits).fit(ratings)
    table = table_of(ratings, method is ItemKNN)
    for row in table:
        overlap = {y: len(table[row].keys() & table[y].keys()) for y in table if y != row}
        weights = {
            y: s * n / (n + limits.get("shrinkage", 0))
            for y, n in overlap.items()
            if (s := reference_similarity(table, row, y, STARS, "pearson"))
            and s >= limits.get("threshold", -2)
            and n >= limits.get("min_overlap", 1)
        }
        best = sorted(weights, key=lambda y: -weights[y] * overlap[y] ** 0.5)
        weights = {y: weights[y] for y in best[: limits.get("neighbours")]}
        for column in {column for own in table.values() for column in own}:
            user, item = (column, row) if method is ItemKNN else (row, column)
            allowed = reference_prediction(table, row, column, weights, STARS, predictor)
            found = model.predict(ratings.of(user), [item])
            assert found.fallback[0] == (allowed is None)
            allowed = allowed or [fmean(ratings.of(user).values())]
            assert np.abs(found.values[0] - allowed).min() < 1e-9


@pytest.mark.parametrize("method", [ItemKNN, UserKNN])
def test_baselines_beat_item_means(method):
    model = method(baselines=True).fit(TRAIN)
    assert rmse(estimates(model).values) < 0.9 * rmse(model.averages.means[TEST.profiles.items])


@each_method
def test_answers_do_not_depend_on_blocks_or_order(method, monkeypatch):
    model = method(neighbours=7).fit(TRAIN)
    values, scores = estimates(model).values, model.scores(TRAIN.profiles)
    for module in item_knn, neighbourhood:
        monkeypatch.setattr(module, "VALUES_PER_BLOCK", 3000)
    monkeypatch.setattr(item_knn, "_PANEL", 3)
    model = method(neighbours=7).fit(TRAIN)
    order = np.random.default_rng(0).permutation(len(TEST))
    found = model.estimates(TRAIN.profiles, TEST.profiles.owners[order], TEST.profiles.items[order])
    np.testing.assert_allclose(found.values, values[order])
    np.testing.assert_allclose(model.scores(TRAIN.profiles), scores)


@each_method
def test_unknown_items_and_people_get_marked_averages(method):
    model = method().fit(TRAIN)
    unknown = model.predict({"i1": 5, "i2": 2}, ["nothing"])
    assert (unknown.values.tolist(), unknown.fallback.tolist()) == ([3.5], [True])
    newcomer = model.predict({}, ["i1", "nothing"])
    assert newcomer.fallback.all()
    means = [TRAIN.profiles.values[TRAIN.profiles.items == 1].mean(), TRAIN.mean]
    assert newcomer.values == pytest.approx(means, abs=0.05)
    assert len(model.predict({"i1": 5}, []).values) == 0
    assert model.recommend({}, 3).fallback


@each_method
def test_an_obscure_item_with_one_top_vote_is_not_listed_first(method):
    taste = dict(zip("abcdef", [5, 1, 4, 2, 5, 1], strict=True))
    table = {f"u{n}": taste | {"hit": 4 + n % 2, "flop": 1} for n in range(10)}
    table["u0"]["obscure"] = 5
    model = method().fit(ratings_from(table))
    assert model.recommend(taste, 1).items == ["hit"]


@each_method
def test_lists_hold_items_that_people_went_on_to_like(method):
    scores = method().fit(TRAIN).scores(TRAIN.profiles)[TEST.profiles.owners, TEST.profiles.items]
    assert np.corrcoef(scores, TEST.profiles.values)[0, 1] > 0.4


@each_method
def test_a_saved_model_answers_alike(method):
    model = method(neighbours=9, shrinkage=3).fit(TRAIN)
    loaded = model_from_bytes(model.to_bytes())
    assert loaded.learner == model.learner
    assert loaded.recommend(TRAIN.of("u1")) == model.recommend(TRAIN.of("u1"))
    assert loaded.similar_items("i1", 3) == model.similar_items("i1", 3)
    assert len(loaded.similar_items("i1", 3).items) == 3


@each_method
@pytest.mark.parametrize("items", [["a"], ["a", "unrated"]])
def test_one_rating_is_enough(method, items):
    model = method().fit(ratings_from({"u": {"a": 4}}, items=items))
    assert model.predict({"a": 4}, ["a"]).values.tolist() == [4]
    assert model.recommend({"a": 4}).items == items[1:]
    assert model.similar_items("a").items == []


@pytest.mark.parametrize(
    ("method", "name", "damage"),
    [
        (ItemKNN, "neighbours", lambda array: array + 1),
        (ItemKNN, "neighbours", lambda array: array - 1),
        (ItemKNN, "neighbours", lambda array: array * 1.0),
        (ItemKNN, "weights", lambda array: array * 1e300),
        (ItemKNN, "weights", lambda array: array[:, 1:]),
        (ItemKNN, "counts", lambda array: -array),
        (ItemKNN, "means", lambda array: array + 9),
        (UserKNN, "items", lambda array: array + 1),
        (UserKNN, "items", lambda array: array[::-1]),
        (UserKNN, "items", lambda array: array[1:]),
        (UserKNN, "starts", lambda array: array[::-1]),
        (UserKNN, "starts", lambda array: array * 2),
        (UserKNN, "starts", lambda array: array * 1.0),
        (Jukebox, "values", lambda array: array + 9),
    ],
)
def test_a_damaged_model_is_refused(method, name, damage):
    model = method().fit(TRAIN)
    model.parameters[name] = damage(model.parameters[name])
    with pytest.raises(FormatError, match="malformed model"):
        model_from_bytes(model.to_bytes())


@each_method
@pytest.mark.parametrize(
    "settings",
    [
        {"similarity": "jaccard"},
        {"predictor": "median"},
        {"threshold": float("nan")},
        {"min_overlap": 0},
        {"neighbours": 2.5},
        {"shrinkage": -1},
        {"damping": -1},
        {"gamma": 1},
        {"centre": "3"},
        {"baselines": "no"},
    ],
)
def test_a_bad_setting_is_named(method, settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        method(**settings)


@each_method
def test_play_counts_are_refused(method):
    with pytest.raises(InputError, match="play counts"):
        method().fit(replace(TRAIN, scale=None))
