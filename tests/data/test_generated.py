import numpy as np
import pytest

from hushrec.data.generated import GENRES, long_tail_ratings, music_ratings, shop_events
from hushrec.errors import InputError


@pytest.mark.parametrize("shape", [(3000, 2000, 300_000), (20, 10, 200), (5, 1, 5), (9, 99, 9)])
def test_exactly_the_asked_ratings_with_no_pair_twice(shape):
    own = long_tail_ratings(*shape).profiles
    assert (len(own), own.item_count, len(own.values)) == shape
    assert (np.diff(own.owners.astype(np.int64) * own.item_count + own.items) > 0).all()
    assert 0 <= own.items.min() <= own.items.max() < own.item_count
    assert (own.items.dtype, own.values.dtype) == (np.int32, np.float32)


def test_plays_have_a_long_tail_and_follow_the_seed():
    first, again, other = (long_tail_ratings(2000, 2000, 60_000, s, plays=True) for s in (1, 1, 2))
    popularity = np.sort(np.bincount(first.profiles.items))
    assert popularity[-200:].sum() > 0.4 * len(first)
    assert (first.scale, first.profiles.values.min()) == (None, 1)
    assert first.of(0) == again.of(0) != other.of(0)


def test_music_is_marked_titled_and_follows_genres():
    music = music_ratings(500, 450)
    assert "Generated" in music.notes[0]
    assert len(set(music.catalogue.titles.values())) == 450
    assert set(music.profiles.values) == {1, 2, 3, 4, 5}
    shares = []
    for user in music.users:
        loved = [music.catalogue.title(item) for item, n in music.of(user).items() if n >= 4]
        by_genre = sorted(sum(f"({genre})" in title for title in loved) for genre in GENRES)
        shares.append(sum(by_genre[-2:]) / max(1, len(loved)))
    assert np.mean(shares) > 0.75


def test_impossible_sizes_are_refused():
    with pytest.raises(InputError, match="at most one a pair"):
        long_tail_ratings(2, 2, 5)


def test_a_shop_is_sparse_and_long_tailed_and_tastes_follow_tags():
    events = shop_events(2000, 5000)
    assert len(events) / 2000 == pytest.approx(9, rel=0.05)
    assert (np.diff(events.times) >= 0).all()
    assert np.sort(np.bincount(events.items))[-500:].sum() > len(events) / 2
    own = events.ratings().profiles
    assert own.values.sum() == len(events)
    category = events.catalogue.tags.indices.reshape(-1, 3)[own.items, 1]
    alike, same_person = category[1:] == category[:-1], own.owners[1:] == own.owners[:-1]
    assert alike[same_person].mean() > 3 * alike[~same_person].mean()
    assert np.array_equal(events.items, shop_events(2000, 5000).items)


def test_a_shop_can_drift():
    events = shop_events(1000, 2000, years=3, new_items=0.6, trends=0.3, turnover=0.25)
    added = events.catalogue.added
    assert (added[events.items] <= events.times).all()
    assert (added > added[0]).mean() == pytest.approx(0.6, abs=0.01)
    assert len(events.users) == pytest.approx(1750, rel=0.1)


def test_trends_change_the_best_seller_from_week_to_week():
    def best_sellers(trends):
        events = shop_events(5000, 2000, trends=trends)
        weeks = events.times // (7 * 86400)
        return len({np.bincount(events.items[weeks == week]).argmax() for week in set(weeks)})

    assert best_sellers(0.3) > 2 * best_sellers(0)
