"""What a worker does for some simulated devices, and the bytes that carry it there and back."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np

from hushrec.cores import Arguments, Workers
from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.data.traits import Traits
from hushrec.formats import Format
from hushrec.models.drivers import batches
from hushrec.models.method import State
from hushrec.protocol.clipping import Vectors
from hushrec.protocol.device.reports import Credential, Task, new_credential
from hushrec.protocol.messages import REPORT, Report
from hushrec.protocol.plan import Round, Turn, read_plan
from hushrec.protocol.recommender.intake import Bundle, bundle
from hushrec.protocol.sums.registry import sum_with_keys


class _Assignment(msgspec.Struct):
    plan: bytes
    keys: tuple[bytes, ...]
    turn: Turn
    state: State
    verification_key: bytes


_ENTRY = Format("job-entry", tuple[bytes, tuple[bytes, ...], int])
_CREDENTIALS = Format("job-credentials", list[Credential])
_PARTITION = Format("job-partition", tuple[int, State])
_ASSIGNMENT = Format(
    "job-assignment",
    tuple[_Assignment, tuple[int, np.ndarray, np.ndarray, list[Credential], int | None, bool]],
)
_OUTCOME = Format("job-outcome", tuple[Bundle, np.ndarray, float, bytes])

_CREDENTIALS_PER_JOB = 1_000, 10_000
_EXAGGERATION = 100
"""A cheater's vector is this many times as long as the bound."""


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
    group: int
    devices: Positions
    allowances: Floats
    credentials: list[Credential]
    """Empty for a sum that hides nothing."""
    cheater: int | None = None
    """The number of the cheater that sends the one device's vector, far too long."""
    sampled: bool = False
    """Whether to keep `first_report`."""
    costs: Floats = field(default_factory=lambda: np.zeros(0))
    seconds: float = 0.0
    first_report: bytes = field(default=b"", repr=False)

    def reports(self, task: Task) -> Iterator[tuple[str, Report]]:
        names = (
            map(str, self.devices.tolist())
            if self.cheater is None
            else [cheater_name(self.cheater)]
        )
        made = (
            report
            for run, vectors in self._vectors(task)
            for report in task.reports(vectors, self.credentials[run])
        )
        started = time.thread_time()
        for name, report in zip(names, made, strict=True):
            self.seconds += time.thread_time() - started
            if self.sampled and not self.first_report:
                self.first_report = REPORT.encode(report)
            yield name, report
            started = time.thread_time()

    def added(self, task: Task, verification_key: bytes) -> Bundle:
        """Each device's report is added as the recommender would, and forgotten."""
        round, secure_sum = task.round, task.secure_sum
        if secure_sum.hides:
            return bundle(round, secure_sum, self.group, self.reports(task), verification_key)
        # With nothing to hide there are no single reports, so the cost follows the ratings alone.
        started = time.thread_time()
        total = sum((v.added(round) for _, v in self._vectors(task)), np.zeros(1, np.int8))
        self.seconds = time.thread_time() - started
        if self.sampled:
            first = task.vectors(self._profiles().between(0, 1), self.allowances[:1])
            self.first_report = REPORT.encode(next(task.reports(first, [Credential(b"", b"", 0)])))
        words = total.astype(round.word).data.cast("B")
        return Bundle(round.plan.digest, round.turn, self.group, len(self.devices), words)

    def job(self, task: Task, verification_key: bytes) -> Arguments:
        """The arguments of `report_and_add`."""
        round, keys = task.round, task.secure_sum.public_keys
        given = _Assignment(round.plan.encoded, keys, round.turn, task.state, verification_key)
        own = (
            self.group,
            self.devices,
            self.allowances,
            self.credentials,
            self.cheater,
            self.sampled,
        )
        return self.partition, _ASSIGNMENT.encode((given, own))

    def done(self, outcome: bytes) -> Bundle:
        added, self.costs, self.seconds, self.first_report = _OUTCOME.decode(outcome)
        return added

    def _profiles(self) -> Profiles:
        profiles = self.partition.profiles
        whole = len(self.devices) == len(profiles)
        return profiles if whole else profiles.take(self.devices - self.partition.first)

    def _vectors(self, task: Task) -> Iterator[tuple[slice, Vectors]]:
        """A learner's error is raised here, where a real device would send zeros."""
        profiles, self.costs = self._profiles(), np.zeros(len(self.devices))
        for people in batches(task.round.plan.learner, task.round.step, profiles):
            run = slice(people[0], people[-1] + 1)
            vectors = task.vectors(profiles.between(run.start, run.stop), self.allowances[run])
            self.costs[run] = vectors.costs
            yield run, vectors if self.cheater is None else _exaggerated(vectors, task.round)


def cheater_name(number: int) -> str:
    return f"cheater-{number}"


def report_and_add(partition: bytes, assignment: bytes) -> bytes:
    given, own = _ASSIGNMENT.decode(assignment)
    batch = Batch(Partition.from_bytes(partition), *own)
    plan = read_plan(given.plan)
    task = Task(plan.round(given.turn), given.state, sum_with_keys(plan.sum, given.keys))
    added = batch.added(task, given.verification_key)
    return _OUTCOME.encode((added, batch.costs, batch.seconds, batch.first_report))


def new_credentials(task: Task, devices: int, workers: Workers) -> list[Credential]:
    def job(run: Sequence[int]) -> bytes:
        return _ENTRY.encode((task.round.plan.encoded, task.secure_sum.public_keys, len(run)))

    made = workers.share(_enter, range(devices), job, _CREDENTIALS_PER_JOB, locked=True)
    return [credential for part in made for credential in _CREDENTIALS.decode(part)]


def _enter(job: bytes) -> bytes:
    encoded, keys, devices = _ENTRY.decode(job)
    plan = read_plan(encoded)
    secure_sum = sum_with_keys(plan.sum, keys)
    return _CREDENTIALS.encode([new_credential(plan, secure_sum) for _ in range(devices)])


def _exaggerated(vectors: Vectors, round: Round) -> Vectors:
    norm = np.hypot(np.linalg.norm(vectors.values), np.linalg.norm(vectors.tail))
    factor = int(_EXAGGERATION * round.bound / max(norm, 1))
    return replace(vectors, values=vectors.values * factor, tail=vectors.tail * factor)


def _aligned(array: np.ndarray) -> np.ndarray:
    """An array in a message starts at any byte, which NumPy makes up for on every use."""
    return np.require(array, requirements="A")
