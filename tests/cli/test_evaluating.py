import json
import re
import subprocess
import sys
from typing import get_args

import pytest
from support import FIXTURES, planted_ratings, write_csv

import hushrec
from hushrec.cli.options import ModelName, SumName
from hushrec.data.generated import shop_events
from hushrec.models.registry import LEARNERS
from hushrec.protocol.neighbours.rules import with_quotients
from hushrec.protocol.sums.registry import SUMS

CLEAN = FIXTURES / "inputs" / "clean.csv"
ACCURACY = ["rmse", "mae", "ndcg10", "recall20", "coverage"]
KEYS = [*ACCURACY, "epsilon", "delta", "rounds", "train_seconds", "upload_bytes"]


@pytest.fixture
def stars(tmp_path):
    return write_csv(tmp_path / "stars.csv", planted_ratings(users=120, items=12))


@pytest.mark.parametrize("path", sorted(CLEAN.parent.iterdir()), ids=lambda path: path.name)
def test_inspect_reads_every_spelling_alike(cli, path):
    facts = json.loads(cli("inspect", path, "--json").out)
    read = [facts[key] for key in ("users", "items", "ratings", "mean", "scale")]
    assert read == [3, 3, 6, 3.25, [1, 5]]


def test_evaluate_prints_one_object_with_nulls_where_nothing_applies(cli, stars):
    private = json.loads(cli("evaluate", stars, "--json").out)
    assert all(private[key] > 0 for key in KEYS)
    ranked = json.loads(cli("evaluate", stars, "--kind", "plays", "--exact", "--json").out)
    assert [key for key in KEYS if ranked[key] is None] == ["rmse", "mae", "epsilon", "delta"]


def test_evaluate_shows_private_noise_free_and_baseline_and_saves(cli, stars, tmp_path):
    table = cli("evaluate", stars, "--rank", 2, "--epsilon", 3, "--save", tmp_path / "model").out
    assert all(word in table for word in ("private", "no noise", "baseline", "ε = 3,", "RMSE"))
    assert hushrec.load(tmp_path / "model").learner.rank == 2


@pytest.mark.parametrize("model", LEARNERS)
def test_every_model_evaluates_on_six_ratings(cli, model):
    printed = cli("evaluate", CLEAN, "--model", model, "--key-bits", 2048, "--json")
    assert json.loads(printed.out)["model"] == model


def test_real_servers_give_the_same_figures(cli, stars):
    options = "--exact", "--seed", 0, "--rounds", 3, "--dropout", 0.1, "--json"
    local, served = (
        json.loads(cli("evaluate", stars, *options, *way).out) for way in ([], ["--http"])
    )
    same = [key for key in KEYS if key != "train_seconds"]
    assert [served[key] for key in same] == [local[key] for key in same]


def test_evaluate_tells_what_a_deployment_would_cost(cli, stars):
    options = "--rank", 2, "--rounds", 3, "--json"
    masks, proved, exact = (
        json.loads(cli("evaluate", stars, *options, *way).out)
        for way in ([], ["--sum", "proved"], ["--exact"])
    )
    for real, told in (proved, masks), (proved, proved), (exact, exact):
        for key in "upload_bytes", "device_bytes":
            assert told[f"deployed_{key}"] == real[key]
        assert all(
            told[f"deployed_{role}_seconds"] > 0 for role in ("device", "recommender", "helper")
        )
    assert masks["upload_bytes"] < masks["deployed_upload_bytes"] < masks["upload_bytes"] + 24_000


def test_cheaters_cost_rounds_over_masks_and_none_over_proved(cli, stars):
    options = "--rank", 1, "--rounds", 3, "--epsilon", 50, "--cheaters"
    proved = json.loads(cli("evaluate", stars, *options, 3, "--sum", "proved", "--json").out)
    assert [proved[key] for key in ("rejected_devices", "lost_rounds")] == [3, 0]
    assert proved["rejected"] == 3 * proved["rounds"]
    both = cli("evaluate", stars, *options, 9).out
    assert re.search(r"proved +masks\n(.*\n)+ +devices rejected +9 +-\n +rounds lost +0 +-", both)
    assert "Over masks, the training failed: too many rounds were discarded" in both
    assert re.search(
        r"devices rejected +0\n", cli("evaluate", stars, *options, 1, "--sum", "masks").out
    )


def test_demo_follows_one_listener(cli, stars, monkeypatch):
    monkeypatch.setattr("hushrec.cli.demo.LISTENERS", 120)
    printed = cli("demo")
    sizes = re.findall(r"largest report +(.*)", printed.out)
    assert sizes[0] == sizes[1], "the demo's reports are a deployment's"
    assert "Generated data" in printed.err
    assert all(part in printed.out for part in ("On the device", "received", "10.", "RMSE"))
    assert "On the device of u" in cli("demo", stars).out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["inspect", "absent.csv"], "absent.csv"),
        (["inspect", CLEAN, "--scale", 1, 3], "line 2"),
        (["evaluate", CLEAN, "--rank", 0], "rank must be"),
        (["evaluate", CLEAN, "--similarity", "cosine"], "has no setting 'similarity'"),
        (["evaluate", CLEAN, "--kind", "plays", "--model", "factors"], "needs ratings"),
        (["evaluate", CLEAN, "--sum", "paillier", "--key-bits", 512], "2048"),
    ],
)
def test_a_mistake_exits_2_with_its_cause(cli, arguments, cause):
    assert cause in cli(*arguments, status=2).err


def test_ids_cannot_steer_the_terminal(cli, tmp_path):
    (tmp_path / "r.csv").write_text("user,item,rating\nu,[red]\x1b[2J,1\nu,b,5\n")
    assert "[red]�[2J" in cli("inspect", tmp_path / "r.csv").out


def test_the_command_line_offers_every_model_and_sum():
    assert all(name in get_args(ModelName)[1].help for name in LEARNERS)
    assert {*get_args(SumName), with_quotients("paillier")} == set(SUMS)


def test_help_and_devices_import_only_what_they_need():
    script = (
        "import sys, hushrec.cli.main; assert 'numpy' not in sys.modules;"
        "hushrec.Device; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"fastapi", "sqlalchemy", "distributed", "polars", "httpx"} & set(loaded)


def test_every_public_name_resolves():
    assert [getattr(hushrec, name).__name__ for name in dir(hushrec)] == dir(hushrec)


def test_a_random_split_of_timed_rows_also_gives_the_figure_by_time(cli, tmp_path):
    events, file = shop_events(300, 60), tmp_path / "shop.csv"
    rows = zip(events.people, events.items, events.times, strict=True)
    file.write_text("user,item,time\n" + "".join(f"{u},{i},{t}\n" for u, i, t in rows))
    command = "evaluate", file, "--exact", "--seed", 0, "--rounds", 3
    random, timed = (
        json.loads(cli(*command, *by, "--json").out) for by in ([], ["--split", "time"])
    )
    assert random["ndcg10_by_time"] == pytest.approx(timed["ndcg10"], abs=1e-3)
    assert (timed["split"], timed["ndcg10_by_time"]) == ("time", None)
    assert random["unordered"] > 0.5 > timed["unordered"] == 0
    printed = cli(*command).out
    assert "Split by time: nDCG@10" in printed
    assert "scored without its order" in printed
    assert "needs times" in cli("evaluate", CLEAN, "--split", "last", status=2).err


def test_inspect_takes_the_options_that_its_messages_name(cli, tmp_path):
    coded = FIXTURES / "exports" / "unrated-code.csv"
    assert "--unrated -1" in cli("inspect", coded, status=2).err
    assert (
        "Of 10 lines, 5 used, 0 merged and 5 skipped" in cli("inspect", coded, "--unrated", -1).out
    )
    (tmp_path / "log").write_text("user,item,event\nu,a,view\nu,a,buy\n")
    (tmp_path / "items").write_text("id,tags\na,x\nb,y\n")
    options = "--event", "buy=4", "--items", tmp_path / "items", "--json"
    facts = json.loads(cli("inspect", tmp_path / "log", *options).out)
    assert (facts["mean"], facts["items"]) == (5, 2)
