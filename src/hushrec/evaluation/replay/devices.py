"""The devices of a replay: those that visit on a day sync together."""

from dataclasses import dataclass

import numpy as np

from hushrec.data.profiles import Positions, blocks
from hushrec.evaluation.replay.stream import EventStream
from hushrec.protocol.clipping import Vectors
from hushrec.protocol.device.attendance import Attendance
from hushrec.protocol.device.pacing import FRESH_SECONDS, Histories, Marks, said, wants_fresh
from hushrec.protocol.device.reports import Credential, Task, new_credential
from hushrec.protocol.ledger import Budget, Ledger, Moment
from hushrec.protocol.plan import Round, Track
from hushrec.protocol.publishing import Notice
from hushrec.protocol.refusals import Refusal

_EVENTS_PER_BLOCK = 50_000


@dataclass(frozen=True)
class Spoken:
    """The vectors of one round, a block of devices at a time."""

    task: Task
    blocks: list[tuple[Positions, Vectors]]


class Visitors:
    """The `Reporter` of the devices that are `present`."""

    consents = False

    def __init__(self, stream: EventStream, budget: Budget) -> None:
        self._stream, self._budget, devices = stream, budget, len(stream.events.users)
        self.ledger, self._marks = Ledger.of(devices), Marks.of(devices)
        self._attendance = Attendance(devices)
        self._credentials: dict[Track, tuple[bytes, dict[int, Credential]]] = {}
        self.present = np.zeros(0, np.intp)

    def observe(self, now: Moment) -> None:
        self.ledger.observe(self._budget, now)
        self._attendance.observe(self._budget, now)

    def unsent(self, notice: Notice) -> list[Spoken]:
        return []

    def admit(self, round: Round, now: Moment) -> None:
        self._attendance.willing(round, self._budget, self.present)

    def report(self, task: Task, now: Moment) -> Spoken:
        round, stream = task.round, self._stream
        coming = self._attendance.willing(round, self._budget, self.present)
        latest = told = stream.count_until(now.own)
        if pulse := wants_fresh(round):
            told = np.maximum(self._marks.pulse, stream.count_until(now.own - FRESH_SECONDS))
        spoken = Spoken(task, [])
        for some in blocks(latest[coming] + 1, _EVENTS_PER_BLOCK):
            own = coming[some]
            fresh = stream.histories(own, told[own], latest[own]) if pulse else None
            histories = Histories(own, latest[own], stream.histories(own, 0, told[own]), fresh)
            spoken.blocks.append(
                (own, said(task, histories, self.ledger, self._marks, self._budget, now))
            )
        costs = np.concatenate([vectors.costs for _, vectors in spoken.blocks])
        self._attendance.enter(round, coming, now)
        self.ledger.charge(coming, costs, now, pulse)
        self._marks.advance(round, coming, latest[coming], costs)
        return spoken

    def settle(self, upload: Spoken, refusal: Refusal | None) -> None:
        """The debit stands either way."""

    def credentials(self, task: Task, devices: Positions) -> list[Credential]:
        plan = task.round.plan
        if self._credentials.get(plan.track, (b"",))[0] != plan.digest:
            self._credentials[plan.track] = plan.digest, {}
        held = self._credentials[plan.track][1]
        for device in set(devices.tolist()) - held.keys():
            held[device] = new_credential(plan, task.secure_sum)
        return [held[device] for device in devices.tolist()]
