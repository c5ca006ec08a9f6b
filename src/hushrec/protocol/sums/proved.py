"""The default sum: shares in a prime field, with a proof that the vector is within the bound.

A hidden vector is an authenticator, PINE's public share and the recommender's share. The helper's
share comes from the sealed secret. The recommender sends the helper its finding on the proof, gets
the helper's, and each decides for itself.
"""

import hmac
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from hushrec.crypto import pine
from hushrec.crypto.masks import Words, derive, expand
from hushrec.errors import FormatError
from hushrec.formats import Format
from hushrec.protocol.clipping import Integers, Vector
from hushrec.protocol.messages import Check, Release, Report, Verdict
from hushrec.protocol.plan import Round
from hushrec.protocol.plan_keys import verification_key
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.sums.base import Buffer, Closed, SecretSide
from hushrec.protocol.sums.seals import SealedSum, Unsealing, report_name, report_seed, tag_of

_MAC_INFO = b"hushrec/2 public share"
_MAC_BYTES = 16
_HEAD_BYTES = _MAC_BYTES + pine.PUBLIC_BYTES

_VALUES_PER_JOB = 2**22, 2**32
_SEEDS = Format("job-proved-seeds", tuple[int, int, list[bytes]])
_QUERIES = Format("job-queries", tuple[int, int, bytes, list[tuple[bytes, bytes, bytes]]])
_FINDINGS = Format("job-findings", list[bytes])

_instance = lru_cache(maxsize=16)(pine.Pine)


class ProvedSum(SealedSum):
    name = "proved"
    examined_together = 32

    def name_for(self, model: str, *, exact: bool) -> str:
        """Exact sums need a finer grid than a proof allows."""
        return "masks" if exact else self.name

    def vector_bytes(self, round: Round) -> int:
        return _HEAD_BYTES + _proof(round).leader_bytes

    def hide(
        self, round: Round, group: int, vector: Vector, secret: bytes, nonce: bytes
    ) -> memoryview:
        seed, dense = report_seed(secret, round, nonce), np.zeros(round.step.length, np.int64)
        draws = _helper_share(seed) + os.urandom(pine.RAND_BYTES - pine.HELPER_BYTES)
        # The gate has held an honest vector to the bound, and any other is the servers' to refuse.
        shares = pine.forge(_proof(round), vector.add_to(dense), nonce, draws)
        return memoryview(b"".join([_mac(seed, shares.public), shares.public, shares.leader]))

    def share(self, round: Round, hidden: memoryview) -> Buffer:
        if len(hidden) != (size := self.vector_bytes(round)):
            raise FormatError(f"a vector of this round has {size} bytes, not {len(hidden)}")
        return hidden[_HEAD_BYTES : _HEAD_BYTES + round.word.itemsize * round.step.length]

    def examine(self, round: Round, key: bytes, reports: Sequence[Report]) -> list[bytes]:
        heads = [bytes(report.vector[:_HEAD_BYTES]) for report in reports]
        found = pine.query(
            _proof(round),
            pine.Server.LEADER,
            key,
            [report.ticket.nonce for report in reports],
            [head[_MAC_BYTES:] for head in heads],
            [bytes(report.vector[_HEAD_BYTES:]) for report in reports],
        )
        return [head + _usable(own) for head, own in zip(heads, found, strict=True)]

    def accepts(self, round: Round, finding: bytes, verdict: Verdict) -> bool:
        return bool(verdict.voucher) and _holds(round, finding, verdict.finding)

    def add(self, round: Round, group: int, shares: Iterable[Buffer]) -> Buffer:
        total = np.zeros(round.step.length, np.uint64)
        for each in shares:
            total += _words(round, each)
        return (total % pine.MODULUS).astype(round.word).data.cast("B")

    def open(self, round: Round, closed: Closed, answers: Mapping[int, bytes]) -> Integers:
        parts = closed.total, answers[1], pine.residues(closed.noise).data.cast("B")
        return pine.lift(_words(round, self.add(round, closed.group, parts)))

    def secret_side(self, secret_key: bytes) -> SecretSide:
        return Verifying(self, secret_key)


class Verifying(Unsealing):
    """It keeps nothing of a report: its voucher comes back with the release."""

    def check(self, round: Round, check: Check) -> list[Verdict | None]:
        secrets = self.secrets(round.plan, check.tickets)
        verdicts = [Verdict(tag_of(secret)) if secret else None for secret in secrets]
        queries = {}
        for at, (ticket, secret) in enumerate(zip(check.tickets, secrets, strict=True)):
            finding = check.findings[at]
            mac, public = finding[:_MAC_BYTES], finding[_MAC_BYTES:_HEAD_BYTES]
            seed = secret and report_seed(secret, round, ticket.nonce)
            # Only what the device authenticated is queried, so that a share meets one point alone.
            if seed and hmac.compare_digest(mac, _mac(seed, public)):
                queries[at] = ticket.nonce, public, seed
        for at, own in zip(queries, self._query(round, list(queries.values())), strict=True):
            ticket, verdict = check.tickets[at], verdicts[at]
            if verdict and _holds(round, check.findings[at], own):
                verdicts[at] = Verdict(
                    verdict.tag, self._voucher(round, ticket.nonce, ticket.seal), own
                )
        return verdicts

    def answer(self, round: Round, release: Release, noise: Integers) -> bytes:
        for ticket in release.tickets:
            if not hmac.compare_digest(
                ticket.voucher, self._voucher(round, ticket.nonce, ticket.seal)
            ):
                raise Refusal(Cause.BAD_PROOF, "the release lists a report that was not accepted")
        total, sizes = pine.residues(noise), (round.step.length, round.bound)
        for part in self.workers.share(
            _add_shares,
            self.seeds(round, release.tickets),
            lambda run: _SEEDS.encode((*sizes, list(run))),
            _reports_per_job(round),
        ):
            total = pine.add(total, _words(round, part))
        return total.tobytes()

    def _query(self, round: Round, queries: list[tuple[bytes, bytes, bytes]]) -> list[bytes]:
        assert self.plan_secret, "a helper has one"
        given = round.step.length, round.bound, verification_key(self.plan_secret.shared)
        parts = self.workers.share(
            _query,
            queries,
            lambda run: _QUERIES.encode((*given, list(run))),
            _reports_per_job(round),
        )
        return [finding for part in parts for finding in _FINDINGS.decode(part)]

    def _voucher(self, round: Round, nonce: bytes, seal: bytes) -> bytes:
        assert self.plan_secret, "a helper has one"
        named = round.plan.digest + report_name(round, nonce) + seal
        return derive(self.plan_secret.vouching_key, named)[:_MAC_BYTES]


def _proof(round: Round) -> pine.Pine:
    return _instance(round.step.length, round.bound)


def _helper_share(seed: bytes) -> bytes:
    return expand(derive(seed, b"hushrec/2 share"), np.empty(pine.HELPER_BYTES, np.uint8)).tobytes()


def _mac(seed: bytes, public: bytes) -> bytes:
    """The seed is bound to the plan, the turn and the nonce, so this covers them too."""
    return derive(seed, _MAC_INFO + public)[:_MAC_BYTES]


def _usable(found: bytes | pine.Failure) -> bytes:
    return found if isinstance(found, bytes) else b""


def _holds(round: Round, finding: bytes, helpers: bytes) -> bool:
    public, recommenders = finding[_MAC_BYTES:_HEAD_BYTES], finding[_HEAD_BYTES:]
    return pine.decide(_proof(round), public, recommenders, helpers)


def _words(round: Round, encoded: Buffer) -> Words:
    if len(encoded) != round.word.itemsize * round.step.length:
        raise FormatError("a share does not have the length of this round's vectors")
    return np.frombuffer(encoded, round.word)


def _reports_per_job(round: Round) -> tuple[int, int]:
    fewest, most = (1 + values // round.step.length for values in _VALUES_PER_JOB)
    return fewest, most


def _query(job: bytes) -> bytes:
    length, bound, key, queries = _QUERIES.decode(job)
    nonces, publics, seeds = map(list, zip(*queries, strict=True))
    shares = [_helper_share(seed) for seed in seeds]
    found = pine.query(_instance(length, bound), pine.Server.HELPER, key, nonces, publics, shares)
    return _FINDINGS.encode(list(map(_usable, found)))


def _add_shares(job: bytes) -> bytes:
    length, bound, seeds = _SEEDS.decode(job)
    own = (pine.helper_seed(_helper_share(seed)) for seed in seeds)
    return pine.helper_total(_instance(length, bound), own).tobytes()
