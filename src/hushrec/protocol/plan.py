"""A plan is all that is public about one training. Each role derives noise and cost from it."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from hushrec.crypto.noise import LARGEST_SIGMAS
from hushrec.data.catalogue import Catalogue
from hushrec.errors import FormatError, InputError
from hushrec.formats import Format
from hushrec.limits import check_setting
from hushrec.models.drivers import prepare
from hushrec.models.learner import Learner
from hushrec.models.method import Figures
from hushrec.models.registry import learner_named
from hushrec.models.sums import Step

WIRE = 2
"""The version of the wire protocol."""

DEFAULT_MIN_COHORT = 100
MAX_COHORT = 2_000_000
MAX_ITEMS = 1_000_000
MAX_LENGTH = 2**25
MAX_STEPS = 1_000
MAX_SIGMA = 2**24
NOISY_PRECISION = 10
"""Under noise no bound is above 2^10 grid steps, since proofs are sound only that far."""
NOISY_LIMIT = 4_293_918_721 // 2
"""Under noise every sum fits the field of the proofs, so that all sums give the same integers."""
ROUNDING = 1 + 1e-9
"""Shares of a budget are floats, whose sum may overshoot by this factor."""

Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
Track = Literal["training", "pulse"]
"""Trainings on different tracks run side by side."""
Pacing = Literal["", "schedule", "live"]

_SMALLEST_SHARE_OF_NOISE = 4


class Turn(msgspec.Struct, frozen=True, array_like=True):
    """Names a round: its number, the step that it sums, and how much of that step's share it takes.

    After a discarded round, the step is repeated and the remaining steps take less.
    """

    number: Count
    step: Count
    percent: Annotated[int, msgspec.Meta(ge=1, le=100)] = 100


# Defaults are left out, so that an installed app refuses only plans that use a newer field.
class Plan(
    msgspec.Struct,
    frozen=True,
    kw_only=True,
    dict=True,
    forbid_unknown_fields=True,
    omit_defaults=True,
):
    """`mu` is what the whole training may cost a device; None means exact sums.

    With `joins`, a device takes part in at most that many rounds and pays equally for each.
    `colluders` is set when devices add the noise: that many of a cohort may withhold theirs.
    `min_cohort` holds for each of the `groups`, and `max_cohort` for all of them together.
    With `pacing`, devices spend less than `mu`, so as to last. The share `held_out` of them keep
    one event out of a training, for its tally.
    `key` is the plan's own public key, and `verification` the digest of its verification key.
    """

    nonce: bytes
    model: str
    settings: dict[str, Any]
    figures: Figures
    catalogue: bytes
    steps: tuple[Step, ...]
    sum: str
    keys: bytes
    groups: int
    colluders: int | None
    mu: float | None
    joins: int | None
    min_cohort: int
    max_cohort: int
    track: Track = "training"
    pacing: Pacing = ""
    held_out: float = 0.0
    key: bytes = b""
    verification: bytes = b""

    def __post_init__(self) -> None:
        check_setting("the number of items", self.figures.items, 1, MAX_ITEMS)
        check_setting("the number of devices", self.figures.devices, 1, MAX_COHORT)
        check_setting("the number of rounds", len(self.steps), 1, MAX_STEPS)
        check_setting("the number of groups", self.groups, 1, 1_000)
        check_setting("the number of colluders", self.colluders, 0, MAX_COHORT)
        check_setting("the minimum cohort", self.min_cohort, (self.colluders or 0) + 1, MAX_COHORT)
        check_setting(
            "the largest cohort", self.max_cohort, self.min_cohort * self.groups, MAX_COHORT
        )
        check_setting("mu", self.mu, 1e-6, 1e3)
        check_setting("the share that holds out", self.held_out, 0.0, 1.0)
        check_setting("joins", self.joins, 1, MAX_STEPS)
        finest = NOISY_PRECISION if self.mu and self.key else 52
        for step in self.steps:
            check_setting("a part of a report", min(step.rows, step.width, step.tail), 0, 2**62)
            check_setting("the number of values in a report", step.length, 1, MAX_LENGTH)
            check_setting("a norm bound", step.bound, 1e-6, 1e15)
            check_setting("the bits of precision", step.precision, 1, finest)
            check_setting("a share of the budget", step.share, 1e-9 if self.mu else 0.0, ROUNDING)

    @cached_property
    def encoded(self) -> bytes:
        return _PLAN.encode(self)

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(self.encoded).digest()

    @cached_property
    def learner(self) -> Learner:
        return prepare(learner_named(self.model, self.settings), self.figures)

    @property
    def max_rounds(self) -> int:
        """A step whose sum was discarded is repeated in a later round, up to this many in all."""
        return 2 * len(self.steps) + 2

    def round(self, turn: Turn) -> "Round":
        """The round, unless its sum could wrap around or its noise is too wide."""
        if not (0 <= turn.step < len(self.steps) and turn.step <= turn.number < self.max_rounds):
            raise FormatError(f"the plan has no round {turn.number} with step {turn.step}")
        round = Round(self, turn)
        if round.sigma > MAX_SIGMA:
            raise InputError("the noise would exceed 2^24 grid steps; raise epsilon")
        if round.limit > (NOISY_LIMIT if self.mu and self.key else 2**62):
            raise InputError("a sum could wrap around; plan for a smaller cohort")
        return round

    def rounds(self) -> list["Round"]:
        """The rounds of a training in which nothing goes wrong."""
        return [self.round(Turn(number, number)) for number in range(len(self.steps))]


def _without_key(fields: dict[str, Any]) -> Plan:
    """A stored plan of protocol 1 can be shown and priced. No device joins it, having no key."""
    return msgspec.convert({n: v for n, v in fields.items() if n in Plan.__struct_fields__}, Plan)


_PLAN = Format("plan", Plan, WIRE, {1: (dict[str, Any], _without_key)})


@lru_cache(maxsize=8)
def read_plan(encoded: bytes) -> Plan:
    plan = _PLAN.decode(encoded)
    # A plan is named by its bytes as they came, whichever release wrote them.
    vars(plan)["encoded"] = encoded
    plan.rounds()
    return plan


def catalogue_digest(catalogue: Catalogue) -> bytes:
    return hashlib.sha256(msgspec.msgpack.encode(catalogue.ids)).digest()


@dataclass(frozen=True)
class Round:
    """One release of one step's sum. Sizes are in grid steps unless they say otherwise."""

    plan: Plan
    turn: Turn

    @property
    def number(self) -> int:
        return self.turn.number

    @cached_property
    def step(self) -> Step:
        return self.plan.steps[self.turn.step]

    @cached_property
    def bound(self) -> int:
        """The largest norm of one device's vector."""
        return 1 << self.step.precision

    @property
    def grid(self) -> float:
        """One grid step, in the learner's units."""
        return self.step.bound / self.bound

    @cached_property
    def cost(self) -> float:
        """μ² for a vector as long as the bound. An exact round has none, and counts as 0."""
        share = 1 / self.plan.joins if self.plan.joins else self.step.share
        return (self.plan.mu or 0.0) ** 2 * share * self.turn.percent / 100

    @cached_property
    def sigma(self) -> float:
        """The deviation of the noise that hides one device."""
        return self.bound / math.sqrt(self.cost) if self.cost else 0.0

    @property
    def server_sigma(self) -> float:
        """What the recommender adds, and the helper too."""
        return self.sigma if self.plan.colluders is None else 0.0

    @cached_property
    def device_sigma(self) -> float:
        """What each device adds, so that the honest part of the smallest cohort carries sigma."""
        if self.plan.colluders is None or not self.sigma:
            return 0.0
        honest = self.plan.min_cohort - self.plan.colluders
        return max(self.sigma / math.sqrt(honest), _SMALLEST_SHARE_OF_NOISE)

    def noise(self, cohort: int) -> float:
        """The deviation of all the noise in a sum over `cohort` devices."""
        return math.sqrt(2 * self.server_sigma**2 + cohort * self.device_sigma**2)

    @cached_property
    def limit(self) -> int:
        """No value of an honest sum is larger in size."""
        cohort = self.plan.max_cohort
        noise = 2 * self.server_sigma + math.sqrt(cohort) * self.device_sigma
        return cohort * self.bound + math.ceil(LARGEST_SIGMAS * noise)

    @cached_property
    def word(self) -> np.dtype[np.unsignedinteger[Any]]:
        return np.dtype("<u4" if self.limit < 2**31 else "<u8")

    def largest_norm(self, cohort: int) -> float:
        """No honest sum over `cohort` devices is longer."""
        spread = math.sqrt(self.step.length) + LARGEST_SIGMAS
        return cohort * self.bound * ROUNDING + self.noise(cohort) * spread
