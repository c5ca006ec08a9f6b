"""Company B: it matches, asks and turns the answers into predictions and lists."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from hushrec.crypto.paillier.keys import PrivateKey
from hushrec.data.profiles import Floats, Positions
from hushrec.errors import InputError
from hushrec.limits import check_setting
from hushrec.partner import consent
from hushrec.partner import messages as m
from hushrec.partner.advice import (
    Advisor,
    Listing,
    NeighbourAdvisor,
    NeighbourChoice,
    Sources,
)
from hushrec.partner.company import Company, digest_of
from hushrec.partner.matching import RUNS, MatcherB, Progress, Roster
from hushrec.partner.messages import Limits
from hushrec.partner.records import log, used
from hushrec.partner.schemes import DEFAULT_NEIGHBOURS, TASTES, Scheme, scheme_named
from hushrec.partner.similarity.answering import Shared, require_left
from hushrec.partner.similarity.asking import Asker
from hushrec.partner.tastes.advisor import TasteAdvisor
from hushrec.partner.tastes.alone import Alone
from hushrec.partner.tastes.features import Features
from hushrec.partner.tastes.worth import Worth, measure
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Store, shelf

_AGREED = shelf("partner-agreed", bool)
_WORTH = shelf("partner-worth", tuple[bytes, Worth])
_LISTS = shelf("partner-unfinished-lists", tuple[bytes, Listing])


def _decline(text: str) -> bool:
    return False


@dataclass(frozen=True)
class Owner:
    """The person who runs B. `agrees` shows them a text and returns their answer."""

    agrees: Callable[[str], bool] = _decline
    note: Callable[[str], None] = lambda text: None
    progress: Progress = lambda work, fraction: None
    name: str = "B"
    partner: str = "A"


class Guest:
    """`key` is needed only by the slides' schemes. `seed` fixes B's models and held-out rows.

    Once `tastes` has been used, `worth` has what B found the summaries to be worth.
    """

    def __init__(
        self,
        company: Company,
        store: Store,
        send: m.Send,
        owner: Owner,
        *,
        key: PrivateKey | None = None,
        limits: Limits | None = None,
        seed: int | None = 0,
    ) -> None:
        self.company, self._store, self._send, self._owner = company, store, send, owner
        self._key, self._limits, self._seed = key, limits or Limits(), seed
        self._matcher = MatcherB(company, store, self._limits)
        self.partner, self.counts = owner.partner, Counter[str]()
        self.worth: Worth | None = None

    def roster(self) -> Roster | None:
        """The outcome of the last match that ended."""
        return self._matcher.roster()

    def match(self, *, again: bool = False) -> tuple[int, Roster]:
        """How many are shared, and who: nobody, unless both sides' limits allow it."""
        owner, matcher, own = self._owner, self._matcher, len(self.company.customers)
        offer = self._hello(None)
        if again:
            matcher.abandon()
        elif roster := matcher.up_to_date():
            owner.note("Your customers are the same as at the last match; --again runs a new one.")
            return len(roster.customers), roster
        if not matcher.under_way():
            with self._store.snapshot() as records:
                self._limits.admit("B", used(records, RUNS), offer.customers)
            offer.limits.admit("A", offer.runs, own)
            self._require(consent.to_count(owner.partner, own, offer.customers))
        shared, goes_on = matcher.count(self._send, offer, owner.progress)
        owner.note(f"{shared:,} of your {own:,} customers are shared with {owner.partner}.")
        if not goes_on:
            if shared:
                least = max(offer.limits.min_shared, self._limits.min_shared)
                owner.note(f"That is under the minimum of {least:,} (--min-shared).")
            owner.note(
                "Predictions will use your data alone. If you expected more, check that both of "
                "you write ids alike; fold_case in both config.toml files ignores their case."
            )
        elif not self._limits.names:
            owner.note("You allow only the count. To go on, repeat with --names.")
        elif not offer.limits.names:
            owner.note(
                f"{owner.partner} allows only the count. Repeat once it serves with --names."
            )
        else:
            self._require(consent.to_name(owner.partner, shared))
            return shared, matcher.name(self._send)
        return shared, Roster(b"", [])

    def predict(
        self,
        people: Positions,
        items: Positions,
        scheme: str = TASTES,
        neighbours: int = DEFAULT_NEIGHBOURS,
    ) -> tuple[Floats, Sources]:
        """The rating of `items[n]` by `people[n]`, and where each came from."""
        if self.company.ratings.scale is None:
            raise InputError("plays and purchases have no rating to predict; use recommend")
        most = int(np.unique(people[items >= 0], return_counts=True)[1].max(initial=1))
        advisor, left = self.advisor(scheme, neighbours, most)
        if left is not None:
            require_left(scheme, int(((advisor.places[people] >= 0) & (items >= 0)).sum()), left)
        return advisor.predict(people, items)

    def recommend(
        self, people: Positions, n: int, scheme: str = TASTES, neighbours: int = DEFAULT_NEIGHBOURS
    ) -> Iterator[Listing]:
        """Lists that cost predictions are stored as they come, so a second try resumes."""
        check_setting("n", n, 1, 10**6)
        items = NeighbourAdvisor.items_in_list(self.company, scheme_named(scheme), n)
        advisor, left = self.advisor(scheme, neighbours, items)
        if left is None:
            yield from advisor.recommend(people, n)
            return
        job = digest_of(
            self.company.digest, self._shared().name, repr((scheme, neighbours, n)).encode()
        )
        with self._store.snapshot() as records:
            done = {int(p): own for p, (of, own) in _LISTS.all(records).items() if of == job}
        costly = {p for p in people.tolist() if advisor.places[p] >= 0}
        require_left(scheme, items * len(costly - done.keys()), left)
        for count, person in enumerate(people.tolist()):
            self._owner.progress("Asking", count / len(people))
            if person not in done:
                (done[person],) = advisor.recommend(np.array([person]), n)
                if person in costly:
                    with self._store.transaction() as records:
                        _LISTS.put(records, (job, done[person]), str(person))
            yield done[person]

    def forget_lists(self, people: Positions) -> None:
        """Call it once the lists are safe, so that the next ones are fresh."""
        with self._store.transaction() as records:
            records.drop(_LISTS.name, records.read(_LISTS.name).keys() & map(str, people.tolist()))

    def advisor(self, name: str, neighbours: int, items: int) -> tuple[Advisor, int | None]:
        """For questions of up to so many `items`; and the predictions left, if A counts them."""
        check_setting("neighbours", neighbours, 1, m.MAX_CUSTOMERS)
        scheme, shared, company = scheme_named(name), self._shared(), self.company
        if not shared.customers:
            self._owner.note("The last match named nobody, so this uses your data alone.")
        elif not self._matcher.up_to_date():
            self._owner.note(
                "Your customers changed, or a match is unfinished; run `partner match`."
            )
        offer = self._hello(name) if shared.customers else None
        if name == TASTES:
            return self._taste_advisor(shared), None
        if offer is None:
            return NeighbourAdvisor(company, shared.rows, None), None
        if self._key is None:
            raise InputError(f"{name} needs a Paillier key; pass one")
        asker = Asker(company, self._store, self._send, self._key, scheme, shared, offer.items)
        asker.counts = self.counts
        people = min(neighbours, len(shared.rows)) if scheme.nearest else len(shared.rows)
        self._require_scheme(scheme, asker.ciphertexts(people, items))
        asking = NeighbourChoice(scheme, asker, offer.items, neighbours)
        return NeighbourAdvisor(company, shared.rows, asking), offer.predictions.get(name, 0)

    def _hello(self, scheme: str | None) -> m.Offer:
        terms = self.company.terms(with_scale=scheme not in (None, TASTES))
        return m.HELLO(self._send, m.Hello(terms, scheme))

    def _shared(self) -> Shared:
        if (roster := self.roster()) is None:
            raise InputError("the shared customers are not known yet; run `hushrec partner match`")
        return Shared(roster.name, roster.customers, self.company.positions(roster.customers))

    def _taste_advisor(self, shared: Shared) -> TasteAdvisor:
        """What the summaries are worth is measured once for each state of the data."""
        company, kinds = self.company, self._summaries(shared) if shared.customers else []
        features = Features.of(kinds, len(shared.rows))
        of = digest_of(company.digest, shared.name, m.SUMMARIES.reply.encode(kinds))
        with self._store.snapshot() as records:
            kept = _WORTH.get(records)
        if kept is None or kept[0] != of:
            self._owner.progress("Measuring the gain", 0)
            kept = of, measure(company.ratings, shared.rows, features, self._seed)
            with self._store.transaction() as records:
                _WORTH.put(records, kept)
                log(records, "B", "measured", " ".join(consent.worth_lines(kept[1], self.partner)))
        self.worth, alone = kept[1], Alone(company.ratings, self._seed)
        return TasteAdvisor(company, shared.rows, features, self.worth, alone, self._seed)

    def _summaries(self, shared: Shared) -> list[m.Summaries]:
        """One entry for each basis, with places in the whole roster."""
        self._require_scheme(scheme_named(TASTES), 0)
        count, size = len(shared.rows), m.SUMMARIES_PER_MESSAGE
        kinds: defaultdict[object, list[m.Summaries]] = defaultdict(list)
        for start in range(0, count, size):
            for part in m.SUMMARIES(self._send, m.Wanted(shared.name, start)):
                part.require_sound(min(size, count - start))
                basis = part.opinions, *part.units, *part.deviations
                kinds[basis].append(replace(part, places=part.places.astype(np.int64) + start))
            if len(kinds) > 2:
                raise m.malformed("the summaries are of too many kinds")
        with self._store.transaction() as records:
            received = sum(len(part.places) for parts in kinds.values() for part in parts)
            log(records, "B", TASTES, f"received {received:,} summaries")
        arrays = "places", "steps", "mus"
        return [
            replace(parts[0], **{a: np.concatenate([getattr(p, a) for p in parts]) for a in arrays})
            for parts in kinds.values()
        ]

    def _require_scheme(self, scheme: Scheme, ciphertexts: int) -> None:
        """B agrees to each scheme once, by name."""
        with self._store.snapshot() as records:
            if _AGREED.get(records, scheme.name):
                return
        owner, ratings = self._owner, len(self.company.ratings)
        self._require(consent.to_ask(scheme, owner.name, owner.partner, ratings, ciphertexts))
        with self._store.transaction() as records:
            _AGREED.put(records, True, scheme.name)
            log(records, "B", "agreed", scheme.name)

    def _require(self, text: str) -> None:
        if not self._owner.agrees(text):
            raise not_agreed()


def not_agreed() -> Refusal:
    return Refusal(Cause.NEEDS_CONSENT, "stopped before that step; to agree, repeat with --yes")
