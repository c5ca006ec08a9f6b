"""How the recommender counts each report exactly once, without keeping any single vector."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from operator import attrgetter

import msgspec
from xxhash import xxh3_128_digest

from hushrec.errors import FormatError
from hushrec.protocol.helper import HelperCalls
from hushrec.protocol.messages import Check, Report, Ticket
from hushrec.protocol.plan import Round, Track, Turn
from hushrec.protocol.recommender.records import Locked
from hushrec.protocol.recommender.training import Training
from hushrec.protocol.refusals import Cause, Refusal, round_closed
from hushrec.protocol.store import Records, shelf
from hushrec.protocol.sums.base import Buffer, SecureSum

REJECTIONS = shelf("rejections", int)
"""By device: how many of its reports failed their proof."""

_FAILED = b"!"
"""Follows the checksum in the receipt of a report that failed its proof."""

_encode = msgspec.msgpack.encode
_decode = msgspec.msgpack.Decoder(tuple[int, Ticket]).decode


class Bundle(msgspec.Struct, gc=False):
    """`size` reports of one round and group, already added up. They count together or not at all.

    An upload is a bundle of one. A simulation bundles more, so that cores can share the adding,
    and lists no reports if the sum hides nothing. A receipt only tells a retry from an altered one.
    """

    plan: bytes
    turn: Turn
    group: int
    size: int
    total: memoryview
    receipts: dict[str, bytes] = {}
    tickets: list[Ticket] = []
    findings: list[bytes] = []


Checked = dict[str, Ticket] | Refusal
"""A bundle's tickets by the tags that tell a copy, or why it cannot count."""


def bundle(
    round: Round,
    secure_sum: SecureSum,
    group: int,
    reports: Iterable[tuple[str, Report]],
    key: bytes | None,
) -> Bundle:
    """Add reports, by device, and examine them if the verification `key` is given."""
    if group >= secure_sum.groups:
        raise FormatError(f"there is no group {group}")
    made = Bundle(round.plan.digest, round.turn, group, 0, memoryview(b""))
    coming = iter(reports)

    def shares() -> Iterator[Buffer]:
        while few := list(islice(coming, secure_sum.examined_together)):
            for device, report in few:
                if (report.plan, report.turn, report.group) != (made.plan, made.turn, group):
                    raise FormatError("a report does not belong to the round that it names")
                if device in made.receipts:
                    raise FormatError("a device's report comes twice")
                made.receipts[device] = _checksum(report)
                made.tickets.append(report.ticket)
                yield secure_sum.share(round, report.vector)
            if key is not None:
                made.findings += secure_sum.examine(round, key, [report for _, report in few])

    made.total = memoryview(secure_sum.add(round, group, shares()))
    made.size = len(made.tickets)
    return made


def checked(
    round: Round, secure_sum: SecureSum, bundles: Sequence[Bundle], helper: HelperCalls | None
) -> list[Checked]:
    """Have the helper check the examined bundles of this round, if the sum calls for that."""
    if not (secure_sum.sealed and helper and bundles):
        return [{ticket.nonce.hex(): ticket for ticket in each.tickets} for each in bundles]
    tickets = [ticket for each in bundles for ticket in each.tickets]
    findings = [finding for each in bundles for finding in each.findings]
    try:
        verdicts = iter(helper.check(Check(round.plan.encoded, round.turn, tickets, findings)))
    except Refusal as refusal:
        away = Refusal(Cause.UNAVAILABLE, f"the helper cannot check reports: {refusal}")
        return [away] * len(bundles)

    def outcome(each: Bundle) -> Checked:
        own, named = list(islice(verdicts, each.size)), {}
        for at, verdict in enumerate(own):
            if verdict is None:
                break
            if not secure_sum.accepts(round, each.findings[at], verdict):
                return _bad_proof()
            ticket = each.tickets[at]
            named[verdict.tag.hex()] = Ticket(ticket.nonce, ticket.seal, verdict.voucher)
        if len(own) < each.size or not all(own):
            return Refusal(Cause.BAD_SEAL, "the helper cannot open the seal; check the deployment")
        return named

    return list(map(outcome, bundles))


def admit(
    records: Records,
    training: Training,
    secure_sum: SecureSum,
    totals: Locked | None,
    bundles: Sequence[Bundle],
    outcomes: Sequence[Checked],
) -> list[Refusal | None]:
    """Add the bundles that may count to the totals and to `training.cohorts`."""
    plan, track = training.plan, training.plan.track
    known = {
        number: receipts(records, track, number, [d for each in bundles for d in each.receipts])
        for number in {each.turn.number for each in bundles}
    }
    wanted = [tag for own in outcomes if isinstance(own, dict) for tag in own]
    used = set(records.read(_tickets(track), wanted))
    admitted: list[Bundle] = []
    new_receipts: dict[str, bytes] = {}
    new_tickets: dict[str, bytes] = {}

    def verdict(each: Bundle, own: Checked) -> Refusal | None:
        earlier = known[each.turn.number]
        if each.plan == plan.digest and not earlier.keys().isdisjoint(each.receipts):
            return _retried(each, earlier)
        is_open = (each.plan, each.turn, "open") == (plan.digest, training.turn, training.phase)
        if not is_open or sum(training.cohorts) + each.size > plan.max_cohort:
            return round_closed()
        if isinstance(own, Refusal):
            if own.cause is Cause.BAD_PROOF:
                # One try: a second would double a cheater's chance.
                earlier.update(failed := {d: r + _FAILED for d, r in each.receipts.items()})
                new_receipts.update(failed)
                _count_rejections(records, training, failed)
            return own
        if not used.isdisjoint(own) or len(own) < len(each.tickets):
            return Refusal(Cause.REPEATED_REPORT, "this report came from another device too")
        earlier.update(each.receipts)
        new_receipts.update(each.receipts)
        used.update(own)
        new_tickets.update({tag: _encode((each.group, ticket)) for tag, ticket in own.items()})
        admitted.append(each)
        training.cohorts[each.group] += each.size
        return None

    verdicts = [verdict(each, own) for each, own in zip(bundles, outcomes, strict=True)]
    records.write(_receipts(track, training.turn.number), new_receipts)
    for group in {each.group for each in admitted}:
        assert totals, "an open round has a key"
        parts: list[Buffer] = [each.total for each in admitted if each.group == group]
        parts += totals.read(records, [group]).values()
        totals.write(records, group, secure_sum.add(training.round, group, parts))
    records.write(_tickets(track), new_tickets)
    return verdicts


def receipts(records: Records, track: Track, number: int, devices: list[str]) -> dict[str, bytes]:
    """Of those devices that have used their turn in this round."""
    return records.read(_receipts(track, number), devices)


def tickets(records: Records, track: Track, group: int) -> list[Ticket]:
    """Sorted by their random nonces, so that the order does not say who is who."""
    stored = map(_decode, records.read(_tickets(track)).values())
    return sorted((ticket for own, ticket in stored if own == group), key=attrgetter("nonce"))


def clear_tickets(records: Records, track: Track) -> None:
    records.drop(_tickets(track))


def clear_receipts(records: Records, training: Training) -> None:
    """Receipts outlive their round, so that a late retry still learns that it counted."""
    for number in range(training.turn.number + 1):
        records.drop(_receipts(training.plan.track, number))


def _checksum(report: Report) -> bytes:
    return xxh3_128_digest(_encode((report.group, report.ticket, xxh3_128_digest(report.vector))))


def _retried(each: Bundle, earlier: dict[str, bytes]) -> Refusal | None:
    if all(earlier.get(device) == sent for device, sent in each.receipts.items()):
        return None
    if all(earlier.get(device) == sent + _FAILED for device, sent in each.receipts.items()):
        return _bad_proof()
    return Refusal(Cause.ALTERED_RETRY, "this device sent another report in this round")


def _count_rejections(records: Records, training: Training, devices: Iterable[str]) -> None:
    for device in devices:
        training.rejected += 1
        REJECTIONS.put(records, (REJECTIONS.get(records, device) or 0) + 1, device)


def _bad_proof() -> Refusal:
    return Refusal(
        Cause.BAD_PROOF, "the report's proof failed, which uses up this device's turn in the round"
    )


def _receipts(track: Track, number: int) -> str:
    """Receipts and tickets are many and small, so the shelf's name carries their version."""
    return f"receipts-v2/{track}/{number}"


def _tickets(track: Track) -> str:
    return f"tickets-v2/{track}"
