"""Real time, for a report that must leave at a moment fixed beforehand."""

import ctypes
import time
from collections.abc import Callable
from contextlib import suppress
from threading import Lock, Thread
from typing import TypeVar

Result = TypeVar("Result")


class _Late(BaseException):
    """No Exception, so that the work does not catch it and go on."""


class RealTimer:
    def seconds(self) -> float:
        return time.monotonic()

    def wait_until(self, moment: float) -> None:
        time.sleep(max(0, moment - self.seconds()))

    def by(self, moment: float, work: Callable[[], Result]) -> Result | None:
        results: list[Result] = []
        waiting = Lock()

        def attempt() -> None:
            with suppress(_Late):
                with suppress(Exception):
                    results.append(work())
                # Once a thread has ended, its number may be another's.
                waiting.acquire()

        with waiting:
            (worker := Thread(target=attempt, daemon=True)).start()
            self.wait_until(moment)
            if results:
                return results[0]
            # Work that went on would slow all later requests, and so show that it was late.
            thread = ctypes.c_ulong(worker.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(_Late))
        return None
