"""Learners by name. Each is imported on first use, so that a device starts quickly."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

import msgspec

from hushrec.data.scale import Scale
from hushrec.errors import InputError
from hushrec.models.learner import Learner

LEARNERS = {
    "factors": "hushrec.models.factors.learner:Factors",
    "ranking": "hushrec.models.ranking.learner:Ranking",
    "factors-em": "hushrec.models.factors.em:FactorsEM",
    "item-knn": "hushrec.models.item_knn:ItemKNN",
    "user-knn": "hushrec.models.user_knn:UserKNN",
    "jukebox": "hushrec.models.neighbours.jukebox:Jukebox",
}


def learner_named(name: str, settings: Mapping[str, Any]) -> Learner:
    """The learner `name` with these settings, checked."""
    if name not in LEARNERS:
        raise InputError(f"there is no model {name[:40]!r}; choose from {', '.join(LEARNERS)}")
    method: type[Learner] = resolve_name(LEARNERS[name])
    if unknown := settings.keys() - set(method.__struct_fields__):
        raise InputError(
            f"{name} has no setting {min(unknown)[:40]!r}; "
            f"it has {', '.join(method.__struct_fields__)}"
        )
    try:
        return msgspec.convert(settings, method)
    except msgspec.ValidationError as error:
        raise InputError(f"{name}: {error}") from None


def settings_of(learner: Learner) -> dict[str, Any]:
    settings: dict[str, Any] = msgspec.to_builtins(learner, enc_hook=lambda number: number.item())
    return settings


def default_model(scale: Scale | None) -> str:
    return "factors" if scale else "ranking"
