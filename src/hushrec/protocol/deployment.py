"""The deployment file: what an app pins, so that no server can talk a device down."""

from functools import lru_cache
from typing import Annotated, Literal

import msgspec

from hushrec.errors import InputError
from hushrec.protocol.device.reports import Policy
from hushrec.protocol.sums.base import SecureSum
from hushrec.protocol.sums.registry import sum_named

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
        return _secure_sum(self)


@lru_cache(maxsize=4)
def _secure_sum(keys: SumKeys) -> SecureSum:
    kind = sum_named(keys.name)
    if not kind.hides:
        raise InputError(f"the {keys.name} sum hides nothing and cannot be deployed; use masks")
    return kind(keys.keys)


class Deployment(Document, frozen=True, kw_only=True):
    devices: int
    """How many the operator expects."""
    recommender_key: Key
    model_key: Key
    """The secret that all personal servers share."""
    recommender: Address
    policy: Policy
    sum: SumKeys

    def __repr__(self) -> str:
        return f"<deployment at {self.recommender.url}>"
