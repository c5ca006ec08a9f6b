"""What `audit --live` runs and prints."""

from typing import TYPE_CHECKING

from hushrec.cli.output import print_json, print_table, say, watching

if TYPE_CHECKING:
    from hushrec.data.ratings import Ratings
    from hushrec.models.learner import Learner


def audit_live(
    learner: "Learner", ratings: "Ratings", epsilon: float | None, seed: int | None, as_json: bool
) -> None:
    import msgspec

    from hushrec.evaluation import live_audit

    with watching() as watcher:
        found = live_audit.audit_live(learner, ratings, epsilon=epsilon, seed=seed, watcher=watcher)
    if as_json:
        return print_json(msgspec.to_builtins(found))
    year, flip = found.membership, found.flip
    say(
        f"\nAfter {year.days} days, {year.pulses} pulses and {year.training_rounds} rounds of "
        f"{found.model}, the recommender guesses whether a device has its events or none."
    )
    aucs = {
        f"the {year.devices:,} devices that said most": year.auc,
        "at best, the one that said most": year.best_auc,
        f"the limit for life, ε = {year.lifetime_epsilon:g}": year.bound,
    }
    print_table(aucs.items(), ("against", "AUC"), text_columns=1)
    say(
        f"\nBeside {flip.honest:,} honest devices, liars within the bound back a candidate of "
        f"nDCG@10 {flip.candidate:.3f} against a served model of {flip.served:.3f}."
    )
    ways = ("live", flip.live_liars), ("one-off", flip.one_off_liars)
    rows = [(way, f"over {flip.honest:,}" if n is None else f"{n:,}") for way, n in ways]
    return print_table(rows, ("training", "liars that get it served"), text_columns=1)
