"""The verbs that all models share."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from support import planted_ratings, ratings_from, trained

import hushrec
from hushrec.data.catalogue import Catalogue
from hushrec.data.scale import Scale
from hushrec.errors import FormatError, InputError
from hushrec.models.loading import model_from_bytes
from hushrec.models.registry import LEARNERS, learner_named

TRAIN, TEST = planted_ratings().split(random_state=0)
FROM_SUMS = ["factors", "ranking", "factors-em", "item-knn"]
every_model = pytest.mark.parametrize("name", LEARNERS)


@cache
def fitted(name):
    return learner_named(name, {}).fit(TRAIN, seed=0)


@every_model
def test_lists_have_the_asked_length_and_no_seen_or_excluded_item(name):
    own = TRAIN.of("u0")
    everything, scores = fitted(name).recommend(own, 1000)
    assert set(everything) == set(TRAIN.catalogue) - own.keys()
    assert scores == sorted(scores, reverse=True)
    assert np.isfinite(scores).all()
    shorter = fitted(name).recommend(own, 2, exclude=[everything[0], "unknown"])
    assert shorter.scores == pytest.approx(scores[1:3])
    assert everything[0] not in shorter.items
    assert not shorter.fallback


@every_model
def test_unknown_items_change_nothing_and_a_fallback_says_so(name):
    model, own = fitted(name), TRAIN.of("u1")
    assert model.recommend(own | {"unknown": 4}) == model.recommend(own)
    assert model.recommend({"unknown": 4}) == model.recommend({})
    assert model.recommend({}).fallback
    assert len(model.recommend({}).items) == 10


@every_model
def test_withdrawn_items_appear_on_no_route(name):
    model = fitted(name)
    gone = [model.recommend(own).items[0] for own in ({}, TRAIN.of("u2"))]
    without = model_from_bytes(model.withdraw(gone).to_bytes())
    lists = [without.recommend({}, 99), without.recommend(TRAIN.of("u2"), 99)]
    lists += [without.similar_items(item, 99) for item in ("i0", "i1")]
    assert not {item for each in lists for item in each.items} & set(gone)


@every_model
def test_a_batch_equals_single_calls(name):
    trial = hushrec.Trial(fitted(name), TRAIN)
    users = ["u3", "nobody", "u4"]
    for user, batched in zip(users, trial.recommend_each(users, 5), strict=True):
        single = fitted(name).recommend(TRAIN.of(user), 5)
        assert batched.scores == pytest.approx(single.scores, rel=1e-4)
        assert batched.fallback == (user == "nobody")


@every_model
def test_a_saved_model_loads_alike_and_a_cut_one_is_refused(name, tmp_path):
    fitted(name).save(tmp_path / "model")
    own = TRAIN.of("u5")
    assert hushrec.load(tmp_path / "model").recommend(own) == fitted(name).recommend(own)
    with pytest.raises(FormatError):
        model_from_bytes(fitted(name).to_bytes()[:-1])


@every_model
def test_predictions_stay_on_the_scale_and_bad_ratings_are_refused(name):
    model = fitted(name)
    with pytest.raises(InputError, match="9051 for item 'i0' is not on the scale 1 to 5"):
        model.recommend({"i0": 9051})
    if not model.predicts_ratings:
        with pytest.raises(InputError, match="predicts no ratings"):
            model.predict({}, ["i0"])
        return
    predicted = model.predict(TRAIN.of("u6"), [*TRAIN.catalogue, "unknown"])
    assert TRAIN.scale.holds(predicted.values).all()
    assert predicted.fallback[-1]
    assert not predicted.fallback.all()


@pytest.mark.parametrize("name", FROM_SUMS)
def test_the_private_training_equals_its_plaintext_twin(name):
    masked, plain = (
        hushrec.simulate(learner_named(name, {}), TRAIN, sum=sum, exact=True, seed=0)
        for sum in ("masks", "plain")
    )
    assert masked.model.to_bytes() == plain.model.to_bytes()
    private, twin = (
        hushrec.evaluate(t, TEST) for t in (masked, hushrec.Trial(fitted(name), TRAIN))
    )
    assert private.ndcg10 == pytest.approx(twin.ndcg10, abs=5e-3)
    assert private.rmse == pytest.approx(twin.rmse, abs=1e-3)


@pytest.mark.parametrize("name", FROM_SUMS)
def test_a_warm_start_takes_new_items(name):
    older = TRAIN.over(Catalogue(TRAIN.catalogue.ids[:4:-1]))
    earlier = learner_named(name, {}).fit(older, seed=0)
    warm = hushrec.simulate(learner_named(name, {}), TRAIN, earlier=earlier, exact=True, seed=0)
    assert "i0" in warm.recommend("nobody", 99).items
    cold = hushrec.evaluate(hushrec.Trial(fitted(name), TRAIN), TEST)
    assert hushrec.evaluate(warm, TEST).ndcg10 > 0.9 * cold.ndcg10


@every_model
def test_ids_stay_text_and_zero_is_a_rating(name):
    by_user = {"7": {"1": 0, "2": -2}, "007": {"1": 2, "3": 0}, "8": {"2": 0, "3": 0, "007": 1}}
    ratings = ratings_from(by_user, Scale(-2, 2, 1))
    trial = hushrec.simulate(learner_named(name, {}), ratings, key_bits=2048)
    trial = replace(trial, model=model_from_bytes(trial.model.to_bytes()))
    assert set(trial.recommend(7).items) == {"3", "007"}
    assert set(trial.recommend("007").items) == {"2", "007"}


@pytest.mark.parametrize("name", ["factors", "ranking"])
def test_a_devices_copy_scores_alike_without_the_checkpoint(name):
    whole, served = fitted(name).to_bytes(), fitted(name).served()
    assert len(served) < 0.7 * len(whole)
    assert model_from_bytes(served).recommend(TRAIN.of("u5")) == fitted(name).recommend(
        TRAIN.of("u5")
    )
    learner_named(name, {}).fit(TRAIN, earlier=model_from_bytes(whole))
    with pytest.raises(InputError, match="a device's copy"):
        learner_named(name, {}).fit(TRAIN, earlier=model_from_bytes(served))


@every_model
@pytest.mark.parametrize("noise", [0, 0.7])
@pytest.mark.parametrize("warm", [False, True])
def test_sums_of_empty_devices_teach_nothing(name, noise, warm):
    def learned(profiles):
        learner, earlier = learner_named(name, {}), fitted(name) if warm else None
        used = noise * learner.bears_noise
        learner, figures, state = trained(learner, replace(TRAIN, profiles=profiles), used, earlier)
        return learner.learned(figures, state)

    assert learned(TRAIN.profiles)
    assert not learned(TRAIN.profiles.take([-1] * len(TRAIN.users)))
