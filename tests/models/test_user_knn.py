from dataclasses import replace

import numpy as np
import pytest
from support import STARS, example, example_ratings, planted_ratings, ratings_from

from hushrec.models.learner import Learner
from hushrec.models.neighbours.features import Levels
from hushrec.models.neighbours.jukebox import Jukebox
from hushrec.models.user_knn import UserKNN

TEA = example_ratings("tea_coffee")


def aukje_on_t3(**settings):
    return UserKNN(**settings).fit(TEA).predict(TEA.of("Aukje"), ["T3"]).values[0]


def test_published_predictions():
    expected = example("example_2_1")[1] | example("user_predictors")[1]
    found = {
        "standard_prediction": aukje_on_t3(),
        "standard_threshold_0.3": aukje_on_t3(threshold=0.3),
        "simple": aukje_on_t3(predictor="simple"),
        "simple_threshold_0.3": aukje_on_t3(predictor="simple", threshold=0.3),
    }
    assert found == pytest.approx({key: expected[key] for key in found}, abs=1e-9)


def test_published_majority_vote():
    expected = example("example_2_5")[1]
    model = UserKNN(similarity="majority", predictor="majority").fit(TEA)
    aukje = TEA.profiles.take(TEA.users.positions("Aukje"))
    votes = model.totals(aukje)[1:, 0, TEA.catalogue.positions("T3")[0]]
    classes = Levels.of(STARS, "a test").classes
    assert classes.T @ classes @ votes == pytest.approx([expected[f"score_{v}"] for v in "12345"])
    # Of the published best votes, 4 and 5, the nearest neighbour gave the 5.
    assert aukje_on_t3(similarity="majority", predictor="majority") == 5


def test_published_jukebox_points():
    model = Jukebox().fit(TEA)
    for user, expected in example("jukebox")[1].items():
        items, scores = model.recommend(TEA.of(user))
        assert {i: int(s) for i, s in zip(items, scores, strict=True) if s >= 1} == expected


@pytest.mark.parametrize("method", [UserKNN, Jukebox])
def test_nobody_is_their_own_neighbour(method):
    ratings = planted_ratings(30, 30)
    learner, everything = method(neighbours=2), list(ratings.catalogue)
    among = learner.fit(ratings)
    for person in range(5):
        others = replace(ratings, profiles=ratings.profiles.take(np.delete(np.arange(30), person)))
        own = ratings.of(ratings.users[person])
        expected = learner.fit(others).predict(own, everything)
        np.testing.assert_allclose(among.predict(own, everything).values, expected.values)


def test_only_one_of_two_twins_is_left_out():
    own = {"a": 1, "b": 5}
    model = UserKNN().fit(ratings_from({"x": own, "y": own}))
    assert sorted(model.weights(model.peers.take([0]))[:, 0]) == pytest.approx([0, 1])


def test_peers_that_tie_for_the_last_place_all_count():
    own = {"a": 1, "b": 5}
    model = UserKNN(similarity="msd", predictor="simple", neighbours=1).fit(
        ratings_from({"x": own | {"c": 1}, "y": own | {"c": 4}, "z": {"a": 2, "c": 5}})
    )
    assert model.predict(own, "c").values.tolist() == [2.5]


def test_the_model_shows_neither_ids_nor_their_order():
    ratings = planted_ratings(20, 10)
    reversed_ = replace(ratings, profiles=ratings.profiles.take(np.arange(20)[::-1]))
    assert UserKNN().fit(ratings).to_bytes() == UserKNN().fit(reversed_).to_bytes()
    assert b"Aukje" not in UserKNN().fit(TEA).to_bytes()


@pytest.mark.parametrize("method", [UserKNN, Jukebox])
def test_training_shows_only_counts_and_means_so_its_lists_are_fallbacks(method):
    public_part = Learner.fit(method(min_overlap=1), TEA)
    assert public_part.parameters.keys() == {"counts", "means"}
    np.testing.assert_allclose(public_part.averages.means, method().fit(TEA).averages.means)
    assert public_part.recommend(TEA.of("Aukje")).fallback
