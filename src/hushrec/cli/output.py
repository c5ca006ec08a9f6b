"""Results go to standard output; notes and progress go to standard error."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hushrec.evaluation.trial import Watcher

# Ids and titles are other people's text, and must not steer the terminal.
_CONTROLS = dict.fromkeys([*range(32), *range(127, 160)], "�")
_CONTROLS_BUT_NEWLINE = _CONTROLS | {ord("\n"): "\n"}


def say(text: str = "") -> None:
    print(text.translate(_CONTROLS_BUT_NEWLINE))


def note(text: str) -> None:
    print(text.translate(_CONTROLS_BUT_NEWLINE), file=sys.stderr, flush=True)


def print_json(value: Mapping[str, Any]) -> None:
    print(json.dumps(value, allow_nan=False))


def print_table(
    rows: Iterable[Sequence[object]], header: Sequence[str] = (), *, text_columns: int = 1
) -> None:
    """The first `text_columns` align left and the rest right. None shows as a dash."""
    from rich.cells import cell_len

    cells = [[_cell(value) for value in row] for row in ([header] if header else []) + [*rows]]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    if header:
        cells.insert(1, ["-" * width for width in widths])
    for row in cells:
        line = ""
        for column, cell in enumerate(row):
            gap = " " * (widths[column] - cell_len(cell))
            line += f"  {cell}{gap}" if column < text_columns else f"  {gap}{cell}"
        print(line.rstrip())


def size(count: float | None) -> str | None:
    if count is None:
        return None
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("KB", 1e3)):
        if count >= scale:
            return f"{count / scale:,.1f} {unit}"
    return f"{count:.0f} bytes"


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:z.4f}"
    if isinstance(value, int):
        return f"{value:,}"
    return "-" if value is None else str(value).translate(_CONTROLS)


@contextmanager
def watching() -> "Iterator[Watcher]":
    """A bar on a terminal; in a log, a line every few seconds."""
    import time

    from rich.console import Console
    from rich.progress import Progress

    from hushrec.evaluation.trial import Watcher

    console = Console(stderr=True)
    bars = Progress(console=console, transient=True, disable=not console.is_terminal)
    bar = bars.add_task("Starting", total=None)

    class Shown(Watcher):
        logged = time.monotonic()

        def note(self, text: str) -> None:
            note(text)

        def advance(self, work: str, fraction: float | None) -> None:
            bars.update(bar, description=work, total=1, completed=fraction or 0)
            if not console.is_terminal and time.monotonic() > self.logged + 5:
                self.logged = time.monotonic()
                note(f"{work}…" if fraction is None else f"{work}: {fraction:.0%}")

    with bars:
        yield Shown()
