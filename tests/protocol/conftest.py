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
