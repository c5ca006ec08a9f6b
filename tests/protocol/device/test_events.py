import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import STARS

from hushrec import Catalogue, Event
from hushrec.errors import InputError
from hushrec.models.history import Person
from hushrec.protocol.device import events
from hushrec.protocol.device.events import EventLog, LogEntry, checked, logged, ratings_of
from hushrec.protocol.store import MemoryStore


def log_of(history, scale=None, store=None):
    log, store = EventLog(scale), store or MemoryStore()
    for event in history:
        log.add(store, checked(event, scale), 100)
    return log, store


@given(
    st.lists(
        st.builds(
            Event,
            st.sampled_from("abc"),
            st.integers(1, 5),
            st.integers(0, 3),
            st.sampled_from([(), ("x",), ("y",)]),
            st.booleans(),
        )
    ),
    st.sampled_from([None, STARS]),
)
def test_merging_changes_nothing_that_a_model_reads(history, scale):
    def read(events):
        person = Person.of(events, Catalogue([]), scale, keyed=True)
        own = person.profile
        rows = zip(own.items, own.values, own.times if len(own.items) else (), strict=True)
        told = {(own.traits.keys[i], v, t, *own.traits.take([i]).tags) for i, v, t in rows}
        return told, set(person.dismissed)

    merged = events.merged(logged(log_of(history, scale)[1]), scale)
    assert read([each.event for each in merged]) == read(history)


def test_a_new_rating_holds_on_any_clock_and_an_old_one_does_not():
    _, store = log_of([Event("a", 1, 500), Event("a", 2), Event("a", 3, 400)], STARS)
    assert ratings_of(logged(store), STARS) == {"a": 2}


def test_one_more_event_writes_one_page_and_no_number_returns(monkeypatch):
    log, store = log_of(Event(f"i{n}") for n in range(1_000))
    written, write = [], store.write
    monkeypatch.setattr(
        store, "write", lambda name, new: written.extend(new.values()) or write(name, new)
    )
    log.add(store, LogEntry(0, "more", 1), 0)
    assert sum(map(len, written)) < 2_000
    log.rewrite(store, [])
    log_of([Event("again")], store=store)
    assert [(each.number, each.item) for each in log.entries(store)] == [(1_002, "again")]


def test_old_plays_are_merged_and_the_latest_stay_single(monkeypatch):
    monkeypatch.setattr(events, "SINGLE_EVENTS", 50)
    entries = logged(log_of(Event(f"i{n % 5}", 2) for n in range(1_000))[1])
    assert len(entries) <= 110
    assert [(e.number, e.value) for e in entries[-50:]] == [(n, 2) for n in range(951, 1_001)]
    assert ratings_of(entries, None) == {f"i{n}": 400 for n in range(5)}


def test_an_import_replaces_values_keeps_tags_and_can_be_repeated():
    log, store = log_of([Event("a", tags=["x"]), Event("a"), Event("b", dismissed=True)])
    for _ in range(2):
        log.set_values(store, [LogEntry(0, "a", 7), LogEntry(0, "b", 1)])
        assert logged(store) == [
            LogEntry(3, "b", 0, 100, (), True),
            LogEntry(4, "a", 7, None, ("x",)),
            LogEntry(5, "b", 1),
        ]


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (Event("a", time=1.8e12), "milliseconds"),
        (Event(" "), "blank"),
        (Event("a", tags=[""]), "blank"),
        (Event("a", -1), "play count"),
        (Event("big", 1.7e308), "play count"),
    ],
)
def test_a_bad_event_is_refused(event, cause):
    with pytest.raises(InputError, match=cause):
        log_of([Event("big", 1.7e308), event])
