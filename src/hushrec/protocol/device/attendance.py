"""The rounds that devices have joined, zeros included. This is public, and the ledger is not.

So this alone decides whether a device downloads, reports or refuses.
"""

import msgspec
import numpy as np

from hushrec.data.profiles import Positions
from hushrec.protocol.ledger import Budget, Moment
from hushrec.protocol.plan import ROUNDING, Round
from hushrec.protocol.refusals import Cause, Refusal

LIVE_REPORTS, _LIVE_VALUES = 240, 2**24
"""In 30 days: several times what an honest recommender asks for."""


class Account(msgspec.Struct):
    """For one plan: who joined each round, and the most that this can have cost each of them."""

    when: Moment
    costs: np.ndarray
    rounds: dict[int, np.ndarray] = {}
    live: bool = False
    values: int = 0
    """In the plan's longest report."""


class Attendance(msgspec.Struct):
    """Each array has one entry for each of `devices`. A real device is a batch of one."""

    devices: int = 1
    accounts: dict[bytes, Account] = {}
    exact_rounds: int = 0

    def observe(self, budget: Budget, now: Moment) -> None:
        self.accounts = {
            plan: msgspec.structs.replace(account, when=account.when.at_most(now))
            for plan, account in self.accounts.items()
            if budget.counts(account.when, now)
        }

    def joined(self, round: Round) -> Positions:
        """How many rounds of this plan each device has joined."""
        account = self.accounts.get(round.plan.digest)
        return sum(account.rounds.values() if account else (), np.zeros(self.devices, np.intp))

    def willing(self, round: Round, budget: Budget, devices: Positions) -> Positions:
        """Those of `devices` that join the round. If none does, it raises the reason."""
        plan, whole = round.plan, (round.plan.mu or 0) ** 2
        others = (
            each.costs
            for digest, each in self.accounts.items()
            if digest != plan.digest and not each.live
        )
        promised = sum(others, np.zeros(self.devices))
        if plan.pacing == "live" and whole <= budget.mu**2 * ROUNDING:
            devices = self._within_traffic(budget, devices)
        elif plan.mu:
            devices = devices[promised[devices] + whole <= budget.mu**2 * ROUNDING]
        if not len(devices):
            raise Refusal(
                Cause.OVER_BUDGET,
                f"the training costs up to ε = {budget.epsilon_of(whole):.3g}, and this device has "
                f"joined others for ε = {budget.epsilon_of(promised.min()):.3g} of its "
                f"{budget.epsilon:g} per {budget.days:g} days; it joins when enough has expired",
            )
        if account := self.accounts.get(plan.digest):
            done = account.costs + round.cost > whole * ROUNDING
            done |= account.rounds.get(round.number, False)
            done |= self.joined(round) >= (plan.joins or plan.max_rounds)
            devices = devices[~done[devices]]
        if not len(devices):
            raise Refusal(Cause.ALREADY_JOINED, "this device has done its part; it joins the next")
        return devices

    def _within_traffic(self, budget: Budget, devices: Positions) -> Positions:
        """A live plan costs far less than its μ², so it is reports and bytes that are counted."""
        reports, values = np.zeros((2, len(devices)))
        for account in self.accounts.values():
            joined = sum(here[devices] for here in account.rounds.values()) * account.live
            reports, values = reports + joined, values + joined * account.values
        months = max(budget.days / 30, 1)
        within = (reports < LIVE_REPORTS * months) & (values < _LIVE_VALUES * months)
        if not within.any():
            raise Refusal(Cause.OVER_BUDGET, "this device has sent all that it will in one period")
        return devices[within]

    def enter(self, round: Round, devices: Positions, now: Moment) -> None:
        account = self.accounts.setdefault(round.plan.digest, Account(now, np.zeros(self.devices)))
        here = np.zeros(self.devices, bool)
        here[devices] = True
        account.rounds[round.number] = here | account.rounds.get(round.number, False)
        account.costs, account.when = account.costs + here * round.cost, now
        account.live = round.plan.pacing == "live"
        account.values = max(account.values, round.step.length)
        self.exact_rounds += round.plan.mu is None
