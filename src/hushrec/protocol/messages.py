"""What the roles send each other during a round."""

from typing import Annotated

import msgspec

from hushrec.formats import Format
from hushrec.protocol.plan import WIRE, Count, Turn
from hushrec.protocol.refusals import Cause

NONCE_BYTES = 16

Digest = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]
_Short = Annotated[bytes, msgspec.Meta(max_length=16)]


class Ticket(msgspec.Struct, frozen=True, array_like=True, gc=False, omit_defaults=True):
    """The part of a report that the helper sees. Once it accepts a proof, it adds its `voucher`."""

    nonce: Annotated[bytes, msgspec.Meta(min_length=NONCE_BYTES, max_length=NONCE_BYTES)]
    seal: Annotated[bytes, msgspec.Meta(max_length=128)]
    voucher: _Short = b""


class Report(msgspec.Struct, frozen=True, gc=False):
    """Device to recommender. Its length does not depend on the ratings."""

    plan: Digest
    turn: Turn
    group: Count
    ticket: Ticket
    vector: memoryview


class PlanKey(msgspec.Struct, frozen=True):
    """Helper to recommender: the key of one plan, and the rounds that it has released."""

    public: Digest
    shared: Digest
    """A secret of the two servers, from which each derives the verification key."""
    released: list[Turn]

    def __repr__(self) -> str:
        return "PlanKey(…)"


class Check(msgspec.Struct, frozen=True):
    """Recommender to helper: may these reports count? Each has the recommender's `finding`."""

    plan: bytes
    turn: Turn
    tickets: list[Ticket]
    findings: list[bytes]


class Verdict(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Helper to recommender, for a report whose seal opens. Equal secrets have equal tags."""

    tag: _Short
    voucher: _Short = b""
    finding: bytes = b""


class Release(msgspec.Struct, frozen=True):
    """Recommender to helper or key holder: open the sum of these `cohort` reports."""

    plan: bytes
    turn: Turn
    group: Count
    cohort: Count
    tickets: list[Ticket]
    question: bytes


class Answer(msgspec.Struct, frozen=True):
    """Key holder to recommender: the answer to a release, or why there is none."""

    plan: Digest
    turn: Turn
    answer: bytes
    refusal: tuple[Cause, Annotated[str, msgspec.Meta(max_length=1000)]] | None = None


ANSWER = Format("answer", Answer, WIRE)
REPORT = Format("report", Report, WIRE)
PLAN_KEY = Format("plan-key", PlanKey, WIRE)
CHECK = Format("check", Check, WIRE)
VERDICTS = Format("verdicts", list[Verdict | None], WIRE)
RELEASE = Format("release", Release, WIRE)
