from dataclasses import replace

import numpy as np
import pytest
from support import planted_ratings, ratings_from

from hushrec.data.catalogue import Catalogue, Ids
from hushrec.data.profiles import Profiles
from hushrec.data.ratings import Ratings
from hushrec.errors import InputError
from hushrec.evaluation.metrics import evaluate
from hushrec.evaluation.simulation.run import simulate
from hushrec.evaluation.trial import Trial
from hushrec.models.drivers import prepare
from hushrec.models.loading import model_from_bytes
from hushrec.models.method import Figures
from hushrec.models.ranking.learner import Ranking
from hushrec.models.sums import NoisySum

GENRES, ITEMS = 5, 150
NOISE = 0.77  # about the default


def listeners(users):
    """Plays: everyone likes the hits, and one genre. Item n has the genre n % GENRES."""
    rng = np.random.default_rng(0)
    liked = np.arange(users)[:, None] % GENRES == np.arange(ITEMS) % GENRES
    chance = np.where(liked, 0.9, 0.12) / (1 + np.arange(ITEMS) / 40)
    people, items = np.nonzero(rng.random(liked.shape) < chance)
    profiles = Profiles.from_entries(people, items, rng.geometric(0.2, len(items)), liked.shape)
    return Ratings(Ids(range(users)), Catalogue(range(ITEMS)), profiles, None)


TRAIN, TEST = listeners(600).split(0.25, random_state=0)


def quality(model):
    return evaluate(Trial(model, TRAIN), TEST).ndcg10


def noisy(learner, noise=NOISE, ratings=TRAIN, earlier=None, seed=0):
    """A training with seeded noise, which the protocol rightly does not offer."""
    rng, profiles = np.random.default_rng(seed), ratings.profiles
    figures = Figures(
        devices=len(profiles),
        items=profiles.item_count,
        scale=ratings.scale,
        noise=noise,
        warm=earlier is not None,
    )
    learner = prepare(learner, figures, earlier)
    state = learner.start(figures, ratings.catalogue, rng, earlier)
    for number, step in enumerate(learner.steps(figures)):
        sigma = noise / step.share**0.5
        vector = learner.terms(figures, number, state, profiles).added(step)
        total = NoisySum.of(step, rng.normal(vector, sigma), len(profiles), sigma)
        state = learner.update(figures, number, state, total)
    return learner.model(figures, ratings.catalogue, learner.parameters(figures, state))


@pytest.fixture(scope="module")
def model():
    return Ranking().fit(TRAIN, seed=0)


@pytest.fixture(scope="module")
def popular():
    return quality(Ranking(rounds=1).fit(TRAIN))


def test_it_beats_popularity_with_and_without_noise(model, popular):
    assert quality(model) > 1.8 * popular
    assert quality(noisy(Ranking())) > 1.6 * popular


def test_tastes_are_found_where_everyone_has_much_of_the_catalogue():
    train, test = planted_ratings(2000, 40, 0.4).split(0.2, random_state=0)
    personal, popular = (
        evaluate(Trial(learner.fit(train, seed=0), train), test).ndcg10
        for learner in (Ranking(), Ranking(rounds=1))
    )
    assert personal > 1.19 * popular


@pytest.mark.parametrize("noise", [8, 25])
def test_heavy_noise_leaves_it_no_worse_than_noisy_popularity(noise):
    def mean(learner):
        return np.mean([quality(noisy(learner, noise, seed=seed)) for seed in range(8)])

    assert mean(Ranking()) > 0.85 * mean(Ranking(rounds=1))


def test_while_no_item_stands_out_every_round_measures_popularity():
    whole, split = (noisy(Ranking(rounds=rounds), 200).parameters for rounds in (1, 7))
    assert not split["factors"].any()
    np.testing.assert_allclose(split["support_variance"], whole["support_variance"], rtol=0.03)


def test_lists_and_similar_items_stay_in_the_genre(model):
    listed = model.recommend({2: 3, 7: 1, 12: 9, 17: 2, 22: 4, 27: 1}, 5).items
    assert {int(item) % GENRES for item in listed} == {2}
    assert {int(item) % GENRES for item in model.similar_items(3, 8).items} == {3}


def test_an_empty_profile_gets_the_most_used_items_and_unused_ones_last():
    by_user = {"u": dict.fromkeys("abc", 1), "v": dict.fromkeys("ab", 1), "w": {"a": 1}}
    model = Ranking().fit(ratings_from(by_user, items=list("zcab")), seed=0)
    assert model.recommend({}).items == list("abcz")
    assert model.recommend({"z": 3}).items == list("abc")
    assert model.similar_items("z").items == []


def test_a_rating_counts_once_whatever_its_value():
    ratings = planted_ratings()
    flipped = replace(ratings.profiles, values=6 - ratings.profiles.values)
    first = Ranking().fit(ratings, seed=0)
    second = Ranking().fit(replace(ratings, profiles=flipped), seed=0)
    assert first.recommend({"i1": 5, "i2": 1}) == second.recommend({"i1": 1, "i2": 4})


def test_play_counts_weigh_as_documented_and_are_never_clipped(model):
    linear = model.blended(dict.fromkeys(model.blend(), 0) | {"factors": 1})

    def personal(plays):
        total = 2 + sum(np.log2(1 + each) ** 0.5 for each in plays.values())
        return total * np.sinh(linear.scores(linear.read(plays).profile)[0])

    crowd = personal({})
    for plays in 2, 30, 100, 10**9:
        expected = np.log2(1 + plays) ** 0.5 * (personal({4: 1}) - crowd)
        np.testing.assert_allclose(personal({4: plays}) - crowd, expected, atol=1e-3)


def test_exact_sums_match_the_plaintext_twin(model):
    private = simulate(Ranking(), TRAIN, sum="plain", exact=True, seed=0).model
    misses = abs(private.scores(TRAIN.profiles) - model.scores(TRAIN.profiles))
    # A factor near the middle between two of its 8-bit steps may round either way.
    assert misses.mean() < 0.002
    assert misses.max() < 0.05


@pytest.mark.parametrize("conditions", [{"dropout": 0.6}, {"joins": 2}])
def test_absent_devices_cost_little(model, conditions):
    trial = simulate(Ranking(), TRAIN, sum="plain", epsilon=1000, seed=0, **conditions)
    assert quality(trial.model) > 0.9 * quality(model)


@pytest.mark.parametrize("rounds", [1, 2, None])
def test_a_noisy_warm_start_keeps_what_the_earlier_model_knew(model, rounds):
    assert quality(noisy(Ranking(rounds=rounds), 8, earlier=model)) > 0.97 * quality(model)


@pytest.mark.parametrize("rank", [2, 50])
def test_a_warm_start_learns_new_items_at_another_rank(model, rank):
    fewer = TRAIN.over(Catalogue(["gone", *range(ITEMS - 1, 14, -1)]))
    earlier = Ranking(rank=rank).fit(fewer, seed=0)
    resumed = Ranking().fit(TRAIN, earlier=earlier, seed=0)
    assert resumed.learner.rank == max(rank, model.learner.rank)
    assert quality(resumed) > 0.97 * quality(model) > quality(earlier)


def test_a_saved_model_scores_and_resumes_alike(model):
    loaded = model_from_bytes(model.to_bytes())
    assert loaded.recommend({5: 2}) == model.recommend({5: 2})
    resumed = [Ranking(rounds=2).fit(TRAIN, earlier=each, seed=0) for each in (model, loaded)]
    assert resumed[0].to_bytes() == resumed[1].to_bytes()


@pytest.mark.parametrize("noise", [0, 0.03, 50])
@pytest.mark.parametrize("learner", [Ranking(), Ranking(rank=9, rounds=2), Ranking(rounds=1)])
@pytest.mark.parametrize(
    "by_user",
    [
        {"u": {"a": 1}},
        {"u": {}, "v": {}},
        {"u": {"a": 1, "b": 2}, "v": {"b": 5, "c": 1}, "w": {}},
        dict.fromkeys("uvw", dict.fromkeys("abc", 3)),
    ],
)
def test_degenerate_data_gives_finite_scores(by_user, learner, noise):
    ratings = ratings_from(by_user, items=list("abc"))
    with np.errstate(all="raise", under="ignore"):
        first = noisy(learner, noise, ratings)
        for model in first, noisy(Ranking(), noise, ratings, earlier=first):
            assert np.isfinite(model.scores(ratings.profiles)).all()
            assert sorted(model.recommend({"a": 4}).items) == ["b", "c"]


@pytest.mark.parametrize("devices", [3, 1000, 10**6])
@pytest.mark.parametrize("noise", [0, 0.03, NOISE, 50])
def test_default_plans_keep_to_the_budget_and_to_narrow_words(devices, noise):
    figures = Figures(devices=devices, items=20_000, scale=None, noise=noise)
    steps = prepare(Ranking(), figures).steps(figures)
    assert sum(step.share for step in steps) == pytest.approx(1)
    assert all(devices * 2 ** (step.precision - 3) < 2**31 for step in steps)
    assert all(step.length <= 2_000_000 for step in steps)


@pytest.mark.parametrize("settings", [{"rank": 0}, {"rank": 2.5}, {"rounds": 0}, {"rounds": 999}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        Ranking(**settings)
