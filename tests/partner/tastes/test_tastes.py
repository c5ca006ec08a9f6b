from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from partners import Partners, halves
from support import ratings_from

from hushrec import Factors, HushrecError, Refusal
from hushrec.evaluation.partner import evaluate_partnership
from hushrec.partner import messages as m
from hushrec.partner.advice import Source
from hushrec.partner.company import Company
from hushrec.partner.tastes.summaries import STEPS, Basis, on_grid
from hushrec.protocol.accounting import mu_of


def fetched(partners):
    partners.predict("u7", ["i1"], "tastes")
    return partners.received(m.SUMMARIES)[-1]


@given(arrays(np.float64, (3, 6), elements=st.floats(-1e100, 1e100) | st.just(np.nan)))
def test_no_vector_leaves_longer_than_the_bound(vectors):
    assert ((on_grid(vectors) ** 2).sum(1) <= STEPS**2).all()


def test_one_rating_moves_one_summary_by_at_most_the_bound(companies):
    ratings = companies[0].ratings
    basis, profiles = Basis.fit(ratings), ratings.profiles
    whole = basis.sums(profiles, ratings.catalogue)
    for entry in range(len(ratings)):
        less = basis.sums(profiles.keep(np.arange(len(ratings)) != entry), ratings.catalogue)
        assert 0 < np.linalg.norm(whole - less) <= STEPS


def test_released_summaries_are_the_sums_plus_the_promised_noise():
    a, b = map(Company, halves(400, 20))
    partners = Partners(a, b, tastes=True).matched()
    rows = a.positions(partners.guest.roster().customers)
    noise = fetched(partners) - Basis.fit(a.ratings, 0).sums(a.profiles.take(rows), a.catalogue)
    assert noise.std() == pytest.approx(STEPS / mu_of(10.0), rel=0.06)


def test_summaries_repeat_after_a_restart_new_data_and_a_new_match(companies):
    partners = Partners(*companies, tastes=True).matched()
    first, ratings = fetched(partners), companies[0].ratings
    flipped = replace(ratings.profiles, values=6 - ratings.profiles.values)
    partners.a = Company(replace(ratings, profiles=flipped))
    partners.restart(edition=1)
    partners.guest.match(again=True)
    assert (fetched(partners) == first).all()
    assert "released 0 summaries at ε = 10, and repeated 20" in partners.log("A")


def test_fresh_summaries_stop_at_the_lifetime_budget(companies):
    partners = Partners(*companies, tastes=True, epsilon=6.0).matched()
    seen = set()
    for edition in (0, 0, 1, 2, 3):
        partners.restart(edition=edition)
        seen.add(fetched(partners).tobytes())
    assert len(seen) == int((mu_of(10.0) / mu_of(6.0)) ** 2) == 2


def test_another_id_rule_cannot_reset_the_budgets(companies):
    partners = Partners(*companies, tastes=True).matched()
    fetched(partners)
    partners.a = Company(companies[0].ratings, fold_case=True)
    with pytest.raises(HushrecError, match="fold_case = false"):
        partners.restart()


def test_serving_the_wrong_file_spends_no_budget(companies):
    partners = Partners(*companies, tastes=True).matched()
    partners.a = Company(ratings_from({"u7": {"x": 1, "y": 5}, "other": {"x": 4}}))
    partners.restart()
    with pytest.raises(Refusal, match="lacks most"):
        fetched(partners)
    partners.a = companies[0]
    partners.restart()
    assert fetched(partners).shape == (20, 10)
    assert "released 20 summaries" in partners.log("A")


def test_a_can_withhold_tastes(companies):
    partners = Partners(*companies).matched()
    with pytest.raises(Refusal, match="--tastes"):
        m.SUMMARIES(partners.send, m.Wanted(partners.guest.roster().name, 0))


def test_customers_unknown_to_a_get_exactly_bs_own_prediction(companies):
    partners, b = Partners(*companies, tastes=True).matched(), companies[1]
    values, sources = partners.predict("u28", ["i1", "i3"], "tastes")
    own = Factors().fit(b.ratings, seed=0).predict(b.ratings.of("u28"), ["i1", "i3"])
    assert values == pytest.approx(own.values) and set(sources) == {Source.OWN}
    lists = partners.guest.recommend(b.positions(["u7", "u28", "nobody"]), 3)
    assert [each.source for each in lists] == [Source.PARTNER, Source.OWN, Source.AVERAGE]


@pytest.fixture(scope="module")
def planted():
    a, b = halves(500, 120, density=0.3)
    return a, *b.split(random_state=0)


def test_tastes_help_new_customers_most(planted):
    result = evaluate_partnership(*planted)
    assert result.shared_users == 500 and result.rmse < result.rmse_alone
    assert result.recovered("new") > 0.7
    assert result.row("new", "scheme").ndcg10 > result.row("new", "popular").ndcg10
    assert all(cost.cpu_seconds > 0 and cost.sent_bytes > 16_000 for cost in result.roles.values())


def test_a_partner_with_random_ratings_does_little_harm(planted):
    a, rng = planted[0], np.random.default_rng(0)
    noise = {u: {f"a{i}": rng.integers(1, 6) for i in rng.choice(60, 18)} for u in a.users}
    result = evaluate_partnership(ratings_from(noise), *planted[1:])
    assert result.rmse < result.rmse_alone + 0.01


@pytest.mark.parametrize("scheme", ["tastes", "joint"])
def test_nobody_shared_is_b_alone(companies, scheme):
    a, b = ratings_from({"someone": {"x": 1, "y": 5}}), companies[1].ratings
    result = evaluate_partnership(a, *b.split(random_state=0), scheme, key_bits=2048)
    assert (result.shared_users, result.rmse) == (0, result.rmse_alone)


def test_b_is_told_when_a_match_has_left_it_alone(companies):
    partners = Partners(Company(ratings_from({"someone": {"x": 1, "y": 5}})), companies[1])
    assert partners.matched().predict("u7", ["i1"], "tastes")[1].tolist() == [Source.OWN]
    assert "named nobody" in partners.notes[-1]


def test_shared_customers_may_all_be_new_to_b_or_have_left_it(companies):
    a, b = companies[0], ratings_from({"other": {"x": 1, "y": 5}, "another": {"x": 2, "z": 3}})
    partners = Partners(a, Company(b, ["u1", "u2"]), tastes=True).matched()
    partners.b = Company(b, ["u1"])
    assert 1 <= partners.predict("u1", ["x"], "tastes")[0][0] <= 5
    (listing,) = partners.guest.recommend(partners.b.positions(["u1"]), 10)
    assert sorted(listing.items) == [0, 1, 2]
