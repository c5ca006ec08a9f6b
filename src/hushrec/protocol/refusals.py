"""The ways in which one role says no to another. The names are part of the wire format."""

from enum import StrEnum

from hushrec.errors import HushrecError


class Cause(StrEnum):
    # A device declines.
    KEY_CHANGED = "key-changed"
    NOT_ALLOWED = "not-allowed"
    NEEDS_CONSENT = "needs-consent"
    OVER_BUDGET = "over-budget"
    ALREADY_JOINED = "already-joined"
    # The recommender declines a report.
    ROUND_CLOSED = "round-closed"
    ALTERED_RETRY = "altered-retry"
    BAD_SEAL = "bad-seal"
    BAD_PROOF = "bad-proof"
    # The helper or a key holder declines a release.
    ALREADY_RELEASED = "already-released"
    REPEATED_REPORT = "repeated-report"
    COHORT_SIZE = "cohort-size"
    # Anyone may.
    MALFORMED = "malformed"
    UNAUTHORISED = "unauthorised"
    NOT_FOUND = "not-found"
    CONFLICT = "conflict"
    TOO_LARGE = "too-large"
    OVER_QUOTA = "over-quota"
    RATE_LIMITED = "rate-limited"
    UNAVAILABLE = "unavailable"


class Refusal(HushrecError):
    """A role declined. `cause` is stable, for programs; the message is for people."""

    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(cause, message)
        self.cause = cause
        self.message = message

    def __str__(self) -> str:
        return self.message

    @property
    def passing(self) -> bool:
        """Whether the same request may succeed a little later."""
        return self.cause in (Cause.RATE_LIMITED, Cause.UNAVAILABLE)


def round_closed() -> Refusal:
    return Refusal(Cause.ROUND_CLOSED, "the round has closed; report in the next one")
