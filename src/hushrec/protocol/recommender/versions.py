"""The recommender's models: every version, and which one devices get."""

from typing import Any

import msgspec

from hushrec.models.loading import model_from_bytes
from hushrec.models.model import Model
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Records, shelf

_MODELS = "models"


class Version(msgspec.Struct, frozen=True):
    number: int
    model: str
    items: int
    time: float
    cost: float | None
    """μ² of its training; None for exact sums."""


class Versions(msgspec.Struct):
    all: list[Version] = []
    current: int | None = None


_VERSIONS = shelf("versions", Versions)


def versions(records: Records) -> Versions:
    return _VERSIONS.get(records) or Versions()


def publish(records: Records, model: Model[Any], cost: float | None, now: float) -> None:
    known = versions(records)
    known.current = len(known.all) + 1
    known.all.append(Version(known.current, model.learner.name, len(model.catalogue), now, cost))
    records.write(_MODELS, {str(known.current): model.to_bytes()})
    _VERSIONS.put(records, known)


def roll_back(records: Records, number: int | None) -> int:
    """Serve another version; by default the one before the current."""
    known = versions(records)
    known.current = (known.current or 0) - 1 if number is None else number
    if not 1 <= known.current <= len(known.all):
        raise Refusal(Cause.NOT_FOUND, f"there is no model version {known.current} to go back to")
    _VERSIONS.put(records, known)
    return known.current


def encoded_model(records: Records, number: int | None) -> bytes | None:
    return records.read(_MODELS, [str(number)]).get(str(number))


def current_model(records: Records) -> Model[Any] | None:
    encoded = encoded_model(records, versions(records).current)
    return model_from_bytes(encoded) if encoded else None
