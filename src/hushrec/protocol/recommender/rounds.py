"""The recommender's role in a round: take reports, have their total opened, and update the state.

A round is `accept`ed, `close`d, `pose`d to the holders of the key, `answered` and `finish`ed. Each
of these is one transaction and can be repeated, so a crash between any two loses nothing.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

from hushrec.crypto.noise import rounded_gaussian
from hushrec.errors import HushrecError
from hushrec.protocol.messages import REPORT, Release, Report
from hushrec.protocol.plan import Track, read_plan
from hushrec.protocol.recommender import intake, opening
from hushrec.protocol.recommender.intake import Bundle, Checked
from hushrec.protocol.recommender.opening import OPENING, Opening, Spoiled
from hushrec.protocol.recommender.records import STATE, TRAINING
from hushrec.protocol.recommender.training import Training
from hushrec.protocol.recommender.trainings import OPENINGS, TOTALS, Trainings
from hushrec.protocol.refusals import Cause, Refusal, round_closed
from hushrec.protocol.store import Records
from hushrec.protocol.sums.base import Closed

Ask = Callable[[int, Release], bytes]
"""Send a release to the key holder with this number, in the release's group."""

_Upload = tuple[int, Bundle, Report]


class Recommender(Trainings):
    def receive(self, uploads: Sequence[tuple[str, bytes]]) -> list[Refusal | None]:
        """Like `accept`, for untrusted bytes by device."""
        plans = {each.plan.digest: each for each in self.trainings().values()}
        verdicts: list[Refusal | None] = [round_closed()] * len(uploads)
        read = defaultdict[bytes, list[_Upload]](list)
        for at, (device, body) in enumerate(uploads):
            try:
                report = REPORT.decode(body)
                if training := plans.get(report.plan):
                    round, own = training.plan.round(report.turn), self.sum_of(training.plan)
                    added = intake.bundle(round, own, report.group, [(device, report)], None)
                    read[report.plan].append((at, added, report))
            except HushrecError as error:
                verdicts[at] = Refusal(Cause.MALFORMED, str(error))
        for plan, some in read.items():
            for (at, *_), verdict in zip(some, self._take(plans[plan], some), strict=True):
                verdicts[at] = verdict
        return verdicts

    def accept(self, training: Training, bundles: Sequence[Bundle]) -> list[Refusal | None]:
        """For each examined bundle, None if it now counts exactly once, or else why it does not."""
        own = self.sum_of(training.plan)
        return self._admit(
            training, bundles, intake.checked(training.round, own, bundles, self.helper)
        )

    def close(self, now: float, track: Track = "training", *, early: bool = False) -> None:
        """Close the open round if it is due. `early` skips the deadline, never the minimum."""
        with self.store.transaction() as records:
            training = TRAINING.get(records, track)
            if not training or training.phase != "open":
                return
            why = training.waiting(training.since + training.pace.seconds if early else now)
            if not why:
                training.phase = "closing"
                TRAINING.put(records, training, track)
            elif training.exhausted(math.inf if early else now):
                training.end(now)
                self.save_between_rounds(records, training, STATE.need(records, track))
            elif early:
                raise Refusal(Cause.COHORT_SIZE, why)
        self.tidy()

    def pose(self, track: Track = "training") -> None:
        """Draw the noise and the questions for a closed round, unless that is done."""
        if not ((training := self.training(track)) and training.closing):
            return
        round, plan = training.round, training.plan
        # After a restore, fresh noise would average out, and the helper may be willing.
        if any(turn.number == round.number for turn in self.witnessed(plan)):
            return
        shelf, own = self.locked(OPENINGS, plan), self.sum_of(plan)
        with self.store.snapshot() as records:
            if not _is_closing(records, training) or records.read(shelf.name):
                return
            totals, state = self.locked(TOTALS, plan).read(records), STATE.need(records, track)
            tickets = {group: intake.tickets(records, track, group) for group in totals}
        # Blinding a long vector is slow, and must not hold up other transactions.
        openings = {}
        for group, total in totals.items():
            question, kept = own.ask(round, group, total, state)
            cohort = training.cohorts[group]
            release = Release(plan.encoded, round.turn, group, cohort, tickets[group], question)
            noise = rounded_gaussian(round.server_sigma, round.step.length)
            openings[group] = OPENING.encode(Opening(release, Closed(group, total, kept, noise)))
        with self.store.transaction() as records:
            if _is_closing(records, training) and not records.read(shelf.name):
                for group, encoded in openings.items():
                    shelf.write(records, group, encoded)

    def questions(self, track: Track = "training") -> list[tuple[Release, list[int], int]]:
        """For each total still closed: the release, who may yet answer, and how many must."""
        if not ((training := self.training(track)) and training.closing):
            return []
        everyone = range(1, self.sum.holders + 1)
        return [
            (
                each.release,
                [n for n in everyone if n not in each.answers and n not in each.refusals],
                self.sum.needed - len(each.answers),
            )
            for each in self._openings(training)
            if len(each.answers) < self.sum.needed
        ]

    def answered(self, release: Release, holder: int, answer: bytes | Refusal) -> bool:
        """Store a holder's answer or refusal. True if it helps to open the total."""
        round = read_plan(release.plan).round(release.turn)
        plan, group = round.plan, release.group
        training = self.training(plan.track)
        if not (training and training.closing and training.plan.key == plan.key):
            return False
        if isinstance(answer, bytes):
            try:
                self.sum_of(plan).verify(round, release, holder, answer)
            except HushrecError as error:
                answer = Refusal(Cause.MALFORMED, f"its answer is wrong ({error})")
        shelf = self.locked(OPENINGS, plan)
        with self.store.transaction() as records:
            training = TRAINING.need(records, plan.track)
            stored = shelf.read(records, [group]) if training.plan.key == plan.key else {}
            if not stored or (waiting := OPENING.decode(stored[group])).release != release:
                return False
            if isinstance(answer, bytes):
                waiting.answers.setdefault(holder, answer)
            else:
                training.trouble = f"{self.sum.holder_name(group, holder)}: {answer}"
                TRAINING.put(records, training, plan.track)
                if answer.passing or answer.cause is Cause.UNAUTHORISED:
                    return False
                waiting.refusals[holder] = training.trouble
            shelf.write(records, group, OPENING.encode(waiting))
        return isinstance(answer, bytes)

    def finish(self, now: float, track: Track = "training") -> None:
        """Once the holders have answered, update the state and go on."""
        if not ((closed := self.training(track)) and closed.closing):
            return
        plan, openings = closed.plan, self._openings(closed)
        with self.store.snapshot() as records:
            state = STATE.need(records, track)
        discarded = None
        try:
            if not (openings and opening.all_answered(self.sum, openings)):
                return
            state = opening.next_state(closed.round, self.sum_of(plan), state, openings)
        except Spoiled as error:
            discarded = str(error)
        with self.store.transaction() as records:
            # Another process may have finished this round in the meantime.
            if not _is_closing(records, closed):
                return
            training = TRAINING.need(records, track)
            training.move_on(now, discarded, not discarded and plan.learner.converged(state))
            self.save_between_rounds(records, training, state)
        self.witness(training)
        self.tidy()

    def advance(
        self, now: Callable[[], float], track: Track = "training", ask: Ask | None = None
    ) -> None:
        """Do all that is due. Without `ask`, key holders come for their questions themselves."""
        self.close(now(), track)
        self.pose(track)
        for release, holders, missing in self.questions(track):
            for holder in holders:
                answer: bytes | Refusal
                try:
                    if missing and ask:
                        answer = ask(holder, release)
                    elif missing and self.helper:
                        answer = self.helper.release(release)
                    else:
                        break
                except Refusal as refusal:
                    answer = refusal
                missing -= self.answered(release, holder, answer)
        self.finish(now(), track)

    def _take(self, training: Training, uploads: list[_Upload]) -> list[Refusal | None]:
        """Only a device's first report in the open round is examined."""
        plan, turn, bundles = training.plan, training.turn, [each for _, each, _ in uploads]
        first: dict[str, int] = {}
        for at, each in enumerate(bundles):
            if (each.turn, training.phase) == (turn, "open"):
                first.setdefault(next(iter(each.receipts)), at)
        with self.store.snapshot() as records:
            known = intake.receipts(records, plan.track, turn.number, list(first))
        fresh = [at for device, at in first.items() if device not in known]
        # What is not examined gets its verdict from a receipt, unless the round moves on meanwhile.
        outcomes: list[Checked] = [Refusal(Cause.UNAVAILABLE, "send it again")] * len(bundles)
        if fresh:
            own, key = self.sum_of(plan), self.verification_key(plan)
            findings = own.examine(training.round, key, [uploads[at][2] for at in fresh])
            for at, finding in zip(fresh, findings, strict=True):
                bundles[at].findings = [finding]
            # The helper is asked outside the transaction, which a slow answer must not hold up.
            told = intake.checked(training.round, own, [bundles[at] for at in fresh], self.helper)
            for at, outcome in zip(fresh, told, strict=True):
                outcomes[at] = outcome
        return self._admit(training, bundles, outcomes)

    def _admit(
        self, before: Training, bundles: Sequence[Bundle], outcomes: Sequence[Checked]
    ) -> list[Refusal | None]:
        plan = before.plan
        passed = any(isinstance(each, dict) for each in outcomes)
        totals = self.locked(TOTALS, plan) if passed else None
        with self.store.transaction() as records:
            training = TRAINING.need(records, plan.track)
            verdicts = intake.admit(records, training, self.sum_of(plan), totals, bundles, outcomes)
            TRAINING.put(records, training, plan.track)
        return verdicts

    def _openings(self, closed: Training) -> list[Opening]:
        shelf = self.locked(OPENINGS, closed.plan)
        with self.store.snapshot() as records:
            stored = shelf.read(records) if _is_closing(records, closed) else {}
        return [OPENING.decode(each) for each in stored.values()]


def _is_closing(records: Records, closed: Training) -> bool:
    now = TRAINING.need(records, closed.plan.track)
    return now.closing and (now.encoded_plan, now.turn) == (closed.encoded_plan, closed.turn)
