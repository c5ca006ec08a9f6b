"""From a closed round's totals and the holders' answers to the learner's next state."""

import msgspec
import numpy as np

from hushrec.errors import HushrecError
from hushrec.formats import Format
from hushrec.models.method import State
from hushrec.models.sums import NoisySum
from hushrec.protocol.messages import Release
from hushrec.protocol.plan import Round
from hushrec.protocol.sums.base import Closed, SecureSum


class Spoiled(Exception):
    """A round's sum cannot be used."""


class Opening(msgspec.Struct):
    """One group's closed total. The noise is stored first, so that a restart draws no other."""

    release: Release
    closed: Closed
    answers: dict[int, bytes] = {}
    refusals: dict[int, str] = {}


OPENING = Format("stored-opening", Opening)


def all_answered(secure_sum: SecureSum, openings: list[Opening]) -> bool:
    for each in openings:
        if secure_sum.holders - len(each.refusals) < secure_sum.needed:
            raise Spoiled("; ".join(each.refusals.values()))
    return all(len(each.answers) >= secure_sum.needed for each in openings)


def next_state(round: Round, secure_sum: SecureSum, state: State, openings: list[Opening]) -> State:
    whole = np.zeros(round.step.length)
    try:
        if (given := secure_sum.next_state(round, openings[0].answers)) is not None:
            return given
        for each in openings:
            whole += secure_sum.open(round, each.closed, each.answers)
    except HushrecError as error:
        raise Spoiled(str(error)) from None
    cohort = sum(each.release.cohort for each in openings)
    if np.linalg.norm(whole) > round.largest_norm(cohort):
        raise Spoiled("the sum is larger than honest devices can make it")
    noise = round.noise(cohort) * round.grid
    return updated(round, state, NoisySum.of(round.step, whole * round.grid, cohort, noise))


def updated(round: Round, state: State, total: NoisySum) -> State:
    """A skewed sum can pass the norm check and still break the arithmetic."""
    plan = round.plan
    try:
        with np.errstate(all="ignore"):
            after = plan.learner.update(plan.figures, round.turn.step, dict(state), total)
    except (np.linalg.LinAlgError, ArithmeticError):
        raise Spoiled("the sum gives no solvable update") from None
    if not all(np.isfinite(array).all() for array in after.values()):
        raise Spoiled("the sum gives an update that is not finite")
    return after
