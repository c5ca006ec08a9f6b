"""The thesis's two-server form of item-knn (van Duijnhoven 2003, chapter 5).

The helper decrypts each total unblinded, and returns only counts, means and the similarities of
the neighbours kept. So it is the helper, and not the recommender, that sees the totals.
"""

from collections.abc import Callable

import numpy as np

from hushrec.data.catalogue import Catalogue
from hushrec.errors import FormatError, HushrecError
from hushrec.formats import Format
from hushrec.models.method import State, misfit
from hushrec.models.sums import NoisySum
from hushrec.protocol.clipping import Integers
from hushrec.protocol.messages import Release
from hushrec.protocol.plan import Round
from hushrec.protocol.refusals import Cause, Refusal

_QUESTION = Format("quotients-question", tuple[bytes, State])
_ANSWER = Format("quotients", State)


def question(encrypted_total: bytes, state: State) -> bytes:
    """Recommender: the total, with the state that devices worked from."""
    return _QUESTION.encode((encrypted_total, state))


def answer(round: Round, release: Release, decrypt: Callable[[bytes], Integers]) -> bytes:
    """Helper: the next state."""
    plan, cohort = round.plan, len(release.tickets)
    try:
        encrypted, state = _QUESTION.decode(release.question)
        _check(round, round.turn.step, state)
        whole = decrypt(encrypted).astype(np.float64)
        if np.linalg.norm(whole) > round.largest_norm(cohort):
            raise FormatError("the sum is larger than honest devices can make it")
    except HushrecError as error:
        raise Refusal(Cause.MALFORMED, str(error)) from None
    total = NoisySum.of(round.step, whole * round.grid, cohort)
    with np.errstate(all="ignore"):
        return _ANSWER.encode(plan.learner.update(plan.figures, round.turn.step, state, total))


def next_state(round: Round, answered: bytes) -> State:
    """Recommender: the helper's answer, checked."""
    state = _ANSWER.decode(answered)
    _check(round, round.turn.step + 1, state)
    return state


def _check(round: Round, step: int, state: State) -> None:
    learner, figures = round.plan.learner, round.plan.figures
    if step == len(round.plan.steps):
        learner.model(figures, Catalogue(range(figures.items)), state)
    elif problem := misfit(state, learner.shapes(figures, step)):
        raise FormatError(f"the round's state is malformed: {problem}")
