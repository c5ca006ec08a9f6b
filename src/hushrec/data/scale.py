"""The public range of ratings."""

import math
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from hushrec.errors import InputError

Kind = Literal["ratings", "plays"]


class Scale(msgspec.Struct, frozen=True):
    """Ratings run from `low` to `high`; `step` is their usual spacing, if they have one."""

    low: float
    high: float
    step: float | None = None

    def __post_init__(self) -> None:
        if not self.span > 1e-9:
            raise InputError(f"a scale runs from a lower to a higher number, not {self}")
        if max(-self.low, self.high) > 1e15:
            raise InputError(f"a scale lies within ±1e15, and {self} does not; check the values")
        if self.step is not None and not 0 < self.step <= self.span:
            raise InputError(f"a step of {self.step:g} does not fit the scale {self}")

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}"

    @property
    def span(self) -> float:
        return self.high - self.low

    @property
    def middle(self) -> float:
        return self.low + self.span / 2

    def holds(self, values: ArrayLike) -> NDArray[np.bool_]:
        """Which values lie on the scale; NaN never does."""
        numbers = np.asarray(values, np.float64)
        return (numbers >= self.low) & (numbers <= self.high)

    def clamp(self, values: ArrayLike) -> NDArray[np.float64]:
        return np.clip(np.asarray(values, np.float64), self.low, self.high)


def kind_of(scale: Scale | None) -> Kind:
    """Play counts have no scale."""
    return "plays" if scale is None else "ratings"


def allowed(scale: Scale | None, values: ArrayLike) -> NDArray[np.bool_]:
    """Which values are ratings on `scale` or, without one, play counts."""
    numbers = np.asarray(values, np.float64)
    return np.isfinite(numbers) & (numbers >= 0) if scale is None else scale.holds(numbers)


def checked_value(scale: Scale | None, item: str, value: object) -> float:
    """One rating or play count as a float, or an error that names the item."""
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not allowed(scale, number):
        wanted = "a play count of 0 or more" if scale is None else f"on the scale {scale}"
        raise InputError(f"{value!r} for item {item!r} is not {wanted}")
    return number
