"""The fast arithmetic beside plain integers, where its margins are smallest."""

import numpy as np
import pine_reference
import pytest
from pine_reference import Q
from proving import RAND, at_the_bound

from hushrec.crypto.pine import field, projections, xof

EDGES = [0, 1, 2**15, 2**20, Q // 2, Q // 2 + 1, 2**31, Q - 2**15 - 1, Q - 1]


def test_words_add_subtract_and_lift():
    left, right = np.array(np.meshgrid(EDGES, EDGES)).reshape(2, -1)
    words = field.residues(left), field.residues(right - Q)
    assert np.array_equal(field.add(*words), (left + right) % Q)
    assert np.array_equal(field.subtract(*words), (left - right) % Q)
    assert np.array_equal(field.lift(words[0]), (left + Q // 2) % Q - Q // 2)


@pytest.mark.parametrize("inner", [1, 2, 32, 33, 64, 128, 256])
def test_matrix_products_of_the_largest_elements(inner):
    generator = np.random.default_rng(inner)
    left = np.full((2, inner), Q - 2, np.uint64)
    right = generator.integers(Q - 100, Q, (inner, 5), np.uint64)
    assert field.product(left, right).tolist() == (left.astype(object) @ right % Q).tolist()


@pytest.mark.parametrize(
    "length", [1, 2, 3, 5, 63, 65, 2048, 2049, 6144, 6145, 16_384, 16_385, 49_155]
)
def test_projections_at_the_edges_of_tiles_and_blocks(length):
    vector = at_the_bound(length, 1883)
    share = np.random.default_rng(length).choice(EDGES, length).astype(np.uint32)
    assert projections.project_vector(RAND, vector).tolist() == pine_reference.project(RAND, vector)
    expected = [each % Q for each in pine_reference.project(RAND, share)]
    assert projections.project_share(RAND, share).tolist() == expected


def test_projections_of_a_share_are_exact_when_nothing_cancels(monkeypatch):
    monkeypatch.setattr(xof.Stream, "fill", lambda self, array: array.fill(0xFF))
    share = np.random.default_rng(0).choice([0x7FF07FFF, 0x7FEF7FFE], 12_288).astype(np.uint32)
    assert projections.project_share(RAND, share).tolist() == [int(share.sum()) % Q] * 100


def test_a_stream_goes_on_when_it_skips_more_words_than_it_spared(monkeypatch):
    monkeypatch.setattr(xof, "MODULUS", 2**31)
    monkeypatch.setattr(pine_reference, "Q", 2**31)
    expected = pine_reference.elements(pine_reference.stream(RAND[:32], 1), 20_000)
    assert xof.Stream(RAND[:32], xof.Usage(1)).words(20_000).tolist() == expected
