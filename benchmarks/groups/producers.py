from __future__ import annotations

from functools import partial
from statistics import mean
from typing import TYPE_CHECKING

from benchmarks import workload
from benchmarks.application import QUEUE
from benchmarks.entrants import HUEY, HUEY_POLLING, HUEY_SYNCED, LITEQ, PGQUEUER, TASKITO
from benchmarks.groups.enqueue import enqueue
from benchmarks.model import RATE, Entrant, Figure, Group, Measure, Sample, Trial, verify

if TYPE_CHECKING:
    from benchmarks.bench import Bench


def in_bulk(bench: Bench, entrant: Entrant) -> Sample:
    jobs = bench.scale.jobs
    with bench.actors(entrant, 1) as [producer]:
        producer.call(workload.fill, 1)
        seconds = producer.call(workload.fill, jobs)
        verify("jobs stored", producer.call("unfinished"), jobs + 1)
    return {"rate": jobs / seconds}


def in_a_crowd(bench: Bench, entrant: Entrant) -> Sample:
    with bench.actors(entrant, 4) as producers:
        for producer in producers:
            producer.call(workload.fill, 1)
        for producer in producers:
            producer.ask(workload.produce, 2 * bench.scale.seconds)
        waits = [producer.answer() for producer in producers]
        counts = [len(each) for each in waits]
        verify("jobs stored", producers[0].call("unfinished"), sum(counts) + len(producers))
    return {
        "worst": 1000 * max(map(max, waits)),
        "share": 100 * min(counts) / mean(counts),
        "rate": sum(counts) / max(map(sum, waits)),
    }


consumed = partial(enqueue, worker_on=QUEUE)
bulk = partial(Trial, in_bulk)
crowd = partial(Trial, in_a_crowd)
SQLITE, POSTGRES = LITEQ["sqlite"], LITEQ["postgres"]

GROUP = Group(
    "producers",
    "More ways to enqueue",
    "A consuming worker runs the jobs as they arrive. A bulk enqueue has {jobs:,} jobs.",
    [
        Measure(
            "sqlite-enqueue-full",
            'SQLite, one enqueue per commit, durability="full"',
            RATE,
            enqueue(SQLITE.using(durability="full")),
            enqueue(HUEY_SYNCED),
            target=1.0,
        ),
        Measure(
            "sqlite-enqueue-consumed",
            "SQLite, one enqueue per commit, worker consuming",
            RATE,
            consumed(SQLITE),
            consumed(HUEY_POLLING),
        ),
        Measure(
            "sqlite-bulk",
            "SQLite, bulk enqueue",
            RATE,
            bulk(SQLITE),
            bulk(TASKITO),
        ),
        Measure(
            "sqlite-producers-worst",
            "SQLite, four producers, worst single enqueue",
            Figure("worst", " ms"),
            crowd(SQLITE),
            crowd(HUEY),
            target=0.5,
        ),
        Measure(
            "sqlite-producers-share",
            "SQLite, four producers, the slowest against an even share",
            Figure("share", "%", more_is_better=True),
            crowd(SQLITE),
            target=50,
            others=(crowd(HUEY),),
        ),
        Measure(
            "sqlite-producers-rate",
            "SQLite, four producers, in all",
            RATE,
            crowd(SQLITE),
            crowd(HUEY),
        ),
        Measure(
            "postgres-enqueue-consumed",
            "Postgres, one enqueue per commit, worker consuming",
            RATE,
            consumed(POSTGRES),
            consumed(PGQUEUER),
        ),
        Measure(
            "postgres-bulk",
            "Postgres, bulk enqueue",
            RATE,
            bulk(POSTGRES),
            bulk(PGQUEUER),
            target=2,
        ),
    ],
    by_default=False,
)
