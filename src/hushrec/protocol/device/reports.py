"""The device's role: vet what the recommender asks, then answer whatever happens."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from hushrec.crypto.masks import SECRET_BYTES
from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Profiles
from hushrec.data.scale import Scale
from hushrec.errors import FormatError
from hushrec.models.method import State, misfit
from hushrec.protocol.clipping import Vector, clip, zero_vector
from hushrec.protocol.ledger import Budget
from hushrec.protocol.messages import NONCE_BYTES, Report, Ticket
from hushrec.protocol.plan import DEFAULT_MIN_COHORT, Count, Plan, Round, catalogue_digest
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.sums.base import SecureSum


class Policy(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What a device agrees to. It comes with the app, never from the recommender."""

    scale: Scale | None = None
    models: tuple[str, ...] = ("factors", "ranking")
    budget: Budget = Budget()
    min_cohort: int = DEFAULT_MIN_COHORT
    allow_exact: bool = False
    daily_queries: Count = 20
    """How many peers' neighbour queries a device answers in 24 hours, and how many it may ask."""
    query_key_bits: int = 3072
    private_scores: bool = False
    """item-knn's similarities stay on the recommender, and devices ask it for scores."""
    quotients: bool = False
    """The helper closes item-knn's sums, so that the recommender sees no totals."""


class Credential(msgspec.Struct, frozen=True, gc=False):
    """A device's secret for one training, its seal to the helper, and its random group."""

    secret: bytes
    seal: bytes
    group: int

    def __repr__(self) -> str:
        return "Credential(…)"


def new_credential(plan: Plan, secure_sum: SecureSum) -> Credential:
    secret = os.urandom(SECRET_BYTES)
    group = int.from_bytes(os.urandom(8)) % plan.groups
    return Credential(secret, secure_sum.seal(plan, secret), group)


def vet_plan(plan: Plan, policy: Policy, secure_sum: SecureSum, *, consent: bool) -> None:
    """Refuse a plan that is weaker than the policy. The ledger checks its cost."""

    def refuse(what: str) -> Refusal:
        return Refusal(
            Cause.NOT_ALLOWED,
            f"the recommender asks for {what}, which the deployment file does not allow",
        )

    if plan.sum != secure_sum.name:
        raise refuse(f"the sum {plan.sum[:40]!r}")
    pinned = (secure_sum.key_digest, secure_sum.groups, secure_sum.colluders)
    if (plan.keys, plan.groups, plan.colluders) != pinned:
        raise Refusal(
            Cause.KEY_CHANGED,
            "the plan names other keys than the deployment file; if they really changed, "
            "the app needs the new file",
        )
    if plan.model not in policy.models:
        raise refuse(f"the model {plan.model[:40]!r}")
    if plan.figures.scale != policy.scale:
        raise refuse("another rating scale")
    if plan.min_cohort < policy.min_cohort:
        raise refuse(f"cohorts as small as {plan.min_cohort}")
    if plan.quotients != (policy.quotients and plan.model == "item-knn"):
        raise refuse("another party to see the totals")
    if plan.mu is None:
        vet_exact(policy, consent=consent)
    expected = plan.learner.steps(plan.figures)
    if [(s.rows, s.width, s.tail) for s in plan.steps] != [
        (s.rows, s.width, s.tail) for s in expected
    ]:
        raise FormatError("the plan's rounds do not fit its model; the app may need an update")


def vet_exact(policy: Policy, *, consent: bool) -> None:
    """Anything without noise needs both the deployment file and the device's owner."""
    if not policy.allow_exact:
        raise Refusal(
            Cause.NOT_ALLOWED,
            "the recommender asks for answers without noise, which the deployment file "
            "does not allow",
        )
    if not consent:
        raise Refusal(
            Cause.NEEDS_CONSENT,
            "the recommender asks for answers without noise, which can reveal ratings; "
            "this device joins only if its owner consents",
        )


@dataclass(frozen=True)
class Task:
    """A round with its public state, validated before any rating is read."""

    round: Round
    state: State
    secure_sum: SecureSum

    def __post_init__(self) -> None:
        plan = self.round.plan
        if problem := misfit(self.state, plan.learner.shapes(plan.figures, self.round.turn.step)):
            raise FormatError(f"the round's state is malformed: {problem}")

    def check_catalogue(self, catalogue: Catalogue) -> None:
        plan = self.round.plan
        if (catalogue_digest(catalogue), len(catalogue)) != (plan.catalogue, plan.figures.items):
            raise FormatError("the catalogue is not the one that the plan names")

    def reports(self, profiles: Profiles, credentials: Sequence[Credential]) -> Iterator[Report]:
        """One report for each profile. A real device is a batch of one."""
        round = self.round
        for vector, credential in zip(self._vectors(profiles), credentials, strict=True):
            ticket = Ticket(os.urandom(NONCE_BYTES), credential.seal)
            hidden = self.secure_sum.hide(
                round, credential.group, vector, credential.secret, ticket
            )
            yield Report(round.plan.digest, round.turn, credential.group, ticket, hidden)

    def _vectors(self, profiles: Profiles) -> Iterator[Vector]:
        plan = self.round.plan
        try:
            if scale := plan.figures.scale:
                profiles = replace(profiles, values=scale.clamp(profiles.values))
            with np.errstate(all="ignore"):
                step = self.round.turn.step
                terms = plan.learner.terms(plan.figures, step, self.state, profiles)
            if len(terms) == len(profiles):
                return clip(terms, self.round)
        except Exception:
            # A crafted state can make a failure depend on the ratings, so silence would leak.
            pass
        if len(profiles) == 1:
            return iter([zero_vector(self.round)])
        return (next(self._vectors(profiles.take([own]))) for own in range(len(profiles)))
