"""Cheating devices and a cheating recommender, against the real roles."""

from functools import partial

import numpy as np
import pine_reference
import pytest
from msgspec.structs import replace
from pine_reference import bits
from proving import at_the_bound
from roles import World, cause_of, with_random_vector

from hushrec.crypto import pine
from hushrec.protocol.messages import REPORT
from hushrec.protocol.plan import Turn
from hushrec.protocol.plan_keys import commitment
from hushrec.protocol.recommender.intake import REJECTIONS
from hushrec.protocol.refusals import Cause

BOUND, NORM_BITS, CHECK_BITS = 1024, 21, 15
JUST_OVER, WRAPS = [BOUND, 1], [65529]
HEAD = 16 + pine.PUBLIC_BYTES


@pytest.fixture
def world():
    return World("proved")


@pytest.fixture
def is_caught(world, totals, no_noise):
    """Device 5's report is refused by name and uses up its turn, and the round goes on."""

    def check(report):
        round = world.training.round
        assert world.send(5, report) == Cause.BAD_PROOF
        assert world.send(5, world.report(5)) == Cause.ALTERED_RETRY
        world.fill(range(5))
        world.advance()
        assert (world.training.rejected, world.training.history[-1].discarded) == (1, None)
        assert totals[-1].cohort == 5
        whole = np.append(totals[-1].rows, totals[-1].tail)
        assert np.array_equal(whole, world.added(range(5)) * round.grid)

    return check


def flipped(message, at):
    changed = bytearray(message)
    changed[at] ^= 1
    return bytes(changed)


def with_vector(report, *parts):
    return replace(report, vector=memoryview(b"".join(parts)))


def lying(monkeypatch, world, start, **lies):
    """A report by a prover that is honest in all but these lies."""

    def forge(instance, vector, nonce, rand):
        shares = pine_reference.shard(vector.tolist(), instance.bound, nonce, rand, **lies)
        return pine.Shares(*shares)

    with monkeypatch.context() as patch:
        patch.setattr(pine, "forge", forge)
        return world.report_of(5, start)


def test_vectors_at_the_bound_and_zeros_always_pass(totals, no_noise):
    world = World("proved", devices=40, items=200)
    round = world.training.round
    vectors = [[0], [0], [BOUND], [-BOUND]]
    vectors += [at_the_bound(round.step.length, BOUND, seed) for seed in range(36)]
    assert {int(np.dot(each, each)) for each in vectors} >= {0, BOUND**2}
    assert not any(world.send(n, world.report_of(n, each)) for n, each in enumerate(vectors))
    world.advance()
    whole = np.append(totals[0].rows, totals[0].tail)
    assert np.array_equal(whole, world.added(range(40)) * round.grid)


@pytest.mark.parametrize("start", [JUST_OVER, WRAPS, [100 * BOUND], [pine.MODULUS // 2]], ids=str)
def test_a_vector_over_the_bound(world, is_caught, start):
    is_caught(world.report_of(5, start))


def test_random_bytes(world, is_caught):
    is_caught(with_random_vector(world.report(5)))


def test_the_liars_prover_passes_when_it_tells_no_lie(world, monkeypatch):
    assert world.send(5, lying(monkeypatch, world, [BOUND])) is None


@pytest.mark.parametrize(
    ("start", "lies"),
    [
        (JUST_OVER, {"norm_flags": bits(BOUND**2, NORM_BITS) + bits(0, NORM_BITS)}),
        (JUST_OVER, {"norm_flags": [*bits(BOUND**2 + 1, NORM_BITS), -1] + [0] * (NORM_BITS - 1)}),
        (WRAPS, {"check_flags": lambda shifted: [shifted] + [0] * (CHECK_BITS - 1) + [1]}),
    ],
    ids=["a false norm", "no bits in the norm", "no bits in the checks"],
)
def test_a_lie_in_the_encoding(world, is_caught, monkeypatch, start, lies):
    is_caught(lying(monkeypatch, world, start, **lies))


def places(instance):
    proofs = HEAD + 4 * instance.encoding_length
    return {
        "authenticator": 0,
        **{f"public share {number}": 16 + 32 * number for number in range(4)},
        "vector": HEAD,
        "norm's bits": HEAD + 4 * instance.length,
        "checks' bits": HEAD + 4 * instance.checks_start,
        "norm's proof": proofs,
        "first main proof": proofs + 4 * instance.norm_proof_length,
        "last main proof": -68,
        "first blind": -64,
        "second blind": -1,
    }


@pytest.mark.parametrize("part", [*places(pine.Pine(1, 1)), "nonce"])
def test_a_flipped_bit(world, is_caught, part):
    report = world.report(5)
    if part == "nonce":
        ticket = replace(report.ticket, nonce=flipped(report.ticket.nonce, 0))
        is_caught(replace(report, ticket=ticket))
    else:
        at = places(pine.Pine(world.training.round.step.length, BOUND))[part]
        is_caught(with_vector(report, flipped(report.vector, at)))


@pytest.mark.parametrize("owner", [4, 5])
@pytest.mark.parametrize("part", ["proofs", "public share", "everything"])
def test_a_proof_from_another_report(world, is_caught, owner, part):
    report, other = world.report(5), world.report(owner)
    proofs = HEAD + 4 * pine.Pine(world.training.round.step.length, BOUND).encoding_length
    own, foreign = report.vector, other.vector
    parts = {
        "proofs": (own[:proofs], foreign[proofs:]),
        "public share": (foreign[:HEAD], own[HEAD:]),
        "everything": (foreign,),
    }
    is_caught(with_vector(report, *parts[part]))


@pytest.mark.parametrize("turn", [Turn(1, 0), Turn(0, 0, 99)])
def test_a_proof_from_another_round(world, is_caught, turn):
    is_caught(replace(world.report_of(5, [1], world.plan.round(turn)), turn=Turn(0, 0)))


def test_a_proof_from_another_plan(world, is_caught):
    old = world.report(5)
    world.recommender.cancel(0)
    world.begin(world.order)
    assert world.send(5, old) == Cause.ROUND_CLOSED
    moved = replace(old, plan=world.plan.digest)
    assert world.send(5, moved) == Cause.BAD_SEAL
    is_caught(replace(moved, ticket=replace(old.ticket, seal=world.credentials[5].seal)))


def test_a_device_gets_one_checked_proof_in_a_round(world, monkeypatch):
    checked, check = [], world.helper.check
    monkeypatch.setattr(world.helper, "check", lambda c: checked.extend(c.tickets) or check(c))
    first, second, honest = (world.report_of(5, start) for start in (WRAPS, WRAPS, [1]))
    together = world.recommender.receive([("5", REPORT.encode(r)) for r in (first, second, honest)])
    assert [each.cause for each in together] == [Cause.BAD_PROOF, *[Cause.ALTERED_RETRY] * 2]
    world.recommender = type(world.recommender)(world.store, world.sum, world.helper)
    assert [world.send(5, r) for r in (first, honest)] == [Cause.BAD_PROOF, Cause.ALTERED_RETRY]
    assert (checked, world.training.rejected) == ([first.ticket], 1)

    world.fill(range(5))
    world.advance()
    assert world.send(5, world.report_of(5, WRAPS)) == Cause.BAD_PROOF
    world.fill(range(5))
    world.advance()
    world.fill([5])
    with world.store.snapshot() as records:
        assert REJECTIONS.all(records) == {"5": 2}


def test_a_cheater_spoils_no_report_that_comes_with_it(world):
    reports = [world.report_of(n, WRAPS if n % 2 else [n]) for n in range(6)]
    verdicts = world.recommender.receive(
        [(str(n), REPORT.encode(r)) for n, r in enumerate(reports)]
    )
    assert [each and each.cause for each in verdicts] == [None, Cause.BAD_PROOF] * 3


def test_the_recommender_decides_for_itself(world, is_caught, monkeypatch):
    """The helper vouches for every report."""
    check, cheat = world.helper.check, world.report_of(5, JUST_OVER)

    def lenient(asked):
        with monkeypatch.context() as patch:
            patch.setattr(pine, "decide", lambda *_: True)
            return check(asked)

    monkeypatch.setattr(world.helper, "check", lenient)
    assert lenient(world.check_of([cheat]))[0].voucher
    is_caught(cheat)


def learns_nothing(world, check):
    [verdict] = world.helper.check(check)
    return (verdict.voucher, verdict.finding) == (b"", b"")


def test_a_recommender_that_alters_its_share_or_its_finding_gets_no_voucher(world):
    report = world.report(0)
    check = world.check_of([report])
    assert not learns_nothing(world, check)
    altered = world.check_of([with_vector(report, flipped(report.vector, HEAD))])
    assert learns_nothing(world, altered)
    [finding], [of_altered] = check.findings, altered.findings
    hiding_it = of_altered[:-64] + finding[-64:]
    for other in hiding_it, flipped(finding, HEAD + 4), finding[:HEAD], b"":
        assert learns_nothing(world, replace(check, findings=[other]))


def test_a_recommender_that_asks_twice_has_no_share_queried_at_a_second_point(world, monkeypatch):
    check, queried, query = world.check_of([world.report(0)]), set(), pine.query

    def noted(instance, server, key, nonces, publics, shares):
        queried.update((key, *each) for each in zip(nonces, publics, shares, strict=True))
        return query(instance, server, key, nonces, publics, shares)

    monkeypatch.setattr(pine, "query", noted)
    verdicts, [ticket], [finding] = world.helper.check(check), check.tickets, check.findings
    world.restart()
    assert world.helper.check(check) == verdicts
    changes = [{"findings": [flipped(finding, at)]} for at in range(16, HEAD, 32)]
    changes += [{"tickets": [replace(ticket, nonce=bytes(16))]}, {"turn": Turn(1, 0)}]
    assert all(learns_nothing(world, replace(check, **each)) for each in changes)
    under = partial(replace, world.plan)
    other_key = replace(check, plan=under(verification=commitment(bytes(32))).encoded)
    assert cause_of(world.helper.check, other_key) == Cause.KEY_CHANGED
    assert world.helper.check(replace(check, plan=under(sum="masks").encoded)) == [None]
    assert len(queried) == 1


def test_the_helper_releases_only_reports_that_it_accepted(world):
    honest = [world.report(device) for device in range(3)]
    release = world.release_of([*honest, world.report_of(5, WRAPS)])
    *accepted, refused = release.tickets
    unchecked = world.report(4).ticket
    borrowed = replace(refused, voucher=accepted[0].voucher)
    of_its_honest_twin = world.release_of([world.report(5)]).tickets[0].voucher
    for stray in refused, unchecked, borrowed, replace(refused, voucher=of_its_honest_twin):
        listing = replace(release, tickets=[*accepted, stray])
        assert cause_of(world.helper.release, listing) == Cause.BAD_PROOF
    release = replace(release, tickets=accepted, cohort=3)
    assert cause_of(world.helper.release, replace(release, turn=Turn(1, 0))) == Cause.BAD_PROOF
    assert world.helper.release(release)


@pytest.mark.parametrize("length", [1, 8_500, 128_000])
def test_a_proof_adds_at_most_24_kb(world, length):
    step = replace(world.plan.steps[0], rows=0, tail=length)
    added = world.sum.vector_bytes(replace(world.plan, steps=(step,)).rounds()[0]) - 4 * length
    assert added <= 24_000
