"""Finding the shared customers: first how many, and then, if both go on, which.

    begin     B and A each draw a fresh secret and shuffle their ids.
    swap      They exchange blinded points, and each tags the other's.
    tags      A returns its tags of B's points, sorted. B counts the ones that it has too.
    size      B tells A the count. So far neither can tell whose tags they are.
    matches   B says which of A's points matched, and A says which of B's.
    confirm   B shows a hash of the shared ids.

Both sides store a run as it goes, so it resumes after either one stops.
"""

import os
from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from hushrec.cores import spread
from hushrec.crypto import intersection as psi
from hushrec.data.profiles import Positions
from hushrec.partner import messages as m
from hushrec.partner.company import Company, digest_of
from hushrec.partner.messages import Limits, Side
from hushrec.partner.records import log, use, used
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Records, Store, shelf

RUNS = "runs"

_MATCHED_IDS = shelf("partner-matched-ids", bytes)

Progress = Callable[[str, float], None]


class Roster(msgspec.Struct, frozen=True):
    """The shared customers, sorted. Later messages give a customer as a place in it."""

    name: bytes
    customers: list[str]

    @classmethod
    def of(cls, run: bytes, customers: list[str]) -> "Roster":
        ordered = sorted(customers)
        return cls(digest_of(run, msgspec.msgpack.encode(ordered)), ordered)


class _Run(msgspec.Struct, kw_only=True):
    name: bytes
    secret: bytes
    ids: bytes
    """A hash of this side's ids."""
    own: int
    theirs: int
    shared: int | None = None
    matches: bytes = b""
    """At A, a hash of B's `Matches`."""

    @property
    def parts(self) -> int:
        return -(-max(self.own, self.theirs) // m.IDS_PER_MESSAGE)

    def require_points(self, part: int, points: bytes) -> None:
        count = min(max(self.theirs - part * m.IDS_PER_MESSAGE, 0), m.IDS_PER_MESSAGE)
        if part >= self.parts or len(points) != count * psi.POINT_BYTES:
            raise m.malformed("a part has the wrong number of points")


class _Matcher:
    side: Side

    def __init__(self, company: Company, store: Store, limits: Limits) -> None:
        self._company, self._store, self._limits = company, store, limits
        self._run = shelf(f"partner-{self.side}-run", _Run)
        self._ids = shelf(f"partner-{self.side}-ids", list[str])
        self._tags = shelf(f"partner-{self.side}-tags", bytes)
        self._roster = shelf(f"partner-{self.side}-roster", Roster)
        self._proposed = shelf(f"partner-{self.side}-proposed", Roster)

    def roster(self) -> Roster | None:
        with self._store.snapshot() as records:
            return self._roster.get(records)

    def _ids_digest(self) -> bytes:
        return digest_of(msgspec.msgpack.encode(self._company.customers.ids))

    def _start(self, records: Records, name: bytes, theirs: int) -> _Run:
        self._limits.admit(self.side, used(records, RUNS), theirs)
        use(records, RUNS)
        self._forget(records)
        ids = self._company.customers.ids
        run = _Run(
            name=name, secret=psi.new_secret(), ids=self._ids_digest(), own=len(ids), theirs=theirs
        )
        order, size = psi.shuffled(len(ids)).tolist(), m.IDS_PER_MESSAGE
        for part in range(run.parts):
            chosen = [ids[at] for at in order[part * size : (part + 1) * size]]
            self._ids.put(records, chosen, str(part))
        self._run.put(records, run)
        log(records, self.side, "match", f"began, {run.own:,} own ids against {theirs:,}")
        return run

    def _all_tags(self, records: Records, run: _Run) -> bytes:
        parts = self._tags.all(records)
        if len(parts) < run.parts:
            raise Refusal(Cause.CONFLICT, "some points are missing; run `partner match` again")
        return b"".join(parts[str(part)] for part in range(run.parts))

    def _named(self, records: Records, run: _Run, positions: Positions) -> Roster:
        parts = self._ids.all(records)
        places = (divmod(at, m.IDS_PER_MESSAGE) for at in positions.tolist())
        return Roster.of(run.name, [parts[str(part)][at] for part, at in places])

    def _sized(self, records: Records, run: _Run, shared: int) -> None:
        if run.shared is None:
            run.shared = shared
            self._run.put(records, run)
            log(records, self.side, "match", f"{shared:,} customers are shared")

    def _finish(self, records: Records, roster: Roster) -> None:
        self._roster.put(records, roster)
        self._forget(records)
        outcome = "both learned who they are" if roster.customers else "nobody was named"
        log(records, self.side, "match", f"ended: {outcome}")

    def _forget(self, records: Records) -> None:
        for kept in (self._run, self._ids, self._tags, self._proposed):
            records.drop(kept.name)


class MatcherA(_Matcher):
    side = "A"

    def begin(self, begin: m.Begin) -> int:
        """Returns the number of A's customers."""
        self._company.terms().require_same(begin.terms)
        with self._store.transaction() as records:
            run = self._run.get(records)
            if run is None or run.name != begin.run:
                run = self._start(records, begin.run, begin.customers)
            return run.own

    def swap(self, part: m.Part) -> bytes:
        key = str(part.number)
        with self._store.snapshot() as records:
            run = self._current(records, part.of)
            run.require_points(part.number, part.data)
            ids = self._ids.need(records, key)
        tags = psi.tagged(run.secret, part.data)
        with self._store.transaction() as records:
            self._current(records, part.of)
            if self._tags.get(records, key) not in (None, tags):
                raise _altered()
            self._tags.put(records, tags, key)
        return psi.blinded(run.secret, ids)

    def tags(self, name: bytes) -> bytes:
        with self._store.snapshot() as records:
            return psi.sorted_tags(self._all_tags(records, self._current(records, name)))

    def size(self, size: m.Size) -> bool:
        """Returns whether A goes on."""
        with self._store.transaction() as records:
            run = self._current(records, size.run)
            if run.shared not in (None, size.shared):
                raise _altered()
            self._sized(records, run, size.shared)
        return size.shared >= self._limits.min_shared

    def matches(self, matches: m.Matches) -> Positions:
        """Returns where the shared customers lie among B's points."""
        with self._store.transaction() as records:
            run = self._current(records, matches.run)
            if (run.shared or 0) < self._limits.min_shared:
                raise Refusal(Cause.NOT_ALLOWED, "too few are shared; A can lower --min-shared")
            if not self._limits.names:
                raise Refusal(Cause.NOT_ALLOWED, "A allows only the count; it can give --names")
            own = m.checked_positions(matches.positions, run.own)
            theirs = psi.among(self._all_tags(records, run), matches.tags)
            if not len(own) == len(theirs) == run.shared:
                raise m.malformed("the matches are not as many as was said")
            digest = digest_of(own.tobytes(), matches.tags)
            if not run.matches:
                run.matches = digest
                self._run.put(records, run)
                self._proposed.put(records, self._named(records, run, own))
                log(records, self.side, "match", "told B which of its points are shared")
            if run.matches != digest:
                raise _altered()
        return theirs

    def confirm(self, confirm: m.Confirm) -> bool:
        with self._store.transaction() as records:
            if (known := self._roster.get(records)) and known.name == confirm.roster:
                return True
            self._current(records, confirm.run)
            roster = self._proposed.get(records)
            if roster is None or roster.name != confirm.roster:
                raise m.malformed("the two lists of shared customers differ")
            self._finish(records, roster)
        return True

    def _current(self, records: Records, name: bytes) -> _Run:
        run = self._run.get(records)
        if run is None or run.name != name:
            raise Refusal(Cause.NOT_FOUND, "A no longer has this run; use `partner match --again`")
        return run


class MatcherB(_Matcher):
    side = "B"

    def under_way(self) -> bool:
        """Whether a run on the same ids can be resumed."""
        with self._store.snapshot() as records:
            return (run := self._run.get(records)) is not None and run.ids == self._ids_digest()

    def up_to_date(self) -> Roster | None:
        """The roster, if it names somebody and was found with the same ids at B."""
        with self._store.snapshot() as records:
            same = _MATCHED_IDS.get(records) == self._ids_digest()
            roster = self._roster.get(records) if same and not self._run.get(records) else None
        return roster if roster and roster.customers else None

    def abandon(self) -> None:
        with self._store.transaction() as records:
            self._forget(records)

    def count(self, send: m.Send, offer: m.Offer, progress: Progress) -> tuple[int, bool]:
        """How many customers are shared, and whether that reaches both sides' minimum."""
        resumed = self.under_way()
        with self._store.transaction() as records:
            run = self._run.need(records) if resumed else None
            run = run or self._start(records, os.urandom(16), offer.customers)
            done = set(self._tags.all(records))
            named = self._proposed.get(records)
        if named:  # A may have finished already.
            return len(named.customers), True
        if m.BEGIN(send, m.Begin(run.name, self._company.terms(), run.own)) != run.theirs:
            raise Refusal(Cause.CONFLICT, "A's customers have changed; use `partner match --again`")
        left = [part for part in range(run.parts) if str(part) not in done]
        for count, _ in enumerate(spread(lambda part: self._swap(send, run, part), left), 1):
            progress("Matching", (len(done) + count) / run.parts)
        shared = len(self._compare(send, run)[0])
        with self._store.transaction() as records:
            self._sized(records, run, shared)
        goes_on = m.SIZE(send, m.Size(run.name, shared)) and shared >= self._limits.min_shared
        if not goes_on:
            with self._store.transaction() as records:
                self._finish(records, Roster.of(run.name, []))
        return shared, goes_on

    def name(self, send: m.Send) -> Roster:
        """The second step, after `count`: both sides learn who is shared."""
        with self._store.snapshot() as records:
            run, roster = self._run.need(records), self._proposed.get(records)
        if roster is None:
            positions, tags = self._compare(send, run)
            own = m.MATCHES(send, m.Matches(run.name, positions, tags))
            with self._store.transaction() as records:
                roster = self._named(records, run, m.checked_positions(own, run.own))
                self._proposed.put(records, roster)
        m.CONFIRM(send, m.Confirm(run.name, roster.name))
        with self._store.transaction() as records:
            self._finish(records, roster)
            _MATCHED_IDS.put(records, run.ids)
        return roster

    def _swap(self, send: m.Send, run: _Run, part: int) -> None:
        with self._store.snapshot() as records:
            ids: Sequence[str] = self._ids.need(records, str(part))
        points = m.SWAP(send, m.Part(run.name, part, psi.blinded(run.secret, ids)))
        run.require_points(part, points)
        tags = psi.tagged(run.secret, points)
        with self._store.transaction() as records:
            self._tags.put(records, tags, str(part))

    def _compare(self, send: m.Send, run: _Run) -> tuple[Positions, bytes]:
        with self._store.snapshot() as records:
            tags = self._all_tags(records, run)
        positions = psi.among(tags, m.TAGS(send, run.name))
        # In A's order, the tags would pair A's ids with B's points.
        return positions.astype(np.int64), psi.sorted_tags(psi.tags_at(tags, positions))


def _altered() -> Refusal:
    return Refusal(Cause.ALTERED_RETRY, "a repeated message differs; use `partner match --again`")
