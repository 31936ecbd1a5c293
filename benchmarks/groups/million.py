from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from benchmarks import workload
from benchmarks.application import payload
from benchmarks.entrants import LITEQ
from benchmarks.groups.drain import fill_and_drain, timed_drain
from benchmarks.model import DATABASES, MEMORY, RATE, Entrant, Group, Measure, Sample, Trial, verify

if TYPE_CHECKING:
    from benchmarks.bench import Bench
    from benchmarks.contenders.liteq import Queue
    from benchmarks.model import Database

CHUNK = 20_000


def drain_beside(bench: Bench, entrant: Entrant, backlog: Callable[..., None]) -> Sample:
    dsn = bench.kept_store(entrant, backlog)
    with bench.actor(entrant, dsn) as producer, bench.actor(entrant, dsn) as worker:
        producer.call(workload.fill, bench.scale.jobs)
        sample = timed_drain(bench, producer, worker, bench.scale.jobs)
        worker.call("stop")  # The store is used again.
    return sample


def ready(queue: Queue, jobs: int) -> None:
    _store(queue, queue.task, jobs)


def delayed(queue: Queue, jobs: int) -> None:
    _store(queue, queue.task.using(delay=86_400, priority=10), jobs)


def finished(queue: Queue, jobs: int) -> None:
    _store(queue, queue.task, jobs)
    queue.finish_all()
    verify("finished jobs", queue.app.counts()["done"], jobs)


def elsewhere(queue: Queue, jobs: int) -> None:
    _store(queue, queue.task.using(queue="unserved"), jobs)


def paused(queue: Queue, jobs: int) -> None:
    queue.app.pause(queue="held")
    _store(queue, queue.task.using(queue="held"), jobs)


def unknown(queue: Queue, jobs: int) -> None:
    _store(queue, queue.app.ref("unknown"), jobs // 10)


def pinned(queue: Queue, jobs: int) -> None:
    _store(queue, queue.pinned_task, jobs // 10)


def _store(queue: Queue, task: Any, jobs: int) -> None:
    text = payload()
    for stored in range(0, jobs, CHUNK):
        queue.app.enqueue_many(task.prepare(text) for _ in range(min(CHUNK, jobs - stored)))
    verify("jobs in the backlog", queue.unfinished(), jobs)


CASES: list[tuple[Callable[..., None], str, dict[str, Any]]] = [
    (ready, "ready jobs", {}),
    (delayed, "delayed jobs of higher priority", {}),
    (finished, "finished jobs", {}),
    (elsewhere, "jobs in another queue", {"own_queue_only": True}),
    (paused, "jobs in a paused queue", {}),
    (unknown, "jobs of an unknown task (a tenth as many)", {}),
    (pinned, "jobs pinned elsewhere (a tenth as many)", {"pin": 7}),
]


def _measures(database: Database) -> list[Measure]:
    entrant = LITEQ[database]
    small = Trial(fill_and_drain, entrant.using("small store"))
    title = DATABASES[database]
    measures = [
        Measure(
            f"{database}-million-{backlog.__name__}",
            f"{title}, drain beside {what}",
            RATE,
            Trial(drain_beside, entrant.using(**options), {"backlog": backlog}),
            small,
            target=0.8,
        )
        for backlog, what, options in CASES
    ]
    memory = Measure(
        f"{database}-million-memory",
        f"{title}, worker's peak memory beside ready jobs",
        MEMORY,
        Trial(drain_beside, entrant, {"backlog": ready}),
        small,
        target=1.2,
    )
    return [*measures, memory]


GROUP = Group(
    "million",
    "Growth with the store",
    "A sync drain, with {backlog:,} more jobs in the store. Each large store is filled once, and "
    "each sample adds {jobs:,} jobs to drain. Postgres is vacuumed after that fill.",
    [measure for database in DATABASES for measure in _measures(database)],
    by_default=False,
    measures_memory=True,
)
