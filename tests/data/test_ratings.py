import polars as pl
import pytest

from hushrec.data.reading import read_ratings
from hushrec.errors import InputError

ROWS = pl.DataFrame(
    {
        "user": ["ana"] * 10 + ["bo", "cy", "cy", "cy"],
        "item": [*"abcdefghij", *"aabc"],
        "time": [*range(10, 0, -1), 99, 1, 2, None],
    }
)


@pytest.mark.parametrize(("by", "ana"), [("time", {"a", "b"}), ("last", {"a"})])
def test_a_split_by_time_holds_out_each_users_latest_rows(by, ana):
    train, test = read_ratings(ROWS).split(by=by)
    held = {user: set(test.of(user)) for user in test.users}
    assert held == {"ana": ana, "bo": set(), "cy": {"b"}}
    assert len(train) + len(test) == len(ROWS)
    assert test.profiles.times[0] == 10


def test_equal_times_are_not_ordered_by_item():
    ratings = read_ratings(ROWS.with_columns(time=1))
    held = {item for seed in range(9) for item in ratings.split(0.2, seed, "last")[1].of("ana")}
    assert len(held) > 3


def test_a_split_by_time_needs_times():
    with pytest.raises(InputError, match="--time-column"):
        read_ratings(ROWS.drop("time")).split(by="time")
