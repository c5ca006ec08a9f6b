"""What the recommender hands to devices. It is signed, and all but the notice is sealed too."""

from typing import Annotated, Generic, Literal

import msgspec

from hushrec.crypto.sealing import Sealer, Unsealer
from hushrec.crypto.signing import Signer, verified
from hushrec.errors import WrongKeyError
from hushrec.formats import Body, Format
from hushrec.models.method import State
from hushrec.models.pulse.trending import Trends
from hushrec.protocol.messages import Digest
from hushrec.protocol.plan import WIRE, Count, Round, Turn
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.shelves import ShelfChange

_SEAL_INFO = b"hushrec/1 personal server"

Download = Literal["catalogues", "states", "models", "shelves", "trends"]
"""What is the same for every device, and is fetched by its name."""


class Grant(msgspec.Struct, frozen=True):
    """A personal server may show `items` different items in the period that ends at `until`."""

    items: Count
    until: float


class OpenRound(msgspec.Struct, frozen=True):
    plan: bytes
    turn: Turn
    counted: bool
    """Whether the recommender has this device's report."""


class Notice(msgspec.Struct, frozen=True, kw_only=True):
    """All that one device needs to know now."""

    device: str
    time: Annotated[float, msgspec.Meta(ge=0, le=1e12)] = 0
    rounds: Annotated[list[OpenRound], msgspec.Meta(max_length=2)] = []
    model: Count | None
    model_id: bytes = b""
    candidate_id: bytes = b""
    trends_id: bytes = b""
    shelf: bytes = b""
    helper_key: bytes = b""
    """The digest of a key to which reports may be sealed, whichever the plan names."""
    grant: Grant | None


class NoticeV1(Notice, frozen=True, kw_only=True):
    """What a device of 0.1 kept. It holds until the first sync."""

    withdrawn: list[str]


class RoundState(msgspec.Struct, frozen=True):
    plan: Digest
    turn: Turn
    state: State


def state_name(round: Round) -> str:
    turn = round.turn
    return f"{round.plan.digest.hex()}-{turn.number}-{turn.step}-{turn.percent}"


class PublishedModel(msgspec.Struct, frozen=True):
    version: Count
    model: bytes
    id: bytes = b""


class Publication(Generic[Body]):
    """A signed message. A sealed one opens only under the key that personal servers share."""

    def __init__(
        self, kind: str, body: type[Body], old: type[Body] | None = None, *, sealed: bool
    ) -> None:
        # A device's stored copies from protocol 1 lack only fields that have defaults.
        self._format = Format(kind, body, WIRE, {1: (old or body, lambda same: same)})
        self._sealed = sealed

    def issue(self, value: Body, signer: Signer, personal_servers: Sealer) -> bytes:
        signed = signer.sign(self._format.encode(value))
        return personal_servers.seal(signed, _SEAL_INFO) if self._sealed else signed

    def read(self, data: bytes, recommender_key: bytes, model_key: bytes) -> Body:
        try:
            signed = Unsealer(model_key).unseal(data, _SEAL_INFO) if self._sealed else data
            return self._format.decode(verified(recommender_key, signed))
        except WrongKeyError:
            raise Refusal(
                Cause.KEY_CHANGED,
                f"the {self._format.kind} is damaged, or not from the keys in the deployment "
                "file; if the recommender's keys really changed, the app needs the new file",
            ) from None


NOTICE: Publication[Notice] = Publication("notice", Notice, NoticeV1, sealed=False)
ROUND_STATE = Publication("round-state", RoundState, sealed=True)
MODEL = Publication("published-model", PublishedModel, sealed=True)
TRENDS = Publication[tuple[bytes, Trends]]("trends", tuple[bytes, Trends], sealed=True)
SHELF_CHANGE = Publication("shelf-change", ShelfChange, sealed=True)
