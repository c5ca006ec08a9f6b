"""Which devices may take part, and what each may show."""

from collections.abc import Iterable, Mapping

from hushrec.protocol.ledger import DAY
from hushrec.protocol.publishing import Grant
from hushrec.protocol.recommender.intake import REJECTIONS
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Records, shelf
from hushrec.service.folders import AppKeys, fingerprint, new_token
from hushrec.service.recommender.api import Overlap, Quota, Token

_DEVICE_OF_TOKEN = "tokens"
_TOKEN_OF_DEVICE = "devices"
_SEEN = shelf("last-seen", float)
_KEY_NAMES = "last-key-names-v1"
_QUOTAS = shelf("quotas", Quota)


def issue(records: Records, devices: Iterable[str]) -> dict[str, str]:
    """A new token for each device. It replaces any earlier one."""
    tokens = {device: new_token() for device in devices}
    revoke(records, tokens)
    prints = {device: fingerprint(token) for device, token in tokens.items()}
    records.write(_TOKEN_OF_DEVICE, prints)
    records.write(_DEVICE_OF_TOKEN, {mark.hex(): name.encode() for name, mark in prints.items()})
    return tokens


def revoke(records: Records, devices: Iterable[str]) -> list[str]:
    """Returns the devices that had a token."""
    known = records.read(_TOKEN_OF_DEVICE, list(devices))
    records.drop(_DEVICE_OF_TOKEN, [mark.hex() for mark in known.values()])
    records.drop(_TOKEN_OF_DEVICE, known)
    return list(known)


def device_of(records: Records, token_fingerprint: bytes) -> str:
    for name in records.read(_DEVICE_OF_TOKEN, [token_fingerprint.hex()]).values():
        return name.decode()
    raise Refusal(Cause.UNAUTHORISED, "the device's token is unknown or revoked; get a new one")


def count(records: Records) -> int:
    return len(records.read(_TOKEN_OF_DEVICE))


def tokens(records: Records) -> list[Token]:
    """Those with the most failed proofs come first."""
    seen, rejected = _SEEN.all(records), REJECTIONS.all(records)
    listed = (Token(d, seen.get(d), rejected.get(d, 0)) for d in records.read(_TOKEN_OF_DEVICE))
    return sorted(listed, key=lambda each: (-each.rejected, each.device))


def mark_seen(records: Records, visits: Mapping[str, tuple[float, str]]) -> None:
    """By device: the time, and the name of the keys in its deployment file."""
    records.write(_SEEN.name, {d: _SEEN.format.encode(time) for d, (time, _) in visits.items()})
    records.write(_KEY_NAMES, {d: name.encode() for d, (_, name) in visits.items()})


def overlap(records: Records, previous: AppKeys | None) -> Overlap | None:
    if not previous:
        return None
    old = previous.name.encode()
    devices = [device for device, name in records.read(_KEY_NAMES).items() if name == old]
    return Overlap(previous.until, len(records.read(_TOKEN_OF_DEVICE, devices)))


def set_quota(records: Records, quota: Quota) -> None:
    _QUOTAS.put(records, quota, quota.device or "")


def grant(records: Records, device: str, now: float) -> Grant | None:
    quota = _QUOTAS.get(records, device) or _QUOTAS.get(records)
    if quota is None or quota.items is None:
        return None
    period = quota.days * DAY
    return Grant(quota.items, (now // period + 1) * period)
