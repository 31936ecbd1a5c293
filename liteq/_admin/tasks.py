"""How each task has fared of late."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from liteq._errors import ConfigError
from liteq._model.worker import RAN, TASK_HISTORY, WAITED, middle_of
from liteq._store.store import Store
from liteq._util.checks import seconds

USUAL_SPAN = 600.0


@dataclass(frozen=True, kw_only=True)
class TaskStats:
    """The attempts of one task that ended lately. Times are in seconds, and within 10%."""

    name: str
    runs: int
    per_minute: float
    failures: int  # Crashes and timeouts included, whether or not a retry followed.
    deaths: int
    wait_median: float | None  # From ready to started. None if no attempt was timed.
    wait_p95: float | None
    run_median: float | None
    run_p95: float | None


def read_span(over: object, option: str) -> float:
    span = seconds(over, option)
    if not 60 <= span <= TASK_HISTORY:
        raise ConfigError(f"{option} is {span:g} s. Give from one minute to one hour.")
    return span


def task_stats(store: Store, span: float = USUAL_SPAN) -> list[TaskStats]:
    """By name. A task that has not run in that time is left out."""
    covered, rows = store.reports.task_history(span)
    tasks: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for task, name, value in rows:
        tasks[task][name] += value
    return [
        TaskStats(
            name=task,
            runs=round(counts["runs"]),
            per_minute=60 * counts["runs"] / covered,
            failures=round(counts["failed"]),
            deaths=round(counts["dead"]),
            wait_median=_percentile(counts, WAITED, 50),
            wait_p95=_percentile(counts, WAITED, 95),
            run_median=_percentile(counts, RAN, 50),
            run_p95=_percentile(counts, RAN, 95),
        )
        for task, counts in sorted(tasks.items())
    ]


def _percentile(counts: Mapping[str, float], histogram: str, percent: int) -> float | None:
    buckets = sorted(
        (int(name.removeprefix(histogram)), count)
        for name, count in counts.items()
        if name.startswith(histogram)
    )
    left = percent * sum(count for _, count in buckets)
    for bucket, count in buckets:
        if (left := left - 100 * count) <= 0:
            return middle_of(bucket)
    return None
