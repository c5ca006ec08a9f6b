"""Which version is served: a new one is a candidate, until the tallies or the operator decide."""

from typing import Any, Literal

from hushrec.models.model import Model
from hushrec.models.pulse.tally import Slot
from hushrec.protocol.recommender import versions
from hushrec.protocol.recommender.evidence import Evidence
from hushrec.protocol.recommender.versions import Version, Versions
from hushrec.protocol.refusals import Cause, Refusal
from hushrec.protocol.store import Records, Vault

_CLEARLY_BETTER, _CLEARLY_WORSE = 2.6, -2.0
"""In deviations, for a tally that is taken once."""
_LIKE_BUDGET = 0.9


def publish(
    records: Records,
    vault: Vault,
    model: Model[Any],
    cost: float | None,
    now: float,
    *,
    learned: bool = True,
    judge: Literal["pulses", "tally"] | None = None,
) -> None:
    """A version that nothing will judge is served at once, and so is the first."""
    known = versions.versions(records)
    new = versions.add(records, known, vault, model, cost, now)
    new.learned, known.untallied = learned, judge == "tally"
    if passed_over := known.numbered(known.candidate):
        passed_over.verdict = f"not served: no evidence came before version {new.number}"
    known.candidate, known.evidence = new.number, Evidence()
    if known.pinned:
        new.verdict = f"a candidate; version {known.current} is pinned"
    elif judge and known.served:
        new.verdict = "a candidate; the devices' tallies will tell whether it is better"
    else:
        _serve(known, new, "the first model" if known.current is None else "it is the newest")
    versions.save(records, known)


def weigh(known: Versions, day: Evidence) -> None:
    """A live pulse's tally. A candidate must prove better than the served model."""
    _record(known, day)
    if candidate := known.numbered(known.candidate):
        if (verdict := known.evidence.verdict()) > 0:
            _promote(known, candidate, "it beat the model before it")
        elif verdict < 0:
            _turn_down(known, candidate, "it is worse than the served model")


def decide(known: Versions, only: Evidence) -> None:
    """A one-off training's tally. Where it cannot tell, the size of the budgets is evidence too."""
    _record(known, only)
    if (candidate := known.numbered(known.candidate)) and (served := known.served):
        funded = candidate.cost is None or candidate.cost >= _LIKE_BUDGET * (served.cost or 0)
        if only.lead() > _CLEARLY_BETTER:
            _promote(known, candidate, "it beat the model before it")
        elif only.lead() < _CLEARLY_WORSE:
            _turn_down(known, candidate, "it is worse than the served model")
        elif funded:
            _promote(known, candidate, "it is no worse than the model before it, and newer")
        else:
            _turn_down(known, candidate, "it had less budget, and is not shown to be better")


def promote(known: Versions, number: int | None) -> int:
    """The operator's word. By default for the newest version."""
    known.pinned = False
    return _serve(
        known,
        _needed(known, known.all[-1].number if number is None and known.all else number),
        "the operator promoted it",
    )


def roll_back(known: Versions, number: int | None) -> int:
    """Serve and pin another version; by default the last one before the current that was served."""
    if number is None:
        earlier = (v.number for v in known.all if v.number < (known.current or 0) and v.was_served)
        number = max(earlier, default=0)
    known.pinned = True
    return _serve(known, _needed(known, number), "the operator pinned it")


def release(known: Versions, _: object = None) -> None:
    if known.pinned and known.served:
        known.served.verdict = "served: the operator chose it"
    known.pinned = False


def _record(known: Versions, tally: Evidence) -> None:
    known.evidence = known.evidence.plus(tally)
    for version, slot in (
        (known.served, Slot.MODEL),
        (known.numbered(known.candidate), Slot.CANDIDATE),
    ):
        if version and (figure := known.evidence.figure(slot)):
            version.quality, version.popular = figure, known.evidence.figure(Slot.POPULAR)


def _promote(known: Versions, candidate: Version, why: str) -> None:
    if known.pinned:
        candidate.verdict = f"a candidate: {why}, but version {known.current} is pinned"
    else:
        _serve(known, candidate, why)


def _turn_down(known: Versions, candidate: Version, why: str) -> None:
    candidate.verdict, known.candidate = f"not served: {why}", None


def _serve(known: Versions, version: Version, why: str) -> int:
    if known.served:
        known.served.verdict = "served earlier"
    known.current, known.evidence = version.number, Evidence()
    known.candidate = None if known.candidate == version.number else known.candidate
    version.verdict, version.was_served = f"served: {why}", True
    return version.number


def _needed(known: Versions, number: int | None) -> Version:
    if version := known.numbered(number):
        return version
    raise Refusal(
        Cause.NOT_FOUND, f"there is no model version {number or 0}; see `hushrec models list`"
    )
