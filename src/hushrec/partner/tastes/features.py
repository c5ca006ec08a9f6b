"""What B reads from A's summaries."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hushrec.data.profiles import Floats, Positions
from hushrec.partner.messages import Summaries

# The variance that one value adds to all the sums of opinions, and to all those of choices.
_OPINION_SCATTER, _CHOICE_SCATTER = 0.45, 0.8


@dataclass(frozen=True, eq=False)
class Features:
    """A row for each shared customer, of zeros if there is no summary.

    `means` are over the customer's values, about 1 in size, and shrunk as far as they are in doubt.
    `sums` are those of choices, in deviations of their noise.
    """

    means: Floats
    sums: Floats

    @classmethod
    def of(cls, kinds: Sequence[Summaries], customers: int) -> Self:
        """Summaries on different bases cannot be compared, so each kind has its own columns."""

        def placed(rows: list[Floats]) -> Floats:
            columns = [np.zeros((customers, each.shape[1])) for each in rows]
            for kind, column, each in zip(kinds, columns, rows, strict=True):
                column[kind.places] = each
            return np.hstack([np.zeros((customers, 0)), *columns])

        sums = [(k.steps * k.units / k.deviations)[:, k.opinions + 1 :] for k in kinds]
        return cls(placed([*map(_means, kinds)]), placed(sums))

    def take(self, places: Positions) -> Self:
        return type(self)(self.means[places], self.sums[places])


def _means(kind: Summaries) -> Floats:
    sums, noises = kind.steps * kind.units, np.square(kind.deviations / kind.mus[:, None])
    counts = np.maximum(sums[:, kind.opinions, None], 0) + 1
    sums, noises = (np.delete(each, kind.opinions, 1) for each in (sums, noises))
    scatter = np.full(sums.shape[1], _CHOICE_SCATTER / (sums.shape[1] - kind.opinions))
    if kind.opinions:
        scatter[0] = _OPINION_SCATTER
        scatter[1 : kind.opinions] = _OPINION_SCATTER / max(kind.opinions - 1, 1)
    means, doubts = sums / counts, (scatter + noises / counts) / counts
    weights = 1 / (doubts + np.median(doubts, 0))
    means -= np.average(means, 0, weights)
    spreads = np.average(means**2 - doubts, 0, weights**2)
    spreads = np.maximum(spreads, 0.05 * np.median(doubts, 0))
    sizes = np.log(counts + 4)
    sizes = (sizes - sizes.mean()) / (sizes.std() + 0.1)
    return np.hstack([means * np.sqrt(spreads) / (spreads + doubts), sizes])
