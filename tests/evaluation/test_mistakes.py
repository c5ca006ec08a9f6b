"""What people pass by mistake gets the right answer, or an error that names the cause."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import FIXTURES, planted_ratings, write_csv

import hushrec
from hushrec.errors import InputError

TRAIN, TEST = planted_ratings(users=150, items=30).split(random_state=0)
TRIAL = hushrec.Trial(hushrec.Factors(rank=2, rounds=3).fit(TRAIN, seed=0), TRAIN)
FRAME = pd.DataFrame({"user": [1, 1, 2, 2], "item": [7, 8, 7, 9], "rating": [1, 2.5, 5, 4]})
OUT_OF_100 = replace(
    TEST,
    profiles=replace(TEST.profiles, values=TEST.profiles.values * 20),
    scale=hushrec.Scale(0, 100),
)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: hushrec.simulate(hushrec.Factors, TRAIN), "expected a learner"),
        (lambda: hushrec.simulate(TRAIN, hushrec.Factors()), "expected a learner"),
        (lambda: hushrec.simulate(hushrec.Factors(), FRAME), "read_ratings"),
        (lambda: hushrec.simulate(hushrec.Factors(), TRAIN, earlier=TRIAL), "trial.model"),
        (lambda: hushrec.Factors().fit("ratings.csv"), "read_ratings"),
        (lambda: hushrec.Factors().fit(TRAIN, seed=-1), "seed must be"),
        (lambda: hushrec.evaluate(TRIAL.model, TEST), "hushrec.Trial"),
        (lambda: hushrec.evaluate(TRIAL, FRAME), "read_ratings"),
        (lambda: hushrec.evaluate(TRIAL, replace(TEST, scale=None)), "these are plays"),
        (lambda: hushrec.evaluate(TRIAL, OUT_OF_100), "ratings from 0 to 100"),
        (lambda: hushrec.Trial(TRIAL.model, OUT_OF_100), "ratings from 0 to 100"),
        (lambda: TRIAL.recommend("u0", None), "n must be"),
        (lambda: TRIAL.recommend(1.5), "whole number"),
        (lambda: TRIAL.recommend(2.0**60), "whole number"),
        (lambda: TRIAL.save("."), "cannot write"),
        (lambda: hushrec.load("."), "cannot read"),
    ],
)
def test_a_wrong_argument_is_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_test_rows_that_show_only_part_of_the_scale_are_measured():
    liked = TEST.profiles.keep(TEST.profiles.values >= 4)
    narrow = replace(TEST, profiles=liked, scale=hushrec.Scale(4, 5))
    assert hushrec.evaluate(TRIAL, narrow) == hushrec.evaluate(TRIAL, replace(TEST, profiles=liked))


def test_a_lone_number_and_a_float_from_a_frame_are_ids():
    ratings = hushrec.read_ratings(FRAME)
    trial = hushrec.Trial(hushrec.Factors(rounds=2).fit(ratings, seed=0), ratings)
    assert trial.recommend(FRAME.iloc[0].user).items == ["9"]
    assert trial.recommend(1, exclude=9).items == []
    assert trial.predict(1, np.int64(9)).values == trial.predict("1", ["9"]).values
    assert trial.model.withdraw(9).catalogue.withdrawn == {"9"}
    assert hushrec.Catalogue(["a", "ab"], withdrawn="ab").withdrawn == {"ab"}


def test_narrow_numpy_settings_do_not_overflow():
    narrow, plain = (hushrec.Ranking(rank=n).fit(TRAIN, seed=0) for n in (np.int8(20), 20))
    assert narrow.to_bytes() == plain.to_bytes()


@pytest.mark.parametrize("conditions", [{"joins": 1}, {"joins": 2, "dropout": 0.5, "exact": True}])
def test_few_joins_lower_the_cohort_until_every_round_is_filled(conditions):
    trial = hushrec.simulate(hushrec.Factors(), TRAIN, sum="plain", seed=0, **conditions)
    assert trial.cost.rounds == trial.model.learner.rounds
    assert "minimum cohort is lowered" in trial.notes[0]


def test_fewer_joins_than_rounds_are_refused():
    with pytest.raises(InputError, match="too few to fill 7 rounds"):
        hushrec.simulate(hushrec.Ranking(), hushrec.read_ratings(FRAME), joins=1)


def test_a_test_file_on_another_scale_is_refused_until_confirmed(tmp_path):
    files = write_csv(tmp_path / "train", TRAIN), write_csv(tmp_path / "test", OUT_OF_100)
    with pytest.raises(InputError, match=r"test, line \d+: .* outside the training ratings"):
        hushrec.read_split(*files)
    assert hushrec.read_split(*files, scale=(0, 100))[0].scale.high == 100


@pytest.mark.parametrize("target", [".", "absent/model", "stars.csv"])
def test_a_place_that_cannot_take_the_model_is_refused_before_training(cli, tmp_path, target):
    stars = write_csv(tmp_path / "stars.csv", TRAIN)
    printed = cli("evaluate", stars, "--save", tmp_path / target, status=2)
    assert printed.err.startswith("error:")
    assert len(hushrec.read_ratings(stars)) == len(TRAIN)


def inspected(stdout, **variables):
    program = [sys.executable, "-c", "from hushrec.cli.main import main; main()"]
    arguments = [*program, "inspect", FIXTURES / "inputs" / "clean.csv"]
    return subprocess.run(
        arguments, env=os.environ | variables, stdout=stdout, stderr=subprocess.PIPE
    )


def test_a_terminal_without_unicode_gets_escapes():
    assert rb"Zo\xeb" in inspected(subprocess.PIPE, PYTHONIOENCODING="ascii").stdout


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        done = inspected(pipe, PYTHONUNBUFFERED="")
    assert (done.returncode, done.stderr) == (1, b"")
