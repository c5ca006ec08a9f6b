import msgspec
import numpy as np
import pytest

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Profiles
from hushrec.errors import FormatError, InputError


def described(catalogue):
    return {
        item: (
            catalogue.title(item),
            catalogue.tags_of(item),
            None if np.isnan(catalogue.added[at]) else catalogue.added[at],
            catalogue.vectors[at].tolist(),
        )
        for at, item in enumerate(catalogue)
    }


@pytest.fixture
def shop():
    return Catalogue(
        ["mug", 7, "hat"],
        {"mug": "Mug"},
        ["hat"],
        tags={"mug": ["kitchen", "gift", "gift"], "hat": "wear", "gone": ["never"]},
        added={7: 100},
        vectors={"mug": [1, 2], "hat": [3, 4]},
    )


def test_details_survive_saving_and_subsets(shop):
    expected = {
        "mug": ("Mug", ("gift", "kitchen"), None, [1, 2]),
        "7": ("7", (), 100, [0, 0]),
        "hat": ("hat", ("wear",), None, [3, 4]),
    }
    assert shop.tag_names == ("gift", "kitchen", "wear")
    assert described(Catalogue.from_bytes(shop.to_bytes())) == expected
    assert described(shop.withdrawing([7])) == expected
    part = shop.subset([2, 1])
    assert described(part) == {item: expected[item] for item in ("hat", "7")}
    assert (part.ids, part.tag_names, part.withdrawn) == (("hat", "7"), ("wear",), {"hat"})


def test_extending_replaces_only_what_the_other_catalogue_knows(shop):
    more = Catalogue(
        ["pen", "mug", 7], tags={"pen": ["gift"], "mug": ["cup"]}, added=[5, 6, np.nan]
    )
    assert described(shop.extended(more)) == {
        "mug": ("Mug", ("cup",), 6, [1, 2]),
        "7": ("7", (), 100, [0, 0]),
        "hat": ("hat", ("wear",), None, [3, 4]),
        "pen": ("pen", ("gift",), 5, [0, 0]),
    }
    with pytest.raises(InputError, match="3 values and the others 2"):
        shop.extended(Catalogue(["mug"], vectors=[[1, 2, 3]]))


def test_version_1_opens_and_saves_even_with_an_id_that_is_now_refused():
    old = msgspec.msgpack.encode(("hushrec/catalogue", 1, (["a", " "], {"a": "A"}, [" "])))
    again = Catalogue.from_bytes(Catalogue.from_bytes(old).extended(Catalogue(["b"])).to_bytes())
    assert (again.ids, again.titles, again.withdrawn) == (("a", " ", "b"), {"a": "A"}, {" "})


def test_tags_that_point_outside_their_table_are_malformed(shop):
    kind, version, body = msgspec.msgpack.decode(shop.to_bytes())
    body[3][0].pop()
    with pytest.raises(FormatError, match="do not fit"):
        Catalogue.from_bytes(msgspec.msgpack.encode((kind, version, body)))


@pytest.mark.parametrize("item", ["", " \t", "a\0b", "x" * 5000], ids=len)
def test_blank_nul_and_huge_ids_are_refused(item):
    with pytest.raises(InputError, match="item id") as refusal:
        Catalogue(["a", item])
    assert len(str(refusal.value)) < 200


def test_times_follow_their_entries(shop):
    own = Profiles.from_entries([1, 0, 1], [2, 1, 0], [5, 4, 3], (2, 3), [50, 40, 30])
    kept = own.keep(own.values > 3)
    for each in (own, own.take([1, -1, 0]), own.between(1, 2), own.transposed(), kept):
        assert (each.times == 10 * each.values).all()
    one = Profiles.of_one({"hat": 1, "gone": 2, 7: 3}, shop, None, {"7": 70, "gone": 9})
    np.testing.assert_equal(one.times, [70, np.nan])
