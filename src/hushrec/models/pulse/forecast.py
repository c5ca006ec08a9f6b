"""From each day's noisy counts to what people will use tomorrow.

Each item's rate of use is a random walk, followed by a Kalman filter. So a much used item is
believed at once, and a rare one, whose count is mostly noise, only after many days. Three filters
expect walks of different speed, and the one whose lists foresaw the next day's counts best is used.
"""

from typing import Self

import msgspec
import numpy as np

from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Floats, Positions
from hushrec.data.traits import find
from hushrec.models.catalogue.keyed import newest_of
from hushrec.models.pulse.trending import MOST_TRENDING, Trends

_DAILY_VARIANCES = np.array([[0.04], [0.002], [0.3]], np.float32)
"""Of a rate, as a share of its square. The first is the default."""
_EVENT = 0.6
"""About what one event adds to a count, when a device's whole vector is 1."""
_SURPRISE = 4.5
"""A count this many deviations too high means that the rate has jumped."""
_STIRRING = 0.02
"""Even an unused item's rate may change, by this share of an event a day."""
_UNHEARD = 0.1
"""An item that nobody used is taken to have this share of an event a day."""
_JUDGED = 1 / np.log2(np.arange(20) + 2)
_MEMORY = 0.98
_LEAD_TO_SWITCH = 1.02


class Forecast(msgspec.Struct, frozen=True):
    """`rates` and `variances` are filters × items, for each unit of the devices' weight."""

    keys: np.ndarray
    rates: np.ndarray
    variances: np.ndarray
    lasting: np.ndarray
    merits: np.ndarray
    event: float = 1.0
    """The rate of one event a day."""
    newest: float = 0.0

    @classmethod
    def blank(cls) -> Self:
        none = np.zeros((len(_DAILY_VARIANCES), 0), np.float32)
        return cls(np.zeros(0, np.int64), none, none, none[0], np.zeros(len(none)))

    def after(
        self, catalogue: Catalogue, buckets: Positions, counts: Floats, noise: float, weight: float
    ) -> Self:
        """One day on. Each item was counted in its bucket, by devices of this `weight` in all."""
        keys, event = catalogue.traits.keys, _EVENT / weight
        known = find(self.keys, keys)
        # On the first day nothing is known, and the counts are taken as they are.
        doubt = event if len(self.keys) else 1.0
        rates, variances = (
            _carried(self.rates, known, event),
            _carried(self.variances, known, doubt**2),
        )
        variances += _DAILY_VARIANCES * rates**2 + np.float32((_STIRRING * event) ** 2)
        seen, merits = counts / weight, _MEMORY * self.merits

        def by_bucket(values: Floats) -> Floats:
            return np.bincount(buckets, values, len(counts)).astype(np.float64, copy=False)

        for at, (rate, variance) in enumerate(zip(rates, variances, strict=True)):
            best = _largest(rate, len(_JUDGED))
            merits[at] += seen[buckets[best]] @ _JUDGED[: len(best)]
            expected = by_bucket(rate)
            error, chance = (
                seen - expected,
                (noise / weight) ** 2 + event * (expected + _UNHEARD * event),
            )
            spread = by_bucket(variance) + 1e-30
            jump = np.maximum(error * abs(error) - _SURPRISE**2 * (spread + chance), 0)
            variance *= (1 + jump / spread)[buckets]
            gain = variance / (spread + jump + chance)[buckets]
            np.maximum(rate + gain * error[buckets], 0, out=rate, casting="unsafe")
            variance *= 1 - gain
        shares = rates[0] + _UNHEARD * event
        own = counts[buckets] * shares / by_bucket(shares)[buckets]
        lasting = _carried(self.lasting, known, 0) + own.astype(np.float32)
        newest = float(newest_of(catalogue)["newest"])
        return type(self)(keys, rates, variances, lasting, merits, event, newest)

    def trends(self, blend: int) -> Trends:
        leads = self.merits[0] > 0 and self.merits.max() > _LEAD_TO_SWITCH * self.merits[0]
        rates = self.rates[self.merits.argmax() if leads else 0]
        chosen = np.union1d(
            _largest(rates, MOST_TRENDING), _largest(self.lasting, MOST_TRENDING // 4)
        )

        def logs(values: Floats, least: float) -> Floats:
            rest = np.delete(values, chosen).clip(0)
            listed = np.append(values[chosen].clip(0), rest.mean() if len(rest) else 0)
            return np.asarray(np.log(listed / least + 1), np.float16)

        recent, lasting = logs(rates, _UNHEARD * self.event), logs(self.lasting, _EVENT)
        return Trends(self.keys[chosen], recent, lasting, blend, self.newest)


def _carried(values: Floats, known: Positions, new: float) -> Floats:
    padding = np.full((*values.shape[:-1], 1), new, np.float32)
    return np.concatenate([values, padding], axis=-1)[..., known]


def _largest(values: Floats, count: int) -> Positions:
    chosen = np.argpartition(-values, min(count, len(values)) - 1)[:count]
    return chosen[np.argsort(-values[chosen])]
