"""Live training as an operator meets it."""

import threading
from contextlib import closing, suppress

import httpx
import pytest
from living import BUDGET, Living

from hushrec import Catalogue
from hushrec.errors import InputError
from hushrec.protocol.ledger import DAY
from hushrec.protocol.recommender import live, starting
from hushrec.protocol.refusals import Refusal
from hushrec.service.database import SqlStore
from hushrec.service.recommender.scheduler import Scheduler


@pytest.fixture
def app(tmp_path, monkeypatch):
    return Living(tmp_path, monkeypatch)


@pytest.fixture
def dense(tmp_path, monkeypatch):
    return Living(tmp_path, monkeypatch, long=True)


@pytest.mark.parametrize(("model", "sum"), [("ranking", "proved"), ("factors", "masks")])
def test_one_pulse_gives_a_list_and_a_period_gives_a_model(tmp_path, monkeypatch, cli, model, sum):
    app = Living(tmp_path, monkeypatch, sum, long=True)
    options = "--live", "--model", model, "--rank", 1, "--rounds", 2
    assert "Live." in cli("train", app.folder, *options).out
    assert "no trends yet" in cli("status", app.folder).out
    assert app.day() == app.best()
    for _ in range(3):
        app.day()
    now, said = app.status, cli("status", app.folder).out
    assert [device.model_version for device in app.devices] == [1] * 4
    assert 0.25 < now.live.training_share < 0.9
    assert f"nDCG@10 {now.live.days[-1].served}, plain popularity" in said
    token = {"Authorization": f"Bearer {(app.folder / 'operator.token').read_text()}"}
    metrics = httpx.get(f"{app.operator.deployment.recommender.url}/metrics", headers=token).text
    margin = now.live.days[-1].popular.margin
    assert f'hushrec_ndcg10_margin{{list="popular",version="live"}} {margin}' in metrics
    assert all(0 < each.budget().period_epsilon <= BUDGET.epsilon for each in app.devices)


def test_restarts_quiet_days_and_a_changing_catalogue_lose_nothing(app):
    app.start()
    first = app.day()
    app.devices[1].rate("brand new", 5)
    app.devices[1].sync()
    app.servers.restart("recommender", "helper")
    for _ in range(3):
        app.servers.tick(DAY)
    assert "has 1 devices, needs 3" in app.status.waiting
    assert app.best() == first

    app.operator.add_items(Catalogue(["brand new"]))
    app.operator.withdraw_items([first])
    app.day("brand new")
    assert (app.best(), app.cohorts) == ("brand new", [4, 4])
    assert first not in app.devices[0].recommend(99).items


def test_a_pulse_waits_for_a_helper_that_is_down(app):
    app.start()
    for device in app.devices:
        device.sync()
    app.servers.stop("helper")
    with suppress(Refusal):
        app.servers.tick(DAY)
    assert app.status.pulse.closing
    assert "no round can finish until the helper works" in app.status.waiting
    app.servers.start("helper")
    app.servers.tick()
    assert (app.cohorts, app.status.pulse.phase) == ([4], "open")


def test_two_recommenders_read_a_pulse_once_and_open_one_of_each(dense, monkeypatch):
    dense.start()
    servers, planned, together = dense.servers, starting.planned, threading.Barrier(2)
    for device in dense.devices:
        device.rate("i50", 5)
        device.sync()
    servers.clock.now += DAY
    servers.scheduler.recommender.advance(servers.clock, "pulse")

    def meeting(*arguments):
        """Both have decided to begin before either has."""
        with suppress(threading.BrokenBarrierError):
            together.wait(2)
        return planned(*arguments)

    with closing(SqlStore(dense.folder / "state.db")) as store, monkeypatch.context() as patch:
        patch.setattr(starting, "planned", meeting)
        other = Scheduler(servers.scheduler.folder, store, servers.clock)
        (second := threading.Thread(target=other.tick)).start()
        servers.tick()
        second.join()
    assert (dense.cohorts, dense.status.training.running) == ([4], True)
    dense.day()
    assert (dense.cohorts, dense.status.training.history[0].cohort) == ([4, 4], 4)


def test_cancelling_ends_both_tracks_even_while_one_is_being_opened(dense, cli, monkeypatch):
    dense.start()
    dense.day()
    assert "end that with --cancel" in cli("train", dense.folder, status=2).err
    planned = starting.planned

    def interrupted(*arguments):
        if dense.status.live:
            cli("train", dense.folder, "--cancel")
        return planned(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(starting, "planned", interrupted)
        dense.day()
    now = dense.status
    assert (now.live, now.training.running, now.pulse.running) == (None, False, False)
    assert not dense.devices[1].sync().reported
    dense.start()
    assert dense.devices[1].sync().reported


def test_a_restored_recommender_gives_up_the_lost_pulse_and_goes_on(app):
    app.start()
    app.day()
    backup = app.servers.copy("recommender", "backup")
    app.servers.start("recommender")
    app.day()
    app.servers.put_back("recommender", backup)
    app.servers.start("recommender")
    app.servers.tick()
    app.day()
    assert app.cohorts == [4, 4]
    assert len({each.nonce for each in app.devices[1].sent()}) == 3


def test_a_clock_that_was_a_year_ahead_neither_stalls_nor_trains_twice(dense):
    dense.servers.clock.now += 365 * DAY
    dense.start()
    dense.day()
    plan = dense.status.training.plan
    dense.servers.tick(-365 * DAY)
    dense.day()
    dense.day()
    now = dense.status
    assert (dense.cohorts, now.versions.current, now.training.plan) == ([4] * 3, 1, plan)
    dense.servers.tick(BUDGET.days * DAY)
    assert dense.status.training.plan.figures.warm


def test_a_training_that_cannot_start_does_not_hold_up_the_pulse(app, monkeypatch):
    def refuse(*_):
        raise InputError("it does not fit")

    app.start()
    monkeypatch.setattr(live, "_train_if_due", refuse)
    with pytest.raises(InputError, match="does not fit"):
        app.day()
    assert app.status.pulse.phase == "open"


def test_the_quote_bounds_what_a_daily_device_moves_in_a_period(dense, cli):
    said = cli("train", dense.folder, "--live", "--dry-run", "--deadline", "10m")
    assert "In 5 days" in said.out
    assert "only 240 live rounds" in said.err
    assert dense.status.live is None
    for wrong in ["--exact"], ["--model", "item-knn"], ["--deadline", 0]:
        assert "live" in cli("train", dense.folder, "--live", "--dry-run", *wrong, status=2).err

    quote = dense.operator.quote(
        dense.operator.request("ranking", {"rank": 1, "rounds": 2}, live=True)
    )
    dense.start()
    for _ in range(quote.pulses):
        dense.day()
    own = [each for each in dense.servers.exchanges if each[0].startswith("/v2/")]
    sent = sum(len(body) for path, body, _ in own if path == "/v2/reports")
    fetched = sum(len(reply) for _, body, reply in own if not body)
    assert quote.upload_bytes == pytest.approx(sent / 4, rel=0.1)
    assert quote.download_bytes == pytest.approx(fetched / 4, rel=0.25)
