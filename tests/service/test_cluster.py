import os
import time
from collections import Counter

import pytest
from certificates import self_signed
from clusters import dask_cluster
from dask import config
from deployed import POLICY, enrolled, finish, start
from deployed import RATINGS as FEW
from roles import World
from support import planted_ratings, write_csv

import hushrec
from hushrec.cores import WorkersError
from hushrec.errors import InputError
from hushrec.evaluation.simulation.batches import Partition
from hushrec.evaluation.trial import Watcher
from hushrec.protocol.recommender.versions import current_model
from hushrec.protocol.sums import masks
from hushrec.protocol.sums.base import Sharing
from hushrec.service import cluster
from hushrec.service.local import LocalDeployment, free_address

RATINGS = planted_ratings(users=1100, items=12)
FIXED = {"exact": True, "dropout": 0.2, "seed": 0}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with dask_cluster(tmp_path_factory.mktemp("dask")) as dask:
        yield dask


@pytest.fixture
def dask(shared):
    shared.fill()
    return shared


@pytest.fixture
def placed(monkeypatch):
    """(first device, worker) for each time that a partition is sent."""
    sent, put = [], cluster.Cluster._put

    def watched(own, data, worker):
        if b"job-partition" in data[:30]:
            sent.append((Partition.from_bytes(data).first, worker))
        return put(own, data, worker)

    monkeypatch.setattr(cluster.Cluster, "_put", watched)
    return sent


def outcome(**options):
    trial = hushrec.simulate(hushrec.Factors(rounds=3), RATINGS, **FIXED, **options)
    return trial.model.to_bytes(), trial.cost.recommender_bytes


def jobs_done(dask):
    def count(dask_worker):
        return dask_worker.state.executed_count

    return sum(dask.client.run(count).values())


def test_results_equal_the_local_ones_and_partitions_travel_once(dask, placed):
    held = []

    class Looking(Watcher):
        def advance(self, work, fraction):
            def partitions(dask_worker):
                values = [x for x in dask_worker.data.values() if isinstance(x, bytes)]
                return sum(b"job-partition" in value[:30] for value in values)

            held.append(dask.client.run(partitions))

    assert outcome(cluster=dask.address, watcher=Looking()) == outcome()
    assert len(placed) == len(dict(placed)) == 8
    assert held[-1] == Counter(worker for _, worker in placed)
    assert list(held[-1].values()) == [4, 4]


def test_a_worker_killed_in_mid_round_loses_and_repeats_no_report(dask, placed):
    class Killing(Watcher):
        def advance(self, work, fraction):
            if fraction > 0.4 and len(dask.workers) == 2:
                dask.kill_worker()

    assert outcome(cluster=dask.address, watcher=Killing()) == outcome()
    assert sorted(Counter(first for first, _ in placed).values()) == [1] * 4 + [2] * 4


def test_a_job_whose_worker_dies_under_it_is_run_again(dask, tmp_path):
    def dying_once(path):
        if not os.path.exists(path):  # noqa: PTH110
            os.mkdir(path)  # noqa: PTH102
            os._exit(1)
        return b"done"

    with cluster.workers_at(dask.address) as workers:
        assert list(workers.map(dying_once, [(bytes(tmp_path / "died"),)])) == [b"done"]
    assert (tmp_path / "died").exists()
    while all(worker.poll() is None for worker in dask.workers.values()):
        time.sleep(0.01)


def test_the_command_takes_a_cluster(dask, cli, tmp_path):
    file, before = write_csv(tmp_path / "r.csv", planted_ratings(users=30)), jobs_done(dask)
    cli("evaluate", file, "--rounds", 2, "--cluster", dask.address.removeprefix("tcp://"))
    assert jobs_done(dask) >= before + 16


@pytest.mark.parametrize(
    "name", ["masks", "paillier", "threshold-paillier", "elgamal", "threshold-elgamal"]
)
def test_helper_and_key_holders_give_the_same_sums_from_a_cluster(dask, monkeypatch, name):
    monkeypatch.setattr("hushrec.protocol.sums.seals._SEALS_PER_JOB", (1, 100))
    monkeypatch.setattr(masks, "_MASK_BYTES_PER_JOB", (1, 10**6))
    monkeypatch.setattr("hushrec.crypto.elgamal.groups._MULTIPLES_PER_JOB", (1, 100))
    settings = {"model": "ranking", "settings": {"rank": 1, "rounds": 1}, "mu": None}
    items = 150 if "paillier" in name else 8
    world, twin = (World(sum, devices=4, items=items, **settings) for sum in (name, "plain"))
    with cluster.workers_at(dask.address) as workers:
        world.restart(workers=workers)
        for each in (world, twin):
            each.fill()
            each.advance()
    assert workers.seconds > 0
    assert model_of(world) == model_of(twin)


def model_of(world):
    with world.recommender.store.snapshot() as records:
        return current_model(records).to_bytes()


@pytest.mark.parametrize("name", ["paillier", "threshold-elgamal"])
def test_servers_take_a_cluster(dask, tmp_path, name):
    local = LocalDeployment(tmp_path, POLICY, 4, sum=name, sharing=Sharing(2048, 1, 1))
    for role in local.commands.keys() - {"recommender"}:
        local.commands[role] += ["--cluster", dask.address]
    before = jobs_done(dask)
    with local:
        local.operator.add_items(hushrec.Catalogue([*FEW.catalogue, *map(str, range(300))]))
        devices = enrolled(local, tmp_path)
        start(local, "ranking", {"rank": 1, "rounds": 1})
        assert finish(local, devices).phase == "finished"
    assert jobs_done(dask) > before


def test_a_cluster_with_certificates_is_reached_by_tls(tmp_path, monkeypatch):
    _, certificate, _, key = self_signed(tmp_path)
    files = {"ca_file": certificate}
    for role in ("client", "scheduler", "worker"):
        files |= {f"{role}__cert": certificate, f"{role}__key": key}
    settings = {f"distributed__comm__tls__{name}": file for name, file in files.items()}
    for name, file in settings.items():
        monkeypatch.setenv(f"DASK_{name.upper()}", file)
    with config.set(**settings), dask_cluster(tmp_path, workers=1, protocol="tls") as dask:
        assert outcome(cluster=dask.address) == outcome()
        assert jobs_done(dask) >= 12


def test_a_round_waits_for_the_helpers_cluster_to_come_back(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_PATIENCE_SECONDS", 2)
    monkeypatch.setattr(masks, "_MASK_BYTES_PER_JOB", (1, 10**6))
    world = World()
    world.fill()
    with dask_cluster(tmp_path, workers=1) as dask, cluster.workers_at(dask.address) as workers:
        world.restart(workers=workers)
        dask.client.close()
        dask.kill_worker()
        dask.scheduler.kill()
        dask.scheduler.wait()
        world.advance()
        assert world.training.closing
        assert "no Dask scheduler" in world.training.trouble
        dask.start_scheduler()
        dask.fill(1)
        world.advance()
    assert [past.discarded for past in world.training.history] == [None]


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("tcp://cluster.invalid:8786", "needs TLS"),
        ("cluster.invalid:8786", "needs TLS"),
        ("tls://127.0.0.1:8786", "needs certificates"),
        ("ws://127.0.0.1:8786", "no cluster address"),
        ("127.0.0.1", "no cluster address"),
        ("", "no cluster address"),
    ],
)
def test_unsafe_addresses_are_refused_before_connecting(address, cause, monkeypatch):
    monkeypatch.setattr("distributed.Client", None)
    with pytest.raises(InputError, match=cause):
        outcome(cluster=address)


def test_a_worker_beyond_loopback_needs_tls_too(dask, monkeypatch):
    monkeypatch.setattr("distributed.Client.nthreads", lambda _: {"tcp://worker.invalid:1": 1})
    monkeypatch.setattr(cluster.Cluster, "_put", None)
    with pytest.raises(InputError, match=r"worker\.invalid:1 is beyond loopback"):
        outcome(cluster=dask.address)


def test_a_worker_that_joins_later_must_have_the_same_version(dask, tmp_path, monkeypatch):
    (other := tmp_path / "hushrec-0.0.0.dist-info").mkdir()
    (other / "METADATA").write_text("Name: hushrec\nVersion: 0.0.0\n")
    with cluster.workers_at(dask.address) as workers:
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
        dask.fill(3)
        try:
            with pytest.raises(WorkersError, match="on every worker"):
                _ = workers.count
        finally:
            dask.kill_worker()
            while len(dask.client.nthreads()) > 2:
                time.sleep(0.05)
        assert workers.count == 2


def test_a_refused_cluster_keeps_no_connection(dask, monkeypatch):
    clients = []
    monkeypatch.setattr(cluster, "_versions", lambda client, _: clients.append(client))
    with pytest.raises(WorkersError):
        cluster.Cluster(dask.address)
    assert [client.status for client in clients] == ["closed"]


def test_what_is_missing_is_named(dask, monkeypatch):
    monkeypatch.setattr(cluster, "_versions", lambda *_: {"0.0.0"})
    with pytest.raises(WorkersError, match="on every worker"):
        outcome(cluster=dask.address)
    monkeypatch.setattr(cluster, "_PATIENCE_SECONDS", 0.2)
    with pytest.raises(WorkersError, match="no Dask scheduler"):
        outcome(cluster=free_address().url.replace("http", "tcp"))
    monkeypatch.setattr(cluster, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"hushrec\[cluster\]"):
        outcome(cluster=dask.address)
