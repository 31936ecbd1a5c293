from __future__ import annotations

import time
from contextlib import closing
from typing import TYPE_CHECKING, Any

from benchmarks.application import QUEUE, payload
from benchmarks.entrants import LITEQ
from benchmarks.groups.drain import fill_and_drain
from benchmarks.groups.idle import CPU, cpu_share
from benchmarks.groups.million import drain_beside
from benchmarks.model import DATABASES, RATE, Entrant, Group, Measure, Sample, Trial, verify
from benchmarks.workload import start_counting

if TYPE_CHECKING:
    from benchmarks.bench import Bench
    from benchmarks.contenders.liteq import Queue
    from benchmarks.model import Database

WEEK = 7 * 86_400
REALLY_RUN = 3000

_JOB = """stage, task, queue, priority, plain, token, attempts, worker, enqueued_at, scheduled_at,
    started_at, due_at, turn, by_length, extras, payload"""
COPY_JOBS = f"""INSERT INTO liteq_jobs ({_JOB})
    SELECT {_JOB} FROM liteq_jobs WHERE id <= {{more}} ORDER BY id"""
_WAIT = "kind, name, number, began_at, reached_at, until"
COPY_WAITS = f"""INSERT INTO liteq_waits (job, {_WAIT})
    SELECT job + {{stored}}, {_WAIT} FROM liteq_waits WHERE job <= {{more}}"""
WAITS_OF_JOBS = "SELECT count(*) FROM liteq_waits JOIN liteq_jobs ON id = job"


def waiting(queue: Queue, jobs: int) -> None:
    """Real jobs, run up to their waits. Their rows are then copied, which is far quicker."""
    from liteq import current_job
    from tests.support.sql import connect

    @queue.app.task(name="waiter", priority=10)
    def waiter(kind: int, text: str) -> None:
        if kind == 0:
            current_job().sleep("week", WEEK)
        current_job().receive("go", timeout=WEEK if kind == 1 else None)

    text = payload()
    stored = min(jobs, REALLY_RUN)
    queue.app.enqueue_many(waiter.prepare(n % 3, text) for n in range(stored))
    queue.worker().run(burst=True)
    with closing(connect(queue.app._core.config.dsn)) as connection:
        while more := min(stored, jobs - stored):
            connection.execute(COPY_JOBS.format(more=more))
            connection.execute(COPY_WAITS.format(stored=stored, more=more))
            stored += more
        [(waits,)] = connection.execute(WAITS_OF_JOBS).fetchall()
    verify("waits", waits, jobs)
    verify("waiting jobs", queue.app.counts()["waiting"], jobs)


def nothing(queue: Queue, jobs: int) -> None:
    """Leave the store empty."""


def idle_beside(bench: Bench, entrant: Entrant, backlog: Any) -> Sample:
    with bench.actor(entrant, bench.kept_store(entrant, backlog)) as worker:
        worker.call(start_counting, QUEUE)
        time.sleep(bench.scale.idle_seconds / 5)
        share = worker.call(cpu_share, bench.scale.idle_seconds)
        worker.call("stop")
    return {"cpu": 100 * share}


def _measures(database: Database) -> list[Measure]:
    entrant, title = LITEQ[database], DATABASES[database]
    return [
        Measure(
            f"{database}-waiting-drain",
            f"{title}, drain beside jobs that wait",
            RATE,
            Trial(drain_beside, entrant, {"backlog": waiting}),
            Trial(fill_and_drain, entrant.using("small store")),
            target=0.8,
        ),
        Measure(
            f"{database}-waiting-idle",
            f"{title}, idle worker's CPU beside jobs that wait",
            CPU,
            Trial(idle_beside, entrant, {"backlog": waiting}),
            Trial(idle_beside, entrant.using("empty store"), {"backlog": nothing}),
            target=1.2,
        ),
    ]


GROUP = Group(
    "waiting",
    "Beside jobs that wait",
    "The store has {backlog:,} jobs that have run up to a wait: a third sleep, and the others wait "
    "for a signal, with a timeout or without. All but 3,000 are copies of those rows. An idle "
    "worker is watched for {idle_seconds:g} s.",
    [measure for database in DATABASES for measure in _measures(database)],
    by_default=False,
)
