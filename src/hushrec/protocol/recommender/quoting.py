"""What a training will cost a device, told before it starts."""

import math

import msgspec

from hushrec.protocol.deployment import Policy
from hushrec.protocol.device.attendance import LIVE_REPORTS
from hushrec.protocol.durations import device_seconds
from hushrec.protocol.ledger import DAY, Budget, Ledger, Moment
from hushrec.protocol.recommender import starting
from hushrec.protocol.recommender.download_quote import download_bytes, pulse_download_bytes
from hushrec.protocol.recommender.live import Live, pulse_order
from hushrec.protocol.recommender.planning import Order
from hushrec.protocol.recommender.records import spending
from hushrec.protocol.recommender.training import whole_cost
from hushrec.protocol.recommender.trainings import Trainings
from hushrec.protocol.recommender.versions import Versions
from hushrec.protocol.report_size import report_bytes

LEAST_SHARE_WORTH_TRAINING = 0.25
"""Of a period's ε."""


class Quote(msgspec.Struct, frozen=True, kw_only=True):
    """What one training costs a device that joins every round that it may.

    For live training it is one budget period, with a training in it.
    """

    model: str
    rounds: int
    joins: int
    pulses: int
    """Small rounds beside those: the daily ones, or a one-off training's tally."""
    epsilon: float | None
    cost: float
    """The same in μ²."""
    upload_bytes: int
    download_bytes: int
    device_seconds: float
    """CPU time for its cryptography, as measured on the recommender's machine."""
    affordable_in: float
    """Seconds until devices that joined the earlier trainings can afford this one."""
    affordable_epsilon: float
    """What they can afford now."""
    lifetime_epsilon: float
    """What is left for life to a device that said all it could in every training."""


class Allowance(msgspec.Struct, frozen=True):
    """The ε that is left to a device that said all it could in every training that has ended."""

    period: float
    life: float


def allowance(spent: Ledger, budget: Budget, now: Moment) -> Allowance:
    left = budget.mu**2 - spent.recent(budget, now)[0], budget.lifetime_mu**2 - spent.lifetime[0]
    return Allowance(*(budget.epsilon_of(max(each, 0)) for each in left))


def quote(
    trainings: Trainings, policy: Policy, order: Order, now: float, *, live: bool = False
) -> Quote:
    plan, catalogue, earlier = starting.planned(trainings, policy, order)
    budget, secure_sum, moment = policy.budget, trainings.sum_of(plan), Moment(now, now)
    with trainings.store.snapshot() as records:
        spent = spending(records)
    rounds, cost = plan.rounds(), whole_cost(plan)
    joins = min(plan.joins or len(rounds), len(rounds))
    upload = sum(sorted(report_bytes(each, secure_sum) for each in rounds)[-joins:])
    download = download_bytes(plan, catalogue, earlier, joins)
    seconds, pulses = device_seconds(plan, secure_sum) * joins / len(rounds), 0
    if live or plan.held_out:
        pulses = math.ceil(budget.days * DAY / order.pace.seconds) if live else 1
        joined = min(pulses, round(LIVE_REPORTS * max(budget.days / 30, 1)))
        small = (
            pulse_order(Live(order=order), Versions(), 1, now)
            if live
            else starting.tally_order(plan, order.pace)
        )
        pulse = starting.planned(trainings, policy, small)[0]
        upload += joined * report_bytes(pulse.rounds()[0], secure_sum)
        download += joined * pulse_download_bytes(pulse, live=live)
        seconds += joined * device_seconds(pulse, secure_sum)
    left = allowance(spent, budget, moment)
    return Quote(
        model=plan.model,
        rounds=len(rounds),
        joins=joins,
        pulses=pulses,
        epsilon=budget.epsilon_of(cost) if plan.mu else None,
        cost=cost,
        upload_bytes=upload,
        download_bytes=download,
        device_seconds=seconds,
        affordable_in=spent.wait_for(cost, budget, moment),
        affordable_epsilon=left.period,
        lifetime_epsilon=left.life,
    )
