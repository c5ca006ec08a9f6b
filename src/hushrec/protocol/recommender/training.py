"""Where a training stands, and what follows each round."""

import math
from typing import Literal

import msgspec

from hushrec.errors import HushrecError
from hushrec.protocol.plan import Plan, Round, Turn, read_plan

Phase = Literal["open", "closing", "finished", "failed"]

TALLY_SHARE = 0.03
"""Of a one-off training's μ², for its quality figure."""

_LOST = "it was lost in a restore"
_SMALLEST_PERCENT = 25
_PATIENT_DEADLINES = 3
_PATIENT_SECONDS = 3_600


def tally_cost(plan: Plan) -> float:
    """μ² of the tally that follows this training."""
    return (plan.mu or 0) ** 2 * TALLY_SHARE / (1 - TALLY_SHARE) * bool(plan.held_out)


def whole_cost(plan: Plan) -> float:
    return (plan.mu or 0) ** 2 + tally_cost(plan)


class Pace(msgspec.Struct, frozen=True):
    """A round closes at `quorum` reports, or after `seconds` if it has the minimum cohort."""

    quorum: int
    seconds: float


class PastRound(msgspec.Struct, frozen=True):
    turn: Turn
    cohort: int
    discarded: str | None
    """Why the sum was not used."""


class Training(msgspec.Struct, kw_only=True):
    encoded_plan: bytes
    pace: Pace
    phase: Phase = "open"
    turn: Turn = Turn(0, 0)
    since: float
    """When the round opened, or the training ended."""
    cohorts: list[int]
    history: list[PastRound] = []
    rejected: int = 0
    """The reports that failed their proof."""
    judged: tuple[int | None, int | None] = (None, None)
    """The served version and the candidate when it began, which a tally is about."""
    trouble: str = ""
    """Why a closed round has not been opened yet, or why the training failed."""

    @property
    def plan(self) -> Plan:
        return read_plan(self.encoded_plan)

    @property
    def round(self) -> Round:
        return self.plan.round(self.turn)

    @property
    def running(self) -> bool:
        return self.phase in ("open", "closing")

    @property
    def closing(self) -> bool:
        return self.phase == "closing"

    @property
    def cost(self) -> float:
        """μ² for a device that joined all the past rounds that it may."""
        costs = [self.plan.round(past.turn).cost for past in self.history]
        return min(sum(costs[: self.plan.joins]), (self.plan.mu or 0) ** 2)

    def waiting(self, now: float) -> str | None:
        """Why the open round cannot close yet; None if it can."""
        fewest, least = min(self.cohorts), self.plan.min_cohort
        if fewest < least:
            which = "round" if len(self.cohorts) == 1 else "a group of the round"
            return f"{which} has {fewest} devices, needs {least}; wait for more"
        left = self.since + self.pace.seconds - now
        if sum(self.cohorts) < self.pace.quorum and left > 0:
            return (
                f"round has {sum(self.cohorts)} devices; it closes at {self.pace.quorum}, "
                f"or in {math.ceil(left)} s"
            )
        return None

    def exhausted(self, now: float) -> bool:
        """Whether devices seem to have used up their joins, with enough steps done for a model."""
        patience = max(_PATIENT_DEADLINES * self.pace.seconds, _PATIENT_SECONDS)
        enough = self.turn.step > len(self.plan.steps) / 2
        return bool(self.plan.joins) and enough and now > self.since + patience

    def end(self, now: float, failure: str = "") -> None:
        """Stop in mid-round. Those who reported in it have paid all the same."""
        if cohort := sum(self.cohorts):
            self.history.append(PastRound(self.turn, cohort, "the training ended first"))
        self.since, self.trouble, self.cohorts = now, failure, [0] * len(self.cohorts)
        self.phase = "failed" if failure else "finished"

    def move_on(self, now: float, discarded: str | None, converged: bool = False) -> None:
        """Open the next round, or end the training."""
        self.history.append(PastRound(self.turn, sum(self.cohorts), discarded))
        self._go_on(now, self.turn.step + (discarded is None), discarded, converged)

    def skip(self, lost: list[Turn], now: float) -> None:
        """Go on after rounds that were released and then forgotten, and the one that followed."""
        step, last = self.turn.step, lost[-1]
        following = Turn(
            last.number + 1, min(last.step + 1, len(self.plan.steps) - 1), last.percent
        )
        turns = [*lost, following] if following.number < self.plan.max_rounds else lost
        self.history += [PastRound(turn, 0, _LOST) for turn in turns]
        self.turn = Turn(turns[-1].number, step, last.percent)
        self._go_on(now, step, _LOST)

    def _go_on(self, now: float, done: int, discarded: str | None, converged: bool = False) -> None:
        self.since, self.trouble, self.cohorts = now, "", [0] * len(self.cohorts)
        if not converged and (turn := self._next_turn(done, discarded is not None)):
            self.phase, self.turn = "open", turn
        elif converged or done > len(self.plan.steps) / 2:
            self.phase = "finished"
        else:
            self.phase, self.trouble = "failed", f"too many rounds were discarded: {discarded}"

    def _next_turn(self, step: int, repeated: bool) -> Turn | None:
        plan, percent = self.plan, self.turn.percent
        if step == len(plan.steps):
            return None
        if repeated and plan.mu and not plan.joins:
            wanted = sum(later.share for later in plan.steps[step:])
            percent = min(percent, math.floor(100 * (1 - self.cost / plan.mu**2) / wanted))
            if percent < _SMALLEST_PERCENT:
                return None
        try:
            return plan.round(Turn(self.turn.number + 1, step, percent)).turn
        except HushrecError:
            return None
