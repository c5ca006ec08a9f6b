"""The demo: one training, seen from one device."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hushrec.cli.options import (
    Reading,
    Seed,
    Settings,
    command_group,
    grouped,
)
from hushrec.cli.output import print_table, say, size, watching
from hushrec.cli.pages import Browser, serve_demo
from hushrec.cli.results import describe, show_accuracy

if TYPE_CHECKING:
    from hushrec.evaluation.trial import Trial

app = command_group()

LISTENERS, ALBUMS = 1_200, 150


@app.command()
@grouped
def demo(
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="By default, generated music ratings.")
    ] = None,
    *,
    http: Annotated[bool, Option("--http", help="Use real server processes on loopback.")] = False,
    ui: Annotated[
        bool, Option("--ui", help="Keep real servers running, and serve both pages.")
    ] = False,
    browser: Browser = True,
    seed: Seed = 0,
    reading: Reading,
) -> None:
    """Train privately, and follow one person through it."""
    from hushrec.data.generated import music_ratings
    from hushrec.evaluation.simulation.run import simulate

    ratings = reading.read(file) if file else music_ratings(LISTENERS, ALBUMS)
    describe(ratings)
    if ui:
        serve_demo(ratings, seed, browser)
        return
    train, test = ratings.split(random_state=seed)
    with watching() as watcher:
        learner = Settings().learner(None, train)
        trial = simulate(learner, train, sum="proved", seed=seed, http=http, watcher=watcher)
    _follow_one(trial)
    show_accuracy(trial, test, seed)


def _follow_one(trial: "Trial") -> None:
    from hushrec.protocol.messages import REPORT

    assert trial.sample
    (user, report), title = trial.sample, trial.ratings.catalogue.title
    own = sorted(trial.ratings.of(user).items(), key=lambda pair: -pair[1])
    shown = own if len(own) <= 8 else own[:5] + own[-3:]
    say(f"\nOn the device of {user}, and nowhere else ({len(shown)} of {len(own)}):")
    print_table([(f"{value:g}", title(item)) for item, value in shown], text_columns=2)
    say(f"\nWhat the recommender received from {user} in the last round ({size(len(report))}):")
    say(f"  {REPORT.decode(report).vector[:32].hex(' ', -4)} …")
    say("  Masked values, as many from every device, and a proof that they are within the bound.")
    say("  Only their noisy sum is ever opened.")
    best = trial.recommend(user)
    say(f"\nTop {len(best.items)}, worked out on the device{' (a fallback)' * best.fallback}:")
    print_table([(f"{n:2}.", title(item)) for n, item in enumerate(best.items, 1)], text_columns=2)
