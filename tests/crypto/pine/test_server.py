import numpy as np
import pytest
from pine_reference import Q
from proving import KEY, NONCE, RAND, answers, at_the_bound

from hushrec.crypto import pine
from hushrec.crypto.pine import draws
from hushrec.errors import InputError

SMALL = pine.Pine(300, 1024)
REPORT = pine.shard(SMALL, at_the_bound(300, 1024), NONCE, RAND)


def test_a_batch_gives_each_report_its_own_answer_and_survives_bad_ones():
    nonces = [bytes([number]) * 16 for number in range(21)]
    reports = [
        pine.shard(SMALL, at_the_bound(300, 1024, number), nonce, RAND[number:] + RAND[:number])
        for number, nonce in enumerate(nonces)
    ]
    expected = [answers(SMALL, *each) for each in zip(reports, nonces, strict=True)]
    assert {len(each) for pair in expected for each in pair} == {SMALL.verifier_bytes}

    publics, leaders, helpers = map(list, zip(*reports, strict=True))
    nonces[0], publics[3], leaders[4], helpers[4] = b"", publics[3][1:], b"", helpers[4] + b"\0"
    for number in (0, 3, 4):
        expected[number] = [pine.Failure.WRONG_LENGTH] * 2
    for number, at in enumerate([0, SMALL.leader_bytes - 68] * 4, 8):
        leaders[number] = leaders[number][:at] + Q.to_bytes(4, "little") + leaders[number][at + 4 :]
        expected[number][0] = pine.Failure.OUTSIDE_FIELD

    for server, shares in zip(pine.Server, (leaders, helpers), strict=True):
        found = pine.query(SMALL, server, KEY, nonces, publics, shares)
        assert found == [pair[server] for pair in expected]
        assert pine.query(SMALL, server, KEY, [], [], []) == []


@pytest.mark.parametrize("proof", range(6))
@pytest.mark.parametrize("exponent", [0, 1, 5])
def test_a_query_point_that_is_a_root_of_unity_is_refused(proof, exponent, monkeypatch):
    size = (SMALL.main if proof else SMALL.norm).size
    points = draws.query_points(KEY, NONCE)
    points[proof] = pow(3925978153, 2**20 // size * exponent, Q)
    monkeypatch.setattr(draws, "query_points", lambda key, nonce: points)
    assert answers(SMALL, REPORT) == [pine.Failure.ROOT_OF_UNITY] * 2


def test_a_malformed_verifier_share_is_a_rejection():
    leader, helper = answers(SMALL, REPORT)
    for bad in b"", leader[:-1], leader + bytes(4), b"\xff" * 4 + leader[4:]:
        assert not pine.decide(SMALL, REPORT.public, bad, helper)
        assert not pine.decide(SMALL, REPORT.public, leader, bad)
    assert not pine.decide(SMALL, b"", leader, helper)


def test_a_short_key_is_the_callers_error():
    with pytest.raises(InputError, match="32 bytes"):
        answers(SMALL, REPORT, key=KEY[:16])


def test_the_leaders_words_are_a_view():
    words = pine.leader_words(SMALL, REPORT.leader)
    assert np.shares_memory(words, np.frombuffer(REPORT.leader, np.uint8))


def test_the_helpers_total_is_the_sum_of_its_words():
    seeds = [bytes([number]) * 32 for number in range(50)]
    words = np.array([pine.helper_words(SMALL, seed) for seed in seeds], object)
    assert pine.helper_total(SMALL, iter(seeds)).tolist() == (words.sum(0) % Q).tolist()
    assert pine.helper_total(SMALL, []).tolist() == [0] * 300
