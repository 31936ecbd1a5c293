from __future__ import annotations

import time
from typing import TYPE_CHECKING

from benchmarks import workload
from benchmarks.entrants import LITEQ
from benchmarks.groups.drain import timed_drain
from benchmarks.model import DATABASES, RATE, Entrant, Group, Measure, Sample, Trial, verify

if TYPE_CHECKING:
    from benchmarks.bench import Bench
    from benchmarks.contenders.liteq import Queue


def shared_drain(bench: Bench, entrant: Entrant, processes: int) -> Sample:
    jobs = bench.scale.jobs
    with bench.actors(entrant, processes) as workers:
        workers[0].call(workload.fill, jobs)
        bench.analyze(workers[0])
        began = time.monotonic()
        for worker in workers:
            worker.ask(_burst)
        ran = sum(worker.answer() for worker in workers)
        seconds = time.monotonic() - began
        verify("jobs run", ran, jobs)
        verify("unfinished jobs", workers[0].call("unfinished"), 0)
    return {"rate": jobs / seconds}


def sleepers(bench: Bench, entrant: Entrant) -> Sample:
    jobs = bench.scale.jobs // 4
    with bench.actors(entrant, 2) as (producer, worker):
        producer.call(workload.fill, jobs)
        return timed_drain(bench, producer, worker, jobs, longer=4)


def _burst(queue: Queue) -> int:
    queue.on_job = counter = workload.Counter()
    queue.worker().run(burst=True)
    return len(counter.starts)


GROUP = Group(
    "scaling",
    "More processes, and more jobs at once",
    "Each process runs a burst of sync jobs at concurrency 100. The sleeping jobs take 0.2 s "
    "each, so 5,000/s is the most that 1,000 at a time can give.",
    [
        *(
            Measure(
                f"{database}-processes-{count}",
                f"{title}, drain by {count} processes",
                RATE,
                Trial(shared_drain, LITEQ[database].using(concurrency=100), {"processes": count}),
                Trial(
                    shared_drain,
                    LITEQ[database].using("one process", concurrency=100),
                    {"processes": 1},
                ),
            )
            for database, title in DATABASES.items()
            for count in (2, 4)
        ),
        *(
            Measure(
                f"{database}-sleeping",
                f"{title}, 1,000 sleeping async jobs at a time",
                RATE,
                Trial(sleepers, LITEQ[database].using(concurrency=1000, body="sleeping")),
            )
            for database, title in DATABASES.items()
        ),
    ],
    by_default=False,
)
