"""A device's account of the privacy that it has spent, in μ²."""

import msgspec

from hushrec.protocol.accounting import DEFAULT_DELTA, DEFAULT_EPSILON, epsilon_of, mu_of
from hushrec.protocol.plan import ROUNDING, Plan, Round
from hushrec.protocol.refusals import Cause, Refusal

DAY = 86_400.0


class Budget(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a device may spend within any `days` days."""

    epsilon: float = DEFAULT_EPSILON
    delta: float = DEFAULT_DELTA
    days: float = 30.0

    def __post_init__(self) -> None:
        if not self.days > 0:
            raise ValueError("a budget's period must be longer than 0 days")

    @property
    def mu(self) -> float:
        return mu_of(self.epsilon, self.delta)

    def epsilon_of(self, cost: float) -> float:
        return epsilon_of(cost**0.5, self.delta)


class Account(msgspec.Struct, gc=False):
    """One plan's debits. They all count as made at the time of the last, which errs safely."""

    rounds: tuple[int, ...] = ()
    cost: float = 0.0
    exact: bool = False
    time: float = 0.0


class Ledger(msgspec.Struct, gc=False):
    accounts: dict[bytes, Account] = {}

    def lifetime(self) -> float:
        return sum(account.cost for account in self.accounts.values())

    def recent(self, budget: Budget, now: float, apart_from: bytes = b"") -> float:
        """The cost within the period. If the clock was set back, later debits still count."""
        since = now - budget.days * DAY
        return sum(
            account.cost
            for plan, account in self.accounts.items()
            if account.time > since and plan != apart_from
        )

    def exact_rounds(self) -> int:
        return sum(len(account.rounds) for account in self.accounts.values() if account.exact)

    def joined(self, round: Round) -> bool:
        account = self.accounts.get(round.plan.digest)
        return account is not None and round.number in account.rounds

    def affords(self, plan: Plan, budget: Budget, now: float) -> bool:
        cost = self.recent(budget, now, plan.digest) + (plan.mu or 0) ** 2
        return plan.mu is None or cost <= budget.mu**2 * ROUNDING

    def wait_for(self, cost: float, budget: Budget, now: float) -> float:
        """Seconds until enough has expired to afford `cost`."""
        for account in sorted(self.accounts.values(), key=lambda each: -each.time):
            cost += account.cost
            if cost > budget.mu**2 * ROUNDING:
                return max(0, account.time + budget.days * DAY - now)
        return 0

    def charge(self, round: Round, budget: Budget, now: float) -> None:
        """Debit one round, or refuse and change nothing."""
        plan = round.plan
        account = self.accounts.get(plan.digest) or Account(exact=plan.mu is None)
        if round.number in account.rounds:
            raise Refusal(Cause.ALREADY_JOINED, "this device has already reported in this round")
        if not self.affords(plan, budget, now):
            raise Refusal(
                Cause.OVER_BUDGET,
                f"the training costs ε = {budget.epsilon_of((plan.mu or 0) ** 2):.3g}, and this "
                f"device has spent ε = {budget.epsilon_of(self.recent(budget, now)):.3g} of its "
                f"{budget.epsilon:g} per {budget.days:g} days; it joins when enough has expired",
            )
        spent = account.cost + round.cost > (plan.mu or 0) ** 2 * ROUNDING
        if spent or len(account.rounds) == plan.joins:
            raise Refusal(
                Cause.ALREADY_JOINED,
                "this device has done its part of the training; it joins the next",
            )
        account.rounds += (round.number,)
        account.cost += round.cost
        account.time = max(account.time, now)
        self.accounts[plan.digest] = account
