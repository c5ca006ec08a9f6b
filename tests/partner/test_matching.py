import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from partners import Partners
from support import ratings_from

from hushrec import HushrecError, Refusal, Scale
from hushrec.crypto import intersection as psi
from hushrec.partner import messages as m
from hushrec.partner.company import Company


def company(ids, scale=None, **rules):
    by_user = {each: {"x": 3} for each in ids}
    return Company(ratings_from(by_user, scale or Scale(1, 5)), **rules)


def numbered(*limits):
    return company(f"customer-{n}" for n in range(*limits))


@pytest.fixture(autouse=True)
def short_messages(monkeypatch):
    monkeypatch.setattr(m, "IDS_PER_MESSAGE", 16)


ID_SETS = st.sets(st.sampled_from(["7", "007", "Zoë", "zoë", "a\0", "a", *"bcdefg"]), min_size=1)


@given(ID_SETS, ID_SETS)
def test_the_intersection_is_exact(at_a, at_b):
    count, roster = Partners(company(sorted(at_a)), company(sorted(at_b))).guest.match()
    assert (count, roster.customers) == (len(at_a & at_b), sorted(at_a & at_b))


@pytest.mark.parametrize("order", [1, -1])
def test_sets_of_very_different_sizes_match_and_no_id_is_sent(order):
    partners = Partners(*[numbered(500), numbered(498, 501)][::order])
    assert partners.guest.match()[1].customers == ["customer-498", "customer-499"]
    assert not any(b"customer-" in sent + reply for _, sent, reply in partners.wire)


def test_blinded_points_all_lie_on_the_curve():
    prime, points = 2**255 - 19, psi.blinded(psi.new_secret(), map(str, range(40)))
    for at in range(0, len(points), 32):
        u = int.from_bytes(points[at : at + 32], "little")
        assert pow(u**3 + 486662 * u**2 + u, (prime - 1) // 2, prime) == 1


def test_each_run_has_fresh_keys_and_fresh_shuffles():
    partners = Partners(numbered(60), numbered(30, 90)).matched()
    partners.guest.match(again=True)
    for points in ([p.data for p in partners.sent(m.SWAP)], partners.received(m.SWAP)):
        assert len({part[at : at + 32] for part in points for at in range(0, len(part), 32)}) == 120
    for first, second in (
        [s.positions for s in partners.sent(m.MATCHES)],
        partners.received(m.MATCHES),
    ):
        assert first.tolist() != second.tolist()


def test_declining_after_the_size_names_nobody_and_can_be_taken_up_again():
    partners = Partners(numbered(40), numbered(20, 60), max_runs=1)
    partners.agrees = lambda text: "not yet who" in text
    with pytest.raises(Refusal, match="--yes"):
        partners.guest.match()
    assert not partners.sent(m.MATCHES)
    assert all("20 customers are shared" in partners.log(side) for side in "AB")
    partners.agrees = lambda text: True
    assert len(partners.guest.match()[1].customers) == 20


@pytest.mark.parametrize("side", "AB")
def test_either_side_can_see_the_count_and_then_decide(side):
    settings = {"names": False} if side == "A" else {"limits": m.Limits(names=False)}
    partners = Partners(numbered(40), numbered(20, 60), max_runs=1, **settings)
    count, roster = partners.guest.match()
    assert (count, roster.customers, partners.sent(m.MATCHES)) == (20, [], [])
    assert "20 customers are shared" in partners.log(side)
    if side == "A":
        run, tags = partners.sent(m.BEGIN)[0].run, partners.received(m.TAGS)[0]
        with pytest.raises(Refusal, match="only the count"):
            m.MATCHES(partners.send, m.Matches(run, np.arange(20), tags[: 20 * psi.TAG_BYTES]))
    partners.limits = m.Limits()
    partners.restart(names=True)
    assert len(partners.guest.match()[1].customers) == 20


def test_without_consent_only_the_handshake_is_sent():
    partners = Partners(numbered(5), numbered(5))
    partners.agrees = lambda text: False
    with pytest.raises(Refusal, match="--yes"):
        partners.guest.match()
    assert [step for step, *_ in partners.wire] == ["hello"]


@pytest.mark.parametrize("at_a", [True, False])
def test_either_side_can_stop_at_a_small_overlap(at_a):
    least = {"min_shared": 5} if at_a else {"limits": m.Limits(min_shared=5)}
    partners = Partners(numbered(10), numbered(8, 20), **least)
    count, roster = partners.guest.match()
    assert (count, roster.customers, partners.sent(m.MATCHES)) == (2, [], [])


@pytest.mark.parametrize("side", "AB")
@pytest.mark.parametrize(("limit", "flag"), [("max_runs", "runs"), ("max_customers", "customers")])
def test_each_side_limits_runs_and_set_sizes(side, limit, flag):
    limits = {"min_shared": 1, limit: 1}
    settings = limits if side == "A" else {"limits": m.Limits(**limits)}
    partners = Partners(numbered(5), numbered(5), **settings)
    if limit == "max_runs":
        partners.matched().restart()
    with pytest.raises(Refusal, match=f"{side} can .*--max-{flag}"):
        partners.guest.match(again=True)
    if side == "A":
        with pytest.raises(Refusal, match=f"--max-{flag}"):
            m.BEGIN(partners.send, m.Begin(bytes(16), partners.b.terms(), 5))


@pytest.mark.parametrize("lost", ["begin", "swap", "tags", "size", "matches", "confirm"])
def test_a_run_resumes_after_a_lost_reply_and_a_restart_of_both(lost):
    partners = Partners(numbered(50), numbered(30, 70), max_runs=1)

    def lose(step):
        if step == lost:
            raise ConnectionError

    partners.fault = lose
    with pytest.raises(ConnectionError):
        partners.guest.match()
    partners.fault = lambda step: None
    partners.restart()
    assert partners.guest.match()[0] == len(partners.guest.roster().customers) == 20


def test_partners_who_fold_ids_differently_stop_at_the_handshake():
    partners = Partners(company(["ana"]), company(["ana"], fold_case=True))
    with pytest.raises(Refusal, match="fold_case: B folds"):
        partners.guest.match()
    assert not partners.wire
    assert "fold_case: B folds" in partners.log("A")


def test_only_the_slides_schemes_need_one_scale(key):
    b = company(["ana"], scale=Scale(1, 10))
    partners = Partners(company(["ana"]), b, key, tastes=True, predictions={"basic": 1}).matched()
    partners.guest.advisor("tastes", 1, 1)
    with pytest.raises(Refusal, match="scale: 1 to 5 at A"):
        partners.guest.advisor("basic", 1, 1)


def test_another_version_is_named():
    partners = Partners(numbered(2), numbered(2))
    with pytest.raises(Refusal, match="protocol version: 2 at A, 9 at B"):
        m.HELLO(
            partners.send, m.Hello(msgspec.structs.replace(partners.b.terms(), version=9), None)
        )


def test_folded_ids_match_and_merge():
    b = Company(ratings_from({"Ana@x": {"i": 2}, "ANA@x": {"i": 4, "j": 5}}), fold_case=True)
    partners = Partners(company(["ana@X", "bo"], fold_case=True), b)
    assert partners.guest.match()[1].customers == ["ana@x"]
    assert b.ratings.of("ana@x") == {"i": 3, "j": 5}
    assert b.positions(b.listed).tolist() == [0, 0]


def test_a_refuses_altered_and_damaged_messages():
    partners = Partners(numbered(4), numbered(2, 6), tastes=True)
    partners.agrees = lambda text: "not yet who" in text
    with pytest.raises(Refusal):
        partners.guest.match()
    run, tags = partners.sent(m.BEGIN)[0].run, partners.received(m.TAGS)[0]
    for step, request, cause in [
        (m.SWAP, m.Part(run, 0, psi.blinded(psi.new_secret(), "abcd")), "differs"),
        (m.SWAP, m.Part(run, 0, bytes(128)), "small order"),
        (m.SWAP, m.Part(run, 1, b""), "number of points"),
        (m.SIZE, m.Size(run, 3), "differs"),
        (m.MATCHES, m.Matches(run, np.arange(4), tags), "not as many"),
        (m.MATCHES, m.Matches(run, np.array([1, 9]), tags[:32]), "out of range"),
        (m.CONFIRM, m.Confirm(run, bytes(32)), "differ"),
        (m.SUMMARIES, m.Wanted(bytes(32), 0), "does not have this match"),
    ]:
        with pytest.raises(HushrecError, match=cause):
            step(partners.send, request)
    partners.agrees = lambda text: True
    assert len(partners.guest.match()[1].customers) == 2
