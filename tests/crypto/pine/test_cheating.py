"""Each lie comes from a device that is honest in all else, so one check alone must catch it."""

import numpy as np
import pytest
from pine_reference import Q, bits, shard
from proving import NONCE, RAND, accepted, answers, at_the_bound

from hushrec.crypto import pine
from hushrec.crypto.pine import instance as layout

BOUND, NORM_BITS, CHECK_BITS = 1024, 21, 15
SMALL = pine.Pine(40, BOUND)
HONEST = pine.shard(SMALL, at_the_bound(40, BOUND), NONCE, RAND)
OTHER = pine.shard(SMALL, at_the_bound(40, BOUND, seed=1), NONCE, RAND[::-1])
JUST_OVER = [BOUND, 1]
WRAPS = [65529]


def passes(start, **lies):
    return accepted(SMALL, shard(start + [0] * (40 - len(start)), BOUND, NONCE, RAND, **lies))


def flipped(message, at):
    changed = bytearray(message)
    changed[at] ^= 1
    return bytes(changed)


def test_the_cheaters_own_tools_can_pass():
    assert passes(
        [BOUND],
        norm_flags=bits(BOUND**2, NORM_BITS) + bits(0, NORM_BITS),
        check_flags=lambda shifted: [*bits(shifted, CHECK_BITS), 1],
    )
    assert pine.forge(SMALL, at_the_bound(40, BOUND), NONCE, RAND) == HONEST


@pytest.mark.parametrize(
    "flags",
    [
        pytest.param(bits(BOUND**2 + 1, NORM_BITS) + bits(0, NORM_BITS), id="true norm"),
        pytest.param(bits(BOUND**2, NORM_BITS) + bits(0, NORM_BITS), id="false norm"),
        pytest.param([*bits(BOUND**2 + 1, NORM_BITS), -1] + [0] * (NORM_BITS - 1), id="no bit"),
    ],
)
def test_a_vector_just_over_the_bound(flags):
    assert not passes(JUST_OVER, norm_flags=flags)


@pytest.mark.parametrize(
    "check_flags",
    [
        pytest.param(None, id="low bits"),
        pytest.param(lambda shifted: [shifted] + [0] * (CHECK_BITS - 1) + [1], id="no bits"),
        pytest.param(
            lambda shifted: [*bits(shifted, CHECK_BITS), int(0 <= shifted < 2**CHECK_BITS)],
            id="admits the failed checks",
        ),
    ],
)
def test_a_vector_that_wraps_around_the_field(check_flags):
    assert WRAPS[0] ** 2 % Q <= BOUND**2
    assert not passes(WRAPS, check_flags=check_flags)


def test_wrapping_is_caught_at_the_largest_bound():
    instance = pine.Pine(17, pine.MAX_BOUND)
    vector = [instance.reach - 1] * 15 + [16_360, 0]
    vector[-1] = int((Q - sum(value**2 for value in vector)) ** 0.5) + 1
    assert 0 <= sum(value**2 for value in vector) - Q <= instance.bound**2
    assert max(vector) < instance.reach
    assert not accepted(instance, shard(vector, instance.bound, NONCE, RAND))


@pytest.mark.parametrize("bound", [2**12, 2**15])
def test_larger_bounds_are_refused_since_16_times_the_bound_would_pass(bound, monkeypatch):
    with pytest.raises(ValueError, match="1,883"):
        pine.Pine(1, bound)
    monkeypatch.setattr(layout, "MAX_BOUND", bound)
    assert accepted(pine.Pine(1, bound), shard([16 * bound - 1], bound, NONCE, RAND))


@pytest.mark.parametrize("factor", [2, 100, 10**6, 10**15])
def test_forged_reports_are_well_formed_and_rejected(factor):
    vector = at_the_bound(40, BOUND) * factor
    report = pine.forge(SMALL, vector, NONCE, RAND)
    assert not pine.decide(SMALL, report.public, *answers(SMALL, report))
    helper = pine.helper_words(SMALL, pine.helper_seed(report.helper))
    assert np.array_equal(pine.add(pine.leader_words(SMALL, report.leader), helper), vector % Q)


def test_a_flipped_bit_in_each_part():
    proofs = 4 * SMALL.encoding_length
    main = proofs + 4 * SMALL.norm_proof_length
    in_leader = [0, 4 * SMALL.length, 4 * SMALL.checks_start, proofs - 4, proofs, main - 4, -64, -1]
    one_proof = (SMALL.leader_bytes - 64 - main) // 5
    for start in range(main, main + 5 * one_proof, one_proof):
        in_leader += [start, start + 4, start + one_proof - 4]
    seeds = range(0, 128, 32)
    for name, places in {"public": seeds, "leader": in_leader, "helper": seeds}.items():
        for at in places:
            report = HONEST._replace(**{name: flipped(getattr(HONEST, name), at)})
            assert not accepted(SMALL, report), (name, at)


def test_a_flipped_bit_in_a_verifier_share():
    leader, helper = answers(SMALL, HONEST)
    assert pine.decide(SMALL, HONEST.public, leader, helper)
    for at in range(0, SMALL.verifier_bytes, 4):
        assert not pine.decide(SMALL, HONEST.public, flipped(leader, at), helper), at
    for at in (0, -64, -1):
        assert not pine.decide(SMALL, HONEST.public, leader, flipped(helper, at))


def test_parts_of_another_report():
    cut = 4 * SMALL.encoding_length
    assert accepted(SMALL, OTHER)
    for name in HONEST._fields:
        assert not accepted(SMALL, HONEST._replace(**{name: getattr(OTHER, name)}))
    leader = HONEST.leader[:cut] + OTHER.leader[cut:-64] + HONEST.leader[-64:]
    helper = HONEST.helper[:32] + OTHER.helper[32:64] + HONEST.helper[64:]
    assert not accepted(SMALL, (HONEST.public, leader, helper))


def test_another_nonce_key_or_bound():
    assert not accepted(SMALL, HONEST, nonce=bytes(16))
    assert not accepted(pine.Pine(40, BOUND + 1), HONEST)
    leader, helper = answers(SMALL, HONEST)[0], answers(SMALL, HONEST, key=bytes(32))[1]
    assert not pine.decide(SMALL, HONEST.public, leader, helper)


def test_a_leader_that_alters_its_share_and_hides_that_its_parts_changed():
    leader, helper = answers(SMALL, HONEST._replace(leader=flipped(HONEST.leader, 0)))
    leader = leader[:-64] + HONEST.public[:32] + HONEST.public[64:96]
    assert not pine.decide(SMALL, HONEST.public, leader, helper)
