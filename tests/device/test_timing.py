"""The moment at which a report leaves says nothing about the ratings."""

import time
from threading import Event

import numpy as np
import pytest
from deployed import RATINGS
from in_process import InstantTimer

from hushrec.device.timer import RealTimer
from hushrec.device.traffic import RecordedLink
from hushrec.models.factors.learner import Factors
from hushrec.protocol.device import person
from hushrec.protocol.device.reports import Task


def test_empty_full_failing_and_slow_devices_send_at_one_moment(servers, monkeypatch):
    devices = empty, full, failing, slow = servers.devices()
    empty.forget()
    full.import_ratings(dict.fromkeys(RATINGS.catalogue, 4))
    failing.import_ratings({"i0": 1.25})
    slow.import_ratings({"i0": 1.75})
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
