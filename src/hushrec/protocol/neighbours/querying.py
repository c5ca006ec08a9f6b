"""A device's roles in neighbour queries: asking, and answering as a peer."""

import secrets
from contextlib import suppress

import msgspec
import numpy as np

from hushrec.crypto.paillier.keys import PrivateKey
from hushrec.data.profiles import Floats, Profiles
from hushrec.errors import FormatError, HushrecError
from hushrec.limits import check_setting
from hushrec.models.neighbours.public_part import PublicPart
from hushrec.protocol.deployment import Policy
from hushrec.protocol.device.reports import vet_exact
from hushrec.protocol.ledger import Moment
from hushrec.protocol.neighbours import queries
from hushrec.protocol.neighbours.item_based import ItemBased
from hushrec.protocol.neighbours.queries import (
    UNSENT,
    Ballot,
    Desk,
    PeerOffer,
    Progress,
    Query,
    QueryOpening,
    Result,
    is_passing,
)
from hushrec.protocol.neighbours.rules import query_rules
from hushrec.protocol.neighbours.user_based import UserBased
from hushrec.protocol.refusals import Refusal
from hushrec.protocol.store import Store, expendable, shelf


class _Asking(msgspec.Struct):
    id: str
    model: int
    key: bytes
    exponents: np.ndarray | None = None


class _Joined(msgspec.Struct):
    time: float
    model: int
    key: bytes
    voted: bool = False


_ASKING = expendable(queries.ASKING, _Asking)
_JOINED = shelf("queries-joined", _Joined)


class Querying:
    """One device, holding this `version` of the model. It must be allowed to take part."""

    def __init__(
        self,
        store: Store,
        desk: Desk,
        policy: Policy,
        public_part: PublicPart,
        version: int,
        *,
        consent: bool,
    ) -> None:
        vet_exact(policy, consent=consent)
        self._store, self._desk, self._policy = store, desk, policy
        self._rules = query_rules(policy)
        self._public_part, self._version = public_part, version

    def fetch_scores(self, key: PrivateKey, profile: Profiles) -> None:
        """Ask the recommender for item-knn's totals, and keep them."""
        protocol = ItemBased(self._public_part, self._rules.query_key_bits)
        query = Query(self._version, key.public.to_bytes(), protocol.encrypt(key, profile))
        scores = queries.SCORES.decode(self._desk.scores(queries.QUERY.encode(query)))
        self._keep(protocol.open(key, scores))

    def ask_peers(self, key: PrivateKey, profile: Profiles, peers: int, wait: float) -> None:
        """Open a query, which `advance` takes further."""
        protocol = self._protocol()
        check_setting("the number of peers", peers, self._policy.min_cohort, protocol.most_peers)
        check_setting("the wait in seconds", wait, 0.0, queries.LONGEST_WAIT)
        query = Query(self._version, key.public.to_bytes(), protocol.encrypt(key, profile))
        id = secrets.token_hex(16)
        self._desk.open(id, queries.OPENING.encode(QueryOpening(query, peers, float(wait))))
        with self._store.transaction() as records:
            _ASKING.put(records, _Asking(id, self._version, key.to_secret_bytes()))

    def advance(self) -> Progress | None:
        """Take this device's own query as far as it goes; None if there is none."""
        with self._store.snapshot() as records:
            asking = _ASKING.get(records)
        if asking is None:
            return None
        try:
            progress = self._advanced(asking)
        except HushrecError as error:
            if not is_passing(error):
                self._settle(asking, None)
            raise
        return Progress(progress.stage, progress.answered, progress.wanted)

    def answer_peers(self, profile: Profiles, now: Moment) -> int:
        """Answer what waits, as far as the limits allow. Returns the number of answers."""
        offers = queries.OFFERS.decode(self._desk.offers())
        with self._store.transaction() as records:
            joined = _JOINED.all(records)
            old = [id for id, each in joined.items() if abs(now.own - each.time) > queries.LIFETIME]
            records.drop(_JOINED.name, old)
            records.drop(UNSENT.name, records.read(UNSENT.name).keys() - map(_place, offers))
        answers = 0
        for offer in offers:
            try:
                if offer.ballot:
                    self._vote(offer, offer.ballot, profile)
                elif offer.id not in joined:
                    self._compare(offer, profile, now)
                answers += self._send(offer)
            except HushrecError as error:
                # One query that is late, malformed or over a limit must not hold up the others.
                if is_passing(error):
                    raise
        return answers

    def _advanced(self, asking: _Asking) -> Progress:
        if asking.model != self._version:
            raise queries.stale_model()
        progress = queries.PROGRESS.decode(self._desk.progress(asking.id))
        protocol, key = self._protocol(), PrivateKey.from_secret_bytes(asking.key)
        if progress.stage == "weighing" and progress.replies:
            weights, asking.exponents = protocol.weigh(key, protocol.weights(key, progress.replies))
            self._settle(asking, asking)
            self._desk.weigh(asking.id, queries.WEIGHTS.encode(weights))
            return Progress("voting", 0, len(weights))
        if progress.stage == "done" and asking.exponents is not None:
            self._keep(protocol.open(key, progress.total, progress.wanted, asking.exponents))
            self._settle(asking, None)
            with suppress(Refusal):
                self._desk.close(asking.id)
        return progress

    def _compare(self, offer: PeerOffer, profile: Profiles, now: Moment) -> None:
        limit = self._rules.daily_queries
        if queries.recent_queries(self._store, "", now) >= limit:
            return
        protocol, query = self._protocol(), queries.QUERY.decode(self._desk.query(offer.id))
        if query.model != self._version:
            return
        asker = protocol.read_profile(query.profile, protocol.read_key(query.key))
        sums = protocol.compare(asker, profile)
        with self._store.transaction() as records:
            if not _JOINED.get(records, offer.id):
                queries.count_query(records, "", limit, now)
                _JOINED.put(records, _Joined(now.own, query.model, query.key), offer.id)
                UNSENT.put(records, sums, _place(offer))

    def _vote(self, offer: PeerOffer, ballot: Ballot, profile: Profiles) -> None:
        with self._store.snapshot() as records:
            joined = _JOINED.get(records, offer.id)
        if not joined or joined.voted or joined.model != self._version:
            return
        if ballot.cohort < self._policy.min_cohort:
            return
        protocol = self._protocol()
        votes = protocol.vote(protocol.read_key(joined.key), ballot, profile)
        with self._store.transaction() as records:
            if _JOINED.get(records, offer.id) == joined:
                _JOINED.put(records, msgspec.structs.replace(joined, voted=True), offer.id)
                UNSENT.put(records, votes, _place(offer))

    def _send(self, offer: PeerOffer) -> bool:
        """An answer is made once and stored first, so a retry sends the same bytes."""
        with self._store.snapshot() as records:
            answer = UNSENT.get(records, _place(offer))
        if answer is None:
            return False
        (self._desk.vote if offer.ballot else self._desk.reply)(offer.id, answer)
        with self._store.transaction() as records:
            records.drop(UNSENT.name, [_place(offer)])
        return True

    def _protocol(self) -> UserBased:
        return UserBased(self._public_part, self._rules.query_key_bits)

    def _keep(self, totals: Floats) -> None:
        if np.isinf(totals).any():
            raise FormatError("the query's totals are out of range; ask again")
        result = Result(self._version, totals, queries.digest_of(self._public_part))
        with self._store.transaction() as records:
            queries.RESULT.put(records, result)

    def _settle(self, asking: _Asking, then: _Asking | None) -> None:
        """Update or end the query, unless another process has replaced it."""
        with self._store.transaction() as records:
            if (held := _ASKING.get(records)) and held.id == asking.id:
                records.drop(_ASKING.name)
                if then:
                    _ASKING.put(records, then)


def _place(offer: PeerOffer) -> str:
    return f"{offer.id}/{'votes' if offer.ballot else 'sums'}"
