"""On a device: how well several lists would have foreseen events that none of them has seen."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from hushrec.data.profiles import Floats, Positions, Profiles, blocks
from hushrec.models.catalogue.keyed import KeyedModel
from hushrec.models.catalogue.untrained import Untrained
from hushrec.models.pulse.trending import BLENDS, UNTRAINED_BLENDS, Parts, Trending

LIST_LENGTH = 10

_MOST_EVENTS = 10
_RICH_HISTORY = 20
_SCORES_PER_BLOCK = 250_000


class Slot(IntEnum):
    """A tally's first values, from 0 to 1. Then comes each blend's lead over `SERVED`."""

    WEIGHT = 0
    RICHNESS = 1
    """How long the history is."""
    SERVED = 2
    """The mean gain of the list that the device shows. The next two are other lists' gains."""
    POPULAR = 3
    MODEL = 4
    LEAD = 5
    """The candidate's gain less the model's, from -1 to 1."""
    SPREAD = 6
    """The square of that."""


TALLY_LENGTH = len(Slot) + len(BLENDS)


@dataclass(frozen=True, eq=False)
class Lists:
    """All over the same shelf. The candidate may have seen the events up to `since`."""

    served: KeyedModel[Any]
    candidate: KeyedModel[Any] | None = None
    since: float = 0.0

    def tallies(self, before: Profiles, fresh: Profiles) -> Floats:
        """For each person, from their history `before` their `fresh` events; zeros if none."""
        tallies = np.zeros((len(fresh), TALLY_LENGTH))
        people = np.flatnonzero(fresh.counts)
        if len(self.served.catalogue):
            for some in blocks(np.full(len(people), len(self.served.catalogue)), _SCORES_PER_BLOCK):
                tallies[people[some]] = self._block(
                    before.take(people[some]), fresh.take(people[some])
                )
        tallies[people, Slot.WEIGHT] = 1
        tallies[:, Slot.RICHNESS] = np.minimum((before.counts + fresh.counts) / _RICH_HISTORY, 1)
        tallies[:, Slot.RICHNESS] *= tallies[:, Slot.WEIGHT]
        return tallies

    def _block(self, before: Profiles, fresh: Profiles) -> Floats:
        fresh = fresh.keep(np.arange(len(fresh.items)) - fresh.starts[fresh.owners] < _MOST_EVENTS)
        served, catalogue = self.served, self.served.catalogue
        own, wanted = (
            catalogue.traits.find(each.traits.keys[each.items]) for each in (before, fresh)
        )
        barred = np.zeros((len(before), len(catalogue)), np.float32)
        barred[before.owners[own >= 0], own[own >= 0]] = -np.inf
        barred[:, catalogue.positions(catalogue.withdrawn)] = -np.inf

        def gains(scores: Floats) -> Floats:
            return _gains(scores + barred, fresh.owners, wanted)

        events = np.zeros((TALLY_LENGTH, len(wanted)))
        if isinstance(served, Trending):
            parts, leads = Parts(served, before), events[len(Slot) :]
            tried = len(BLENDS) if served.is_trained else UNTRAINED_BLENDS
            leads[:tried] = [gains(parts.blended(blend)) for blend in range(tried)]
            events[Slot.SERVED], events[Slot.MODEL] = leads[served.blend], leads[-1]
            events[Slot.POPULAR] = gains(served.lasting)
            leads[:tried] -= events[Slot.SERVED]
        else:
            events[Slot.SERVED] = gains(served.scores(before))
            trained = not isinstance(served, Untrained)
            events[Slot.MODEL] = events[Slot.SERVED] * trained
            # A poor candidate's popularity is poor too, and would flatter both.
            counted = served if trained else self.candidate or served
            events[Slot.POPULAR] = gains(counted.popularity())
        if self.candidate:
            seen = np.zeros(len(wanted), bool) if fresh.times is None else fresh.times < self.since
            events[Slot.LEAD] = (gains(self.candidate.scores(before)) - events[Slot.MODEL]) * ~seen
        means = np.stack([fresh.totals(each) / fresh.counts for each in events], axis=1)
        means[:, Slot.SPREAD] = means[:, Slot.LEAD] ** 2
        return means


def gain_of(ahead: Positions) -> Floats:
    """Of an event with this many items ahead of its own."""
    return np.where(ahead < LIST_LENGTH, 1 / np.log2(ahead + 2), 0)


def _gains(scores: Floats, people: Positions, items: Positions) -> Floats:
    """A tie counts against the event, so that a list which knows nothing gains nothing."""
    own = np.where(items >= 0, scores[people, items], -np.inf)
    ahead = np.count_nonzero(scores[people] >= own[:, None].astype(scores.dtype), axis=1) - 1
    return np.where(own > -np.inf, gain_of(ahead), 0)
