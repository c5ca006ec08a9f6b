"""B's own models, helped by A's summaries as far as B has found them to help."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from hushrec.data.profiles import Floats, Positions, blocks
from hushrec.partner.advice import Advisor, Listing, Source, Sources
from hushrec.partner.company import Company
from hushrec.partner.tastes.alone import SCORES_PER_BLOCK, Alone
from hushrec.partner.tastes.features import Features
from hushrec.partner.tastes.lists import Appeal
from hushrec.partner.tastes.ratings import Informed
from hushrec.partner.tastes.worth import Measure, Worth

_ROWS_PER_BLOCK = 20_000


class TasteAdvisor(Advisor):
    def __init__(
        self,
        company: Company,
        shared: Positions,
        features: Features,
        worth: Worth,
        alone: Alone,
        seed: int | None,
    ) -> None:
        super().__init__(company, shared)
        self.worth, self._features, self._alone, self._seed = worth, features, alone, seed

    def unaided(self) -> "TasteAdvisor":
        """B alone."""
        return TasteAdvisor(
            self.company, self.shared, self._features, Worth([]), self._alone, self._seed
        )

    def predict(self, people: Positions, items: Positions) -> tuple[Floats, Sources]:
        values, helped = np.zeros(len(people)), self._weights("rmse")[people] > 0
        order = np.argsort(people, kind="stable")
        for rows in np.array_split(order, 1 + len(order) // _ROWS_PER_BLOCK):
            for chosen, informed in ((rows[helped[rows]], True), (rows[~helped[rows]], False)):
                if len(chosen):
                    values[chosen] = self._estimates(people[chosen], items[chosen], informed)
        sources = np.where(items < 0, Source.AVERAGE, self._sources(people, helped))
        return values, sources.astype(np.int8)

    def recommend(self, people: Positions, n: int) -> Iterator[Listing]:
        weights = self._weights("ndcg10")
        costs = np.full(len(people), len(self.company.catalogue) + 300)
        for block in map(people.take, blocks(costs, SCORES_PER_BLOCK)):
            batch, helped = self.company.profiles.take(block), weights[block] > 0
            scores = self._alone.lister.scores(batch)
            if len(rows := np.flatnonzero(helped)):
                features = self._features.take(self.places[block[rows]])
                lifts = self._appeal.lifts(scores[rows], batch.take(rows), features)
                scores[rows] += weights[block[rows], None] * lifts
            yield from self._listed(block, scores, self._sources(block, helped), n)

    def _weights(self, measure: Measure) -> Floats:
        """For each of B's customers, and then for a stranger."""
        weights = np.append(self.worth.weights(measure, self.company.profiles), 0)
        return np.where(self.places >= 0, weights, 0)

    @cached_property
    def _appeal(self) -> Appeal:
        rng = np.random.default_rng(self._seed)
        return Appeal.fit(self.company.profiles.take(self.shared), self._features, rng)

    @cached_property
    def _informed(self) -> Informed:
        profiles = self.company.profiles.take(self.shared)
        return Informed.fit(self._alone.predictor, profiles, self._features.means)

    def _estimates(self, people: Positions, items: Positions, informed: bool) -> Floats:
        distinct, which = np.unique(people, return_inverse=True)
        profiles = self.company.profiles.take(distinct)
        if not informed:
            return self._alone.predictor.estimates(profiles, which, items).values
        features = self._features.means[self.places[distinct]]
        return self._informed.estimates(profiles, features, which, items)

    def _sources(self, people: Positions, helped: np.ndarray) -> Sources:
        rated = (people >= 0) & (self.company.profiles.counts[people] > 0)
        return np.where(helped, Source.PARTNER, rated).astype(np.int8)
