import json

import pytest
from support import write_csv

import hushrec
from hushrec.data.generated import long_tail_ratings
from hushrec.evaluation.audit import audit


@pytest.mark.parametrize("model", ["factors", "ranking"])
def test_the_audit_finds_the_leak_only_without_noise(cli, tmp_path, model):
    file = write_csv(tmp_path / "ratings.csv", long_tail_ratings(150, 200, 6_000))

    def aucs(*options):
        found = json.loads(
            cli("audit", file, "--model", model, "--seed", 0, "--json", *options).out
        )
        assert found["short"]["most_items"] < found["long"]["fewest_items"]
        assert (found["push"] is None) == ("--exact" in options)
        return found["short"]["auc"], found["long"]["auc"]

    assert min(aucs("--exact", "--targets", 3)) > 0.99
    assert max(aucs("--targets", 20)) < 0.65


@pytest.mark.parametrize("model", ["factors", "ranking"])
def test_the_audit_counts_the_liars_that_push_an_item(cli, tmp_path, model):
    file = write_csv(tmp_path / "ratings.csv", long_tail_ratings(400, 200, 12_000))
    options = "audit", file, "--model", model, "--targets", 1, "--epsilon", 50
    pushed = json.loads(cli(*options, "--json").out)["push"]
    assert pushed["before"] < 0.1 <= pushed["after"]
    assert 1 <= pushed["liars"] < 100
    assert "beside 400 honest ones" in cli(*options).out


def test_the_audit_reads_a_catalogue_that_is_larger_than_a_report():
    ratings = long_tail_ratings(100, 150_000, 3_000)
    found = audit(hushrec.Ranking(rounds=4), ratings, exact=True, targets=1, seed=0)
    assert min(found.short.auc, found.long.auc) > 0.99
