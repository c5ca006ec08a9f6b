"""The recommender's own Prometheus metrics, read from its store at each scrape."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry
from prometheus_client.core import GaugeMetricFamily

from hushrec.protocol.recommender import versions
from hushrec.protocol.recommender.quality import live_status
from hushrec.protocol.recommender.records import TRAINING
from hushrec.protocol.store import Store


class _Collector:
    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[GaugeMetricFamily]:
        with self._store.snapshot() as records:
            tracks, known = TRAINING.all(records), versions.versions(records)
            live = live_status(records)
        training, pulse = tracks.get("training"), tracks.get("pulse")
        number = training.turn.number + 1 if training and training.running else 0
        rejected = sum(each.rejected for each in tracks.values())
        for name, text, value in (
            ("cohort", "Reports in the current round.", sum(training.cohorts) if training else 0),
            ("pulse_cohort", "Reports in the current pulse.", sum(pulse.cohorts) if pulse else 0),
            ("round", "The current round, from 1; 0 between trainings.", number),
            ("rejected_reports", "Failed proofs in the latest training and pulse.", rejected),
            ("model_version", "The model that devices get; 0 for none.", known.current or 0),
            ("candidate_version", "The model being tried; 0 for none.", known.candidate or 0),
        ):
            yield GaugeMetricFamily(f"hushrec_{name}", text, value)

        figures = {str(each.number): (each.quality, each.popular) for each in known.all}
        if live and live.days:
            figures["live"] = live.days[-1].served, live.days[-1].popular
        labels = ["version", "list"]
        values = GaugeMetricFamily("hushrec_ndcg10", "From noisy tallies.", labels=labels)
        margins = GaugeMetricFamily("hushrec_ndcg10_margin", "Its 95% margin.", labels=labels)
        for version, pair in figures.items():
            for which, figure in zip(("own", "popular"), pair, strict=True):
                if figure:
                    values.add_metric([version, which], figure.value)
                    margins.add_metric([version, which], figure.margin)
        yield from (values, margins)


def add_metrics(registry: CollectorRegistry, store: Store) -> None:
    registry.register(_Collector(store))
