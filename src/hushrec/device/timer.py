"""Real time, for a report that must leave at a moment fixed beforehand."""

import time
from collections.abc import Callable
from contextlib import suppress
from threading import Thread
from typing import TypeVar

Result = TypeVar("Result")


class RealTimer:
    def seconds(self) -> float:
        return time.monotonic()

    def wait_until(self, moment: float) -> None:
        time.sleep(max(0, moment - self.seconds()))

    def by(self, moment: float, work: Callable[[], Result]) -> Result | None:
        results: list[Result] = []

        def attempt() -> None:
            with suppress(Exception):
                results.append(work())

        Thread(target=attempt, daemon=True).start()
        self.wait_until(moment)
        return results[0] if results else None
