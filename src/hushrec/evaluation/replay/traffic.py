"""The bytes that each device of a replay would move, although they sync as one."""

import numpy as np

from hushrec.data.profiles import Positions
from hushrec.protocol.device.downloads import Fetch

_MONTH = 30


class TrafficMeter:
    """A device that was away gets the shelf's changes since, or the whole shelf if that is less."""

    def __init__(self, devices: int) -> None:
        self._days = np.zeros((_MONTH, devices))
        self._today = self._days[0]
        self._sizes: dict[str, int] = {}
        self._holders: dict[str, np.ndarray] = {}
        self._shelf_changes, self._shelf_had = 0, np.full(devices, -np.inf)

    def begin(self, day: int) -> None:
        self._today = self._days[day % _MONTH]
        self._today[:] = 0

    def fetched(self, request: Fetch, size: int) -> None:
        self._sizes[request.path] = size
        self._shelf_changes += size * (request.kind == "shelves")

    def moved(self, devices: Positions, size: int) -> None:
        self._today[devices] += size

    def hold(self, devices: Positions, wanted: list[Fetch], whole_shelf: int) -> None:
        """These devices have synced, and so have the shelf and what is `wanted`."""
        nobody = np.zeros(len(self._today), bool)
        self._holders = {r.path: self._holders.get(r.path, nobody.copy()) for r in wanted}
        for path, holders in self._holders.items():
            self.moved(devices[~holders[devices]], self._sizes.get(path, 0))
            holders[devices] = True
        self._today[devices] += np.minimum(
            self._shelf_changes - self._shelf_had[devices], whole_shelf
        )
        self._shelf_had[devices] = self._shelf_changes

    def most_in_a_month(self) -> int:
        return int(self._days.sum(axis=0).max())
