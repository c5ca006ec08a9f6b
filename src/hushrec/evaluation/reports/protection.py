"""What an ε protects, and which one a report recommends."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import TypeVar

from hushrec.protocol.accounting import DEFAULT_DELTA, DEFAULT_EPSILON, best_guess

_NEARLY_CERTAIN = 0.9


@dataclass(frozen=True)
class Protection(ABC):
    epsilon: float
    delta: float = field(default=DEFAULT_DELTA, kw_only=True)

    @property
    def guess(self) -> float:
        return best_guess(self.epsilon, self.delta)

    @property
    def protects(self) -> bool:
        """No report recommends an ε that does not."""
        return self.epsilon <= DEFAULT_EPSILON and self.guess < _NEARLY_CERTAIN

    @property
    @abstractmethod
    def helps(self) -> bool:
        """Whether the gain at this ε is beyond its margin."""


Tried = TypeVar("Tried", bound=Protection)


def smallest_helpful(choices: Sequence[Tried]) -> Tried | None:
    """Of those that protect something, the first from which all show a gain. They rise in ε."""
    useful = reversed([choice for choice in choices if choice.protects])
    helpful = list(takewhile(lambda choice: choice.helps, useful))
    return helpful[-1] if helpful else None
