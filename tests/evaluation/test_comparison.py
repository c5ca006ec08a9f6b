import csv
import json
import re

import pytest
from support import planted_ratings, write_csv

import hushrec
from hushrec.errors import InputError
from hushrec.evaluation.comparison import folded

RATINGS = planted_ratings(users=30, items=12)
QUICK = hushrec.Factors(rank=2, rounds=3)


def rows_of(ratings):
    return {(user, item) for user in ratings.users for item in ratings.of(user)}


@pytest.fixture
def file(tmp_path):
    return write_csv(tmp_path / "ratings.csv", RATINGS)


def test_folds_test_each_rating_once():
    splits = [(rows_of(train), rows_of(test)) for train, test in folded(RATINGS, 3, seed=1)]
    assert sorted(row for _, test in splits for row in test) == sorted(rows_of(RATINGS))
    assert all(train == rows_of(RATINGS) - test for train, test in splits)


def test_every_entry_gets_the_same_folds_without_a_seed():
    result = hushrec.compare([hushrec.ItemKNN()], RATINGS, sums=["plain", "plain"], folds=2)
    assert [entry.model for entry in result.entries] == ["item-knn", "baseline"]
    twins = {"one": hushrec.UserKNN(), "other": hushrec.UserKNN()}
    one, other, _ = hushrec.compare(twins, RATINGS, sums=["plain"], folds=2).entries
    assert [fold.rmse for fold in one.folds] == [fold.rmse for fold in other.folds]
    assert one.folds[0].rmse != one.folds[1].rmse


def test_an_entry_equals_its_own_simulation_on_any_sum():
    train, test = RATINGS.split(random_state=0)
    alone = hushrec.evaluate(hushrec.simulate(QUICK, train, exact=True, seed=0), test)
    result = hushrec.compare([QUICK], train, test, sums=["masks", "plain"], exact=True, seed=0)
    masks, plain, _ = result.as_dict()["rows"]
    assert masks["rmse"] == plain["rmse"] == alone.rmse
    assert (masks["model"], masks["rmse_sd"]) == ("factors:rank=2,rounds=3", None)


def test_a_pair_that_cannot_run_loses_no_other_result():
    terms = {"folds": 2, "holders": 40, "needed": 35, "groups": 2}
    sums = ["threshold-elgamal", "plain"]
    refused, plain, _ = hushrec.compare([QUICK], RATINGS, sums=sums, **terms).entries
    assert "too few" in refused.refused
    assert len(plain.folds) == 2
    with pytest.raises(InputError, match="too few"):
        hushrec.compare([QUICK], RATINGS, sums=sums[:1], **terms)


def test_the_table_the_csv_and_the_json_agree(cli, file, tmp_path):
    command = "compare", file, "--folds", 2, "--seed", 0, "--exact", "--sum", "plain"
    command += "--model", "user-knn:similarity=kappa,threshold=0.1", "--model", "ranking"
    found = json.loads(cli(*command, "--json", "--csv", tmp_path / "out.csv").out)
    knn, ranking, baseline = found["rows"]
    assert (found["folds"], ranking["rmse"], baseline["model"]) == (2, None, "baseline")
    with (tmp_path / "out.csv").open(encoding="utf-8") as written:
        first = next(csv.DictReader(written))
    assert (first["model"], float(first["rmse"])) == (knn["model"], knn["rmse"])
    assert f"{knn['rmse']:.4f} ± {knn['rmse_sd']:.4f}" in cli(*command).out


def test_a_verdict_needs_a_gain_beyond_its_margin(cli, tmp_path):
    file = write_csv(tmp_path / "many.csv", planted_ratings(users=150, items=30))
    options = "--seed", 0, "--exact", "--sum", "plain"
    twins = "--model", "factors:rounds=6", "--model", "factors:rounds=6,rounds=6", "--folds", 2
    one, _, simple = json.loads(cli("compare", file, *options, *twins, "--json").out)["rows"]
    assert one["rmse_gain"] == pytest.approx(simple["rmse"] - one["rmse"], abs=1e-3)
    assert one["ndcg10_gain"] == pytest.approx(one["ndcg10"] - simple["ndcg10"], abs=1e-3)
    assert 0 < one["rmse_margin"] < one["rmse_gain"]
    assert (one["rmse_verdict"], simple["rmse_verdict"]) == ("gain", None)
    shown = cli("compare", file, *options, *twins).out
    assert re.search(r"6,rounds=6 .*: better +\+0.0000 .*: cannot tell", shown)
    shown = cli("evaluate", file, *options, "--rounds", 6).out
    assert re.search(r"over baseline +RMSE +\+0.\d+ ± 0.\d+: better", shown)


def test_a_label_stays_text_in_a_spreadsheet(tmp_path):
    from hushrec.data.writing import write_table

    result = hushrec.compare({"=1+1": QUICK}, RATINGS, sums=["plain"], folds=2)
    write_table(tmp_path / "out.csv", result.table())
    assert '\n"\'=1+1",' in (tmp_path / "out.csv").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--model", "svd"], "no model 'svd'"),
        (["--model", "factors:depth=2"], "no setting 'depth'"),
        (["--model", "factors:rank"], "SETTING=VALUE"),
        (["--model", "factors", "--kind", "plays"], "needs ratings"),
        (["--sum", "rot13"], "rot13"),
        (["--folds", "1"], "folds must be"),
        (["--folds", "0"], "folds must be"),
        (["--epsilon", "-1"], "epsilon must be"),
        (["--csv", "absent/out.csv"], "does not exist"),
        (["--csv", "ratings.csv"], "would be lost"),
    ],
)
def test_mistakes_are_named(cli, file, monkeypatch, options, cause):
    monkeypatch.chdir(file.parent)
    assert cause in cli("compare", file, *options, status=2).err


def test_results_never_replace_a_partition(cli, file):
    before = file.read_bytes()
    assert "is being read" in cli("compare", file.parent, "--csv", file, status=2).err
    assert file.read_bytes() == before
