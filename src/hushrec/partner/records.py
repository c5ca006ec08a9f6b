"""What a company keeps about a partnership: what it allows, what was used, and the log."""

import secrets
import time
from typing import Any, Self

import msgspec

from hushrec.errors import InputError
from hushrec.limits import check_setting
from hushrec.partner.messages import Limits, Side
from hushrec.partner.schemes import TASTES, scheme_named
from hushrec.protocol.accounting import DEFAULT_EPSILON, mu_of
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Records, shelf


class HostPolicy(Limits, frozen=True, kw_only=True):
    """What A allows. `predictions` limits each of the slides' schemes, in predicted ratings.

    A summary is released at `epsilon`. Raising `edition` gives a fresh one to each customer
    whose `lifetime_epsilon` can pay for it.
    """

    tastes: bool = True
    predictions: dict[str, int] = msgspec.field(default_factory=dict)
    epsilon: float = DEFAULT_EPSILON
    lifetime_epsilon: float = DEFAULT_EPSILON
    edition: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, limit in self.predictions.items():
            if scheme_named(name).name == TASTES:
                raise InputError("tastes has no limit on predictions; use --tastes or --no-tastes")
            check_setting(f"the limit of {name}", limit, 1, 10**15)
        if mu_of(self.epsilon) > mu_of(self.lifetime_epsilon):
            raise InputError(
                f"one summary at ε = {self.epsilon:g} would pass the lifetime budget of "
                f"{self.lifetime_epsilon:g}; lower --epsilon or raise --lifetime-epsilon"
            )

    def changed(self, settings: dict[str, Any], limits: dict[str, int]) -> Self:
        """With these settings and limits in place of the earlier ones; 0 withdraws a scheme."""
        merged = self.predictions | {scheme_named(name).name: n for name, n in limits.items()}
        predictions = {name: limit for name, limit in merged.items() if limit}
        settings = msgspec.structs.asdict(self) | settings | {"predictions": predictions}
        return type(self)(**settings)

    def require(self, scheme: str) -> None:
        if not (self.tastes if scheme == TASTES else scheme_named(scheme).name in self.predictions):
            flag = "--tastes" if scheme == TASTES else f"--allow {scheme}=LIMIT"
            raise Refusal(
                Cause.NOT_ALLOWED, f"A does not allow the scheme {scheme}; A can serve with {flag}"
            )


class LogLine(msgspec.Struct, frozen=True):
    """A line of the log. It may name a customer, but holds no rating."""

    time: float
    side: Side
    event: str
    detail: str


POLICY = shelf("partner-policy", HostPolicy)
LIMITS = shelf("partner-limits", Limits)
OTHER_CUSTOMERS = shelf("partner-other-customers", list[str])
_COUNTS = shelf("partner-counts", int)
_LOG = shelf("partner-log", LogLine)


def used(records: Records, what: str) -> int:
    return _COUNTS.get(records, what) or 0


def use(records: Records, what: str, count: int = 1) -> None:
    _COUNTS.put(records, used(records, what) + count, what)


def log(records: Records, side: Side, event: str, detail: str) -> None:
    key = f"{time.time_ns():020}-{secrets.token_hex(4)}"
    _LOG.put(records, LogLine(time.time(), side, event, detail), key)


def entries(records: Records) -> list[LogLine]:
    return [entry for _, entry in sorted(_LOG.all(records).items())]
