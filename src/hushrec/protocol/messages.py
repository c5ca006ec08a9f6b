"""What the roles send each other during a round."""

from typing import Annotated

import msgspec

from hushrec.formats import Format
from hushrec.protocol.plan import Count, Turn
from hushrec.protocol.refusals import Cause

NONCE_BYTES = 16

Digest = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]
Seal = Annotated[bytes, msgspec.Meta(max_length=80)]


class Ticket(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """The part of a report that the helper sees. Only `masks` has a seal."""

    nonce: Annotated[bytes, msgspec.Meta(min_length=NONCE_BYTES, max_length=NONCE_BYTES)]
    seal: Seal


class Report(msgspec.Struct, frozen=True, gc=False):
    """Device to recommender. Its length does not depend on the ratings."""

    plan: Digest
    turn: Turn
    group: Count
    ticket: Ticket
    vector: memoryview


class SealCheck(msgspec.Struct, frozen=True):
    """Recommender to helper: do these seals open?"""

    plan: Digest
    seals: list[Seal]


class Release(msgspec.Struct, frozen=True):
    """Recommender to helper or key holder: open the sum of these reports."""

    plan: bytes
    turn: Turn
    group: Count
    tickets: list[Ticket]
    question: bytes


class Answer(msgspec.Struct, frozen=True):
    """Key holder to recommender: the answer to a release, or why there is none."""

    plan: Digest
    turn: Turn
    answer: bytes
    refusal: tuple[Cause, Annotated[str, msgspec.Meta(max_length=1000)]] | None = None


ANSWER = Format("answer", Answer)
REPORT = Format("report", Report)
SEAL_CHECK = Format("seal-check", SealCheck)
SEAL_TAGS = Format("seal-tags", list[bytes | None])
RELEASE = Format("release", Release)
