import os
import subprocess
import sys

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from support import planted_ratings

import hushrec
from hushrec.cores import WorkersError
from hushrec.crypto import masks
from hushrec.evaluation.simulation import processes

RATINGS = planted_ratings(users=1100, items=12)


def trained():
    return hushrec.simulate(hushrec.Factors(rounds=3), RATINGS, exact=True, dropout=0.2, seed=0)


@pytest.mark.parametrize("word", ["<u4", "<u8"])
@pytest.mark.parametrize("length", [1, 4, 8, 9, 1001, 2**19 + 8, 2**19 + 11])
def test_a_mask_is_the_ctr_key_stream(word, length):
    seeds = [bytes([n]) * 32 for n in range(3 if length > 2000 else 70)]
    zeros = bytes(length * np.dtype(word).itemsize)
    streams = (Cipher(algorithms.AES(seed), modes.CTR(bytes(16))).encryptor() for seed in seeds)
    expected = np.array([np.frombuffer(stream.update(zeros), word) for stream in streams])
    assert np.array_equal(masks.expand(seeds[0], np.empty(length, word)), expected[0])
    assert np.array_equal(masks.add_masks(seeds, np.ones(length, word)), expected.sum(0, word) + 1)


def test_small_work_starts_no_process_and_processes_give_the_same_model(monkeypatch):
    used, close = [], processes.Processes.close
    monkeypatch.setattr(processes.Processes, "close", lambda own: (used.append(own), close(own)))
    monkeypatch.setenv("HUSHREC_CORES", "2")
    here = trained()
    monkeypatch.setattr(processes, "_SECONDS_FOR_EACH", 1e-9)
    there = trained()
    assert [workers.seconds > 0 for workers in used] == [False, True]
    assert there.model.to_bytes() == here.model.to_bytes()
    assert there.cost.recommender_bytes == here.cost.recommender_bytes


def test_a_dead_process_is_an_error_with_a_next_step(monkeypatch):
    monkeypatch.setenv("HUSHREC_CORES", "2")
    workers = processes.Processes()
    workers.expect(100)
    with pytest.raises(WorkersError, match="HUSHREC_CORES"):
        list(workers.map(lambda _: os._exit(1), [(b"",)], locked=True))
    workers.close()


def test_a_script_without_a_main_guard_runs_once_and_needs_no_dask(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, hushrec\n"
        "from hushrec.data.generated import music_ratings\n"
        "from hushrec.evaluation.simulation import processes\n"
        "processes._SECONDS_FOR_EACH = 1e-9\n"
        "print('started')\n"
        "hushrec.simulate(hushrec.Factors(rounds=2), music_ratings(120, 10))\n"
        "print('loky' in sys.modules, 'distributed' in sys.modules)\n"
    )
    environment = os.environ | {"HUSHREC_CORES": "2"}
    ran = subprocess.run([sys.executable, script], capture_output=True, text=True, env=environment)
    assert (ran.stdout.split(), ran.stderr) == (["started", "True", "False"], "")
