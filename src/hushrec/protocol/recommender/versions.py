"""The recommender's models: the latest versions, and which one devices get."""

import hashlib
import struct
from typing import Any

import msgspec

from hushrec.formats import Format
from hushrec.models.loading import model_from_bytes
from hushrec.models.model import Model
from hushrec.protocol.recommender.evidence import Evidence, Figure
from hushrec.protocol.store import Records, Vault, shelf

KEPT_VERSIONS = 10
"""Besides the one that is served, and the candidate."""

_WEAK = 0.6
_MODELS = "models"
_LATEST = Format("latest-version", int)


class Version(msgspec.Struct):
    number: int
    model: str
    items: int
    time: float
    cost: float | None
    """μ² of its training and tally; None for exact sums."""
    learned: bool = True
    """False if its sums held no more than noise."""
    warm: bool = False
    weight: Figure | None = None
    """The mean weight of its training's reports: 1 for a full one, and 0 for zeros."""
    quality: Figure | None = None
    """nDCG@10."""
    popular: Figure | None = None
    """Plain popularity's quality, on the same events."""
    verdict: str = ""
    was_served: bool = True

    @property
    def weakness(self) -> str:
        if not self.learned:
            return "weak: its sums held no more than noise, for want of devices or of budget"
        if self.weight and self.weight.high < _WEAK:
            return (
                f"{'a small update' if self.warm else 'weak'}: "
                f"its reports had about {max(self.weight.value, 0):.0%} of full weight, "
                "since devices have little budget left or few new events"
            )
        return ""

    @property
    def id(self) -> bytes:
        """Devices go by this, since a recommender restored elsewhere may use a number again."""
        return hashlib.sha256(struct.pack(">qd", self.number, self.time)).digest()[:16]


class Versions(msgspec.Struct):
    all: list[Version] = []
    current: int | None = None
    candidate: int | None = None
    pinned: bool = False
    approved: bool = False
    """Whether the candidate has passed, and only the pin holds it back."""
    evidence: Evidence = Evidence()
    """The tallies since the served version or the candidate last changed."""
    untallied: bool = False
    """Whether the last one-off training still waits for its tally."""

    @property
    def served(self) -> Version | None:
        return self.numbered(self.current)

    def numbered(self, number: int | None) -> Version | None:
        return next((each for each in self.all if each.number == number), None)


_VERSIONS = shelf("versions", Versions)


def versions(records: Records) -> Versions:
    return _VERSIONS.get(records) or Versions()


def save(records: Records, known: Versions) -> None:
    spare = [each for each in known.all if each.number not in (known.current, known.candidate)]
    if old := [each.number for each in spare[:-KEPT_VERSIONS]]:
        records.drop(_MODELS, list(map(str, old)))
        known.all = [each for each in known.all if each.number not in old]
    _VERSIONS.put(records, known)


def add(
    records: Records,
    known: Versions,
    vault: Vault,
    model: Model[Any],
    cost: float | None,
    now: float,
) -> Version:
    """Store a model, without serving it."""
    witnessed = vault.get(_LATEST.kind)
    used = [each.number for each in known.all] + [_LATEST.decode(witnessed) if witnessed else 0]
    new = Version(
        max(used) + 1, model.learner.name, len(model.catalogue), now, cost, was_served=False
    )
    new.warm = model.figures.warm
    known.all.append(new)
    records.write(_MODELS, {str(new.number): model.to_bytes()})
    vault.put(_LATEST.kind, _LATEST.encode(new.number))
    return new


def stored_model(records: Records, number: int | None) -> Model[Any] | None:
    encoded = records.read(_MODELS, [str(number)]).get(str(number))
    return model_from_bytes(encoded) if encoded else None


def current_model(records: Records) -> Model[Any] | None:
    return stored_model(records, versions(records).current)
