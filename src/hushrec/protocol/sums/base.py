"""The steps of a secure sum, each named with the role that runs it."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import msgspec
import numpy as np

from hushrec.cores import THREADS, Workers
from hushrec.crypto.noise import rounded_gaussian
from hushrec.limits import check_setting
from hushrec.models.method import State
from hushrec.protocol.clipping import Integers, Vector
from hushrec.protocol.messages import Check, Release, Report, Verdict
from hushrec.protocol.plan import Plan, Round
from hushrec.protocol.plan_keys import PlanSecret

Buffer = bytes | memoryview


class Sharing(msgspec.Struct, frozen=True):
    """How keys are made. All but `key_bits` matter only for the threshold sums."""

    key_bits: int = 3072
    holders: int = 5
    needed: int = 3
    groups: int = 1

    def __post_init__(self) -> None:
        check_setting("the number of key holders", self.holders, 1, 256)
        check_setting("the number of key holders needed", self.needed, 1, self.holders)
        check_setting("the number of groups", self.groups, 1, 1_000)


@dataclass(frozen=True)
class DealtKey:
    """One group's public key, and the secret key of each of its holders, in order."""

    public: bytes
    secrets: list[bytes] = field(repr=False)


class Closed(msgspec.Struct, frozen=True):
    """What the recommender holds of one group's sum while it waits for the answers."""

    group: int
    total: bytes
    kept: bytes
    """From `ask`."""
    noise: np.ndarray
    """Its own."""


class SecureSum(ABC):
    """The public side, with one key for each group of devices.

    A group's secret key is with the helper, which counts as its one holder, or is shared among
    key holders, numbered from 1, of whom `colluders + 1` must answer.
    """

    name: ClassVar[str]
    key_kind: ClassVar[str]
    """Sums of one kind take the same keys, so a deployment can move between them."""
    hides: ClassVar[bool] = True
    sealed: ClassVar[bool] = False
    """Whether reports carry a seal, and the helper must check each before it counts."""
    shared: ClassVar[bool] = False
    """Whether key holders take the helper's place."""
    examined_together: ClassVar[int] = 1
    """How many reports are worth holding for one call of `examine`."""
    opening_work: ClassVar[float] = 1
    """About how many reports could be made in the time that one answer takes."""
    widest_sum: ClassVar[int] = 2**62
    holders = 1
    colluders: int | None = None

    def __init__(self, public_keys: Sequence[bytes]) -> None:
        self.public_keys = tuple(public_keys)

    @staticmethod
    @abstractmethod
    def deal(sharing: Sharing, tick: Callable[[], None]) -> DealtKey:
        """The helper, or a trusted dealer: make one group's key. `tick` shows that it goes on."""

    @property
    def groups(self) -> int:
        return len(self.public_keys)

    @property
    def needed(self) -> int:
        """The answers that open one group's total."""
        return (self.colluders or 0) + 1

    @cached_property
    def key_digest(self) -> bytes:
        return hashlib.sha256(msgspec.msgpack.encode(self.public_keys)).digest()

    def holder_name(self, group: int, number: int) -> str:
        return "the helper" if self.colluders is None else f"key holder {number} of group {group}"

    def name_for(self, model: str, *, exact: bool) -> str:
        """The sum that runs such a training: this one, or another with the same keys."""
        return self.name

    @abstractmethod
    def vector_bytes(self, round: Round) -> int:
        """The most that a hidden vector takes."""

    def seal(self, plan: Plan, secret: bytes) -> bytes:
        """Device, once for a training: what the helper needs to know."""
        return b""

    @abstractmethod
    def hide(
        self, round: Round, group: int, vector: Vector, secret: bytes, nonce: bytes
    ) -> memoryview:
        """Device: the vector as it may travel."""

    def share(self, round: Round, hidden: memoryview) -> Buffer:
        """Recommender: the part of a hidden vector that is added."""
        return hidden

    def examine(self, round: Round, key: bytes, reports: Sequence[Report]) -> list[bytes]:
        """Recommender: its finding on each report, under the plan's verification key."""
        return [b""] * len(reports)

    def accepts(self, round: Round, finding: bytes, verdict: Verdict) -> bool:
        """Recommender: whether a report counts, by its own finding and the helper's verdict."""
        return True

    @abstractmethod
    def add(self, round: Round, group: int, shares: Iterable[Buffer]) -> Buffer:
        """Recommender: the total of shares or totals. Malformed ones raise."""

    def ask(self, round: Round, group: int, total: bytes, state: State) -> tuple[bytes, bytes]:
        """Recommender: the question for the holders, and what to keep from them."""
        return b"", b""

    def verify(self, round: Round, release: Release, holder: int, answer: bytes) -> None:
        """Recommender: raise a HushrecError if a key holder's answer is provably wrong."""
        return

    @abstractmethod
    def open(self, round: Round, closed: Closed, answers: Mapping[int, bytes]) -> Integers:
        """Recommender: the total, with its own noise and that of the helper or the devices."""

    def next_state(self, round: Round, answers: Mapping[int, bytes]) -> State | None:
        """Recommender: the state, for a sum that leaves the update to the helper."""
        return None

    @abstractmethod
    def secret_side(self, secret_key: bytes) -> "SecretSide":
        """What the helper or a key holder does."""


class SecretSide(ABC):
    group = 0
    workers: Workers = THREADS
    """They do the heavy part, and are trusted with the secret key."""
    plan_secret: PlanSecret | None = None
    previous_key: bytes | None = None
    """The secret key before a rotation, to which some apps still seal."""

    def check(self, round: Round, check: Check) -> list[Verdict | None]:
        """For each report a verdict, or None if its seal does not open."""
        return [None] * len(check.tickets)

    @abstractmethod
    def answer(self, round: Round, release: Release, noise: Integers) -> bytes:
        """What opens the total, with `noise` added."""


def wrapped(round: Round, noisy: Integers) -> Integers:
    """The recommender's noise goes in before the words wrap.

    Otherwise a helper could shift a value to the edge, where one grid step flips its sign
    whatever the noise.
    """
    return noisy.astype(f"i{round.word.itemsize}").astype(np.int64)


def with_own_noise(round: Round, vector: Vector) -> Integers:
    """The whole vector, with the device's share of the noise if the plan has one."""
    noisy: Integers = vector.add_to(rounded_gaussian(round.device_sigma, round.step.length))
    return noisy.astype(np.int64, copy=False)
