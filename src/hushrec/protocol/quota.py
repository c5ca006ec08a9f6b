"""Counting the different items that a device has shown in each period of its quota."""

import secrets

import msgspec

from hushrec.protocol.publishing import Grant

_KEPT_PERIODS = 4


class Shown(msgspec.Struct):
    """By the signed end of their period: the device's own clock has no say.

    The end can move back, when a period is shortened or a server's clock is put right. Earlier
    periods are kept, so that showing the device an old grant again gains nothing.
    """

    periods: list[tuple[float, set[str]]] = []

    def of(self, grant: Grant) -> set[str]:
        """The items of this grant's period, to read or add to."""
        if grant.until not in dict(self.periods):
            self.periods = [*self.periods, (grant.until, set[str]())][-_KEPT_PERIODS:]
        return dict(self.periods)[grant.until]

    def blank(self, items: set[str]) -> None:
        self.periods = [
            (until, {secrets.token_hex(8) if item in items else item for item in shown})
            for until, shown in self.periods
        ]
