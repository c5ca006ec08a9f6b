"""Whether values are ratings or plays, and the scale of ratings."""

from dataclasses import replace

import numpy as np
import polars as pl

from hushrec.data.events import Numbers
from hushrec.data.reading.names import RATING, plain
from hushrec.data.reading.options import RatingsOptions
from hushrec.data.reading.table import option
from hushrec.data.reading.values import HIGHEST_RATING, Values
from hushrec.data.scale import Kind, Scale
from hushrec.errors import InputError

_ENOUGH_FOR_A_SCALE = 100  # so many ratings show about the whole of theirs
_STEPS = (1, 0.5, 0.25, 0.2, 0.1, 0.05, 0.01)
_CODES = (0, -1, -9, -99, -999, -9999, 99, 255, 999, 9999)


def kind_and_bounds(options: RatingsOptions) -> tuple[Kind | None, Scale | None]:
    """What the options say of the values."""
    kind, scale = options.get("kind"), options.get("scale")
    if kind not in (None, "ratings", "plays"):
        raise InputError(f"{option('kind')} is ratings or plays, not {kind!r}")
    if scale is None:
        return kind, None
    if kind == "plays":
        raise InputError(f"plays have no scale; leave out {option('scale')} or {option('kind')}")
    if isinstance(scale, Scale):
        return "ratings", scale
    try:
        low, high = map(float, scale)
    except (TypeError, ValueError):
        raise InputError(f"{option('scale')} is two numbers, low and high, not {scale!r}") from None
    return "ratings", Scale(low, high)


def choose_scale(
    parts: list[Values], kind: Kind | None, given: Scale | tuple[float, float] | None
) -> tuple[list[Values], Scale | None]:
    """The values, checked and with a note on their kind, and their scale if they are ratings."""
    levels = np.unique(np.concatenate([pl.Series(part.numbers).unique() for part in parts]))
    if kind is None and len(levels) == 1 and np.isfinite(levels[0]) and not parts[0].why_plays:
        why = f"every value is {levels[0]:g}, which tells only who had what"
        parts = [replace(each, numbers=np.ones(len(each.table)), why_plays=why) for each in parts]
    scale, note = _scale(parts, levels, kind, given)
    for part in parts:
        if scale is not None and (part.columns.value is None or part.columns.event is not None):
            raise part.table.error(
                f"ratings need a column of their own, and no events; see {option('value_column')}"
            )
        part.check(scale)
    return [replace(part, table=part.table.noting(note)) for part in parts], scale


def _scale(
    parts: list[Values],
    levels: Numbers,
    kind: Kind | None,
    given: Scale | tuple[float, float] | None,
) -> tuple[Scale | None, str]:
    if isinstance(given, Scale):
        return given, f"Read as ratings on the given scale, {_with_step(given)}."
    for part in parts if given is None and not np.isfinite(levels).all() else ():
        part.refuse(
            ~np.isfinite(part.numbers),
            f"is not a number; mend it, skip such rows with {option('unrated')}, "
            f"or name another column with {option('value_column')}",
        )
    if given is not None:
        scale = _stepped(*given, levels)
        return scale, f"Read as ratings on the given scale, {_with_step(scale)}."
    if kind == "plays":
        return None, "Read as plays, as asked."
    if not parts[0].why_plays:
        _refuse_codes(parts, levels)
    if kind is None and (reason := _reason_for_plays(parts, levels)):
        return None, f"Read as plays, because {reason}; {option('kind')} overrides this."
    if len(levels) == 1:
        raise parts[0].table.error(
            f"every value is {levels[0]:g}, which shows no scale; give it with {option('scale')}"
        )
    _refuse_two_scales(parts)
    scale = _stepped(levels[0], levels[-1], levels)
    why = "as asked" if kind else "because the values do not look like counts"
    return scale, (
        f"Read as ratings, {why}. They run from {_with_step(scale)}; "
        f"{option('scale')} sets another scale."
    )


def _reason_for_plays(parts: list[Values], levels: Numbers) -> str | None:
    reasons = [part.why_plays for part in parts if part.columns.value is not None]
    if reason := next(filter(None, reasons or [parts[0].why_plays]), None):
        return reason
    _refuse_strays(parts, levels)
    if levels[0] >= 0 and levels[-1] > HIGHEST_RATING and (levels % 1 == 0).all():
        return f"the values are whole numbers, some above {HIGHEST_RATING}"
    first = parts[0]
    if (
        levels[0] >= 0
        and levels[-1] > 10
        and plain(first.table.name(first.columns.value)) not in RATING
    ):
        used = first.numbers[first.numbers > 0]
        if len(used) and used.mean() > 1.5 * np.median(used):
            return "most values are small and a few are large, as with amounts"
    return None


def _refuse_codes(parts: list[Values], levels: Numbers) -> None:
    """A code for "seen, not rated" lies at one end: far from the ratings, or far more common."""
    if len(levels) < 4:
        return
    for code, others in ((levels[0], levels[1:]), (levels[-1], levels[:-1])):
        if code not in _CODES or others[-1] > HIGHEST_RATING or others[-1] < 3:
            continue
        if code > 0:
            suspect = code > 5 * np.abs(others).max()
        elif others[0] < 0:
            suspect = code < -5 * np.abs(others).max()
        else:
            count, beside = (
                sum(int((p.numbers == at).sum()) for p in parts) for at in (code, others[0])
            )
            beside *= bool(others[0] <= 1.5 * np.diff(others).min())
            common = count >= max(2 * beside, sum(len(part.numbers) for part in parts) / 10)
            gap = others[0] > 0 if code else others[0] > others[-1] / 2 and count > 2
            suspect = gap or code < -1 or (common and (count - beside) ** 2 >= 4 * (count + beside))
        for part in parts if suspect else ():
            part.refuse(
                part.numbers == code,
                f'may be a code for "not rated", as the others run from {others[0]:g} to '
                f"{others[-1]:g}; skip such rows with --unrated {code:g} (unrated=), "
                f"or keep them with {option('scale')}",
            )


def _refuse_strays(parts: list[Values], levels: Numbers) -> None:
    """A slip such as 55 among stars must not stretch the scale, or turn them all into plays."""
    usual = levels[np.abs(levels) <= 10]
    if len(usual) < 3 or len(usual) == len(levels):
        return
    strays = [np.abs(part.numbers) > 10 for part in parts]
    rare = 20 * sum(rows.sum() for rows in strays) <= sum(map(len, strays))
    if rare and np.abs(levels[np.abs(levels) > 10]).min() > 3 * np.abs(usual).max():
        for part, rows in zip(parts, strays, strict=True):
            part.refuse(
                rows,
                f"lies far outside the others, which run from {usual[0]:g} to {usual[-1]:g}; "
                f"mend it, or confirm it with {option('kind')} or {option('scale')}",
            )


def _refuse_two_scales(parts: list[Values]) -> None:
    """Test rows out of 100 must not stretch the scale of training rows in stars."""
    first, *others = parts
    if not others or len(first.numbers) < _ENOUGH_FOR_A_SCALE:
        return
    low, high = first.numbers.min(), first.numbers.max()
    for part in others:
        outside = (part.numbers < low) | (part.numbers > high)
        if outside.mean() > 0.25:
            part.refuse(
                outside,
                f"lies outside the training ratings, which run from {low:g} to {high:g}; "
                f"put both on one scale, or confirm it with {option('scale')}",
            )


def _stepped(low: float, high: float, levels: Numbers) -> Scale:
    scale = Scale(float(low), float(high))
    above = np.append(levels[scale.holds(levels)], scale.high) - scale.low
    for step in _STEPS:
        if step <= scale.span < 1e9 and np.abs(above / step - np.round(above / step)).max() < 1e-6:
            return Scale(scale.low, scale.high, float(step))
    return scale


def _with_step(scale: Scale) -> str:
    return f"{scale} in steps of {scale.step:g}" if scale.step else f"{scale} with no fixed step"
