import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from hushrec import Catalogue, Event, Ranking
from hushrec.crypto.signing import Signer
from hushrec.data.generated import shop_ratings
from hushrec.errors import FormatError, InputError
from hushrec.models.catalogue import shelf as shelving
from hushrec.protocol.deployment import Address, Deployment, Policy, SumKeys
from hushrec.protocol.device.downloads import Downloads
from hushrec.protocol.device.sync import run
from hushrec.protocol.recommender import items, promotion, shelf_editions, versions
from hushrec.protocol.recommender.publisher import Publisher
from hushrec.protocol.recommender.trainings import Trainings
from hushrec.protocol.shelves import ShelfChange
from hushrec.protocol.store import MemoryStore, MemoryVault
from hushrec.protocol.sums.registry import sum_with_keys

KEY = bytes(range(32))
DEPLOYMENT = Deployment(
    devices=1,
    recommender_key=Signer(KEY).public,
    model_key=KEY,
    recommender=Address(url=""),
    policy=Policy(),
    sum=SumKeys(name="masks", keys=(KEY,)),
)


class Shop:
    def __init__(self):
        self.store = MemoryStore()
        trainings = Trainings(self.store, sum_with_keys("masks", (KEY,)))
        self.publisher = Publisher(trainings, DEPLOYMENT.policy, KEY, KEY)

    def change(self, add=(), withdraw=(), now=0):
        with self.store.transaction() as records:
            added = add if isinstance(add, Catalogue) else Catalogue(add)
            items.change(records, added, withdraw, now)

    def answer(self, request):
        if request.kind == "notice":
            return self.publisher.notice("", 0)
        return self.publisher.download(request.kind, request.name)


class Phone:
    def __init__(self):
        self.store = MemoryStore()

    def sync(self, shop):
        """The bytes of each kind."""
        sizes = {}

        def answer(request):
            sizes[request.kind] = len(reply := shop.answer(request))
            return reply

        assert run(Downloads(self.store, DEPLOYMENT).latest(), answer)[1] is None
        return sizes

    @property
    def model(self):
        return Downloads(self.store, DEPLOYMENT).personal.model(self.store)


def assert_current(phone, shop):
    whole, gone = items.catalogue(shop.store), items.withdrawn(shop.store)
    expected = shelf_editions.shelf_of(versions.current_model(shop.store), whole, gone)
    assert phone.model.catalogue.to_bytes() == expected.to_bytes()


DAY = st.tuples(
    st.sampled_from("abcdefgh"),
    st.sampled_from(["", "A", "B"]),
    st.lists(st.sampled_from("xyz"), max_size=2),
    st.booleans(),
    st.booleans(),
)


@given(st.lists(DAY, min_size=1, max_size=12), st.sampled_from([2, 1_000]))
def test_differences_lead_to_todays_shelf_whichever_days_are_missed(days, memory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shelving, "MOST_ITEMS", 4)
        patch.setattr(shelf_editions, "_KEPT_PAST_ROWS", memory)
        shop, daily, rare = Shop(), Phone(), Phone()
        for now, (item, title, tags, withdrawn, comes) in enumerate(days):
            added = Catalogue([item], {item: title}, tags={item: tags})
            shop.change(added, [item] * withdrawn, now)
            for phone in [daily, rare][: 1 + comes]:
                phone.sync(shop)
                assert_current(phone, shop)


def test_a_change_costs_its_own_size_and_the_notice_never_grows():
    shop, daily, rare = Shop(), Phone(), Phone()
    shop.change(catalogue := shop_ratings(10, 3_000).catalogue)
    first = daily.sync(shop)
    rare.sync(shop)
    for day in range(5):
        shop.change([f"new {day}"], [catalogue[day]], now=2e9 + day)
        assert daily.sync(shop)["shelves"] < 600 < first["shelves"] / 20
    assert rare.sync(shop)["shelves"] < 1_000
    assert rare.sync(shop).keys() == {"notice"}
    shop.change(withdraw=catalogue)
    assert rare.sync(shop)["notice"] == first["notice"]
    assert rare.model.recommend({}, 99).items == [f"new {day}" for day in (4, 3, 2, 1, 0)]


def test_a_new_item_is_listed_without_a_training_and_a_withdrawn_one_never(monkeypatch):
    monkeypatch.setattr(shelving, "MOST_ITEMS", 100)
    shop, phone, ratings = Shop(), Phone(), shop_ratings(200, 300)
    shop.change(whole := ratings.catalogue)
    promotion.publish(shop.store, MemoryVault(), Ranking(rank=4).fit(ratings, seed=0), None, 0)
    assert phone.sync(shop).keys() == {"notice", "shelves", "models"}
    listed = phone.model.catalogue
    absent, history = next(item for item in whole if item not in listed), [Event(listed[0])]
    new = Catalogue(["new"], tags={"new": whole.tags_of(listed[0])})
    shop.change(new, [absent, listed[1]], now=2e9)
    assert phone.sync(shop).keys() == {"notice", "shelves"}
    assert_current(phone, shop)
    assert "new" in phone.model.recommend(history).items
    assert phone.model.rank(history, [absent, listed[1], listed[2]]).items == [listed[2]]


def test_a_shelf_that_changes_in_mid_sync_or_is_lost_is_fetched_again():
    shop, phone, later = Shop(), Phone(), ["b"]
    shop.change(["a"])

    def answer(request):
        if request.kind == "shelves" and later:
            shop.change([later.pop()])
            shop.publisher.editions.digest()
        return shop.answer(request)

    run(Downloads(phone.store, DEPLOYMENT).latest(), answer)
    assert phone.model.catalogue.ids == ("a", "b")
    phone.store.write("shelf", {"": b"damaged"})
    with pytest.raises(FormatError, match="sync again"):
        phone.model.recommend({})
    phone.sync(shop)
    assert_current(phone, shop)


def test_a_change_that_does_not_fit_is_refused():
    one, flags = Catalogue(["a"]), np.array([True, False])
    good = ShelfChange.of(b"", b"", flags[:1], flags, Catalogue(["b"]).to_bytes())
    assert good.applied(one).ids == ("b", "a")
    for bad in (
        replace(good, difference=good.difference[:20]),
        replace(good, difference=b"junk"),
        ShelfChange.of(b"", b"", flags, flags, one.to_bytes()),
        ShelfChange.of(b"", b"", flags[:1], flags, one.to_bytes()),
    ):
        with pytest.raises(FormatError, match="malformed"):
            bad.applied(one)


def test_items_keep_what_a_change_leaves_out_and_vectors_give_the_same_tags_in_parts():
    rng, ids, shop = np.random.default_rng(0), [f"i{n}" for n in range(1_500)], Shop()
    whole = Catalogue(ids, tags={"i0": ["red"]}, vectors=rng.normal(1, size=(1_500, 6)))
    for now, part in enumerate(np.split(np.arange(1_500), [300, 1_200])):
        shop.change(whole.subset(part), now=now)
    shop.change(Catalogue(["i1400"], tags={"i1400": ["blue"]}), now=9)
    stored = items.catalogue(shop.store)
    assert [stored.tags[n] for n in range(1_400)] == [whole.all_tags[n] for n in range(1_400)]
    assert stored.tags[1_400] == ("blue", *whole.all_tags[1_400])
    assert stored.added[[0, 300, 1_400]].tolist() == [0, 1, 2]
    with pytest.raises(InputError, match="all items at once"):
        shop.change(Catalogue(["more"], vectors=[[1, 2]]))
