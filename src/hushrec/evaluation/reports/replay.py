"""One self-contained page on a replay: quality, spending and traffic by day."""

import numpy as np

from hushrec.data.files import FilePath
from hushrec.evaluation.replay.result import Replay
from hushrec.evaluation.reports.charts import Chart, Series
from hushrec.evaluation.reports.training import write_page

_POOLED_DAYS = 7


def write_report(found: Replay, path: FilePath, source: str) -> None:
    def pooled(name: str) -> np.ndarray:
        values = [getattr(day, name) for day in found.days]
        return np.convolve(values, np.ones(_POOLED_DAYS))[: len(values)]

    def quality(label: str, name: str) -> Series:
        scored = np.flatnonzero(pooled("events"))
        means = pooled(name)[scored] / pooled("events")[scored]
        return Series(label, scored.tolist(), means.tolist(), "curve")

    def daily(label: str, name: str, unit: float = 1) -> Series:
        values = [getattr(day, name) / unit for day in found.days]
        return Series(label, range(len(values)), values, "curve")

    lists = [
        quality("private", "gain"),
        quality("trend, in the clear", "trending_gain"),
        quality("most popular, in the clear", "popular_gain"),
    ]
    spending = [daily("in 30 days", "epsilon"), daily("in all", "lifetime_epsilon")]
    charts = {
        "How good were the lists?": Chart("day", f"nDCG@10 over {_POOLED_DAYS} days", lists),
        "What did the device that spent most spend?": Chart("day", "ε", spending),
        "What did the busiest device move?": Chart(
            "day", "MB in 30 days", [daily("both ways", "monthly_bytes", 1e6)]
        ),
    }
    write_page(path, "report_replay.html", found=found, source=source, charts=charts)
