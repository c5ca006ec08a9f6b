"""The helper, over HTTP."""

from hushrec.errors import FormatError
from hushrec.formats import Body, Format
from hushrec.io.link import Link
from hushrec.protocol.deployment import Address
from hushrec.protocol.messages import (
    CHECK,
    PLAN_KEY,
    RELEASE,
    VERDICTS,
    Check,
    PlanKey,
    Release,
    Verdict,
)
from hushrec.protocol.plan import Track
from hushrec.protocol.refusals import Cause, Refusal

_RELEASE_SECONDS = 3_600


class RemoteHelper:
    def __init__(self, address: Address, token: str) -> None:
        self._quick = Link(address, token, attempts=1, timeout=10)
        self._patient = Link(address, token, attempts=1, timeout=_RELEASE_SECONDS)

    def make_key(self, track: Track) -> PlanKey:
        try:
            return _read(PLAN_KEY, self._quick.post(f"/v2/keys/{track}", b""))
        except Refusal as refusal:
            raise Refusal(refusal.cause, f"the helper gave no key: {_told(refusal)}") from None

    def show_key(self, public: bytes) -> PlanKey:
        return _read(PLAN_KEY, self._quick.get(f"/v2/keys/{public.hex()}"))

    def newest_key(self, track: Track) -> bytes:
        return self._quick.get(f"/v2/keys/{track}/newest")

    def erase_key(self, track: Track, public: bytes) -> None:
        self._quick.call("DELETE", f"/v2/keys/{track}/{public.hex()}")

    def check(self, check: Check) -> list[Verdict | None]:
        return _read(VERDICTS, self._quick.post("/v2/checks", CHECK.encode(check)))

    def release(self, release: Release) -> bytes:
        return self._patient.post("/v2/releases", RELEASE.encode(release))

    def health(self, key_digests: list[bytes]) -> str:
        """ "ok" proves the address, the certificate, the credential and the pinned key."""
        try:
            held = self._quick.get("/v2/pinned-key")
            if not {held[:32], held[32:]}.issuperset(key_digests):
                return "it has another key than a deployment file pins"
        except Refusal as refusal:
            return _told(refusal)
        return "ok"


def _told(refusal: Refusal) -> str:
    outdated = refusal.cause is Cause.NOT_FOUND
    return "it runs an older hushrec, and needs the upgrade" if outdated else str(refusal)


def _read(format: Format[Body], reply: bytes) -> Body:
    try:
        return format.decode(reply)
    except FormatError as error:
        raise Refusal(Cause.UNAVAILABLE, str(error)) from None
