"""Many runs of the tallies that compare two models, with or without liars.

Each list is scored once. Who comes, what they tally, their pacing, the gate, the noise and the
verdict are drawn and computed anew in each run, by the deployed code. Nothing is hidden.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from hushrec.crypto.noise import rounded_gaussian
from hushrec.data.profiles import Floats, Positions, Profiles
from hushrec.data.ratings import Ratings
from hushrec.errors import InputError
from hushrec.models.catalogue.keyed import KeyedModel
from hushrec.models.pulse.learner import Pulse
from hushrec.models.pulse.tally import TALLY_LENGTH, Lists, Slot
from hushrec.models.sums import NoisySum
from hushrec.protocol.device.pacing import Histories, Marks, said, wants_fresh
from hushrec.protocol.device.reports import Task
from hushrec.protocol.ledger import DAY, Budget, Ledger, Moment
from hushrec.protocol.plan import Round
from hushrec.protocol.plan_keys import PlanKeys, keyed
from hushrec.protocol.recommender import promotion, starting
from hushrec.protocol.recommender.evidence import Evidence
from hushrec.protocol.recommender.live import Live, pulse_order
from hushrec.protocol.recommender.planning import Order, draw_plan
from hushrec.protocol.recommender.training import Pace
from hushrec.protocol.recommender.versions import Version, Versions
from hushrec.protocol.store import MemoryVault
from hushrec.protocol.sums.plain import PlainSum

PRESENCE = 3 / 7
"""The chance that a device has a fresh event on a day."""

_EVENTS_PER_DEVICE = 5
_PLAIN = PlainSum([b""])


@dataclass(frozen=True)
class Run:
    """`noisy` is what the recommender saw of the same reports as `noiseless`."""

    promoted: bool
    noisy: Evidence
    noiseless: Evidence


@dataclass(frozen=True, eq=False)
class _Scored(Lists):
    known: Floats = field(kw_only=True)

    def tallies(self, before: Profiles, fresh: Profiles) -> Floats:
        return self.known


@dataclass(frozen=True, eq=False)
class Contest:
    """`events` has one unseen event in each row, and `tallies` what its device would say of it."""

    lists: Lists
    events: Profiles
    tallies: Floats
    starts: Positions
    """Each device's rows."""

    @classmethod
    def of(
        cls, served: KeyedModel[Any], candidate: KeyedModel[Any], train: Ratings, test: Ratings
    ) -> Self:
        held, lots = test.profiles, np.random.default_rng(0).random(len(test))
        places = np.empty(len(lots), np.intp)
        places[np.lexsort((lots, held.owners))] = np.arange(len(lots)) - held.starts[held.owners]
        held = held.keep(places < _EVENTS_PER_DEVICE)
        if not (count := len(held.items)):
            raise InputError("a tally needs events that the models have not seen; use more ratings")
        shape, lists = (count, held.item_count), Lists(served, candidate)
        events = Profiles.from_entries(np.arange(count), held.items, held.values, shape)
        events, before = events.of(test.catalogue), train.profiles.take(held.owners)
        tallies = lists.tallies(before.of(train.catalogue), events)
        return cls(lists, events, tallies, np.unique(held.starts))

    @property
    def devices(self) -> int:
        return len(self.starts) - 1

    @property
    def figures(self) -> tuple[float, float]:
        """The served model's and the candidate's, over all devices and their events."""
        totals = np.add.reduceat(self.tallies, self.starts[:-1])
        means = (totals / np.diff(self.starts)[:, None]).mean(axis=0)
        return float(means[Slot.MODEL]), float(means[Slot.MODEL] + means[Slot.LEAD])

    def live(self, budget: Budget, share: float, liars: int = 0) -> Run:
        """One period, or until a verdict. The pulse has this `share` of the budget."""
        known = _versions(budget.mu**2, budget.mu**2)
        order = replace(self._order(budget.mu), pacing="live")
        round = self._round(pulse_order(Live(order=order), known, share, 0))
        ledger, marks = Ledger.of(self.devices), Marks.of(self.devices)
        rng, noisy, noiseless = np.random.default_rng(), Evidence(), Evidence()
        for day in range(int(budget.days)):
            present = np.flatnonzero(rng.random(self.devices) < PRESENCE)
            seen, true = self._tally(round, present, liars, budget, ledger, marks, day)
            noisy, noiseless = noisy.plus(seen), noiseless.plus(true)
            promotion.weigh(known, seen)
            if known.candidate is None:
                break
        return Run(known.current == 2, noisy, noiseless)

    def once(self, budget: Budget, costs: tuple[float, float], liars: int = 0) -> Run:
        """The tally of a one-off training. `costs` are the served model's μ² and the new one's."""
        training = starting.with_tally(self._order(costs[1] ** 0.5))
        round = self._round(starting.tally_order(self._round(training).plan, training.pace))
        rng = np.random.default_rng()
        present = np.flatnonzero(rng.random(self.devices) < round.plan.held_out)
        # The events are held out already.
        round = replace(round.plan, held_out=0).rounds()[0]
        books = Ledger.of(self.devices), Marks.of(self.devices)
        seen, true = self._tally(round, present, liars, budget, *books, 0)
        promotion.decide(known := _versions(*costs), seen)
        return Run(known.current == 2, seen, true)

    def _order(self, mu: float) -> Order:
        return Order(
            model=self.lists.served.learner.name,
            mu=mu,
            devices=self.devices,
            min_cohort=1,
            max_cohort=2 * self.devices,
            pace=Pace(self.devices, DAY),
        )

    def _round(self, order: Order) -> Round:
        served = self.lists.served
        draft = draw_plan(order, served.catalogue, served.scale, _PLAIN)
        return keyed(draft, PlanKeys(MemoryVault()).make_key(order.track)).rounds()[0]

    def _tally(
        self,
        round: Round,
        present: Positions,
        liars: int,
        budget: Budget,
        ledger: Ledger,
        marks: Marks,
        day: int,
    ) -> tuple[Evidence, Evidence]:
        """With noise and liars, and with neither."""
        plan, now = round.plan, Moment(day * DAY, day * DAY)
        rows = np.random.default_rng().integers(self.starts[present], self.starts[present + 1])
        lists, fresh = _Scored(self.lists.served, known=self.tallies[rows]), self.events.take(rows)
        task = Task(round, {"unused": np.array(0)}, _PLAIN, lists=lists)
        vectors = said(task, Histories(present, rows, fresh, fresh), ledger, marks, budget, now)
        ledger.charge(present, vectors.costs, now, wants_fresh(round))
        marks.advance(round, present, rows, vectors.costs)

        def read(tail: Floats, noise: float) -> Evidence:
            pulse = plan.learner
            assert isinstance(pulse, Pulse)
            total = NoisySum(np.zeros((0, 1)), tail * round.grid, len(present), noise * round.grid)
            return Evidence.of(pulse, pulse.update(plan.figures, 0, {}, total))

        honest, noise = vectors.tail.sum(0, np.float64), round.noise(len(present) + liars)
        # A liar's whole vector is a lead for the candidate.
        lies = liars * round.bound * (np.arange(TALLY_LENGTH) == Slot.LEAD)
        drawn = rounded_gaussian(noise, TALLY_LENGTH)
        return read(honest + lies + drawn, noise), read(honest, 0)


def _versions(*costs: float) -> Versions:
    both = [Version(number, "ranking", 0, 0, cost) for number, cost in enumerate(costs, 1)]
    return Versions(both, current=1, candidate=2)
