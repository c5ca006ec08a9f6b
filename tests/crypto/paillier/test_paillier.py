import copy
import os

import gmpy2
import numpy as np
import phe
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from support import example

from hushrec.crypto.packing import Layout, OutOfRangeError
from hushrec.crypto.paillier import multiplication, zeros
from hushrec.crypto.paillier.integers import product_of_powers
from hushrec.crypto.paillier.keys import EncryptedVector, PrivateKey, PublicKey
from hushrec.crypto.products import dot, weighted_sum
from hushrec.crypto.totals import Blinding, Total, blind, open_blinded
from hushrec.errors import FormatError, InputError, WrongKeyError
from hushrec.formats import Format

KEY = PrivateKey.generate(2048, subgroup=True)
PUBLIC = KEY.public
SMALL = PrivateKey(gmpy2.next_prime(3 << 126), gmpy2.next_prime(7 << 125), toy=True)


def forged(layout, numbers):
    body = b"".join(int(number).to_bytes(512, "big") for number in numbers)
    return Format("paillier-vector", tuple).encode((PUBLIC.id, layout, body, True))


def test_the_thesis_inner_product():
    given, expected = example("example_3_3")
    key = PrivateKey(given["p"], given["q"], toy=True)
    masks = [pow(r, 35, 35**2) for r in given["randomness"]]
    assert key.public.shift(masks, given["messages"]) == expected["ciphertexts"]
    vector = EncryptedVector.from_integers(expected["ciphertexts"], key.public, bound=1)
    reply = dot(given["other_vector"], vector, None)
    assert reply.numbers == [expected["reply"]]
    assert key.decrypt(reply) == [expected["inner_product"]]
    guesses = [list(guess) for guess in np.ndindex(2, 2, 2)]
    matching = [guess for guess in guesses if dot(guess, vector, None).numbers == reply.numbers]
    assert matching == expected["vectors_matching_reply"]


def test_keys_have_their_stated_size_and_form():
    assert (PUBLIC.bits, PrivateKey.generate().public.bits) == (2048, 3072)
    generator, *orders = KEY._subgroup
    for prime, order in zip((KEY.p, KEY.q), orders, strict=True):
        assert order > 2**224 and order.is_prime() and (prime // (2 * order)).is_prime()
        assert generator % prime != 1 == pow(generator, order, prime)
        assert (PUBLIC.n - 1) % order


def test_a_key_has_no_subgroup_by_default():
    key = PrivateKey.from_secret_bytes(PrivateKey.generate(2048).to_secret_bytes())
    assert (key.p % 4, key.q % 4, gmpy2.gcd(key.p - 1, key.q - 1)) == (3, 3, 2)
    assert key.public.generator == 0
    assert key.decrypt(PublicKey.from_bytes(key.public.to_bytes()).encrypt(-3, 3)) == [-3]


@pytest.mark.parametrize(
    "generator", [1, PUBLIC.n - 1, KEY.p, KEY.p + 1, PUBLIC.n + 2], ids=range(5)
)
def test_unsound_generators_are_refused(generator):
    with pytest.raises(InputError, match="generator"):
        PublicKey(PUBLIC.n, generator)


@pytest.mark.parametrize("bits", [1024, 2049, 16384])
def test_other_key_sizes_are_refused(bits):
    with pytest.raises(InputError, match="use 3072"):
        PrivateKey.generate(bits)


@pytest.mark.parametrize(
    "n", [0, 35, PUBLIC.n * 3, PUBLIC.n**2, PUBLIC.n**4 * KEY.p, 2**2203 - 1], ids=range(6)
)
def test_unsound_public_keys_are_refused(n):
    data = Format("paillier-public-key", tuple).encode((int(n).to_bytes(2000, "big"), b""))
    with pytest.raises(InputError):
        PublicKey.from_bytes(data)


@given(st.data(), st.integers(0, 120), st.sampled_from([SMALL, SMALL.public]))
def test_arithmetic_matches_the_plain_twin(data, bits, encryptor):
    bound = 2**bits - 1
    values = st.sampled_from([-bound, bound]) | st.integers(-bound, bound)
    rows = data.draw(st.lists(st.tuples(values, values), max_size=40))
    x, y = np.array(rows, object).reshape(-1, 2).T
    assert SMALL.decrypt(encryptor.encrypt(x, bound)).tolist() == x.tolist()
    a, b = (encryptor.encrypt(part, bound, 6 * bound) for part in (x, y))
    assert SMALL.decrypt(y - (3 * a - b) + x).tolist() == (2 * y - 2 * x).tolist()


@pytest.mark.parametrize("kind", [np.int8, np.int64, np.float32])
def test_numpy_scalars_are_numbers(kind):
    four, minus_three = (PUBLIC.encrypt(kind(value), kind(4), 1000) for value in (4, -3))
    assert KEY.decrypt(four + minus_three) == [1]
    assert KEY.decrypt(kind(-3) + four) == [1]
    assert KEY.decrypt(kind(100) * four) == [400]


def test_extreme_machine_integers_do_not_wrap():
    vector = PUBLIC.encrypt(np.array([-(2**63), 2**63 - 1]), 2**63, 2**66)
    result = KEY.decrypt(vector - np.array([2**64 - 1, 1], np.uint64))
    assert result.tolist() == [-(2**63) - 2**64 + 1, 2**63 - 2]


def test_fixed_point_scales_multiply():
    vector = PUBLIC.encrypt_each(np.array([0.5, -1.25, 0.3]), 2, fraction_bits=16)
    result = (vector + 0.25).scaled([1.5, 2, -1], fraction_bits=4)
    assert KEY.decrypt(result) == pytest.approx([1.125, -2, -0.55], abs=2**-16)


@pytest.mark.parametrize(
    "values", [[6], [0.5], np.array([0.5]), np.array([np.nan]), [np.inf], [[1]], ["1"], [None]]
)
def test_values_that_cannot_be_kept_are_refused(values):
    with pytest.raises(InputError):
        PUBLIC.encrypt(values, 5)


def test_a_slot_never_overflows():
    assert KEY.decrypt(sum([PUBLIC.encrypt([5, 0], 5, 300)] * 60)).tolist() == [300, 0]
    narrow = PUBLIC.encrypt([5, 0], 5, 127)
    for overflow in (
        lambda: sum([narrow] * 60),
        lambda: narrow * -60,
        lambda: narrow + 123,
        lambda: weighted_sum([narrow, narrow], [20, -20]),
        lambda: dot([[20, -20]], PUBLIC.encrypt_each([5, 0], 5), 127),
    ):
        with pytest.raises(InputError, match="overflow"):
            overflow()


def test_operands_must_match():
    vector = PUBLIC.encrypt([1, 2], 5, 100)
    with pytest.raises(WrongKeyError):
        vector + SMALL.encrypt([1, 2], 5, 100)
    for mistake in (
        lambda: vector + PUBLIC.encrypt([1, 2], 5, 1000),
        lambda: vector + np.arange(3),
        lambda: vector * [1, 2],
        lambda: vector * vector,
        lambda: vector[0],
        lambda: PUBLIC.encrypt_each([1, 2], 5)[[True, False]],
    ):
        with pytest.raises(InputError):
            mistake()


@pytest.mark.parametrize("maker", ["phe", "hushrec"])
def test_ciphertexts_go_both_ways_with_phe(maker):
    if maker == "phe":
        theirs, their_secret = phe.generate_paillier_keypair(n_length=2048)
        ours = PrivateKey(their_secret.p, their_secret.q)
    else:
        ours, theirs = KEY, phe.PaillierPublicKey(int(PUBLIC.n))
        their_secret = phe.PaillierPrivateKey(theirs, int(KEY.p), int(KEY.q))
    values = [7, -12345, 0]
    for encryptor in (ours, ours.public):
        sent = encryptor.encrypt_each(values, 20_000).exported()
        assert [their_secret.decrypt(phe.EncryptedNumber(theirs, int(c))) for c in sent] == values
    received = [theirs.encrypt(value).ciphertext() for value in values]
    assert (
        ours.decrypt(EncryptedVector.from_integers(received, ours.public, 20_000)).tolist()
        == values
    )


def test_derived_vectors_leave_rerandomised_even_after_storage():
    fresh = PUBLIC.encrypt_each([1, 0], 1)
    for derived in (fresh * 0, fresh + fresh, fresh[1], dot([0, 1], fresh, 1)):
        stored = EncryptedVector.from_bytes(derived.to_bytes(rerandomise=False), PUBLIC)
        assert stored.numbers == derived.numbers
        for vector in (derived, stored):
            sent = EncryptedVector.from_bytes(vector.to_bytes(), PUBLIC)
            assert not set(sent.numbers) & set(derived.numbers)
            assert KEY.decrypt(sent).tolist() == KEY.decrypt(derived).tolist()
            assert sent.to_bytes() == vector.to_bytes()


def test_exports_hide_the_size_of_secret_weights():
    vector = PUBLIC.encrypt_each([1], 1)
    small, large = (dot([weight], vector, 2**20).to_bytes() for weight in (1, 2**20))
    assert (len(small), small[:-513]) == (len(large), large[:-513])


def test_rerandomising_leaves_the_subgroup_of_fresh_encryptions():
    symbols = {gmpy2.jacobi(zero, SMALL.public.n) for zero in SMALL.public.zeros.take(64)}
    assert symbols == {-1, 1}


def test_prepared_zeros_are_used_once_and_never_copied():
    key = PublicKey(SMALL.public.n, toy=True)
    key.zeros.prepare(3)
    assert (len(key.zeros), len(copy.deepcopy(key).zeros)) == (3, 0)
    taken = key.zeros.take(2) + key.zeros.take(2)
    assert (len(set(taken)), len(key.zeros), SMALL.decrypt_raw(taken)) == (4, 0, [0] * 4)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_workers_share_no_randomness():
    three = PUBLIC.encrypt(3, 3)
    PUBLIC.zeros.prepare(2)
    seen = set()
    for _ in range(4):
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            try:
                os.write(writer, PUBLIC.encrypt(3, 3).to_bytes() + (three * 1).to_bytes())
            finally:
                os._exit(0)
        os.close(writer)
        with os.fdopen(reader, "rb") as pipe:
            data = pipe.read()
        os.waitpid(child, 0)
        seen |= {data[: len(data) // 2], data[len(data) // 2 :]}
    assert len(seen) == 8
    assert all(KEY.decrypt(EncryptedVector.from_bytes(data, PUBLIC)) == [3] for data in seen)


@pytest.mark.parametrize("teeth", [2, 5])
def test_the_comb_uses_a_full_length_exponent(teeth):
    n = SMALL.public.n
    comb = zeros._Comb(gmpy2.mpz(5), n, n, 128, teeth)
    digits = zeros._digits(comb)
    places = {
        (block * teeth + tooth) * comb.steps + step: digit >> tooth & 1
        for step, row in enumerate(reversed(digits))
        for block, digit in enumerate(row)
        for tooth in range(teeth)
    }
    assert places.keys() >= set(range(128))
    assert comb.power(digits) == pow(5, n * sum(bit << at for at, bit in places.items()), n * n)


@given(st.lists(st.tuples(st.integers(1, 2**100), st.integers(-(2**70), 2**70)), max_size=60))
def test_products_of_powers(terms):
    n, square = SMALL.public.n, SMALL.public.square
    expected = 1
    for base, power in terms:
        expected = expected * pow(base, power, int(square)) % square
    assert product_of_powers([b for b, _ in terms], [p for _, p in terms], square) == expected
    inverse = multiplication.invert(multiplication.halve(gmpy2.mpz(expected), n), n)
    assert multiplication.horner([(0, [inverse])], n, square) * expected % square == 1


@pytest.mark.parametrize("shape", [(60, 1), (60, 3), (30, 40), (1, 40), (0, 4), (3, 0)])
@pytest.mark.parametrize("bits", [1, 20, 55])
@pytest.mark.parametrize("form", [np.asarray, sparse.coo_array])
def test_matrix_products_match_the_plain_twin(shape, bits, form):
    rng = np.random.default_rng(0)
    matrix = rng.integers(-(2**bits), 2**bits, shape) * (rng.random(shape) < 0.5)
    values = rng.integers(-5, 6, shape[1])
    for capacity in (200 * 2**bits, None):
        result = dot(form(matrix), SMALL.encrypt_each(values, 5), capacity)
        assert SMALL.decrypt(result).tolist() == (matrix.astype(object) @ values).tolist()


def test_weighted_sums_of_packed_vectors_match_the_plain_twin():
    rng = np.random.default_rng(0)
    rows, weights = rng.integers(-5, 6, (50, 20)), rng.integers(-(2**23), 2**23, 50)
    result = weighted_sum([SMALL.encrypt(row, 5, 2**32) for row in rows], weights)
    assert SMALL.decrypt(result).tolist() == (weights @ rows).tolist()


def test_a_blinded_total_gains_the_noise_and_shows_the_helper_nothing():
    *rows, noise = np.random.default_rng(0).integers(-100, 101, (6, 400))
    total = Total(PUBLIC, 400, 600)
    for row in rows:
        total.add(PUBLIC.encrypt(row, 100, 600).to_bytes())
    request, blinding = blind(total.vector)
    seen = KEY.decrypt_raw(EncryptedVector.from_bytes(request, PUBLIC).numbers)
    assert not set(seen) & set(KEY.decrypt_raw(total.vector.numbers))
    restored = Blinding.from_secret_bytes(blinding.to_secret_bytes(), PUBLIC)
    assert (restored.unblind(open_blinded(KEY, request, noise, 600)) == sum(rows) + noise).all()
    for wrong in ((noise[1:], 600), (noise, 6000)):
        with pytest.raises(FormatError):
            open_blinded(KEY, request, *wrong)


def test_a_total_refuses_bad_reports_and_loses_nothing():
    total, good = Total(PUBLIC, 2, 100), PUBLIC.encrypt([1, -2], 5, 100)
    total.add(good.to_bytes())
    for bad in (
        good.to_bytes()[:-1],
        PUBLIC.encrypt([1], 5, 100).to_bytes(),
        PUBLIC.encrypt([1, 2], 5, 1000).to_bytes(),
        PUBLIC.encrypt([1, 2], 5, 50, fraction_bits=1).to_bytes(),
        *(forged(good.layout, [1, number]) for number in (0, KEY.p, PUBLIC.square + 1)),
        forged(good.layout, [1, 1, 1]),
        forged(Layout(2, 0, 0, 0), [1]),
    ):
        with pytest.raises(FormatError):
            total.add(bad)
    assert KEY.decrypt(total.vector).tolist() == [1, -2]
    total.add(good.to_bytes())
    assert KEY.decrypt(total.vector).tolist() == [2, -4]


def test_a_spoiled_total_is_one_typed_error():
    total = Total(PUBLIC, 2, 100)
    total.add(forged(total.vector.layout, [3**2000, 1]))
    request, blinding = blind(total.vector)
    with pytest.raises(OutOfRangeError):
        blinding.unblind(open_blinded(KEY, request, [0, 0], 100))


def total_of(reports, capacity, key=SMALL):
    total = Total(key.public, len(reports[0]), capacity)
    for report in reports:
        total.add(report.to_bytes())
    return total.vector


@given(st.lists(st.integers(-7, 7), min_size=1, max_size=70), st.integers(1, 80))
def test_a_total_is_right_or_an_error(values, count):
    vector, true = total_of([SMALL.encrypt(values, 7, 127)] * count, 127), count * np.array(values)
    if np.abs(true).max() <= 127:
        assert (SMALL.decrypt(vector) == true).all()
    else:
        with pytest.raises(OutOfRangeError):
            SMALL.decrypt(vector)


def test_no_declared_bound_makes_an_overflow_pass():
    narrow = PUBLIC.encrypt([5, 0], 5, 127)
    understated = EncryptedVector.from_bytes(narrow.to_bytes(), PUBLIC, bound=2)
    product = dot([[1], [0]], PUBLIC.encrypt_each([5], 5), 127)
    for vector in (
        total_of([narrow] * 60, 127, KEY),
        total_of([product] * 60, 127, KEY),
        60 * understated,
        weighted_sum([understated] * 2, [30, 30]),
    ):
        with pytest.raises(OutOfRangeError, match="raise the capacity"):
            KEY.decrypt(vector)
    request, blinding = blind(total_of([narrow] * 25, 127, KEY))
    with pytest.raises(OutOfRangeError):
        blinding.unblind(open_blinded(KEY, request, [5, 0], 127))
    with pytest.raises(InputError, match="wrap"):
        Total(PUBLIC, 2, 2**2040)


def test_a_vector_without_a_checksum_joins_a_sum():
    vector = SMALL.encrypt([5, -1], 5, 127)
    assert SMALL.decrypt(total_of([vector, vector.without_checksum()], 127)).tolist() == [10, -2]
