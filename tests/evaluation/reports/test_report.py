import json
import re
import subprocess
import sys
from base64 import b64decode
from html import unescape
from xml.etree import ElementTree

import pytest
from support import planted_ratings, ratings_from, write_csv

import hushrec
from hushrec.evaluation.comparison import beside_references
from hushrec.evaluation.reports import charts, sweeps
from hushrec.evaluation.reports import training as report
from hushrec.evaluation.reports.charts import Chart, Series
from hushrec.evaluation.reports.curves import ERROR, Curve, Point
from hushrec.evaluation.simulation.conditions import Conditions
from hushrec.margins import Gain

RATINGS = planted_ratings(users=24, items=16, density=0.6)
TRAIN, TEST = RATINGS.split(random_state=0)
QUICK = hushrec.Factors(rank=1, rounds=2)


def words(html):
    return " ".join(unescape(re.sub(r"<style>.*?</style>|<[^>]*>", "", html, flags=re.S)).split())


def curve(*runs):
    """At ε = 0.1, 1, 10 and 100, against a baseline of 1, with margins of 0.05."""
    points = [
        Point(10**n, each, 1.0, tuple(Gain(1 - run, 0.05) for run in each), Gain(-0.08, 0.01))
        for n, each in enumerate(runs, -1)
    ]
    return Curve("ε", ERROR, "model", "baseline", tuple(points), {"without noise": 0.8})


@pytest.fixture
def file(tmp_path):
    return write_csv(tmp_path / "ratings.csv", RATINGS)


@pytest.fixture
def page_of(tmp_path, monkeypatch):
    """The words of a report without sweeps, as if a plain run had been under other conditions."""

    def page(learner, curves=None, train=TRAIN, test=TEST, **conditions):
        monkeypatch.setattr(report, "sweep", lambda *_: curves or {})
        given = Conditions(**conditions)
        trial = hushrec.simulate(learner, train, sum="plain", exact=given.exact)
        columns, path = beside_references(learner, trial, test, 0), tmp_path / "report.html"
        watcher = hushrec.Watcher()
        report.write_report(path, learner, trial, test, given, columns, source="f", watcher=watcher)
        return words(path.read_text("utf-8"))

    return page


@pytest.mark.parametrize(
    ("runs", "said"),
    [
        ([(1.1,), (0.9,), (0.8,), (0.8,)], "Choose ε = 1 for"),
        ([(0.9,), (1.1,), (0.8,), (0.8,)], "Choose ε = 10 for"),
        ([(1.1,), (0.5, 0.96), (0.8, 0.9), (0.8,)], "Choose ε = 10 for"),
        ([(1.2,), (1.1,), (0.99,), (0.8,)], "recommended. The baseline is beaten only where next"),
        ([(1.2,), (1.1,), (1.0,), (0.96,)], "recommended. None that was tried is shown"),
        ([(1.2,), (0.9,), (1.1,), (0.8,)], "may have been luck"),
    ],
)
def test_the_advised_epsilon_protects_and_wins_beyond_its_margin_in_every_run(page_of, runs, said):
    page = page_of(QUICK, {"epsilon": curve(*runs)})
    assert said in page
    assert (
        "100 Next to nothing having ratings is guessed right up to 100 times in 100, "
        "and one fact up to 100 Ratings are missed by 10.0%" in page
    )
    assert "up to 82 times in 100, and one fact up to 97" in page


def test_a_handful_of_people_give_no_verdict(page_of):
    few = sweeps.only(TEST, TEST.profiles.counts.nonzero()[0][:5])
    assert "is not shown to differ from the baseline" in page_of(QUICK, test=few)


@pytest.mark.parametrize(
    ("learner", "conditions", "said", "unsaid"),
    [
        (QUICK, {}, ["one of the two servers is honest", "82 times"], ["no noise. What", "Two"]),
        (QUICK, {}, ["sum proved", "whose proof failed", "cannot outweigh"], ["opener"]),
        (QUICK, {}, ["if both were honest", "an item, that is up to 97 times"], ["either was"]),
        (QUICK, {"sum": "masks"}, ["server or device can skew"], ["whose proof"]),
        (QUICK, {"sum": "paillier"}, ["Both servers follow"], ["one of the two", "share a device"]),
        (
            QUICK,
            {"sum": "threshold-elgamal", "needed": 4, "groups": 2},
            ["Any 4 of a group's 5", "whoever made the keys"],
            ["helper"],
        ),
        (QUICK, {"sum": "plain"}, ["learns everything"], ["kept on their device", "What ε"]),
        (QUICK, {"exact": True}, ["anyone who misses a round", "no privacy limit"], ["What ε"]),
        (hushrec.UserKNN(), {}, ["can read whole profiles", "pose as an asker"], ["What ε"]),
        (hushrec.UserKNN(), {}, ["exact count", "Two trainings", "with many devices"], []),
        (hushrec.ItemKNN(), {}, ["exact count", "Two trainings"], ["the model stays"]),
        (
            hushrec.ItemKNN(),
            {"sum": "paillier-quotients"},
            ["It also sees the exact totals", "ratings of rare items"],
            ["What ε"],
        ),
    ],
)
def test_who_learns_what_follows_the_mode(page_of, learner, conditions, said, unsaid):
    page = page_of(learner, **conditions)
    assert [text for text in said if text not in page] == []
    assert [text for text in unsaid if text in page] == []


def test_no_list_points_at_the_few_who_rated_an_item(page_of):
    few = ratings_from({f"p{n}": {f"secret{n}": 5, f"secret{n + 1}": 2} for n in range(4)})
    page = page_of(hushrec.UserKNN(), train=few, test=few)
    assert "None is shown" in page
    assert "secret" not in page


def test_a_sweep_s_last_point_is_the_secure_run():
    given = Conditions(exact=True, seed=0)
    trial = hushrec.simulate(QUICK, TRAIN, exact=True, seed=0)
    columns = beside_references(QUICK, trial, TEST, 0)
    curves = sweeps.sweep(QUICK, TRAIN, TEST, given, columns, hushrec.Watcher())
    assert [point.x for point in curves["devices"].points] == [12, 24]
    for fewer, last in (curves[varied].points for varied in ("devices", "rounds")):
        assert last.runs == (columns["exact"].figures.rmse,) != fewer.runs
        assert last.rival == columns["baseline"].figures.rmse
    assert len(set(curves["epsilon"].points[-1].runs)) == 3


@pytest.mark.parametrize(
    ("options", "sections"),
    [
        (["--kind", "plays", "--rounds", 2], ["epsilon", "devices", "rounds"]),
        (["--model", "factors-em", "--rounds", 2], ["devices", "rounds"]),
        (["--model", "jukebox", "--sum", "plain"], ["devices"]),
    ],
)
def test_a_model_gets_the_plots_that_apply(cli, file, monkeypatch, options, sections):
    monkeypatch.setattr(sweeps, "EPSILONS", (1,))
    path = file.with_suffix(".html")
    assert "ndcg10" in json.loads(cli("evaluate", file, *options, "--report", path, "--json").out)
    html = path.read_text("utf-8")
    assert re.findall(r'<section id="(epsilon|devices|rounds)"', html) == sections
    assert not re.search(r"\bu\d+\b", words(html))


@pytest.mark.parametrize("command", [["evaluate", "a.csv"], ["partner", "evaluate", "a", "b"]])
def test_an_impossible_report_is_refused_before_any_reading(cli, tmp_path, monkeypatch, command):
    def refusal(name):
        return cli(*command, "--report", tmp_path / name, status=2).err

    assert "does not exist; create it" in refusal("absent/report.html")
    assert "end its name in .html" in refusal("ratings.csv")
    monkeypatch.setattr(charts, "find_spec", lambda name: None)
    assert "install hushrec[report]" in refusal("report.html")


def test_only_a_report_imports_matplotlib(file):
    script = (
        "import sys, hushrec; from hushrec.cli.main import app; hushrec.Device\n"
        "import hushrec.evaluation.reports.partnership\n"
        "app(['evaluate', sys.argv[1], '--rounds', '1'], standalone_mode=False)\n"
        "sys.exit('matplotlib' in sys.modules)"
    )
    ended = subprocess.run([sys.executable, "-c", script, file], capture_output=True, text=True)
    assert (ended.returncode, "RMSE" in ended.stdout) == (0, True), ended.stderr


def test_labels_stay_text_in_a_plot():
    labels = ["<script>", "$x_{", "$a$ =1+1"]
    uri = Chart(*labels[:2], [Series(labels[2], [1, 2], [3, 4])]).data_uri()
    assert set(labels) <= set(ElementTree.fromstring(b64decode(uri.split(",")[1])).itertext())
