"""What a training will cost a device, told before it starts."""

import math
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from hushrec.data.catalogue import Catalogue
from hushrec.models.model import Model
from hushrec.models.sums import NoisySum
from hushrec.protocol.durations import device_seconds
from hushrec.protocol.ledger import Budget, Ledger, Moment
from hushrec.protocol.plan import Plan
from hushrec.protocol.recommender.opening import Spoiled, updated
from hushrec.protocol.sums.base import SecureSum

_REPORT_OVERHEAD = 300


class Quote(msgspec.Struct, frozen=True, kw_only=True):
    """What one training costs a device that joins every round that it may."""

    model: str
    rounds: int
    joins: int
    epsilon: float | None
    upload_bytes: int
    download_bytes: int
    device_seconds: float
    """CPU time for its cryptography, as measured on the recommender's machine."""
    affordable_in: float
    """Seconds until devices that joined the earlier trainings can afford this one."""
    affordable_epsilon: float
    """What they can afford now."""


def quote(
    plan: Plan,
    catalogue: Catalogue,
    earlier: Model[Any] | None,
    secure_sum: SecureSum,
    budget: Budget,
    spent: Ledger,
    now: Moment,
) -> Quote:
    rounds, cost = plan.rounds(), (plan.mu or 0) ** 2
    joins = min(plan.joins or len(rounds), len(rounds))
    uploads = sorted(secure_sum.vector_bytes(each) + _REPORT_OVERHEAD for each in rounds)
    return Quote(
        model=plan.model,
        rounds=len(rounds),
        joins=joins,
        epsilon=budget.epsilon_of(cost) if plan.mu else None,
        upload_bytes=sum(uploads[-joins:]),
        download_bytes=sum(sorted(_state_bytes(plan, catalogue, earlier))[-joins:]),
        device_seconds=device_seconds(plan, secure_sum) * joins / len(rounds),
        affordable_in=spent.wait_for(cost, budget, now),
        affordable_epsilon=budget.epsilon_of(max(budget.mu**2 - spent.recent(budget, now)[0], 0)),
    )


def _state_bytes(plan: Plan, catalogue: Catalogue, earlier: Model[Any] | None) -> list[int]:
    """Only a state shows how wide its numbers are, so the learner is run on made-up sums."""
    learner, figures, rng = plan.learner, plan.figures, np.random.default_rng(0)
    shapes = [learner.shapes(figures, step) for step in range(len(plan.steps))]
    wanted, widths = set[str]().union(*shapes), dict[str, int]()
    if learner.bears_noise:
        state = learner.start(figures, catalogue, rng, earlier)
        with suppress(Spoiled):
            for round, shared in zip(plan.rounds(), shapes, strict=True):
                widths |= {name: np.asarray(state[name]).itemsize for name in shared}
                if wanted <= widths.keys():
                    break
                made_up = rng.random(round.step.length)
                state = updated(round, state, NoisySum.of(round.step, made_up, figures.devices, 1))
    return [
        sum(widths.get(name, 8) * math.prod(shape) for name, shape in each.items())
        for each in shapes
    ]
