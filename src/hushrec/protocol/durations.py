"""How long a plan's cryptography will take, told before it starts."""

import time

from hushrec.protocol.clipping import zero_vectors
from hushrec.protocol.messages import NONCE_BYTES
from hushrec.protocol.plan import Plan
from hushrec.protocol.sums.base import SecureSum

_SAMPLE_VALUES = 20_000


def device_seconds(plan: Plan, secure_sum: SecureSum) -> float:
    """One device's CPU time over all rounds, scaled up from hiding one vector of zeros."""
    round = min(plan.rounds(), key=lambda each: abs(each.step.length - _SAMPLE_VALUES))
    [zeros] = zero_vectors(round)
    # The first of the two builds any tables.
    for _ in range(2):
        started = time.process_time()
        secure_sum.hide(round, 0, zeros, bytes(32), bytes(NONCE_BYTES))
    per_value = (time.process_time() - started) / round.step.length
    return per_value * sum(step.length for step in plan.steps)


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} seconds" if seconds >= 2 else f"{seconds:.2g} s"
