"""The recommender's models: the latest versions, and which one devices get."""

import hashlib
import struct
from typing import Any

import msgspec

from hushrec.formats import Format
from hushrec.models.loading import model_from_bytes
from hushrec.models.model import Model
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Records, Vault, shelf

KEPT_VERSIONS = 10
"""Besides the one that is served."""

_MODELS = "models"
_LATEST = Format("latest-version", int)


class Version(msgspec.Struct, frozen=True):
    number: int
    model: str
    items: int
    time: float
    cost: float | None
    """μ² of its training; None for exact sums."""

    @property
    def id(self) -> bytes:
        """Devices go by this, since a recommender restored elsewhere may use a number again."""
        return hashlib.sha256(struct.pack(">qd", self.number, self.time)).digest()[:16]


class Versions(msgspec.Struct):
    all: list[Version] = []
    current: int | None = None

    @property
    def served(self) -> Version | None:
        return next((each for each in self.all if each.number == self.current), None)


_VERSIONS = shelf("versions", Versions)


def versions(records: Records) -> Versions:
    return _VERSIONS.get(records) or Versions()


def publish(
    records: Records, vault: Vault, model: Model[Any], cost: float | None, now: float
) -> None:
    known, witnessed = versions(records), vault.get(_LATEST.kind)
    used = [each.number for each in known.all] + [_LATEST.decode(witnessed) if witnessed else 0]
    known.current = max(used) + 1
    known.all.append(Version(known.current, model.learner.name, len(model.catalogue), now, cost))
    records.write(_MODELS, {str(known.current): model.to_bytes()})
    old = [each for each in known.all if each.number != known.current][:-KEPT_VERSIONS]
    records.drop(_MODELS, [str(each.number) for each in old])
    known.all = [each for each in known.all if each not in old]
    _VERSIONS.put(records, known)
    vault.put(_LATEST.kind, _LATEST.encode(known.current))


def roll_back(records: Records, number: int | None) -> int:
    """Serve another version; by default the one before the current."""
    known = versions(records)
    numbers = [each.number for each in known.all]
    if number is None:
        number = max((each for each in numbers if each < (known.current or 0)), default=0)
    if number not in numbers:
        raise Refusal(Cause.NOT_FOUND, f"there is no model version {number} to go back to")
    known.current = number
    _VERSIONS.put(records, known)
    return number


def stored_model(records: Records, number: int | None) -> Model[Any] | None:
    encoded = records.read(_MODELS, [str(number)]).get(str(number))
    return model_from_bytes(encoded) if encoded else None


def current_model(records: Records) -> Model[Any] | None:
    return stored_model(records, versions(records).current)
