import numpy as np
import pytest

from hushrec.protocol.recommender import opening


@pytest.fixture
def totals(monkeypatch):
    """Every total that a recommender hands to its learner."""
    seen, update = [], opening.updated

    def watched(round, state, total):
        seen.append(total)
        return update(round, state, total)

    monkeypatch.setattr(opening, "updated", watched)
    return seen


@pytest.fixture
def no_noise(monkeypatch):
    """Every draw of noise is zero, so that a noisy round's sum can be checked to the last step."""
    for role in "helper", "recommender.rounds", "sums.base":
        monkeypatch.setattr(
            f"hushrec.protocol.{role}.rounded_gaussian", lambda _, count: np.zeros(count, int)
        )
