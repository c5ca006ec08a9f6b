"""The recommender's role: take reports, have their total opened, and update the model.

A round is `accept`ed, `close`d, `pose`d to the openers, `answered` and `finish`ed. Each of these
is one transaction and can be repeated, so a crash between any two loses nothing.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np

from hushrec.crypto.noise import rounded_gaussian
from hushrec.data.catalogue import Catalogue
from hushrec.errors import HushrecError
from hushrec.models.method import State, as_arrays
from hushrec.models.model import Model
from hushrec.models.sums import NoisySum
from hushrec.protocol.ledger import Account, Ledger
from hushrec.protocol.messages import Release
from hushrec.protocol.neighbours import quotients
from hushrec.protocol.plan import Plan, Round, Turn, read_plan
from hushrec.protocol.recommender import intake, versions
from hushrec.protocol.recommender.intake import TOTALS, Bundle, CheckSeals
from hushrec.protocol.recommender.training import Pace, Training
from hushrec.protocol.refusals import Cause, Refusal, round_closed
from hushrec.protocol.store import Records, Store, shelf
from hushrec.protocol.sums.base import SecureSum

AskOpener = Callable[[int, Release], bytes]
"""Send a release to the opener with this number, in the release's group."""


class _Spoiled(Exception):
    """A round's sum cannot be used."""


class _Opening(msgspec.Struct):
    """One group's closed total. The noise is stored first, so that a restart draws no other."""

    release: Release
    kept: bytes
    noise: np.ndarray
    answers: dict[int, bytes] = {}
    refusals: dict[int, str] = {}


TRAINING = shelf("training", Training)
STATE = shelf("state", State)
PLANNED_CATALOGUE = shelf("planned-catalogue", bytes)
_OPENINGS = shelf("openings", _Opening)
_SPENDING = shelf("spending", Ledger)


class Recommender:
    def __init__(self, store: Store, secure_sum: SecureSum) -> None:
        self.store = store
        self.sum = secure_sum

    def training(self) -> Training | None:
        """The running training, or else the last one."""
        with self.store.snapshot() as records:
            return TRAINING.get(records)

    def begin(
        self,
        plan: Plan,
        catalogue: Catalogue,
        pace: Pace,
        now: float,
        *,
        seed: int | None = None,
        earlier: Model[Any] | None = None,
    ) -> None:
        """Open the first round. `seed` fixes the initial factors and nothing else."""
        state = plan.learner.start(plan.figures, catalogue, np.random.default_rng(seed), earlier)
        with self.store.transaction() as records:
            if last := TRAINING.get(records):
                if last.running:
                    raise Refusal(Cause.CONFLICT, "a training is running; wait, or cancel it")
                intake.clear_receipts(records, last)
            cohorts = [0] * plan.groups
            training = Training(encoded_plan=plan.encoded, pace=pace, since=now, cohorts=cohorts)
            TRAINING.put(records, training)
            STATE.put(records, as_arrays(state))
            PLANNED_CATALOGUE.put(records, catalogue.to_bytes())

    def cancel(self, now: float) -> None:
        with self.store.transaction() as records:
            training = TRAINING.get(records)
            if not (training and training.running):
                raise Refusal(Cause.CONFLICT, "no training is running")
            training.end(now, failure="it was cancelled")
            _save_between_rounds(records, training, {})

    def open_round(self) -> tuple[Round, State] | None:
        """The open round, with the part of the state that devices need."""
        with self.store.snapshot() as records:
            training = TRAINING.get(records)
            if not training or training.phase != "open":
                return None
            plan, state = training.plan, STATE.need(records)
        shared = plan.learner.shapes(plan.figures, training.turn.step)
        return training.round, {name: state[name] for name in shared}

    def receive(
        self, uploads: Sequence[tuple[str, bytes]], check_seals: CheckSeals
    ) -> list[Refusal | None]:
        """Like `accept`, for untrusted bytes by device."""
        training = self.training()
        read = [intake.uploaded(training, self.sum, device, body) for device, body in uploads]
        verdicts = iter(self.accept([b for b in read if isinstance(b, Bundle)], check_seals))
        return [each if isinstance(each, Refusal) else next(verdicts) for each in read]

    def accept(self, bundles: Sequence[Bundle], check_seals: CheckSeals) -> list[Refusal | None]:
        """For each bundle, None if it now counts exactly once, or else why it does not."""
        training = self.training()
        if not (training and bundles):
            return [round_closed()] * len(bundles)
        # The helper is asked outside the transaction, which a slow answer must not hold up.
        tags = intake.tags_of(training.plan, bundles, check_seals if self.sum.sealed else None)
        with self.store.transaction() as records:
            training = TRAINING.need(records)
            verdicts = intake.admit(records, training, self.sum, bundles, tags)
            TRAINING.put(records, training)
        return verdicts

    def close(self, now: float, *, early: bool = False) -> None:
        """Close the open round if it is due. `early` skips the deadline, never the minimum."""
        with self.store.transaction() as records:
            training = TRAINING.get(records)
            if not training or training.phase != "open":
                return
            why = training.waiting(training.since + training.pace.seconds if early else now)
            if not why:
                training.phase = "closing"
                TRAINING.put(records, training)
            elif training.exhausted(math.inf if early else now):
                training.end(now)
                _save_between_rounds(records, training, STATE.need(records))
            elif early:
                raise Refusal(Cause.COHORT_SIZE, why)

    def pose(self) -> None:
        """Draw the noise and the questions for a closed round, unless that is done."""
        with self.store.snapshot() as records:
            training = TRAINING.get(records)
            if not (training and training.closing) or records.read(_OPENINGS.name):
                return
            round, totals = training.round, records.read(TOTALS)
            tickets = {key: intake.tickets(records, round.number, int(key)) for key in totals}
            state = STATE.need(records) if round.plan.quotients else None
        # Blinding a long vector is slow, and must not hold up other transactions.
        openings = {}
        for key, total in totals.items():
            question, kept = self.sum.ask(round, int(key), total)
            if state is not None:
                question = quotients.question(question, state)
            release = Release(round.plan.encoded, round.turn, int(key), tickets[key], question)
            noise = rounded_gaussian(round.server_sigma, round.step.length)
            openings[key] = _OPENINGS.format.encode(_Opening(release, kept, noise))
        with self.store.transaction() as records:
            if _is_closing(records, round.plan.encoded, round.turn) and not records.read(
                _OPENINGS.name
            ):
                records.write(_OPENINGS.name, openings)

    def questions(self) -> list[tuple[Release, list[int], int]]:
        """For each total still closed: the release, who may yet answer, and how many must."""
        with self.store.snapshot() as records:
            openings = _OPENINGS.all(records).values()
        everyone = range(1, self.sum.openers + 1)
        return [
            (
                each.release,
                [n for n in everyone if n not in each.answers and n not in each.refusals],
                self.sum.needed - len(each.answers),
            )
            for each in openings
            if len(each.answers) < self.sum.needed
        ]

    def answered(self, release: Release, opener: int, answer: bytes | Refusal) -> bool:
        """Store an opener's answer or refusal. True if it helps to open the total."""
        round = read_plan(release.plan).round(release.turn)
        if isinstance(answer, bytes):
            try:
                self.sum.verify(round, release, opener, answer)
            except HushrecError as error:
                answer = Refusal(Cause.MALFORMED, f"its answer is wrong ({error})")
        with self.store.transaction() as records:
            opening = _OPENINGS.get(records, str(release.group))
            if not (opening and opening.release == release):
                return False
            if isinstance(answer, bytes):
                opening.answers.setdefault(opener, answer)
            else:
                training = TRAINING.need(records)
                training.trouble = f"{self.sum.opener_name(release.group, opener)}: {answer}"
                TRAINING.put(records, training)
                if answer.passing or answer.cause is Cause.UNAUTHORISED:
                    return False
                opening.refusals[opener] = training.trouble
            _OPENINGS.put(records, opening, str(release.group))
        return isinstance(answer, bytes)

    def finish(self, now: float) -> None:
        """Once the openers have answered, update the state and go on."""
        with self.store.snapshot() as records:
            training = TRAINING.get(records)
            if not (training and training.closing):
                return
            state, totals = STATE.need(records), records.read(TOTALS)
            openings = _OPENINGS.all(records)
        plan, closed = training.plan, training.turn
        try:
            if not (openings and self._all_answered(openings)):
                return
            if plan.quotients:
                state = _closed_by_helper(training.round, openings["0"].answers[1])
            else:
                total = self._opened(training.round, totals, openings)
                state = _updated(training.round, state, total)
            training.move_on(now, None, plan.learner.converged(state))
        except _Spoiled as error:
            training.move_on(now, str(error))
        with self.store.transaction() as records:
            # Another process may have finished this round in the meantime.
            if _is_closing(records, plan.encoded, closed):
                _save_between_rounds(records, training, state)

    def advance(self, now: Callable[[], float], ask: AskOpener | None) -> None:
        """Do all that is due. Without `ask`, the openers come for their questions themselves."""
        self.close(now())
        self.pose()
        for release, openers, missing in self.questions():
            for opener in openers:
                if not (missing and ask):
                    break
                answer: bytes | Refusal
                try:
                    answer = ask(opener, release)
                except Refusal as refusal:
                    answer = refusal
                missing -= self.answered(release, opener, answer)
        self.finish(now())

    def _all_answered(self, openings: dict[str, _Opening]) -> bool:
        for each in openings.values():
            if self.sum.openers - len(each.refusals) < self.sum.needed:
                raise _Spoiled("; ".join(each.refusals.values()))
        return all(len(each.answers) >= self.sum.needed for each in openings.values())

    def _opened(
        self, round: Round, totals: dict[str, bytes], openings: dict[str, _Opening]
    ) -> NoisySum:
        """The noisy sum of all groups."""
        whole, cohort = np.zeros(round.step.length), 0
        for key, each in openings.items():
            try:
                opened = self.sum.open(round, int(key), totals[key], each.kept, each.answers)
            except HushrecError as error:
                raise _Spoiled(str(error)) from None
            # The noise goes in before the words wrap. Otherwise a helper could shift a value to
            # the edge, where one grid step flips its sign whatever the noise.
            whole += (opened + each.noise).astype(f"i{round.word.itemsize}")
            cohort += len(each.release.tickets)
        if np.linalg.norm(whole) > round.largest_norm(cohort):
            raise _Spoiled("the sum is larger than honest devices can make it")
        return NoisySum.of(round.step, whole * round.grid, cohort, round.noise(cohort) * round.grid)


def _closed_by_helper(round: Round, answer: bytes) -> State:
    try:
        return quotients.next_state(round, answer)
    except HushrecError as error:
        raise _Spoiled(str(error)) from None


def _updated(round: Round, state: State, total: NoisySum) -> State:
    """A skewed sum can pass the norm check and still break the arithmetic."""
    plan = round.plan
    try:
        with np.errstate(all="ignore"):
            updated = plan.learner.update(plan.figures, round.turn.step, dict(state), total)
    except (np.linalg.LinAlgError, ArithmeticError):
        raise _Spoiled("the sum gives no solvable update") from None
    if not all(np.isfinite(array).all() for array in updated.values()):
        raise _Spoiled("the sum gives an update that is not finite")
    return updated


def _is_closing(records: Records, plan: bytes, turn: Turn) -> bool:
    training = TRAINING.need(records)
    return training.closing and (training.encoded_plan, training.turn) == (plan, turn)


def _save_between_rounds(records: Records, training: Training, state: State) -> None:
    """Drop the totals with the noise, without which the helper's answer is useless."""
    intake.clear_totals(records)
    records.drop(_OPENINGS.name)
    TRAINING.put(records, training)
    STATE.put(records, as_arrays(state))
    if training.running:
        return
    plan, spent = training.plan, spending(records)
    spent.accounts[plan.digest] = Account(cost=training.cost, time=training.since)
    _SPENDING.put(records, spent)
    if training.phase == "finished":
        catalogue = Catalogue.from_bytes(PLANNED_CATALOGUE.need(records))
        parameters = plan.learner.parameters(plan.figures, state)
        model = plan.learner.model(plan.figures, catalogue, parameters)
        versions.publish(records, model, training.cost if plan.mu else None, training.since)


def spending(records: Records) -> Ledger:
    """The ledger of a device that joined every training that has ended, however it ended."""
    return _SPENDING.get(records) or Ledger()
