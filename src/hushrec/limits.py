"""The check that every numeric setting passes."""

import numpy as np

from hushrec.errors import InputError


def check_setting(name: str, value: float | None, low: float, high: float) -> None:
    """Refuse a setting outside its limits; whole limits call for a whole number."""
    kinds = (int, np.integer) if isinstance(low, int) else (int, float, np.number)
    if value is not None and not (isinstance(value, kinds) and low <= value <= high):
        wanted = "a whole number" if isinstance(low, int) else "a number"
        raise InputError(f"{name} must be {wanted} from {low:g} to {high:g}, not {value!r}")
