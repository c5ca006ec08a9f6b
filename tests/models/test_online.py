import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from neighbour_reference import MEASURES, label, table_of
from support import planted_ratings, ratings_from

from hushrec.errors import InputError
from hushrec.models import online as module
from hushrec.models.item_knn import ItemKNN
from hushrec.models.neighbours.neighbourhood import PREDICTORS
from hushrec.models.online import Online
from hushrec.models.user_knn import UserKNN

START = planted_ratings(6, 6, density=0.5)
USERS, ITEMS = [f"u{n}" for n in range(8)], [f"i{n}" for n in range(8)]
votes = st.tuples(st.sampled_from(USERS), st.sampled_from(ITEMS), st.integers(1, 5))
options = st.fixed_dictionaries(
    {"predictor": st.sampled_from(PREDICTORS)},
    optional={
        "threshold": st.just(0.3),
        "min_overlap": st.just(2),
        "neighbours": st.just(2),
        "shrinkage": st.just(3),
    },
)


@pytest.mark.parametrize("method", [UserKNN, ItemKNN])
@pytest.mark.parametrize("measure", MEASURES, ids=label)
@settings(max_examples=8)
@given(st.lists(votes, min_size=2, max_size=10), options)
def test_updates_equal_a_refit(method, measure, changes, chosen):
    learner = method(**measure, **chosen)
    online, table = Online(learner, START), table_of(START)
    for user, item, value in changes:
        online.predict(user, [item])
        online.rate(user, item, value)
        table.setdefault(user, {})[item] = value
    assert table_of(online.ratings) == table
    ratings = ratings_from(table, items=list(online.ratings.catalogue))
    fresh, refit = Online(learner, ratings), learner.fit(ratings)
    rows = ITEMS if method is ItemKNN else USERS
    found, expected = (
        [each.similarity(x, y) for x in rows for y in rows] for each in (online, fresh)
    )
    np.testing.assert_allclose(found, expected, atol=1e-9)
    for user in USERS:
        found, expected = online.predict(user, ITEMS), refit.predict(ratings.of(user), ITEMS)
        np.testing.assert_allclose(found.values, expected.values, atol=1e-9)
        assert found.fallback.tolist() == expected.fallback.tolist()


def test_candidates_hold_online_too():
    learner = ItemKNN(candidates=2)
    online = Online(learner, START)
    online.rate("u0", "i5", 1)
    expected = learner.fit(online.ratings).predict(online.ratings.of("u1"), ITEMS)
    np.testing.assert_allclose(online.predict("u1", ITEMS).values, expected.values)


def test_a_refused_rating_changes_nothing(monkeypatch):
    online = Online(UserKNN(), START)
    before = online.predict("u0", ITEMS).values
    with pytest.raises(InputError, match="scale"):
        online.rate("u0", "i0", 9)
    monkeypatch.setattr(module, "_MOST_SUMS", 4 * 6**2)
    with pytest.raises(InputError, match="refit instead"):
        online.rate("new", "i0", 3)
    assert online.ratings is START
    assert online.predict("u0", ITEMS).values.tolist() == before.tolist()


def test_baselines_are_refused():
    with pytest.raises(InputError, match="turn baselines off"):
        Online(ItemKNN(baselines=True), START)
