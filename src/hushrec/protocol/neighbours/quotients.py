"""The thesis's two-server form of item-knn (van Duijnhoven 2003, chapter 5).

The helper decrypts each total unblinded, and returns only counts, means and the similarities of
the neighbours kept. So it is the helper, and not the recommender, that sees the totals.
"""

from collections.abc import Mapping

import numpy as np

from hushrec.crypto.totals import Total
from hushrec.data.catalogue import Catalogue
from hushrec.errors import FormatError, HushrecError
from hushrec.formats import Format
from hushrec.models.method import State, misfit
from hushrec.models.sums import NoisySum
from hushrec.protocol.clipping import Integers
from hushrec.protocol.messages import Release
from hushrec.protocol.plan import Round
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.sums.base import SecretSide
from hushrec.protocol.sums.paillier import Decrypting, PaillierSum

_QUESTION = Format("quotients-question", tuple[bytes, State])
_ANSWER = Format("quotients", State)


class QuotientSum(PaillierSum):
    name = "paillier-quotients"

    def name_for(self, model: str, *, exact: bool) -> str:
        return self.name if model == "item-knn" else PaillierSum.name

    def ask(self, round: Round, group: int, total: bytes, state: State) -> tuple[bytes, bytes]:
        """The total, with the state that devices worked from."""
        return _QUESTION.encode((self.outgoing(round, group, total).to_bytes(), state)), b""

    def next_state(self, round: Round, answers: Mapping[int, bytes]) -> State:
        state = _ANSWER.decode(answers[1])
        _check(round, round.turn.step + 1, state)
        return state

    def secret_side(self, secret_key: bytes) -> SecretSide:
        return _Updating(self, secret_key)


class _Updating(Decrypting):
    def answer(self, round: Round, release: Release, noise: Integers) -> bytes:
        plan = round.plan
        try:
            if (plan.model, plan.mu) != ("item-knn", None):
                raise FormatError("only an exact item-knn has quotients")
            encrypted, state = _QUESTION.decode(release.question)
            _check(round, round.turn.step, state)
            summed = Total(self.key.public, round.step.length, round.limit)
            summed.add(encrypted)
            whole = self.key.decrypt(summed.vector, self.workers).astype(np.float64)
            if np.linalg.norm(whole) > round.largest_norm(release.cohort):
                raise FormatError("the sum is larger than honest devices can make it")
        except HushrecError as error:
            raise Refusal(Cause.MALFORMED, str(error)) from None
        total = NoisySum.of(round.step, whole * round.grid, release.cohort)
        with np.errstate(all="ignore"):
            return _ANSWER.encode(plan.learner.update(plan.figures, round.turn.step, state, total))


def _check(round: Round, step: int, state: State) -> None:
    learner, figures = round.plan.learner, round.plan.figures
    if step == len(round.plan.steps):
        learner.model(figures, Catalogue(range(figures.items)), state)
    elif problem := misfit(state, learner.shapes(figures, step)):
        raise FormatError(f"the round's state is malformed: {problem}")
