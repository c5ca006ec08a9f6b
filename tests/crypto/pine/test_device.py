import numpy as np
import pine_reference
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from proving import NONCE, RAND, accepted, at_the_bound

from hushrec.crypto import pine
from hushrec.errors import InputError


@pytest.mark.parametrize(("length", "bound"), [(1, 1), (64, 7), (257, 1024), (1030, 1883)])
def test_the_bytes_are_those_of_the_specification(length, bound):
    vector = at_the_bound(length, bound)
    report = pine.shard(pine.Pine(length, bound), vector, NONCE, RAND)
    assert report == pine_reference.shard(vector, bound, NONCE, RAND)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(1, 30_000), st.integers(1, pine.MAX_BOUND), st.binary(min_size=16, max_size=16))
@example(128_000, 1024, NONCE)
def test_vectors_at_the_bound_and_zeros_pass_and_add_up(length, bound, nonce):
    instance, spike = pine.Pine(length, bound), np.zeros(length, np.int16)
    spike[-1] = -bound
    flat = np.full(length, int(bound / length**0.5))
    for vector in at_the_bound(length, bound), spike, flat, np.zeros(length, np.uint8):
        report = pine.shard(instance, vector, nonce, RAND)
        assert accepted(instance, report, nonce)
        assert list(map(len, report)) == [
            pine.PUBLIC_BYTES,
            instance.leader_bytes,
            pine.HELPER_BYTES,
        ]
        helper = pine.helper_words(instance, pine.helper_seed(report.helper))
        words = pine.add(pine.leader_words(instance, report.leader), helper)
        assert np.array_equal(pine.lift(words), vector)


def test_the_longest_vector_passes():
    instance = pine.Pine(pine.MAX_LENGTH, pine.MAX_BOUND)
    vector = np.zeros(instance.length, np.int8)
    vector[-(instance.bound**2) :] = 1
    assert accepted(instance, pine.shard(instance, vector, NONCE, RAND))


def test_the_helpers_share_is_the_start_of_the_randomness():
    report = pine.shard(pine.Pine(2, 5), np.array([3, 4]), NONCE, RAND)
    assert report.helper == RAND[: pine.HELPER_BYTES]


def test_a_proof_adds_little_at_any_length():
    for length in [*range(1, 128_000, 97), 65_536, 128_000]:
        size = (
            pine.Pine(length, pine.MAX_BOUND).leader_bytes + pine.PUBLIC_BYTES + pine.HELPER_BYTES
        )
        assert size - 4 * length <= 18_000


@pytest.mark.parametrize(
    ("vector", "nonce", "rand", "cause"),
    [
        ([3, 4, 1], NONCE, RAND, "over the bound"),
        ([2**32, 0, 0], NONCE, RAND, "over the bound"),
        ([-(2**63), 0, 0], NONCE, RAND, "over the bound"),
        ([3, 4], NONCE, RAND, "3 integers"),
        ([0.5, 0, 0], NONCE, RAND, "3 integers"),
        ([0, 0, 0], NONCE[1:], RAND, "16 bytes of nonce"),
        ([0, 0, 0], NONCE, RAND[1:], "224 random"),
    ],
)
def test_bad_input_is_refused(vector, nonce, rand, cause):
    with pytest.raises(InputError, match=cause):
        pine.shard(pine.Pine(3, 5), np.array(vector), nonce, rand)


@pytest.mark.parametrize(("length", "bound"), [(0, 1), (2**22 + 1, 1), (1, 0), (1, 1884)])
def test_the_limits_are_stated(length, bound):
    with pytest.raises(InputError, match="1 to"):
        pine.Pine(length, bound)
