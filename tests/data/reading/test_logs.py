"""The files that shops, trackers and research tools write."""

import json
import re
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from support import FIXTURES

from hushrec.data.reading import read_events, read_ratings, read_split
from hushrec.errors import InputError

EXPORTS = FIXTURES / "exports"
STARS = {"u1": {"a": 4, "b": 5}, "u2": {"a": 3}}
PLAYS = {"u1": {"a": 2}, "u2": {"b": 1}}


def read(path, **options):
    """Each user's values. The notes must account for every line."""
    ratings = read_ratings(path, **options)
    found = re.search(
        r"Of (\d+) (\w+), (\d+) used, (\d+) merged and (\d+)", " ".join(ratings.notes)
    )
    total, used, merged, skipped = map(int, found.group(1, 3, 4, 5))
    assert (total, used) == (used + merged + skipped, len(ratings))
    assert found[2] != "lines" or total == len(path.read_bytes().splitlines())
    return {user: ratings.of(user) for user in ratings.users}


def utc(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("name", "options", "kind", "users", "items", "total"),
    [
        ("stray-quotes.tsv", {}, "ratings", 3, 2, 20),
        ("typed-header.inter", {}, "ratings", 2, 3, 12),
        ("item-blocks.txt", {}, "ratings", 3, 2, 13),
        ("hours.csv", {}, "plays", 3, 3, 72.4),
        ("unrated-code.csv", {"unrated": -1}, "ratings", 4, 3, 40),
        ("clicks-no-header.csv", {"value_column": "none"}, "plays", 3, 4, 5),
        ("orders.csv", {}, "plays", 2, 3, 7),
    ],
)
def test_the_sample_exports(name, options, kind, users, items, total):
    values = [value for own in read(EXPORTS / name, **options).values() for value in own.values()]
    ratings = read_ratings(EXPORTS / name, **options)
    assert (ratings.kind, len(ratings.users), len(ratings.catalogue)) == (kind, users, items)
    assert sum(values) == pytest.approx(total)


SAME_STARS = {
    "stray quotes, commas": 'user,item,rating,text\nu1,a,4,"so good\nu1,b,5,ok\nu2,a,3,a 7"\n',
    "stray quotes, next line": 'u1;a;4;"so\nu1;b;5;7"\n\nu2;a;3;x\n',
    "stray quotes, middle": 'user\ttext\titem\trating\nu1\t"x\ta\t4\nu1\t\tb\t5\nu2\ty"\ta\t3\n',
    "unclosed quote": 'user,item,rating,text\nu1,a,4,"so good\nu1,b,5,"ok"\nu2,a,3,no\n',
    "real lines": 'user,item,rating,text\nu1,a,4,"Pros:\nfast, 5, 4, cheap"\nu1,b,5,\nu2,a,3,x\n',
    "real lines first": 'text,user,item,rating\n"x\ny",u1,a,4\n"p\n\nq",u1,b,5\nz,u2,a,3\n',
    "backslashes": 'user;item;rating;text\n"u1";"a";"4";"a \\"b\\"; c"\nu1;b;5;"7\\""\nu2;a;3;\n',
    "typed": "rating:float,item_id:token,user_id:token\n4,a,u1\n5,b,u1\n3,a,u2\n",
    "prefixed": "r.item_id,r.user_id,rating\na,u1,4\nb,u1,5\na,u2,3\n",
    "thing_id": "review_id,gadget_id,user_id,rating\nr1,a,u1,4\nr2,b,u1,5\nr3,a,u2,3\n",
    "thing_id and title": "user,title,gadgetId,stars\nu1,A,a,4\nu1,B,b,5\nu2,A,a,3\n",
    "person_id": "wine_id,taster_id,score\na,u1,4\nb,u1,5\na,u2,3\n",
    "constant column": "user,item,rating,score\nu1,a,0,4\nu1,b,0,5\nu2,a,0,3\n",
    "blocks": "a:\nu1,4,2005-09-06\nu2,3,2005-05-13\n\nb:\nu1,5,2005-10-19\n",
    "blocks of one": "a:\nu1\t4\nb:\nu1\t5\na:\nu2\t3\n",
    "blocks of users": "movie,rating\nu1:\na,4\nb,5\nu2:\na,3\n",
    "a title is no block": "Ratings:\nu1,a,4\nu1,b,5\nu2,a,3\n",
    "array": json.dumps(
        [{"user": u, "item": i, "rating": v} for u in STARS for i, v in STARS[u].items()], indent=2
    ),
    "wrapped array": json.dumps(
        {
            "n": 3,
            "data": [
                {"user": u, "item": i, "stars": v} for u in STARS for i, v in STARS[u].items()
            ],
        }
    ),
}


@pytest.mark.parametrize("text", SAME_STARS.values(), ids=SAME_STARS)
def test_other_shapes_of_ratings(text, saved):
    assert read(saved(text)) == STARS


SAME_PLAYS = {
    "time between ids": "u1,2024-01-01 10:00,a\nu1,2024-01-01 11:00,a\nu2,2024-01-02 09:00,b\n",
    "time first": "01/25/2024\tu1\ta\n01/26/2024\tu1\ta\n01/27/2024\tu2\tb\n",
    "session": "item_id,ts,session_id\na,1700000000,u1\na,1700000009,u1\nb,1700000020,u2\n",
    "milliseconds": "user,track,ms_played\nu1,a,201000\nu1,a,99000\nu2,b,1000\nu2,a,0\n",
    "seconds": "user,video,Watch time (s)\nu1,a,20\nu1,a,99\nu2,b,10\n",
    "clock": "Profile Name,Title,Duration\nu1,a,00:45:10\nu1,a,01:02:00\nu2,b,00:00:40\n",
    "minutes": "user,game,playtime_forever\nu1,a,2\nu2,b,1\nu2,a,0\n",
    "constant": "user,item,rating\nu1,a,0\nu1,a,0\nu2,b,0\n",
    "shop": "Name,Email,Created at,Lineitem quantity,Lineitem name,Lineitem price,Lineitem sku\n"
    "#1,u1,2024-01-01,3,A,9.5,a\n#2,,2024-01-01,1,A,9.5,a\n#3,u2,2024-01-02,1,B,2,b\n"
    "#4,u1,2024-01-03,-1,A,9.5,a\n#4,u1,2024-01-03,1,Postage,4,\n",
    "guests": "order_id;cust_no;sku;qty\n1;u1;a;2\n2;guest;a;1\n3;NULL;b;1\n4;u2;b;1\n5;u2;a;-1\n",
    "refunds": "user,item,type,qty\nu1,a,sale,3\nu1,a,refund,1\nu2,b,sale,2\nu2,b,refund,-1\n",
    "status": "user,item,qty,status\nu1,a,2,paid\nu1,a,1,cancelled\nu2,b,1,shipped\n",
    "events": "timestamp,visitorid,event,itemid,transactionid\n"
    "1433221332117,u1,view,a,\n1433221332118,u1,addtocart,a,\n1433221332119,u2,transaction,b,7\n",
    "events without names": "u1,a,pv,1511544070\nu1,a,cart,1511544071\nu2,b,buy,1511544072\n",
}


@pytest.mark.parametrize("text", SAME_PLAYS.values(), ids=SAME_PLAYS)
def test_other_shapes_of_plays(text, saved):
    path = saved(text)
    assert (read(path), read_ratings(path).kind) == (PLAYS, "plays")


@pytest.mark.parametrize(
    ("text", "message", "options", "expected"),
    [
        (
            "u1,1700000000,a\nu1,1700000005,a\nu2,1700000009,b\n",
            "like times",
            {"time_column": 2},
            PLAYS,
        ),
        (
            "u1,2024-01-01,a,7\nu1,2024-01-02,a,2\nu2,2024-01-02,b,3\n",
            "none",
            {"value_column": "none"},
            PLAYS,
        ),
        ("user,item,category\nu1,a,7\nu1,a,7\nu2,b,3\n", "none", {"value_column": "none"}, PLAYS),
        ("u1,a,77,pv\nu1,a,77,buy\nu2,b,30,pv\n", "none", {"value_column": "none"}, PLAYS),
        ("u1,a,1,4\nu1,b,1,5\nu2,a,1,3\n", "is the same", {"value_column": 4}, STARS),
        ("u1,a,4\nu1,b,5\nu2,a,3\nu2,b,99\n", "--unrated 99", {"unrated": "99"}, STARS),
        ("u1,a,4\nu1,b,5\nu2,a,3\nu2,b,-1.0\n", "--unrated -1", {"unrated": -1}, STARS),
        ("u1,a,4\nu1,b,5\nu2,a,3\n" + "u2,b,0\n" * 4, "--unrated 0", {"unrated": 0}, STARS),
        ("u1,a,4\nu1,b,5\nu2,a,3\nu2,b,?\nu2,c,\n", "--unrated", {"unrated": ["?", ""]}, STARS),
        (
            'user,item,rating,text\nu1,a,4,"x\nu1,b,5,y\nu2,a,3,z\nu2,a,3"\n',
            "--no-multiline",
            {"multiline": True, "scale": (1, 5)},
            {"u1": {"a": 4}},
        ),
    ],
)
def test_an_unclear_file_names_the_option_that_settles_it(text, message, options, expected, saved):
    with pytest.raises(InputError, match=message):
        read_ratings(saved(text))
    assert read(saved(text), **options) == expected


@pytest.mark.parametrize(
    "levels", [range(6), range(-2, 3), range(-1, 6), range(0, 100, 9), [-1, 0, 1], [0, 1]], ids=str
)
@pytest.mark.parametrize("rows", [12, 500])
def test_real_zeros_and_negative_ratings_stay_ratings(levels, rows):
    values = [*levels, *np.random.default_rng(0).choice(levels, rows)]
    ratings = read_ratings(pd.DataFrame({"user": 1, "item": range(len(values)), "rating": values}))
    assert (ratings.scale.low, len(ratings)) == (min(levels), len(values))


def test_backslashes_escape_quotes_only_where_they_have_to(saved):
    assert read(saved('u,"The \\"Best\\", Vol. 1",1\nu,"b",2\n'))["u"] == {
        'The "Best", Vol. 1': 1,
        "b": 2,
    }
    assert read(saved('u,"C:\\",1\nu,"D:\\",2\n'))["u"] == {"C:\\": 1, "D:\\": 2}


LOG = """event_time,event_type,product_id,price,user_id
2019-10-01 00:00:09 UTC,purchase,a,9.5,u1
2019-10-01 00:00:01 UTC,view,a,9.5,u1
2019-10-01 00:00:02 UTC,skip,b,2.5,u1
2019-10-01 00:00:03 UTC,Purchase,b,2.5,u2
2019-10-01 00:00:04 UTC,cart,b,2.5,u2
2019-10-02 00:00:00 UTC,return,b,2.5,u2
"""


def test_events_are_weighed_and_never_alike_in_silence(saved):
    path = saved(LOG)
    assert "count alike; set it with --event" in " ".join(read_ratings(path).notes)
    weights = {"purchase": 5, "cart": 2, "skip": 0}
    assert read(path, events=weights) == {"u1": {"a": 6}, "u2": {"b": 2}}
    times = read_ratings(path, events=weights).profiles.times
    assert times.tolist() == [utc(2019, 10, 1, 0, 0, 9), utc(2019, 10, 1, 0, 0, 4)]
    with pytest.raises(InputError, match="names none of the events, which are: 'cart'"):
        read_ratings(path, events={"bought": 5})


def test_events_stay_apart_in_the_order_of_time(saved):
    events = read_events(saved(LOG), events={"purchase": 5, "skip": 0})
    assert events.values.tolist() == [1, 5, 1, 5, -5]
    assert [events.users[at] for at in events.people] == ["u1", "u2", "u2", "u1", "u2"]
    assert events.ratings().of("u2") == {"b": 1}
    with pytest.raises(InputError, match="line 3: the time is missing"):
        read_events(saved("user,item,time\nu,a,5\nu,b,\n"))
    with pytest.raises(InputError, match="events need times"):
        read_events(saved("u,a\nu,b\n"))


@pytest.mark.parametrize(
    "time",
    [
        "1711377000",
        "1711377000000",
        "45376.604166667",
        "1711377000.0",
        "2024-03-25T14:30:00Z",
        "2024-03-25 15:30:00+01:00",
        "2024-03-25 14:30",
        "2024-03-25T14:30:00.000",
        "3/25/2024 2:30 PM",
        "25.03.2024 14:30",
    ],
)
def test_times_are_kept_as_seconds(time, saved):
    ratings = read_ratings(saved(f"user,item,Order Date\nu,a,{time}\n"))
    assert ratings.profiles.times.tolist() == [utc(2024, 3, 25, 14, 30)]


def test_dates_that_may_start_with_day_or_month_are_not_guessed(saved):
    path = saved("user,item,date\nu,a,01/02/2024\n")
    assert read_ratings(path).profiles.times is None
    assert "--day-first" in " ".join(read_ratings(path).notes)
    assert read_ratings(path, day_first=False).profiles.times == [utc(2024, 1, 2)]


def test_guests_in_a_frame():
    frame = pd.read_csv(EXPORTS / "orders.csv")
    assert read_ratings(frame).of(17850) == {"85123A": 6}


def test_test_rows_are_read_as_the_training_rows_were(saved):
    head = "user,item,rating,plays\n"
    train, test = saved(f"{head}u,a,1,7\nu,b,5,9\n"), f"{head}ü,a,3,20\nü,b,3,30\n"
    _, held = read_split(train, saved(test.encode("cp1252"), "test"), test_encoding="cp1252")
    assert held.of("ü") == {"a": 3, "b": 3}


def test_a_misspelled_option_is_an_error():
    with pytest.raises(TypeError, match="user_col"):
        read_ratings(EXPORTS / "hours.csv", user_col=1)
