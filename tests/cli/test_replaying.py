"""`replay`, as a command and from Python."""

import json
import math

import numpy as np
import pytest

import hushrec
from hushrec.errors import InputError
from hushrec.protocol.ledger import DAY
from hushrec.protocol.sums.registry import SUMS

START = 20_000 * DAY
KEYS = {
    *("model", "events", "ndcg10", "ndcg10_popular", "ndcg10_trending", "ndcg10_estimate"),
    *("ndcg10_margin", "epsilon", "lifetime_epsilon", "monthly_bytes", "seconds"),
}


def written(path, events):
    """`events` are (day, user, item), in order."""
    lines = [f"u{u},i{i},{START + day * DAY + n:.0f}" for n, (day, u, i) in enumerate(events)]
    path.write_text("\n".join(["user,item,time", *lines]))
    return path


def drawn(days=8, users=150, daily=200):
    """Each day favours other items."""
    rng = np.random.default_rng(0)
    return [
        (day, rng.integers(users), 2 * day + int(rng.exponential(6)))
        for day in range(days)
        for _ in range(daily)
    ]


def in_the_clear(events, fading, first_day):
    """The mean gain of the most used items, if ties count against an event and if for it."""
    gains = []
    for at, (day, user, item) in enumerate(events):
        if day >= first_day:
            counts, own = {}, {i for _, u, i in events[:at] if u == user}
            for then, _, used in events:
                if then < day and used not in own:
                    counts[used] = counts.get(used, 0) + fading ** (day - then)
            others = [counts[each] - counts.get(item, 0) for each in counts if each != item]
            ranks = 1 + sum(d > -1e-9 for d in others), 1 + sum(d > 1e-9 for d in others)
            gains.append([(item in counts and r <= 10) / math.log2(r + 1) for r in ranks])
    return np.mean(gains, axis=0)


def test_the_figures_the_report_and_the_clear_baselines(cli, tmp_path):
    events, page = drawn(), tmp_path / "report.html"
    file = written(tmp_path / "<b>.csv", events)
    found = json.loads(cli("replay", file, "--from-day", 6, "--json", "--report", page).out)
    assert "Against the trend, the private lists gain" in page.read_text("utf-8")
    assert found.keys() == KEYS
    assert (found["model"], found["events"]) == ("ranking", 400)
    for key, fading in ("ndcg10_popular", 1), ("ndcg10_trending", 0.5**0.5):
        least, most = in_the_clear(events, fading, 6)
        assert least - 1e-9 <= found[key] <= most + 1e-9 < least + 0.02
    assert found["ndcg10"] > 0.5 * found["ndcg10_trending"]
    assert 0 < found["epsilon"] == found["lifetime_epsilon"] <= 10
    assert page.read_text().count('<img class="plot"') >= 3
    assert "<b>.csv" not in page.read_text()


def test_visits_cost_traffic_and_the_limit_for_life_holds(tmp_path):
    events = hushrec.read_events(written(tmp_path / "e.csv", drawn(70, 300, 12)))
    limits = {"epsilon": 3, "lifetime_epsilon": 3, "sum": "plain", "seed": 0}
    rare, daily = (hushrec.replay(events, visits=each, **limits) for each in (0, 1))
    assert daily.monthly_bytes > 2 * rare.monthly_bytes
    assert {day.devices for day in daily.days} == {len(events.users)}
    assert 0 < rare.epsilon <= rare.lifetime_epsilon <= 3


@pytest.mark.parametrize(("dated", "gain"), [(False, 0), (True, 1)])
def test_no_item_is_listed_on_the_day_of_its_first_event(cli, tmp_path, dated, gain):
    """Unless the catalogue had it before. Everyone uses one new item a day, and has the others."""
    file = written(tmp_path / "e.csv", [(day, user, day) for day in range(4) for user in range(9)])
    lines = [f"i{day},{START + day * DAY - 1:.0f}" if dated else f"i{day}," for day in range(4)]
    (tmp_path / "items.csv").write_text("\n".join(["id,added", *lines]))
    options = "--from-day", 1, "--items", tmp_path / "items.csv", "--sum", "plain", "--json"
    found = json.loads(cli("replay", file, *options).out)
    figures = [found[key] for key in ("ndcg10", "ndcg10_popular", "ndcg10_trending")]
    assert figures == pytest.approx([gain] * 3, abs=0.4 * gain)


@pytest.mark.parametrize("sum", [name for name in SUMS if name != "paillier-quotients"])
def test_on_every_sum_yesterdays_favourite_heads_the_list(cli, tmp_path, monkeypatch, sum):
    monkeypatch.setattr("hushrec.models.pulse.learner._FEWEST_BUCKETS", 300)
    if "paillier" in sum:
        from roles import dealt

        from hushrec.protocol.sums.registry import sum_named

        key = dealt(sum)
        monkeypatch.setattr(sum_named(sum), "deal", lambda *_: key)
    events = [(0, 0, 0), *((0, user, 1) for user in range(1, 10)), (1, 10, 1)]
    file = written(tmp_path / "e.csv", events)
    printed = cli("replay", file, "--from-day", 1, "--epsilon", 10_000, "--sum", sum, "--json")
    assert json.loads(printed.out)["ndcg10"] == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "span only 3 days"),
        (["--from-day", -1], "first scored day"),
        (["--from-day", 1, "--visits", 2], "visits"),
        (["--from-day", 1, "--epsilon", 0], "epsilon"),
        (["--from-day", 1, "--lifetime-epsilon", "nan"], "epsilon"),
        (["--from-day", 1, "--model", "factors"], "needs ratings"),
        (["--from-day", 1, "--model", "user-knn"], "only factors and ranking"),
        (["--from-day", 1, "--model", "pulse"], "only factors and ranking"),
        (["--from-day", 1, "--sum", "paillier-quotients"], "sum"),
    ],
)
def test_a_mistake_is_named(cli, tmp_path, options, cause):
    file = written(tmp_path / "e.csv", drawn(3, 9, 9))
    assert cause in cli("replay", file, *options, status=2).err


def test_events_need_their_times(cli, tmp_path):
    (file := tmp_path / "e.csv").write_text("user,item,rating\na,b,5\nc,d,4\n")
    assert "time" in cli("replay", file, status=2).err
    with pytest.raises(InputError, match="read_events"):
        hushrec.replay(hushrec.read_ratings(file))
