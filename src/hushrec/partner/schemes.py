"""The schemes by name, and what each one discloses. A is the side that serves; B asks."""

from dataclasses import dataclass
from typing import Literal

from hushrec.errors import InputError

SchemeName = Literal["tastes", "basic", "precomputed", "nearest", "precomputed-nearest", "joint"]

TASTES = "tastes"
DEFAULT_NEIGHBOURS = 50

_PREDICTIONS = (
    "predictions made with the similarities at {a}. Enough of them give those similarities, which "
    "show how alike any two shared customers are there; one whole list can be enough"
)
_ASKED = "which customer each question is about, and how many items it covers"
_NEIGHBOURS = f"{_ASKED}; and who that customer's nearest neighbours at {{b}} are"


@dataclass(frozen=True)
class Scheme:
    """The two texts have the fields {a} and {b}, for the companies' names."""

    name: str
    b_learns: str
    a_learns: str
    precomputed: bool = False
    nearest: bool = False
    joint: bool = False


SCHEMES = {
    scheme.name: scheme
    for scheme in (
        Scheme(
            TASTES,
            "each shared customer's broad tastes at {a}, and about how many items they chose "
            "there, as a few noisy numbers",
            "that the summaries were fetched, and nothing more",
        ),
        Scheme("basic", _PREDICTIONS, _ASKED),
        Scheme("precomputed", _PREDICTIONS, _ASKED, precomputed=True),
        Scheme("nearest", _PREDICTIONS, _NEIGHBOURS, nearest=True),
        Scheme("precomputed-nearest", _PREDICTIONS, _NEIGHBOURS, precomputed=True, nearest=True),
        Scheme(
            "joint",
            "predictions from the joined data, and so distances between shared customers at {a}; "
            "a question on an item with one rater gives one distance",
            _ASKED,
            joint=True,
        ),
    )
}


def scheme_named(name: str) -> Scheme:
    if name not in SCHEMES:
        raise InputError(f"there is no scheme {name[:60]!r}; choose from {', '.join(SCHEMES)}")
    return SCHEMES[name]
