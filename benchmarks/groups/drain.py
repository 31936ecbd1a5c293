from __future__ import annotations

from typing import TYPE_CHECKING

from benchmarks import entrants, workload
from benchmarks.entrants import HUEY, LITEQ, PGQUEUER_TUNED
from benchmarks.model import RATE, Entrant, Group, Measure, Sample, Trial, verify

if TYPE_CHECKING:
    from benchmarks.actor import Actor
    from benchmarks.bench import Bench


def fill_and_drain(bench: Bench, entrant: Entrant, share: float = 1, longer: float = 1) -> Sample:
    """Drain a `share` of the usual number of jobs, for at most `longer` times the usual time."""
    jobs = round(share * bench.scale.jobs)
    with bench.actors(entrant, 2) as (producer, worker):
        producer.call(workload.fill, jobs)
        verify("jobs stored", producer.call("unfinished"), jobs)
        return timed_drain(bench, producer, worker, jobs, longer)


def timed_drain(
    bench: Bench, witness: Actor, worker: Actor, jobs: int, longer: float = 1
) -> Sample:
    bench.analyze(witness)
    stored = witness.call("unfinished")
    worker.ask("drain", jobs, longer * bench.scale.seconds)
    progress, memory = worker.answer_and_peak_memory()
    rate = witness.call(workload.committed_rate, stored, progress)
    return {"rate": rate, "cost": 1e6 / rate, "memory": memory}


def drain(entrant: Entrant, **arguments: float) -> Trial:
    return Trial(fill_and_drain, entrant, arguments)


SQLITE, POSTGRES = LITEQ["sqlite"], LITEQ["postgres"]
SLOW = 1 / 3  # A slow contender would not get through more, and filling takes time.

GROUP = Group(
    "drain",
    "Drain",
    "One task in one queue, with up to {jobs:,} jobs waiting. The clock starts with the first job. "
    "It stops when another process sees the outcomes committed: of all the jobs, or of those that "
    "began within {seconds:g} s. Postgres tables are analyzed after the fill.",
    [
        Measure(
            "sqlite-drain",
            "SQLite, sync drain",
            RATE,
            drain(SQLITE),
            drain(HUEY),
            target=4,
            others=(
                drain(entrants.TASKITO, share=SLOW / 3),
                drain(entrants.TASKITO_TUNED, share=SLOW / 3),
            ),
        ),
        Measure(
            "sqlite-drain-async",
            "SQLite, async drain",
            RATE,
            drain(SQLITE.using(body="async")),
            drain(HUEY),
            target=2.5,
        ),
        Measure(
            "postgres-drain",
            "Postgres, sync drain",
            RATE,
            drain(POSTGRES),
            drain(PGQUEUER_TUNED),
            target=1.8,
            others=(
                drain(entrants.PGQUEUER, share=SLOW),
                drain(entrants.AWA, share=SLOW),
                drain(entrants.AWA_TUNED, share=SLOW),
                drain(entrants.GRAPHILE, share=SLOW),
                drain(entrants.GRAPHILE_TUNED),
            ),
        ),
        Measure(
            "postgres-drain-async",
            "Postgres, async drain",
            RATE,
            drain(POSTGRES.using(body="async")),
            drain(PGQUEUER_TUNED),
            target=1.5,
        ),
    ],
)
