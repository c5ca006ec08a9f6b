"""The published vectors, made again by hushrec and by a client that follows only the docs."""

import hashlib
import hmac
import json
import math
import struct
from pathlib import Path

import numpy as np
import pytest
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from msgspec.msgpack import decode, encode

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Profiles
from hushrec.models.loading import model_from_bytes
from hushrec.protocol.device.reports import Credential, Task
from hushrec.protocol.messages import REPORT
from hushrec.protocol.plan import read_plan
from hushrec.protocol.publishing import MODEL, NOTICE, ROUND_STATE
from hushrec.protocol.refusals import Refusal
from hushrec.protocol.sums.masks import MaskedSum

VECTORS = json.loads(
    (Path(__file__).parents[2] / "docs/reference/protocol-vectors.json").read_text()
)
SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
KEYS = [bytes.fromhex(VECTORS[name]) for name in ("recommender_key", "model_key")]
each_case = pytest.mark.parametrize("case", VECTORS["cases"], ids=lambda case: case["model"])


def raw(case, *names):
    return [bytes.fromhex(case[name]) for name in names]


@each_case
def test_hushrec_makes_the_published_report_and_scores(case, monkeypatch):
    notice, state, listed, secret, seal, nonce, report, published = raw(
        case, "notice", "state", "catalogue", "secret", "seal", "nonce", "report", "published_model"
    )
    told = NOTICE.read(notice, *KEYS)
    round, catalogue = read_plan(told.plan).round(told.turn), Catalogue.from_bytes(listed)
    task = Task(
        round, ROUND_STATE.read(state, *KEYS).state, MaskedSum(raw(VECTORS, "helper_public_key"))
    )
    task.check_catalogue(catalogue)
    monkeypatch.setattr("os.urandom", lambda _: nonce)
    profile = Profiles.of_one(case["ratings"], catalogue, round.plan.figures.scale)
    assert REPORT.encode(next(task.reports(profile, [Credential(secret, seal, 0)]))) == report
    model = model_from_bytes(MODEL.read(published, *KEYS).model)
    assert dict(zip(*model.recommend(case["ratings"]), strict=True)) == pytest.approx(
        case["scores"], rel=1e-5
    )
    with pytest.raises(Refusal):
        NOTICE.read(notice[:-1] + b"\1", *KEYS)


def signed_body(data):
    Ed25519PublicKey.from_public_bytes(KEYS[0]).verify(data[:64], data[64:])
    return decode(data[64:])[2]


def unsealed(sealed, key, info):
    return SUITE.decrypt(sealed, X25519PrivateKey.from_private_bytes(key), info=info)


def ranking_rows(state, items, _values, _plan):
    entries = state["weights"][items]
    entries = entries * math.sqrt(min(len(items) / 20, 1)) / np.linalg.norm(entries)
    taste = entries @ state["probe"][items]
    return np.outer(entries, taste / np.linalg.norm(taste)), []


def factors_rows(state, items, values, plan):
    scale, n, error = plan["figures"]["scale"], len(items), state["error"]
    standard = (values - (scale["low"] + scale["high"]) / 2) * 4 / (scale["high"] - scale["low"])
    y = standard - state["mean"] - state["biases"][items]
    d = np.column_stack([np.full(n, state["offset"]), state["loadings"][items]])
    v = np.diag([0, *state["variances"][items].sum(0)])
    c = np.linalg.inv(np.eye(len(v)) + (d.T @ d + v) / error)
    x = c @ d.T @ y / error
    r = y - d @ x
    g = np.column_stack([r, (np.outer(r, x) - d @ c)[:, 1:]])
    g *= state["emphasis"][items, None] * state["mix"] / math.sqrt(error)
    w, p = n**-0.5, max((g**2).sum() / n, 0.6) ** -0.5
    f, q = n - np.trace(d @ c @ d.T) / error, r @ r / error
    a, o = min(w * n / state["length"], 3), np.clip(x[0], -3, 3)
    triangle = a * p * np.outer(x[1:], x[1:])[np.triu_indices(len(x) - 1)]
    tail = [a, a * p, a * f / n, a * min(q / n, 4), 1, 1 - c[0, 0], o, o**2, *x[1:], *triangle]
    gains = state["gains"]
    return np.column_stack([np.full(n, gains[0] * w), gains[1] * w * p * g]), gains[2] * np.array(
        tail
    )


@each_case
def test_the_documented_steps_give_the_published_report(case):
    notice, sealed, secret, seal, nonce = raw(case, "notice", "state", "secret", "seal", "nonce")
    told = signed_body(notice)
    digest, plan, turn = (
        hashlib.sha256(told["plan"]).digest(),
        decode(told["plan"])[2],
        told["turn"],
    )
    step, ids = plan["steps"][turn[1]], decode(bytes.fromhex(case["catalogue"]))[2][0]
    assert hashlib.sha256(encode(ids)).digest() == plan["catalogue"]
    assert hashlib.sha256(encode(raw(VECTORS, "helper_public_key"))).digest() == plan["keys"]
    cost = plan["mu"] ** 2 * step["share"] * turn[2] / 100
    assert (cost, 2 ** step["precision"] / math.sqrt(cost)) == pytest.approx(
        (case["cost"], case["sigma"])
    )

    arrays = signed_body(unsealed(sealed, KEYS[1], b"hushrec/1 personal server"))["state"]
    state = {
        name: np.frombuffer(data, kind).reshape(shape)
        for name, (kind, shape, data) in arrays.items()
    }
    items, rows = (
        [ids.index(item) for item in case["ratings"]],
        np.zeros((step["rows"], step["width"])),
    )
    terms = {"factors": factors_rows, "ranking": ranking_rows}[plan["model"]]
    rows[items], tail = terms(state, items, np.array([*case["ratings"].values()]), plan)
    assert np.append(rows, tail) == pytest.approx(case["vector"], abs=1e-6)

    vector = np.array(case["vector"])
    vector *= min(1, (1 - 1e-8) * step["bound"] / np.linalg.norm(vector))
    integers = np.trunc(vector * 2 ** step["precision"] / step["bound"]).astype(int)
    assert integers.tolist() == case["integers"]
    assert (
        unsealed(seal, *raw(VECTORS, "helper_secret_key"), b"hushrec/1 secret" + digest) == secret
    )
    seed = hmac.digest(
        secret, b"hushrec/1 seed" + struct.pack(">III", *turn) + nonce + b"\1", "sha256"
    )
    stream = Cipher(algorithms.AES(seed), modes.CTR(bytes(16))).encryptor()
    mask = np.frombuffer(stream.update(bytes(4 * len(integers))), "<u4")
    assert (seed.hex(), mask.tolist()) == (case["seed"], case["mask"])
    masked = (mask + integers).astype("<u4").tobytes()
    body = {"plan": digest, "turn": turn, "group": 0, "ticket": [nonce, seal], "vector": masked}
    assert encode(["hushrec/report", 1, body]).hex() == case["report"]
