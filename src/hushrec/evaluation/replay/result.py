"""What a replay finds."""

import msgspec

from hushrec.margins import Gain
from hushrec.protocol.recommender.versions import Version


class ReplayedDay(msgspec.Struct, frozen=True, kw_only=True):
    """The gains are sums over the day's scored `events`. The rest is as of the day's end."""

    day: int
    devices: int
    events: int
    gain: float
    popular_gain: float
    trending_gain: float
    epsilon: float
    lifetime_epsilon: float
    monthly_bytes: int
    version: int | None


class Replay(msgspec.Struct, frozen=True, kw_only=True):
    """The ε and the bytes are those of the device with the most. None means no figure."""

    model: str
    events: int
    ndcg10: float
    ndcg10_popular: float
    ndcg10_trending: float
    ndcg10_estimate: float | None
    """What the operator would have seen, from noisy tallies alone."""
    ndcg10_margin: float | None
    epsilon: float
    lifetime_epsilon: float
    monthly_bytes: int
    seconds: float
    gains: tuple[Gain, ...]
    """Over the most popular, and over the trend."""
    days: list[ReplayedDay]
    versions: list[Version]
    notes: tuple[str, ...]

    def figures(self) -> dict[str, object]:
        every = msgspec.structs.asdict(self)
        return {name: value for name, value in every.items() if not isinstance(value, list | tuple)}

    def __repr__(self) -> str:
        return f"Replay({self.figures()})"
