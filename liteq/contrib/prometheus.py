"""Metrics for `prometheus_client`."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

from msgspec.structs import replace
from prometheus_client import registry
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.utils import floatToGoString

from liteq._admin.tasks import TaskStats, task_stats
from liteq._client.app import App
from liteq._errors import ConfigError, StoreError
from liteq._model.reports import QueueRow, WorkerRow
from liteq._model.worker import DURATION_BOUNDS, Counter

__all__ = ["Collector"]

log = logging.getLogger("liteq")

_BOUNDS = (*DURATION_BOUNDS, float("inf"))

# By the name of the store's counter.
_COUNTERS = {
    "runs": ("liteq_runs", "Attempts that have ended, in any way."),
    "done": ("liteq_successes", "Attempts that succeeded."),
    "failed": (
        "liteq_failures",
        "Attempts that failed or crashed, whether or not a retry followed.",
    ),
    "timeouts": ("liteq_timeouts", "Attempts that reached their timeout."),
    "dead": ("liteq_deaths", "Jobs that died."),
    "skipped": ("liteq_skipped_ticks", "Ticks skipped because an earlier one had not finished."),
    "waited": ("liteq_wait_seconds", "Time that attempts spent ready before they started."),
}


class Collector(registry.Collector):
    """Reads an App's store at each scrape, so any one process reports for all the workers."""

    def __init__(self, app: App) -> None:
        if not isinstance(app, App):
            raise ConfigError(f"Collector takes a liteq.App, not a {type(app).__name__}.")
        self._core = app._core

    def describe(self) -> list[Metric]:
        # Without this, registering would scrape, and so open the store at import.
        return [_up(True), *_queues([]), *_workers([]), *_tasks([]), *_recent([])]

    def collect(self) -> list[Metric]:
        store = self._core.store
        try:
            queues, workers, totals, recent = (
                store.reports.queues(),
                store.workers.live(),
                store.reports.totals(),
                task_stats(store),
            )
        except StoreError as error:
            # To raise would cost the application all its other metrics, just when it needs them.
            log.warning("No metrics could be read: %s", error)
            return [_up(False)]
        # A counter that first appears at 1 shows no increase, so known tasks start at 0.
        tasks = set(self._core.definitions.values())
        zeros = [Counter(task.queue, task.name, "runs", 0) for task in tasks]
        renamed = self._core.renamed
        totals = [
            replace(counter, task=renamed.get(counter.task, counter.task)) for counter in totals
        ]
        unused = {task.queue for task in tasks} - {queue.name for queue in queues}
        return [
            _up(True),
            *_queues([*queues, *map(QueueRow, sorted(unused))]),
            *_workers(workers),
            *_tasks([*zeros, *totals]),
            *_recent(recent),
        ]


def _up(readable: bool) -> Metric:
    return GaugeMetricFamily("liteq_store_up", "1 if the store could be read.", int(readable))


def _queues(queues: Sequence[QueueRow]) -> Iterator[Metric]:
    depth = GaugeMetricFamily("liteq_jobs", "Jobs in each state.", labels=["queue", "state"])
    age = GaugeMetricFamily(
        "liteq_oldest_ready_age_seconds",
        "How long the oldest ready job has been ready, or 0.",
        labels=["queue"],
    )
    paused = GaugeMetricFamily("liteq_queue_paused", "1 if it is paused.", labels=["queue"])
    for queue in queues:
        for state in ("waiting", "ready", "running", "dead"):
            depth.add_metric([queue.name, state], getattr(queue, state))
        age.add_metric([queue.name], queue.oldest_ready_age or 0.0)
        paused.add_metric([queue.name], int(queue.paused))
    yield from (depth, age, paused)


def _workers(live: Sequence[WorkerRow]) -> Iterator[Metric]:
    places = sum(worker.profile.concurrency for worker in live)
    yield GaugeMetricFamily("liteq_workers", "Workers that are alive.", len(live))
    yield GaugeMetricFamily("liteq_worker_capacity", "Jobs that they can run at once.", places)
    overdue = sum(worker.overdue for worker in live)
    yield GaugeMetricFamily("liteq_overdue_slots", "Slots held past a job's timeout.", overdue)


def _recent(tasks: Sequence[TaskStats]) -> Iterator[Metric]:
    def gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
        meaning = f"{meaning}, over the last 10 minutes."
        return GaugeMetricFamily(f"liteq_recent_{name}", meaning, labels=["task", *labels])

    rate = gauge("runs_per_minute", "Attempts that ended")
    failures = gauge("failures", "Attempts that failed or crashed")
    waits = gauge("wait_seconds", "Time from ready to started", "percentile")
    runs = gauge("run_seconds", "How long attempts took", "percentile")
    for task in tasks:
        rate.add_metric([task.name], task.per_minute)
        failures.add_metric([task.name], task.failures)
        for family, percentile, seconds in (
            (waits, "50", task.wait_median),
            (waits, "95", task.wait_p95),
            (runs, "50", task.run_median),
            (runs, "95", task.run_p95),
        ):
            if seconds is not None:
                family.add_metric([task.name, percentile], seconds)
    yield from (rate, failures, waits, runs)


def _tasks(totals: Sequence[Counter]) -> Iterator[Metric]:
    counts: defaultdict[tuple[str, str], defaultdict[str, float]]
    counts = defaultdict(lambda: defaultdict(float))
    for counter in sorted(totals):
        counts[counter.queue, counter.task][counter.name] += counter.value
    for key, (name, meaning) in _COUNTERS.items():
        family = CounterMetricFamily(name, meaning, labels=["queue", "task"])
        for labels, values in counts.items():
            family.add_metric(labels, values[key])
        yield family
    durations = HistogramMetricFamily(
        "liteq_run_duration_seconds", "How long attempts took.", labels=["queue", "task"]
    )
    for labels, values in counts.items():
        within = accumulate(values[f"within {bound:g}"] for bound in _BOUNDS)
        buckets = list(zip(map(floatToGoString, _BOUNDS), within, strict=True))
        durations.add_metric(labels, buckets, values["seconds"])
    yield durations
