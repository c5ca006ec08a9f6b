"""The thesis's timings of Paillier and threshold Paillier, with 32 bits for each value."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from hushrec import FactorsEM
from hushrec.crypto.paillier.keys import EncryptedVector, PrivateKey, PublicKey
from hushrec.crypto.paillier.primes import safe_primes
from hushrec.crypto.threshold_paillier import deal
from hushrec.crypto.totals import Total
from hushrec.evaluation.reports.charts import Chart, Series
from hushrec.models.drivers import prepare
from hushrec.models.method import Figures
from published import KEY_BITS, Charts, Setup, timed

BOUND, CAPACITY = 2**15, 2**31 - 1
MOST_HOLDERS = 256
SONGS, USERS = 5255, 500
SAMPLE = 1000
SECONDS = "CPU seconds"


@dataclass(frozen=True)
class Steps:
    """Seconds to encrypt a vector, add it, make one share of the total, and open the total."""

    encrypt: float
    add: float
    share: float
    open: float


def paillier(setup: Setup) -> Charts:
    lengths = [SONGS * k for k in (2, 4, 6, 8, 10)]
    found = [_two_servers(length) for length in lengths]
    series = [
        Series("encrypt", lengths, [each.encrypt for each in found]),
        Series("decrypt", lengths, [each.open for each in found]),
        Series("encrypt: thesis", lengths[-1:], [333]),
        Series("decrypt: thesis", lengths[-1:], [314]),
    ]
    yield "paillier", Chart("Values: 5,255 songs × k", SECONDS, series, ticks=lengths, log_y=True)


def threshold(setup: Setup) -> Charts:
    def chart(label: str, x: list[int], found: list[Steps], ends: list, *thesis: list) -> Chart:
        series = [
            Series("shares", x, [each.share for each in found]),
            Series("combining", x, [each.open for each in found]),
            Series("shares: thesis", ends, thesis[0], "reference"),
            Series("combining: thesis", ends, thesis[1], "reference"),
        ]
        return Chart(label, f"{SECONDS} for 200 values", series, log_x=True, log_y=True)

    sizes, levels = [25, 50, 100, MOST_HOLDERS], [2, 5, 10, 25, 49]
    found = [_shared(200, size, 5) for size in sizes]
    yield (
        "threshold-group",
        chart("Group size, at t = 5", sizes, found, [25, 500], [3, 28], [4, 148]),
    )
    found = [_shared(200, 50, t) for t in levels]
    yield "threshold-t", chart("t, in a group of 50", levels, found, [2, 50], [4, 4], [3, 103])


def iteration(setup: Setup) -> Charts:
    """One encrypted iteration of 500 users at k = 4, scaled up from vectors of 1,000 values."""
    figures = Figures(devices=USERS, items=len(setup.ratings.catalogue), scale=setup.ratings.scale)
    scale = prepare(FactorsEM(rank=4), figures).steps(figures)[0].length / SAMPLE
    groups_at = {0: 1, 5: 10, 10: 5, 50: 1}
    together, in_turn = [], []
    for t, groups in groups_at.items():
        holders = min(USERS // groups, MOST_HOLDERS)
        cost = _shared(SAMPLE, holders, t) if t else _two_servers(SAMPLE)
        servers = USERS * cost.add + groups * cost.open
        together.append(scale * (cost.encrypt + cost.share + servers))
        in_turn.append(scale * (USERS * cost.encrypt + groups * (t + 1) * cost.share + servers))
    x, hours = list(groups_at), 3600
    series = [
        Series("in parallel", x, np.array(together) / hours),
        Series("in turn", x, np.array(in_turn) / hours),
        Series("in parallel: thesis", x, [0.5, 12, 30, 8.5 * 24], "reference"),
        Series("in turn: thesis", x, np.array([4.5, 6, 7.5, 21.5]) * 24, "reference"),
    ]
    label = "t, with 10, 5 and 1 groups; 0 is two servers"
    yield "iteration", Chart(label, "Hours an iteration, estimated", series, ticks=x, log_y=True)


def _two_servers(length: int) -> Steps:
    values, vector, encrypt, add = _summed(_key().public, length)
    opened, seconds = timed(_key().decrypt, vector)
    assert (opened == values).all()
    return Steps(encrypt, add, 0, seconds)


@cache
def _shared(length: int, holders: int, t: int) -> Steps:
    key, group = deal(holders, t + 1, primes=_primes())
    values, vector, encrypt, add = _summed(key.public, length)
    vector.to_bytes()
    answering = np.random.default_rng(0).permutation(holders)[: t + 1]
    shares, share = timed(lambda: {group[n].number: group[n].share(vector) for n in answering})
    combined, seconds = timed(key.combine, vector, shares)
    assert (combined.values == values).all()
    return Steps(encrypt, add, share / (t + 1), seconds)


def _summed(key: PublicKey, length: int) -> tuple[np.ndarray, EncryptedVector, float, float]:
    """The total of one report, and the times to encrypt and to add it. Tables are built first."""
    values = np.random.default_rng(0).integers(-BOUND, BOUND, length)
    key.encrypt(values, BOUND, CAPACITY)
    report, encrypt = timed(lambda: key.encrypt(values, BOUND, CAPACITY).to_bytes())
    total = Total(key, length, CAPACITY)
    total.add(key.encrypt(0 * values, BOUND, CAPACITY).to_bytes())
    _, add = timed(total.add, report)
    return values, total.vector, encrypt, add


@cache
def _key() -> PrivateKey:
    return PrivateKey.generate(KEY_BITS)


@cache
def _primes() -> tuple[int, int]:
    return safe_primes(KEY_BITS)
