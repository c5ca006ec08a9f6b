"""Where the recommender keeps a training. Each track has one at a time."""

from hushrec.models.method import State
from hushrec.protocol.ledger import Ledger
from hushrec.protocol.plan import Track
from hushrec.protocol.plan_keys import locked, storage_key, unlocked
from hushrec.protocol.recommender.training import Training
from hushrec.protocol.store import Records, shelf
from hushrec.protocol.upgrades import LedgerV1, ledger_from_v1

TRAINING = shelf("training", Training)
STATE = shelf("state", State)
PLANNED_CATALOGUE = shelf("planned-catalogue", bytes)
SPENDING = shelf("spending", Ledger, {1: (LedgerV1, ledger_from_v1)})


def spending(records: Records) -> Ledger:
    """The ledger of a device that said all it could in every training that has ended."""
    return SPENDING.get(records) or Ledger.of()


class Locked:
    """A shelf with one value for each group, encrypted under the plan's key.

    Two totals in a row differ by one report, and a database's log keeps both.
    """

    def __init__(self, name: str, track: Track, shared_secret: bytes) -> None:
        self.name = locked_name(name, track)
        self._key = storage_key(shared_secret)

    def read(self, records: Records, groups: list[int] | None = None) -> dict[int, bytes]:
        stored = records.read(self.name, None if groups is None else list(map(str, groups)))
        return {int(group): unlocked(self._key, value) for group, value in stored.items()}

    def write(self, records: Records, group: int, value: bytes | memoryview) -> None:
        records.write(self.name, {str(group): locked(self._key, value)})


def locked_name(name: str, track: Track) -> str:
    """The shelf's name carries its format's version."""
    return f"{name}-v2/{track}"
