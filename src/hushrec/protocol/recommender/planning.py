"""Drawing up a plan from public figures. The recommender does this, and nobody trusts it."""

import math
import os
from functools import partial
from itertools import starmap
from typing import Any

import msgspec
from msgspec.structs import replace

from hushrec.data.catalogue import Catalogue
from hushrec.data.scale import Scale
from hushrec.errors import InputError
from hushrec.limits import check_setting
from hushrec.models.drivers import prepare
from hushrec.models.method import Figures, settings_of
from hushrec.models.model import Model
from hushrec.models.registry import learner_named
from hushrec.models.sums import Step
from hushrec.protocol.plan import (
    MAX_COHORT,
    MAX_ITEMS,
    MAX_SIGMA,
    NOISY_LIMIT,
    NOISY_PRECISION,
    Pacing,
    Plan,
    Round,
    Track,
    Turn,
    catalogue_digest,
    read_plan,
)
from hushrec.protocol.recommender.training import Pace
from hushrec.protocol.report_size import DEFAULT_REPORT_KB, largest_kb, values_within
from hushrec.protocol.sums.base import SecureSum
from hushrec.protocol.sums.registry import sum_for

_SPARE_BITS = 3
_FEWEST_VALUES = 1_000


class Order(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What an operator wants trained. `devices` is an estimate, and `mu` None means exact."""

    model: str
    settings: dict[str, Any] = {}
    mu: float | None
    devices: int
    min_cohort: int
    max_cohort: int
    joins: int | None = None
    pace: Pace
    warm: bool = False
    seed: int | None = None
    track: Track = "training"
    pacing: Pacing = ""
    tallied: bool = False
    """Whether a part of the budget goes to a quality figure, where the model can have one."""
    held_out: float = 0.0
    report_kb: int | None = None


def draw_plan(
    order: Order,
    catalogue: Catalogue,
    scale: Scale | None,
    pinned: SecureSum,
    earlier: Model[Any] | None = None,
) -> Plan:
    """A draft, which gets its key when the training begins.

    Its reports are within the order's size, or with noise within the default if they can be.
    """
    secure_sum = sum_for(pinned, order.model, exact=order.mu is None)
    draft = partial(_draft, order, catalogue, scale, secure_sum, earlier)
    plan = first = draft(None if order.report_kb is None else values_within(order.report_kb))
    limit = order.report_kb or (DEFAULT_REPORT_KB if order.mu else math.inf)
    # Some sums spend more bytes on a value than a proved one.
    while (kb := largest_kb(plan, secure_sum)) > limit:
        values = int(max(step.length for step in plan.steps) * limit / (kb + 1))
        if _FEWEST_VALUES <= values < plan.figures.cap:
            plan = draft(values)
        elif order.report_kb:
            raise InputError(
                f"{plan.model} needs reports of {kb:,} KiB over {plan.sum}, and the limit is "
                f"{limit:,}; raise --report-kb, or lower the rank"
            )
        else:
            return first
    return plan


def _draft(
    order: Order,
    catalogue: Catalogue,
    scale: Scale | None,
    secure_sum: SecureSum,
    earlier: Model[Any] | None,
    values: int | None,
) -> Plan:
    learner, mu, devices = learner_named(order.model, order.settings), order.mu, order.devices
    check_setting("the number of devices", devices, 1, MAX_COHORT)
    check_setting("the number of items", len(catalogue), 1, MAX_ITEMS)
    check_setting("mu", mu, 1e-6, 1e3)
    if mu is not None and not learner.bears_noise:
        raise InputError(f"{learner.name} has no noisy form; it needs exact sums (--exact)")
    # Both servers add the full noise. Devices add shares, which pile up beyond the minimum.
    colluders = secure_sum.colluders
    copies = 2 if colluders is None else devices / max(order.min_cohort - colluders, 1)
    figures = Figures(
        devices=devices,
        items=len(catalogue),
        scale=scale,
        noise=math.sqrt(copies) / mu if mu else 0.0,
        warm=earlier is not None,
        tags=catalogue.tag_count,
        report_values=values,
    )
    learner = prepare(learner, figures, earlier)
    plan = Plan(
        nonce=os.urandom(16),
        model=learner.name,
        settings=settings_of(learner),
        figures=figures,
        catalogue=catalogue_digest(catalogue),
        steps=tuple(learner.steps(figures)),
        sum=secure_sum.name,
        keys=secure_sum.key_digest,
        groups=secure_sum.groups,
        colluders=colluders,
        mu=mu,
        joins=order.joins,
        min_cohort=order.min_cohort,
        max_cohort=order.max_cohort,
        track=order.track,
        pacing=order.pacing if mu else "",
        held_out=order.held_out,
    )
    return read_plan(
        (_on_noisy_grid(plan) if mu else _narrowed(plan, secure_sum.widest_sum)).encoded
    )


def _on_noisy_grid(plan: Plan) -> Plan:
    """The finest grid that every sum can take."""

    def fitted(number: int, step: Step) -> Step:
        for precision in range(NOISY_PRECISION, 0, -1):
            step = replace(step, precision=precision)
            round = Round(replace(plan, steps=(step,) * (number + 1)), Turn(number, number))
            if round.limit <= NOISY_LIMIT and round.sigma <= MAX_SIGMA:
                break
        return step

    return replace(plan, steps=tuple(starmap(fitted, enumerate(plan.steps))))


def _narrowed(plan: Plan, widest_sum: int) -> Plan:
    """Coarsen each exact grid a little where that fits 32 bits, and as far as the sum demands."""
    steps = []
    for number, step in enumerate(plan.steps):
        round = Round(plan, Turn(number, number))
        to_fit = max(0, (round.limit + _SPARE_BITS).bit_length() - 31)
        dropped = to_fit if to_fit <= _SPARE_BITS else 0
        too_wide = round.limit.bit_length() - widest_sum.bit_length() + 1
        if too_wide <= step.precision - (step.least_precision or step.precision):
            dropped = max(dropped, too_wide)
        if round.limit >> dropped > widest_sum:
            raise InputError(
                f"{plan.model} needs sums of {(round.limit >> dropped).bit_length()} bits for "
                f"{plan.max_cohort:,} devices, too wide for {plan.sum}; use another sum"
            )
        steps.append(replace(step, precision=max(1, step.precision - dropped)))
    return replace(plan, steps=tuple(steps))
