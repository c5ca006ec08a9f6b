"""The neighbour queries' roles, against their plain twins and the published examples."""

import os
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from msgspec import structs
from support import example, example_ratings, planted_ratings, ratings_from

from hushrec.crypto.paillier.keys import PrivateKey
from hushrec.data.scale import Scale
from hushrec.errors import FormatError, InputError
from hushrec.models.item_knn import ItemKNN
from hushrec.models.neighbours.jukebox import Jukebox
from hushrec.models.neighbours.neighbourhood import PREDICTORS, SIMILARITIES
from hushrec.models.neighbours.public_part import PublicPart
from hushrec.models.user_knn import UserKNN
from hushrec.protocol.deployment import Policy
from hushrec.protocol.ledger import DAY, Moment
from hushrec.protocol.neighbours import queries, relay
from hushrec.protocol.neighbours.item_based import ItemBased
from hushrec.protocol.neighbours.query_terms import QueryTooLargeError
from hushrec.protocol.neighbours.querying import Querying
from hushrec.protocol.neighbours.relay import Relay
from hushrec.protocol.neighbours.rules import query_rules
from hushrec.protocol.neighbours.user_based import UserBased
from hushrec.protocol.publishing import Grant
from hushrec.protocol.recommender import promotion
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import MemoryStore, MemoryVault

TEA = example_ratings("tea_coffee")
SMALL = planted_ratings(users=6, items=10, density=0.7)
POLICY = Policy(min_cohort=2, allow_exact=True, research={"query_key_bits": 2048})
SETTINGS = [
    *({"similarity": name} for name in SIMILARITIES),
    *({"predictor": name} for name in PREDICTORS[1:]),
    {"similarity": "majority", "predictor": "majority"},
    {"baselines": True},
    {"neighbours": 2, "min_overlap": 2},
]


def with_rules(**rules):
    return structs.replace(POLICY, research=POLICY.research | rules)


@cache
def key():
    return PrivateKey.generate(2048)


class World:
    """A recommender's store and one for each device, all in memory."""

    def __init__(self, learner, ratings=SMALL, policy=POLICY):
        self.twin, self.ratings, self.policy = learner.fit(ratings), ratings, policy
        self.public_part, self.now, self.grant = PublicPart.of(self.twin), 0, None
        self.server, self.stores = MemoryStore(), {user: MemoryStore() for user in ratings.users}
        self.publish()

    def publish(self):
        with self.server.transaction() as records:
            kept = self.twin if isinstance(self.twin.learner, ItemKNN) else self.public_part
            promotion.publish(records, MemoryVault(), kept, None, 0)

    def profile(self, user):
        return self.ratings.profiles.take(self.ratings.users.positions(user))

    def desk(self, user):
        return Relay(self.server, self.policy, user, self.now, self.grant)

    def querying(self, user, policy=None, consent=True):
        store, desk = self.stores[user], self.desk(user)
        return Querying(store, desk, policy or self.policy, self.public_part, 1, consent=consent)

    def ask(self, user, peers=None, wait=0):
        peers = peers or len(self.ratings.users) - 1
        self.querying(user).ask_peers(key(), self.profile(user), peers, wait)

    def answer(self, users, policy=None, own_clock=None):
        now = Moment(self.now if own_clock is None else own_clock, self.now)
        return [self.querying(u, policy).answer_peers(self.profile(u), now) for u in users]

    def offers(self, user):
        return queries.OFFERS.decode(self.desk(user).offers())

    def result(self, user):
        with self.stores[user].snapshot() as records:
            return queries.RESULT.need(records).totals

    def queried(self, user):
        if isinstance(self.twin.learner, ItemKNN):
            self.querying(user).fetch_scores(key(), self.profile(user))
        else:
            self.ask(user)
            for _ in range(2):
                self.answer(self.ratings.users)
                self.querying(user).advance()
        return self.public_part.answered(self.result(user))

    def check(self, user):
        private, own, items = self.queried(user), self.ratings.of(user), self.ratings.catalogue
        ours, theirs = private.predict(own, items), self.twin.predict(own, items)
        assert ours.fallback.tolist() == theirs.fallback.tolist()
        assert not theirs.fallback.all()
        np.testing.assert_allclose(ours.values, theirs.values, rtol=0, atol=1e-4)
        scores = (model.scores(self.profile(user)) for model in (private, self.twin))
        np.testing.assert_allclose(*scores, rtol=0, atol=1e-4)


def refused(cause, act, *arguments):
    with pytest.raises(Refusal) as caught:
        act(*arguments)
    assert caught.value.cause is cause


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("method", [UserKNN, ItemKNN])
def test_a_private_query_equals_its_plain_twin(method, settings):
    World(method(**settings)).check("u0")


@pytest.mark.parametrize("scale", [Scale(-1000, 1000, 200), Scale(0, 0.01, 0.001)], ids=str)
@pytest.mark.parametrize(
    "learner",
    [
        UserKNN(similarity="msd", predictor="simple"),
        ItemKNN(),
        ItemKNN(similarity="majority", predictor="majority"),
    ],
    ids=["peers", "items", "wide"],
)
def test_on_other_scales(learner, scale):
    values = scale.low + (SMALL.profiles.values - 1) * scale.span / 5
    ratings = replace(SMALL, scale=scale, profiles=replace(SMALL.profiles, values=values))
    World(learner, ratings).check("u1")


def test_majority_weights_of_very_different_sizes_all_count():
    own = dict.fromkeys(range(16), 5)
    peers = {"twin": own | {"a": 1}, "opposite": dict.fromkeys(own, 1) | {"b": 2}}
    world = World(UserKNN(similarity="majority", gamma=0.001), ratings_from({"me": own} | peers))
    weights = world.twin.weights(world.profile("me"))
    assert weights.max() / weights[weights > 0].min() > 2.0**170
    world.check("me")


@pytest.mark.parametrize(
    ("similarity", "published", "weight"),
    [
        ("cosine", "cosine", lambda s: s),
        ("constrained-pearson", "constrained_pearson_c3", lambda s: s),
        ("manhattan", "manhattan", lambda d: 2 - d),
        ("msd", "msd", lambda d: 4 - d),
        ("kappa", "weighted_kappa", lambda s: s),
        ("pearson", None, lambda s: s),
    ],
)
def test_published_similarities(similarity, published, weight):
    expected = example("all_user_similarities")[1].get(published) or example("table_2_2")[1]
    world = World(UserKNN(similarity=similarity), TEA)
    protocol, peers = UserBased(world.public_part, 2048), ["Wim", "Jan", "Arnout"]
    asker = protocol.read_profile(protocol.encrypt(key(), world.profile("Aukje")), key().public)
    found = protocol.weights(key(), [protocol.compare(asker, world.profile(p)) for p in peers])
    assert found == pytest.approx([weight(expected[f"{p}-Aukje"]) for p in peers], abs=1e-9)


def test_published_predictions():
    def on_t3(learner):
        return World(learner, TEA).queried("Aukje").predict(TEA.of("Aukje"), "T3").values[0]

    expected = example("user_predictors")[1]
    assert on_t3(UserKNN(predictor="simple")) == pytest.approx(expected["simple"], abs=1e-4)
    above = expected["standard_threshold_0.3"]
    assert on_t3(UserKNN(threshold=0.3)) == pytest.approx(above, abs=1e-4)
    expected, world = example("item_based")[1], World(ItemKNN(), TEA)
    assert on_t3(ItemKNN()) == pytest.approx(expected["prediction"], abs=1e-4)
    world.queried("Aukje")
    support, deviation = world.result("Aukje")[:, TEA.catalogue.positions("T3")[0]]
    assert support == pytest.approx(expected["protocol_K"], abs=1e-4)
    total = expected["item_means"]["T3"] * support + deviation
    assert total == pytest.approx(expected["protocol_N"], abs=1e-4)


def test_published_jukebox_points():
    world = World(Jukebox(), TEA)
    for user, expected in example("jukebox")[1].items():
        items, scores = world.queried(user).recommend(TEA.of(user))
        assert {i: int(s) for i, s in zip(items, scores, strict=True) if s >= 1} == expected


def test_lengths_do_not_depend_on_ratings_and_no_reply_repeats():
    world = World(UserKNN())
    peers, items = UserBased(world.public_part, 2048), ItemBased(World(ItemKNN()).public_part, 2048)
    asker = peers.read_profile(peers.encrypt(key(), world.profile("u0")), key().public)
    ballot = queries.Ballot(2, peers.weigh(key(), np.array([0.0, 1.0]))[0][0])
    for send in (
        lambda own: peers.encrypt(key(), own),
        lambda own: items.encrypt(key(), own),
        lambda own: peers.compare(asker, own),
        lambda own: peers.vote(key().public, ballot, own),
    ):
        sent = [send(world.profile(user)) for user in ("nobody", "nobody", "u1")]
        assert len(set(map(len, sent))) == 1
        assert len(set(sent)) == 3


def test_peers_are_shuffled_afresh():
    world, orders = World(UserKNN()), set()
    protocol, peers = UserBased(world.public_part, 2048), SMALL.users.ids[1:]
    profile = protocol.encrypt(key(), world.profile("u0"))
    opening = queries.QueryOpening(queries.Query(1, key().public.to_bytes(), profile), 5, 0.0)
    asker = protocol.read_profile(profile, key().public)
    replies = {protocol.compare(asker, world.profile(peer)): peer for peer in peers}
    for _ in range(8):
        id = os.urandom(16).hex()
        world.desk("u0").open(id, queries.OPENING.encode(opening))
        for reply, peer in replies.items():
            world.desk(peer).reply(id, reply)
        told = world.desk("u0").progress(id)
        assert told == world.desk("u0").progress(id)
        orders.add(tuple(replies[reply] for reply in queries.PROGRESS.decode(told).replies))
        refused(Cause.NOT_FOUND, world.desk("u1").progress, id)
    assert len(orders) > 2


def test_offline_peers_are_left_out_and_the_minimum_holds_in_both_stages():
    world = World(UserKNN())
    world.ask("u0", wait=60)
    world.answer(["u1", "u2", "u3"])
    assert world.querying("u0").advance().stage == "comparing"
    world.now = 60
    assert world.querying("u0").advance().stage == "voting"
    world.now = 200
    assert world.answer(["u1", "u4"]) == [1, 0]
    assert world.querying("u0").advance().stage == "voting"
    world.answer(["u2"])
    assert world.querying("u0").advance().stage == "done"
    assert world.answer(["u3"]) == [0]
    present = UserKNN().fit(replace(SMALL, profiles=SMALL.profiles.take([1, 2])))
    expected = present.totals(world.profile("u0"))[:, 0]
    np.testing.assert_allclose(world.result("u0"), expected, atol=1e-4)


def test_a_vote_counts_once_and_never_after_the_total_was_shown():
    world = World(UserKNN())
    world.ask("u0", peers=3)
    assert world.answer(["u1", "u2", "u3", "u4"]) == [1, 1, 1, 0]
    world.querying("u0").advance()
    (offer,) = world.offers("u3")
    votes = UserBased(world.public_part, 2048).vote(key().public, offer.ballot, world.profile("u3"))
    for _ in range(2):
        world.desk("u3").vote(offer.id, votes)
    assert queries.PROGRESS.decode(world.desk("u0").progress(offer.id)).answered == 1
    world.answer(["u1"])
    shown = world.desk("u0").progress(offer.id)
    refused(Cause.ROUND_CLOSED, world.desk("u2").vote, offer.id, votes)
    assert world.desk("u0").progress(offer.id) == shown


@pytest.fixture
def outage(monkeypatch):
    """Sync a peer while the recommender takes no answers. Returns what the peer tried to send."""

    def sync(world, peer):
        tried = []

        def unreachable(_desk, _id, answer):
            tried.append(answer)
            raise Refusal(Cause.UNAVAILABLE, "cannot reach the recommender")

        with monkeypatch.context() as patch:
            for step in "reply", "vote":
                patch.setattr(Relay, step, unreachable)
            refused(Cause.UNAVAILABLE, world.answer, [peer])
        return tried

    return sync


def test_an_answer_outlasts_an_outage_unchanged_and_counts_once(outage):
    world = World(UserKNN(), policy=with_rules(daily_queries=1))
    world.ask("u0", peers=2)
    for stage in "voting", "done":
        assert outage(world, "u1") == outage(world, "u1")
        assert world.answer(["u1", "u2", "u1"]) == [1, 1, 0]
        assert world.querying("u0").advance().stage == stage


def test_forgetting_erases_an_unsent_answer_and_makes_no_other(outage):
    world = World(UserKNN())
    world.ask("u0")
    outage(world, "u1")
    with world.stores["u1"].transaction() as records:
        queries.forget_queries(records)
    assert world.answer(["u1"]) == [0]


def test_no_more_peers_are_asked_than_one_message_can_weigh():
    world = World(UserKNN(predictor="majority"), replace(SMALL, scale=Scale(1, 5, 0.04)))
    protocol = UserBased(world.public_part, 2048)
    [one], _ = protocol.weigh(key(), np.ones(1))
    assert len(queries.WEIGHTS.encode([one] * protocol.most_peers)) <= queries.MAX_QUERY_BYTES
    with pytest.raises(InputError, match="number of peers"):
        world.ask("u0", peers=protocol.most_peers + 1)


def test_a_device_needs_its_file_and_its_owner():
    world = World(UserKNN())
    refused(Cause.NOT_ALLOWED, world.querying, "u1", Policy())
    refused(Cause.NEEDS_CONSENT, world.querying, "u1", POLICY, False)


def test_a_peer_does_not_vote_in_a_cohort_under_its_own_minimum():
    world = World(UserKNN())
    world.ask("u0", peers=2)
    world.answer(["u1", "u2"])
    world.querying("u0").advance()
    assert world.answer(["u1"], structs.replace(POLICY, min_cohort=3)) == [0]
    assert world.answer(["u1"]) == [1]


def test_daily_limits_hold_for_peers_and_askers():
    assert query_rules(Policy()).daily_queries == 20
    world = World(UserKNN(), policy=with_rules(daily_queries=2))
    for asker in "u0", "u0", "u1", "u2":
        world.ask(asker)
    refused(Cause.OVER_QUOTA, world.ask, "u0")
    answers = []
    for world.now, own_clock in (DAY / 2, None), (DAY / 2, 0), (DAY, None), (1.5 * DAY, None):
        answers += world.answer(["u5"], own_clock=own_clock)
    assert answers == [2, 0, 0, 1]


@pytest.mark.parametrize("cause", ["age", "model"])
def test_a_query_expires_and_is_erased(cause):
    world = World(UserKNN())
    world.ask("u0")
    world.answer(["u1"])
    if cause == "age":
        world.now = queries.LIFETIME
    else:
        world.publish()
    assert world.offers("u2") == []
    relay.expire(world.server, world.now)
    assert not any(held for name, held in world.server._shelves.items() if "relay" in name)
    refused(Cause.NOT_FOUND, world.querying("u0").advance)
    assert world.querying("u0").advance() is None


def test_a_peer_answers_no_query_with_another_key_size_or_length():
    world = World(UserKNN())
    protocol = UserBased(world.public_part, 2048)
    with pytest.raises(FormatError, match="2048 bits, not the deployment's 3072"):
        UserBased(world.public_part, 3072).read_key(key().public.to_bytes())
    with pytest.raises(FormatError, match="expected 30 encrypted values"):
        protocol.read_profile(key().encrypt_each([1], 1).to_bytes(), key().public)
    with pytest.raises(InputError, match="packed"):
        protocol.read_profile(key().encrypt([1] * 30, 2**50).to_bytes(), key().public)
    world.ask("u0")
    assert world.answer(["u1"], with_rules(query_key_bits=3072)) == [0]


def test_a_peer_that_sends_garbage_gets_no_weight():
    world = World(UserKNN())
    protocol = UserBased(world.public_part, 2048)
    asker = protocol.read_profile(protocol.encrypt(key(), world.profile("u0")), key().public)
    good = protocol.compare(asker, world.profile("u1"))
    damaged = good[:-9] + os.urandom(8) + good[-1:]
    assert (protocol.weights(key(), [good, damaged]) != 0).tolist() == [True, False]


def test_a_catalogue_too_large_for_a_query_is_refused():
    public_part = PublicPart.of(UserKNN().fit(ratings_from({"x": {0: 1}}, items=range(50_000))))
    with pytest.raises(QueryTooLargeError, match="50,000 items"):
        UserBased(public_part, 2048)


def test_the_quota_limits_the_items_scored_in_a_period():
    world = World(ItemKNN())

    def scored():
        listed = world.queried("u0").recommend({}, 99).items
        assert len(listed) == (~np.isnan(world.result("u0")[0])).sum()
        return set(SMALL.catalogue.positions(listed))

    world.grant = Grant(3, 10.0)
    most_rated = np.argsort(-world.twin.averages.counts, kind="stable")
    assert scored() == scored() == set(most_rated[:3])
    world.grant = Grant(0, 20.0)
    refused(Cause.OVER_QUOTA, scored)
