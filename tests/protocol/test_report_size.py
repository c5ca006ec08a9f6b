import pytest
from msgspec.structs import replace

import hushrec
from hushrec.data.generated import shop_ratings
from hushrec.errors import InputError
from hushrec.evaluation.simulation.conditions import Conditions
from hushrec.protocol.deployment import Policy
from hushrec.protocol.device.reports import vet_plan
from hushrec.protocol.recommender.download_quote import download_bytes
from hushrec.protocol.recommender.planning import draw_plan
from hushrec.protocol.report_size import largest_kb
from hushrec.protocol.sums.registry import sum_named

RATINGS = shop_ratings(150, 3_000)
WIDE = hushrec.Ranking(rank=64, rounds=3)


def drawn(sum, learner=WIDE, devices=100_000, **conditions):
    given, kind = Conditions(key_bits=2048, **conditions), sum_named(sum)
    pinned = kind([kind.deal(given.sharing, lambda: None).public])
    return draw_plan(given.order(learner, devices, False), RATINGS.catalogue, None, pinned), pinned


@pytest.mark.parametrize("kb", [None, 64, 280])
def test_a_plan_fills_the_size_and_is_the_same_with_and_without_proofs(kb):
    plan, proved = drawn("proved", report_kb=kb)
    assert 0.9 * (kb or 512) < largest_kb(plan, proved) <= (kb or 512)
    assert drawn("masks", report_kb=kb)[0].steps == plan.steps


@pytest.mark.parametrize(("sum", "exact"), [("paillier", False), ("masks", True)])
def test_wider_values_are_fewer(sum, exact):
    assert 75 < largest_kb(*drawn(sum, report_kb=100, exact=exact)) <= 100


def test_a_device_refuses_a_larger_report_with_noise():
    plan, proved = drawn("proved", report_kb=100)
    vet_plan(plan, policy := Policy(report_kb=100, allow_exact=True), proved, consent=True)
    with pytest.raises(hushrec.Refusal, match="report_kb"):
        vet_plan(plan, replace(policy, report_kb=90), proved, consent=True)
    exact, masks = drawn("masks", exact=True)
    vet_plan(exact, policy, masks, consent=True)


def test_a_size_that_cannot_be_met_is_an_error():
    with pytest.raises(InputError, match="KiB"):
        hushrec.simulate(WIDE, RATINGS, report_kb=1)
    with pytest.raises(InputError, match="raise --report-kb"):
        drawn("elgamal", report_kb=24)


def test_a_simulation_keeps_to_the_size_and_fetches_what_is_quoted():
    cost = hushrec.simulate(WIDE, RATINGS, sum="proved", report_kb=40).cost
    assert cost.upload_bytes <= 40 * 1024
    plan, _ = drawn("proved", devices=150, report_kb=40)
    quoted = download_bytes(plan, RATINGS.catalogue, None, len(plan.steps))
    assert quoted == pytest.approx(cost.download_bytes, rel=0.05)
