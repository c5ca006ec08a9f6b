"""What a training will cost a device, told before it starts."""

from typing import Any

import msgspec

from hushrec.data.catalogue import Catalogue
from hushrec.models.model import Model
from hushrec.protocol.durations import device_seconds
from hushrec.protocol.ledger import Budget, Ledger, Moment
from hushrec.protocol.plan import Plan
from hushrec.protocol.recommender.download_quote import download_bytes
from hushrec.protocol.recommender.training import whole_cost
from hushrec.protocol.report_size import report_bytes
from hushrec.protocol.sums.base import SecureSum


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
    rounds, cost = plan.rounds(), whole_cost(plan)
    joins = min(plan.joins or len(rounds), len(rounds))
    uploads = sorted(report_bytes(each, secure_sum) for each in rounds)
    return Quote(
        model=plan.model,
        rounds=len(rounds),
        joins=joins,
        epsilon=budget.epsilon_of(cost) if plan.mu else None,
        upload_bytes=sum(uploads[-joins:]),
        download_bytes=download_bytes(plan, catalogue, earlier, joins),
        device_seconds=device_seconds(plan, secure_sum) * joins / len(rounds),
        affordable_in=spent.wait_for(cost, budget, now),
        affordable_epsilon=budget.epsilon_of(max(budget.mu**2 - spent.recent(budget, now)[0], 0)),
    )
