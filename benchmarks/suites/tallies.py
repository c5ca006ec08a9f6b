"""Whether the quality figure's margin holds, and whether promotion tells good from poor."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from harness import Bench, Row
from threadpoolctl import threadpool_limits

import hushrec
from hushrec.evaluation.tallying import Contest
from hushrec.models.pulse.tally import Slot
from hushrec.protocol.accounting import mu_of
from hushrec.protocol.ledger import Budget

GOOD, POOR = 10, 0.05
PULSE_SHARES = 0.5, 0.1
"""The second is the least that the planner leaves the pulse."""
BUDGET = Budget()


def runs_of(contest: Contest, served: float, candidate: float) -> dict:
    live = {f"live, pulse {each:.0%}": partial(contest.live, BUDGET, each) for each in PULSE_SHARES}
    costs = mu_of(served) ** 2, mu_of(candidate) ** 2
    return live | {"one-off": partial(contest.once, BUDGET, costs)}


def coverage(name: str, contest: Contest) -> Iterator[Row]:
    """A run that gives no figure counts as a miss."""
    for way, run in runs_of(contest, GOOD, GOOD).items():
        runs = [run() for _ in range(50)]
        pairs = [(r.noisy.figure(Slot.MODEL), r.noiseless.figure(Slot.MODEL)) for r in runs]
        pairs = [(seen, true.value) for seen, true in pairs if seen]
        covered = sum(seen.low <= true <= seen.high for seen, true in pairs)
        yield Row(f"{name}, {way}: margin covers the noiseless figure", covered, "of 50")
        yield Row("  mean margin", float(np.mean([seen.margin for seen, _ in pairs])))


def promotions(name: str, contest: Contest, served: float, candidate: float) -> Iterator[Row]:
    figures = "{1:.3f} over {0:.3f}".format(*contest.figures)
    for way, run in runs_of(contest, served, candidate).items():
        work = f"{name}, {way}: ε = {candidate} promoted over ε = {served} ({figures})"
        yield Row(work, sum(run().promoted for _ in range(20)), "of 20")


def measure(name: str, train: hushrec.Ratings, test: hushrec.Ratings, weak: float) -> Iterator[Row]:
    models = {
        epsilon: hushrec.simulate(hushrec.Ranking(), train, sum="plain", epsilon=epsilon).model
        for epsilon in (GOOD, weak, POOR)
    }
    yield from coverage(name, Contest.of(models[GOOD], models[GOOD], train, test))
    for served, candidate in (GOOD, POOR), (POOR, GOOD), (weak, GOOD):
        contest = Contest.of(models[served], models[candidate], train, test)
        yield from promotions(name, contest, served, candidate)


def run(bench: Bench) -> Iterator[Row]:
    for name, weak in ("ml-100k", 1), ("ml-1m", 0.3):
        for files in bench.splits(name)[:1]:
            with threadpool_limits(1):
                yield from measure(name, *hushrec.read_split(*files), weak)
