"""A keyed model over a catalogue that is large, and changes."""

from dataclasses import replace
from functools import cache

import msgspec
import numpy as np
import pytest

import hushrec
from hushrec.data.catalogue import Catalogue
from hushrec.data.generated import shop_ratings
from hushrec.data.profiles import Profiles
from hushrec.errors import FormatError
from hushrec.evaluation.baseline import baseline
from hushrec.models.catalogue.recency import places
from hushrec.models.drivers import exact_figures, prepare, sum_in_the_clear
from hushrec.models.loading import model_from_bytes
from hushrec.models.method import Figures
from hushrec.models.ranking.scoring import Items, People

SHOP = shop_ratings(2500, 2000)
_LAST = (places(SHOP.profiles) == 1) & (SHOP.profiles.counts > 1)[SHOP.profiles.owners]
TRAIN, TEST = (replace(SHOP, profiles=SHOP.profiles.keep(rows)) for rows in (~_LAST, _LAST))


def fitted(ratings=TRAIN, cap=4000, weight=1):
    """An exact training whose head is a part of the catalogue; every device has `weight`."""

    class Weighted:
        def __getattr__(self, name):
            return getattr(learner, name)

        def update(self, figures, step, state, total):
            scaled = replace(total, rows=total.rows * weight, tail=total.tail * weight)
            return learner.update(figures, step, state, scaled)

    figures = msgspec.structs.replace(exact_figures(ratings), report_values=cap)
    learner = prepare(hushrec.Ranking(), figures)
    state = learner.start(figures, ratings.catalogue, np.random.default_rng(0), None)
    state = sum_in_the_clear(Weighted(), figures, state, ratings.profiles)
    return learner.model(figures, ratings.catalogue, learner.parameters(figures, state))


usual = cache(fitted)


def quality(model):
    return hushrec.evaluate(hushrec.Trial(model, TRAIN), TEST).ndcg10


def retagged(**known):
    return replace(TRAIN, catalogue=Catalogue(TRAIN.catalogue, **known))


def test_tags_or_vectors_in_their_place_improve_the_lists():
    tags, vectors = TRAIN.catalogue.tags, np.zeros((len(TRAIN.catalogue), 24))
    meanings = np.random.default_rng(0).normal(size=(len(tags.names), 24))
    np.add.at(vectors, tags.owners, meanings[tags.indices])
    bare = quality(fitted(retagged()))
    assert bare > quality(baseline(TRAIN).model)
    assert min(quality(usual()), quality(fitted(retagged(vectors=vectors)))) > 1.05 * bare


def test_a_hashed_census_and_light_devices_cost_little():
    assert quality(fitted(cap=1900)) > 0.85 * quality(usual())
    assert quality(fitted(weight=0.3)) > 0.93 * quality(usual())


def test_the_blend_is_the_weighted_sum_of_what_the_tally_tries():
    model = usual()
    own, arrays = model.described(TRAIN.profiles.take(range(9))), model.parameters
    mine, items = Items.of(arrays, own.traits), Items.of(arrays, model.catalogue.traits)
    people, blend = People.of(arrays, model.figures, own, mine), np.arange(1.0, 7)
    blended = people.blended(items, np.tile(blend, (9, 1)))
    np.testing.assert_allclose(blend @ people.components(items), blended, atol=1e-4)
    firsts = own.items[own.starts[:-1]]
    expected = people.components(mine)[range(9), :, firsts]
    np.testing.assert_allclose(people.paired(mine, firsts), expected, atol=1e-5)


@pytest.mark.parametrize("added", [None, {"novelty": 1.0}, {"novelty": 4e9}])
def test_a_new_item_reaches_the_people_whom_its_tags_suit(added):
    own = TRAIN.catalogue
    liked = own.tags_of(own[int(np.bincount(TRAIN.profiles.items).argmax())])
    today = own.extended(Catalogue(["novelty"], tags={"novelty": liked}, added=added))
    parameters = model_from_bytes(usual().over(Catalogue([])).served())
    device = parameters.over(Catalogue.from_bytes(usual().shelf(today, 20_000).to_bytes()))
    suited = [item for item in own if set(own.tags_of(item)) == set(liked)][:2]
    others = [item for item in own if not set(own.tags_of(item)) & set(liked)][:2]
    for model in usual().over(today), device:
        fan, other = (
            [hushrec.Event(item, tags=own.tags_of(item)) for item in items]
            for items in (suited, others)
        )
        for n in 5, 10, 25:
            assert "novelty" in model.recommend(fan, n).items[:10]
        assert "novelty" not in model.recommend(other).items
        assert "novelty" not in model.withdraw("novelty").recommend(fan).items


def test_a_shelf_keeps_to_its_size_and_holds_the_head_first():
    model = usual()
    assert len(model.shelf()) == len(model.catalogue)
    titles = {item: "é" * 20 + item for item in model.catalogue}
    titled = model.catalogue.extended(Catalogue(model.catalogue, titles))
    shelf = model.shelf(titled, 60_000)
    assert 48_000 < len(shelf.to_bytes()) <= 60_000
    head = titled.traits.find(model.parameters["keys"])
    assert {titled[item] for item in head[head >= 0]} < set(shelf) < set(titled)


def test_a_history_beyond_the_shelf_scores_as_over_the_whole_catalogue():
    model, people = usual(), TRAIN.profiles.take(range(20))
    shelf = model.shelf(size=5_000)
    whole = model.scores(people)[:, model.catalogue.positions(shelf)]
    np.testing.assert_allclose(model.over(shelf).scores(people), whole, atol=1e-5)
    for person, listed in enumerate(model.over(shelf).recommend_each(people, len(shelf))):
        assert set(listed.items) == set(shelf) - TRAIN.of(TRAIN.users[person]).keys()


def test_an_evaluation_lists_from_the_shelf(monkeypatch):
    monkeypatch.setattr("hushrec.models.catalogue.shelf.MOST_ITEMS", 40)
    trial = hushrec.Trial(usual(), TRAIN)
    assert len(trial.recommend("nobody", 99).items) == 40
    missing = next(at for at, item in enumerate(TRAIN.catalogue) if item not in usual().shelf())
    everyone = np.arange(len(TRAIN.users))
    shape = len(everyone), len(TRAIN.catalogue)
    held = Profiles.from_entries(everyone, everyone * 0 + missing, everyone * 0 + 1, shape)
    assert hushrec.evaluate(trial, replace(TRAIN, profiles=held)).recall20 == 0


@pytest.mark.parametrize("items", [10_000, 100_000, 1_000_000])
@pytest.mark.parametrize("cap", [None, 30_000])
def test_no_report_passes_the_cap(items, cap):
    figures = Figures(devices=200_000, items=items, scale=None, noise=0.8, report_values=cap)
    steps = prepare(hushrec.Ranking(), figures).steps(figures)
    assert 0.9 * figures.cap < max(step.length for step in steps) <= (cap or 125_000)
    assert sum(step.share for step in steps) == pytest.approx(1)


@pytest.mark.parametrize("name", ["keys", "tags", "factors_scales", "newest"])
def test_a_model_without_one_of_its_arrays_is_refused(name):
    model = usual()
    arrays = {each: model.parameters[each] for each in model.shapes() if each != name}
    with pytest.raises(FormatError, match="malformed model"):
        model.learner.model(model.figures, model.catalogue, arrays)
