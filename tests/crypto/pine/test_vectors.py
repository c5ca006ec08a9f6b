"""The bytes are fixed by the draft's vectors, and at this project's chunk lengths by its own."""

import json
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
from proving import answers

from hushrec.crypto import pine

ROOT = Path(__file__).parents[3]
DRAFT = ROOT.parent / "shared" / "pine"
OWN = json.loads((ROOT / "tests" / "fixtures" / "proofs.json").read_text())


def exchange(instance, key, vector, nonce, rand):
    public, *shares = pine.shard(instance, vector, nonce, rand)
    verifiers = answers(instance, [public, *shares], nonce, key)
    assert pine.decide(instance, public, *verifiers)
    return public, shares, verifiers


@pytest.mark.skipif(not DRAFT.exists(), reason="the draft's vectors are not beside the project")
@pytest.mark.parametrize("number", [0, 2])
def test_the_drafts_vectors(number):
    case = json.loads((DRAFT / f"Pine32HmacSha256Aes128_{number}.json").read_text())
    chunks = case["chunk_length"], case["chunk_length_norm_equality"]
    instance = pine.Pine(case["dimension"], case["l2_norm_bound"], chunks=chunks)
    key, unit = bytes.fromhex(case["verify_key"]), 2 ** case["num_frac_bits"]
    leader_total, seeds = np.zeros(instance.length, np.uint32), []
    for report in case["prep"]:
        vector = np.rint(np.array(report["measurement"]) * unit).astype(int)
        nonce, rand = bytes.fromhex(report["nonce"]), bytes.fromhex(report["rand"])
        public, shares, verifiers = exchange(instance, key, vector, nonce, rand)
        assert public.hex() == report["public_share"]
        assert [share.hex() for share in shares] == report["input_shares"]
        assert [verifier.hex() for verifier in verifiers] == report["prep_shares"][0]

        seeds.append(pine.helper_seed(shares[1]))
        words = pine.leader_words(instance, shares[0]), pine.helper_words(instance, seeds[-1])
        assert [each.tobytes().hex() for each in words] == list(map("".join, report["out_shares"]))
        leader_total = pine.add(leader_total, words[0])

    totals = leader_total, pine.helper_total(instance, seeds)
    assert [each.tobytes().hex() for each in totals] == list(map("".join, case["agg_shares"]))
    assert (pine.lift(pine.add(*totals)) / unit).tolist() == case["agg_result"]


@pytest.mark.parametrize("case", OWN["cases"], ids=lambda case: str(case["length"]))
def test_our_own_vectors(case):
    instance = pine.Pine(case["length"], case["bound"])
    key, nonce, rand = (bytes.fromhex(case[name]) for name in ("key", "nonce", "rand"))
    vector = np.resize(case["pattern"], case["length"])
    public, shares, verifiers = exchange(instance, key, vector, nonce, rand)
    assert public.hex() == case["public"]
    assert (instance.norm_chunk, len(shares[0])) == (case["norm_chunk"], case["leader_bytes"])
    assert sha256(shares[0]).hexdigest() == case["leader_sha256"]
    assert [sha256(each).hexdigest() for each in verifiers] == case["verifiers_sha256"]
