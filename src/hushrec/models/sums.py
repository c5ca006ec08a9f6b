"""What a learner asks of a round, what devices put in, and what comes out."""

from dataclasses import dataclass

import msgspec
import numpy as np

from hushrec.data.profiles import Floats, Positions
from hushrec.models.method import State

VOICES = "voices"
"""In a state, if the learner keeps it: the reports' noisy weight, its variance, and their count."""

_CLEAR = 4  # deviations, which noise alone passes once in 30,000 times


# A field that the helper skipped could be one that another decoder takes for `share`.
class Step(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One sum. Each device's vector is `rows` × `width` values, row by row, then `tail` more.

    A vector longer than `bound` (Euclidean norm) is scaled down to it. Values are then cut
    toward zero to a grid of `bound / 2**precision`; the protocol may give up three of those
    bits to halve the upload, and go down to `least_precision` for a sum that must be narrow.
    `share` is the step's part of the privacy budget.
    """

    rows: int
    width: int
    tail: int = 0
    share: float = 0.0
    bound: float = 1.0
    precision: int = 14
    least_precision: int | None = None

    @property
    def length(self) -> int:
        return self.rows * self.width + self.tail


@dataclass(frozen=True, eq=False)
class Terms:
    """A batch of devices' vectors, without their zero rows.

    Device d has `values[starts[d]:starts[d + 1]]` in the rows `rows[starts[d]:starts[d + 1]]`,
    which rise strictly, and `tail[d]` at the end.
    """

    starts: Positions
    rows: Positions
    values: Floats
    tail: Floats

    def __len__(self) -> int:
        return len(self.starts) - 1

    def weighed(self, weights: Floats) -> "Terms":
        """Each device's vector times its weight."""
        each = np.repeat(weights, np.diff(self.starts)).astype(self.values.dtype)[:, None]
        return Terms(self.starts, self.rows, self.values * each, self.tail * weights[:, None])

    def added(self, step: Step) -> Floats:
        """The sum of the vectors, in the clear."""
        from scipy.sparse import csc_array

        entries = len(self.rows)
        placement = csc_array(
            (np.ones(entries), self.rows, np.arange(entries + 1)), shape=(step.rows, entries)
        )
        return np.concatenate([(placement @ self.values).ravel(), self.tail.sum(0, np.float64)])


@dataclass(frozen=True, eq=False)
class NoisySum:
    """The sum over `cohort` devices. Each value carries Gaussian noise of deviation `noise`."""

    rows: Floats
    tail: Floats
    cohort: int
    noise: float

    @classmethod
    def of(cls, step: Step, vector: Floats, cohort: int, noise: float = 0.0) -> "NoisySum":
        split = step.rows * step.width
        return cls(vector[:split].reshape(step.rows, step.width), vector[split:], cohort, noise)

    def voices(self, state: State, weight: float, gain: float) -> State:
        """The `VOICES` with this sum in them. Each full report added `gain` to its `weight`."""
        added = np.array([weight / gain, (self.noise / gain) ** 2, self.cohort])
        return {VOICES: state.get(VOICES, 0) + added}

    def shows(self, weights: Floats) -> bool:
        """Whether these values of the sum, to which devices only add, are more than its noise."""
        return bool(weights.sum() > _CLEAR * self.noise * weights.size**0.5)
