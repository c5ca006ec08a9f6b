"""One self-contained page on a partnership, for someone who must judge its privacy."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hushrec.data.catalogue import Ids
from hushrec.data.files import FilePath
from hushrec.data.profiles import Profiles
from hushrec.data.ratings import Ratings
from hushrec.data.scale import Scale
from hushrec.errors import HushrecError
from hushrec.evaluation.comparison import Stages
from hushrec.evaluation.partner import evaluate_partnership
from hushrec.evaluation.partner.pair import Pair
from hushrec.evaluation.partner.result import Customers, PartnerEvaluation
from hushrec.evaluation.reports.curves import EPSILON_LABEL, ERROR, Curve, Point
from hushrec.evaluation.reports.personas import (
    LIST_LENGTH,
    Persona,
    SampleList,
    personas,
    rare_items,
)
from hushrec.evaluation.reports.sweeps import nested_samples, only
from hushrec.evaluation.reports.training import write_page
from hushrec.evaluation.trial import Watcher
from hushrec.models.factors.learner import Factors
from hushrec.partner.company import Company
from hushrec.partner.schemes import DEFAULT_NEIGHBOURS, TASTES, scheme_named
from hushrec.protocol.accounting import DEFAULT_DELTA

_EPSILONS = (0.5, 1, 3, 10, 30)
_SMALLEST_KEY = 2048

Runs = dict[float, PartnerEvaluation]


@dataclass(frozen=True, eq=False)
class Partnership:
    """The arguments of `evaluate_partnership`; `options` has `epsilon`, `seed` and the rest."""

    at_a: Ratings
    at_b: Ratings
    test: Ratings
    scheme: str
    options: dict[str, Any]

    def evaluate(self, watcher: Watcher, **changes: Any) -> PartnerEvaluation:
        options = self.options | changes
        return evaluate_partnership(
            self.at_a, self.at_b, self.test, self.scheme, watcher=watcher, **options
        )


def write_partner_report(
    path: FilePath,
    given: Partnership,
    result: PartnerEvaluation,
    *,
    sources: tuple[str, str],
    watcher: Watcher,
) -> None:
    by_epsilon, by_shared = _sweep(given, result, watcher) if result.shared_users else ({}, {})
    write_page(
        path,
        "report_partner.html",
        sources=sources,
        given=given,
        scheme=scheme_named(given.scheme),
        result=result,
        delta=DEFAULT_DELTA,
        epsilon=_curve(EPSILON_LABEL, by_epsilon, "all"),
        epsilon_new=_curve(EPSILON_LABEL, by_epsilon, "new"),
        shared=_curve("Shared customers", by_shared, "all"),
        lists=_sample_lists(given) if given.scheme == TASTES and result.shared_users else [],
    )


def _sweep(given: Partnership, result: PartnerEvaluation, watcher: Watcher) -> tuple[Runs, Runs]:
    """Results by ε, and by the number of shared customers when A has only some of its own."""
    own = given.options["epsilon"]
    epsilons = sorted(set(_EPSILONS) - {own}) if given.scheme == TASTES else []
    samples = nested_samples(len(given.at_a.users), given.options["seed"])[:-1]
    stages = Stages(watcher, len(epsilons) + len(samples), quiet=True)
    by_epsilon: Runs = {own: result}
    by_shared: Runs = {result.shared_users: result}
    for epsilon in epsilons:
        stages.begin("Report: varying epsilon")
        by_epsilon[epsilon] = given.evaluate(stages, epsilon=epsilon)
    for people in samples:
        stages.begin("Report: varying the shared customers")
        smaller = replace(given, at_a=only(given.at_a, people))
        try:
            found = smaller.evaluate(stages, sample=1, key_bits=_SMALLEST_KEY)
        except HushrecError as error:
            watcher.note(f"A run with {len(people):,} customers at A is left out: {error}.")
            continue
        by_shared.setdefault(found.shared_users, found)
    by_shared.pop(0, None)
    return by_epsilon, by_shared


def _curve(label: str, runs: Runs, customers: Customers) -> Curve | None:
    points = []
    for x, result in sorted(runs.items()):
        ours = result.row(customers, "scheme")
        alone = result.row(customers, "factors") or result.row(customers, "alone")
        if ours and alone:
            points.append(Point(x, (ERROR.of(ours),), ERROR.of(alone)))
    if len(points) < 2:
        return None
    return Curve(label, ERROR, result.scheme, "B alone", tuple(points))


def _sample_lists(given: Partnership) -> list[SampleList]:
    """Made-up customers join A with ratings and B with none, and go through `tastes`."""
    at_b, seed = given.at_b, given.options["seed"]
    people = personas(Factors().fit(given.at_a, seed=seed), given.at_a)
    # Longer than any real id, so that they match nobody.
    longest = max(map(len, [*given.at_a.users, *at_b.users]))
    names = [f"{number}{'_' * longest}" for number in range(len(people))]
    at_a = _joined_by(given.at_a, dict(zip(names, people, strict=True)))
    # The handshake needs one scale, and the files' own may differ.
    assert at_a.scale and at_b.scale
    low, high = min(at_a.scale.low, at_b.scale.low), max(at_a.scale.high, at_b.scale.high)
    scale, fold_case = Scale(low, high, at_b.scale.step), given.options["fold_case"]
    a = Company(replace(at_a, scale=scale), fold_case=fold_case)
    b = Company(replace(at_b, scale=scale), names, fold_case=fold_case)
    guest = Pair(a, b, epsilon=given.options["epsilon"], seed=seed).guest
    guest.match()
    rare = set(rare_items(at_b))
    advisor = guest.advisor(TASTES, DEFAULT_NEIGHBOURS, 0)[0]
    listings = advisor.recommend(np.append(b.positions(names), -1), LIST_LENGTH + len(rare))
    lists = []
    for person, listing in zip([*people, Persona()], listings, strict=True):
        items = [item for place in listing.items if (item := b.catalogue[place]) not in rare]
        offered = [at_b.catalogue.title(item) for item in items[:LIST_LENGTH]]
        lists.append(person.shown(at_a.catalogue, offered, fallback=not person.likes))
    return [each for each in lists if each.offered]


def _joined_by(ratings: Ratings, people: dict[str, Persona]) -> Ratings:
    own = ratings.profiles
    entries = [(own.owners, own.items, own.values)]
    for row, person in enumerate(people.values(), len(own)):
        added = Profiles.of_one(person.ratings(ratings), ratings.catalogue, ratings.scale)
        entries.append((added.owners + row, added.items, added.values))
    owners, items, values = map(np.concatenate, zip(*entries, strict=True))
    shape = len(own) + len(people), own.item_count
    profiles = Profiles.from_entries(owners, items, values, shape)
    return replace(ratings, users=Ids([*ratings.users, *people]), profiles=profiles)
