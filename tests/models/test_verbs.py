"""Wishes, events, candidates and the fallback, for a keyed and a positional model."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import hushrec
from hushrec import Event
from hushrec.data.catalogue import Catalogue, Ids
from hushrec.data.profiles import Profiles
from hushrec.data.ratings import Ratings
from hushrec.data.scale import Scale
from hushrec.errors import InputError
from hushrec.models.catalogue.untrained import Untrained
from hushrec.models.history import Person

GENRES, ITEMS = ("jazz", "rock", "folk", "soul"), 120
TAGS = {item: [GENRES[item % 4], "old" if item < 60 else "late"] for item in range(ITEMS)}
CATALOGUE = Catalogue(range(ITEMS), tags=TAGS)
JAZZ_FAN = {0: 5, 4: 5, 8: 5, 64: 5}


@cache
def trained(name):
    """Everyone mostly rates one genre, and rates it higher."""
    if name == "untrained":
        return Untrained(CATALOGUE, Scale(1, 5))
    rng = np.random.default_rng(0)
    liked = np.arange(400)[:, None] % 4 == np.arange(ITEMS) % 4
    people, items = np.nonzero(rng.random(liked.shape) < np.where(liked, 0.5, 0.05))
    profiles = Profiles.from_entries(people, items, 2 + 3 * liked[people, items], liked.shape)
    learner = {"ranking": hushrec.Ranking(), "factors-em": hushrec.FactorsEM(rank=4, rounds=8)}
    return learner[name].fit(Ratings(Ids(range(400)), CATALOGUE, profiles, Scale(1, 5)), seed=0)


each_kind = pytest.mark.parametrize("name", ["ranking", "factors-em", "untrained"])


def genres(listed):
    return [GENRES[int(item) % 4] for item in listed.items]


@each_kind
def test_tags_are_required_or_excluded(name):
    model = trained(name)
    listed = model.recommend(JAZZ_FAN, 99, with_tags=["rock", "late"])
    assert sorted(map(int, listed.items)) == list(range(61, ITEMS, 4))
    listed = model.recommend(JAZZ_FAN, 99, without_tags=["jazz", "rock", "unheard of"])
    assert sorted(genres(listed)) == ["folk"] * 30 + ["soul"] * 30
    assert model.recommend(JAZZ_FAN, with_tags="unheard of", variety=0.5).items == []


@each_kind
def test_repeats_lists_ones_own_items_but_none_dismissed(name):
    history = [Event(0, 5), Event(4, 5), Event(4, dismissed=True), Event(7, dismissed=True)]
    listed = trained(name).recommend(history, ITEMS, repeats=True).items
    assert set(CATALOGUE) - set(listed) == {"4", "7"}


@pytest.mark.parametrize("name", ["ranking", "untrained"])
def test_variety_mixes_a_list_and_keeps_its_best_item(name):
    plain, varied = (trained(name).recommend(JAZZ_FAN, 8, variety=each) for each in (0, 0.9))
    assert set(genres(plain)) == {"jazz"}
    assert len(set(genres(varied))) > 2
    assert varied.items[0] == plain.items[0]
    assert varied.scores == sorted(varied.scores, reverse=True)


@pytest.mark.parametrize("name", ["ranking", "untrained"])
def test_a_dismissal_lowers_its_likes(name):
    history = [Event(item, 5) for item in (0, 4, 1, 5)]
    for gone, left in (8, "rock"), (9, "jazz"):
        listed = trained(name).recommend([*history, Event(gone, dismissed=True)])
        assert set(genres(listed)) == {left}


@each_kind
def test_candidates_are_ranked_by_their_tags_where_they_are_unknown(name):
    model = trained(name).withdraw([2])
    history = [*(Event(item, 5) for item in JAZZ_FAN), Event(1, 1), Event(12, dismissed=True)]
    told = {12: (), "guitars": ["rock"], 2: (), "horns": ["jazz"], 16: (), "blank": None}
    ranked = model.rank(history, told)
    assert set(ranked.items[:2]) == {"horns", "16"}
    assert set(ranked.items[2:4]) == {"guitars", "blank"}
    assert ranked.items[4:] == ["12"]
    assert ranked.fallback == (name == "untrained")
    assert model.rank(history, []).items == []


def test_rank_agrees_with_recommend():
    listed = trained("ranking").recommend(JAZZ_FAN, 40)
    ranked = trained("ranking").rank(JAZZ_FAN, [*sorted(listed.items), listed.items[0]])
    assert ranked.items == listed.items
    assert ranked.scores == pytest.approx(listed.scores, abs=1e-5)


@pytest.mark.parametrize("name", ["ranking", "untrained"])
def test_an_event_counts_through_its_tags_if_the_catalogue_lacks_it(name):
    assert set(genres(trained(name).recommend([Event("x", 5, tags=["folk"])]))) == {"folk"}


def test_the_fallback_says_so_follows_liked_items_and_else_lists_the_newest():
    listed = trained("untrained").recommend({0: 1, 4: 1, 1: 5})
    assert listed.fallback
    assert set(genres(listed)) == {"rock"}
    assert Untrained(Catalogue("abc", added={"b": 1, "c": 2})).recommend({}).items == list("cba")
    assert Untrained(Catalogue([])).recommend({"a": 1}).items == []


@pytest.mark.parametrize(("scale", "value"), [(None, 5), (Scale(1, 5), 2)])
def test_plays_add_up_the_latest_rating_holds_and_a_later_event_ends_a_dismissal(scale, value):
    events = [Event(3, 2, time=9), Event(3, 3, time=1), Event(3, time=4, dismissed=True)]
    person = Person.of(events, CATALOGUE, scale, keyed=True)
    assert (person.profile.values.tolist(), person.profile.times.tolist()) == ([value], [9])
    assert not person.dismissed


def test_a_trial_has_the_verbs_and_keeps_the_order_of_events():
    model = trained("ranking").blended({"factors": 0, "taste": 0, "tags": 0, "recent_taste": 9})
    own = Profiles.from_entries([0] * 4, [0, 4, 8, 1], [5] * 4, (1, ITEMS), [1, 2, 3, 4])
    ratings = Ratings(Ids(["ana"]), CATALOGUE, own, Scale(1, 5))
    trial = hushrec.Trial(model, ratings)
    assert set(genres(trial.recommend("ana", with_tags="old"))) == {"rock"}
    assert trial.rank("ana", [12, 5]).items == ["5", "12"]

    def found(item, time):
        held = Profiles.from_entries([0], [item], [5], (1, ITEMS), [time])
        return hushrec.evaluate(trial, replace(ratings, profiles=held)).ndcg10 > 0

    after, within = (model.recommend(h).items[0] for h in (trial.history("ana"), ratings.of("ana")))
    assert (found(int(after), 5), found(int(within), 5)) == (True, False)
    assert (found(int(after), 2), found(int(within), 2)) == (False, True)


def test_mistakes_name_their_cause():
    model = trained("factors-em")
    with pytest.raises(InputError, match="variety must be a number from 0 to 1"):
        model.recommend({}, variety=2)
    with pytest.raises(TypeError, match="with_tag"):
        model.recommend({}, with_tag="jazz")
    with pytest.raises(InputError, match="a time is a number"):
        Event("a", time="today")
    with pytest.raises(InputError, match="only the items that it was trained on"):
        model.over(Catalogue("ab"))
    with pytest.raises(InputError, match="no component is called 'trend'"):
        trained("ranking").blended({"trend": 1})
