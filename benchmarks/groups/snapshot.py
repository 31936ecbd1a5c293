from __future__ import annotations

from typing import TYPE_CHECKING

from benchmarks import workload
from benchmarks.entrants import LITEQ
from benchmarks.groups.drain import timed_drain
from benchmarks.model import RATE, Entrant, Group, Measure, Sample, Trial, verify

if TYPE_CHECKING:
    from benchmarks.bench import Bench


def beside_a_snapshot(bench: Bench, entrant: Entrant, churned: bool) -> Sample:
    import psycopg

    jobs = bench.scale.jobs // 2
    with bench.actors(entrant, 2) as (producer, worker), psycopg.connect(worker.dsn) as report:
        report.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        report.execute("SELECT 1")
        if churned:
            producer.call(workload.fill, bench.scale.churn)
            producer.call("finish_all")
            verify("unfinished jobs", producer.call("unfinished"), 0)
        producer.call(workload.fill, jobs)
        return timed_drain(bench, producer, worker, jobs)


GROUP = Group(
    "snapshot",
    "Postgres beside an old snapshot",
    "A transaction stays open, as a long report's would, so no dead row can be removed. A sync "
    "drain after {churn:,} jobs have run, against one at the start.",
    [
        Measure(
            "postgres-snapshot",
            "Postgres, drain beside an old snapshot",
            RATE,
            Trial(beside_a_snapshot, LITEQ["postgres"], {"churned": True}),
            Trial(beside_a_snapshot, LITEQ["postgres"].using("at the start"), {"churned": False}),
            target=0.6,
        )
    ],
)
