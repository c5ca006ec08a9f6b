"""The JSON that operators and back ends exchange with the recommender."""

from typing import Annotated

import msgspec

from hushrec.protocol.plan import Count
from hushrec.protocol.recommender.items import ItemCounts
from hushrec.protocol.recommender.planning import Order
from hushrec.protocol.recommender.quality import LiveStatus
from hushrec.protocol.recommender.quoting import Allowance
from hushrec.protocol.recommender.training import Training
from hushrec.protocol.recommender.versions import Versions

DeviceName = Annotated[str, msgspec.Meta(pattern=r"^[^\x00-\x1f\x7f]{1,200}(?!\n)$")]


class Request(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class DeviceNames(Request, frozen=True):
    devices: Annotated[list[DeviceName], msgspec.Meta(max_length=100_000)]


class Quota(Request, frozen=True):
    """`items` None lifts the limit. Without a `device`, it is the rule for all others."""

    items: Count | None
    days: Annotated[float, msgspec.Meta(ge=1e-5, le=3_650)] = 30
    device: DeviceName | None = None


class VersionChoice(Request, frozen=True):
    version: Count | None = None


class TrainingRequest(Request, frozen=True):
    """With `per_period`, the order is repeated that many times in each budget period."""

    order: Order
    per_period: Annotated[int, msgspec.Meta(ge=1, le=1_000)] | None = None
    live: bool = False


class Token(msgspec.Struct, frozen=True):
    device: str
    last_seen: float | None
    rejected: int
    """Its reports that failed their proof."""


class Overlap(msgspec.Struct, frozen=True):
    """Apps with the previous deployment file are served `until` then."""

    until: float
    devices: int
    """Those with a token whose last visit was with that file."""


class Status(msgspec.Struct, frozen=True, kw_only=True):
    waiting: str
    """Why nothing is happening just now."""
    stuck: bool
    """Whether the scheduler's last step failed."""
    awaited: list[str]
    """The key holders that could open a closed round, and have not answered."""
    devices: int
    """Those with a token."""
    allowance: Allowance
    training: Training | None
    pulse: Training | None
    """The day's pulse, or a one-off training's tally."""
    live: LiveStatus | None
    schedule: TrainingRequest | None
    versions: Versions
    catalogue: ItemCounts
    helper: str | None
    """"ok", or what is wrong; None if key holders take its place."""
    refusals: dict[str, int]
    """By cause, since this process started."""
    overlap: Overlap | None = None
