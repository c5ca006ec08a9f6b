"""The command that tries a partnership on two files."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hushrec.cli.options import AsJson, KeyBits, Seed, SplitReading, command_group, grouped
from hushrec.cli.output import note, print_json, print_table, say, size, watching
from hushrec.cli.partner.options import FoldCase, Neighbours, TheScheme
from hushrec.cli.results import ReportFile
from hushrec.partner.schemes import DEFAULT_NEIGHBOURS

if TYPE_CHECKING:
    from hushrec.evaluation.partner.result import Customers, Method, PartnerEvaluation

app = command_group()


@app.command()
@grouped
def evaluate(
    file_a: Annotated[
        Path, Argument(metavar="FILE_A", help="The ratings or plays of A, who serves.")
    ],
    file_b: Annotated[
        Path, Argument(metavar="FILE_B", help="The ratings or plays of B, who asks.")
    ],
    *,
    test: Annotated[
        Path | None, Option(metavar="FILE", help="B's test rows; by default 20% of FILE_B.")
    ] = None,
    scheme: TheScheme = "tastes",
    neighbours: Neighbours = DEFAULT_NEIGHBOURS,
    epsilon: Annotated[float, Option(metavar="E", help="Of a summary, for tastes.")] = 10.0,
    sample: Annotated[int, Option(min=1, help="Test rows that the slides' schemes encrypt.")] = 3,
    key_bits: KeyBits = 3072,
    fold_case: FoldCase = False,
    seed: Seed = 0,
    reading: SplitReading,
    report: ReportFile = None,
    as_json: AsJson = False,
) -> None:
    """Play both sides on two files, and see whether the partnership is worth it."""
    from hushrec.evaluation.reports.partnership import Partnership, write_partner_report
    from hushrec.evaluation.reports.training import check_report_path

    if report:
        check_report_path(report)
    at_a, at_b = reading.read(file_a), reading.read(file_b)
    for side, ratings in (("A", at_a), ("B", at_b)):
        for text in ratings.notes:
            note(f"{side}: {text}")
    if test:
        encoding = reading.test_encoding or reading.encoding
        held = replace(reading, kind=reading.kind or at_b.kind, encoding=encoding).read(test)
    else:
        at_b, held = at_b.split(random_state=seed)
    given = Partnership(
        at_a,
        at_b,
        held,
        scheme,
        {
            "fold_case": fold_case,
            "epsilon": epsilon,
            "neighbours": neighbours,
            "key_bits": key_bits,
            "sample": sample,
            "seed": seed,
        },
    )
    with watching() as watcher:
        result = given.evaluate(watcher)
    if as_json:
        print_json(result.as_dict())
    else:
        _show(result)
    if report:
        with watching() as watcher:
            sources = file_a.name, file_b.name
            write_partner_report(report, given, result, sources=sources, watcher=watcher)
        note(f"The report is in {report}.")


def _show(result: "PartnerEvaluation") -> None:
    labels: dict[Method, str] = {
        "popular": "most popular",
        "factors": "B alone, with factors",
        "alone": "B alone",
        "scheme": result.scheme,
        "pooled": "pooled in the clear",
    }
    say(f"\n{result.shared_users:,} customers are shared.")
    titles: dict[Customers, str] = {"all": "All customers", "new": "Customers new to B"}
    for customers, title in titles.items():
        rows = {row.method: row for row in result.accuracy if row.customers == customers}
        if not rows:
            say(f"\n{title}: none is tested, and there are too few to hold some out.")
            continue
        say(f"\n{title}, on {rows['scheme'].rows:,} test rows:")
        found = [(label, row) for m, label in labels.items() if (row := rows.get(m))]
        figures = [(label, row.rmse, row.mae, row.ndcg10) for label, row in found]
        print_table(figures, ("", "RMSE", "MAE", "nDCG@10"))
        for each in (each for each in result.comparisons if each.customers == customers):
            name = "Lists" if each.measure == "ndcg10" else "Ratings"
            say(f"{name}: {each.gain.verdict}; against B alone, {each.gain}.")
        errors = result.compared(customers, "rmse")
        if errors and errors.gain.verdict == "gain" and (part := result.recovered(customers)):
            say(f"{result.scheme} closes {part:.0%} of the gap between B alone and pooled data.")
    advice = "; try tastes" if result.verdict == "loss" and result.measured is None else ""
    say(f"\nVerdict: {result.verdict}{advice}.")
    if gaps := result.similarities:
        say(f"\nCombined against joined similarities: gaps of {gaps.mean_gap:.2g} on average,")
        say(f"and {gaps.max_gap:.2g} at most.")
    if work := result.operations:
        say(f"\nOne encrypted prediction, over {work.queries:,}:")
        counts = ("encryptions", "products", "powers", "decryptions")
        print_table(
            [
                *((name, round(getattr(work, name))) for name in counts),
                ("time", f"{work.seconds:.3f} s"),
                ("traffic", size(work.sent_bytes)),
                ("largest difference from the clear", f"{work.max_difference:.1e}"),
            ]
        )
    say(f"\nThe job took {result.seconds:.1f} s, matching included:")
    costs = [(s, f"{c.cpu_seconds:.2f} s", size(c.sent_bytes)) for s, c in result.roles.items()]
    print_table(costs, ("", "CPU", "sent"))
