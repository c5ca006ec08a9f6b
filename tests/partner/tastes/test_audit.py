"""`tastes` is as private as it says, over all that B receives after matching.

Each noisy sum is a Gaussian mechanism. The audit runs A on some data, and then on a neighbour of it
while forcing the same noisy outcomes. B must receive the same bytes, so nothing went round the
noise; and the exact sums may differ by at most μ deviations in all.
"""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from msgspec.structs import astuple
from partners import Partners, halves
from support import ratings_from

from hushrec.data.profiles import Profiles
from hushrec.data.scale import Scale
from hushrec.partner import messages as m
from hushrec.partner.company import Company
from hushrec.partner.tastes import summaries
from hushrec.partner.tastes.basis import Basis, echo_reach, echoes
from hushrec.partner.tastes.meter import OPINION, STEPS, Meter, clipped, summed
from hushrec.partner.tastes.summaries import Summariser
from hushrec.protocol.accounting import mu_of

A, B = halves(80, 40, unshared=10, density=0.6)
ITEMS = A.catalogue.ids
TABLE = {user: A.of(user) for user in A.users}
# The last customer of each table has one value, so that removing it removes the customer.
SHARED_LAST = TABLE | {"u79": {ITEMS[0]: 5}}
UNSHARED_LAST = TABLE | {"stranger": {ITEMS[0]: 5}}


def company(table, kind):
    """As a file would be read: the scale follows the values."""
    ratings = ratings_from({user: own for user, own in table.items() if own}, items=ITEMS)
    values = ratings.profiles.values
    if kind == "purchases":
        return Company(
            replace(ratings, scale=None, profiles=replace(ratings.profiles, values=0 * values + 1))
        )
    return Company(replace(ratings, scale=Scale(values.min(), values.max())))


def view_of_b(monkeypatch, matched, served, forced=None, editions=1, **policy):
    """B's replies after matching, and each exact sum with its deviation and its noisy outcome."""
    sums, noisy = [], Meter.noisy

    def watched(meter, exact, reach, share):
        outcome = noisy(meter, exact, reach, share)
        if forced:
            known = forced[len(sums)][2][: len(outcome)]
            outcome[: len(known)] = known
        sums.append((exact, STEPS * meter.deviation(reach, share), outcome))
        return outcome

    with monkeypatch.context() as patched:
        patched.setattr(Meter, "noisy", watched)
        partners = Partners(matched, Company(B), tastes=True, **policy).matched()
        partners.a, partners.wire = served, []
        for edition in range(editions):
            partners.restart(edition=edition)
            m.HELLO(partners.send, m.Hello(partners.b.terms(), "tastes"))
            m.SUMMARIES(partners.send, m.Wanted(partners.guest.roster().name, 0))
    return [reply for *_, reply in partners.wire], sums


def distance(first, second):
    total = 0.0
    for (ours, deviation, _), (theirs, same, _) in zip(first, second, strict=True):
        assert deviation == same
        moved = ours.astype(float)
        moved[: len(theirs)] -= theirs
        total += (moved**2).sum() / deviation**2
    return total**0.5


def neighbours():
    for user in ("u0", "u30"):
        own = TABLE[user]
        item, unrated = next(iter(own)), next(each for each in ITEMS if each not in own)
        table = TABLE | {user: own | {item: 5}}
        yield table, TABLE | {user: own | {item: 1}}
        yield table, TABLE | {user: own | {item: -1e9}}
        yield TABLE | {user: own | {unrated: 1}}, TABLE
    yield SHARED_LAST, SHARED_LAST | {"u79": {}}
    yield UNSHARED_LAST, UNSHARED_LAST | {"stranger": {}}


@pytest.mark.parametrize(
    ("kind", "options"),
    [("ratings", {}), ("purchases", {}), ("ratings", {"epsilon": 6.0, "editions": 4})],
)
def test_one_value_moves_all_that_b_receives_by_at_most_mu(monkeypatch, kind, options):
    distances = []
    for tables in neighbours():
        ours, theirs = (company(table, kind) for table in tables)
        replies, sums = view_of_b(monkeypatch, ours, ours, **options)
        again, moved = view_of_b(monkeypatch, ours, theirs, sums, **options)
        assert again == replies
        assert bool(m.SUMMARIES.reply.decode(replies[1])[0].opinions) == (kind == "ratings")
        distances.append(distance(sums, moved))
    assert 0.5 * mu_of(10.0) < max(distances) <= mu_of(10.0)


def test_the_noise_has_the_deviation_that_is_paid_for():
    meter = Meter(2)
    noise = meter.noisy(np.zeros(20_000, np.int64), OPINION, 0.25)
    assert noise.std() / STEPS == pytest.approx(meter.deviation(OPINION, 0.25), rel=0.04)
    assert (meter.deviation(OPINION, 0.25), meter.spent.added, meter.spent.changed) == (
        2,
        1 / 16,
        1 / 4,
    )


@given(arrays(np.float64, (3, 6), elements=st.floats(-1e100, 1e100) | st.just(np.nan)))
def test_no_term_is_longer_than_one(vectors):
    assert ((summed(vectors, np.arange(3), 3) ** 2).sum(1) <= STEPS**2).all()


def echo(weights, directions):
    count = len(weights)
    profile = Profiles(np.array([0, count]), np.arange(count), np.ones(count), len(directions))
    return echoes(profile, weights, directions) / STEPS


@pytest.mark.parametrize("count", [1, 2, 3, 6, 12, 60])
@pytest.mark.parametrize("length", [0.55, 1])
def test_no_value_moves_an_echo_past_its_reach(count, length):
    """Climbs toward the worst directions and weights."""
    rng, worst = np.random.default_rng(count), np.zeros(2)
    reach = echo_reach(np.zeros((count, 2)), length, weighted=True)
    for kind in (0, 1):
        best = rng.normal(size=(count, 3))
        for _ in range(150):
            tried = best + rng.normal(size=best.shape) * (rng.random((count, 1)) < 0.3)
            weights, directions = 3 * tried[:, 0], length * clipped(3 * tried[:, 1:])
            other = np.append(weights[:-1], -weights[-1]) if kind else weights[:-1]
            moved = np.linalg.norm(echo(weights, directions) - echo(other, directions))
            if moved >= worst[kind]:
                best, worst[kind] = tried, moved
    assert (worst <= reach).all()
    assert count < 6 or (worst > 0.85 * np.array(reach)).all()


@pytest.mark.parametrize("kind", ["ratings", "purchases"])
def test_the_basis_and_one_summary_spend_the_whole_budget_and_no_more(monkeypatch, kind):
    meters, a = [], company(TABLE, kind)
    summariser = Summariser(Basis.fit(a.profiles, a.catalogue, 2.0, 0))
    monkeypatch.setattr(summaries, "Meter", lambda mu: meters.append(Meter(mu)) or meters[-1])
    summariser.summarise(a.profiles, a.catalogue, 2.0)
    [meter] = meters
    assert astuple(meter.spent) == pytest.approx(astuple(summariser.shares))
    assert 0.999 < (summariser.basis.shares + meter.spent).largest < 1
