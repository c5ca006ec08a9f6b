"""What the first lines of separated text show: the separator, the header and the rows' shape."""

import csv
import re
from collections import Counter
from collections.abc import Collection

from hushrec.data.reading.names import is_id, plain

SEPARATORS = {"::": "'::'", "\t": "tabs", ";": "semicolons", "|": "'|'", ",": "commas"}
SPACE = " "
# Stands in for '::', since Polars splits on one byte, and separates nothing in a plain list.
UNIT = "\x1f"
_SAMPLE_BYTES = 100_000
_SAMPLE_ROWS = 300
_NUMERIC = re.compile(r"[-+−]?[.,]?\d[\d.,:/ TZ+-]*")
_NUMBERED = re.compile(r"(?i)(col|column|field|_c)[ _]?\d+")
_MISSING = frozenset(["na", "nan", "null", "none", "inf"])
COMMENT = r"#(\s|#|$)|// |% |```"

Rows = list[list[str]]


def sample_rows(text: bytes, separator: str) -> Rows:
    head = text[:_SAMPLE_BYTES]
    if len(text) > len(head):
        head = head.rpartition(b"\n")[0] or head
    lines = head.decode(errors="ignore").split("\n")[:_SAMPLE_ROWS]
    if separator == "::":
        lines, separator = [line.replace("::", UNIT) for line in lines], UNIT
    rows = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in rows]


def usual_width(widths: list[int]) -> int:
    tally = Counter(widths)
    return max(tally, key=lambda width: (tally[width], width), default=1)


def _is_comment(row: list[str]) -> bool:
    return bool(row and re.match(COMMENT, row[0])) or is_heading(row)


def is_heading(row: list[str]) -> bool:
    """A line such as "17:", which holds for the rows below it."""
    return bool(row and row[0].endswith(":") and not any(row[1:]))


def _is_code(cell: str) -> bool:
    """A number, a date, an address or an id such as "s17": nothing that names a column."""
    return bool(_NUMERIC.fullmatch(cell) or re.fullmatch(r"\S*[\d@]\S*", cell))


def _numbers(row: list[str]) -> int:
    return sum(bool(_NUMERIC.fullmatch(cell)) for cell in row)


def _known(row: list[str], known: Collection[str]) -> int:
    names = {
        plain(cell)
        for cell in row
        if len(cell) < 100 and (plain(cell) in known or _is_snake_id(cell))
    }
    return 0 if _numbers(row) else len(names)


def _is_snake_id(cell: str) -> bool:
    """Such as "show_id" or "Show ID", but not "The Da Vinci Code"."""
    return (
        is_id(cell)
        and (" " not in cell or plain(cell).endswith("id"))
        and not re.search(r"\d", cell)
    )


def find_separator(text: bytes, fewest: int, known: Collection[str]) -> str:
    """The one that reveals a header or, failing that, splits most lines alike."""

    def merit(separator: str) -> tuple[bool, float, bool]:
        rows = [row for row in sample_rows(text, separator) if any(row) and not _is_comment(row)]
        widths = [len(row) for row in rows]
        width = usual_width(widths)
        if width < 2:
            return False, 0, False
        headed = any(_known(row, known) > 1 for row in rows[:30])
        return headed, widths.count(width) / len(widths), width > 2

    merits = {separator: merit(separator) for separator in SEPARATORS}
    best = max(merits, key=merits.__getitem__)
    headed, share, _ = merits[best]
    if headed or share > 0.5 or (share and fewest > 1 and merit(SPACE)[1] <= share):
        return best
    # A header may be wider than most rows, and the ids of a plain list may hold spaces.
    for separator in SEPARATORS:
        if any(_known(row, known) > 1 for row in sample_rows(text, separator)[:30]):
            return separator
    first = next((row for row in sample_rows(text, UNIT) if any(row)), [])
    spaced = merit(SPACE)
    return SPACE if (spaced[0] and not _known(first, known)) or (spaced[1] and fewest > 1) else UNIT


def find_header(
    rows: Rows, fewest: int, known: Collection[str], given: bool | None
) -> tuple[int, tuple[str, ...] | None]:
    """The row at which the data starts, and the names above it if there are any."""
    filled = [0 if _is_comment(row) else sum(map(bool, row)) for row in rows]
    usual = usual_width([count for count in filled if count])
    for at, row in enumerate(rows[: 0 if given is False else 30]):
        titled_list = usual == 1 and at > 1 and not any(rows[at - 1])
        if filled[at] and _known(row, known) > (0 if titled_list and at < 5 else 1):
            return at + 1, tuple(row)
        if filled[at] >= usual and _numbers(row) and (usual > 2 or _numbers(row[:1])):
            break
    first = next((at for at, count in enumerate(filled) if count >= min(usual, 2)), 0)
    below = [
        row for row, count in zip(rows[first + 1 :], filled[first + 1 :], strict=True) if count
    ]
    if given is False:
        return (first if fewest > 1 else 0), None
    if given or _stands_out(rows[first], below, known):
        return first + 1, tuple(rows[first])
    for row in reversed(rows[:first]):
        names = [cell for cell in row if cell != "#"]
        if _known(names, known) > 1 and len(names) == len(rows[first]):
            return rows.index(row) + 1, tuple(names)
    return (first if fewest > 1 else 0), None


def _stands_out(row: list[str], below: Rows, known: Collection[str]) -> bool:
    """Whether a first row with unfamiliar names is a header all the same."""
    names = [cell for cell in row if cell]
    if names == [str(at) for at in range(len(names))] and len(names) > 1:
        # pandas numbers the columns that have no name.
        return not row[0] or all(not _numbers(other[:1]) for other in below)
    if not names or _numbers(row) or any(name.casefold() in _MISSING for name in names):
        return False
    if _known(names[:1], known) or all(map(_NUMBERED.fullmatch, names)):
        return True
    columns = [
        (name, [other[at] for other in below if other[at:] and other[at]])
        for at, name in enumerate(row)
        if name
    ]
    if any(name in cells for name, cells in columns):
        return False
    if len(names) > 1 and any(_numbers(cells) > 0.9 * len(cells) for _, cells in columns):
        return True
    # A column of codes shows a row by one more code above it, and a header by a word.
    coded = [(name, len(cells)) for name, cells in columns if cells and all(map(_is_code, cells))]
    if any(_is_code(name) for name, _ in coded):
        return False
    snaked = len(names) > 1 and "_" in "".join(names) and "_" not in "".join(map("".join, below))
    return snaked or bool(_known(row, known)) or any(count > 1 for _, count in coded)


def has_row_names(header: tuple[str, ...], below: Rows) -> bool:
    """R's write.table gives the column of row numbers no place in the header."""
    rows = [other for other in below[:-1] if any(other)]
    numbered = all(
        len(other) == len(header) + 1 and other[-1] and other[0] == str(number)
        for number, other in enumerate(rows, 1)
    )
    return numbered and len(rows) > 2


def row_pattern(text: bytes, separator: str) -> str:
    """A regular expression for one line that is a whole row, like those at the start."""
    rows = [row for row in sample_rows(text, separator) if any(row) and not _is_comment(row)]
    width, mark = usual_width([len(row) for row in rows]), f"\\x{ord(separator):02x}"
    rows = [row for row in rows if len(row) == width]
    free = f"[^{mark}]*"
    # Prose has a space after its commas; a file has one everywhere or nowhere.
    padded = f"{separator} ".encode() in text[:_SAMPLE_BYTES].partition(b"\n")[0]
    words = free if padded or separator not in ",;" else f"(?:[^ {mark}]{free})?"
    cells = []
    for column in zip(*(rows[1:] or rows), strict=True):
        filled = [cell for cell in column if cell]
        coded = filled and all(_is_code(cell) for cell in filled)
        cells.append(
            rf'"[^"]*\d[^"]*"| *[^ {mark}]*\d{free}|' if coded else f'"(?:[^"]|"")*"|{words}'
        )
    return "^" + mark.join(f"(?:{cell})" for cell in cells) + "$"
