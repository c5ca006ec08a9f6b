"""Keep a sample of all that this release stores: `python keep.py`, when a format changes.

It writes fixtures/stored/VERSION.zip. The keys in it are test keys.
"""

import json
import shutil
import sys
import tempfile
import time
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).parent.parent))

from deployed import POLICY, RATINGS, enrolled, eventually, finish, running, start, training
from msgspec.structs import replace
from partners import Partners, halves
from support import FIXTURES

from hushrec.io.link import Link
from hushrec.models.registry import LEARNERS, learner_named
from hushrec.partner.company import Company
from hushrec.partner.similarity.asking import Zeros
from hushrec.protocol.deployment import Address
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.sums.base import Sharing
from hushrec.service import setup
from hushrec.service.partner.folder import PartnerFolder


def models(root):
    scores = {}
    for name in LEARNERS:
        model = learner_named(name, {}).fit(RATINGS, seed=0)
        model.save(root / f"{name}.model")
        scores[name] = model.recommend({"i0": 5, "i1": 2}).scores
    return scores


def deployment(root):
    """One finished training, and a second in which u0 has reported and u1 has yet to send."""
    with running(root) as local:
        devices = enrolled(local, root)
        local.operator.set_quota(100)
        start(local)
        finish(local, devices)
        local.operator.withdraw_items(["i2"])
        start(local, warm=True)
        devices[0].sync()
        down = Refusal(Cause.UNAVAILABLE, "the network is down")
        with patch.object(Link, "post", side_effect=down), suppress(Refusal):
            devices[1].sync()
        device = devices[1]
        seen = {
            "ratings": device.ratings,
            "items": device.recommend().items,
            "lifetime_epsilon": device.budget().lifetime_epsilon,
        }
    for log in root.glob("*.log"):
        log.unlink()
    return seen


def schedule(root):
    """A schedule's first training, in whose second round u0 has reported and shown three items."""
    with running(root) as local:
        devices = enrolled(local, root)
        local.operator.set_quota(5)
        start(local)
        finish(local, devices)
        start(local, per_period=4, warm=True)
        for device in devices:
            device.sync()
        eventually(lambda: training(local).turn.number == 1)
        devices[0].sync()
        items, spent = devices[0].recommend(3).items, devices[0].budget()
    for log in root.glob("*.log"):
        log.unlink()
    return {"time": time.time(), "items": items, "epsilon": spent.period_epsilon}


def keys(root):
    public, options = (
        root / "recommender" / "public.toml",
        {"sharing": Sharing(2048, 2, 2), "min_cohort": 3},
    )
    for name in ("paillier", "elgamal"):
        setup.init_helper(
            root / name, Address(url="http://127.0.0.1:1"), public, sum=name, **options
        )
        setup.init_dealer(root / f"threshold-{name}", public, sum=f"threshold-{name}", **options)


def queries(root):
    """u0's query is answered, u1's lacks two votes, and u2's has one reply."""
    rules = {"query_key_bits": 2048, "private_scores": True}
    policy = replace(POLICY, models=("user-knn", "item-knn"), research=rules)
    with running(root, policy) as local:
        devices = u0, u1, u2, u3 = enrolled(local, root)
        local.operator.set_quota(100)
        for model in ("item-knn", "user-knn"):
            start(local, model, {"min_overlap": 1}, exact=True)
            finish(local, devices)
            u0.ask()
        for device in (u1, u2, u3, u0) * 2:
            device.sync()
        u1.ask()
        for device in (u0, u2, u3, u1):
            device.sync()
        u2.ask()
        u0.sync()
        down = Refusal(Cause.UNAVAILABLE, "the network is down")
        with patch.object(Link, "post", side_effect=down), suppress(Refusal):
            u3.sync()
        answered = u0.recommend()
        assert not answered.fallback
    for log in root.glob("*.log"):
        log.unlink()
    return {"time": time.time(), "items": answered.items, "scores": answered.scores}


def partner_folders(root):
    a, b = (PartnerFolder.create(root / side, side, key_bits=2048) for side in "AB")
    a.trust(b.path / "public.toml")
    b.trust(a.path / "public.toml")
    return a, b


def slides(root):
    """Every scheme was used, zeros are left, one list of two is made, and a new match has begun."""
    a, b = partner_folders(root)
    schemes = "basic", "precomputed", "nearest", "precomputed-nearest", "joint"
    partners = Partners(*map(Company, halves(6, 8)), key=b.paillier_key())
    with closing(a.open_store()) as partners.store_a, closing(b.open_store()) as partners.store_b:
        partners.restart(predictions=dict.fromkeys(schemes, 100))
        partners.matched()
        zeros = Zeros(partners.key, partners.store_b)
        zeros.prepare(20, lambda *_: None)
        predictions = {name: partners.predict("u1", ["i1"], name)[0].item() for name in schemes}
        listed = next(partners.guest.recommend(partners.b.positions(["u1", "u2"]), 2, "basic"))
        partners.restart(names=False)
        partners.guest.match(again=True)
        return {
            "predictions": predictions,
            "list": listed.items,
            "zeros": len(zeros),
            "logs": {side: partners.log(side) for side in "AB"},
        }


def partnership(root):
    a, b = partner_folders(root)
    partners = Partners(*map(Company, halves(20, 8)))
    with closing(a.open_store()) as partners.store_a, closing(b.open_store()) as partners.store_b:
        partners.restart(tastes=True)
        partners.matched().predict("u7", ["i1"], "tastes")
        return {"log": partners.log("A"), "reply": partners.wire[-1][2].hex()}


if __name__ == "__main__":
    archive = FIXTURES / "stored" / version("hushrec")
    assert not Path(f"{archive}.zip").exists(), "a release's sample is never replaced"
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        expected = {
            "models": models(root),
            "device": deployment(root),
            "partner": partnership(root),
        }
        keys(root)
        for make in (queries, schedule, slides):
            (part := root / make.__name__).mkdir()
            (part / "expected.json").write_text(json.dumps(make(part)))
        (root / "expected.json").write_text(json.dumps(expected))
        shutil.make_archive(str(archive), "zip", root)
