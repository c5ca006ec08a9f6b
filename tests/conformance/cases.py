"""The inputs of the conformance vectors, apart from scenes."""

from base64 import b64encode

import msgspec
import numpy as np
from msgspec.structs import replace

from hushrec.crypto.sealing import Unsealer
from hushrec.data.catalogue import Catalogue
from hushrec.protocol.accounting import mu_of
from hushrec.protocol.ledger import DAY
from hushrec.protocol.recommender.planning import Order, draw_plan
from hushrec.protocol.recommender.training import Pace
from hushrec.protocol.sums.proved import ProvedSum

HELPER = ProvedSum([Unsealer(b"h" * 32).public])
EPSILON, NOW, DEVICES = 30, 1_800_000_000, 600


def text(data):
    return b64encode(data).decode()


def planned(model, settings, catalogue=None, scale=None, earlier=None, **order):
    """With reports so small that 150 items need a census."""
    sizes = {"devices": DEVICES, "min_cohort": 100, "max_cohort": 2 * DEVICES, "report_kb": 24}
    order = {"mu": mu_of(EPSILON), "pace": Pace(DEVICES, DAY)} | sizes | order
    catalogue = catalogue or Catalogue(range(20))
    plan = draw_plan(
        Order(model=model, settings=settings, **order), catalogue, scale, HELPER, earlier
    )
    return replace(plan, nonce=bytes(16), key=Unsealer(b"p" * 32).public, verification=bytes(32))


def altered(plan, **changes):
    """Its bytes, with fields that Python would not write."""
    kind, version, fields = msgspec.msgpack.decode(plan.encoded)
    return msgspec.msgpack.encode([kind, version, fields | changes])


def budgets():
    for epsilon, delta in (0.01, 1e-6), (1, 1e-15), (10, 1e-6), (20, 0.01), (10_000, 1e-6):
        yield f"ε = {epsilon}, δ = {delta}", {"epsilon": epsilon, "delta": delta}


def gates():
    rng, plan = np.random.default_rng(0), planned("ranking", {"rank": 3, "rounds": 3})
    rows = {str(row): rng.normal(0, 0.1, 3).round(4).tolist() for row in (0, 4, 19)}
    usual = {"plan": text(plan.encoded), "turn": [1, 1, 80], "rows": rows, "tail": [0.2]}
    usual |= {"events": 3, "allowance": 100, "draws": text(rng.bytes(70))}
    full = {str(row): [1, 1, 1] for row in range(20)}
    for name, changes in {
        "a short vector": {},
        "a long vector": {"tail": [9]},
        "a small allowance": {"allowance": 0.01},
        "no allowance": {"allowance": 0},
        "no events": {"events": 0},
        "a square that overflows": {"tail": [1e200]},
        "zeros": {"rows": {}, "tail": [0]},
        "rounding that comes out too long": {"rows": full, "draws": text(b"\xff" * 70)},
    }.items():
        yield name, usual | changes


def proofs():
    rng = np.random.default_rng(0)
    secrets = {"secret": 32, "seal": 128, "nonce": 16, "own": 96}
    for name, plan, turn, pattern in (
        ("counts", planned("ranking", {"rank": 3, "rounds": 3}), [0, 0, 100], [-200, 0, 199]),
        ("a repeated round", planned("pulse", {}), [3, 0, 37], [5, -31, 0, 0, 17]),
    ):
        drawn = {part: text(rng.bytes(size)) for part, size in secrets.items()}
        yield name, {"plan": text(plan.encoded), "turn": turn, "pattern": pattern} | drawn


def ledgers():
    def story(plans, *steps):
        told = [
            {"now": [NOW + own * DAY, NOW + signed * DAY]}
            | ({"plan": round[0], "turn": round[1:]} if round else {})
            for own, signed, *round in steps
        ]
        encoded = [text(replace(each, nonce=bytes([n])).encoded) for n, each in enumerate(plans)]
        return {"budget": {"epsilon": 10, "lifetime_epsilon": 15}, "plans": encoded, "steps": told}

    whole = planned("ranking", {"rank": 1, "rounds": 2}, mu=mu_of(10))
    first, second = (0, 0, 100), (1, 1, 100)
    yield (
        "a round counts once, and a plan no more than its whole",
        story(
            [whole], (0, 0, 0, *first), (0, 0, 0, *first), (1, 1, 0, *second), (2, 2, 0, 2, 1, 50)
        ),
    )
    yield "joins", story([replace(whole, joins=1)], (0, 0, 0, *first), (1, 1, 0, *second))
    yield (
        "both clocks must call a debit expired, and life has its limit",
        story(
            [whole] * 3,
            *[(0, 0, 0, *first), (0, 0, 0, *second), (31, 5, 1, *first), (5, 31, 1, *first)],
            *[(31, 31, 1, *first), (31, 31, 1, *second), (70, 70, 2, *first), (110, 110)],
        ),
    )
    yield (
        "a clock that was ahead",
        story([whole] * 2, (900, 0, 0, *first), (1, 1, 1, *first), (32, 32, 1, *first)),
    )
    yield (
        "forgetting dates the spending anew",
        story([whole] * 2, (0, 0, 0, *second), (20, 20), (40, 40, 1, *first), (51, 51, 1, *second)),
    )
    live = replace(whole, pacing="live")
    large = replace(live, steps=(replace(live.steps[0], rows=2**22), live.steps[1]))
    yield (
        "live plans are counted in values",
        story(
            [large] * 5 + [whole],
            *[(day, day, day, *first) for day in range(6)],
            (35, 35, 4, *first),
        ),
    )
