import numpy as np
import pytest

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Profiles
from hushrec.data.traits import find, keys_of
from hushrec.models.catalogue.census import census_counts, census_entries, census_rows
from hushrec.models.catalogue.head import chosen_head, rows_of
from hushrec.models.catalogue.packing import packed, unpacked
from hushrec.models.catalogue.recency import is_ordered, places
from hushrec.models.catalogue.tags import explained, features
from hushrec.models.catalogue.tally import chosen_blends, chosen_rivals, tallies
from hushrec.models.method import Figures

RNG = np.random.default_rng


def test_find_agrees_with_a_dictionary():
    keys, wanted = keys_of(map(str, range(3000))), keys_of(map(str, range(5999, -1, -1)))
    assert find(keys, wanted).tolist() == [-1] * 3000 + list(range(2999, -1, -1))
    assert find(keys[:0], wanted[:2]).tolist() == [-1, -1]


@pytest.mark.parametrize("noise", [0, 2])
def test_a_hashed_census_finds_the_most_used_items(noise):
    catalogue, rng = Catalogue(range(24_000)), RNG(0)
    figures = Figures(devices=1, items=len(catalogue), scale=None, report_values=3_000)
    counts = 3000 / (1 + np.arange(len(catalogue)))
    everyone = Profiles(np.array([0, len(counts)]), np.arange(len(counts)), counts, len(counts))
    sums = census_entries(figures, {}, everyone.of(catalogue)).matrix().toarray()[0] / 3**0.5
    assert len(sums) == census_rows(figures) <= 3_000
    found = census_counts(figures, catalogue.traits, rng.normal(sums, noise), noise)
    assert np.isin(np.arange(100), np.argsort(-found)[:150]).mean() > 0.95
    np.testing.assert_allclose(found[:8], counts[:8], rtol=0.2)


def test_an_item_outside_the_head_joins_the_pool_of_its_rarest_tag():
    tags = {item: ["all", "few"] if item >= 90 else ["all"] for item in range(99)}
    traits = Catalogue(range(100), tags=tags).traits
    head = chosen_head(traits, 100.0 - np.arange(100), 32, pooled=True)
    assert rows_of(head, traits).tolist() == [*range(30), *[30] * 60, *[31] * 9, -1]


def test_places_count_from_the_latest_and_ties_share_theirs():
    times = [5, 9, 5, np.nan, 7, 7]
    profiles = Profiles.from_entries([0, 0, 0, 0, 2, 2], range(6), [1] * 6, (3, 6), times)
    assert places(profiles).tolist() == [2.5, 1, 2.5, 4, 1.5, 1.5]
    assert is_ordered(profiles, places(profiles)).tolist() == [True, False, False]


@pytest.mark.parametrize("bits", [8, 16])
def test_packing_loses_half_a_step_of_each_row(bits):
    matrix = RNG(0).normal(size=(4, 9)) * np.array([[1e-9], [0], [1], [1e9]])
    misses = abs(unpacked(packed("m", matrix, bits), "m") - matrix).max(axis=1)
    assert (misses <= abs(matrix).max(axis=1) * 1.02 / 2**bits).all()


def test_the_regression_on_tags_is_near_the_exact_solution():
    rng = RNG(0)
    tags = {item: [f"t{tag}" for tag in rng.integers(30, size=3)] for item in range(400)}
    design = features(Catalogue(range(400), tags=tags).traits)
    weights, rows, dense = rng.random(400), rng.normal(size=(400, 2)), design.toarray()
    exact = np.linalg.solve(dense.T * weights @ dense + 2 * np.eye(30), dense.T * weights @ rows)
    np.testing.assert_allclose(explained(design, weights, rows, 2), exact, atol=1e-4)


def test_rivals_stand_for_the_whole_catalogue():
    figures, use = Figures(devices=1, items=5000, scale=None), 1 / np.arange(10, 5010) ** 0.7
    rivals = chosen_rivals(figures, Catalogue(range(5000)).traits, use)
    assert rivals["rival_weights"].sum() == pytest.approx(5000, rel=0.15)


@pytest.mark.parametrize(("noise", "moved"), [(1, True), (3000, False)])
def test_a_tally_moves_the_blend_only_on_evidence(noise, moved):
    state = {"blends": np.array([[1.0, 0], [1, 0]]), "candidates": np.array([[0.0, 1], [-1, 0]])}
    # Only the second component puts the held-out event ahead of its rivals.
    leads = RNG(0).normal(size=(300, 2, 50)) - [[0], [2]]
    said = tallies(state, leads, np.ones((300, 50)), np.ones(300, bool))
    assert np.linalg.norm(said, axis=1).max() <= 1 + 1e-6
    unordered, ordered = chosen_blends(state, said.sum(axis=0), noise)
    assert unordered == pytest.approx([1, 0], abs=0.1)
    assert ordered == pytest.approx([0, 1] if moved else [1, 0], abs=0.2)
