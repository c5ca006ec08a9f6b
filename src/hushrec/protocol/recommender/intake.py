"""How the recommender counts each report exactly once, without keeping any single vector."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter

import msgspec
from xxhash import xxh3_128_digest

from hushrec.errors import FormatError, HushrecError
from hushrec.protocol.messages import REPORT, Report, SealCheck, Ticket
from hushrec.protocol.plan import Plan, Round, Turn
from hushrec.protocol.recommender.training import Training
from hushrec.protocol.refusals import Cause, Refusal, round_closed
from hushrec.protocol.store import Records
from hushrec.protocol.sums.base import Buffer, SecureSum

TOTALS = "totals"
_TAGS = "tags"

CheckSeals = Callable[[SealCheck], list[bytes | None]]
Tags = list[str] | Refusal


class Receipt(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What is kept of a report. The checksum only tells a retry from an altered one."""

    group: int
    ticket: Ticket
    checksum: bytes


_encode = msgspec.msgpack.encode
_decode = msgspec.msgpack.Decoder(Receipt).decode


@dataclass(frozen=True)
class Bundle:
    """Reports of one round and group, already added up. They count together or not at all.

    An upload is a bundle of one. A simulation bundles more, so that cores can share the adding.
    """

    plan: bytes
    turn: Turn
    group: int
    receipts: dict[str, Receipt]
    total: Buffer


def bundle(
    round: Round, secure_sum: SecureSum, group: int, reports: Iterable[tuple[str, Report]]
) -> Bundle:
    """Check and add reports, by device. Only one is held at a time."""
    if group >= secure_sum.groups:
        raise FormatError(f"there is no group {group}")
    receipts: dict[str, Receipt] = {}
    expected = (round.plan.digest, round.turn, group)

    def vectors() -> Iterator[Buffer]:
        for device, report in reports:
            if (report.plan, report.turn, report.group) != expected:
                raise FormatError("a report does not belong to the round and step that it names")
            if device in receipts:
                raise FormatError("a device's report comes twice")
            receipts[device] = Receipt(group, report.ticket, xxh3_128_digest(report.vector))
            yield report.vector

    total = secure_sum.add(round, group, vectors())
    return Bundle(round.plan.digest, round.turn, group, receipts, total)


def uploaded(
    training: Training | None, secure_sum: SecureSum, device: str, body: bytes
) -> Bundle | Refusal:
    try:
        report = REPORT.decode(body)
        if not training or report.plan != training.plan.digest:
            return round_closed()
        round = training.plan.round(report.turn)
        return bundle(round, secure_sum, report.group, [(device, report)])
    except HushrecError as error:
        return Refusal(Cause.MALFORMED, str(error))


def tags_of(plan: Plan, bundles: Sequence[Bundle], check_seals: CheckSeals | None) -> list[Tags]:
    """Name each report, so that a copy is known: the helper refuses a set with one twice."""
    tickets = [[receipt.ticket for receipt in each.receipts.values()] for each in bundles]
    if check_seals is None:
        return [[ticket.nonce.hex() for ticket in own] for own in tickets]
    try:
        found = iter(check_seals(SealCheck(plan.digest, [t.seal for own in tickets for t in own])))
    except Refusal as refusal:
        away = Refusal(Cause.UNAVAILABLE, f"the helper cannot check seals: {refusal}")
        return [away] * len(bundles)

    def opened(count: int) -> Tags:
        tags = [tag.hex() for tag in islice(found, count) if tag]
        if len(tags) == count:
            return tags
        return Refusal(Cause.BAD_SEAL, "the helper cannot open the seal; check the deployment file")

    return [opened(len(own)) for own in tickets]


def admit(
    records: Records,
    training: Training,
    secure_sum: SecureSum,
    bundles: Sequence[Bundle],
    tags: Sequence[Tags],
) -> list[Refusal | None]:
    """Add the bundles that may count to the totals and to `training.cohorts`."""
    plan = training.plan
    known = _earlier_receipts(records, bundles)
    wanted = [tag for own in tags if isinstance(own, list) for tag in own]
    used_before = records.read(_TAGS, wanted).keys()
    used = set(used_before)
    admitted: list[Bundle] = []

    def verdict(each: Bundle, own: Tags) -> Refusal | None:
        earlier = known[each.turn.number]
        if each.plan == plan.digest and not earlier.keys().isdisjoint(each.receipts):
            if all(earlier.get(device) == sent for device, sent in each.receipts.items()):
                return None
            return Refusal(Cause.ALTERED_RETRY, "this device sent another report in this round")
        is_open = (each.plan, each.turn, "open") == (plan.digest, training.turn, training.phase)
        if not is_open or sum(training.cohorts) + len(each.receipts) > plan.max_cohort:
            return round_closed()
        if isinstance(own, Refusal):
            return own
        if not used.isdisjoint(own) or len(set(own)) < len(own):
            return Refusal(Cause.REPEATED_REPORT, "this report came from another device too")
        earlier.update(each.receipts)
        used.update(own)
        admitted.append(each)
        training.cohorts[each.group] += len(each.receipts)
        return None

    verdicts = [verdict(each, own) for each, own in zip(bundles, tags, strict=True)]
    records.write(_TAGS, dict.fromkeys(used - used_before, b""))
    _record(records, training.round, secure_sum, admitted)
    return verdicts


def tickets(records: Records, number: int, group: int) -> list[Ticket]:
    """Sorted by their random nonces, so that the order does not say who is who."""
    receipts = map(_decode, records.read(_receipts(number)).values())
    return sorted((r.ticket for r in receipts if r.group == group), key=attrgetter("nonce"))


def clear_totals(records: Records) -> None:
    records.drop(TOTALS)
    records.drop(_TAGS)


def clear_receipts(records: Records, training: Training) -> None:
    """Receipts outlive their round, so that a late retry still learns that it counted."""
    for number in range(training.turn.number + 1):
        records.drop(_receipts(number))


def _receipts(number: int) -> str:
    """Receipts are many and small, so the shelf's name carries their format's version."""
    return f"receipts-v1/{number}"


def _earlier_receipts(records: Records, bundles: Sequence[Bundle]) -> dict[int, dict[str, Receipt]]:
    devices = defaultdict[int, list[str]](list)
    for each in bundles:
        devices[each.turn.number] += each.receipts
    return {
        number: {key: _decode(r) for key, r in records.read(_receipts(number), keys).items()}
        for number, keys in devices.items()
    }


def _record(records: Records, round: Round, secure_sum: SecureSum, bundles: list[Bundle]) -> None:
    receipts = {device: _encode(r) for each in bundles for device, r in each.receipts.items()}
    records.write(_receipts(round.number), receipts)
    for group in {each.group for each in bundles}:
        parts: list[Buffer] = [*records.read(TOTALS, [str(group)]).values()]
        parts += [each.total for each in bundles if each.group == group]
        records.write(TOTALS, {str(group): bytes(secure_sum.add(round, group, parts))})
