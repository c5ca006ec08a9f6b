import numpy as np
import pytest
from support import FIXTURES, planted_ratings

from hushrec import HushrecError, ItemKNN, Jukebox, UserKNN, simulate
from hushrec.crypto import totals
from hushrec.protocol.neighbours.query_terms import QueryTerms

RATINGS = planted_ratings(users=9, items=8, density=0.7)


@pytest.mark.parametrize(
    ("method", "http"),
    [(UserKNN, False), (Jukebox, False), (ItemKNN, False), (Jukebox, True), (ItemKNN, True)],
)
def test_one_query_is_encrypted_and_the_rest_scored_in_the_clear(method, http):
    trial = simulate(method(), RATINGS, key_bits=2048, http=http)
    assert "scored in the clear" in trial.notes[-1]
    assert trial.cost.query_bytes > 2 * 8 * 512
    assert (trial.cost.answer_bytes is None) == (method is ItemKNN)
    twin = method().fit(RATINGS).recommend(RATINGS.of("u0"))
    assert trial.recommend("u0").scores == pytest.approx(twin.scores)


def test_a_costly_query_is_sampled_on_fewer_items(monkeypatch):
    ratings = planted_ratings(users=3, items=60)
    whole = simulate(UserKNN(), ratings, key_bits=2048)
    monkeypatch.setattr("hushrec.evaluation.simulation.neighbour_query._WORK", 2_000)
    part = simulate(UserKNN(), ratings, key_bits=2048)
    assert "items of 60" in part.notes[-1]
    assert part.cost.query_bytes == pytest.approx(whole.cost.query_bytes, rel=0.2)


def test_the_plain_sum_encrypts_nothing_and_offline_peers_are_left_out():
    trial = simulate(UserKNN(), planted_ratings(), sum="plain", dropout=0.5, seed=0)
    assert trial.cost.query_bytes is None
    assert 70 < np.count_nonzero(trial.model.peers.counts) < 130


@pytest.mark.parametrize("method", [UserKNN, Jukebox, ItemKNN])
def test_a_sample_that_differs_from_its_twin_fails_the_run(method, monkeypatch):
    def skewed(*given, right=QueryTerms.totals):
        totals = right(*given)
        totals[-1] *= 1.01
        return totals

    monkeypatch.setattr(QueryTerms, "totals", skewed)
    with pytest.raises(HushrecError, match="differs from its plain twin"):
        simulate(method(), planted_ratings(users=60, items=20), key_bits=2048, seed=0)


def test_with_quotients_the_recommender_unblinds_no_total(monkeypatch, cli):
    monkeypatch.delattr(totals.Blinding, "unblind")
    model = simulate(ItemKNN(), RATINGS, sum="paillier-quotients", key_bits=2048).model
    for name, expected in ItemKNN().fit(RATINGS).parameters.items():
        np.testing.assert_allclose(model.parameters[name], expected, atol=1e-6)
    masked = "evaluate", FIXTURES / "inputs" / "clean.csv", "--model", "item-knn", "--quotients"
    assert "only item-knn over the paillier sum" in cli(*masked, status=2).err
