"""B's side of the slides' schemes: its ratings go out encrypted, and weighted sums come back."""

import os
from collections import Counter
from collections.abc import Callable
from functools import cached_property

import numpy as np
from gmpy2 import mpz

from hushrec.crypto.packing import Layout
from hushrec.crypto.paillier.integers import join, split
from hushrec.crypto.paillier.keys import EncryptedVector, PrivateKey
from hushrec.data.profiles import Floats, Positions
from hushrec.partner import messages as m
from hushrec.partner.company import Company, digest_of
from hushrec.partner.records import log
from hushrec.partner.schemes import Scheme
from hushrec.partner.similarity.answering import Shared, require_size, weight_total
from hushrec.partner.similarity.formulas import Distances, quadrature
from hushrec.protocol.store import Records, Store, shelf

_KEPT = shelf("partner-kept-sheet", tuple[bytes, bytes])
_FINE_LEVELS = 2**20 - 1
_ZEROS_PER_RECORD = 512


class Zeros:
    """Encryptions of zero, made ahead. Each leaves the store before it is used, so none repeats."""

    def __init__(self, key: PrivateKey, store: Store) -> None:
        self._key, self._store, self._square = key, store, key.public.square
        self._shelf = shelf(f"partner-zeros-{key.public.id.hex()}", bytes)
        self._sizes = shelf(f"partner-zeros-{key.public.id.hex()}-sizes", list[int])

    def __len__(self) -> int:
        with self._store.snapshot() as records:
            return sum(self._sizes.get(records) or [])

    def fresh(self, count: int) -> list[mpz]:
        return list(self._key.encrypt_each(np.zeros(count, int), 0).numbers) if count else []

    def prepare(self, count: int, progress: Callable[[str, float], None]) -> None:
        """Fill the pool up to `count`."""
        self._key.prepare_encryption(missing := max(count - len(self), 0))
        for done in range(0, missing, _ZEROS_PER_RECORD):
            zeros = self.fresh(min(_ZEROS_PER_RECORD, missing - done))
            with self._store.transaction() as records:
                self._push(records, self._sizes.get(records) or [], zeros)
            progress("Encrypting zeros", (done + len(zeros)) / missing)

    def take(self, count: int) -> list[mpz]:
        """`count` zeros, or as many as are left."""
        taken: list[mpz] = []
        with self._store.transaction() as records:
            sizes = self._sizes.get(records) or []
            while sizes and len(taken) < count:
                size, last = sizes.pop(), str(len(sizes))
                taken += split(self._shelf.need(records, last), self._square, size)
                records.drop(self._shelf.name, [last])
            self._push(records, sizes, taken[count:])
        return taken[:count]

    def _push(self, records: Records, sizes: list[int], zeros: list[mpz]) -> None:
        if zeros:
            self._shelf.put(records, join(zeros, self._square), str(len(sizes)))
            sizes.append(len(zeros))
        self._sizes.put(records, sizes)


class Asker:
    """`counts` has the operations of the questions so far, as the slides count them."""

    def __init__(
        self,
        company: Company,
        store: Store,
        send: m.Send,
        key: PrivateKey,
        scheme: Scheme,
        shared: Shared,
        items_at_a: int,
    ) -> None:
        self._company, self._store, self._send, self._key = company, store, send, key
        self._scheme, self._shared = scheme, shared
        self._rule = quadrature(company.scale.span, items_at_a + len(company.catalogue))
        self._zeros, self._announced = Zeros(key, store), False
        self.counts = Counter[str]()

    def __call__(
        self, customer: int, people: Positions, at_b: Distances, items: Positions
    ) -> Floats:
        """Σ s·r and Σ s over `people` for each item, with A's similarities or the joined ones."""
        scheme, whole = self._scheme, len(items) == len(self._company.catalogue)
        # Only the whole catalogue is kept: reusing any other sheet would show A that items repeat.
        if kept := whole and not (scheme.nearest or scheme.joint):
            people = np.arange(len(self._shared.rows))
        layout, factors = self._plan(len(people), len(items), at_b)
        rows = len(people) * len(factors[0])
        require_size(rows * layout.count, self._key.public)
        name = self._kept_name() if kept else os.urandom(16)
        if not (kept and self._announced):
            self._upload(name, people, items, layout, factors, kept)
            self._announced |= kept
        with self._store.transaction() as records:
            who = self._shared.customers[customer]
            log(records, "B", scheme.name, f"asked for {len(items):,} predictions for {who}")
        reply = m.QUESTION(self._send, m.Question(name, customer))
        totals = EncryptedVector.from_bytes(reply, self._key.public, length=layout.length)
        if totals.layout != layout:
            raise m.malformed("an answer is packed unlike its question")
        terms = rows * layout.count
        self.counts.update(products=terms, powers=terms, decryptions=layout.count)
        levels, weights = self._key.decrypt(totals).astype(np.float64).reshape(-1, 2).T
        scale = self._company.scale
        sums: Floats = np.array([scale.low * weights + levels * scale.span / self._levels, weights])
        return sums / 4.0**self._rule.fraction_bits if scheme.joint else sums

    def ciphertexts(self, people: int, items: int) -> int:
        """How many a question sends, unless A holds them already."""
        rows = self._rule.terms if self._scheme.joint else 1
        return people * rows * self._layout(people, items).count

    def _layout(self, people: int, items: int) -> Layout:
        # A joined similarity is at most 1, with room to spare for rounding.
        joint = 2 * people << 2 * self._rule.fraction_bits
        total = joint if self._scheme.joint else weight_total(people)
        # A's weights add up to `total` at most, so no slot can overflow.
        layout = Layout.plan(self._key.public.bits, 2 * items, total * self._levels)
        return layout.without_checksum()

    def _plan(self, people: int, items: int, at_b: Distances) -> tuple[Layout, list[list[int]]]:
        """The packing, and for each person the factors of their rows."""
        if not self._scheme.joint:
            return self._layout(people, items), [[1]] * people
        factors = np.rint(self._rule.right(at_b) * 2.0**self._rule.fraction_bits)
        return self._layout(people, items), factors.astype(np.int64).tolist()

    def _upload(
        self,
        name: bytes,
        people: Positions,
        items: Positions,
        layout: Layout,
        factors: list[list[int]],
        kept: bool,
    ) -> None:
        public, size = self._key.public, m.CIPHERTEXTS_PER_MESSAGE
        sheet = m.Sheet(
            name=name,
            roster=self._shared.name,
            scheme=self._scheme.name,
            key=public.to_bytes(),
            layout=layout,
            people=people.astype(np.int32),
            items_at_b=len(self._company.catalogue),
            kept=kept,
        )
        if not (needed := m.SHEET(self._send, sheet)):
            return
        plaintexts = [
            mpz(factor * packed)
            for row, own in zip(self._packed(people, items, layout), factors, strict=True)
            for factor in own
            for packed in row
        ]
        for part in needed:
            chosen = plaintexts[part * size : (part + 1) * size]
            zeros = self._zeros.take(len(chosen)) if self._scheme.precomputed else []
            self.counts.update(encryptions=len(chosen) - len(zeros), products=len(zeros))
            zeros += self._zeros.fresh(len(chosen) - len(zeros))
            m.ROWS(self._send, m.Part(name, part, join(public.shift(zeros, chosen), public.square)))

    def _packed(self, people: Positions, items: Positions, layout: Layout) -> list[list[int]]:
        """Each person's plaintexts. Most slots are empty, so only the ratings are visited."""
        company = self._company
        places = np.full(len(company.catalogue), -1)
        places[items] = np.arange(len(items))
        own = company.profiles.take(self._shared.rows[people])
        own = own.keep(places[own.items] >= 0)
        levels = np.rint((own.values - company.scale.low) * (self._levels / company.scale.span))
        rows = [[0] * layout.count for _ in range(len(people))]
        for slots, values in (
            (2 * places[own.items], levels.astype(np.int64).tolist()),
            (2 * places[own.items] + 1, [1] * len(levels)),
        ):
            columns, slots = np.divmod(slots, layout.slots)
            entries = own.owners.tolist(), columns.tolist(), (slots * layout.width).tolist(), values
            for person, column, shift, value in zip(*entries, strict=True):
                rows[person][column] += value << shift
        return rows

    @cached_property
    def _levels(self) -> int:
        """Ratings travel as whole steps above the scale's low end."""
        scale = self._company.scale
        steps = round(scale.span / scale.step) if scale.step else _FINE_LEVELS
        exact = (self._company.profiles.values - scale.low) * (steps / scale.span)
        return steps if np.abs(exact - np.rint(exact)).max() < 1e-9 else _FINE_LEVELS

    def _kept_name(self) -> bytes:
        """A random name, for as long as the sheet's contents stay the same."""
        key, scheme = self._key.public.id, self._scheme.name.encode()
        contents = digest_of(self._company.digest, self._shared.name, key, scheme)
        with self._store.transaction() as records:
            if (kept := _KEPT.get(records)) is None or kept[0] != contents:
                _KEPT.put(records, kept := (contents, os.urandom(16)))
        return kept[1]
