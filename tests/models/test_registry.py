"""A researcher's own learner: in a script, redefined, saved, and installed."""

import subprocess
import sys

import numpy as np
import pytest
from support import planted_ratings, write_csv
from test_docs import ROOT, blocks

import hushrec
from hushrec.errors import FormatError, InputError
from hushrec.models.loading import model_from_bytes
from hushrec.models.method import DEFINED
from hushrec.protocol.sums.registry import SUMS

RATINGS = planted_ratings(users=12, items=6, density=0.6)
SOURCE = blocks(ROOT / "docs/research/own-learner.md", "python")[0]


def favourites():
    names = {"__name__": "__main__"}
    exec(SOURCE, names)
    return names["Favourites"]


def constant(bias):
    class Constant(hushrec.Factors):
        def update(self, figures, step, state, total):
            state = super().update(figures, step, state, total)
            return state | {"biases": np.full_like(state["biases"], bias)}

    return Constant(rounds=1)


@pytest.fixture
def installed(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(SOURCE, encoding="utf-8")
    (about := tmp_path / "mine-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[hushrec.learners]\nFavourites = mine:Favourites\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    sys.modules.pop("mine", None)


@pytest.mark.parametrize("sum", SUMS)
def test_the_manuals_learner_equals_its_twin_on_every_sum(sum):
    assert len(SOURCE.splitlines()) < 50
    learner = favourites()(damping=2)
    trial = hushrec.simulate(learner, RATINGS, sum=sum, exact=True, key_bits=2048)
    twin = learner.fit(RATINGS).parameters["liking"]
    assert trial.model.parameters["liking"] == pytest.approx(twin, abs=1e-3)


def test_a_subclass_runs_as_itself_also_once_redefined():
    for learner, bias in [(constant(0.25), 0.25), (constant(0.5), 0.5)]:
        model = hushrec.simulate(learner, RATINGS).model
        assert type(model.learner) is type(learner)
        assert model.factors.biases == pytest.approx(bias)


def test_compare_keeps_learners_apart():
    rows = hushrec.compare([constant(2), hushrec.Factors(rounds=1)], RATINGS, folds=2, exact=True)
    own, stock, _ = rows.as_dict()["rows"]
    assert (own["model"], stock["model"]) == ("Constant:rounds=1", "factors:rounds=1")
    assert own["rmse"] != stock["rmse"]
    with pytest.raises(InputError, match="two learners are called Constant"):
        hushrec.compare([constant(1), constant(2)], RATINGS)


def test_a_saved_model_never_loads_as_another():
    class Impostor(hushrec.Factors):
        name = "factors"

    with pytest.raises(InputError, match="is taken"):
        hushrec.simulate(Impostor(), RATINGS)
    with pytest.raises(FormatError, match="Impostor"):
        model_from_bytes(Impostor().fit(RATINGS).to_bytes())
    saved = constant(1).fit(RATINGS).to_bytes()
    assert model_from_bytes(saved).learner.name == "Constant"
    del DEFINED["Constant"]
    with pytest.raises(FormatError, match="no model 'Constant'"):
        model_from_bytes(saved)


def test_a_learner_must_have_its_four_methods():
    with pytest.raises(TypeError, match=r"model.*steps.*terms.*update"):
        hushrec.Learner()


def test_servers_cannot_run_a_class_from_a_script():
    with pytest.raises(InputError, match="entry point"):
        hushrec.simulate(favourites()(), RATINGS, http=True)


def test_an_entry_point_is_imported_only_where_it_is_allowed(installed):
    served = favourites()().fit(RATINGS).served()
    del DEFINED["Favourites"]
    with pytest.raises(FormatError, match="does not allow"):
        model_from_bytes(served, allowed=["factors"])
    assert "mine" not in sys.modules
    assert model_from_bytes(served, allowed=["Favourites"]).learner.__module__ == "mine"


def test_an_entry_point_reaches_the_command_line_and_real_servers(installed):
    file = write_csv(installed / "ratings.csv", RATINGS)
    command = [sys.executable, "-m", "hushrec", "evaluate", file, "--model", "Favourites"]
    done = subprocess.run([*command, "--http", "--json"], cwd=installed, capture_output=True)
    assert b'"Favourites"' in done.stdout, done.stderr
