"""The circumstances of a simulated training, and the order that an operator would give in them."""

import math
from typing import TypedDict

import msgspec

from hushrec.data.ratings import Ratings
from hushrec.data.scale import Scale
from hushrec.errors import InputError
from hushrec.limits import check_setting
from hushrec.models.drivers import prepare
from hushrec.models.learner import Learner
from hushrec.models.method import Figures, settings_of
from hushrec.protocol.accounting import DEFAULT_DELTA, DEFAULT_EPSILON
from hushrec.protocol.deployment import Policy
from hushrec.protocol.ledger import Budget
from hushrec.protocol.plan import DEFAULT_MIN_COHORT, MAX_STEPS
from hushrec.protocol.recommender.planning import Order
from hushrec.protocol.recommender.training import Pace
from hushrec.protocol.report_size import DEFAULT_REPORT_KB, LARGEST_REPORT_KB, check_report_kb
from hushrec.protocol.sums.base import Sharing
from hushrec.protocol.sums.registry import sum_named

FEWEST_IN_A_QUERY = 2
"""The minimum cohort of the one research query that a simulation encrypts."""

_NEVER = 1e9


class Keywords(TypedDict, total=False):
    """Those of `simulate`."""

    sum: str | None
    epsilon: float | None
    delta: float
    exact: bool
    dropout: float
    joins: int | None
    report_kb: int | None
    cheaters: int
    seed: int | None
    key_bits: int
    holders: int
    needed: int
    groups: int
    http: bool
    cluster: str | None


class Conditions(msgspec.Struct, frozen=True, kw_only=True):
    """The `Keywords`, checked and with their defaults."""

    sum: str | None = None
    epsilon: float | None = None
    delta: float = DEFAULT_DELTA
    exact: bool = False
    dropout: float = 0.0
    joins: int | None = None
    report_kb: int | None = None
    cheaters: int = 0
    seed: int | None = None
    key_bits: int = 3072
    holders: int = 5
    needed: int = 3
    groups: int = 1
    http: bool = False
    cluster: str | None = None

    def __post_init__(self) -> None:
        if self.exact and self.epsilon is not None:
            raise InputError("exact sums have no epsilon; give one or the other")
        check_setting("dropout", self.dropout, 0.0, 0.999)
        check_setting("joins", self.joins, 1, MAX_STEPS)
        check_report_kb(self.report_kb)
        check_setting("cheaters", self.cheaters, 0, 100_000)
        check_setting("seed", self.seed, 0, 2**63 - 1)
        if self.sharing.groups > 1 and not sum_named(self.sum_name).shared:
            raise InputError("only the threshold sums have groups; choose one, or drop the groups")
        if self.http and (self.cluster or self.sum == "plain"):
            raise InputError("real servers take neither the plain sum nor a cluster; drop one")

    @property
    def sum_name(self) -> str:
        """By default what a deployment has, or in one process the fastest with the same result."""
        return self.sum or ("proved" if self.http and not self.exact else "masks")

    @property
    def budget(self) -> Budget:
        return Budget(DEFAULT_EPSILON if self.epsilon is None else self.epsilon, self.delta)

    @property
    def sharing(self) -> Sharing:
        return Sharing(self.key_bits, self.holders, self.needed, self.groups)

    def order(self, learner: Learner, devices: int, warm: bool) -> Order:
        """A round waits for nobody: the simulation closes it once its devices have reported."""
        return Order(
            model=learner.name,
            settings=settings_of(learner),
            mu=None if self.exact or not learner.bears_noise else self.budget.mu,
            devices=devices,
            min_cohort=self._min_cohort(devices),
            max_cohort=devices + self.cheaters,
            joins=self.joins,
            pace=Pace(devices + self.cheaters + 1, _NEVER),
            warm=warm,
            seed=self.seed,
            report_kb=self.report_kb,
        )

    def policy(self, order: Order, scale: Scale | None) -> Policy:
        exact = order.mu is None
        return Policy(
            scale=scale,
            models=(order.model,),
            budget=self.budget,
            min_cohort=min(order.min_cohort, FEWEST_IN_A_QUERY)
            if exact and not sum_named(self.sum_name).shared
            else order.min_cohort,
            report_kb=self.report_kb or (DEFAULT_REPORT_KB if self.http else LARGEST_REPORT_KB),
            allow_exact=exact,
            research={"query_key_bits": self.key_bits} if exact else {},
        )

    def for_rare_attendance(self, order: Order, learner: Learner, ratings: Ratings) -> Order:
        """The order, with a minimum cohort that the devices' joins can fill in every round."""
        figures = Figures(
            devices=order.devices,
            items=len(ratings.catalogue),
            scale=ratings.scale,
            noise=1 / order.mu if order.mu else 0,  # the least noise, which has the most rounds
            warm=order.warm,
        )
        rounds = len(prepare(learner, figures).steps(figures))
        each = order.devices * min(order.joins or rounds, rounds) // rounds
        if not each:
            raise InputError(
                f"{order.devices} users are too few to fill {rounds} rounds; "
                "allow more joins, or ask for fewer rounds"
            )
        return msgspec.structs.replace(order, min_cohort=self._min_cohort(each))

    def _min_cohort(self, devices: int) -> int:
        """As many as will surely come; the usual minimum, unless more means less noise."""
        chance = (1 - self.dropout) / self.groups
        expected = devices * chance
        sure = max(1, math.floor(expected - 4 * math.sqrt(expected * (1 - chance))))
        shared = sum_named(self.sum_name).shared
        if not shared or self.joins:
            sure = min(sure, DEFAULT_MIN_COHORT)
        if shared and sure < self.needed:
            raise InputError(
                f"a round may have only {sure} devices in a group, too few for "
                f"{self.needed} key holders; use more users, or fewer groups or holders"
            )
        return sure
