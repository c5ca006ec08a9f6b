"""The attack that noise is there to stop: subtract two sums that differ by one device.

The recommender here is luckier than a real one. Both sums come from the same state and the same
other devices, and it leaves out its own noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
from msgspec.structs import replace
from scipy.stats import rankdata
from threadpoolctl import threadpool_limits

from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.data.ratings import Ratings
from hushrec.errors import InputError
from hushrec.evaluation.pushing import Push, push
from hushrec.evaluation.simulation.run import simulate
from hushrec.evaluation.trial import Watcher
from hushrec.limits import check_setting
from hushrec.models.learner import Learner
from hushrec.models.sums import NoisySum
from hushrec.protocol.device.reports import Task, new_credential
from hushrec.protocol.helper import Helper
from hushrec.protocol.messages import Release
from hushrec.protocol.plan import Turn
from hushrec.protocol.plan_keys import keyed
from hushrec.protocol.recommender.intake import bundle
from hushrec.protocol.store import MemoryStore
from hushrec.protocol.sums.base import Closed, Sharing
from hushrec.protocol.sums.masks import MaskedSum

# The other devices cancel in the difference, so a few show as much as all of them.
_OTHERS = 10


class AttackResult(msgspec.Struct, frozen=True):
    """`auc` is the chance that a row of the person's items or tags looks likelier than another.

    0.5 is guessing, and 1 is their whole list. It is the mean over `devices`, in the worst round.
    """

    devices: int
    fewest_items: int
    most_items: int
    auc: float
    round: int


class Audit(msgspec.Struct, frozen=True):
    """The quarter of the devices with the fewest items, and the quarter with the most."""

    model: str
    epsilon: float | None
    short: AttackResult
    long: AttackResult
    push: Push | None
    """None without noise, where no proof bounds a report, or if every item is widely listed."""


def audit(
    learner: Learner,
    ratings: Ratings,
    *,
    epsilon: float | None = None,
    exact: bool = False,
    targets: int = 40,
    seed: int | None = None,
    watcher: Watcher | None = None,
) -> Audit:
    """Train, then replay each round with and without each of `targets` devices per group."""
    check_setting("targets", targets, 1, 10_000)
    if learner.name not in ("factors", "ranking", "factors-em"):
        raise InputError("the audit reads sums by item; choose factors, ranking or factors-em")
    profiles, shown = ratings.profiles, watcher or Watcher()
    counts = profiles.counts
    telling = np.flatnonzero((counts > 0) & (counts < profiles.item_count))
    if len(telling) < 2:
        raise InputError("the audit needs two users who rated some items and not others")
    rounds = _Rounds(shown)
    trial = simulate(
        learner, ratings, sum="plain", epsilon=epsilon, exact=exact, seed=seed, watcher=rounds
    )
    rng, by_length = np.random.default_rng(seed), telling[np.argsort(counts[telling])]
    quarter = max(1, len(by_length) // 4)
    found = []
    for name, group in (("short", by_length[:quarter]), ("long", by_length[-quarter:])):
        chosen, scores = rng.permutation(group)[:targets], []
        for done, target in enumerate(chosen):
            shown.advance(f"Attacking {name} profiles", done / len(chosen))
            others = telling[telling != target][:_OTHERS]
            scores.append(_attack(rounds.tasks, profiles.take([target, *others])))
        found.append(_exposure(np.ma.masked_invalid(scores).mean(0).filled(0.5), counts[chosen]))
    plan = rounds.tasks[0].round.plan
    with threadpool_limits(1):
        pushed = push(trial, plan, seed, shown) if plan.mu else None
    return Audit(learner.name, trial.cost.epsilon, found[0], found[1], pushed)


@dataclass
class _Rounds(Watcher):
    shown: Watcher

    def __post_init__(self) -> None:
        self.tasks: list[Task] = []

    def advance(self, work: str, fraction: float | None) -> None:
        self.shown.advance(work, fraction)

    def opened(self, task: Task) -> None:
        self.tasks.append(task)


def _attack(tasks: Sequence[Task], profiles: Profiles) -> Floats:
    """Rounds × two guesses: the AUC for the first profile's rows; NaN where it uses none or all."""
    key = MaskedSum.deal(Sharing(), lambda: None)
    masks = MaskedSum([key.public])
    helper = Helper(MemoryStore(), masks, key.secrets[0], min_cohort=1)
    draft = replace(tasks[0].round.plan, sum="masks", keys=masks.key_digest, min_cohort=1)
    plan = keyed(draft, helper.make_key(draft.track))
    credentials = [new_credential(plan, masks) for _ in range(len(profiles))]

    def seen(trained: Task, number: int, first: int) -> Floats:
        round = plan.round(Turn(number, trained.round.turn.step))
        task, present = Task(round, trained.state, masks), profiles.between(first, len(profiles))
        vectors = task.vectors(present, np.full(len(present), np.inf))
        reports = ((str(n), r) for n, r in enumerate(task.reports(vectors, credentials[first:])))
        added = bundle(round, masks, 0, reports, None)
        answer = helper.release(
            Release(plan.encoded, round.turn, 0, added.size, added.tickets, b"")
        )
        without_own_noise = Closed(0, bytes(added.total), b"", np.zeros(1, int))
        opened = masks.open(round, without_own_noise, {1: answer})
        return NoisySum.of(round.step, opened.astype(float), added.size).rows

    aucs = np.full((len(tasks), 2), np.nan)
    for number, task in enumerate(tasks):
        used = task.vectors(profiles.take([0]), np.array([np.inf])).rows
        if 0 < len(used) < task.round.step.rows:
            rows = seen(task, 2 * number, 0) - seen(task, 2 * number + 1, 1)
            aucs[number] = _auc(rows[:, 0], used), _auc((rows**2).sum(1), used)
    return aucs


def _auc(scores: Floats, rated: Positions) -> float:
    above = rankdata(scores)[rated].mean() - (len(rated) + 1) / 2
    return float(above / (len(scores) - len(rated)))


def _exposure(aucs: Floats, counts: Positions) -> AttackResult:
    worst = int(aucs.max(1).argmax()) + 1
    return AttackResult(len(counts), int(counts.min()), int(counts.max()), float(aucs.max()), worst)
