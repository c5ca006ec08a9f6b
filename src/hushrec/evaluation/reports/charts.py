"""Small plots as SVG. Matplotlib is imported only when one is drawn."""

import io
from base64 import b64encode
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import cycle
from typing import TYPE_CHECKING, Any, Literal

from hushrec.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = (
    "#0f6b63",
    "#c2570c",
    "#5b4bb7",
    "#b0306b",
    "#2270b8",
    "#7a6a00",
    "#8a4b2d",
    "#3d8b1f",
    "#c42b2b",
    "#1d2125",
)
_MARKERS = "os^Dv<>PX*"
_QUIET = "#5b636b"
_STYLE: dict[str, Any] = {
    "axes.edgecolor": "#9aa0a6",
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 9,
    "grid.color": "#e6e8e5",
    "legend.frameon": False,
    "lines.markersize": 4,
    "svg.fonttype": "none",
    "svg.hashsalt": "hushrec",
    "text.parse_math": False,
}


def require_report_extra() -> None:
    if not find_spec("matplotlib"):
        raise InputError("plots need the extra `report`; install hushrec[report]")


@dataclass(frozen=True)
class Series:
    """A `curve` has no markers, and a `reference` is dashed.

    A `histogram` counts the values of `x` and has no `y`.

    Series whose labels agree up to the first colon share a colour.
    """

    label: str
    x: Sequence[float]
    y: Sequence[float] = ()
    kind: Literal["line", "curve", "reference", "dots", "histogram"] = "line"
    band: tuple[Sequence[float], Sequence[float]] | None = None


@dataclass(frozen=True)
class Chart:
    """`levels` are horizontal lines by label. `ticks` replace those of the x axis."""

    x_label: str
    y_label: str
    series: Sequence[Series]
    levels: Mapping[str, float] = field(default_factory=dict)
    ticks: Sequence[float] | None = None
    log_x: bool = False
    log_y: bool = False

    def svg(self, *, transparent: bool = False) -> bytes:
        from matplotlib import style
        from matplotlib.figure import Figure

        content = io.BytesIO()
        with style.context(["default", _STYLE]):
            figure = Figure(figsize=(4.4, 3.2), layout="constrained")
            axes = figure.subplots()
            self._draw(axes)
            self._frame(axes)
            if labels := axes.get_legend_handles_labels()[1]:
                columns = 3 if sum(map(len, labels)) < 34 else 2
                figure.legend(loc="outside upper center", ncols=columns, columnspacing=1)
                figure.set_figheight(3.2 + 0.2 * ((len(labels) - 1) // columns))
            figure.savefig(
                content,
                format="svg",
                transparent=transparent,
                metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")),
            )
        return content.getvalue()

    def data_uri(self) -> str:
        return "data:image/svg+xml;base64," + b64encode(self.svg(transparent=True)).decode()

    def _draw(self, axes: "Axes") -> None:
        colours: defaultdict[str, str] = defaultdict(cycle(_COLOURS).__next__)
        for each, marker in zip(self.series, cycle(_MARKERS)):
            colour = colours[each.label.partition(":")[0]]
            look: dict[str, Any] = {"label": each.label, "color": colour}
            if each.kind == "histogram":
                axes.hist(each.x, 40, **look)
            elif each.kind == "dots":
                axes.plot(each.x, each.y, ".", alpha=0.45, markeredgewidth=0, **look)
            elif each.kind == "reference":
                axes.plot(each.x, each.y, "--", linewidth=1.2, **look)
            else:
                axes.plot(each.x, each.y, marker=marker if each.kind == "line" else "", **look)
            if each.band:
                axes.fill_between(each.x, *each.band, color=colour, alpha=0.18, linewidth=0)
        for (label, level), dashes in zip(self.levels.items(), cycle(("--", ":"))):
            axes.axhline(level, color=_QUIET, linestyle=dashes, linewidth=1.2, label=label)

    def _frame(self, axes: "Axes") -> None:
        from matplotlib.ticker import LogLocator, NullLocator

        axes.set(xlabel=self.x_label, ylabel=self.y_label)
        axes.set(xscale="log" if self.log_x else "linear", yscale="log" if self.log_y else "linear")
        for axis, logarithmic in (axes.xaxis, self.log_x), (axes.yaxis, self.log_y):
            if logarithmic:
                low, high = axis.get_view_interval()
                axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
                axis.set_minor_locator(NullLocator())
                axis.set_major_formatter("{x:,.10g}")
        if self.ticks:
            axes.set_xticks(self.ticks, [f"{tick:,.10g}" for tick in self.ticks])
