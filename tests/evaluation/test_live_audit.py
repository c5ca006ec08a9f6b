"""The attacks on live training find what is there, and no more."""

import json
from functools import partial

import numpy as np
import pytest
from support import planted_ratings, write_csv

from hushrec.evaluation import live_audit
from hushrec.protocol.ledger import Ledger

RATINGS = planted_ratings(users=300, items=60)


@pytest.fixture
def audited(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(live_audit, "audit_live", partial(live_audit.audit_live, days=25))
    monkeypatch.setattr(live_audit, "_RUNS", 1)
    file = write_csv(tmp_path / "r.csv", RATINGS)
    return partial(cli, "audit", file, "--live", "--model", "ranking", "--seed", 0)


def test_the_recommender_stays_under_the_bound_and_a_few_liars_flip_a_promotion(audited):
    found = json.loads(audited("--json").out)
    year, flip = found["membership"], found["flip"]
    assert year["pulses"] == 25
    assert 0.7 < year["auc"] < year["best_auc"] + 0.06
    assert year["best_auc"] < year["bound"] == pytest.approx(0.989, abs=0.002)
    assert 0 < flip["candidate"] < flip["served"] + 0.03
    assert flip["live_liars"] in range(60)


def test_it_would_see_a_device_that_overspends_and_a_helper_without_noise(audited, monkeypatch):
    monkeypatch.setattr(Ledger, "allowances", lambda self, *_: np.full(len(self.lifetime), np.inf))
    monkeypatch.setattr("hushrec.protocol.device.pacing._paced", lambda *_: np.inf)
    monkeypatch.setattr("hushrec.protocol.helper.rounded_gaussian", lambda _, n: np.zeros(n, int))
    monkeypatch.setattr(live_audit, "_flip", lambda *_: None)
    year = json.loads(audited("--json").out)["membership"]
    assert year["auc"] == 1
    assert year["best_auc"] > year["bound"]
