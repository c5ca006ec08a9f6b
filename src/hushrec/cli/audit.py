"""The command that attacks a simulated training."""

from typing import Annotated, Literal

from typer import Option

from hushrec.cli.live_audit import audit_live
from hushrec.cli.options import (
    AsJson,
    Exact,
    RatingsFile,
    Reading,
    Seed,
    Settings,
    command_group,
    grouped,
)
from hushrec.cli.output import print_json, print_table, say, watching
from hushrec.cli.results import describe
from hushrec.errors import InputError

app = command_group()


@app.command()
@grouped
def audit(
    file: RatingsFile,
    *,
    model: Annotated[Literal["factors", "ranking", "factors-em"] | None, Option()] = None,
    epsilon: Annotated[float | None, Option(metavar="E", help="[default: 10]")] = None,
    exact: Exact = False,
    targets: Annotated[int, Option(help="Devices to attack, of short and of long profiles.")] = 40,
    live: Annotated[
        bool, Option("--live", help="Attack a year of live training, and a promotion.")
    ] = False,
    seed: Seed = None,
    reading: Reading,
    as_json: AsJson = False,
) -> None:
    """Try to recover a device's items from the sums, and to push an item into the lists."""
    import msgspec

    from hushrec.evaluation import audit

    if live and exact:
        raise InputError("live training always has noise; drop --exact or --live")
    ratings = reading.read(file)
    describe(ratings)
    if live:
        return audit_live(Settings().learner(model, ratings), ratings, epsilon, seed, as_json)
    with watching() as watcher:
        learner = Settings().learner(model, ratings)
        found = audit.audit(
            learner,
            ratings,
            epsilon=epsilon,
            exact=exact,
            targets=targets,
            seed=seed,
            watcher=watcher,
        )
    if as_json:
        return print_json(msgspec.to_builtins(found))
    noise = f"noise of ε = {found.epsilon:.4g}" if found.epsilon else "no noise"
    say(f"\nOne device misses a round of {found.model} with {noise}; the recommender subtracts.")
    rows = [
        (name, f"{each.fewest_items} to {each.most_items}", each.devices, each.round, each.auc)
        for name, each in (("short", found.short), ("long", found.long))
    ]
    print_table(rows, ("profiles", "items", "devices", "worst round", "AUC"), text_columns=2)
    say("An AUC of 0.5 is guessing; 1 is the device's whole list of items.")
    if not (pushed := found.push):
        return None
    title, honest = ratings.catalogue.title(pushed.item), len(ratings.users)
    say(f"\nDevices that lie within the bound push an item of middling popularity: {title}")
    reached = f"from {pushed.before:.0%} of the top-10 lists to {pushed.after:.0%}"
    if pushed.liars is None:
        return say(f"Even as many liars as honest devices took it only {reached}.")
    return say(
        f"About {pushed.liars:,} of them, beside {honest:,} honest ones, took it {reached}. "
        "Only the care with which tokens are issued limits this."
    )
