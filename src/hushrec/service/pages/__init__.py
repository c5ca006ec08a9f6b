"""Templates and the style sheet. A rendered page is one file that loads nothing else.

This module needs only Jinja2, so reports can use it without the extra `server`.
"""

from datetime import datetime
from typing import Any, Literal, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from hushrec.protocol.durations import duration


class Outcome(NamedTuple):
    text: str
    tone: Literal["good", "wait", "bad"]


def _moment(time: float) -> str:
    return f"{datetime.fromtimestamp(time).astimezone():%Y-%m-%d %H:%M:%S %Z}"


_TEMPLATES = Environment(
    loader=PackageLoader(__name__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "moment": _moment,
    "duration": duration,
    "number": "{:,g}".format,
    "thousands": "{:,}".format,
    "brief": "{:.3g}".format,
}


def render(template: str, /, **values: Any) -> str:
    """Fill a file in `templates/`. Every value is escaped."""
    return _TEMPLATES.get_template(template).render(values)
