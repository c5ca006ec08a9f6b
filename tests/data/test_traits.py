import numpy as np

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Profiles
from hushrec.data.traits import find, keys_of

SHOP = Catalogue("abcd", tags={"a": ["x", "y"], "c": ["y"], "d": ["a"]})


def test_a_key_is_the_start_of_the_published_digest():
    # SHA-256("abc") starts ba 78 16 bf 8f 01 cf ea (FIPS 180-2).
    assert keys_of(["abc"]).tolist() == [0xEACF018FBF1678BA % 2**53]


def test_a_tag_has_one_key_everywhere_and_never_that_of_an_item():
    traits = SHOP.traits
    assert traits.take([2]).tags.tolist() == Catalogue("z", tags={"z": "y"}).traits.tags.tolist()
    assert (find(traits.keys, traits.tags) == -1).all()
    assert find(traits.keys, keys_of("dza")).tolist() == [3, -1, 0]


def test_compacted_profiles_stand_for_the_same_items():
    whole = Profiles.of_one({"d": 1, "a": 2}, SHOP, None)
    short = whole.compacted()
    assert short.item_count == 2
    for before, after in zip(
        *(each.traits.take(each.items).arrays().values() for each in (whole, short)), strict=True
    ):
        assert before.tolist() == after.tolist()


def test_near_vectors_share_tags_and_an_added_item_changes_none():
    rng = np.random.default_rng(0)
    vectors = 5 + np.tile(rng.normal(size=(600, 16)), (2, 1)) + rng.normal(0, 0.2, (1200, 16))
    vectors[-1] = 0
    tags = Catalogue(range(1200), vectors=vectors).all_tags

    def shared(gap):
        return np.mean([len({*tags[item]} & {*tags[item + gap]}) for item in range(500)])

    assert shared(600) > 4 > 0.6 > shared(1)
    assert tags[1199] == ()
    assert Catalogue(range(1100), vectors=vectors[:1100]).all_tags[7] == tags[7]
