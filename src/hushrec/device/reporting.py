"""A device's part in a round: prepare one report, pay for it, and send it until it is settled."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Profiles
from hushrec.io.link import Link
from hushrec.protocol.deployment import Deployment
from hushrec.protocol.device.reports import Credential, Task, new_credential, vet_plan
from hushrec.protocol.ledger import Ledger
from hushrec.protocol.messages import REPORT
from hushrec.protocol.plan import Round, Turn, catalogue_digest, read_plan
from hushrec.protocol.publishing import ROUND_STATE
from hushrec.protocol.refusals import Cause, Refusal, round_closed
from hushrec.protocol.store import Records, Store, shelf

# Many times what a profile of the whole catalogue takes.
_SLOT_SECONDS = 0.1
_SLOT_SECONDS_PER_VALUE = 1e-6
_KEPT_IN_LOG = 200


class Sent(msgspec.Struct, frozen=True):
    """A report that this device made: all of it but the rest of the hidden vector."""

    time: float
    model: str
    round: int
    size: int
    cost: float | None
    """μ²; None for an exact round."""
    nonce: bytes
    """Tells reports apart, where `beginning` cannot: encrypted vectors all begin alike."""
    beginning: bytes


RATINGS = shelf("ratings", dict[str, float])
LEDGER = shelf("ledger", Ledger)
PENDING = shelf("pending", bytes)
SENT = shelf("sent", list[Sent])
CATALOGUE = shelf("catalogue", bytes)
_CREDENTIAL = shelf("credential", Credential)


def ledger(records: Records) -> Ledger:
    return LEDGER.get(records) or Ledger()


def fetch_task(link: Link, deployment: Deployment, round: Round) -> Task:
    keys = deployment.recommender_key, deployment.model_key
    published = ROUND_STATE.read(link.get("/v1/state"), *keys)
    if (published.plan, published.turn) != (round.plan.digest, round.turn):
        raise round_closed()
    return Task(round, published.state, deployment.sum.secure_sum())


@contextmanager
def _in_whole_slots(round: Round) -> Iterator[None]:
    """The time from state to report must not tell the recommender how much was rated."""
    slot = _SLOT_SECONDS + _SLOT_SECONDS_PER_VALUE * round.step.length
    started = time.monotonic()
    yield
    if round.plan.mu:
        time.sleep(slot - (time.monotonic() - started) % slot)


class Reporter:
    def __init__(self, store: Store, deployment: Deployment, link: Link) -> None:
        self._store = store
        self._deployment = deployment
        self._link = link

    def prepare(self, encoded_plan: bytes, turn: Turn, now: float, *, consent: bool) -> None:
        """Store a report with its debit, or refuse. No refusal depends on the ratings."""
        plan, policy = read_plan(encoded_plan), self._deployment.policy
        secure_sum = self._deployment.sum.secure_sum()
        vet_plan(plan, policy, secure_sum, consent=consent)
        round = plan.round(turn)
        with self._store.snapshot() as records:
            # A trial charge, so that a device that cannot join downloads nothing.
            ledger(records).charge(round, policy.budget, now)
        catalogue = self._catalogue(plan.catalogue)
        task = fetch_task(self._link, self._deployment, round)
        task.check_catalogue(catalogue)

        with _in_whole_slots(round), self._store.transaction() as records:
            debited = ledger(records)
            debited.charge(round, policy.budget, now)
            key = plan.digest.hex()
            credential = _CREDENTIAL.get(records, key) or new_credential(plan, secure_sum)
            profile = Profiles.of_one(RATINGS.get(records) or {}, catalogue, policy.scale)
            report = next(task.reports(profile, [credential]))
            encoded = REPORT.encode(report)
            cost = round.cost if plan.mu else None
            nonce, beginning = report.ticket.nonce, bytes(report.vector[:32])
            sent = Sent(now, plan.model, round.number, len(encoded), cost, nonce, beginning)
            records.drop(_CREDENTIAL.name)
            _CREDENTIAL.put(records, credential, key)
            LEDGER.put(records, debited)
            PENDING.put(records, encoded)
            SENT.put(records, [*(SENT.get(records) or []), sent][-_KEPT_IN_LOG:])

    def send(self) -> bool:
        """Send the pending report, if any. It stays pending until the answer is final."""
        with self._store.snapshot() as records:
            pending = PENDING.get(records)
        if pending is None:
            return False
        try:
            self._link.post("/v1/reports", pending)
        except Refusal as refusal:
            if not refusal.passing and refusal.cause is not Cause.UNAUTHORISED:
                self._settle(pending)
            raise
        self._settle(pending)
        return True

    def _settle(self, report: bytes) -> None:
        with self._store.transaction() as records:
            if PENDING.get(records) == report:
                records.drop(PENDING.name)

    def _catalogue(self, digest: bytes) -> Catalogue:
        with self._store.snapshot() as records:
            kept = CATALOGUE.get(records)
        if kept and catalogue_digest(catalogue := Catalogue.from_bytes(kept)) == digest:
            return catalogue
        fetched = self._link.get("/v1/catalogue")
        catalogue = Catalogue.from_bytes(fetched)
        with self._store.transaction() as records:
            CATALOGUE.put(records, fetched)
        return catalogue
