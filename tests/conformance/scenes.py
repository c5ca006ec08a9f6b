"""Scenes: what a recommender serves, and what an app then asks of its device."""

from itertools import product

import msgspec
import numpy as np
from conformance.cases import DEVICES, EPSILON, HELPER, NOW, altered, planned, text
from msgspec.structs import replace
from support import STARS

from hushrec.crypto.sealing import Sealer, Unsealer
from hushrec.crypto.signing import Signer
from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Profiles
from hushrec.io.documents import document_bytes
from hushrec.models.pulse.trending import Trends
from hushrec.models.sums import NoisySum
from hushrec.protocol import publishing as published
from hushrec.protocol.deployment import Address, Deployment, Policy, SumKeys
from hushrec.protocol.ledger import DAY, Budget
from hushrec.protocol.plan import Turn
from hushrec.protocol.recommender.shelf_editions import without_shelf
from hushrec.protocol.shelves import ShelfChange, change_name

SIGNER, MODEL_KEY = Signer(b"r" * 32), b"m" * 32
KEYS = SIGNER, Sealer(Unsealer(MODEL_KEY).public)

TRAITS = np.array([*product(range(5), range(6), range(5))])
TAGS = {f"i{n}": [f"kind {a}", f"brand {b}", f"colour {c}"] for n, (a, b, c) in enumerate(TRAITS)}
TAGS["i7"] = []
CATALOGUE = Catalogue(TAGS, tags=TAGS, added=NOW - DAY * (300 - np.arange(len(TAGS))))
NEW = {"new": ["kind 1", "brand 2"], "café": ["kind 3", "never seen"], "plain": []}
LATER = CATALOGUE.extended(Catalogue(NEW, {"new": "New"}, tags=NEW, added=[NOW] * 3))


def crowd(scale):
    rng = np.random.default_rng(0)
    liking = rng.normal(size=(DEVICES, 5))[:, TRAITS[:, 0]] + rng.normal(0, 0.7, len(TAGS))
    liking += 0.5 * rng.normal(size=(DEVICES, 6))[:, TRAITS[:, 1]]
    people, items = np.nonzero(liking + rng.gumbel(size=liking.shape) > 3)
    values = np.clip(np.round(2 + liking[people, items]), 1, 5)
    times = rng.random(len(items))
    return Profiles.from_entries(people, items, values, liking.shape, times).of(CATALOGUE)


def person(scale, events, said=0, spent=0.0):
    """As an export. Each event is (item, value, days ago, tags)."""
    entries = [
        [n, item, value or 0, None if ago is None else NOW - ago * DAY, tags, value is None]
        for n, (item, value, ago, *tags) in enumerate(events, 1)
    ]
    body = {
        "scale": scale and [scale.low, scale.high],
        "events": entries,
        "marks": [said, said, 0, 2, 12_345_678 + len(events), b""],
        "spent": {"an old phone": [3 * spent, spent, 1]},
        "debits": [[NOW - DAY, NOW - DAY, spent / 9, True], [NOW - 99, NOW - 99, spent, False]],
        "plans": [[bytes(32), NOW - DAY, NOW - DAY, spent, [0, 2], True, 1000]],
    }
    return text(msgspec.msgpack.encode(["hushrec/export", 1, body]))


SHORT = [("i31", 5, 9), ("i40", 4, 3), ("i44", 1, 2), ("i36", 4, 1), ("i40", 5, 0.5)]
UNDATED = [(f"i{n}", 1 + n % 5, None) for n in range(3, 150, 13)]
LONG = [(f"i{n}", 1 + n % 4, 12 - n // 8) for n in range(2, 90, 5)]
ODD = [("rare", 5, 4, "kind 2", "brand 1"), ("i7", 2, 3, "colour 0"), ("unknown", 3, 2)]
ODD += [("i149", 4, 1), ("i60", 5, 1), ("i60", None, 0.5), ("i61", None, 0)]


def people(scale):
    told = ([],), ([("i12", 4, 1)],), (SHORT,), (UNDATED,), (LONG + ODD, 14, 6.0)
    return [person(scale, *each) for each in told]


class Scene:
    def __init__(self, scale, people=(), shelf=CATALOGUE):
        self.scale, self.people, self.steps = scale, people, []
        self.notice = published.Notice(device="ana", time=NOW, model=None, grant=None)
        self.replies, self.shelf = {}, Catalogue([])
        self.stock(shelf)

    def given(self):
        deployment = Deployment(
            devices=DEVICES,
            recommender_key=SIGNER.public,
            model_key=MODEL_KEY,
            recommender=Address(url="https://recommender.invalid"),
            policy=Policy(scale=self.scale, budget=Budget(EPSILON), report_kb=32),
            sum=SumKeys(name="proved", keys=HELPER.public_keys),
        )
        toml = document_bytes(deployment, "For the conformance vectors.").decode()
        return {"deployment": toml, "time": NOW, "people": self.people, "steps": self.steps}

    def call(self, verb, *arguments, **options):
        self.steps.append({"verb": verb, "arguments": arguments, "options": options})

    def sync(self, about, plan=None, turn=None, state=None, keys=KEYS, encoded=None):
        turn = turn or Turn(0, 0)
        if state is not None:
            name = published.state_name(plan.round(turn))
            state = published.RoundState(plan.digest, turn, state)
            self.replies[f"/v2/states/{name}"] = published.ROUND_STATE.issue(state, *KEYS)
        rounds = [published.OpenRound(encoded or plan.encoded, turn, False)] if plan else []
        notice = published.NOTICE.issue(replace(self.notice, rounds=rounds), *keys)
        served = {
            path: text(each) for path, each in (self.replies | {"/v2/notice": notice}).items()
        }
        self.steps.append({"about": about, "serve": served})
        self.replies = {}

    def stock(self, shelf):
        """As a difference from the last one."""
        old, base, result = self.shelf, self.notice.shelf, bytes([len(self.steps)] * 32)
        same = {item for item in old if item in shelf and item not in shelf.withdrawn}
        kept = np.array([item in same for item in old], bool)
        fresh = np.array([item not in same for item in shelf])
        items = shelf.subset(np.flatnonzero(fresh)).to_bytes()
        change = published.SHELF_CHANGE.issue(
            ShelfChange.of(base, result, kept, fresh, items), *KEYS
        )
        self.replies[f"/v2/shelves/{change_name(base, result)}"] = change
        self.shelf, self.notice = shelf, replace(self.notice, shelf=result)

    def serve(self, model, version, as_candidate=False):
        id = bytes([version] * 16)
        served = without_shelf(model).served() if model else b"from a later release"
        message = published.PublishedModel(version, served, id)
        self.replies[f"/v2/models/{id.hex()}"] = published.MODEL.issue(message, *KEYS)
        names = {"candidate_id": id} if as_candidate else {"model": version, "model_id": id}
        self.notice = replace(self.notice, **names)

    def trend(self, blend):
        keys, id = CATALOGUE.traits.keys[30:70], bytes([blend] * 16)
        logs = np.append(np.random.default_rng(0).random((2, 40)) * 3, [[-1], [-2]], axis=1)
        trends = Trends(keys, *logs.astype(np.float32), blend, NOW - 1.0)
        self.replies[f"/v2/trends/{id.hex()}"] = published.TRENDS.issue((id, trends), *KEYS)
        self.notice = replace(self.notice, trends_id=id)

    def train(self, plan, earlier=None, shown=True):
        """In the clear, with a sync in each round."""
        learner, figures, profiles = plan.learner, plan.figures, crowd(self.scale)
        state = learner.start(figures, CATALOGUE, np.random.default_rng(0), earlier)
        for number, round in enumerate(plan.rounds()):
            public = {name: np.asarray(state[name]) for name in learner.shapes(figures, number)}
            if shown:
                turned = {"leave_out": np.array(number % 2)} if "leave_out" in public else {}
                self.sync(f"{plan.model}, step {number}", plan, round.turn, public | turned)
            total = learner.terms(figures, number, public, profiles).added(round.step)
            noise = round.noise(DEVICES) * round.grid
            state = learner.update(
                figures, number, state, NoisySum.of(round.step, total, DEVICES, noise)
            )
        return learner.model(figures, CATALOGUE, learner.parameters(figures, state))

    def browse(self):
        self.call("recommend")
        self.call("recommend", n=6, exclude=["i33"], with_tags=["kind 1"], without_tags=["brand 0"])
        self.call("recommend", n=5, repeats=True, variety=0.4)
        self.call(
            "rank", {"i3": [], "i61": [], "i50": [], "i32": [], "far": ["kind 1"], "bare": []}
        )


def training(scale, model, settings):
    scene = Scene(scale, people(scale))
    trained = scene.train(planned(model, settings, CATALOGUE, scale))
    warm = planned(model, settings | {"rounds": 2}, CATALOGUE, scale, trained, pacing="live")
    scene.train(warm, trained)
    hashed = planned(model, settings, Catalogue(range(5000)), scale)
    scene.sync("a hashed census", hashed, state={})
    scene.serve(trained, 1)
    scene.sync("the model")
    scene.call("recommend")
    scene.call("import_export", person(scale, SHORT))
    scene.browse()
    scene.call("similar_items", "i31", n=5)
    scene.call("similar_items", "far", n=3, tags=["kind 1", "brand 3"])
    scene.call("explain", ["i31", "nowhere", *CATALOGUE.ids[::6]])
    scene.stock(LATER.subset(range(1, len(LATER))).withdrawing(["i50", "i35"]))
    scene.sync("new and withdrawn items")
    scene.call("recommend", n=12)
    scene.call("import_export", person(scale, LONG + ODD))
    scene.browse()
    return scene


def pulse(scale, model, settings):
    scene = Scene(scale, people(scale))
    scene.call("import_export", person(scale, SHORT))

    def sync(about, settings, **order):
        order = {"track": "pulse", "pacing": "live", "mu": 1.0} | order
        plan = planned("pulse", settings, CATALOGUE, scale, **order)
        scene.sync(about, plan, state={"unused": np.array(len(scene.steps))})
        scene.browse()

    sync("before anything is known", {})
    scene.trend(5)
    sync("trends, and no model", {})
    trained = scene.train(planned(model, settings, CATALOGUE, scale), shown=False)
    scene.serve(trained, 1, as_candidate=True)
    sync("a candidate", {"models": True, "since": NOW - 2.5 * DAY})
    scene.notice = replace(scene.notice, model=1, model_id=bytes([1] * 16), candidate_id=b"")
    sync("the candidate is promoted, with no download", {"models": True})
    scene.trend(3)
    scene.stock(LATER)
    sync("another blend", {})
    scene.notice = replace(scene.notice, trends_id=b"")
    other = planned("ranking", {"rank": 2, "rounds": 3}, CATALOGUE, scale)
    scene.serve(scene.train(other, shown=False), 2, as_candidate=True)
    sync("a training's own tally", {"counts": False}, pacing="", held_out=0.5)
    sync("a model and a candidate, without trends", {"models": True})
    scene.serve(None, 3, as_candidate=True)
    sync("a candidate that does not open", {"models": True})
    scene.serve(None, 4)
    scene.sync("a model that does not open")
    scene.call("model_version")
    return scene


def plans():
    scene, plan = Scene(STARS), planned("ranking", {"rank": 2, "rounds": 2}, scale=STARS)
    state, (first, second) = {"listed": np.arange(20)}, msgspec.to_builtins(plan.steps)
    figures = msgspec.to_builtins(plan.figures)
    scene.sync("accepted", plan, state=state)
    for about, changes in {
        "no noise": {"mu": None, "sum": "masks"},
        "another sum": {"sum": "masks"},
        "another helper's key": {"keys": bytes(32)},
        "key holders": {"colluders": 2},
        "a research model": {"model": "item-knn"},
        "a model named like a property": {"model": "constructor"},
        "a pulse in place of a training": {"model": "pulse", "settings": {}},
        "another scale": {"figures": figures | {"scale": {"low": 0, "high": 5, "step": 1}}},
        "a small cohort": {"min_cohort": 99},
        "more than the budget": {"mu": plan.mu * 1.000001},
        "a large report": {"steps": [first | {"rows": 10_000}, second]},
        "sizes that are not the model's": {"steps": [first, second | {"width": 3}]},
        "too fine a grid": {"steps": [first, second | {"precision": 11}]},
        "a sum that could wrap around": {"max_cohort": 2_000_000, "mu": 0.001},
        "an unknown field": {"bonus": 1},
        "an unknown setting": {"settings": plan.settings | {"bonus": 1}},
    }.items():
        scene.sync(about, plan, encoded=altered(plan, **changes))
    scene.sync("a round beyond the last", plan, Turn(6, 1))
    scene.sync("no key of its own", replace(plan, key=b""), state=state)
    scene.sync("a state of the wrong shape", plan, state={"listed": np.arange(19)})
    scene.sync("a state that is not finite", plan, state={"listed": np.full(20, np.nan)})
    scene.sync("a state with another array", plan, state=state | {"more": np.zeros(1)})
    scene.notice = replace(scene.notice, helper_key=HELPER.key_digest)
    scene.sync("keys that are rotating", replace(plan, keys=bytes(32)), state=state)
    scene.sync("another signer", keys=(Signer(bytes(32)), KEYS[1]))
    return scene


def own_records(scale):
    scene = Scene(scale)
    scene.call("recommend")
    scene.call("import_export", person(scale, LONG + ODD, 14, 2.0))
    scene.call("import_export", person(scale, LONG + ODD, 14, 2.0))
    scene.call("import_export", person(scale, SHORT + ODD, 2, 1.0))
    scene.call("import_export", person(None if scale else STARS, SHORT))
    for item, value in (7, 2), ("cafe\u0301", 3), ("café", 4), ("i60", 1), ("i1", -1), (" ", 3):
        scene.call("rate", item, value)
    scene.call("rate", "i2", 3, time=1000 * NOW)
    scene.call("rate", "i9", 3, time=5, tags=["b", "a", "b"])
    scene.call("dismiss", "i40")
    scene.call("import_ratings", {"i9": 2, "i31": 5, "i100": 1}, {"i100": 77})
    scene.call("ratings")
    undone = {"item": "i40", "value": 2, "time": 9, "tags": [], "dismissed": False}
    scene.call("restore", "i40", [undone, undone | {"item": "i41"}])
    scene.trend(1)
    scene.notice = replace(scene.notice, grant=published.Grant(4, NOW + DAY))
    scene.sync("a quota")
    scene.call("recommend", n=3)
    scene.call("recommend", n=6)
    scene.call("rank", ["i0"])
    scene.call("budget")
    scene.call("export")
    scene.call("forget", [f"i{n}" for n in range(100)])
    scene.call("events")
    scene.call("budget")
    return scene


def scenes():
    factors, ranking = ("factors", {"rank": 3, "rounds": 5}), ("ranking", {"rank": 8, "rounds": 5})
    for name, scene in {
        "plans to accept and refuse": plans(),
        "factors": training(STARS, *factors),
        "ranking": training(None, *ranking),
        "the pulse with factors": pulse(STARS, *factors),
        "the pulse with ranking": pulse(STARS, *ranking),
        "a person's ratings": own_records(STARS),
        "a person's plays": own_records(None),
    }.items():
        yield name, scene.given()
