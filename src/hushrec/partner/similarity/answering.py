"""A's side of the slides' schemes: B's encrypted ratings, raised to A's similarities."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from gmpy2 import mpz

from hushrec.crypto.paillier.integers import byte_length, product, product_of_powers
from hushrec.crypto.paillier.keys import EncryptedVector, PublicKey
from hushrec.data.profiles import Floats, Positions
from hushrec.partner import messages as m
from hushrec.partner.company import Company, digest_of
from hushrec.partner.records import HostPolicy, log, use, used
from hushrec.partner.schemes import TASTES, scheme_named
from hushrec.partner.similarity.formulas import Quadrature, distances, normalised, quadrature
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Records, Store, shelf

_SHEETS = shelf("partner-sheets", m.Sheet)
_ORDER = shelf("partner-sheet-order", list[str])
_MOST_LOOSE = 4


def weight_total(people: int) -> int:
    """What A's whole-number similarities add up to, at most."""
    return (1 << max(24, 16 + people.bit_length())) - 1


def whole_weights(similarities: Floats) -> list[int]:
    """Normalised similarities as whole numbers. None rounds to zero, so no rater is lost."""
    count = len(similarities)
    weights: list[int] = (
        np.ceil(normalised(similarities) * (weight_total(count) - count - 1)).astype(int).tolist()
    )
    return weights


@dataclass(frozen=True)
class Shared:
    """A roster, and each of its customers' rows in a company's data: -1 for one who has left."""

    name: bytes
    customers: list[str]
    rows: Positions

    @property
    def mostly_gone(self) -> bool:
        return bool(2 * (self.rows < 0).sum() > len(self.rows))


class Answerer:
    def __init__(self, company: Company, store: Store, policy: HostPolicy) -> None:
        self._company, self._store, self._policy = company, store, policy
        self._span = company.scale.span if policy.predictions else 0.0
        self._held: tuple[bytes, list[mpz]] = b"", []
        self._expected: tuple[PublicKey, int] | None = None

    def prepare(self) -> None:
        """Make the zeros that will re-randomise another answer like the last."""
        if expected := self._expected:
            expected[0].zeros.prepare(expected[1])

    def announce(self, sheet: m.Sheet, shared: Shared) -> list[int]:
        """Returns the numbers of the parts that A still needs."""
        self._check(sheet, len(shared.rows))
        _require_present(shared)
        name = sheet.name.hex()
        with self._store.transaction() as records:
            if (known := _SHEETS.get(records, name)) is None:
                self._require_left(records, sheet)
                self._make_room(records, sheet)
            elif _SHEETS.format.encode(known) != _SHEETS.format.encode(sheet):
                raise _altered()
            have = records.read(f"partner-sheet-{name}-arrived")
        return [part for part in range(self._parts(sheet)) if str(part) not in have]

    def receive(self, part: m.Part) -> bool:
        name, key = part.of.hex(), str(part.number)
        with self._store.transaction() as records:
            sheet = self._sheet(records, part.of)
            size = byte_length(PublicKey.from_bytes(sheet.key).square)
            count = self._count_in(sheet, part.number)
            if count <= 0 or len(part.data) != count * size:
                raise m.malformed("a part has the wrong number of ciphertexts")
            rows = shelf(f"partner-sheet-{name}-rows", bytes)
            if rows.get(records, key) not in (None, part.data):
                raise _altered()
            rows.put(records, part.data, key)
            records.write(f"partner-sheet-{name}-arrived", {key: b""})
        return True

    def sheet_of(self, question: m.Question) -> m.Sheet:
        with self._store.snapshot() as records:
            return self._sheet(records, question.sheet)

    def answer(self, question: m.Question, sheet: m.Sheet, shared: Shared) -> bytes:
        """Σ weight · row under encryption, re-randomised. It is counted before it is sent."""
        self._policy.require(sheet.scheme)
        _require_present(shared)
        if question.customer >= len(shared.rows):
            raise m.malformed("there is no such customer")
        key, layout = PublicKey.from_bytes(sheet.key), sheet.layout
        numbers = self._ciphertexts(sheet, key)
        self._charge(question, sheet, shared.customers[question.customer])
        # Many people lie at the same distance: multiply their rows first, and raise them once.
        alike: defaultdict[int, list[int]] = defaultdict(list)
        for row, weight in enumerate(self._weights(question.customer, sheet, shared)):
            if weight:
                alike[weight].append(row * layout.count)

        def total(column: int) -> mpz:
            bases = [
                product([numbers[row + column] for row in rows], key.square)
                for rows in alike.values()
            ]
            return product_of_powers(bases, list(alike), key.square)

        if scheme_named(sheet.scheme).precomputed:
            self._expected = key, layout.count
        totals = [total(column) for column in range(layout.count)]
        return EncryptedVector(key, layout, totals, layout.capacity).to_bytes()

    def _weights(self, customer: int, sheet: m.Sheet, shared: Shared) -> list[int]:
        at_a = distances(self._company, shared.rows[customer]).of(shared.rows[sheet.people])
        if not scheme_named(sheet.scheme).joint:
            return whole_weights(at_a.similarities)
        rule = self._rule(sheet)
        weights: list[int] = (
            np.rint(rule.left(at_a).ravel() * 2.0**rule.fraction_bits).astype(np.int64).tolist()
        )
        return weights

    def _charge(self, question: m.Question, sheet: m.Sheet, customer: str) -> None:
        """The same question on the same sheet and data tells nothing new, and is free."""
        asked = f"partner-sheet-{sheet.name.hex()}-asked"
        key = digest_of(self._company.digest, str(question.customer).encode()).hex()
        with self._store.transaction() as records:
            self._sheet(records, sheet.name)
            if not records.read(asked, [key]):
                count = self._require_left(records, sheet)
                use(records, sheet.scheme, count)
                records.write(asked, {key: b""})
                log(records, "A", sheet.scheme, f"released {count:,} predictions for {customer}")

    def _require_left(self, records: Records, sheet: m.Sheet) -> int:
        count = sheet.layout.length // 2
        left = self._policy.predictions[sheet.scheme] - used(records, sheet.scheme)
        require_left(sheet.scheme, count, left)
        return count

    def _ciphertexts(self, sheet: m.Sheet, key: PublicKey) -> list[mpz]:
        name, numbers = self._held
        if name == sheet.name:
            return numbers
        with self._store.snapshot() as records:
            parts = shelf(f"partner-sheet-{sheet.name.hex()}-rows", bytes).all(records)
        if len(parts) < self._parts(sheet):
            raise Refusal(Cause.CONFLICT, "some ciphertexts are missing; ask again")
        numbers = []
        for part in range(len(parts)):
            numbers += key.read_units(parts.pop(str(part)), self._count_in(sheet, part))
        if sheet.kept:
            self._held = sheet.name, numbers
        return numbers

    def _check(self, sheet: m.Sheet, shared: int) -> None:
        self._policy.require(sheet.scheme)
        key, layout, scheme = PublicKey.from_bytes(sheet.key), sheet.layout, sheet.scheme
        people = m.checked_positions(sheet.people, shared)
        fewest = 1 if scheme_named(scheme).nearest else max(shared - 1, 1)
        if scheme == TASTES or len(people) < fewest:
            raise m.malformed("a sheet does not suit its scheme")
        if not layout.suits(key.bits) or layout.checksum or layout.length < 2 or layout.length % 2:
            raise m.malformed("a sheet has an impossible packing")
        require_size(self._total(sheet), key)

    def _make_room(self, records: Records, sheet: m.Sheet) -> None:
        """A holds one kept sheet, and the latest few others."""
        kind = "kept" if sheet.kept else "loose"
        names = [*(_ORDER.get(records, kind) or []), sheet.name.hex()]
        while len(names) > (1 if sheet.kept else _MOST_LOOSE):
            old = names.pop(0)
            records.drop(_SHEETS.name, [old])
            for contents in ("rows", "arrived", "asked"):
                records.drop(f"partner-sheet-{old}-{contents}")
        _ORDER.put(records, names, kind)
        _SHEETS.put(records, sheet, sheet.name.hex())
        if sheet.kept:
            self._held = b"", []

    def _sheet(self, records: Records, name: bytes) -> m.Sheet:
        if (sheet := _SHEETS.get(records, name.hex())) is None:
            raise Refusal(Cause.NOT_FOUND, "A no longer has these ciphertexts; ask again")
        return sheet

    def _rule(self, sheet: m.Sheet) -> Quadrature:
        return quadrature(self._span, len(self._company.catalogue) + sheet.items_at_b)

    def _total(self, sheet: m.Sheet) -> int:
        rows = self._rule(sheet).terms if scheme_named(sheet.scheme).joint else 1
        return len(sheet.people) * rows * sheet.layout.count

    def _parts(self, sheet: m.Sheet) -> int:
        return -(-self._total(sheet) // m.CIPHERTEXTS_PER_MESSAGE)

    def _count_in(self, sheet: m.Sheet, part: int) -> int:
        return min(self._total(sheet) - part * m.CIPHERTEXTS_PER_MESSAGE, m.CIPHERTEXTS_PER_MESSAGE)


def require_left(scheme: str, needed: int, left: int) -> None:
    if needed > left:
        raise Refusal(
            Cause.OVER_QUOTA,
            f"this takes {needed:,} predictions, and A allows {max(left, 0):,} more under "
            f"{scheme}; ask for less, or A can raise the limit with --allow {scheme}=LIMIT",
        )


def require_size(ciphertexts: int, key: PublicKey) -> None:
    if (size := ciphertexts * byte_length(key.square)) > m.MAX_SHEET_BYTES:
        raise Refusal(
            Cause.TOO_LARGE,
            f"this question takes {size / 2**30:,.1f} GiB of ciphertexts, and the limit is 1 GiB; "
            "ask about fewer items, or use the scheme nearest or tastes",
        )


def _require_present(shared: Shared) -> None:
    if shared.mostly_gone:
        raise Refusal(
            Cause.CONFLICT,
            "the file that A serves lacks most of the matched customers; "
            "A should check it, or else use `partner match --again`",
        )


def _altered() -> Refusal:
    return Refusal(Cause.ALTERED_RETRY, "a repeated sheet differs from the first; ask again")
