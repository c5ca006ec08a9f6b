"""What a learner and its model both know: the method's settings, the public figures, arrays."""

from abc import ABCMeta
from typing import Any, ClassVar, Self

import msgspec
import numpy as np

from hushrec.data.scale import Scale
from hushrec.limits import check_setting

State = dict[str, np.ndarray]
Shapes = dict[str, tuple[int, ...]]

DEFINED: dict[str, type["Method"]] = {}
"""By name, the class that was last defined or simulated in this process."""


class Figures(msgspec.Struct, frozen=True, kw_only=True):
    """The public figures: all that a learner's settings may depend on.

    `noise` is the deviation that a sum of unit vectors would carry if it took the whole privacy
    budget; a step with share s carries `noise / √s`. It is 0 for exact sums. `warm` says that
    the training resumes from an earlier model. `tags` counts the catalogue's distinct tags, and
    `report_values` is the operator's limit on the values in a report, if one is set.
    """

    devices: int
    items: int
    scale: Scale | None
    noise: float = 0.0
    warm: bool = False
    tags: int = 0
    report_values: int | None = None

    def __post_init__(self) -> None:
        check_setting("the number of devices", self.devices, 1, 2**31)
        check_setting("the number of items", self.items, 1, 2**31)
        check_setting("the noise", self.noise or None, 1e-9, 1e12)
        check_setting("the number of tags", self.tags, 0, 2**31)
        check_setting("the number of values in a report", self.report_values, 1_000, 2**31)

    @property
    def cap(self) -> int:
        """The most values in a report. Exact sums can tell far more items apart, and get more."""
        return self.report_values or (125_000 if self.noise else 2_000_000)


class _AbstractStruct(msgspec.StructMeta, ABCMeta):
    """Lets a Struct have abstract methods."""


class Method(
    msgspec.Struct, metaclass=_AbstractStruct, frozen=True, kw_only=True, forbid_unknown_fields=True
):
    """A name and settings. Settings left at None are chosen from the public figures."""

    name: ClassVar[str]
    """By default the class's own. It is never inherited: plans and files know a method by it."""
    needs_ratings: ClassVar[bool] = True
    """False if play counts will do."""
    bears_noise: ClassVar[bool] = True
    """False if the method works only on exact sums."""
    needs_catalogue: ClassVar[bool] = True
    """False if devices and models know items by key, through `Profiles.traits`."""

    def __init_subclass__(cls, **options: Any) -> None:
        cls.name = vars(cls).get("name", cls.__name__)
        DEFINED[cls.name] = cls

    def settle(self, figures: Figures, earlier: Self | None) -> Self:
        """A copy with every open setting chosen; `earlier` made the model to resume from."""
        return self

    def deployed(self) -> Self:
        """A copy with the defaults that differ when real devices receive the model."""
        return self


def settings_of(method: Method) -> dict[str, Any]:
    settings: dict[str, Any] = msgspec.to_builtins(method, enc_hook=np.generic.item)
    return settings


def as_arrays(state: State) -> State:
    """Arithmetic turns an array without dimensions into a scalar, which is stored differently."""
    return {name: np.asarray(value) for name, value in state.items()}


def misfit(arrays: State, shapes: Shapes) -> str | None:
    """Why `arrays` are not exactly the finite arrays of `shapes`; None if they are."""
    if arrays.keys() != shapes.keys():
        return f"its arrays are not {', '.join(shapes) or 'none'}"
    for name, shape in shapes.items():
        if arrays[name].shape != shape:
            return f"{name} has the shape {arrays[name].shape}, not {shape}"
        if not np.isfinite(arrays[name]).all():
            return f"{name} is not finite"
    return None
