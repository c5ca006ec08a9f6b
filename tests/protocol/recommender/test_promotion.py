"""What evidence serves a version, and what only the operator does."""

import numpy as np
import pytest
from roles import MU, cause_of

from hushrec.models.pulse.tally import TALLY_LENGTH, Slot
from hushrec.protocol.recommender import promotion
from hushrec.protocol.recommender.evidence import Evidence, Figure
from hushrec.protocol.recommender.versions import Version, Versions
from hushrec.protocol.refusals import Cause

FULL = MU**2


def contest(served=None, **candidate):
    older = Version(
        **{"number": 1, "model": "ranking", "cost": FULL} | (served or {}), items=9, time=0
    )
    newer = Version(2, "ranking", 9, 1, **{"cost": FULL, "was_served": False} | candidate)
    return Versions([older, newer], current=1, candidate=2)


def tally(model, candidate, weight=1000, noise=5.0, rng=None):
    sums = np.zeros(TALLY_LENGTH)
    sums[[Slot.WEIGHT, Slot.POPULAR, Slot.MODEL, Slot.LEAD]] = 1, 0.1, model, candidate - model
    sums = sums * weight + (rng.normal(0, noise, TALLY_LENGTH) if rng else 0)
    return Evidence(tuple(sums), (noise**2,) * TALLY_LENGTH, 1)


@pytest.mark.parametrize(
    ("served", "candidate", "evidence", "verdict"),
    [
        ({}, {"cost": FULL / 99}, tally(0.2, 0.3), "served: it beat"),
        ({}, {}, tally(0.3, 0.2), "not served: it is worse"),
        ({}, {}, tally(0.2, 0.2), "served: it is newer"),
        ({}, {"cost": FULL / 4}, tally(0.2, 0.21), "not served: it had less budget"),
        ({}, {"cost": FULL / 4, "warm": True}, tally(0.2, 0.2), "served: it is newer"),
        ({}, {"cost": FULL / 1e4, "warm": True}, tally(0.2, 0.2), "not served: it had less budget"),
        ({"cost": None}, {"cost": FULL / 99}, Evidence(), "not served: it had less budget"),
        # A lead in a tally that is itself noise shows nothing.
        ({}, {"cost": FULL / 99}, tally(0, 9, 100, 50), "not served: it had less budget"),
        # Devices cannot tally this kind of model, so its 0 is no figure.
        ({"model": "item-knn"}, {"cost": 1e-3}, tally(0, 0.1), "not served: it had less budget"),
        (
            {"weight": Figure(0.9, 0.1)},
            {"weight": Figure(0.2, 0.1)},
            Evidence(),
            "not served: it had less weight",
        ),
    ],
)
def test_a_one_off_is_judged_by_its_tally_and_then_by_what_went_into_it(
    served, candidate, evidence, verdict
):
    promotion.decide(known := contest(served, **candidate), evidence)
    assert known.all[1].verdict.startswith(verdict)
    assert (known.current, known.candidate) == (1 + verdict.startswith("served"), None)
    assert "model" not in served or known.all[0].quality is None


@pytest.mark.parametrize(("lead", "least", "most"), [(0, 0, 3), (0.01, 100, 100)])
def test_being_tested_every_day_does_not_promote_an_equal_model(lead, least, most):
    rng, promoted = np.random.default_rng(0), 0
    for _ in range(100):
        known = contest()
        for _ in range(60):
            if known.candidate:
                promotion.weigh(known, tally(0.2, 0.2 + lead, rng=rng))
        promoted += known.current == 2
    assert least <= promoted <= most


def test_a_pin_holds_a_better_model_back_until_it_is_released():
    known = contest()
    assert cause_of(promotion.roll_back, known, None) == Cause.NOT_FOUND
    assert not known.pinned
    promotion.roll_back(known, 1)
    promotion.weigh(known, tally(0.2, 0.4))
    assert known.current == 1
    promotion.release(known)
    assert (known.current, known.pinned, known.candidate) == (2, False, None)
    assert promotion.roll_back(known, None) == 1
    promotion.release(known)
    assert known.current == 1


def test_a_rollback_skips_a_version_that_was_never_served():
    promotion.decide(known := contest(), tally(0.3, 0.1))
    known.all.append(Version(3, "ranking", 9, 2, FULL))
    assert promotion.promote(known, None) == 3
    assert promotion.roll_back(known, None) == 1
