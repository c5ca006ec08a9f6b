import json
from base64 import b64decode
from dataclasses import replace
from itertools import combinations

import pytest
from gmpy2 import mpz
from support import FIXTURES, example

from hushrec.crypto import threshold_elgamal, threshold_paillier
from hushrec.crypto.elgamal import keys as elgamal
from hushrec.crypto.paillier import keys as paillier
from hushrec.crypto.paillier.primes import is_safe, safe_primes
from hushrec.crypto.sharing import TooFewSharesError, lagrange
from hushrec.errors import FormatError, InputError, WrongKeyError
from hushrec.formats import Format

SAVED = json.loads((FIXTURES / "cryptosystems.json").read_text(encoding="utf-8"))
PRIMES = tuple(int(prime, 16) for prime in SAVED["safe_primes"])
VALUES = [5, -7, 0, 1000]


@pytest.fixture(scope="module", params=["paillier", "elgamal"])
def dealt(request):
    if request.param == "paillier":
        key, holders = threshold_paillier.deal(5, 3, primes=PRIMES)
        vector = key.public.encrypt(VALUES, 1000, 2**600)  # Two ciphertexts.
    else:
        key, holders = threshold_elgamal.deal(5, 3)
        vector = key.public.encrypt(VALUES, 1000)
    derived = vector * 1
    return key, holders, derived, {holder.number: holder.share(derived) for holder in holders}


def toy_shares(given, ciphertext):
    p, q = given["p"], given["q"]
    n = p * q
    public = paillier.PublicKey(n, toy=True)
    theta = given["a"] * given["polynomial"][0] % n
    order = n * (p // 2) * (q // 2)
    key, holders = threshold_paillier.share_out(
        public, order, given["polynomial"], given["holders"], theta
    )
    layout = public.encrypt_each([0], 0).layout
    vector = paillier.EncryptedVector(
        public, layout, [mpz(ciphertext)], layout.capacity, fresh=True
    )
    shares = {holder.number: holder.share(vector) for holder in holders}
    wire = Format("threshold-paillier-share", tuple[bytes, bytes, bytes, bytes])
    parts = [int.from_bytes(wire.decode(share)[1], "big") for share in shares.values()]
    return key, [holder.secret for holder in holders], vector, shares, parts


def test_the_thesis_threshold_example():
    given, expected = example("example_3_4")
    key, secrets, vector, shares, parts = toy_shares(given, expected["sum"])
    terms = key.public.shift([pow(r, 35, 35**2) for r in given["randomness"]], given["messages"])
    assert terms == expected["ciphertexts"]
    total = sum(paillier.EncryptedVector.from_integers([term], key.public, 1) for term in terms)
    assert total.numbers == vector.numbers
    assert (key.theta, secrets) == (expected["theta"], expected["key_shares"])
    assert parts == expected["all_decryption_shares"]
    assert lagrange(given["decrypting"], given["holders"]) == expected["mu"]
    chosen = {holder: shares[holder] for holder in given["decrypting"]}
    assert key.combine(vector, chosen).values == [expected["plaintext"]]


def test_a_threshold_key_with_a_general_generator():
    given, expected = example("threshold_paillier_general_g")
    key, secrets, vector, shares, parts = toy_shares(given, expected["ciphertext"])
    assert (key.theta, secrets) == (expected["theta"], expected["key_shares"])
    assert parts == expected["decryption_shares"]
    # The toy message is past the range of signed slots, so take the bare residue.
    vector.unpack = list
    for three in combinations(shares.items(), 3):
        assert key.combine(vector, dict(three)).values == [expected["plaintext_from_any_three"]]


def test_any_large_enough_set_decrypts(dealt):
    key, _, vector, shares = dealt
    restored = type(key).from_bytes(key.to_bytes())
    for present in [(1, 2, 3), (5, 2, 4), (1, 2, 3, 4, 5)]:
        result = restored.combine(vector, {holder: shares[holder] for holder in present})
        assert (result.values.tolist(), result.wrong) == (VALUES, ())


def test_too_few_shares_are_a_clear_error(dealt):
    key, _, vector, shares = dealt
    with pytest.raises(TooFewSharesError, match=r"needs 3 good shares, has 2.*holders 4") as raised:
        key.combine(vector, {1: shares[1], 2: shares[2], 4: shares[2]})
    assert raised.value.wrong == (4,)
    with pytest.raises(InputError, match="no key holder 0"):
        key.combine(vector, {0: shares[5], **shares})


def test_wrong_holders_are_named_and_left_out(dealt):
    key, holders, vector, shares = dealt
    liar = replace(holders[1], secret=holders[1].secret + 1)
    for wrong in (liar.share(vector), holders[1].share(vector * 1), shares[3], shares[2][:-1]):
        result = key.combine(vector, {**shares, 2: wrong, 5: b""})
        assert (result.values.tolist(), result.wrong) == (VALUES, (2, 5))


def test_errors_that_cancel_in_a_plain_product_are_caught(monkeypatch):
    key, holders = threshold_paillier.deal(1, 1, primes=PRIMES)
    vector, honest = key.public.encrypt_each([1, 2], 2), threshold_paillier.secret_powers

    def skewed(bases, *rest):
        powers = honest(bases, *rest)
        return key.public.shift(powers, [1, -1]) if bases is vector.exported() else powers

    monkeypatch.setattr(threshold_paillier, "secret_powers", skewed)
    with pytest.raises(TooFewSharesError):
        key.combine(vector, {1: holders[0].share(vector)})


def test_a_damaged_holder_file_is_refused(dealt):
    holder = dealt[1][0]
    assert str(holder.secret) not in repr(holder)
    for change in ({"secret": holder.secret + 1}, {"number": 0}, {"number": 6}):
        with pytest.raises(FormatError):
            type(holder).from_secret_bytes(replace(holder, **change).to_secret_bytes())


@pytest.mark.parametrize("scheme", [threshold_paillier, threshold_elgamal])
@pytest.mark.parametrize("committee", [(3, 4), (3, 0), (10_000, 2)])
def test_impossible_committees_are_refused(scheme, committee):
    with pytest.raises(InputError):
        scheme.deal(*committee)


@pytest.mark.parametrize("primes", [(PRIMES[0], PRIMES[0]), (PRIMES[0], PRIMES[1] + 2), (47, 59)])
def test_unsound_primes_are_refused(primes):
    with pytest.raises(InputError):
        threshold_paillier.deal(3, 2, primes=primes)


def test_safe_primes_are_far_apart_and_report_progress():
    calls = []
    p, q = safe_primes(512, lambda found, tested: calls.append(found))
    assert is_safe(p) and is_safe(q)
    assert (p * q).bit_length() == 512
    assert abs(p - q) > 2**200
    assert calls == sorted(calls) and calls[-1] == 2


@pytest.mark.parametrize("scheme", [paillier, elgamal])
def test_saved_ciphertexts_stay_readable_and_name_their_key(scheme):
    saved = {part: b64decode(text) for part, text in SAVED[scheme.__name__.split(".")[2]].items()}
    key, read = (
        scheme.PrivateKey.from_secret_bytes(saved["private"]),
        scheme.EncryptedVector.from_bytes,
    )
    public = scheme.PublicKey.from_bytes(saved["public"])
    assert key.decrypt(read(saved["vector"], public, 300)).tolist() == SAVED["values"]
    other = scheme.PrivateKey.generate()
    with pytest.raises(WrongKeyError):
        read(saved["vector"], other.public, 300)
    with pytest.raises(WrongKeyError):
        other.decrypt(read(saved["vector"], public, 300))
    with pytest.raises(FormatError, match="malformed"):
        read(saved["vector"][:-1], public, 300)


@pytest.mark.parametrize(
    ("scheme", "name"),
    [(threshold_paillier, "threshold_paillier"), (threshold_elgamal, "threshold_elgamal")],
)
def test_saved_shares_stay_readable(scheme, name):
    saved = {part: b64decode(text) for part, text in SAVED[name].items()}
    holder = scheme.Holder.from_secret_bytes(saved["holder_1"])
    vector = scheme.EncryptedVector.from_bytes(saved["vector"], holder.key.public, 300)
    result = holder.key.combine(vector, {1: holder.share(vector), 2: saved["share_2"]})
    assert result.values.tolist() == SAVED["values"]
