"""Learners by name: hushrec's own, then those defined in this process, then entry points.

Each is imported only when it is asked for.
"""

from collections.abc import Mapping
from inspect import isabstract
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import msgspec

from hushrec.data.scale import Scale
from hushrec.errors import InputError
from hushrec.models.learner import Learner
from hushrec.models.method import DEFINED, settings_of

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

LEARNERS = {
    "factors": "hushrec.models.factors.learner:Factors",
    "ranking": "hushrec.models.ranking.learner:Ranking",
    "factors-em": "hushrec.models.factors.em:FactorsEM",
    "item-knn": "hushrec.models.item_knn:ItemKNN",
    "user-knn": "hushrec.models.user_knn:UserKNN",
    "jukebox": "hushrec.models.neighbours.jukebox:Jukebox",
}
"""Those that give a model."""
_OWN = LEARNERS | {"pulse": "hushrec.models.pulse.learner:Pulse"}


def learner_named(name: str, settings: Mapping[str, Any]) -> Learner:
    """The learner `name` with these settings, checked."""
    method = DEFINED[name] if name in DEFINED and name not in _OWN else _installed(name)
    if not (method and issubclass(method, Learner) and not isabstract(method)):
        known = ", ".join([*LEARNERS, *_entry_points().names])
        raise InputError(
            f"there is no model {name[:40]!r}; choose from {known}, "
            "or define or install its learner first"
        )
    if unknown := settings.keys() - set(method.__struct_fields__):
        raise InputError(
            f"{name} has no setting {min(unknown)[:40]!r}; "
            f"it has {', '.join(method.__struct_fields__)}"
        )
    try:
        return msgspec.convert(settings, method)
    except msgspec.ValidationError as error:
        raise InputError(f"{name}: {error}") from None


def register(learner: Learner) -> bool:
    """Make the learner's name stand for its class. Returns whether other processes know it too."""
    method, installed = type(learner), _installed(learner.name)
    if learner.name in _OWN and method is not installed:
        raise InputError(f"the name {learner.name!r} is taken; give your learner another `name`")
    DEFINED[learner.name] = method
    try:
        settings_of(learner)
    except TypeError:
        raise InputError(f"{learner.name} has a setting that is no number, text or list") from None
    return method is installed


def _installed(name: str) -> type[Learner] | None:
    if name not in _OWN and name not in _entry_points().names:
        return None
    method = resolve_name(_OWN.get(name) or _entry_points()[name].value)
    if not (isinstance(method, type) and issubclass(method, Learner) and method.name == name):
        raise InputError(f"the entry point {name!r} must be a Learner class with that `name`")
    return method


def _entry_points() -> "EntryPoints":
    from importlib.metadata import entry_points  # slow, and a device seldom needs it

    return entry_points(group="hushrec.learners")


def default_model(scale: Scale | None) -> str:
    return "factors" if scale else "ranking"
