"""Neighbour methods that follow each new or changed rating (van Duijnhoven 2003, chapter 2)."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from hushrec.data.catalogue import Catalogue, Id, Ids, as_id
from hushrec.data.profiles import Floats, Positions, Profiles, blocks
from hushrec.data.ratings import Ratings
from hushrec.data.scale import checked_value
from hushrec.errors import InputError
from hushrec.models.drivers import prepare
from hushrec.models.item_knn import ItemKNN
from hushrec.models.method import Figures
from hushrec.models.model import Predictions
from hushrec.models.neighbours.averages import Averages
from hushrec.models.neighbours.neighbourhood import VALUES_PER_BLOCK, scale_of
from hushrec.models.neighbours.pairs import Shortlist, merit, pair_sums
from hushrec.models.user_knn import UserKNN

_MOST_SUMS = 2**29


class Online:
    """Keeps the similarity's sums for every pair of users, or of items, in the clear.

    A rating changes only the terms that it enters, directly or through a mean. Answers are
    closed from the sums when they are read, and equal those of a refit on `ratings`.
    """

    def __init__(self, learner: UserKNN | ItemKNN, ratings: Ratings) -> None:
        if learner.baselines:
            raise InputError(
                "each rating moves every baseline, so they cannot be updated online; "
                "turn baselines off, or refit"
            )
        self.ratings = ratings
        self._settings = learner
        self._scale = scale_of(self._figures())
        self._measure = self._learner().measure(self._scale)
        self._inputs = self._compared(ratings)
        self._sums = self._empty_sums(len(self._inputs))
        count = len(self._inputs)
        for rows in blocks(np.full(count, count), VALUES_PER_BLOCK):
            self._sums[:, :, rows] = pair_sums(self._measure, self._inputs.take(rows), self._inputs)

    def rate(self, user: Id, item: Id, value: float) -> None:
        """Record a new or changed rating. The user and the item may be new as well."""
        ratings = _with_rating(self.ratings, as_id(user), as_id(item), value)
        inputs = self._compared(ratings)
        if len(inputs) > len(self._inputs):
            grown = self._empty_sums(len(inputs))
            grown[:, :-1, :-1] = self._sums
            self._sums = grown
        before = _padded(self._inputs, len(inputs), inputs.item_count)
        changed = _changed(before, inputs)
        rows, columns = np.unique(inputs.owners[changed]), np.unique(inputs.items[changed])
        self._add(before, rows, columns, -1)
        self._add(inputs, rows, columns, +1)
        self.ratings, self._inputs = ratings, inputs

    def similarity(self, first: Id, second: Id) -> float:
        """Between two users or two items, before thresholds; NaN if they have none."""
        between_items = isinstance(self._settings, ItemKNN)
        ids = self.ratings.catalogue if between_items else self.ratings.users
        one, other = ids.positions([first, second])
        if min(one, other) < 0:
            return np.nan
        return float(self._measure.close(self._sums[:, [one], other])[0])

    def predict(self, user: Id, items: Iterable[Id]) -> Predictions:
        """The ratings that a user would give to `items`."""
        learner, people = self._learner(), self.ratings.profiles
        (person,) = self.ratings.users.positions([user])
        wanted = self.ratings.catalogue.positions(items)
        profile, asker = people.take([person]), np.zeros_like(wanted)
        if isinstance(learner, ItemKNN):
            averages = Averages.of(people, self._scale, learner.min_overlap or 1)
            totals = self._over_items(learner, averages, profile, wanted)
        else:
            averages = Averages.of(people, self._scale)
            totals = self._over_peers(learner, averages, person)[:, wanted]
        return learner.predictions(averages, profile, asker, wanted, totals)

    def _over_peers(self, learner: UserKNN, averages: Averages, person: int) -> Floats:
        """The predictor's totals × items; all 0 for person -1."""
        sums = self._sums[:, :, [person]] * (person >= 0)
        sums[:, person] = 0
        weights = learner.peer_weights(self._scale, sums)
        votes = learner.predictor_inputs(averages, self.ratings.profiles)
        return learner.peer_totals(self._scale, votes, weights)[:, 0]

    def _over_items(
        self, learner: ItemKNN, averages: Averages, profile: Profiles, wanted: Positions
    ) -> Floats:
        """The predictor's totals × wanted items, whose neighbours are chosen as in a refit."""
        pairs, ranks = learner.pairs_in_the_clear(averages), np.arange(profile.item_count)
        sums = self._sums[:, wanted[:, None], pairs.order]
        weights = learner.weights(self._scale, sums) * pairs.hold(pairs.ranks[wanted, None], ranks)
        shortlist = Shortlist(len(wanted), learner.kept(len(ranks)))
        shortlist.offer(slice(None), ranks, weights, merit(weights, sums[0]))
        partners, weights = shortlist.chosen()
        weights = learner.without_faint(self._scale, weights, axis=1)
        votes = pairs.ranked(learner.predictor_inputs(averages, profile))
        return np.stack(
            [
                (factor * votes.matrix(feature.of(votes.values)).toarray()[0, partners]).sum(1)
                for factor, feature in learner.rule(self._scale).factors(weights)
            ]
        )

    def _add(self, inputs: Profiles, rows: Positions, columns: Positions, sign: int) -> None:
        """Add or remove the terms, within `columns`, of every pair that includes one of `rows`."""
        inputs = inputs.keep(np.isin(inputs.items, columns))
        touched = np.flatnonzero(inputs.counts)
        others = np.setdiff1d(touched, rows)
        for left, right in (rows, touched), (others, rows):
            terms = pair_sums(self._measure, inputs.take(left), inputs.take(right))
            self._sums[:, right[:, None], left] += sign * terms

    def _compared(self, ratings: Ratings) -> Profiles:
        """The profiles that are compared, as the similarity's features take them."""
        averages = Averages.of(ratings.profiles, self._scale)
        inputs = self._settings.similarity_inputs(averages, ratings.profiles)
        return inputs.transposed() if isinstance(self._settings, ItemKNN) else inputs

    def _figures(self) -> Figures:
        own = self.ratings
        return Figures(devices=len(own.users), items=len(own.catalogue), scale=own.scale)

    def _learner(self) -> UserKNN | ItemKNN:
        return prepare(self._settings, self._figures())

    def _empty_sums(self, count: int) -> Floats:
        if (size := len(self._measure.sums) * count**2) > _MOST_SUMS:
            raise InputError(
                f"online updates between {count:,} profiles keep {size:,} sums, and the limit "
                f"is {_MOST_SUMS:,}; refit instead"
            )
        return np.zeros((len(self._measure.sums), count, count))


def _with_rating(ratings: Ratings, user: str, item: str, value: float) -> Ratings:
    value = checked_value(ratings.scale, item, value)
    users, catalogue = ratings.users, ratings.catalogue
    if user not in users:
        users = Ids([*users, user])
    if item not in catalogue:
        catalogue = catalogue.extended(Catalogue([item]))
    own = _padded(ratings.profiles, len(users), len(catalogue))
    (person,), (column,) = users.positions(user), catalogue.positions(item)
    own = own.keep((own.owners != person) | (own.items != column))
    at = np.searchsorted(_cells(own), person * len(catalogue) + column)
    profiles = replace(
        own,
        starts=own.starts + (np.arange(len(users) + 1) > person),
        items=np.insert(own.items, at, column),
        values=np.insert(own.values, at, value),
        times=None if own.times is None else np.insert(own.times, at, np.nan),
    )
    return replace(ratings, users=users, catalogue=catalogue, profiles=profiles)


def _padded(profiles: Profiles, rows: int, columns: int) -> Profiles:
    starts = np.pad(profiles.starts, (0, rows - len(profiles)), mode="edge")
    return replace(profiles, starts=starts, item_count=columns)


def _cells(profiles: Profiles) -> Positions:
    return profiles.owners.astype(np.int64) * profiles.item_count + profiles.items


def _changed(before: Profiles, after: Profiles) -> Positions:
    """The entries of `after` that are new or differ. It has every entry of `before`."""
    earlier = np.full(len(after.values), np.nan)
    earlier[np.searchsorted(_cells(after), _cells(before))] = before.values
    return np.flatnonzero(earlier != after.values)
