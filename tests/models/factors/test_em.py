from dataclasses import replace

import numpy as np
import pytest
from support import STARS, example, example_ratings, planted_ratings, ratings_from

from hushrec.data.catalogue import Catalogue
from hushrec.errors import InputError
from hushrec.evaluation.simulation.run import simulate
from hushrec.models.factors.em import FactorsEM
from hushrec.models.method import Figures
from hushrec.models.sums import NoisySum

INPUTS, EXPECTED = example("factor_analysis_em")
TEA = example_ratings(INPUTS["dataset"])
TRAIN, TEST = planted_ratings().split(random_state=0)


def iterations(ratings, loadings=None, rank=2):
    """Each round's total and the state that it leads to, from ψ = 1."""
    figures = Figures(devices=len(ratings.users), items=len(ratings.catalogue), scale=STARS)
    learner = FactorsEM(rank=rank, rounds=1)
    step = learner.steps(figures)[0]
    state = learner.start(figures, ratings.catalogue, np.random.default_rng(0), None)
    if loadings is not None:
        state["loadings"] = np.array(loadings)
    while True:
        vector = learner.terms(figures, 0, state, ratings.profiles).added(step)
        total = NoisySum.of(step, vector, figures.devices)
        state = learner.update(figures, 0, state, total)
        yield total, state


def rmse(model, train=TRAIN, test=TEST):
    found = model.estimates(train.profiles, test.profiles.owners, test.profiles.items)
    return np.sqrt(np.mean((found.values - test.profiles.values) ** 2))


def log_likelihood(loadings, error):
    total = 0
    for person in range(len(TEA.users)):
        own = TEA.profiles.take([person])
        votes, rows = own.values - own.values.mean(), np.array(loadings)[own.items]
        covariance = rows @ rows.T + error * np.eye(len(votes))
        total -= votes @ np.linalg.solve(covariance, votes) / 2
        total -= np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
    return total


def test_the_first_round_of_the_example():
    total, state = next(iterations(TEA, INPUTS["lambda"]))
    left, right = np.triu_indices(2)
    assert total.rows[:, :3] == pytest.approx(np.array(EXPECTED["A_step1"])[:, left, right])
    assert total.rows[:, 3:] == pytest.approx(np.array(EXPECTED["B_step1"]))
    assert total.tail[0] / total.tail[1] == pytest.approx(EXPECTED["C"] / INPUTS["votes"])
    assert state["loadings"] == pytest.approx(np.array(EXPECTED["lambda_step1"]))
    assert state["error"] == pytest.approx(EXPECTED["psi_step1"])


def test_ten_rounds_of_the_example_raise_the_likelihood():
    rounds = iterations(TEA, INPUTS["lambda"])
    states = [next(rounds)[1] for _ in range(10)]
    likelihoods = [log_likelihood(state["loadings"], state["error"]) for state in states[:-1]]
    assert likelihoods == pytest.approx(EXPECTED["log_likelihood_before_each_step"][1:])
    assert states[-1]["loadings"] == pytest.approx(np.array(EXPECTED["lambda_step10"]))
    assert states[-1]["error"] == pytest.approx(EXPECTED["psi_step10"])


def test_predictions_are_the_own_mean_plus_loadings_times_taste():
    model = FactorsEM(rank=2).fit(TEA)
    arrays = model.parameters | {"loadings": np.array(INPUTS["lambda"]), "error": np.array(1.0)}
    model = model.learner.model(model.figures, model.catalogue, arrays)
    for user, taste in EXPECTED["x_step1"].items():
        wanted = np.mean(list(TEA.of(user).values())) + arrays["loadings"] @ taste
        assert model.predict(TEA.of(user), TEA.catalogue).values == pytest.approx(wanted.clip(1, 5))


def test_full_profiles_follow_the_full_matrix_form():
    rng = np.random.default_rng(0)
    stars, loadings, error = rng.integers(1, 6, (8, 30)), rng.normal(size=(8, 3)), 1.0
    ratings = ratings_from({user: dict(enumerate(own)) for user, own in enumerate(stars.T)})
    votes, rounds = stars - stars.mean(0), iterations(ratings, loadings, rank=3)
    for _ in range(5):
        m = np.linalg.inv(error * np.eye(3) + loadings.T @ loadings)
        x = m @ loadings.T @ votes
        loadings = votes @ x.T @ np.linalg.inv(x @ x.T + 30 * error * m)
        error = np.trace(votes @ votes.T - loadings @ x @ votes.T) / votes.size
        _, state = next(rounds)
        assert state["loadings"] == pytest.approx(loadings)
        assert state["error"] == pytest.approx(error)


def test_it_stops_early_at_no_cost():
    learner = FactorsEM(rounds=60)
    states = (state for _, state in iterations(TRAIN))
    assert 3 < next(n for n, state in enumerate(states) if learner.converged(state)) < 30
    patient = FactorsEM(rounds=60, tolerance=0).fit(TRAIN, seed=0)
    assert rmse(learner.fit(TRAIN, seed=0)) == pytest.approx(rmse(patient), abs=0.005)


def test_it_does_not_stop_while_small_loadings_are_growing():
    def narrowed(ratings):
        values = 3 + (ratings.profiles.values - 3) / 10
        return replace(ratings, profiles=replace(ratings.profiles, values=values))

    train, test = narrowed(TRAIN), narrowed(TEST)
    narrow = rmse(FactorsEM().fit(train, seed=0), train, test)
    assert 10 * narrow == pytest.approx(rmse(FactorsEM().fit(TRAIN, seed=0)), abs=0.05)


def test_two_warm_rounds_take_in_new_items():
    earlier = FactorsEM().fit(TRAIN.over(Catalogue(TRAIN.catalogue.ids[:9:-1])), seed=0)
    warm = FactorsEM(rounds=2).fit(TRAIN, earlier=earlier)
    assert rmse(warm) < rmse(FactorsEM().fit(TRAIN, seed=0)) + 0.02
    assert rmse(warm) < rmse(FactorsEM(rounds=2).fit(TRAIN, seed=0)) - 0.01


def test_exact_sums_give_the_model_of_fit():
    private = simulate(FactorsEM(), TRAIN, sum="plain", seed=0).model
    assert rmse(private) == pytest.approx(rmse(FactorsEM().fit(TRAIN, seed=0)), abs=1e-3)


def test_an_item_keeps_its_loadings_while_its_voters_are_away():
    earlier = FactorsEM().fit(TRAIN, seed=0)
    away = replace(TRAIN, profiles=TRAIN.profiles.keep(TRAIN.profiles.items != 7))
    loadings = FactorsEM().fit(away, earlier=earlier).parameters["loadings"]
    assert loadings[7] == pytest.approx(earlier.parameters["loadings"][7])


def test_constant_voters_and_unrated_items_fall_back_on_means():
    ratings = ratings_from({"u": {"a": 2, "b": 2}, "v": {"a": 5, "b": 5}}, items=["a", "b", "c"])
    model = FactorsEM().fit(ratings)
    found = model.predict({"a": 4}, ["b", "c", "unheard of"])
    assert found.values == pytest.approx(4) and found.fallback.all()
    assert model.predict({}, ["a"]).values == pytest.approx(3.5)


def test_a_bad_tolerance_is_refused():
    with pytest.raises(InputError, match="tolerance"):
        FactorsEM(tolerance=-1)
