import numpy as np
import pytest
from partners import Partners
from support import EXAMPLES, example, ratings_from

from hushrec import Refusal, Scale
from hushrec.crypto.paillier.integers import split
from hushrec.crypto.paillier.keys import EncryptedVector
from hushrec.evaluation.partner.pair import compare_similarities, plain_twin, pooled
from hushrec.partner import messages as m
from hushrec.partner.advice import NeighbourAdvisor, Source
from hushrec.partner.company import Company
from hushrec.partner.schemes import SCHEMES
from hushrec.partner.similarity.asking import Zeros
from hushrec.partner.similarity.formulas import (
    Distances,
    Quadrature,
    distances,
    nearest,
    normalised,
)

SLIDES = [name for name in SCHEMES if name != "tastes"]
ALL = dict.fromkeys(SLIDES, 10**6)


def vertical(remove=None):
    inputs, ratings = example("slides_basic")[0], EXAMPLES["datasets"]["vertical"]["ratings"]
    return [
        Company(
            ratings_from(
                {
                    user: {i: v for i, v in own.items() if i in items and [user, i] != remove}
                    for user, own in ratings.items()
                },
                items=items,
            )
        )
        for items in (inputs["A"], inputs["B"])
    ]


@pytest.mark.parametrize(
    ("case", "scheme"),
    [
        ("slides_basic", "basic"),
        ("slides_basic", "precomputed"),
        ("slides_missing_rating", "basic"),
        ("slides_k_nearest", "nearest"),
        ("slides_k_nearest", "precomputed-nearest"),
        ("slides_naive", "joint"),
    ],
)
def test_the_slides_predictions_under_encryption(key, case, scheme):
    inputs, expected = example(case)
    partners = Partners(*vertical(inputs.get("remove")), key, predictions=ALL).matched()
    values, sources = partners.predict("u4", ["i3"], scheme, inputs.get("k", 50))
    assert values[0] == pytest.approx(
        expected["prediction"], abs=1e-4 if scheme == "joint" else 1e-6
    )
    assert sources[0] == Source.PARTNER


def test_the_slides_similarities():
    a, b = vertical()
    at_a, at_b = distances(a, 3), distances(b, 3)
    naive, quasi = example("slides_naive")[1], example("slides_quasi_homomorphism")[1]
    assert [(1 + at_a.squares[:3]).tolist(), at_b.squares[:3].tolist()] == [naive["a"], naive["b"]]
    joined = at_a.joined(at_b).similarities[:3]
    assert joined == pytest.approx(list(example("slides_intro")[1].values()))
    assert distances(pooled(a, b), 0).similarities[1] == pytest.approx(
        example("slides_similarity")[1]["u1-u2"]
    )
    for name, found in (("A", at_a), ("B", at_b), ("AB", at_a.joined(at_b))):
        expected = [quasi[f"{name}_u{n}"] for n in (1, 2, 3)]
        assert normalised(found.similarities)[:3] == pytest.approx(expected)
    chosen = [b.customers[at] for at in nearest(at_b.similarities, 2)]
    assert chosen == example("slides_k_nearest")[1]["neighbours"]
    gaps = compare_similarities(a, b, list(b.customers), np.random.default_rng(0))
    for n in (1, 2, 3):
        pair = pytest.approx((quasi[f"A*B_u{n}"], quasi[f"AB_u{n}"]))
        assert pair in list(zip(gaps.combined, gaps.joined, strict=True))
    assert gaps.max_gap >= quasi["max_gap"] - 1e-12


@pytest.mark.parametrize("largest", [2, 81, 4000, 1e7])
def test_the_quadrature_is_close_after_rounding(largest):
    rule, squares = Quadrature(largest), np.geomspace(1, largest, 500) - 1
    part = Distances(squares / 2, np.ones(500, bool))
    left, right = (
        np.rint(side(part) * 2.0**rule.fraction_bits) / 2.0**rule.fraction_bits
        for side in (rule.left, rule.right)
    )
    assert np.abs((left * right).sum(1) * (1 + squares) - 1).max() < 1e-4


@pytest.mark.parametrize("scheme", SLIDES)
def test_each_scheme_equals_its_plaintext_twin(companies, key, scheme):
    a, b = companies
    partners = Partners(a, b, key, predictions=ALL).matched()
    twin = plain_twin(a, b, partners.guest.roster().customers, SCHEMES[scheme], 4)
    people = b.positions(["u7"] * 3 + ["u20"] * 8 + ["u28", "nobody"])
    items = np.array([5, -1, 5, *range(8), 2, 2])
    values, sources = partners.guest.predict(people, items, scheme, 4)
    assert values == pytest.approx(twin.predict(people, items)[0], abs=1e-4)
    assert sources[[1, -2, -1]].tolist() == [Source.AVERAGE, Source.OWN, Source.AVERAGE]
    assert len(partners.sent(m.QUESTION)) == 2
    if scheme == "joint":
        joined = NeighbourAdvisor(pooled(a, b), np.zeros(0, int), None).predict(people, items)[0]
        assert values[3:-1] == pytest.approx(joined[3:-1], abs=1e-4)


@pytest.mark.parametrize("scheme", ["basic", "joint"])
def test_strangers_have_no_weight_and_a_new_customer_leans_on_a(key, scheme):
    scale = Scale(-10, 10)
    a = {"new": {"p": 1}, "near": {"p": 1.5}, "stranger": {"q": 1}}
    b = {"near": {"x": -7.31}, "stranger": {"x": 10, "y": 4}}
    a, b = Company(ratings_from(a, scale)), Company(ratings_from(b, scale), ["new"])
    values, sources = (
        Partners(a, b, key, predictions=ALL).matched().predict("new", ["x", "y"], scheme)
    )
    assert values == pytest.approx([-7.31, 4], abs=1e-4)
    assert sources.tolist() == [Source.PARTNER, Source.AVERAGE]


def test_each_zero_is_used_once_and_a_dry_pool_encrypts(companies, key):
    partners = Partners(*companies, key, predictions=ALL).matched()
    Zeros(key, partners.store_b).prepare(30, lambda work, fraction: None)
    encryptions = []
    for guest in [partners.guest for _ in range(3)]:
        guest.predict(np.array([0]), np.array([0]), "precomputed")
        encryptions.append(guest.counts["encryptions"])
        partners.host.idle()
    sent = [c for part in partners.sent(m.ROWS) for c in split(part.data, key.public.square, 19)]
    assert len({c % key.public.n for c in sent}) == 3 * 19
    assert (encryptions, len(Zeros(key, partners.store_b))) == ([0, 8, 19], 0)


def test_a_keeps_the_catalogue_across_a_restart_and_rerandomises(companies, key, monkeypatch):
    monkeypatch.setattr(m, "CIPHERTEXTS_PER_MESSAGE", 8)
    partners = Partners(*companies, key, predictions={"basic": 8}).matched()
    first = list(partners.guest.recommend(np.array([0]), 3, "basic"))
    partners.guest.forget_lists(np.array([0]))
    partners.restart()
    once, again = (
        partners.received(m.QUESTION)[0],
        m.QUESTION(partners.send, partners.sent(m.QUESTION)[0]),
    )
    opened = [
        key.decrypt(EncryptedVector.from_bytes(r, key.public)).tolist() for r in (once, again)
    ]
    assert once != again and opened[0] == opened[1]
    partners.restart(predictions={"basic": 16})
    assert list(partners.guest.recommend(np.array([1]), 3, "basic")) != first
    assert len(partners.sent(m.ROWS)) == 3


def test_limits_count_predictions_and_survive_a_restart(companies, key):
    partners = Partners(*companies, key, predictions={"basic": 3}).matched()
    with pytest.raises(Refusal, match="--allow joint=LIMIT"):
        partners.predict("u7", ["i1"], "joint")
    partners.predict("u7", ["i1", "i3"], "basic")
    partners.restart()
    with pytest.raises(Refusal, match="takes 2 predictions, and A allows 1 more"):
        partners.predict("u8", ["i1", "i3"], "basic")
    with pytest.raises(Refusal, match="allows 1 more"):
        m.QUESTION(partners.send, m.Question(partners.sent(m.SHEET)[0].name, 0))
    partners.restart(predictions={})
    with pytest.raises(Refusal, match="does not allow"):
        m.QUESTION(partners.send, partners.sent(m.QUESTION)[0])
    assert "released 2 predictions for u7" in partners.log("A")
    assert "asked for 2 predictions for u7" in partners.log("B")


def test_b_must_agree_to_nearest(companies, key):
    partners = Partners(*companies, key, predictions=ALL).matched()
    partners.agrees = lambda text: "nearest neighbours" not in text
    partners.predict("u7", ["i1"], "basic")
    with pytest.raises(Refusal, match="--yes"):
        partners.predict("u7", ["i1"], "nearest")
    assert [sheet.scheme for sheet in partners.sent(m.SHEET)] == ["basic"]


@pytest.mark.parametrize("scheme", ["nearest", "joint"])
def test_lists_resume_without_paying_twice(companies, key, scheme):
    partners = Partners(*companies, key, predictions=ALL).matched()
    people, b = np.array([0, 2, 24]), companies[1]
    first = next(partners.guest.recommend(people, 2, scheme, 5))
    lists = list(partners.guest.recommend(people, 2, scheme, 5))
    assert lists[0] == first and len(partners.sent(m.QUESTION)) == 2
    assert [each.source for each in lists] == [Source.PARTNER, Source.PARTNER, Source.OWN]
    for person, listing in zip(people, lists, strict=True):
        assert listing.items and not set(listing.items) & set(b.profiles.take([person]).items)
