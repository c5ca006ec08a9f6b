"""From an operator's order to a plan for today's catalogue, and to the tally that follows it."""

import math
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from hushrec.data.catalogue import Catalogue
from hushrec.errors import InputError
from hushrec.models.method import settings_of
from hushrec.models.model import Model
from hushrec.models.pulse.learner import Pulse
from hushrec.models.registry import learner_named
from hushrec.protocol.deployment import Policy
from hushrec.protocol.device.reports import vet_plan
from hushrec.protocol.plan import Plan
from hushrec.protocol.recommender import items, versions
from hushrec.protocol.recommender.planning import Order, draw_plan
from hushrec.protocol.recommender.training import TALLY_SHARE, Pace, tally_cost
from hushrec.protocol.recommender.trainings import Trainings
from hushrec.protocol.store import Records

_HOLDERS_OUT = 5_000
"""So many devices each hold an event out; more would cost accuracy, and tell little more."""


def planned(
    trainings: Trainings, policy: Policy, order: Order
) -> tuple[Plan, Catalogue, Model[Any] | None]:
    with trainings.store.snapshot() as records:
        catalogue = items.catalogue(records)
        earlier = versions.current_model(records) if order.warm else None
    if not len(catalogue):
        raise InputError("the catalogue is empty; fill it with `hushrec items add`")
    if order.warm and earlier is None:
        raise InputError("there is no model to update yet; train without --warm")
    learner = learner_named(order.model, order.settings).deployed()
    kb = order.report_kb or (policy.report_kb if order.mu else None)
    order = replace(order, settings=settings_of(learner), report_kb=kb)
    if order.tallied and order.mu and not learner.needs_catalogue:
        order = with_tally(order)
    plan = draw_plan(order, catalogue, policy.scale, trainings.sum, earlier)
    vet_plan(plan, policy, trainings.sum, consent=True)
    return plan, catalogue, earlier


def start(
    trainings: Trainings,
    policy: Policy,
    order: Order,
    now: float,
    first: Callable[[Records], None] | None = None,
) -> Plan:
    plan, catalogue, earlier = planned(trainings, policy, order)
    return trainings.begin(
        plan, catalogue, order.pace, now, seed=order.seed, earlier=earlier, first=first
    )


def with_tally(order: Order) -> Order:
    """The training, less what its tally needs."""
    mu, held_out = (order.mu or 0) * math.sqrt(1 - TALLY_SHARE), _HOLDERS_OUT / order.devices
    return replace(order, mu=mu, held_out=min(held_out, 1))


def tally_order(plan: Plan, pace: Pace) -> Order:
    return Order(
        model=Pulse.name,
        settings={"counts": False},
        mu=math.sqrt(tally_cost(plan)),
        devices=plan.figures.devices,
        min_cohort=plan.min_cohort,
        max_cohort=plan.max_cohort,
        pace=pace,
        track="pulse",
        held_out=plan.held_out,
    )
