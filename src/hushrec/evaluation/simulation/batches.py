"""What a worker does for some simulated devices, and the bytes that carry it there and back."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import msgspec
import numpy as np

from hushrec.cores import Arguments, Workers
from hushrec.data.profiles import Profiles
from hushrec.data.traits import Traits
from hushrec.formats import Format
from hushrec.models.drivers import batches
from hushrec.models.method import State
from hushrec.protocol.device.reports import Credential, Task, new_credential
from hushrec.protocol.messages import REPORT, Report
from hushrec.protocol.plan import Plan, Turn, read_plan
from hushrec.protocol.recommender.intake import Bundle, Receipt, bundle
from hushrec.protocol.sums.base import SecureSum
from hushrec.protocol.sums.registry import sum_named


class _Assignment(msgspec.Struct):
    plan: bytes
    keys: tuple[bytes, ...]
    turn: Turn
    state: State
    devices: list[int]
    credentials: list[Credential]
    sampled: bool


_ENTRY = Format("job-entry", tuple[bytes, tuple[bytes, ...], int])
_CREDENTIALS = Format("job-credentials", list[Credential])
_PARTITION = Format("job-partition", tuple[int, State])
_ASSIGNMENT = Format("job-assignment", _Assignment)
_OUTCOME = Format("job-outcome", tuple[dict[str, Receipt], memoryview, float, bytes])

_CREDENTIALS_PER_JOB = 1_000, 10_000


@dataclass(frozen=True, eq=False)
class Partition:
    """The profiles of consecutive devices, from `first` on. It lasts for a whole training."""

    first: int
    profiles: Profiles

    def to_bytes(self) -> bytes:
        own = self.profiles
        arrays = {"starts": own.starts, "items": own.items, "values": own.values}
        times = {} if own.times is None else {"times": own.times}
        return _PARTITION.encode((self.first, arrays | times | own.traits.arrays()))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Partition":
        first, stored = _PARTITION.decode(data)
        own = {name: _aligned(array) for name, array in stored.items()}
        entries, traits = (own["starts"], own["items"], own["values"]), Traits.of(own)
        return cls(first, Profiles(*entries, len(traits), own.get("times"), traits))


@dataclass
class Batch:
    """Some devices of one partition and one group, and what it took them to report."""

    partition: Partition
    devices: list[int]
    credentials: list[Credential]
    sampled: bool
    """Whether to keep `first_report`."""
    seconds: float = 0.0
    first_report: bytes = field(default=b"", repr=False)

    @property
    def group(self) -> int:
        return self.credentials[0].group

    def reports(self, task: Task) -> Iterator[tuple[str, Report]]:
        started = time.thread_time()
        for device, report in zip(self.devices, self._reports(task), strict=True):
            self.seconds += time.thread_time() - started
            if self.sampled and not self.first_report:
                self.first_report = REPORT.encode(report)
            yield str(device), report
            started = time.thread_time()

    def job(self, task: Task) -> Arguments:
        """The arguments of `report_and_add`."""
        plan, keys, turn = task.round.plan.encoded, task.secure_sum.public_keys, task.round.turn
        assignment = _Assignment(
            plan, keys, turn, task.state, self.devices, self.credentials, self.sampled
        )
        return self.partition, _ASSIGNMENT.encode(assignment)

    def done(self, task: Task, outcome: bytes) -> Bundle:
        receipts, total, self.seconds, self.first_report = _OUTCOME.decode(outcome)
        return Bundle(task.round.plan.digest, task.round.turn, self.group, receipts, total)

    def _reports(self, task: Task) -> Iterator[Report]:
        profiles = self.partition.profiles
        if len(self.devices) < len(profiles):
            profiles = profiles.take(np.array(self.devices) - self.partition.first)
        for run in batches(task.round.plan.learner, task.round.step, profiles):
            first, last = run[0], run[-1] + 1
            yield from task.reports(
                consecutive(profiles, first, last), self.credentials[first:last]
            )


def consecutive(profiles: Profiles, first: int, last: int) -> Profiles:
    """The profiles from `first` up to `last`, without copying their entries."""
    return profiles.between(first, last)


def report_and_add(partition: bytes, assignment: bytes) -> bytes:
    """Each device makes its report, which is added as the recommender would, and forgotten."""
    given = _ASSIGNMENT.decode(assignment)
    plan = read_plan(given.plan)
    state = {name: _aligned(array) for name, array in given.state.items()}
    task = Task(plan.round(given.turn), state, _sum(plan.sum, given.keys))
    batch = Batch(Partition.from_bytes(partition), given.devices, given.credentials, given.sampled)
    added = bundle(task.round, task.secure_sum, batch.group, batch.reports(task))
    total = memoryview(added.total)
    return _OUTCOME.encode((added.receipts, total, batch.seconds, batch.first_report))


def new_credentials(
    plan: Plan, secure_sum: SecureSum, devices: int, workers: Workers
) -> list[Credential]:
    def job(run: Sequence[int]) -> bytes:
        return _ENTRY.encode((plan.encoded, secure_sum.public_keys, len(run)))

    made = workers.share(_enter, range(devices), job, _CREDENTIALS_PER_JOB, locked=True)
    return [credential for part in made for credential in _CREDENTIALS.decode(part)]


def _enter(job: bytes) -> bytes:
    encoded, keys, devices = _ENTRY.decode(job)
    plan = read_plan(encoded)
    return _CREDENTIALS.encode([new_credential(plan, _sum(plan.sum, keys)) for _ in range(devices)])


@lru_cache(maxsize=1)
def _sum(name: str, public_keys: tuple[bytes, ...]) -> SecureSum:
    return sum_named(name)(public_keys)


def _aligned(array: np.ndarray) -> np.ndarray:
    """An array in a message starts at any byte, which NumPy makes up for on every use."""
    return np.require(array, requirements="A")
