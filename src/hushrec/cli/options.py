"""Options that several commands share, each group declared once as a dataclass."""

import functools
import inspect
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from hushrec.errors import InputError

if TYPE_CHECKING:
    from hushrec.data.ratings import Ratings
    from hushrec.models.learner import Learner

ModelName = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="factors, ranking, factors-em, item-knn, user-knn, jukebox or an installed learner. "
        "By default factors for ratings, ranking for plays.",
    ),
]
SumName = Literal[
    "proved", "masks", "paillier", "threshold-paillier", "elgamal", "threshold-elgamal", "plain"
]

RatingsFile = Annotated[Path, Argument(metavar="FILE", help="Ratings or play counts.")]
TestFile = Annotated[Path | None, Option(metavar="FILE", help="Test rows; by default 20% of FILE.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]
Encoding = Annotated[str, Option(metavar="NAME", help="Of text files, such as latin-1.")]
ScaleOption = Annotated[
    tuple[float, float] | None, Option(metavar="LOW HIGH", help="The rating scale.")
]
KindOption = Annotated[Literal["ratings", "plays"] | None, Option(help="What the values are.")]
Column = Annotated[str | None, Option(metavar="NAME", help="By name, or by number from 1.")]
CatalogueColumn = Annotated[str | None, Option(metavar="NAME", help="In the catalogue.")]
_IF_IT_DIFFERS = "If it differs from --encoding."
OtherEncoding = Annotated[str | None, Option(metavar="NAME", help=_IF_IT_DIFFERS)]
Seed = Annotated[
    int | None,
    Option(min=0, help="Fixes splits, dropouts and initial factors; never keys or noise."),
]
Exact = Annotated[bool, Option("--exact", help="No noise: the sums can then reveal ratings.")]
ReportKb = Annotated[
    int | None,
    Option(
        metavar="N", help="The largest report in KiB, proof included.  [default: 512 with noise]"
    ),
]
Joins = Annotated[
    int | None, Option(metavar="M", help="Each device joins at most M rounds, paying 1/M for each.")
]
KeyBits = Annotated[int, Option(metavar="B", help="Size of Paillier keys.")]
Quotients = Annotated[
    bool,
    Option("--quotients", help="item-knn over paillier: the recommender sees no totals."),
]
Holders = Annotated[int, Option(help="Threshold sums: key holders in each group.")]
Needed = Annotated[int, Option(help="Threshold sums: key holders who must answer.")]
Groups = Annotated[int, Option(help="Threshold sums: groups of devices, each with its own key.")]


def command_group(description: str = "") -> typer.Typer:
    # Rich tracebacks would print local variables, which hold ratings and keys.
    return typer.Typer(
        help=description or None,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Show each dataclass parameter of a command as one option for each of its fields."""
    own = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in own if is_dataclass(p.annotation)}
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def run(**given: Any) -> None:
        built = {
            name: group(**{field: given.pop(field) for field in fields[name]})
            for name, group in groups.items()
        }
        command(**given, **built)

    flat = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for each in own
        for parameter in (fields[each.name].values() if each.name in groups else [each])
    ]
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run


@dataclass
class FileOptions:
    """What may be said of any file."""

    item_column: Column = None
    time_column: Column = None
    encoding: Encoding = "utf-8"
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether a row names the columns.")
    ] = None
    multiline: Annotated[
        bool | None,
        Option("--multiline/--no-multiline", help="Whether a quoted cell can span lines."),
    ] = None
    day_first: Annotated[
        bool | None, Option("--day-first/--month-first", help="How to read 01/02/2024.")
    ] = None


@dataclass
class ItemColumns(FileOptions):
    title_column: Column = None
    tags_column: Column = None


@dataclass
class ColumnOptions(FileOptions):
    user_column: Column = None
    value_column: Annotated[
        str | None, Option(metavar="NAME", help="Or none, if each row is one play.")
    ] = None
    event_column: Column = None
    event: Annotated[
        list[str] | None, Option(metavar="NAME=WEIGHT", help="The weight of a type of event.")
    ] = None
    unrated: Annotated[
        list[str] | None, Option(metavar="CODE", help="Skip the rows that have this value.")
    ] = None

    def options(self) -> dict[str, Any]:
        """As the readers take them."""
        options, weights = asdict(self), {}
        for pair in options.pop("event") or ():
            name, _, weight = pair.rpartition("=")
            try:
                weights[name] = float(weight)
            except ValueError:
                raise InputError(f"--event takes NAME=WEIGHT, as in cart=2, not {pair!r}") from None
        return options | {"events": weights, "unrated": self.unrated or None}


@dataclass
class Reading(ColumnOptions):
    scale: ScaleOption = None
    kind: KindOption = None
    titles: Annotated[Path | None, Option(metavar="FILE", help="Item ids and titles.")] = None
    items: Annotated[
        Path | None, Option(metavar="FILE", help="A catalogue: id, title, tags, added.")
    ] = None
    items_encoding: Annotated[
        str | None,
        Option("--items-encoding", "--titles-encoding", metavar="NAME", help=_IF_IT_DIFFERS),
    ] = None
    id_column: CatalogueColumn = None
    title_column: CatalogueColumn = None
    tags_column: CatalogueColumn = None

    def read(self, file: Path) -> "Ratings":
        from hushrec.data.reading import read_ratings

        return read_ratings(file, **self.options())


@dataclass
class SplitReading(Reading):
    """For the commands that take --test."""

    test_encoding: OtherEncoding = None

    def read_split(self, file: Path, test: Path) -> "tuple[Ratings, Ratings]":
        from hushrec.data.reading import read_split

        return read_split(file, test, **self.options())


@dataclass
class Settings:
    rank: Annotated[int | None, Option(metavar="K", help="Factors for each item.")] = None
    rounds: Annotated[int | None, Option(metavar="T", help="Rounds of sums.")] = None
    similarity: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Neighbour models: pearson, constrained-pearson, cosine, manhattan, msd, "
            "majority, kappa, adjusted-cosine or inverse-distance.",
        ),
    ] = None
    predictor: Annotated[
        str | None, Option(metavar="NAME", help="Neighbour models: standard, simple or majority.")
    ] = None
    threshold: Annotated[float | None, Option(help="Neighbour models: least similarity.")] = None
    min_overlap: Annotated[int | None, Option(help="Neighbour models: least in common.")] = None
    neighbours: Annotated[int | None, Option(help="Neighbour models: most neighbours.")] = None
    baselines: Annotated[
        bool | None, Option("--baselines", help="Neighbour models: biases in place of means.")
    ] = None
    shrinkage: Annotated[
        float | None, Option(help="Neighbour models: the overlap that halves a similarity.")
    ] = None
    setting: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any other model setting.")
    ] = None

    def chosen(self) -> dict[str, Any]:
        chosen = {name: value for name, value in asdict(self).items() if value is not None}
        for pair in chosen.pop("setting", []):
            name, equals, text = pair.partition("=")
            if not equals:
                raise InputError(f"--set takes NAME=VALUE, not {pair!r}")
            try:
                chosen[name.replace("-", "_")] = json.loads(text)
            except ValueError:
                chosen[name.replace("-", "_")] = text
        return chosen

    def learner(self, model: str | None, ratings: "Ratings") -> "Learner":
        from hushrec.models.registry import default_model, learner_named

        return learner_named(model or default_model(ratings.scale), self.chosen())


@dataclass
class Simulating:
    """The fields of `Conditions` that the command line offers."""

    sum: Annotated[SumName | None, Option(help="By default masks, or proved with --http.")] = None
    epsilon: Annotated[
        float | None, Option(metavar="E", help="Privacy budget of the training.  [default: 10]")
    ] = None
    exact: Exact = False
    dropout: Annotated[float, Option(metavar="P", help="Chance to miss each round.")] = 0.0
    joins: Joins = None
    report_kb: ReportKb = None
    cheaters: Annotated[
        int, Option(metavar="N", min=0, help="Add devices that send vectors far over the bound.")
    ] = 0
    key_bits: KeyBits = 3072
    quotients: Quotients = False
    holders: Holders = 5
    needed: Needed = 3
    groups: Groups = 1
    seed: Seed = None
    http: Annotated[bool, Option("--http", help="Use real server processes on loopback.")] = False
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run the devices on this Dask scheduler.")
    ] = None

    def keywords(self) -> dict[str, Any]:
        given = asdict(self)
        if given.pop("quotients"):
            from hushrec.protocol.neighbours.rules import with_quotients

            several = isinstance(sums := given["sum"], list)
            given["sum"] = list(map(with_quotients, sums)) if several else with_quotients(sums)
        return given
