"""The deployment file: what an app pins, so that no server can talk a device down."""

from typing import Annotated, Literal

import msgspec

from hushrec.data.scale import Scale
from hushrec.errors import InputError
from hushrec.protocol.ledger import Budget
from hushrec.protocol.plan import DEFAULT_MIN_COHORT
from hushrec.protocol.report_size import DEFAULT_REPORT_KB, check_report_kb
from hushrec.protocol.sums.base import SecureSum
from hushrec.protocol.sums.registry import sum_with_keys

Key = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of a TOML file. A misspelt key is an error, never a silent default."""


class Document(Section, frozen=True, kw_only=True):
    format: Literal[1] = 1


class Address(Section, frozen=True):
    """`ca` is the PEM certificate of a private authority; by default the usual ones are trusted."""

    url: str
    ca: str | None = None


class SumKeys(Section, frozen=True):
    name: str
    keys: Annotated[tuple[bytes, ...], msgspec.Meta(min_length=1)]

    def secure_sum(self) -> SecureSum:
        if not (found := sum_with_keys(self.name, self.keys)).hides:
            raise InputError(
                f"the {self.name} sum hides nothing and cannot be deployed; use proved"
            )
        return found


class Policy(Section, frozen=True, kw_only=True):
    """What a device agrees to. It comes with the app, never from the recommender."""

    scale: Scale | None = None
    models: tuple[str, ...] = ("factors", "ranking")
    budget: Budget = Budget()
    min_cohort: int = DEFAULT_MIN_COHORT
    report_kb: int = DEFAULT_REPORT_KB
    """The largest report with noise, in KiB."""
    allow_exact: bool = False
    research: dict[str, int | bool] = {}
    """Rules of the research protocols, which read them for themselves."""

    def __post_init__(self) -> None:
        check_report_kb(self.report_kb)


class Deployment(Section, frozen=True, kw_only=True):
    format: Literal[2] = 2
    devices: int
    """How many the operator expects."""
    recommender_key: Key
    model_key: Key
    """The secret that all personal servers share."""
    recommender: Address
    policy: Policy
    sum: SumKeys

    @property
    def key_name(self) -> str:
        """Every request says it, so that the recommender answers under this file's keys."""
        return name_of_key(self.recommender_key)

    def __repr__(self) -> str:
        return f"<deployment at {self.recommender.url}>"


def name_of_key(recommender_key: bytes) -> str:
    return recommender_key[:8].hex()
