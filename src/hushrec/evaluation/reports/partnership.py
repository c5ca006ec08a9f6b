"""One self-contained page on a partnership, for someone who must judge its privacy."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hushrec.data.catalogue import Ids
from hushrec.data.files import FilePath
from hushrec.data.profiles import Profiles
from hushrec.data.ratings import Ratings
from hushrec.errors import HushrecError
from hushrec.evaluation.comparison import Stages
from hushrec.evaluation.partner import evaluate_partnership
from hushrec.evaluation.partner.pair import Pair
from hushrec.evaluation.partner.result import Customers, PartnerEvaluation
from hushrec.evaluation.reports.charts import Chart, Series
from hushrec.evaluation.reports.personas import (
    LIST_LENGTH,
    Persona,
    SampleList,
    personas,
    rare_items,
)
from hushrec.evaluation.reports.protection import Protection, smallest_helpful
from hushrec.evaluation.reports.sweeps import nested_samples, only
from hushrec.evaluation.reports.training import write_page
from hushrec.evaluation.trial import Watcher
from hushrec.partner.advice import Source
from hushrec.partner.company import Company
from hushrec.partner.schemes import DEFAULT_NEIGHBOURS, TASTES, scheme_named
from hushrec.partner.tastes.alone import Alone
from hushrec.partner.tastes.worth import Measure
from hushrec.protocol.accounting import DEFAULT_DELTA

_EPSILONS = (1, 3, 6, 10)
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


@dataclass(frozen=True)
class Choice(Protection):
    """One ε, with what it protects and what B gains at it."""

    result: PartnerEvaluation

    @property
    def helps(self) -> bool:
        return self.result.verdict == "gain"


def write_partner_report(
    path: FilePath,
    given: Partnership,
    result: PartnerEvaluation,
    *,
    sources: tuple[str, str],
    watcher: Watcher,
) -> None:
    by_epsilon, by_shared = _sweep(given, result, watcher) if result.shared_users else ({}, {})
    noisy = given.scheme == TASTES
    choices = [Choice(*run) for run in sorted(by_epsilon.items())] if noisy else []
    write_page(
        path,
        "report_partner.html",
        sources=sources,
        given=given,
        customers_at_b=len({*given.at_b.users, *given.test.users}),
        scheme=scheme_named(given.scheme),
        result=result,
        delta=DEFAULT_DELTA,
        chosen=Choice(given.options["epsilon"], result),
        choices=choices,
        smallest=smallest_helpful(choices),
        epsilon=_chart("ε (smaller is more private)", by_epsilon),
        by_shared=sorted(by_shared.items()),
        shared=_chart("Shared customers", by_shared),
        lists=_sample_lists(given) if noisy and result.shared_users else [],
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


def _chart(label: str, runs: Runs) -> Chart | None:
    """The gain and its margin: in lists if the scheme makes them, for new customers if any are."""
    order: list[tuple[Customers, Measure]] = [("new", "ndcg10"), ("all", "ndcg10"), ("all", "rmse")]
    for customers, measure in order:
        found = {x: c.gain for x in sorted(runs) if (c := runs[x].compared(customers, measure))}
        if len(found) > 1:
            gains, margins = np.array([(g.value, g.margin or 0) for g in found.values()]).T
            band = (gains - margins).tolist(), (gains + margins).tolist()
            what = "list quality" if measure == "ndcg10" else "rating error"
            series = Series(f"{customers} customers", [*found], gains.tolist(), band=band)
            return Chart(label, f"Gain in {what}", [series], {"B alone": 0}, [*found], log_x=True)
    return None


def _sample_lists(given: Partnership) -> list[SampleList]:
    """Made-up customers join A with values and B with none, and go through `tastes`."""
    at_b, seed = given.at_b, given.options["seed"]
    at_a_alone = Alone(given.at_a, seed)
    people = personas(at_a_alone.predictor if given.at_a.scale else at_a_alone.lister, given.at_a)
    # Longer than any real id, so that they match nobody.
    longest = max(map(len, [*given.at_a.users, *at_b.users]))
    names = [f"{number}{'_' * longest}" for number in range(len(people))]
    at_a = _joined_by(given.at_a, dict(zip(names, people, strict=True)))
    fold_case = given.options["fold_case"]
    a, b = Company(at_a, fold_case=fold_case), Company(at_b, names, fold_case=fold_case)
    guest = Pair(a, b, epsilon=given.options["epsilon"], seed=seed).guest
    guest.match()
    rare = set(rare_items(at_b))
    advisor = guest.advisor(TASTES, DEFAULT_NEIGHBOURS, 0)[0]
    listings = advisor.recommend(np.append(b.positions(names), -1), LIST_LENGTH + len(rare))
    lists = []
    for person, listing in zip([*people, Persona()], listings, strict=True):
        items = [item for place in listing.items if (item := b.catalogue[place]) not in rare]
        offered = [at_b.catalogue.title(item) for item in items[:LIST_LENGTH]]
        helped = listing.source is Source.PARTNER
        lists.append(person.shown(at_a.catalogue, offered, fallback=not helped))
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
