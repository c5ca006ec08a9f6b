"""The moment at which a report leaves says nothing about the ratings."""

import time
from contextlib import suppress
from threading import Event, current_thread, main_thread

import numpy as np
import pytest
from deployed import RATINGS
from in_process import Clock, InstantTimer

from hushrec.device.timer import RealTimer
from hushrec.device.traffic import RecordedLink
from hushrec.models.factors.learner import Factors
from hushrec.protocol.device import person
from hushrec.protocol.device.reports import Task
from hushrec.protocol.ledger import DAY


def test_empty_full_failing_and_slow_devices_send_at_one_moment(servers, monkeypatch):
    devices = empty, full, failing, slow = servers.devices()
    empty.forget()
    full.import_ratings(dict.fromkeys(RATINGS.catalogue, 4))
    # Two items, since one may be held out.
    failing.import_ratings({"i0": 1.25, "i1": 1.25})
    slow.import_ratings({"i0": 1.75, "i1": 1.75})
    timer, moments, vectors = InstantTimer(), [], []
    terms, hidden, post = Factors.terms, person._hidden, RecordedLink.post

    def costly(learner, figures, step, state, profiles):
        timer.now += 0.01 * len(profiles.values) + 3600 * (1.75 in profiles.values)
        if 1.25 in profiles.values:
            raise FloatingPointError
        return terms(learner, figures, step, state, profiles)

    def noted(task, made, credential):
        vectors.append((report := hidden(task, made, credential), made.added(task.round)))
        return report

    def timed(link, path, body):
        moments.append((timer.now, len(body), bool(dict(vectors)[body].any())))
        return post(link, path, body)

    monkeypatch.setattr(Factors, "terms", costly)
    monkeypatch.setattr(person, "_hidden", noted)
    monkeypatch.setattr(RecordedLink, "post", timed)
    servers.begin()
    for device in devices:
        device._timer, timer.now = timer, 0
        assert device.sync().reported
    assert len({each[:2] for each in moments}) == 1
    assert [each[2] for each in moments] == [False, True, False, False]
    assert [device.budget().period_epsilon > 0 for device in devices] == [False, True, False, False]
    assert servers.training().cohorts == [4]


def test_what_one_report_leaves_in_a_cache_does_not_hasten_the_next(servers, monkeypatch):
    devices = servers.devices()
    devices[0].import_ratings({"i0": 1.75, "i1": 1.75})
    vectors = Task.vectors

    def cached_for_some(task, profiles, *others, **named):
        timer.now += 0.01 * ("warm" not in vars(task.catalogue))
        if 1.75 in profiles.values:
            vars(task.catalogue)["warm"] = True
        return vectors(task, profiles, *others, **named)

    monkeypatch.setattr(Task, "vectors", cached_for_some)
    servers.begin()
    for _ in range(2):
        moments = set()
        for device in devices:
            device._timer = timer = InstantTimer()
            assert device.sync().reported
            moments.add(timer.now)
        assert len(moments) == 1
        servers.tick()


def test_work_that_is_late_holds_no_lock_of_the_store(servers, monkeypatch):
    device, readers = servers.devices()[0], set()
    read = device._store.read

    def noted(*wanted):
        readers.add(current_thread())
        return read(*wanted)

    monkeypatch.setattr(device._store, "read", noted)
    device._timer = RealTimer()
    servers.begin()
    assert device.sync().reported
    assert readers == {main_thread()}


def test_a_stalled_download_does_not_date_a_debit_back(servers, monkeypatch):
    device, get = servers.devices(clock := Clock())[0], RecordedLink.get

    def stalled(link, path):
        clock.now += 30 * DAY * ("states" in path)
        return get(link, path)

    monkeypatch.setattr(RecordedLink, "get", stalled)
    servers.begin()
    assert device.sync().reported
    servers.clock.now += 30 * DAY
    device.sync(report=False)
    assert device.budget().period_epsilon > 0


@pytest.mark.parametrize("kind", ["f4", "f8"])
def test_no_subnormal_number_of_a_state_reaches_the_learner(servers, kind):
    servers.begin()
    servers.play(servers.devices())
    recommender = servers.scheduler.recommender
    round, state = recommender.open_round()
    tiny, name = np.finfo(kind).tiny, max(state, key=lambda each: np.size(state[each]))
    # The last is normal, and its square is not.
    crafted = np.resize(
        np.array([0.5, tiny / 4, -tiny / 4, tiny**0.5 / 4], kind), state[name].shape
    )
    seen = Task(round, state | {name: crafted}, recommender.sum).state[name]
    assert np.array_equal(seen, np.where(crafted == 0.5, 0.5, 0))


def test_the_real_timer_returns_at_its_moment_whatever_the_work_does():
    timer, release, ended = RealTimer(), Event(), Event()

    def stuck():
        release.wait()
        ended.set()
        return "late"

    for work in stuck, lambda: 1 / 0:
        moment = timer.seconds() + 0.02
        assert timer.by(moment, work) is None
        assert timer.seconds() >= moment
    assert not ended.is_set()
    release.set()

    # However slow this machine is, some moment is late enough.
    for wait in 0.02, 1, 30:
        moment = timer.seconds() + wait
        if finished := timer.by(moment, time.monotonic):
            break
    assert finished <= timer.seconds() >= moment


def test_late_work_is_stopped_and_so_slows_nothing_that_follows():
    timer, ended, enough = RealTimer(), Event(), Event()

    def endless():
        try:
            while not enough.is_set():
                with suppress(Exception):
                    sum(range(100))
        finally:
            ended.set()

    assert timer.by(timer.seconds() + 0.2, endless) is None
    stopped = ended.wait(10)
    enough.set()
    assert stopped
