import math
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import example

from hushrec.crypto.elgamal import Total
from hushrec.crypto.elgamal.groups import CURVE, Group, Logarithms
from hushrec.crypto.elgamal.keys import EncryptedVector, PrivateKey, PublicKey
from hushrec.crypto.packing import OutOfRangeError
from hushrec.crypto.threshold_elgamal import share_out
from hushrec.errors import FormatError, InputError, WrongKeyError
from hushrec.formats import Format

KEY = PrivateKey.generate()
PUBLIC = KEY.public


class Modular(Group):
    """The thesis's toy groups."""

    name, point_size = "toy", 1

    def __init__(self, p, q, g, gamma, **_):
        self.p, self.order, self.g, self.gamma = p, q, g, gamma

    def base(self, scalar):
        return pow(self.g, scalar, self.p)

    def message(self, value):
        return pow(self.gamma, value, self.p)

    def times(self, point, scalar):
        return pow(point, scalar, self.p)

    def sum(self, *points):
        return math.prod(points) % self.p

    def encode(self, point):
        return bytes([point])

    def decode(self, data):
        return data[0]


def pairs(vector):
    return [list(pair) for pair in zip(vector.firsts, vector.seconds, strict=True)]


def test_the_thesis_inner_product():
    given, expected = example("example_3_5")
    key = PrivateKey(given["s"], Modular(**given))
    vector = key.public.encrypt_with(given["messages"], 1, given["randomness"])
    assert pairs(vector) == expected["ciphertexts"]
    reply = vector.dot(given["other_vector"])
    assert pairs(reply) == [expected["reply"]]
    assert key.decrypt(reply) == [expected["inner_product"]]
    parities = [int(pow(second, given["q"], given["p"]) != 1) for second in vector.seconds]
    assert parities == expected["parity_read_without_key"]


def test_the_threshold_example():
    given, expected = example("threshold_elgamal")
    key, holders = share_out(Modular(**given), given["polynomial"], given["holders"])
    assert key.public.point == expected["h"]
    assert [holder.secret for holder in holders] == expected["key_shares"]
    vector = key.public.encrypt_with([given["message"]], 5, [given["randomness"]])
    assert pairs(vector) == [expected["ciphertext"]]
    shares = {holder.number: holder.share(vector) for holder in holders}
    wire = Format("threshold-elgamal-share", tuple[bytes, bytes, bytes, bytes])
    assert [wire.decode(share)[1][0] for share in shares.values()] == expected["decryption_shares"]
    for two in combinations(shares.items(), 2):
        assert key.combine(vector, dict(two)).values == [expected["plaintext_from_any_two"]]


@given(st.lists(st.tuples(st.integers(-999, 999), st.integers(-999, 999)), max_size=8))
def test_arithmetic_matches_the_plain_twin(rows):
    x, y = np.array(rows, int).reshape(-1, 2).T
    a, b = PUBLIC.encrypt(x, 999), PUBLIC.encrypt(y, 999)
    assert KEY.decrypt(y - (3 * a - b) + 1).tolist() == (2 * y - 3 * x + 1).tolist()
    assert KEY.decrypt(a.dot(y % 5)) == [x @ (y % 5)]


@pytest.mark.parametrize("kind", [np.int8, np.int64, np.float32])
def test_numpy_scalars_are_numbers(kind):
    assert KEY.decrypt(PUBLIC.encrypt(kind(4), 4) + PUBLIC.encrypt(kind(-3), 4)) == [1]


def test_the_search_finds_every_value_in_range_and_no_other():
    for value in range(-40, 41):
        search, point = Logarithms(CURVE), CURVE.base(value)
        if abs(value) <= 30:
            assert search.find([point], 30) == [value]
        else:
            with pytest.raises(OutOfRangeError):
                search.find([point], 30)
    values = list(range(-3000, 3001, 7))
    assert search.find(map(CURVE.base, values), 3000) == values


def test_cancelled_terms_decrypt_and_leave_rerandomised():
    vector = PUBLIC.encrypt([5], 5)
    nothing = vector - vector
    sent = EncryptedVector.from_bytes(nothing.to_bytes(), PUBLIC, 10)
    assert nothing.firsts == [CURVE.sum()]
    assert sent.firsts != nothing.firsts
    assert KEY.decrypt(nothing) == KEY.decrypt(sent) == [0]


def test_two_servers_get_the_noisy_total():
    rows, noise = np.array([[2**23, -(2**23), 0, 7]] * 2), np.array([0, 0, 0, -20])
    total = Total(PUBLIC, 4, 2**24)
    for row in rows:
        total.add(PUBLIC.encrypt(row, 2**23).to_bytes())
    stored, reply = total.vector.to_bytes(), KEY.open(total.vector.request(), noise)
    for vector in (total.vector, EncryptedVector.from_bytes(stored, PUBLIC, 2**24)):
        assert vector.finish(reply).tolist() == [2**24, -(2**24), 0, -6]
    with pytest.raises(OutOfRangeError):
        total.vector.finish(KEY.open(total.vector.request(), noise + 1))
    with pytest.raises(FormatError):
        KEY.open(total.vector.request(), noise[1:])


def test_a_total_refuses_bad_reports_and_loses_nothing():
    total, good = Total(PUBLIC, 2, 100), PUBLIC.encrypt([1, -2], 5).to_bytes()
    total.add(good)
    for bad in (good[:-1], good[:-32] + b"\xff" * 32, PUBLIC.encrypt([1], 5).to_bytes()):
        with pytest.raises(FormatError):
            total.add(bad)
    with pytest.raises(WrongKeyError):
        total.add(PrivateKey.generate().public.encrypt([1, 2], 5).to_bytes())
    assert KEY.decrypt(total.vector).tolist() == [1, -2]


def test_ranges_past_the_search_are_refused_at_once():
    for mistake in (
        lambda: Total(PUBLIC, 2, 2**37),
        lambda: PUBLIC.encrypt([1], 2**30) * 2**10,
        lambda: PUBLIC.encrypt([6], 5),
    ):
        with pytest.raises(InputError):
            mistake()


def test_the_identity_is_no_key():
    with pytest.raises(InputError, match="hide nothing"):
        PublicKey.from_bytes(Format("elgamal-public-key", tuple).encode((CURVE.name, CURVE.sum())))


def test_a_point_outside_the_subgroup_never_meets_the_secret():
    vector, of_order_four = PUBLIC.encrypt([1], 5), bytes(32)
    vector.firsts = [CURVE.sum(vector.firsts[0], of_order_four)]
    with pytest.raises(FormatError, match="not in the group"):
        KEY.open(vector.request(), [0])


def test_a_total_past_its_capacity_is_an_error():
    total = Total(PUBLIC, 2, 127)
    for _ in range(60):
        total.add(PUBLIC.encrypt([5, 0], 5).to_bytes())
    with pytest.raises(OutOfRangeError):
        KEY.decrypt(total.vector)
