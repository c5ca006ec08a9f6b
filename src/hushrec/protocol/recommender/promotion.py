"""Which version is served: a new one is a candidate, until the tallies or the operator decide."""

from typing import Any, Literal

from hushrec.models.model import Model
from hushrec.models.pulse.tally import Slot
from hushrec.models.registry import learner_named
from hushrec.protocol.ledger import Budget
from hushrec.protocol.recommender import versions
from hushrec.protocol.recommender.evidence import Evidence, Figure
from hushrec.protocol.recommender.versions import Version, Versions
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Records, Vault

_CLEARLY_BETTER, _CLEARLY_WORSE = 3.1, -2.0
"""In deviations, for a tally that is taken once. Chance passes the first once in 1,000 times."""
_LIKE_BUDGET, _LIKE_WEIGHT = 0.9, 0.5
_BUDGET_OF_AN_UPDATE = 0.01
"""A warm training keeps what the served model knew, and so needs far less."""


def publish(
    records: Records,
    vault: Vault,
    model: Model[Any],
    cost: float | None,
    now: float,
    *,
    learned: bool = True,
    weight: Figure | None = None,
    judge: Literal["pulses", "tally"] | None = None,
) -> None:
    """It is served at once if nothing will judge it, or if no learned model is at stake."""
    known = versions.versions(records)
    new = versions.add(records, known, vault, model, cost, now)
    new.learned, new.weight, known.untallied = learned, weight, judge == "tally"
    if passed_over := known.numbered(known.candidate):
        passed_over.verdict = f"not served: version {new.number} came before a decision"
    known.candidate, known.approved, known.evidence = new.number, False, Evidence()
    if judge and known.served and known.served.learned:
        new.verdict = "a candidate: the devices' tallies will tell whether it is better"
    else:
        _promote(known, new, "the first model" if known.current is None else "it is the newest")
    versions.save(records, known)


def weigh(known: Versions, day: Evidence) -> None:
    """A live pulse's tally. A candidate must prove better than the served model."""
    _record(known, day)
    if candidate := known.numbered(known.candidate):
        if (verdict := known.evidence.verdict()) > 0:
            _promote(known, candidate, "it beat the model before it")
        elif verdict < 0:
            _turn_down(known, "it is worse than the served model")


def decide(known: Versions, only: Evidence) -> None:
    """A one-off training's tally. Where it cannot tell, what went into each is evidence too."""
    _record(known, only)
    candidate, served = known.numbered(known.candidate), known.served
    if candidate and served and not known.approved:
        lead = only.lead() if _can_be_tallied(served) else 0
        if lead > _CLEARLY_BETTER:
            _promote(known, candidate, "it beat the model before it")
        elif lead < _CLEARLY_WORSE:
            _turn_down(known, "it is worse than the served model")
        elif lack := _lack(candidate, served):
            _turn_down(known, f"it had less {lack}, and is not shown to be better")
        else:
            _promote(known, candidate, "it is newer, and not shown to be worse")


def abandon(known: Versions) -> None:
    """No more tallies will come."""
    known.untallied = False
    if not known.approved:
        _turn_down(known, "its tallies were cancelled; `hushrec models promote` serves it")


def promote(known: Versions, number: int | None) -> int:
    """The operator's word, which also ends a pin. By default for the newest version."""
    version = _needed(known, known.all[-1].number if number is None and known.all else number)
    known.pinned = False
    if known.approved and known.candidate != version.number:
        _turn_down(known, f"the operator chose version {version.number}")
    return _serve(known, version, "the operator promoted it")


def roll_back(known: Versions, number: int | None) -> int:
    """Serve and pin another version; by default the last one before the current that was served."""
    if number is None:
        earlier = (v.number for v in known.all if v.number < (known.current or 0) and v.was_served)
        if not (number := max(earlier, default=0)):
            raise Refusal(
                Cause.NOT_FOUND, "no earlier version was served; see `hushrec models list`"
            )
    version, known.pinned = _needed(known, number), True
    return _serve(known, version, "the operator pinned it")


def release(known: Versions, _: object = None) -> None:
    """End the pin, and serve the candidate that only the pin held back."""
    if known.pinned and known.served:
        known.served.verdict = "served: the operator chose it"
    known.pinned = False
    if known.approved and (candidate := known.numbered(known.candidate)):
        _serve(known, candidate, "it passed while another was pinned")


def _record(known: Versions, tally: Evidence) -> None:
    known.evidence = known.evidence.plus(tally)
    for version, slots in (
        (known.served, [Slot.MODEL]),
        (known.numbered(known.candidate), [Slot.MODEL, Slot.LEAD]),
    ):
        if version and _can_be_tallied(version) and (figure := known.evidence.figure(*slots)):
            version.quality, version.popular = figure, known.evidence.figure(Slot.POPULAR)


def _can_be_tallied(version: Version) -> bool:
    return not learner_named(version.model, {}).needs_catalogue


def _lack(candidate: Version, served: Version) -> str | None:
    """What the candidate had less of. The default budget is as good as any more, or no noise."""
    ample = Budget().mu ** 2
    least = min(served.cost or ample, ample) * (
        _BUDGET_OF_AN_UPDATE if candidate.warm else _LIKE_BUDGET
    )
    if candidate.cost is not None and candidate.cost < least:
        return "budget"
    own, theirs = candidate.weight, served.weight
    if own and theirs and not candidate.warm and own.high < _LIKE_WEIGHT * theirs.low:
        return "weight"
    return None


def _promote(known: Versions, candidate: Version, why: str) -> None:
    if known.pinned:
        known.approved = True
        candidate.verdict = f"a candidate: {why}, but a version is pinned; `hushrec models release`"
    else:
        _serve(known, candidate, why)


def _turn_down(known: Versions, why: str) -> None:
    if candidate := known.numbered(known.candidate):
        candidate.verdict, known.candidate, known.approved = f"not served: {why}", None, False


def _serve(known: Versions, version: Version, why: str) -> int:
    if known.served:
        known.served.verdict = "served earlier"
    if known.candidate == version.number:
        known.candidate, known.approved = None, False
    known.current, known.evidence = version.number, Evidence()
    known.untallied &= known.all[-1].number in (known.current, known.candidate)
    version.verdict, version.was_served = f"served: {why}", True
    return version.number


def _needed(known: Versions, number: int | None) -> Version:
    if version := known.numbered(number):
        return version
    which = "yet" if number is None else number
    raise Refusal(Cause.NOT_FOUND, f"there is no model version {which}; see `hushrec models list`")
