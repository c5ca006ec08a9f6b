"""`factors` on a catalogue with tags, and on one that is too large for a report."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from support import STARS, trained

import hushrec
from hushrec.data.catalogue import Catalogue, Ids
from hushrec.data.profiles import Profiles
from hushrec.data.ratings import Ratings
from hushrec.errors import InputError
from hushrec.models.drivers import prepare
from hushrec.models.loading import model_from_bytes
from hushrec.models.method import Figures

NOISE, ITEMS = 0.77, 900
KINDS = np.arange(ITEMS) % 6
WORTH = np.array([-0.8, -0.4, 0, 0, 0.4, 0.8])
IDS = [f"i{n}" for n in range(ITEMS)]
TAGGED = Catalogue(IDS, tags={item: [f"k{kind}"] for item, kind in zip(IDS, KINDS, strict=True)})


@cache
def split(liking=0.6):
    """A long tail, in which each kind has a worth, and each person a liking for it."""
    rng, people = np.random.default_rng(0), 1500
    who, items = np.nonzero(rng.random((people, ITEMS)) < 12 / (np.arange(ITEMS) + 20))
    own = rng.normal(0, liking, (people, 6))[who, KINDS[items]]
    stars = 3 + WORTH[KINDS[items]] + rng.normal(0, 0.2, ITEMS)[items] + own
    stars = np.clip(np.round(stars + rng.normal(0, 0.5, len(items))), 1, 5)
    profiles = Profiles.from_entries(who, items, stars, (people, ITEMS))
    return Ratings(Ids(range(people)), TAGGED, profiles, STARS).split(random_state=0)


@cache
def model_of(catalogue=TAGGED, noise=NOISE, cap=None, liking=0.6, earlier=None):
    ratings = split(liking)[0].over(catalogue)
    learner, figures, state = trained(hushrec.Factors(), ratings, noise, earlier, cap=cap)
    assert learner.learned(figures, state)
    return learner.model(figures, catalogue, learner.parameters(figures, state))


def rmse(model):
    train, test = (each.over(model.catalogue).profiles for each in split())
    return np.std(model.estimates(train, test.owners, test.items).values - test.values)


@pytest.mark.parametrize("cap", [None, 1000])
def test_tags_lower_the_error(cap):
    assert rmse(model_of(cap=cap)) < rmse(model_of(Catalogue(IDS), cap=cap)) - 0.08


def test_the_operators_vectors_serve_as_tags():
    described = Catalogue(IDS, vectors=np.eye(6)[KINDS])
    assert rmse(model_of(described)) < rmse(model_of(Catalogue(IDS))) - 0.08


def test_likings_are_trusted_only_where_the_sums_bear_them_out():
    assert model_of().parameters["trust"] > 0.8
    assert model_of(liking=0).parameters["trust"] < 0.4


@pytest.mark.parametrize("cap", [None, 1000])
def test_an_item_added_today_is_scored_from_its_tags(cap):
    today = Catalogue(["poor", "fine", "bare"], tags={"poor": ["k0"], "fine": ["k5"]})
    shelf = model_of(cap=cap).shelf(TAGGED.extended(today))
    model = model_from_bytes(model_of(cap=cap).served()).over(shelf)
    usual = model.predict({"i2": 3}, today)
    assert usual.values == pytest.approx([2.3, 3.7, 3], abs=0.25)
    assert usual.fallback.tolist() == [False, False, True]
    contrary = {item: 5 if n % 6 == 0 else 1 for n, item in enumerate(IDS[:60]) if n % 6 in (0, 5)}
    assert model.rank(contrary, ["fine", "poor"]).items == ["poor", "fine"]
    assert "poor" in model.recommend(contrary).items


@pytest.mark.parametrize("noise", [0, NOISE])
def test_a_census_gives_rows_to_the_most_rated_items_and_to_tags(noise):
    model = model_of(noise=noise, cap=1000)
    assert max(step.length for step in model.learner.steps(model.figures)) <= 1000
    head = set(model.parameters["keys"])
    assert set(TAGGED.traits.keys[:30]) | set(TAGGED.traits.tags) <= head
    assert rmse(model) < rmse(model_of(noise=noise)) + 0.03


def test_a_warm_start_carries_rows_over_to_a_new_head():
    earlier = model_of(noise=0, cap=1000)
    assert rmse(model_of(noise=4 * NOISE, cap=1000, earlier=earlier)) < rmse(earlier) + 0.02


def test_a_device_needs_only_its_own_items():
    train = split()[0]
    learner, figures, state = trained(hushrec.Factors(), train, NOISE, cap=1000)
    ratings = train.of(0)
    own = TAGGED.subset(TAGGED.positions(ratings)[::-1])
    profiles = train.profiles.take([0]), Profiles.of_one(ratings, own, STARS)
    last = learner.rounds - 1
    vectors = [learner.terms(figures, last, state, each) for each in profiles]
    step = learner.steps(figures)[last]
    assert vectors[0].added(step) == pytest.approx(vectors[1].added(step))


def test_scores_do_not_depend_on_the_shelf():
    model, ratings = model_of(cap=1000), split()[0].of(1)
    events = [
        hushrec.Event(item, value, tags=TAGGED.tags_of(item)) for item, value in ratings.items()
    ]
    small = model.over(TAGGED.subset(range(0, ITEMS, 7))).recommend(events, 5)
    assert model.rank(ratings, small.items).scores == pytest.approx(small.scores)


@pytest.mark.parametrize("items", [10_000, 100_000, 1_000_000])
@pytest.mark.parametrize("devices", [1_000, 1_000_000])
def test_traffic_does_not_grow_with_the_catalogue(items, devices):
    figures = Figures(devices=devices, items=items, scale=STARS, noise=NOISE, tags=2_000)
    learner = prepare(hushrec.Factors(), figures)
    steps = learner.steps(figures)
    assert max(step.length for step in steps) <= 125_000
    assert sum(step.share for step in steps) == pytest.approx(1)
    state = trained(hushrec.Factors(rank=learner.rank, rounds=3), split()[0], NOISE)[2]
    shapes = [item for n in range(len(steps)) for item in learner.shapes(figures, n).items()]
    sizes = [np.prod(shape) * state.get(name, state["keys"]).itemsize for name, shape in shapes]
    assert sum(sizes) < 2_500_000


def test_a_rank_that_cannot_fit_is_refused():
    figures = Figures(devices=100, items=100, scale=STARS, report_values=1000)
    with pytest.raises(InputError, match="rank 64 does not fit"):
        prepare(hushrec.Factors(rank=64), figures)


def test_exact_sums_give_the_model_of_fit():
    train = split()[0]
    few = replace(train, users=Ids(range(200)), profiles=train.profiles.take(range(200)))
    private = hushrec.simulate(hushrec.Factors(rounds=4), few, exact=True, seed=0).model
    assert rmse(private) == pytest.approx(
        rmse(hushrec.Factors(rounds=4).fit(few, seed=0)), abs=2e-3
    )
