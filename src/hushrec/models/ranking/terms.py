"""What a device sends. docs/reference/ranking.md gives the formulas."""

import math
from dataclasses import replace

import numpy as np

from hushrec.data.profiles import Floats, Profiles
from hushrec.models.catalogue.census import census_entries
from hushrec.models.catalogue.head import gathered
from hushrec.models.catalogue.packing import unpacked
from hushrec.models.catalogue.recency import places
from hushrec.models.catalogue.tally import Holdout, rivals_of, tallies, tally_length
from hushrec.models.method import Figures, State
from hushrec.models.ranking.scoring import Items, People, interest, unit
from hushrec.models.sums import Terms

_POOLED = 0.3  # a pool's row says less than an item's, and must not take the bound from it


def size_weight(figures: Figures) -> float:
    """A device's size is sent times this: enough for the sum to be known within about 1%."""
    return min(max(200 * figures.noise / figures.devices, 0.05), 0.3)


def tally_weight(figures: Figures) -> float:
    return 0.5 if figures.noise else 0.1


def count_terms(figures: Figures, state: State, profiles: Profiles) -> Terms:
    """The weighted history, in the head's rows if the state has them and else in the census's."""
    own = _weighted(figures, profiles, places(profiles))
    if "keys" in state:
        own = gathered(state["keys"], own, _POOLED)
    else:
        own = census_entries(figures, state, own)
    entries, tail = _sized(figures, profiles, own, np.zeros((len(own), 0)))
    return Terms(own.starts, own.items, entries[:, None], tail)


def taste_terms(figures: Figures, state: State, profiles: Profiles) -> Terms:
    """Each row of the weighted history, times the person's taste; with a tally if it is asked."""
    order = places(profiles)
    held = Holdout.of(profiles, order, float(state["testers"]))
    own, said = _weighted(figures, profiles, order), np.zeros((len(profiles), 0))
    if "candidates" in state:
        said = np.zeros((len(own), tally_length(len(state["candidates"]))))
        said[held.people] = tally_weight(figures) * _tallies(figures, state, profiles, held)
    else:
        own = own.keep(held.others(profiles))
    own = gathered(state["keys"], own, _POOLED)
    own = replace(own, values=own.values * state["emphasis"][own.items])
    entries, tail = _sized(figures, profiles, own, said)
    tastes = own.matrix(entries * state["probe_scales"][own.items]) @ state["probe"]
    if not state["leave_out"]:
        values = np.repeat(unit(tastes), own.counts, axis=0)
    else:
        # An item's own part in the taste says nothing of other items, and would waste the bound.
        values = np.repeat(tastes, own.counts, axis=0)
        values -= unpacked(state, "probe", own.items) * entries[:, None]
        values[own.counts[own.owners] == 1] = 0
        unit(values)
    values *= entries[:, None]
    return Terms(own.starts, own.items, values, tail)


def _weighted(figures: Figures, profiles: Profiles, places: Floats) -> Profiles:
    """In a short history the latest events count most: they are nearest to what comes next."""
    shortness = np.minimum(10 / profiles.counts[profiles.owners], 1) ** 2
    values = interest(figures, profiles) * (1 + 3 * shortness / places)
    return replace(profiles, values=values, times=None)


def _sized(
    figures: Figures, profiles: Profiles, own: Profiles, said: Floats
) -> tuple[Floats, Floats]:
    """The entries of `own` at the length that is left for them, and the tail."""
    # A short history says less and must not stand out; but against noise, all go at full length.
    sizes = np.sqrt(np.minimum(profiles.counts / (1 if figures.noise else 100), 1))
    sizes *= np.sqrt(1 - (said**2).sum(axis=1))
    weight, lengths = size_weight(figures), np.sqrt(own.totals(own.values**2))
    scales = sizes * math.sqrt(1 - weight**2) / np.where(lengths > 0, lengths, 1)
    entries = (own.values * scales[own.owners]).astype(np.float32)
    return entries, np.column_stack([weight * sizes, said])


def _tallies(figures: Figures, state: State, profiles: Profiles, held: Holdout) -> Floats:
    testers = profiles.take(held.people).compacted()
    chosen = held.entries - profiles.starts[held.people] + testers.starts[:-1]
    others = np.ones(len(testers.items), bool)
    others[chosen] = False
    own, rivals = Items.of(state, testers.traits), rivals_of(state)
    people = People.of(state, figures, testers.keep(others), own)
    leads = people.components(Items.of(state, rivals))
    leads -= people.paired(own, testers.items[chosen])[..., None]
    counted = np.tile(np.append(state["rival_weights"], np.float32(0)), (len(testers), 1))
    counted[testers.owners, rivals.find(testers.traits.keys)[testers.items]] = 0
    return tallies(state, leads, counted[:, :-1], held.latest)
