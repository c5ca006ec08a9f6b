"""A's records of `tastes`: each summary is paid for and stored before it is sent."""

import math

import msgspec
import numpy as np

from hushrec.data.profiles import Positions
from hushrec.errors import InputError
from hushrec.partner import messages as m
from hushrec.partner.company import Company
from hushrec.partner.records import HostPolicy, log, use, used
from hushrec.partner.schemes import TASTES
from hushrec.partner.tastes.basis import Basis
from hushrec.partner.tastes.meter import PrivacyCost
from hushrec.partner.tastes.summaries import Summariser
from hushrec.protocol.accounting import mu_of
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Records, Store, shelf


class _Released(msgspec.Struct, frozen=True, array_like=True):
    summary: list[int]
    edition: int
    spent: PrivacyCost
    """On all this customer's summaries, without the basis."""
    mu: float
    old: bool = False
    """Made by 0.1, on a basis that had no noise and is used no more."""


def _from_first_release(stored: tuple[list[int], int, float]) -> _Released:
    summary, edition, spent = stored
    return _Released(summary, edition, PrivacyCost(spent, spent), math.sqrt(spent), old=True)


_RELEASED = shelf(
    "partner-released", _Released, {1: (tuple[list[int], int, float], _from_first_release)}
)
_BASIS = shelf("partner-noisy-basis", tuple[m.AgreedTerms, Basis])
_OLD_BASIS = shelf("partner-basis", tuple[m.AgreedTerms, msgspec.Raw])
_MATCHED_ITEMS = shelf("partner-matched-items", tuple[str, ...])


class Releaser:
    """Nothing that it sends or refuses depends on a value at A, except through noisy sums."""

    def __init__(
        self, company: Company, store: Store, policy: HostPolicy, seed: int | None
    ) -> None:
        self._company, self._store, self._policy, self._seed = company, store, policy, seed
        self._mu, self._budget = mu_of(policy.epsilon), mu_of(policy.lifetime_epsilon) ** 2
        with store.snapshot() as records:
            self._require_same_ids(records)

    def matched(self) -> None:
        with self._store.transaction() as records:
            _MATCHED_ITEMS.put(records, self._company.catalogue.ids)

    def summaries(self, customers: list[str], rows: Positions) -> list[m.Summaries]:
        """Each is repeated until a fresh one is due and can be paid for."""
        with self._store.transaction() as records:
            self._require_same_ids(records)
            stored = records.read(_RELEASED.name, customers)
            held = {name: _RELEASED.format.decode(data) for name, data in stored.items()}
            kept = _BASIS.get(records)
            summariser = Summariser(kept[1]) if kept else None
            price = self._price(summariser)
            due = [at for at, name in enumerate(customers) if self._is_due(held.get(name), price)]
            if due:
                self._require_same_items(records)
                summariser = summariser or Summariser(self._new_basis(records))
                held |= self._fresh(
                    records, summariser, [customers[at] for at in due], rows[due], held
                )
            detail = f"released {len(due):,} summaries at ε = {self._policy.epsilon:g}"
            log(records, "A", TASTES, f"{detail}, and repeated {len(held) - len(due):,}")
        kinds = []
        for old in (False, True):
            own = {at: e for at, e in enumerate(map(held.get, customers)) if e and e.old == old}
            if own:
                steps = np.array([each.summary for each in own.values()], np.int64)
                mus = np.array([each.mu for each in own.values()])
                describe = summariser.described if summariser and not old else _described_old
                kinds.append(describe(np.array([*own]), steps, mus))
        return kinds

    def _price(self, summariser: Summariser | None) -> PrivacyCost:
        """Of one more summary, and of the basis."""
        if summariser is None:
            return PrivacyCost(1, 1) * self._mu**2
        return summariser.basis.cost + summariser.shares * self._mu**2

    def _is_due(self, last: _Released | None, price: PrivacyCost) -> bool:
        if last is None:
            return price.largest <= self._budget
        return last.edition < self._policy.edition and (last.spent + price).largest <= self._budget

    def _fresh(
        self,
        records: Records,
        summariser: Summariser,
        names: list[str],
        rows: Positions,
        held: dict[str, _Released],
    ) -> dict[str, _Released]:
        company, cost, fresh = self._company, summariser.shares * self._mu**2, {}
        steps = summariser.summarise(company.profiles.take(rows), company.catalogue, self._mu)
        for name, summary in zip(names, steps.tolist(), strict=True):
            spent = held[name].spent + cost if name in held else cost
            fresh[name] = _Released(summary, self._policy.edition, spent, self._mu)
            _RELEASED.put(records, fresh[name], name)
        use(records, TASTES, len(names))
        return fresh

    def _new_basis(self, records: Records) -> Basis:
        """From the values of every customer whose budget can pay for it."""
        company, price = self._company, self._price(None)
        earlier = _RELEASED.all(records).items()
        spent = [name for name, last in earlier if (last.spent + price).largest > self._budget]
        profiles = company.profiles
        profiles = profiles.keep(~np.isin(profiles.owners, company.positions(spent)))
        basis = Basis.fit(profiles, company.catalogue, self._mu, self._seed)
        _BASIS.put(records, (company.terms(), basis))
        return basis

    def _require_same_ids(self, records: Records) -> None:
        if not (self._policy.tastes and used(records, TASTES)):
            return
        fold_case = (_BASIS.get(records) or _OLD_BASIS.need(records))[0].fold_case
        if fold_case != self._company.fold_case:
            raise InputError(
                f"summaries were released with fold_case = {str(fold_case).lower()}, and their "
                "budgets depend on that; keep the setting, or serve with --no-tastes"
            )

    def _require_same_items(self, records: Records) -> None:
        """Summaries made from the wrong file would be kept, and spend every budget on nothing.

        The items are public. Which customers are in the file is not, so it cannot be the test.
        """
        rows = self._company.catalogue.positions(_MATCHED_ITEMS.get(records) or ())
        if 2 * (rows < 0).sum() > len(rows):
            raise Refusal(
                Cause.CONFLICT,
                "the file that A serves lacks most of the items that it had when matching; "
                "A should check it, or else use `partner match --again`",
            )


def _described_old(places: Positions, steps: np.ndarray, mus: np.ndarray) -> m.Summaries:
    """0.1 gave half of its columns to opinions, at 1.3 times, and half to choices, at 0.5 times."""
    half = steps.shape[1] // 2
    deviations = (np.repeat([1 / 1.3, 1 / 0.5], half) * math.sqrt(half)).tolist()
    return m.Summaries(places, steps, mus, half, [each / 2**16 for each in deviations], deviations)
