"""What any release stored still opens, whole. `keep.py` made the samples."""

import pytest
from deployed import RATINGS
from hushrec.device.reporting import PENDING

import hushrec
from hushrec.device.keyholder import SHARE
from hushrec.io.sqlite import FileStore
from hushrec.protocol.device.reports import Task, new_credential
from hushrec.protocol.helper import Helper
from hushrec.protocol.messages import REPORT
from hushrec.protocol.recommender import items, versions
from hushrec.service.database import SqlStore
from hushrec.service.folders import HelperFolder, RecommenderFolder
from hushrec.service.recommender import enrolment
from hushrec.service.recommender.scheduler import Scheduler


def helper_in(folder):
    own = HelperFolder.read(folder)
    store = SqlStore(own.config.database_in(folder))
    return Helper(store, own.public.sum.secure_sum(), own.secret_key, own.public.min_cohort)


def test_models_score_as_they_did(expected, tmp_path):
    for name, scores in expected["models"].items():
        best = hushrec.load(tmp_path / f"{name}.model").recommend({"i0": 5, "i1": 2})
        assert best.scores == pytest.approx(scores, rel=1e-4)


def test_a_device_keeps_its_ratings_model_and_ledger(expected, tmp_path):
    with hushrec.Device.open(tmp_path / "u1") as device:
        assert device.ratings == expected["device"]["ratings"]
        assert device.recommend().items == expected["device"]["items"]
        assert device.budget().lifetime_epsilon == pytest.approx(
            expected["device"]["lifetime_epsilon"]
        )
        assert len(device.sent()) == 4
        assert device.traffic().requests


def test_servers_finish_the_round_that_they_were_in(expected, tmp_path):
    folder, helper = (
        RecommenderFolder.read(tmp_path / "recommender"),
        helper_in(tmp_path / "helper"),
    )
    scheduler = Scheduler(folder, SqlStore(folder.config.database_in(tmp_path / "recommender")))
    recommender = scheduler.recommender
    with FileStore(tmp_path / "u1" / "device.db").snapshot() as records:
        pending = PENDING.get(records)
    task = Task(*recommender.open_round(), recommender.sum)
    credential = new_credential(task.round.plan, recommender.sum)
    [fresh] = task.reports(RATINGS.profiles.take([2]), [credential])
    uploads = [("u1", pending), ("u2", REPORT.encode(fresh))]
    assert recommender.receive(uploads, helper.check) == [None, None]
    recommender.close(0, early=True)
    recommender.advance(lambda: 0, lambda _, release: helper.release(release))
    [past] = recommender.training().history
    assert (past.cohort, past.discarded) == (3, None)
    quote = scheduler.quote(hushrec.Operator(tmp_path / "recommender").request())
    assert quote.model == "factors"
    with scheduler.store.transaction() as records:
        assert versions.current_model(records).catalogue.ids == RATINGS.catalogue.ids
        assert items.withdrawn(records) == ["i2"]
        assert enrolment.grant(records, "u0", 0).items == 100
        assert sorted(enrolment.revoke(records, RATINGS.users)) == list(RATINGS.users)


def test_every_key_fits_its_public_part(expected, tmp_path):
    for name in ("paillier", "elgamal"):
        openers = [helper_in(tmp_path / name).opener]
        share = SHARE.decode((tmp_path / f"threshold-{name}" / "group-0-holder-2.key").read_bytes())
        openers.append(share.sum.secure_sum().opener(share.secret_key))
        assert [opener.group for opener in openers] == [0, 0]
