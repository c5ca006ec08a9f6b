import pytest

from hushrec.protocol.recommender import rounds as recommender


@pytest.fixture
def totals(monkeypatch):
    """Every total that a recommender hands to its learner."""
    seen, update = [], recommender._updated

    def watched(round, state, total):
        seen.append(total)
        return update(round, state, total)

    monkeypatch.setattr(recommender, "_updated", watched)
    return seen
