from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from partners import Partners, halves
from support import ratings_from

from hushrec import Factors, HushrecError, Refusal
from hushrec.data.catalogue import Ids
from hushrec.data.scale import Scale
from hushrec.evaluation.partner import evaluate_partnership
from hushrec.evaluation.reports.partnership import Choice, smallest_helpful
from hushrec.partner import messages as m
from hushrec.partner.advice import Source
from hushrec.partner.company import Company
from hushrec.protocol.accounting import mu_of


def fetched(partners):
    partners.predict("u7", ["i1"], "tastes")
    return partners.received(m.SUMMARIES)[-1][0].steps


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
    # The item model is paid for once, so a second summary costs less than the first.
    assert int((mu_of(10.0) / mu_of(6.0)) ** 2) <= len(seen) <= 3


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
    assert len(fetched(partners)) == 20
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


def test_too_few_shared_customers_to_show_a_gain_leave_b_alone(companies):
    guest = Partners(*companies, tastes=True).matched().guest
    lists = guest.recommend(companies[1].positions(["u7", "u28", "nobody"]), 3)
    assert [each.source for each in lists] == [Source.OWN, Source.OWN, Source.AVERAGE]
    assert guest.worth.verdict == "no gain"


@pytest.fixture(scope="module")
def planted():
    a, b = halves(500, 120, density=0.3)
    return a, *b.split(random_state=0)


def liked(ratings):
    """A purchase for each rating that was high for its customer."""
    own = ratings.profiles
    kept = own.keep(
        own.values > (own.totals(own.values) / np.maximum(own.counts, 1))[own.owners] + 0.3
    )
    return replace(ratings, scale=None, profiles=replace(kept, values=np.ones(len(kept.values))))


def test_tastes_help_new_customers_most_whatever_the_scale_at_a(planted):
    a = planted[0]
    a = replace(
        a, scale=Scale(20, 100), profiles=replace(a.profiles, values=20 * a.profiles.values)
    )
    result = evaluate_partnership(a, *planted[1:])
    assert result.shared_users == 500 and result.verdict == result.measured.verdict == "gain"
    assert result.recovered("new") > 0.5 and result.rmse <= result.rmse_alone
    assert all(cost.cpu_seconds > 0 and cost.sent_bytes > 16_000 for cost in result.roles.values())


def test_purchases_on_both_sides_give_better_lists():
    a, b = map(liked, halves(1000, 120, density=0.5))
    result = evaluate_partnership(a, *b.split(random_state=0))
    assert result.rmse is None and result.compared("new", "ndcg10").gain.verdict == "gain"
    assert result.ndcg10 > 0.97 * result.ndcg10_alone


def test_a_partner_with_shuffled_ids_is_no_gain_and_changes_nothing(planted, monkeypatch):
    # One run in forty may show a gain by chance, so this one's noise is fixed.
    rng = np.random.default_rng(0)
    monkeypatch.setattr("hushrec.crypto.noise.os", SimpleNamespace(urandom=rng.bytes))
    a = replace(planted[0], users=Ids(rng.permutation(planted[0].users.ids).tolist()))
    result = evaluate_partnership(a, *planted[1:])
    assert result.verdict == result.measured.verdict == "no gain"
    assert len(result.measured.findings) == len(result.comparisons) == 4
    assert all(each.together == each.alone for each in result.comparisons)


def test_b_measures_once_and_marks_what_the_partner_helped_with(planted):
    a, b = Company(planted[0]), planted[1]
    b = Company(replace(b, profiles=b.profiles.keep(b.profiles.owners != 7)))
    partners = Partners(a, b, tastes=True).matched()
    for _ in range(2):
        assert partners.predict("u7", ["i1"], "tastes")[1].tolist() == [Source.PARTNER]
    assert partners.log("B").count("Verdict: gain") == 1
    assert "alone, a gain of +" in partners.log("B")


def test_purchases_have_lists_but_no_ratings_and_no_slides(companies, key):
    partners = Partners(companies[0], Company(liked(companies[1].ratings)), key, tastes=True)
    people = partners.b.positions(["u7"])
    assert len(next(partners.matched().guest.recommend(people, 2)).items) == 2
    with pytest.raises(HushrecError, match="use recommend"):
        partners.predict("u7", ["i1"], "tastes")
    with pytest.raises(HushrecError, match="use the scheme tastes"):
        next(partners.guest.recommend(people, 2, "basic"))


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


def test_a_report_never_suggests_an_epsilon_that_protects_nothing():
    def smallest(**verdicts):
        runs = ((int(e[1:]), SimpleNamespace(verdict=v)) for e, v in verdicts.items())
        return getattr(smallest_helpful([Choice(*run) for run in runs]), "epsilon", None)

    assert smallest(e1="gain", e3="no gain", e6="gain", e10="gain", e100="no gain") == 6
    assert smallest(e1="no gain", e10="no gain", e100="gain") is None
