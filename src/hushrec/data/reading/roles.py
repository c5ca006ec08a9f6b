"""Which column of a table of ratings is what: by option, then by name, then by place."""

from dataclasses import dataclass

from hushrec.data.reading import names
from hushrec.data.reading.columns import (
    Found,
    all_named,
    chosen_columns,
    data_columns,
    ending_in,
    is_constant,
    is_date,
    is_numeric,
    lies_within,
    named,
    sampled,
)
from hushrec.data.reading.names import plain
from hushrec.data.reading.options import RowOptions
from hushrec.data.reading.table import Table, option
from hushrec.data.reading.times import holds_serial_dates, is_clock, looks_like_time
from hushrec.data.reading.weights import holds_events
from hushrec.data.scale import Kind
from hushrec.errors import InputError

ROLES = ("user", "item", "value", "time", "event")
_OR_NONE = f", or count each row as one play with {option('value_column')} none"


@dataclass(frozen=True)
class Columns:
    """Positions in a table. Only a person's own export has no `user`."""

    item: int
    user: int | None = None
    value: int | None = None
    time: int | None = None
    event: int | None = None

    def roles(self) -> dict[int, str]:
        return {at: role for role in ROLES if (at := getattr(self, role)) is not None}


def find_columns(table: Table, options: RowOptions, kind: Kind | None, *, users: bool) -> Columns:
    """Give each role its column. Without `users`, only an option or a name makes a user column."""
    found = chosen_columns(table, options, ROLES)
    told = found.keys() >= {"user", "item"}
    weighed = bool(options.get("events")) or found.get("event") is not None
    _ids_by_name(table, found, users)
    _settle(found, "time", _time_by_name(table, found))
    _settle(found, "value", _value_by_name(table, found, kind, weighed))
    value = found.get("value")
    if weighed or (kind != "ratings" and plain(table.name(value)) not in names.RATING):
        _settle(found, "event", _event(table, found))
    if weighed and found.get("event") is None:
        raise _unclear(table, "event")
    _ids_by_place(table, found, [role for role in ROLES[not users : 2] if role not in found])
    _rest_by_place(table, found, kind, told)
    return Columns(**{role: at for role, at in found.items() if at is not None})


def _settle(found: Found, role: str, column: int | None) -> None:
    if column is not None:
        found.setdefault(role, column)


def _unclear(table: Table, role: str, otherwise: str = "") -> InputError:
    return table.error(
        f"cannot tell which column holds the {role}, among: {table.labels()}; "
        f"name the column with {option(f'{role}_column')}{otherwise}"
    )


def _ids_by_name(table: Table, found: Found, users: bool) -> None:
    def find(role: str, *lists: list[str]) -> None:
        for search in (named, ending_in):
            for each in lists if role not in found else ():
                at = search(table, each, found.values())
                _settle(found, role, None if at is None or is_date(table[at]) else at)

    find("user", names.USER)
    if users:
        find("user", names.STAND_INS)
    if "item" not in found:
        find("item", names.ITEM_ID, names.ITEM_TITLE, [] if users else ["id", "name"])
        title = found.get("item") if plain(table.name(found.get("item"))) in names.TITLE else None
        unfamiliar = [at for at in _unfamiliar_ids(table, found) if _stands_for(table, at, title)]
        open_role = title is not None or "item" not in found
        if open_role and len(unfamiliar) == 1 and ("user" in found or not users):
            found["item"] = unfamiliar[0]
    unfamiliar = _unfamiliar_ids(table, found)
    if users and len(unfamiliar) == len(missing := [r for r in ROLES[:2] if r not in found]):
        found |= zip(missing, unfamiliar, strict=True)


def _unfamiliar_ids(table: Table, found: Found) -> list[int]:
    spare = data_columns(table, found.values())
    return [at for at in spare if names.is_id_of_a_party(table.name(at)) and not is_date(table[at])]


def _stands_for(table: Table, ids: int, titles: int | None) -> bool:
    """Whether there is one title for each id, and about one id for each title."""
    if titles is None:
        return True
    own, other = sampled(table[ids]), sampled(table[titles])
    return (own + "\0" + other).n_unique() == own.n_unique() <= 2 * other.n_unique()


def _time_by_name(table: Table, found: Found) -> int | None:
    if "time" in found or not table.header:
        return None
    for at in all_named(table, names.TIME, found.values()):
        if not is_clock(table[at]):
            return at
    for at in data_columns(table, found.values()):
        name = table.name(at)
        timely = names.has_word(name, [*names.TIME, "at", "epoch"]) and looks_like_time(table[at])
        timely |= holds_serial_dates(table, at)
        if (timely or is_date(table[at])) and not _is_other_date(table, at):
            return at
    return None


def _value_by_name(table: Table, found: Found, kind: Kind | None, weighed: bool) -> int | None:
    if "value" in found:
        return None
    ratings = [] if weighed else names.RATING
    order = names.COUNT + ratings if kind == "plays" else ratings + names.COUNT
    usual = list(all_named(table, order, found.values()))
    if kind == "ratings":
        return next(iter(usual), None)
    spare = [at for at in data_columns(table, found.values()) if at not in usual]
    counts = [
        at for at in spare if names.is_count_of_uses(table.name(at)) and is_numeric(table[at])
    ]
    spent = [at for at in spare if names.is_duration(table.name(at))]
    spent = [at for at in spent if is_numeric(table[at]) or is_clock(table[at])]
    spent = [at for at in spent if not looks_like_time(table[at])]
    candidates = [*usual, *(counts if len(counts) == 1 else ()), *spent]
    # A column that is the same everywhere says nothing, so it gives way to any other.
    return next(
        (at for at in candidates if not is_constant(table[at])), next(iter(candidates), None)
    )


def _event(table: Table, found: Found) -> int | None:
    if "item" in found and (at := named(table, names.EVENT, found.values())) is not None:
        return at
    # The first columns may yet be the ids, and a film may be called "Click".
    spare = data_columns(table, found.values())[0 if "item" in found else 2 - ("user" in found) :]
    spare = [at for at in spare if plain(table.name(at)) not in names.TITLE + names.TAGS]
    return next((at for at in spare if holds_events(sampled(table[at]))), None)


def _ids_by_place(table: Table, found: Found, wanted: list[str]) -> None:
    """Places are trusted only in a table shaped like: user, item, value, time."""
    if not wanted:
        return
    spare = data_columns(table, found.values())
    places = [at for at in spare if not is_date(table[at])]
    if len(places) < len(wanted):
        raise _unclear(table, wanted[len(places)], ". Each row needs one, and a time is none")
    if wanted[0] == "user" and plain(table.name(places[0])) in names.ITEM_ID + names.ITEM_TITLE:
        raise _unclear(table, "user", ". One person's own export is for `hushrec device import`")
    ids, others = dict(zip(wanted, places, strict=False)), places[len(wanted) :]
    for role in (role for role, at in ids.items() if plain(table.name(at)) in names.YEAR):
        raise _unclear(table, role)
    rest = others["value" not in found :]
    timed = any(looks_like_time(table[at]) for at in [*rest[:1], *set(spare) - set(places)])
    if others and not (timed or "time" in found):
        _refuse_epochs(table, ids, others)
    if rest and not timed:
        if not table.header and set(sampled(table[rest[0]])) in ({"5"}, {"0", "5"}):
            raise _unclear(table, wanted[0], ". If 4,5 is one number, it needs quotes or a point")
        if table.header or len(rest) > 1:
            advice = ". A grid of users by items needs one rating a row instead"
            raise _unclear(table, wanted[0], advice)
    found |= ids


def _refuse_epochs(table: Table, ids: dict[str, int], others: list[int]) -> None:
    """Ids may have ten digits too. But they recur, or in a person's own export precede stars."""
    for role, at in ids.items():
        cells = table[at].head(100_000)
        if not (lies_within(cells, 8e8, 2.2e9) or lies_within(cells, 8e11, 2.2e12)):
            continue
        recurring = cells.n_unique() <= 0.8 * len(cells)
        if len(others) > 1 or not (
            recurring if len(ids) > 1 else lies_within(table[others[0]], 0, 100)
        ):
            raise _unclear(table, role, f". The numbers in {table.label(at)} look like times")


def _rest_by_place(table: Table, found: Found, kind: Kind | None, told: bool) -> None:
    """The value and the time, where no name tells. `told` says that options named the ids."""
    if "value" in found and table.header:
        return
    spare = data_columns(table, found.values())
    times = [at for at in spare if looks_like_time(table[at])]
    _settle(found, "time", next((at for at in times if not _is_other_date(table, at)), None))
    others = [at for at in spare if at not in times and plain(table.name(at)) not in names.TITLE]
    if "value" in found or (found.get("event") is not None and (table.header or not others)):
        return
    numeric = bool(others) and is_numeric(table[others[0]])
    if numeric and not table.header:
        _value_by_place(table, found, others, told or kind == "ratings", kind)
    elif (
        numeric
        and len(others) == 1
        and not names.NOT_A_VALUE.fullmatch(plain(table.name(others[0])))
    ):
        found["value"] = others[0]
    elif kind == "ratings":
        raise _unclear(table, "value", ". Ratings need one")
    elif others and kind is None:
        raise _unclear(table, "value", _OR_NONE)


def _value_by_place(
    table: Table, found: Found, others: list[int], trusted: bool, kind: Kind | None
) -> None:
    value, time = others[0], found.get("time")
    if time is not None and time < (found["item"] or 0) and not trusted:
        cause = f"The times in {table.label(time)} show that the order is not user, item, value"
        raise _unclear(table, "value", f"{_OR_NONE}. {cause}")
    if value < (found.get("event") or 0):  # between an item and its event stands its category
        raise _unclear(table, "value", _OR_NONE)
    found["value"] = value
    for later in others[1:2]:
        if kind is None and is_constant(table[value]) and lies_within(table[later], 0, 5):
            raise _unclear(table, "value", f"{_OR_NONE}. All of {table.label(value)} is the same")
        # Numbers after the value are its time, however small.
        if is_numeric(table[later]) and not is_constant(table[later]):
            _settle(found, "time", later)


def _is_other_date(table: Table, column: int) -> bool:
    return bool(names.NOT_A_TIME.search(plain(table.name(column))))
