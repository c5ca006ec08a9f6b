"""What devices have spent, in μ². It follows their ratings, so it is as secret as they are."""

from typing import Self

import msgspec
import numpy as np

from hushrec.data.profiles import Floats, Positions
from hushrec.protocol.accounting import DEFAULT_DELTA, DEFAULT_EPSILON, epsilon_of, mu_of
from hushrec.protocol.plan import ROUNDING

DAY = 86_400.0
LIFETIME_EPSILON = 20.0


class Moment(msgspec.Struct, frozen=True, array_like=True):
    """A time by the device's `own` clock, and by the one that the recommender `signed`."""

    own: float
    signed: float

    def at_most(self, now: "Moment") -> "Moment":
        """A moment in the future was stamped by a wrong clock, and must not last until then."""
        return Moment(min(self.own, now.own), min(self.signed, now.signed))

    def since(self, earlier: "Moment") -> float:
        """The seconds on which both clocks agree."""
        return min(self.own - earlier.own, self.signed - earlier.signed)


class Budget(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a device may spend within any `days` days, and in its life: never less than that."""

    epsilon: float = DEFAULT_EPSILON
    delta: float = DEFAULT_DELTA
    days: float = 30.0
    lifetime_epsilon: float = LIFETIME_EPSILON

    def __post_init__(self) -> None:
        if not self.days > 0:
            raise ValueError("a budget's period must be longer than 0 days")
        if self.lifetime_epsilon < self.epsilon:
            msgspec.structs.force_setattr(self, "lifetime_epsilon", self.epsilon)

    @property
    def mu(self) -> float:
        return mu_of(self.epsilon, self.delta)

    @property
    def lifetime_mu(self) -> float:
        return mu_of(self.lifetime_epsilon, self.delta)

    def epsilon_of(self, cost: float) -> float:
        return epsilon_of(float(cost) ** 0.5, self.delta)

    def counts(self, when: Moment, now: Moment) -> bool:
        """Whether something spent `when` is still within the period."""
        return now.since(when) < self.days * DAY


def default_lifetime_epsilon(devices: int) -> float:
    return LIFETIME_EPSILON if devices < 100_000 else 10.0


class Debit(msgspec.Struct):
    when: Moment
    costs: np.ndarray
    pulse: bool = False


class Ledger(msgspec.Struct):
    """Each array has one entry for each device. A real device is a batch of one.

    This is a Gaussian privacy filter with individual accounting: a device pays the squared norm of
    what it sends over σ², and the gate never lets that exceed `allowances`.
    """

    lifetime: np.ndarray
    debits: list[Debit] = []
    unlimited: float = 0.0
    """Spent before there was a limit for life: reported, and not held against that limit."""
    revision: int = 0

    @classmethod
    def of(cls, devices: int = 1) -> Self:
        return cls(np.zeros(devices))

    def observe(self, budget: Budget, now: Moment) -> None:
        """Let go of the debits that both clocks call expired."""
        self.debits = [
            Debit(each.when.at_most(now), each.costs, each.pulse)
            for each in self.debits
            if budget.counts(each.when, now)
        ]

    def recent(self, budget: Budget, now: Moment) -> Floats:
        counted = (each.costs for each in self.debits if budget.counts(each.when, now))
        return sum(counted, np.zeros_like(self.lifetime))

    def recent_pulses(self, budget: Budget, now: Moment) -> tuple[Floats, Floats]:
        """What went to pulses within the period, and to how many."""
        costs = [each.costs for each in self.debits if each.pulse and budget.counts(each.when, now)]
        none = np.zeros_like(self.lifetime)
        return sum(costs, none), sum(map(np.sign, costs), none)

    def allowances(self, budget: Budget, now: Moment) -> Floats:
        period, life = (
            budget.mu**2 - self.recent(budget, now),
            budget.lifetime_mu**2 - self.lifetime,
        )
        allowed: Floats = np.maximum(np.minimum(period, life), 0)
        return allowed

    def charge(self, devices: Positions, costs: Floats, now: Moment, pulse: bool = False) -> None:
        """Zeros get a debit too, so that the record's size tells nothing."""
        added = np.zeros_like(self.lifetime)
        added[devices] = costs
        self.lifetime = self.lifetime + added
        if self.debits and (self.debits[-1].when, self.debits[-1].pulse) == (now, pulse):
            added += self.debits.pop().costs
        self.debits.append(Debit(now, added, pulse))
        self.revision += 1

    def blur(self, budget: Budget, now: Moment) -> None:
        """Merge the debits, whose dates and sizes tell of the ratings, for one more period."""
        self.debits = [Debit(now, self.recent(budget, now))]
        self.revision += 1

    def wait_for(self, cost: float, budget: Budget, now: Moment) -> float:
        """Seconds until enough has expired for every device to afford `cost`."""
        costs = np.full_like(self.lifetime, cost)
        for each in reversed(self.debits):
            costs += each.costs
            if costs.max() > budget.mu**2 * ROUNDING:
                return max(0, budget.days * DAY - now.since(each.when.at_most(now)))
        return 0
