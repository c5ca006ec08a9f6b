"""What a training would cost on a default deployment, from a few reports of each length."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from msgspec.structs import replace

from hushrec.crypto.pine import MAX_LENGTH
from hushrec.data.profiles import Profiles
from hushrec.evaluation.trial import Cost
from hushrec.protocol.device.reports import Task, new_credential
from hushrec.protocol.messages import REPORT, Check, Release, Ticket
from hushrec.protocol.plan import Plan
from hushrec.protocol.plan_keys import PlanKeys, keyed, verification_key
from hushrec.protocol.recommender.intake import bundle
from hushrec.protocol.recommender.training import Training
from hushrec.protocol.store import MemoryVault
from hushrec.protocol.sums.base import Sharing
from hushrec.protocol.sums.proved import ProvedSum
from hushrec.protocol.sums.registry import sum_for

_MOST_REPORTS, _MOST_VALUES = 8, 2**18


def with_deployed_cost(
    cost: Cost, training: Training, tasks: Sequence[Task], profiles: Profiles
) -> Cost:
    """`tasks` has a round of each length. Reports that are too long to prove have no such cost."""
    plan = training.plan
    if plan.mu and max(step.length for step in plan.steps) > MAX_LENGTH:
        return cost
    sample = _Sample(plan)
    measured = {task.round.step.length: sample.round(task, profiles) for task in tasks}
    rounds = [(measured[plan.steps[p.turn.step].length], p.cohort) for p in training.history]
    return replace(
        cost,
        deployed_upload_bytes=max(each["bytes"] for each, _ in rounds),
        deployed_device_bytes=sum(each["bytes"] for each, _ in rounds),
        deployed_device_seconds=sum(each["device"] for each, _ in rounds) / 1e9,
        deployed_recommender_seconds=sum(each["recommender"] * n for each, n in rounds) / 1e9,
        deployed_helper_seconds=sum(each["helper"] * n for each, n in rounds) / 1e9,
    )


class _Sample:
    """A few devices and both servers, under keys of their own."""

    def __init__(self, trained: Plan) -> None:
        dealt, keys = ProvedSum.deal(Sharing(), lambda: None), PlanKeys(MemoryVault())
        own = self._sum = sum_for(ProvedSum([dealt.public]), trained.model, exact=not trained.mu)
        draft = replace(trained, sum=own.name, keys=own.key_digest, groups=1, colluders=None)
        key = keys.make_key(trained.track)
        self._plan, self._key = keyed(draft, key), verification_key(key.shared)
        self._helper = own.secret_side(dealt.secrets[0])
        self._helper.plan_secret = keys.secret(key.public)
        self._credentials = [new_credential(self._plan, own) for _ in range(_MOST_REPORTS)]

    def round(self, trained: Task, profiles: Profiles) -> dict[str, int]:
        """For one report: its bytes, and each role's nanoseconds of CPU time."""
        plan, own, spent = self._plan, self._sum, Counter[str]()
        round = plan.round(trained.round.turn)
        task, count = Task(round, trained.state, own), _MOST_VALUES // round.step.length
        people = np.linspace(0, len(profiles), min(max(count, 1), _MOST_REPORTS) + 2)[1:-1]

        @contextmanager
        def timed(role: str) -> Iterator[None]:
            started = time.thread_time_ns()
            yield
            spent[role] += (time.thread_time_ns() - started) // len(people)

        reports = {}
        for number, person in enumerate(people.astype(int)):
            with timed("device"):
                vectors = task.vectors(profiles.take([person]), np.array([np.inf]))
                [reports[str(number)]] = task.reports(vectors, [self._credentials[number]])
        with timed("recommender"):
            added = bundle(round, own, 0, reports.items(), self._key)
        check, tickets = Check(plan.encoded, round.turn, added.tickets, added.findings), []
        with timed("helper"):
            verdicts = self._helper.check(round, check)
        with timed("recommender"):
            for ticket, finding, verdict in zip(
                added.tickets, added.findings, verdicts, strict=True
            ):
                if verdict and own.accepts(round, finding, verdict):
                    tickets.append(Ticket(ticket.nonce, ticket.seal, verdict.voucher))
        release = Release(plan.encoded, round.turn, 0, len(tickets), tickets, b"")
        with timed("helper"):
            self._helper.answer(round, release, np.zeros(round.step.length, int))
        return {**spent, "bytes": len(REPORT.encode(reports["0"]))}
