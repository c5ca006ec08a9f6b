"""Company A: it turns each of B's requests into a reply."""

from collections.abc import Callable
from typing import Any

import msgspec

from hushrec.errors import HushrecError, InputError
from hushrec.partner import messages as m
from hushrec.partner.company import Company
from hushrec.partner.matching import RUNS, MatcherA
from hushrec.partner.records import POLICY, HostPolicy, log, used
from hushrec.partner.schemes import TASTES
from hushrec.partner.similarity.answering import Answerer, Shared
from hushrec.partner.tastes.releasing import Releaser
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Store


class Host:
    """Making one stores `policy` as what A has agreed to. `seed` fixes no noise."""

    def __init__(
        self, company: Company, store: Store, policy: HostPolicy, *, seed: int | None = None
    ) -> None:
        if len(company.customers) > m.MAX_CUSTOMERS:
            raise InputError(f"a partner has at most {m.MAX_CUSTOMERS:,} customers; use fewer")
        self._company, self._store, self._policy = company, store, policy
        self._matcher = matcher = MatcherA(company, store, policy)
        self._answerer = Answerer(company, store, policy)
        self._known: Shared | None = None
        self._releaser = Releaser(company, store, policy, seed)
        with store.transaction() as records:
            if POLICY.get(records) != policy:
                POLICY.put(records, policy)
                log(records, "A", "agreed", msgspec.json.encode(policy).decode())
        steps: list[tuple[m.PartnerCall[Any, Any], Callable[[Any], Any]]] = [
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
        company.terms().require_same(hello.terms)
        if hello.scheme is not None:
            policy.require(hello.scheme)
            company.terms(with_scale=hello.scheme != TASTES).require_same(hello.terms)
        with self._store.snapshot() as records:
            return m.Offer(
                customers=0 if hello.scheme else len(company.customers),
                items=len(company.catalogue),
                limits=msgspec.convert(msgspec.structs.asdict(policy), m.Limits),
                runs=used(records, RUNS),
                predictions={s: n - used(records, s) for s, n in policy.predictions.items()},
            )

    def _confirm(self, confirm: m.Confirm) -> bool:
        confirmed, self._known = self._matcher.confirm(confirm), None
        self._releaser.matched()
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
        return known

    def _answer(self, question: m.Question) -> bytes:
        sheet = self._answerer.sheet_of(question)
        return self._answerer.answer(question, sheet, self._shared(sheet.roster))

    def _summaries(self, wanted: m.Wanted) -> list[m.Summaries]:
        self._policy.require(TASTES)
        shared = self._shared(wanted.roster)
        part = slice(wanted.start, wanted.start + m.SUMMARIES_PER_MESSAGE)
        return self._releaser.summaries(shared.customers[part], shared.rows[part])


def mostly_gone(company: Company, store: Store) -> bool:
    """Whether the company lacks most of the matched customers. For A's eyes only."""
    roster = MatcherA(company, store, m.Limits()).roster()
    return bool(roster and Shared(b"", [], company.positions(roster.customers)).mostly_gone)
