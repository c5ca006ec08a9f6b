import numpy as np
import pytest
from support import example, planted_ratings, ratings_from

import hushrec
from hushrec.errors import InputError
from hushrec.evaluation.baseline import baseline
from hushrec.evaluation.metrics import errors_of, ndcg
from hushrec.models.registry import learner_named

TRAIN, TEST = planted_ratings(users=1500).split(random_state=0)


def test_the_thesis_averages_within_each_user_first():
    inputs, expected = example("metrics")
    truth, predicted = (np.concatenate([*inputs[side].values()]) for side in ("truth", "predicted"))
    errors = errors_of(predicted - truth, np.array([0, 0, 0, 1]), span=4)
    thesis = errors.user_mae, errors.user_mse, errors.q
    assert thesis == pytest.approx((expected["MAE"], expected["MSE"], expected["Q"]))
    assert (errors.mae, errors.rmse) == pytest.approx((6 / 4, np.sqrt(14 / 4)))


def test_ndcg_is_cut_at_k_on_both_sides():
    found = np.array([[True, True, True], [False, True, True]])
    assert ndcg(found, np.array([3, 3]), k=2) == pytest.approx([1, 0.3869], abs=1e-4)


def test_test_rows_are_matched_by_id_and_all_count():
    train = ratings_from({"x": {"a": 3}, "y": {"a": 3, "b": 3}, "z": {"a": 3, "b": 3, "c": 3}})
    test = ratings_from({"new": {"new": 5, "a": 3}, "x": {"c": 4}})
    result = hushrec.evaluate(baseline(train), test)
    second = 1 / np.log2(3)
    assert result.ndcg10 == pytest.approx((1 / (1 + second) + second) / 2)
    assert (result.recall20, result.coverage, result.mae) == pytest.approx((0.75, 1 / 3, 1))


def test_default_training_beats_the_baseline_and_spends_the_budget():
    result = hushrec.evaluate(hushrec.simulate(hushrec.Factors(), TRAIN), TEST)
    assert result.rmse < hushrec.evaluate(baseline(TRAIN), TEST).rmse - 0.1
    assert (result.epsilon, result.delta) == (pytest.approx(10), 1e-6)
    assert 4 * len(TRAIN.catalogue) < result.upload_bytes < result.device_bytes


def test_the_seed_fixes_dropouts_but_never_noise():
    def trained(**conditions):
        trial = hushrec.simulate(hushrec.Ranking(rounds=2), TRAIN, sum="plain", **conditions)
        return trial.model.to_bytes()

    exact = {"exact": True, "dropout": 0.5}
    assert trained(seed=1, **exact) == trained(seed=1, **exact) != trained(seed=2, **exact)
    assert trained(seed=1) != trained(seed=1)


@pytest.mark.parametrize(("conditions", "share"), [({"dropout": 0.5}, 0.5), ({"joins": 1}, 0.25)])
def test_absent_devices_send_nothing(conditions, share):
    cost = hushrec.simulate(
        hushrec.Factors(rounds=4), TRAIN, sum="plain", seed=0, **conditions
    ).cost
    assert cost.recommender_bytes / (cost.device_bytes * 1500) == pytest.approx(share, abs=0.04)
    assert cost.epsilon == pytest.approx(10)


def test_small_files_and_exact_models_say_what_changed():
    trial = hushrec.simulate(
        learner_named("factors-em", {}), planted_ratings(users=12), dropout=0.9
    )
    assert trial.cost.epsilon is None
    assert "runs exact" in trial.notes[0]
    assert "minimum cohort is lowered" in trial.notes[1]


def test_devices_in_groups_hold_the_keys():
    ratings, learner = planted_ratings(users=90, items=4), hushrec.Factors(rank=1, rounds=2)
    grouped = hushrec.simulate(
        learner, ratings, sum="threshold-elgamal", groups=2, exact=True, seed=0
    )
    plain = hushrec.simulate(learner, ratings, sum="plain", exact=True, seed=0)
    assert grouped.model.to_bytes() == plain.model.to_bytes()


@pytest.mark.parametrize(
    "conditions",
    [
        {"epsilon": 0},
        {"epsilon": float("nan")},
        {"epsilon": 1, "exact": True},
        {"dropout": 1},
        {"sum": "rot13"},
        {"groups": 2},
        {"sum": "plain", "http": True},
    ],
)
def test_bad_conditions_are_refused(conditions):
    with pytest.raises(InputError):
        hushrec.simulate(hushrec.Factors(), TRAIN, **conditions)
