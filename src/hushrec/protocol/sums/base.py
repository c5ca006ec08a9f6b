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
from hushrec.protocol.clipping import Integers, Vector
from hushrec.protocol.messages import Release, SealCheck, Ticket
from hushrec.protocol.plan import Plan, Round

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
    """One group's public key, and the secret key of each of its openers, in order."""

    public: bytes
    secrets: list[bytes] = field(repr=False)


class SecureSum(ABC):
    """The public side, with one key for each group of devices.

    The *openers* of a group, numbered from 1, hold its secret key: the helper alone, or key
    holders of whom `colluders + 1` must answer.
    """

    name: ClassVar[str]
    hides: ClassVar[bool] = True
    sealed: ClassVar[bool] = False
    """Whether reports carry a seal, which the helper must check."""
    shared: ClassVar[bool] = False
    """Whether key holders take the helper's place."""
    opening_work: ClassVar[float] = 1
    """About how many reports could be made in the time that one opener's answer takes."""
    widest_sum: ClassVar[int] = 2**62
    openers = 1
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

    def opener_name(self, group: int, number: int) -> str:
        return "the helper" if self.colluders is None else f"key holder {number} of group {group}"

    @abstractmethod
    def vector_bytes(self, round: Round) -> int:
        """The most that a hidden vector takes."""

    def seal(self, plan: Plan, secret: bytes) -> bytes:
        """Device, once for a training: what the helper needs to know."""
        return b""

    @abstractmethod
    def hide(
        self, round: Round, group: int, vector: Vector, secret: bytes, ticket: Ticket
    ) -> memoryview:
        """Device: the vector as it may travel."""

    @abstractmethod
    def add(self, round: Round, group: int, hidden: Iterable[Buffer]) -> Buffer:
        """Recommender: the total of hidden vectors or totals. Malformed ones raise."""

    def ask(self, round: Round, group: int, total: bytes) -> tuple[bytes, bytes]:
        """Recommender: the question for the openers, and what to keep from them."""
        return b"", b""

    def verify(self, round: Round, release: Release, opener: int, answer: bytes) -> None:
        """Recommender: raise a HushrecError if a key holder's answer is provably wrong."""
        return

    @abstractmethod
    def open(
        self, round: Round, group: int, total: bytes, kept: bytes, answers: Mapping[int, bytes]
    ) -> Integers:
        """Recommender: the total, with the noise of the helper or of the devices."""

    @abstractmethod
    def opener(self, secret_key: bytes) -> "Opener":
        """The secret side."""


class Opener(ABC):
    """The secret side of a sum."""

    group = 0
    workers: Workers = THREADS
    """They do the heavy part, and are trusted with the secret key."""

    def tags(self, check: SealCheck) -> list[bytes | None]:
        """For each seal a name that is equal for equal secrets, or None if it does not open."""
        return [None] * len(check.seals)

    @abstractmethod
    def answer(self, round: Round, release: Release, noise: Integers) -> bytes:
        """What opens the total, with `noise` added."""


def with_own_noise(round: Round, vector: Vector) -> Integers:
    """The whole vector, with the device's share of the noise if the plan has one."""
    noisy: Integers = vector.add_to(rounded_gaussian(round.device_sigma, round.step.length))
    return noisy.astype(np.int64, copy=False)
