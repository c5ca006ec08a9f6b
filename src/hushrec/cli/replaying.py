"""The command that plays a stream of timed events through a live deployment."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hushrec.cli.options import AsJson, Reading, Seed, SumName, command_group, grouped
from hushrec.cli.output import note, print_json, print_table, say, size, watching

app = command_group()


@app.command()
@grouped
def replay(
    file: Annotated[Path, Argument(metavar="FILE", help="Events with their times.")],
    *,
    model: Annotated[
        str | None,
        Option(metavar="NAME", help="By default factors for ratings, ranking for plays."),
    ] = None,
    from_day: Annotated[int, Option(metavar="N", help="The first day that is scored.")] = 30,
    visits: Annotated[
        float, Option(metavar="P", help="Chance that a device syncs on a day without events.")
    ] = 0.0,
    epsilon: Annotated[float, Option(metavar="E", help="A device's limit for 30 days.")] = 10,
    lifetime_epsilon: Annotated[
        float | None, Option(metavar="E", help="And for life. By default 20, or 10 for many.")
    ] = None,
    sum: Annotated[SumName, Option(help="The secure sum.")] = "masks",
    seed: Seed = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write a page with plots by day.")
    ] = None,
    as_json: AsJson = False,
    reading: Reading,
) -> None:
    """What would `train --live` have done for this app?"""
    from hushrec.data.files import check_writable
    from hushrec.data.reading import read_events
    from hushrec.evaluation.replay import run
    from hushrec.models.registry import learner_named

    if report:
        from hushrec.evaluation.reports.charts import require_report_extra
        from hushrec.evaluation.reports.replay import write_report

        require_report_extra()
        check_writable(report, file, reading.items)
    events = read_events(file, **reading.options())
    for text in events.notes:
        note(text)
    with watching() as watcher:
        found = run.replay(
            events,
            learner_named(model, {}) if model else None,
            from_day=from_day,
            visits=visits,
            epsilon=epsilon,
            lifetime_epsilon=lifetime_epsilon,
            sum=sum,
            seed=seed,
            watcher=watcher,
        )
    if report:
        write_report(found, report, file.name)
    if as_json:
        return print_json(found.figures())
    say(f"{found.events:,} events from day {from_day} on, each scored before it was stored:")
    seen = "too few devices for a figure"
    if found.ndcg10_estimate is not None:
        seen = f"{found.ndcg10_estimate:.3f} ± {found.ndcg10_margin:.3f}"
    rows = {
        f"nDCG@10, private ({found.model}, live)": f"{found.ndcg10:.4f}",
        "  this week's trend, in the clear": f"{found.ndcg10_trending:.4f}",
        "  most popular, in the clear": f"{found.ndcg10_popular:.4f}",
        "  as the operator would have seen it": seen,
        "most spent in 30 days": f"ε = {found.epsilon:.3g}",
        "most spent in all": f"ε = {found.lifetime_epsilon:.3g}",
        "most traffic in 30 days": size(found.monthly_bytes),
        "time": f"{found.seconds:.1f} s",
    }
    return print_table(rows.items(), text_columns=2)
