"""A device's part in a round: vet what the recommender asks, then answer whatever happens."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from hushrec.crypto.masks import SECRET_BYTES
from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Floats, Profiles
from hushrec.errors import FormatError
from hushrec.models.method import State, misfit
from hushrec.models.pulse.learner import Pulse
from hushrec.models.pulse.tally import Lists
from hushrec.protocol.clipping import Vectors, clip
from hushrec.protocol.deployment import Policy
from hushrec.protocol.messages import NONCE_BYTES, Report, Ticket
from hushrec.protocol.plan import Plan, Round
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.report_size import largest_kb
from hushrec.protocol.sums.base import SecureSum
from hushrec.protocol.sums.registry import sum_for

_SMALLEST_IN_STATE = 1e-12
"""Smaller numbers lead to subnormal ones, on which a processor is slow."""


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


def vet_plan(
    plan: Plan, policy: Policy, pinned: SecureSum, *, consent: bool, offered_key: bytes = b""
) -> SecureSum:
    """The plan's sum, unless the plan is weaker than the policy. It has the pinned keys alone."""

    def refuse(what: str) -> Refusal:
        return Refusal(
            Cause.NOT_ALLOWED,
            f"the recommender asks for {what}, which the deployment file does not allow",
        )

    secure_sum = sum_for(pinned, plan.model, exact=plan.mu is None)
    if plan.sum != secure_sum.name:
        raise refuse(f"the sum {plan.sum[:40]!r}")
    keys = offered_key if pinned.sealed and offered_key == pinned.key_digest else plan.keys
    if (keys, plan.groups, plan.colluders) != (
        pinned.key_digest,
        pinned.groups,
        pinned.colluders,
    ):
        raise Refusal(
            Cause.KEY_CHANGED,
            "the plan names other keys than the deployment file; if they really changed, "
            "the app needs the new file",
        )
    is_pulse = plan.mu and (plan.model, plan.track) == (Pulse.name, "pulse")
    if plan.model not in policy.models and not is_pulse:
        raise refuse(f"the model {plan.model[:40]!r}")
    if plan.figures.scale != policy.scale:
        raise refuse("another rating scale")
    if plan.min_cohort < policy.min_cohort:
        raise refuse(f"cohorts as small as {plan.min_cohort}")
    if plan.mu is None:
        vet_exact(policy, consent=consent)
    elif (kb := largest_kb(plan, secure_sum)) > policy.report_kb:
        raise refuse(f"reports of {kb:,} KiB (more than its report_kb, {policy.report_kb:,})")
    expected = plan.learner.steps(plan.figures)
    if [(s.rows, s.width, s.tail) for s in plan.steps] != [
        (s.rows, s.width, s.tail) for s in expected
    ]:
        raise FormatError("the plan's rounds do not fit its model; the app may need an update")
    return secure_sum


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


class Task:
    """A round with its public state, validated before any rating is read."""

    def __init__(
        self,
        round: Round,
        state: State,
        secure_sum: SecureSum,
        catalogue: Catalogue | None = None,
        lists: Lists | None = None,
    ) -> None:
        plan = round.plan
        if not plan.key:
            raise FormatError("the plan has no key of its own; the recommender needs an update")
        if problem := misfit(state, plan.learner.shapes(plan.figures, round.turn.step)):
            raise FormatError(f"the round's state is malformed: {problem}")
        self.round, self.secure_sum, self.catalogue = round, secure_sum, catalogue
        self.lists = lists
        self.state = {name: _flushed(array) if plan.mu else array for name, array in state.items()}

    def vectors(
        self, profiles: Profiles, allowances: Floats, before: Profiles | None = None
    ) -> Vectors:
        """A vector for each profile, within its allowance in μ². A real device is a batch of one.

        A pulse's profiles hold the fresh events, and are tallied against the histories `before`.
        A crafted state can make a failure here depend on the ratings, so a device must hide it.
        """
        plan = self.round.plan
        if scale := plan.figures.scale:
            profiles = replace(profiles, values=scale.clamp(profiles.values))
        with np.errstate(all="ignore"):
            terms = plan.learner.terms(plan.figures, self.round.turn.step, self.state, profiles)
            if isinstance(plan.learner, Pulse) and self.lists and before is not None:
                terms = plan.learner.tallied(terms, self.lists.tallies(before, profiles))
            if plan.pacing:
                # The whole vector is weighed, so that its weight does not depend on its length.
                terms = terms.weighed(np.sqrt(np.minimum(allowances / self.round.cost, 1)))
        return clip(terms, self.round, profiles.counts, allowances)

    def reports(self, vectors: Vectors, credentials: Sequence[Credential]) -> Iterator[Report]:
        round = self.round
        for vector, own in zip(vectors, credentials, strict=True):
            nonce = os.urandom(NONCE_BYTES)
            hidden = self.secure_sum.hide(round, own.group, vector, own.secret, nonce)
            yield Report(round.plan.digest, round.turn, own.group, Ticket(nonce, own.seal), hidden)


def _flushed(array: np.ndarray) -> np.ndarray:
    """Also a copy that is aligned in memory, which an array in a message is not."""
    flushed = np.array(array)
    if flushed.dtype.kind == "f":
        flushed[abs(flushed) < _SMALLEST_IN_STATE] = 0
    return flushed
