"""The Jukebox's syncs. They run beside the page, so that a server that hangs does not stop it."""

import time
from threading import Lock, Thread

from hushrec.device.device import Device
from hushrec.device.traffic import Exchange
from hushrec.device.visits import Synced
from hushrec.errors import HushrecError
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.service.pages import Outcome

_PATIENCE_SECONDS = 1.5
_OFFLINE = "Offline: the last sync did not get through. Nothing is lost, and your list still works."


class Syncing:
    def __init__(self, device: Device) -> None:
        self._device, self._running = device, Lock()
        self._began = 0.0
        self._last: tuple[list[Exchange], Outcome] | None = None

    def start(self, *, report: bool = True) -> None:
        """Unless one is running. It waits a moment, in which most syncs end."""
        if self._running.acquire(blocking=False):
            self._began = time.monotonic()
            (thread := Thread(target=self._sync, args=[report], daemon=True)).start()
            thread.join(_PATIENCE_SECONDS)

    @property
    def seconds(self) -> float | None:
        """For how long the running sync has run."""
        return time.monotonic() - self._began if self._running.locked() else None

    def outcome(self, requests: list[Exchange]) -> Outcome | None:
        """Of the latest sync. Of one that another program made, only its `requests` are known."""
        if self._last and self._last[0] == requests[-1:]:
            return self._last[1]
        if requests and requests[-1].refusal is Cause.UNAVAILABLE:
            return Outcome(_OFFLINE, "wait")
        return None

    def _sync(self, report: bool) -> None:
        try:
            try:
                synced = self._device.sync(report=report, attempts=1)
                outcome = _told(synced) if report else Outcome("The titles are here.", "good")
            except HushrecError as error:
                offline = isinstance(error, Refusal) and error.cause is Cause.UNAVAILABLE
                outcome = Outcome(f"Not synced: {error}.", "bad")
                outcome = Outcome(f"{_OFFLINE} Cause: {error}.", "wait") if offline else outcome
            self._last = self._device.traffic().requests[-1:], outcome
        finally:
            self._running.release()


def _told(synced: Synced) -> Outcome:
    said = ["Your scrambled report was sent."] if synced.reported else []
    if synced.answers:
        said.append(f"Answers given to neighbour queries: {synced.answers}.")
    if synced.refusal:
        said.append(f"Left out: {synced.refusal}.")
    said = said or ["You are up to date, and no report was due."]
    if query := synced.query:
        so_far = f"{query.stage}: {query.answered} of {query.wanted} peers so far"
        said.append(f"Your query is {'answered' if query.stage == 'done' else so_far}.")
    return Outcome(" ".join(said), "wait" if synced.refusal else "good")
