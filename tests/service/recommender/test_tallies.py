"""One-off trainings: their tally, the operator's last word, and devices that have run out."""

import pytest
from living import BUDGET, Living

from hushrec.protocol.ledger import DAY, Budget

SHORT = {"rank": 1, "rounds": 2}


@pytest.fixture
def app(tmp_path, monkeypatch):
    return Living(tmp_path, monkeypatch, long=True)


def train(app, **options):
    """Until the training has ended, and its tally is open."""
    app.operator.train(app.operator.request("ranking", SHORT, **options))
    for _ in range(2):
        app.servers.play(app.devices)


def test_a_training_gets_its_figure_within_its_epsilon(app, cli):
    train(app)
    assert "the tally of the last training is open" in app.status.waiting
    app.servers.finish(app.devices)
    [version] = app.status.versions.all
    assert BUDGET.epsilon_of(version.cost) == pytest.approx(BUDGET.epsilon)
    assert all(sum(s.cost for s in d.sent()) == pytest.approx(version.cost) for d in app.devices)
    assert (version.weight.value, version.weakness) == (pytest.approx(1, abs=0.2), "")
    listed = cli("models", "list", app.folder).out
    assert f"{version.quality}  {version.popular}" in listed


def test_a_pin_holds_against_a_running_training_until_it_is_released(app, cli):
    train(app, exact=True)
    train(app, exact=True)
    app.operator.train(app.operator.request("ranking", SHORT, epsilon=1000))
    cli("models", "rollback", app.folder)
    app.servers.finish(app.devices)
    assert app.devices[0].model_version == 1
    assert "pinned; `hushrec models release`" in cli("status", app.folder).out
    cli("models", "release", app.folder)
    assert app.devices[0].sync().model_version == 3


def test_a_cancelled_tally_leaves_the_choice_to_the_operator(app, cli):
    train(app, exact=True)
    train(app)
    cli("train", app.folder, "--cancel")
    app.servers.tick()
    assert (app.status.versions.current, app.status.pulse.running) == (1, False)
    assert "its tallies were cancelled" in cli("status", app.folder).out
    assert "version 2" in cli("models", "promote", app.folder).out
    assert app.devices[0].sync().model_version == 2


def test_a_training_that_overtakes_a_tally_gets_its_own(app):
    train(app, epsilon=1000)
    app.operator.train(app.operator.request("ranking", SHORT, epsilon=1000))
    for _ in range(2):
        for device in app.devices:
            device.sync()
        # Only the training's rounds close.
        app.servers.scheduler.recommender.advance(app.servers.clock)
    app.servers.scheduler.recommender.cancel(app.servers.clock(), "pulse")
    app.servers.tick()
    assert app.status.versions.candidate == 2
    app.servers.finish(app.devices)
    assert app.devices[0].model_version == 2


def test_near_the_limit_for_life_a_model_is_called_weak_and_then_there_is_none(
    tmp_path, monkeypatch, cli
):
    budget = Budget(5000, days=8, lifetime_epsilon=5100)
    app = Living(tmp_path, monkeypatch, budget=budget, long=True)
    train(app)
    app.servers.finish(app.devices)
    app.servers.tick(9 * DAY)
    assert "for life" in cli("train", app.folder, "--dry-run").err
    train(app)
    app.servers.finish(app.devices)
    said = cli("status", app.folder).out
    assert "not served: it had less weight" in said
    assert "weak: its reports had about" in said

    app.servers.tick(9 * DAY)
    train(app)
    assert "used up their budget" in cli("status", app.folder).out
    assert {device.sync().model_version for device in app.devices} == {1}
    assert max(device.budget().lifetime_epsilon for device in app.devices) <= 5100
