"""What devices say in a round, and how loudly, so that they fade and never stop.

None of this bears on privacy: the gate and the ledger bound whatever comes of it.
"""

import os
from dataclasses import dataclass
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.protocol.clipping import Vectors
from hushrec.protocol.device.reports import Task
from hushrec.protocol.ledger import DAY, Budget, Ledger, Moment
from hushrec.protocol.plan import Round

FRESH_SECONDS = 7 * DAY
FIRST_PULSE_SHARE = 1 / 3
"""Of the pulse's budget for a period: the most that one report takes."""

_PULSES_EXPECTED_IN_LIFE = 6
_UNPACED_LIFE = 1 / 3
"""Trainings go at full weight until this much of the limit for life is spent."""
_FEWEST_TO_HOLD_OUT = 5
_PRIME = 67_108_859  # its square is a whole number in JavaScript


class Marks(msgspec.Struct):
    """For each device, numbers of its events: the last that it has said, to whom. Secret."""

    pulse: np.ndarray
    training: np.ndarray
    earlier_training: np.ndarray
    pulses: np.ndarray
    """In how many it has said something."""
    salt: np.ndarray
    plan: bytes = b""
    """Of the latest live training."""

    @classmethod
    def of(cls, devices: int = 1) -> Self:
        salt = 1 + np.frombuffer(os.urandom(4 * devices), np.uint32).astype(np.int64) % (_PRIME - 1)
        pulse, training, earlier, pulses = np.zeros((4, devices), np.int64)
        return cls(pulse, training, earlier, pulses, salt)

    def advance(self, round: Round, devices: Positions, latest: Positions, costs: Floats) -> None:
        """After a report that was made from each device's events up to its `latest`."""
        if round.plan.pacing != "live":
            return
        if round.plan.track == "pulse":
            self.pulse = _with(self.pulse, devices, np.maximum(latest, self.pulse[devices]))
            self.pulses = _with(self.pulses, devices, self.pulses[devices] + (costs > 0))
            return
        self.earlier_training, self.plan = self.trained_before(round), round.plan.digest
        self.training = _with(self.training, devices, latest)

    def trained_before(self, round: Round) -> Positions:
        return self.earlier_training if self.plan == round.plan.digest else self.training


@dataclass(frozen=True, eq=False)
class Histories:
    """Of some `devices`. For a live pulse, the `fresh` events are apart from the `rest`."""

    devices: Positions
    latest: Positions
    """The number of each one's last event."""
    rest: Profiles
    fresh: Profiles | None = None


def wants_fresh(round: Round) -> bool:
    return (round.plan.track, round.plan.pacing) == ("pulse", "live")


def said(
    task: Task, histories: Histories, ledger: Ledger, marks: Marks, budget: Budget, now: Moment
) -> Vectors:
    round, devices, rest, fresh = task.round, histories.devices, histories.rest, histories.fresh
    if share := round.plan.held_out:
        held = _held_out(rest, marks.salt[devices], share)
        rest, fresh = rest.keep(~held), rest.keep(held)
    allowed = ledger.allowances(budget, now)[devices]
    if round.plan.pacing:
        allowed = np.minimum(allowed, _paced(round, histories, ledger, marks, budget, now))
    if round.plan.track == "pulse" and fresh is not None:
        return task.vectors(fresh, allowed, before=rest)
    return task.vectors(rest, allowed)


def _paced(
    round: Round, histories: Histories, ledger: Ledger, marks: Marks, budget: Budget, now: Moment
) -> Floats:
    devices = histories.devices
    life = np.maximum(budget.lifetime_mu**2 - ledger.lifetime[devices], 0)
    if round.plan.track == "pulse":
        # A device that has come often will come often again, so it keeps more back.
        whole = round.cost / FIRST_PULSE_SHARE
        spent, times = (each[devices] for each in ledger.recent_pulses(budget, now))
        in_period = (whole - spent) / (1 / FIRST_PULSE_SHARE + times / 10)
        in_life = life * whole / budget.mu**2 / (_PULSES_EXPECTED_IN_LIFE + marks.pulses[devices])
        return np.asarray(np.minimum(in_period, in_life).clip(0))
    weights = np.minimum(life / budget.lifetime_mu**2 / (1 - _UNPACED_LIFE), 1)
    if round.plan.pacing == "live":
        new = histories.latest - marks.trained_before(round)[devices]
        weights *= (new / np.maximum(histories.latest, 1)).clip(0, 1)
    return np.asarray(round.cost * weights)


def _held_out(profiles: Profiles, salts: Positions, share: float) -> NDArray[np.bool_]:
    """One event of some devices. It stays the same from training to training, so none sees it."""
    lots = profiles.traits.keys[profiles.items] % _PRIME * salts[profiles.owners] % _PRIME
    least = np.full(len(profiles), _PRIME)
    np.minimum.at(least, profiles.owners, lots)
    holding = (profiles.counts >= _FEWEST_TO_HOLD_OUT) & (salts < share * _PRIME)
    return np.asarray((lots == least[profiles.owners]) & holding[profiles.owners])


def _with(values: Positions, devices: Positions, new: Positions) -> Positions:
    changed = values.copy()
    changed[devices] = new
    return changed
