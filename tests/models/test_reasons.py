"""What "because you liked" claims is true of every model."""

import pytest
from support import planted_ratings

from hushrec.models.neighbours.public_part import PublicPart
from hushrec.models.reasons import reasons
from hushrec.models.registry import LEARNERS, learner_named

RATINGS = planted_ratings()


@pytest.mark.parametrize("name", LEARNERS)
def test_without_its_reason_an_item_scores_lower(name):
    model, own = learner_named(name, {}).fit(RATINGS, seed=0), RATINGS.of("u0")
    listed = dict(zip(*model.recommend(own), strict=True))
    found = reasons(model, own, [*listed, *own, "unknown"])
    assert found
    assert found.keys() <= listed.keys()
    for item, reason in found.items():
        assert own[reason] > 3
        rest = {other: value for other, value in own.items() if other != reason}
        assert dict(zip(*model.recommend(rest, 1000), strict=True))[item] < listed[item]
    assert reasons(model, dict.fromkeys(own, 3), listed) == {}


def test_a_model_that_the_device_cannot_score_again_gives_no_reasons():
    model, own = learner_named("item-knn", {}).fit(RATINGS, seed=0), RATINGS.of("u0")
    assert reasons(PublicPart.of(model), own, RATINGS.catalogue) == {}
