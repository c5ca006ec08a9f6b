import json

import pytest
from support import write_csv

from hushrec.data.generated import long_tail_ratings


@pytest.mark.parametrize("model", ["factors", "ranking"])
def test_the_audit_finds_the_leak_only_without_noise(cli, tmp_path, model):
    file = write_csv(tmp_path / "ratings.csv", long_tail_ratings(150, 200, 6_000))

    def aucs(*options):
        found = json.loads(
            cli("audit", file, "--model", model, "--seed", 0, "--json", *options).out
        )
        assert found["short"]["most_items"] < found["long"]["fewest_items"]
        return found["short"]["auc"], found["long"]["auc"]

    assert min(aucs("--exact", "--targets", 3)) > 0.99
    assert max(aucs("--targets", 20)) < 0.65
