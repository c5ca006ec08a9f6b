"""How A makes a few noisy numbers for each customer."""

import numpy as np

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Floats, Positions, Profiles, blocks
from hushrec.partner.messages import Summaries
from hushrec.partner.tastes.basis import Basis
from hushrec.partner.tastes.meter import CHOICE, OPINION, STEPS, Meter, PrivacyCost, Steps, summed
from hushrec.partner.tastes.opinions import centred, counted, levels_of

# Of what the basis leaves for opinions, and for choices.
_LEANING, _COUNT = 0.26, 0.2
# Rounding errors must not take a whole budget past its limit.
_WHOLE = 1 - 1e-9
_VALUES_PER_BLOCK = 200_000


class Summariser:
    """A summary and the basis together cost μ², if the basis was made at the same μ.

    Its columns are the sum of opinions, their directions, the count, and the choices' directions.
    """

    def __init__(self, basis: Basis) -> None:
        self.basis, rank = basis, basis.opinions.shape[1]
        opinions = _WHOLE - basis.shares.changed if rank else 0.0
        choices = _WHOLE - basis.shares.added - opinions / 4
        self.shares = PrivacyCost(choices + opinions / 4, opinions)
        self.opinions = rank and rank + 1
        self._parts = [
            (OPINION, _LEANING * opinions, min(rank, 1)),
            (OPINION, (1 - _LEANING) * opinions, rank),
            (CHOICE, _COUNT * choices, 1),
            (CHOICE, (1 - _COUNT) * choices, basis.choices.shape[1]),
        ]

    def summarise(self, profiles: Profiles, catalogue: Catalogue, mu: float) -> Steps:
        rows = Catalogue(self.basis.items).positions(catalogue)
        parts = [
            self._block(profiles.take(people), rows, Meter(mu))
            for people in blocks(profiles.counts + 1, _VALUES_PER_BLOCK)
        ]
        return np.vstack(parts)

    def described(self, places: Positions, steps: Steps, mus: Floats) -> Summaries:
        deviations = [
            Meter(1).deviation(reach, share)
            for reach, share, width in self._parts
            for _ in range(width)
        ]
        units = [1 / STEPS] * len(deviations)
        return Summaries(places, steps, mus, self.opinions, units, deviations)

    def _block(self, profiles: Profiles, rows: Positions, meter: Meter) -> Steps:
        basis, items, owners = self.basis, rows[profiles.items], profiles.owners
        for_leaning, for_opinions, for_count, for_choices = (part[1] for part in self._parts)
        counts = counted(owners, len(profiles), meter, for_count)
        choices = summed(basis.choices[items], owners, len(profiles))
        columns = [counts, meter.noisy(choices, CHOICE, for_choices)]
        if self.opinions:
            surprises = basis.scores[levels_of(profiles.values)] - basis.means[items]
            leaning, weights = centred(
                profiles, surprises, counts[:, 0] / STEPS, meter, for_leaning
            )
            opinions = summed(weights[:, None] * basis.opinions[items], owners, len(profiles))
            columns[:0] = [leaning, meter.noisy(opinions, OPINION, for_opinions)]
        return np.hstack(columns)
