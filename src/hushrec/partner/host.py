"""Company A: it turns each of B's requests into a reply."""

from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from hushrec.errors import HushrecError, InputError
from hushrec.partner import messages as m
from hushrec.partner.company import Company
from hushrec.partner.matching import RUNS, MatcherA
from hushrec.partner.records import POLICY, Policy, log, use, used
from hushrec.partner.schemes import TASTES
from hushrec.partner.similarity.answering import Answerer, Shared
from hushrec.partner.tastes.summaries import Basis, noisy
from hushrec.protocol.accounting import mu_of
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Store, shelf


class _Released(msgspec.Struct, frozen=True, array_like=True):
    summary: list[int]
    edition: int
    spent: float
    """The μ² of all this customer's summaries."""


_BASIS = shelf("partner-basis", tuple[m.Terms, Basis])
_RELEASED = shelf("partner-released", _Released)


class Host:
    """Making one stores `policy` as what A has agreed to. `seed` fixes the initial factors."""

    def __init__(
        self, company: Company, store: Store, policy: Policy, *, seed: int | None = None
    ) -> None:
        if len(company.customers) > m.MAX_CUSTOMERS:
            raise InputError(f"a partner has at most {m.MAX_CUSTOMERS:,} customers; use fewer")
        self._company, self._store, self._policy = company, store, policy
        self._matcher = matcher = MatcherA(company, store, policy)
        self._answerer = Answerer(company, store, policy)
        self._known: Shared | None = None
        self._basis = self._settled_basis(seed) if policy.tastes else None
        with store.transaction() as records:
            if POLICY.get(records) != policy:
                POLICY.put(records, policy)
                log(records, "A", "agreed", msgspec.json.encode(policy).decode())
        steps: list[tuple[m.Step[Any, Any], Callable[[Any], Any]]] = [
            (m.HELLO, self._hello),
            (m.BEGIN, matcher.begin),
            (m.SWAP, matcher.swap),
            (m.TAGS, matcher.tags),
            (m.SIZE, matcher.size),
            (m.MATCHES, matcher.matches),
            (m.CONFIRM, self._confirm),
            (m.SUMMARIES, self._summaries),
            (m.SHEET, lambda sheet: self._answerer.announce(sheet, self._shared(sheet.roster))),
            (m.ROWS, self._answerer.receive),
            (m.QUESTION, self._answer),
        ]
        self._steps = {step.name: (step, handle) for step, handle in steps}

    def respond(self, name: str, request: bytes) -> bytes:
        if name not in self._steps:
            raise Refusal(
                Cause.NOT_FOUND, "A knows no such step; use the same hushrec on both sides"
            )
        step, handle = self._steps[name]
        try:
            return step.reply.encode(handle(step.request.decode(request)))
        except HushrecError as error:
            with self._store.transaction() as records:
                log(records, "A", "refused", f"{name}: {error}")
            raise

    def idle(self) -> None:
        """Work that makes the next reply quicker. Call it once a reply is on its way."""
        self._answerer.prepare()

    def _hello(self, hello: m.Hello) -> m.Offer:
        company, policy = self._company, self._policy
        company.terms.require_same(hello.terms)
        if hello.scheme is not None:
            policy.require(hello.scheme)
        with self._store.snapshot() as records:
            return m.Offer(
                customers=len(company.customers),
                items=len(company.catalogue),
                limits=msgspec.convert(msgspec.structs.asdict(policy), m.Limits),
                runs=used(records, RUNS),
                predictions={s: n - used(records, s) for s, n in policy.predictions.items()},
            )

    def _confirm(self, confirm: m.Confirm) -> bool:
        confirmed, self._known = self._matcher.confirm(confirm), None
        return confirmed

    def _shared(self, name: bytes) -> Shared:
        known = self._known
        if known is None and (roster := self._matcher.roster()):
            rows = self._company.positions(roster.customers)
            known = self._known = Shared(roster.name, roster.customers, rows)
        if known is None or known.name != name:
            self._known = None
            raise Refusal(
                Cause.NOT_FOUND, "A does not have this match; use `partner match --again`"
            )
        # Summaries made from the wrong file would be kept, and spend every budget on nothing.
        if 2 * (known.rows < 0).sum() > len(known.rows):
            raise Refusal(
                Cause.CONFLICT,
                "the file that A serves lacks most of the matched customers; "
                "A should check it, or else use `partner match --again`",
            )
        return known

    def _answer(self, question: m.Question) -> bytes:
        sheet = self._answerer.sheet_of(question)
        return self._answerer.answer(question, sheet, self._shared(sheet.roster))

    def _summaries(self, wanted: m.Wanted) -> NDArray[np.int64]:
        """Each is stored before it is sent, and repeated until a fresh one is due and paid for."""
        policy, company, shared = self._policy, self._company, self._shared(wanted.roster)
        policy.require(TASTES)
        assert self._basis
        part = slice(wanted.start, wanted.start + m.SUMMARIES_PER_MESSAGE)
        customers, rows = shared.customers[part], shared.rows[part]
        mu, budget = mu_of(policy.epsilon), mu_of(policy.lifetime_epsilon) ** 2
        with self._store.transaction() as records:
            stored = records.read(_RELEASED.name, customers)
            held = {name: _RELEASED.format.decode(data) for name, data in stored.items()}
            due = [
                at
                for at, last in enumerate(map(held.get, customers))
                if last is None or (last.edition < policy.edition and last.spent + mu**2 <= budget)
            ]
            fresh = noisy(self._basis.sums(company.profiles.take(rows[due]), company.catalogue), mu)
            for name, summary in zip((customers[at] for at in due), fresh.tolist(), strict=True):
                spent = held[name].spent if name in held else 0.0
                held[name] = _Released(summary, policy.edition, spent + mu**2)
                _RELEASED.put(records, held[name], name)
            use(records, TASTES, len(due))
            repeated = len(customers) - len(due)
            detail = f"released {len(due):,} summaries at ε = {policy.epsilon:g}"
            log(records, "A", TASTES, f"{detail}, and repeated {repeated:,}")
        return np.array([held[name].summary for name in customers], np.int64)

    def _settled_basis(self, seed: int | None) -> Basis:
        terms = self._company.terms
        with self._store.snapshot() as records:
            earlier = _BASIS.need(records) if used(records, TASTES) else None
        if earlier is None:
            earlier = terms, Basis.fit(self._company.ratings, seed)
            with self._store.transaction() as records:
                # Another process may have released summaries meanwhile.
                if used(records, TASTES):
                    earlier = _BASIS.need(records)
                _BASIS.put(records, earlier)
        if (earlier[0].scale, earlier[0].fold_case) != (terms.scale, terms.fold_case):
            raise InputError(
                f"summaries were released on the scale {earlier[1].scale} with fold_case = "
                f"{str(earlier[0].fold_case).lower()}, and their budgets depend on that; "
                "keep both settings, or serve with --no-tastes"
            )
        return earlier[1]
